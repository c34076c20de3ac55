"""Vectors -> classes, by linear discriminant analysis with shrinkage.

It is fitted in one step, quickly enough to follow each stroke. With a dozen strokes it did better than
a logistic head, and being linear it has an exact Grad-CAM.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from napari_lymphoma.base.threads import one_blas_thread
from napari_lymphoma.features.dense.block import SURROUNDINGS, Block
from napari_lymphoma.features.dense.stain import STAIN_WIDTH
from napari_lymphoma.models.tissue_map.recipe import TissueRecipe
from napari_lymphoma.models.tissue_map.taught import TaughtCells

WITH_SURROUNDINGS = 0.25
"""The vote of the discriminant that sees a cell's surroundings, against one that sees the cell alone.

Strokes keep away from borders, so the first by itself makes a thin class, such as a capsule, too thick.
"""
STAIN_NOISE = 0.03
"""In optical density or as a share. No measure is taken to vary less, however alike her strokes are."""
FAMILIAR_WITHIN = 9.0
"""A Mahalanobis distance from the nearest stroke."""
SAME_LOOK = 2.0
"""Strokes closer than this are one landmark."""
EMBEDDING_WIDTH = 24
OWN_SMOOTHING = 0.7
GRADCAM_SMOOTHING = 0.7


class Reading(NamedTuple):
    """What the head makes of some cells."""

    leading: np.ndarray
    runner_up: np.ndarray
    lead: np.ndarray
    """0 on the border between the two, and 1 for a cell that is typical of the leading class."""
    strangeness: np.ndarray
    """Above 1, the cell is unlike anything taught."""


def _means(vectors: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    from scipy.sparse import csr_array

    shares = (weights / np.bincount(groups, weights)[groups]).astype(np.float32)
    return np.asarray(csr_array((shares, (groups, np.arange(len(groups))))) @ vectors)


def _covariance(residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weighted = residuals * np.sqrt(weights, dtype=np.float32)[:, None]
    return np.asarray(weighted.T @ weighted, np.float64)


def _landmarks(points: np.ndarray) -> np.ndarray:
    """Enough of the points to leave none far from one."""
    kept, gaps = [], np.full(len(points), np.inf)
    while gaps.max() > SAME_LOOK:
        kept.append(gaps.argmax())
        gaps = np.minimum(gaps, np.linalg.norm(points - points[kept[-1]], axis=1))
    return points[kept]


def _stain_around(vectors: np.ndarray) -> np.ndarray:
    return vectors[:, vectors.shape[1] // 2 :][:, :STAIN_WIDTH]


def _familiarity(
    cells: TaughtCells, vectors: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(whitening, landmarks). The spread is that within a slide, or a second stain would excuse a third."""
    stain, groups = _stain_around(vectors), cells.class_on_slide()
    spread = _covariance(stain - _means(stain, groups, weights)[groups], weights)
    whitening = np.linalg.cholesky(np.linalg.inv(spread + STAIN_NOISE**2 * np.eye(STAIN_WIDTH)))
    strokes = np.unique(cells.stroke, return_inverse=True)[1]
    return whitening, _landmarks(_means(stain, strokes, weights) @ whitening)


