"""Train an autoencoder, or fine-tune a backbone, on tiles in memory."""

import copy
import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from napari_lymphoma.base.progress import Progress, Step
from napari_lymphoma.features.device_errors import running_on
from napari_lymphoma.features.encoder import Encoder, build_network
from napari_lymphoma.features.networks import ConvolutionalEncoder, Network
from napari_lymphoma.features.placing import Batching, sent
from napari_lymphoma.features.seeding import seeded_torch
from napari_lymphoma.features.specs import AutoencoderSpec, EncoderSpec, Schedule, TimmSpec

Losses = tuple[tuple[float, float], ...]
LossOf = Callable[[np.ndarray], Tensor]
MAX_VALIDATION_TILES = 1000
VALIDATION_BATCH = 64
PCA_VALUES = 2**27


def _backward(loss_of: LossOf, rows: np.ndarray, model: nn.Module, batching: Batching) -> Tensor:
    """One batch's gradients and loss. A batch that does not fit in memory is added up from parts."""
    while True:
        model.zero_grad()
        try:
            parts = [rows[start : start + batching.size] for start in range(0, len(rows), batching.size)]
            losses = []
            for part in parts:
                loss = loss_of(part) if len(parts) == 1 else loss_of(part) * (len(part) / len(rows))
                loss.backward()
                losses.append(loss.detach())
            return reduce(torch.add, losses)
        except RuntimeError as error:
            batching.shrink(error, min(batching.size, len(rows)))


def run_epochs(
    model: nn.Module,
    loss_of: LossOf,
    fit: np.ndarray,
    validation: np.ndarray,
    schedule: Schedule,
    progress: Progress,
    stage: str,
    weight_decay: float = 0.0,
    device: str = "cpu",
) -> Losses:
    """Adam with early stopping. The model is left at its best epoch."""
    is_fused = device.startswith("cuda") or None
    optimiser = torch.optim.Adam(
        model.parameters(), schedule.learning_rate, weight_decay=weight_decay, fused=is_fused
    )
    rng, size = np.random.default_rng(0), schedule.batch_size
    steps = min(math.ceil(len(fit) / size), schedule.max_steps or len(fit))
    validation = rng.permutation(validation)[: min(MAX_VALIDATION_TILES, steps * size)]
    fitting, checking = Batching(size), Batching(VALIDATION_BATCH)
    losses: Losses = ()
    best = model.state_dict()
    for epoch in range(schedule.epochs):
        model.train()
        order, of_steps = rng.permutation(fit), []
        for step in range(steps):
            progress(Step(stage, epoch * steps + step, schedule.epochs * steps, losses))
            with running_on(device):  # For a step at a time, so that on MPS other jobs get their turn.
                of_steps.append(_backward(loss_of, order[step * size : (step + 1) * size], model, fitting))
                optimiser.step()
        model.eval()
        with running_on(device), torch.no_grad():
            sums = checking.map(lambda rows: loss_of(rows).item() * len(rows), validation)
            # Read only now, since reading a loss makes the processor wait for the GPU.
            losses += ((torch.stack(of_steps).mean().item(), sum(sums) / len(validation)),)
            best_epoch = int(np.argmin([checked for _, checked in losses]))
            if best_epoch == epoch:
                best = copy.deepcopy(model.state_dict())
        if epoch - best_epoch >= schedule.patience:
            break
    with running_on(device):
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

    def encode(places: np.ndarray) -> None:
        pixels = network.scaled(sent(tiles[rows[places]], device))
        latent[places] = network.convolutions(pixels).flatten(1).cpu()

    Batching(32).map(encode, np.arange(len(rows)))
    centre, spread = latent.mean(0), latent.std(0)
    # A unit that almost never fires would otherwise be magnified without limit.
    spread = spread.clamp(min=0.05 * float(spread.mean()) + 1e-8)
    kept = min(network.axes.shape[1], len(rows) - 1)
    latent.sub_(centre).div_(spread)  # In place, since it is large.
    _, _, axes = torch.pca_lowrank(latent, q=min(kept + 10, len(rows)), center=False, niter=3)
    network.centre.copy_(centre)
    network.axes[:, :kept].copy_(axes[:, :kept] / spread[:, None])


def train_network(
    network: Network,
    tiles: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
    schedule: Schedule,
    device: str,
    progress: Progress,
) -> Losses:
    """Fit on `tiles[rows]`; `labels` and `groups` describe those rows. The network ends on the CPU."""
    head: nn.Module
    is_cuda = device.startswith("cuda")
    if isinstance(network, ConvolutionalEncoder):
        head = _decoder()

        def loss_of(picked: np.ndarray) -> Tensor:
            pixels = network.scaled(sent(tiles[rows[picked]], device))
            return nn.functional.mse_loss(head(network.convolutions(pixels)), pixels)
    else:
        with torch.no_grad():
            width = network.eval()(sent(tiles[rows[:1]], "cpu")).shape[1]
        head = nn.Linear(width, int(labels.max()) + 1)
        with running_on(device):
            # It has the range of single precision, so no gradient needs scaling.
            has_bfloat = is_cuda and torch.cuda.is_bf16_supported(including_emulation=False)

        def loss_of(picked: np.ndarray) -> Tensor:
            with torch.autocast("cuda", torch.bfloat16) if has_bfloat else nullcontext():
                vectors = network(sent(tiles[rows[picked]], device))
            targets = sent(labels[picked].astype(np.int64), device)
            return nn.functional.cross_entropy(head(vectors.float()), targets)

    both: Any = nn.ModuleList([network, head]).requires_grad_()
    with running_on(device):
        both.to(device, memory_format=torch.channels_last if is_cuda else torch.preserve_format)
    fit, validation = validation_split(groups, labels)
    stage = "Training the encoder"
    losses = run_epochs(both, loss_of, fit, validation, schedule, progress, stage, device=device)
    with running_on(device):
        if isinstance(network, ConvolutionalEncoder):
            _fit_reduction(network, tiles, rows, device)
        both.cpu()
    return losses


def learn_encoder(
    spec: EncoderSpec,
    tiles: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
    device: str,
    progress: Progress,
) -> tuple[Encoder, Losses]:
    """As `train_network`, from the start that `spec` names."""
    assert isinstance(spec, AutoencoderSpec | TimmSpec)
    schedule = spec.schedule if spec.kind == "autoencoder" else spec.finetune
    assert schedule is not None
    with seeded_torch(device):
        network = build_network(spec, tiles.shape[1], pretrained=True)
        losses = train_network(network, tiles, rows, labels, groups, schedule, device, progress)
    return Encoder.of(spec, tiles.shape[1], network), losses
