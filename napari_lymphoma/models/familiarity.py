"""Is a tile like the training tissue? A Mahalanobis distance to the nearest class."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from napari_lymphoma.models.projection import safe_spread

MOST_AXES = 128
RIDGE = 0.01
KEPT_FAMILIAR = 0.95


@dataclass(frozen=True, eq=False)
class Territory:
    """Where one round of training data lies. Each round has its own, so that a laboratory's
    few hundred tiles are not outliers among the thousands that a model started with."""

    centres: np.ndarray
    spread: np.ndarray
    axes: np.ndarray
    variances: np.ndarray
    """Along each axis, then one value for all remaining directions."""
    limit: np.ndarray

    @classmethod
    def fit(cls, vectors: np.ndarray, labels: np.ndarray, held_out: np.ndarray | None = None) -> Self:
        """`held_out` is the distances that held-out cases had, which set the limit."""
        from sklearn.utils.extmath import randomized_svd

        found, labels = np.unique(labels, return_inverse=True)
        spread = safe_spread(vectors)
        centres = np.stack([vectors[labels == n].mean(0) for n in range(len(found))])
        residuals = (vectors - centres[labels]) / spread
        count, width = residuals.shape
        _, singular, axes = randomized_svd(
            residuals, max(1, min(MOST_AXES, width, count // 4)), random_state=0
        )
        along = singular**2 / count
        rest = max((residuals**2).sum() / count - along.sum(), 0) / max(width - len(along), 1)
        parts = centres, spread, axes.T, np.r_[along, rest] + RIDGE
        if held_out is None or not len(held_out):
            held_out = 2 * cls(*parts, np.zeros(1)).distance(vectors)
        return cls(*parts, np.quantile(held_out, [KEPT_FAMILIAR]))

    def distance(self, vectors: np.ndarray) -> np.ndarray:
        squared = []
        for centre in self.centres:
            offset = (vectors - centre) / self.spread
            along = (offset @ self.axes) ** 2
            rest = np.maximum((offset**2).sum(1) - along.sum(1), 0)
            squared.append((along / self.variances[:-1]).sum(1) + rest / self.variances[-1])
        return np.asarray(np.sqrt(np.min(squared, axis=0)))

    def contains(self, vectors: np.ndarray) -> np.ndarray:
        return np.asarray(self.distance(vectors) <= self.limit)