@dataclass(frozen=True, eq=False)
class TissueHead:
    weights: np.ndarray
    """Feature x class."""
    bias: np.ndarray
    separation: np.ndarray
    """Class x class: the lead that one class has over the other at its own mean."""
    whitening: np.ndarray
    landmarks: np.ndarray
    """The whitened stain measures of the strokes."""
    axes: np.ndarray
    """A cell's surroundings -> a short vector, for t-SNE."""
    centre: np.ndarray
    """The mean of the classes' means."""

    @classmethod
    @one_blas_thread()
    def fit(cls, cells: TaughtCells, recipe: TissueRecipe) -> Self:
        vectors, weights = cells.vectors.astype(np.float32), cells.weights()
        half = vectors.shape[1] // 2
        means = _means(vectors, cells.label, weights)
        centre = means.mean(0)
        within = _covariance(vectors - means[cells.label], weights)

        # A feature that is constant under her strokes must not become infinitely telling.
        spread = np.sqrt(within.diagonal())
        spread = spread + 0.05 * np.median(spread) + 1e-4
        correlation, offsets = within / np.outer(spread, spread), (means - centre) / spread
        is_stain = np.arange(2 * half) % half < STAIN_WIDTH
        shrinkage = np.where(is_stain, recipe.stain_shrinkage, recipe.encoder_shrinkage)
        shrunk = correlation + np.diag(shrinkage)
        directions = WITH_SURROUNDINGS * np.linalg.solve(shrunk, offsets.T)
        directions[:half] += (1 - WITH_SURROUNDINGS) * np.linalg.solve(shrunk[:half, :half], offsets.T[:half])

        products = offsets @ directions
        own = products.diagonal()
        separation = np.maximum((own[:, None] + own - 2 * products) / 2, 1e-6)
        class_weights = directions / spread[:, None]
        bias = -own / 2 - centre @ class_weights

        # The embedding trusts each feature as far as the classifier does.
        trust = 1 / np.sqrt(1 + shrinkage[half:])
        total = (correlation + offsets.T @ offsets / len(offsets))[half:, half:] * np.outer(trust, trust)
        axes = np.linalg.eigh(total)[1][:, -EMBEDDING_WIDTH:] * (trust / spread[half:])[:, None]
        arrays = class_weights, bias, separation, *_familiarity(cells, vectors, weights), axes, centre
        return cls(*(np.ascontiguousarray(array, np.float32) for array in arrays))

    @property
    def _half(self) -> int:
        return len(self.weights) // 2

    def _leads(self, scores: np.ndarray, label: np.ndarray) -> np.ndarray:
        """Of each cell's `label` over every other class."""
        leads = (np.take_along_axis(scores, label[:, None], 1) - scores) / self.separation[label]
        leads[np.arange(len(label)), label] = np.inf
        return np.asarray(leads)

    def _reading(self, scores: np.ndarray, stain: np.ndarray) -> Reading:
        leading = scores.argmax(1)
        leads, points = self._leads(scores, leading), stain @ self.whitening
        nearest = ((self.landmarks**2).sum(1) - 2 * points @ self.landmarks.T).min(1)
        distance = np.sqrt(np.maximum(nearest + (points**2).sum(1), 0))
        return Reading(leading, leads.argmin(1), leads.min(1), distance / FAMILIAR_WITHIN)

    def read(self, vectors: np.ndarray) -> Reading:
        vectors = vectors.astype(np.float32)
        return self._reading(vectors @ self.weights + self.bias, _stain_around(vectors))

    def embed(self, vectors: np.ndarray) -> np.ndarray:
        return self._embedding(vectors[:, self._half :].astype(np.float32) @ self.axes)

    def _embedding(self, projected: np.ndarray) -> np.ndarray:
        return np.asarray((projected - self.centre[self._half :] @ self.axes).clip(-6e4, 6e4), np.float16)

    def read_block(self, block: Block) -> tuple[Reading, np.ndarray]:
        """As `read` and `embed` of every cell, in reading order, without making their vectors."""
        count, half = len(self.bias), self._half
        own = block.projected(self.weights[:half], OWN_SMOOTHING).reshape(-1, count)
        around = block.projected(np.hstack([self.weights[half:], self.axes]), SURROUNDINGS)
        around = around.reshape(len(own), -1)
        stain = block.stain_around().reshape(len(own), -1)
        return self._reading(own + around[:, :count] + self.bias, stain), self._embedding(around[:, count:])

    def gradcam(self, block: Block) -> np.ndarray:
        """Class x row x column: each cell's own features times the gradient of the class's lead.

        A cell counts once for itself and, in all, once among its neighbours' surroundings, so the
        gradient is the sum of the two halves of the weights. 1 is a cell that is typical of the class.
        """
        gradient = self.weights[: self._half] + self.weights[self._half :]
        scores = block.projected(gradient, GRADCAM_SMOOTHING) + self.bias
        flat = scores.reshape(-1, len(self.bias))
        leads = [self._leads(flat, np.full(len(flat), label)).min(1) for label in range(len(self.bias))]
        return np.maximum(leads, 0).reshape(-1, *scores.shape[:2])
