"""What Grad-CAM needs from training: a differentiable surrogate of the ensemble, and one scale."""

from dataclasses import dataclass

import numpy as np

from napari_lymphoma.base.progress import Progress
from napari_lymphoma.models.bag_model import BagModel
from napari_lymphoma.models.ensemble import Ensemble
from napari_lymphoma.models.mlp import Mlp, MlpSettings

SETTINGS = MlpSettings(hidden=(192, 96), dropout=0, l2=0, batch_size=128, epochs=20, patience=3)
MOST_POINTS = 20_000


@dataclass(frozen=True, eq=False)
class Explainer:
    surrogate: Mlp
    baselines: tuple[np.ndarray, ...]
    """The usual activation of each network's target layer, channel x Y x X."""
    scale: float = 1.0
    """The raw value that is shown as 1, on every tile and slide."""


def fit_surrogate(ensemble: Ensemble | BagModel, vectors: np.ndarray, progress: Progress) -> Mlp:
    """Imitate the ensemble around the training tiles, where new tiles fall.

    On the training tiles themselves the forests only repeat the labels.
    """
    rng = np.random.default_rng(0)
    projected = ensemble.projection(vectors)
    count = int(np.clip(8 * len(projected), 2000, MOST_POINTS))
    start, towards, away = projected[rng.integers(len(projected), size=(3, count))]
    points = (start + rng.uniform(0.1, 0.6, (count, 1)) * (towards - away)).astype(np.float32)
    targets = ensemble.score(points).probabilities
    validation, fit = np.split(np.arange(count), [count // 20])
    return Mlp.fit(points, targets, np.ones(count), (fit, validation), SETTINGS, progress)
