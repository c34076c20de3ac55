"""Grad-CAM of the ensemble, through its differentiable surrogate."""

import threading
from dataclasses import replace

import cv2
import numpy as np
import torch
from pytorch_grad_cam import HiResCAM
from torch import Tensor, nn

from napari_lymphoma.features.device_errors import running_on
from napari_lymphoma.features.encoder import MEASURING, Encoder
from napari_lymphoma.features.networks import as_map
from napari_lymphoma.features.placing import Batching, sent
from napari_lymphoma.models.explainer import Explainer
from napari_lymphoma.models.mlp import Mlp
from napari_lymphoma.models.projection import Projection

BATCH = 8
PATH_STEPS = 16
SMOOTHED_ABOVE = 16


def _start_graph_here(module: nn.Module, inputs: object, output: Tensor) -> Tensor:
    """Gradients are needed from the target layer onwards only, which saves the whole backward pass."""
    return output.detach().requires_grad_()


class _Explained(nn.Module):
    """Tiles -> a score for each class, whose gradient is that of the surrogate's log-odds."""

    def __init__(self, encoders: tuple[Encoder, ...], projection: Projection, surrogate: Mlp) -> None:
        super().__init__()
        self._encoders = encoders
        self.visible = [e.network() for e in encoders if e.spec.kind not in MEASURING]
        self._networks = nn.ModuleList(self.visible)
        arrays = projection.mean, projection.matrix, *surrogate.layers
        self._constants = nn.ParameterList(nn.Parameter(torch.tensor(a), False) for a in arrays)
        for network in self.visible:
            network.target_layer().register_forward_hook(_start_graph_here)

    def forward(self, tiles: Tensor) -> Tensor:
        networks = iter(self.visible)
        parts = [
            torch.from_numpy(encoder.runner("cpu")(tiles.cpu().numpy())).to(tiles.device)
            if encoder.spec.kind in MEASURING
            else next(networks)(tiles)
            for encoder in self._encoders
        ]
        mean, matrix, *hidden, last = self._constants
        offsets = torch.cat(parts, dim=1) - mean
        offsets.retain_grad()
        self.offsets, self.widths = offsets, [part.shape[1] for part in parts]
        # Where the surrogate is sure its gradient says little, so it is averaged over the way there
        # from the mean training tile (integrated gradients). Dividing by the step undoes the chain rule.
        steps = (torch.arange(PATH_STEPS, device=tiles.device).view(-1, 1, 1) + 0.5) / PATH_STEPS
        values = steps * (offsets @ matrix)
        for layer in hidden:
            values = (values @ layer[:-1] + layer[-1]).relu()
        logits = values @ last[:-1] + last[-1]
        itself = torch.eye(logits.shape[-1], dtype=torch.bool, device=logits.device)
        odds = logits - logits[..., None, :].masked_fill(itself, -torch.inf).logsumexp(-1)
        return (odds / steps).mean(0)

    def take_evidence(self) -> list[np.ndarray]:
        """After a backward pass: the log-odds that each network adds to those of the mean training tile."""
        assert self.offsets.grad is not None
        shares = (self.offsets.grad * self.offsets).detach().split(self.widths, dim=1)
        self.offsets.grad = None
        pairs = zip(self._encoders, shares, strict=True)
        return [share.sum(1).cpu().numpy() for encoder, share in pairs if encoder.spec.kind not in MEASURING]


def _usual(activations: np.ndarray) -> np.ndarray:
    """The mean by channel, row and column. Padding gives tile edges their own, which would show as seams."""
    mean = activations.mean(0)
    by_row, by_column = mean.mean(2, keepdims=True), mean.mean(1, keepdims=True)
    return np.asarray(by_row + by_column - mean.mean((1, 2), keepdims=True))


def _smoothed(cam: np.ndarray) -> np.ndarray:
    """Fine maps are noisy. Padding with zero keeps their noisier edges from showing as a grid."""
    if len(cam) <= SMOOTHED_ABOVE:
        return cam
    return cv2.GaussianBlur(cam, (0, 0), 1, borderType=cv2.BORDER_CONSTANT)


class GradCam:
    """Uses the element-wise form (HiResCAM), which is Grad-CAM itself where features are
    averaged over the tile, and stays faithful where they are not."""

    def __init__(
        self, encoders: tuple[Encoder, ...], projection: Projection, explainer: Explainer, device: str
    ) -> None:
        self.explainer, self._device = explainer, device
        model = _Explained(encoders, projection, explainer.surrogate)
        with running_on(device):
            model.to(device)
        self._cam = HiResCAM(model, [network.target_layer() for network in model.visible], as_map)
        self._lock, self.batching = threading.Lock(), Batching(BATCH)

    def _forward(self, tiles: np.ndarray) -> tuple[Tensor, list[np.ndarray]]:
        recorder = self._cam.activations_and_grads
        odds = recorder(sent(tiles, self._device))
        return odds, [activations.numpy() for activations in recorder.activations]

    def _raw(self, tiles: np.ndarray) -> np.ndarray:
        odds, activations = self._forward(tiles)
        side = max(found.shape[-1] for found in activations)
        centred = [a - b for a, b in zip(activations, self.explainer.baselines, strict=True)]
        maps = np.zeros((len(tiles), odds.shape[1], side, side), np.float32)
        recorder = self._cam.activations_and_grads
        for label in range(odds.shape[1]):
            recorder.gradients = []
            odds[:, label].sum().backward(retain_graph=True)
            networks = zip(centred, recorder.gradients, self._cam.model.take_evidence(), strict=True)
            for found, gradients, evidence in networks:
                # The library's own entry point rescales each tile to 0-1; this one does not.
                cams = self._cam.get_cam_image(None, None, None, found, gradients.numpy(), False)
                for n, cam in enumerate(cams * cams[0].size):
                    # A map's mean is its tile's evidence, which is what puts all tiles on one scale.
                    maps[n, label] += cv2.resize(_smoothed(cam - cam.mean()), (side, side)) + evidence[n]
        return maps

    def __call__(self, tiles: np.ndarray) -> np.ndarray:
        """Tile x class x Y x X, for prepared tiles. Negative values speak against the class."""
        with self._lock, running_on(self._device):
            batches = self.batching.map(self._raw, tiles)
            # Tensors left here make the library's destructor print a traceback at exit.
            recorder = self._cam.activations_and_grads
            recorder.activations, recorder.gradients = [], []
        return np.concatenate(batches) / self.explainer.scale


def fit_explainer(
    encoders: tuple[Encoder, ...],
    projection: Projection,
    surrogate: Mlp,
    tiles: np.ndarray,
    device: str,
) -> Explainer:
    """Set the baselines and the scale from a sample of training tiles."""
    cam = GradCam(encoders, projection, Explainer(surrogate, ()), device)
    with running_on(device):
        batches = cam.batching.map(lambda batch: cam._forward(batch)[1], tiles)
    baselines = [_usual(np.concatenate(layer)) for layer in zip(*batches, strict=True)]
    cam.explainer = Explainer(surrogate, tuple(baselines))
    return replace(cam.explainer, scale=max(float(np.quantile(cam(tiles), 0.99)), 1e-6))
