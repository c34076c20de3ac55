"""Train an autoencoder, or fine-tune a backbone, on tiles in memory."""

import copy
import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from napari_lymphoma.base.progress import Progress, Step
from napari_lymphoma.features.encoder import Encoder, build_network
from napari_lymphoma.features.networks import ConvolutionalEncoder
from napari_lymphoma.features.seeding import seeded_torch
from napari_lymphoma.features.specs import AutoencoderSpec, EncoderSpec, Schedule, TimmSpec

Losses = tuple[tuple[float, float], ...]
MAX_VALIDATION_TILES = 1000
PCA_VALUES = 2**27


def run_epochs(
    model: nn.Module,
    loss_of: Callable[[np.ndarray], Tensor],
    fit: np.ndarray,
    validation: np.ndarray,
    schedule: Schedule,
    progress: Progress,
    stage: str,
    weight_decay: float = 0.0,
) -> Losses:
    """Adam with early stopping. The model is left at its best epoch."""
    optimiser = torch.optim.Adam(model.parameters(), schedule.learning_rate, weight_decay=weight_decay)
    rng, size = np.random.default_rng(0), schedule.batch_size
    steps = min(math.ceil(len(fit) / size), schedule.max_steps or len(fit))
    validation = rng.permutation(validation)[: min(MAX_VALIDATION_TILES, steps * size)]
    losses: Losses = ()
    best = model.state_dict()
    for epoch in range(schedule.epochs):
        model.train()
        order, total = rng.permutation(fit), 0.0
        for step in range(steps):
            progress(Step(stage, epoch * steps + step, schedule.epochs * steps, losses))
            optimiser.zero_grad()
            loss = loss_of(order[step * size : (step + 1) * size])
            loss.backward()
            optimiser.step()
            total += loss.item()
        model.eval()
        with torch.no_grad():
            batches = np.array_split(validation, math.ceil(len(validation) / 64))
            validation_loss = float(np.mean([loss_of(rows).item() for rows in batches]))
        losses += ((total / steps, validation_loss),)
        best_epoch = int(np.argmin([checked for _, checked in losses]))
        if best_epoch == epoch:
            best = copy.deepcopy(model.state_dict())
        elif epoch - best_epoch >= schedule.patience:
            break
    model.load_state_dict(best)
    progress(Step(stage, 1, 1, losses))
    return losses


def validation_split(groups: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows to fit and rows to stop on: whole groups, if every class can spare one."""
    rng, rows = np.random.default_rng(0), np.arange(len(groups))
    by_class = [np.unique(groups[labels == label]) for label in np.unique(labels)]
    if min(map(len, by_class)) >= 4:
        spared = [rng.choice(found, max(1, len(found) // 10), replace=False) for found in by_class]
        held = np.isin(groups, np.concatenate(spared))
        if len(np.unique(labels[~held])) == len(by_class):
            return rows[~held], rows[held]
    return rows, rows


def _decoder() -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after in ((128, 64), (64, 32), (32, 3)):
        layers += [nn.ConvTranspose2d(before, after, 3, 2, padding=1, output_padding=1), nn.ReLU()]
    return nn.Sequential(*layers[:-1], nn.Sigmoid())


@torch.no_grad()
def _fit_reduction(network: ConvolutionalEncoder, tiles: np.ndarray, rows: np.ndarray, device: str) -> None:
    rows = np.random.default_rng(0).permutation(rows)[: PCA_VALUES // len(network.centre)]
    latent = torch.empty(len(rows), len(network.centre))
    for start in range(0, len(rows), 32):
        pixels = network.scaled(torch.from_numpy(tiles[rows[start : start + 32]]).to(device))
        latent[start : start + 32] = network.convolutions(pixels).flatten(1).cpu()
    centre, spread = latent.mean(0), latent.std(0)
    # A unit that almost never fires would otherwise be magnified without limit.
    spread = spread.clamp(min=0.05 * float(spread.mean()) + 1e-8)
    kept = min(network.axes.shape[1], len(rows) - 1)
    latent.sub_(centre).div_(spread)  # In place, since it is large.
    _, _, axes = torch.pca_lowrank(latent, q=min(kept + 10, len(rows)), center=False, niter=3)
    network.centre.copy_(centre)
    network.axes[:, :kept] = axes[:, :kept] / spread[:, None]


def learn_encoder(
    spec: EncoderSpec,
    tiles: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
    device: str,
    progress: Progress,
) -> tuple[Encoder, Losses]:
    """Fit on `tiles[rows]`; `labels` and `groups` describe those rows."""
    with seeded_torch(device):
        assert isinstance(spec, AutoencoderSpec | TimmSpec)
        network = build_network(spec, tiles.shape[1], pretrained=True).to(device)

        def batch(picked: np.ndarray) -> Tensor:
            return torch.from_numpy(tiles[rows[picked]]).to(device)

        head: nn.Module
        if isinstance(network, ConvolutionalEncoder):
            head = _decoder()

            def loss_of(picked: np.ndarray) -> Tensor:
                pixels = network.scaled(batch(picked))
                return nn.functional.mse_loss(head(network.convolutions(pixels)), pixels)
        else:
            with torch.no_grad():
                head = nn.Linear(network.eval()(batch(np.arange(1))).shape[1], int(labels.max()) + 1)
            targets = torch.from_numpy(labels).long().to(device)

            def loss_of(picked: np.ndarray) -> Tensor:
                return nn.functional.cross_entropy(head(network(batch(picked))), targets[picked])

        schedule = spec.schedule if spec.kind == "autoencoder" else spec.finetune
        assert schedule is not None
        both = nn.ModuleList([network, head.to(device)])
        fit, validation = validation_split(groups, labels)
        losses = run_epochs(both, loss_of, fit, validation, schedule, progress, "Training the encoder")
        if isinstance(network, ConvolutionalEncoder):
            _fit_reduction(network, tiles, rows, device)
        return Encoder.of(spec, tiles.shape[1], network), losses
