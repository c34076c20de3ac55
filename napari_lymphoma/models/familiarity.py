"""Is a tile like the training tissue? A Mahalanobis distance to the nearest class."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from napari_lymphoma.models.projection import safe_spread

MOST_AXES = 128
RIDGE = 0.01
KEPT_FAMILIAR = 0.95
ROWS_AT_ONCE = 2048


@dataclass(frozen=True, eq=False)
class TrainingDistribution:
    """A Gaussian for each class of one round of training, to find tiles that are out of distribution.

    Each round has its own, so that a laboratory's few hundred tiles are not outliers among the
    thousands that a model started with.
    """

    centres: np.ndarray
    spread: np.ndarray
    axes: np.ndarray
    variances: np.ndarray
    """Along each axis, then one value for all remaining directions."""
    limit: np.ndarray
    """The greatest distance that is still familiar."""

    @classmethod
    def fit(cls, vectors: np.ndarray, labels: np.ndarray, held_out: np.ndarray | None = None) -> Self:
        """`held_out` is the distances that held-out cases had, which set the limit."""
        from sklearn.utils.extmath import randomized_svd

        found, labels = np.unique(labels, return_inverse=True)
        spread = safe_spread(vectors)
        centres = np.stack([vectors[labels == n].mean(0) for n in range(len(found))])
        residuals = (vectors - centres[labels]) / spread
        count, width = residuals.shape
        axis_count = max(1, min(MOST_AXES, width, count // 4))
        _, singular, axes = randomized_svd(residuals, axis_count, random_state=0)
        along = singular**2 / count
        unexplained = max((residuals**2).sum() / count - along.sum(), 0)
        rest = unexplained / max(width - len(along), 1)
        unlimited = cls(centres, spread, axes.T, np.r_[along, rest] + RIDGE, limit=np.array([np.inf]))
        if held_out is None or not len(held_out):
            held_out = 2 * unlimited.distance(vectors)  # New tiles lie further out than those fitted.
        return replace(unlimited, limit=np.quantile(held_out, [KEPT_FAMILIAR]))

    def _whitened(self, vectors: np.ndarray) -> np.ndarray:
        """So that plain distances are Mahalanobis ones. Double precision, as squares are subtracted."""
        scaled = (vectors - self.centres[0]).astype(np.float64) / self.spread
        scales = self.variances**-0.5
        return np.asarray(
            scaled * scales[-1] + (scaled @ self.axes * (scales[:-1] - scales[-1])) @ self.axes.T
        )

    def distance(self, vectors: np.ndarray) -> np.ndarray:
        centres, parts = self._whitened(self.centres), []
        for start in range(0, max(len(vectors), 1), ROWS_AT_ONCE):
            points = self._whitened(vectors[start : start + ROWS_AT_ONCE])
            nearest = ((centres**2).sum(1) - 2 * points @ centres.T).min(1)
            parts.append(np.sqrt(np.maximum((points**2).sum(1) + nearest, 0)))
        return np.concatenate(parts)

    def contains(self, vectors: np.ndarray) -> np.ndarray:
        return np.asarray(self.distance(vectors) <= self.limit)
