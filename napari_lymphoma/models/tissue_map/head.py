"""Vectors -> classes, by linear discriminant analysis with shrinkage.

It is fitted in one step, quickly enough to follow each stroke. With a dozen strokes it did better than
a logistic head, and being linear it has an exact Grad-CAM.

It is fitted to cells as they are, and applied to cells averaged with their neighbours. Fitted to averages
it would make a thin class, such as a capsule, too thick, because strokes keep away from borders.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from napari_lymphoma.base.threads import one_blas_thread
from napari_lymphoma.features.dense.block import SMOOTHING, Block
from napari_lymphoma.features.dense.stain import STAIN_WIDTH, glass_measures
from napari_lymphoma.models.tissue_map.recipe import TissueRecipe
from napari_lymphoma.models.tissue_map.taught import TaughtCells

# Part of a map's identity. Raise it when the same strokes would give another map.
VERSION = 1
STAIN_NOISE = 0.03
"""In optical density or as a share. No measure is taken to vary less, however alike her strokes are."""
FAMILIAR_IF_DRAWN_ON, FAMILIAR_ELSEWHERE = 7.0, 5.0
"""Mahalanobis distances from the nearest stroke. On another slide a small step may be another stain."""
SAME_LOOK = 2.0
"""Strokes closer than this are one landmark."""
EMBEDDING_WIDTH, TELLING_WEIGHT = 24, 2
GRADCAM_SMOOTHING = 0.5


class Reading(NamedTuple):
    """What the head makes of some cells."""

    leading: np.ndarray
    runner_up: np.ndarray
    lead: np.ndarray
    """0 on the border between the two, and 1 for a cell that is typical of the leading class."""
    distance: np.ndarray
    """In colour and grain, from the nearest stroke."""
    blend_distance: np.ndarray
    """From the nearest blend of that stroke with another or with glass, which a cell on a border is."""


def familiar_within(is_drawn_on: bool | np.ndarray) -> np.ndarray:
    """The distance beyond which a cell is unlike anything taught. It depends on its slide having strokes."""
    return np.where(is_drawn_on, FAMILIAR_IF_DRAWN_ON, FAMILIAR_ELSEWHERE)


def _means(vectors: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    from scipy.sparse import csr_array

    shares = (weights / np.bincount(groups, weights)[groups]).astype(np.float32)
    return np.asarray(csr_array((shares, (groups, np.arange(len(groups))))) @ vectors)


def _covariance(residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weighted = residuals * np.sqrt(weights, dtype=np.float32)[:, None]
    return np.asarray(weighted.T @ weighted, np.float64)


def _squared_distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.maximum((points**2).sum(1)[:, None] + (others**2).sum(1) - 2 * points @ others.T, 0)


def _landmarks(points: np.ndarray) -> np.ndarray:
    """Enough of the points to leave none far from one."""
    kept, gaps = [], np.full(len(points), np.inf)
    while gaps.max() > SAME_LOOK:
        kept.append(gaps.argmax())
        gaps = np.minimum(gaps, np.linalg.norm(points - points[kept[-1]], axis=1))
    return points[kept]


def _familiarity(cells: TaughtCells, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(whitening, landmarks). The spread is that within a slide, or a second stain would excuse a third."""
    stain, groups = cells.smoothed[:, :STAIN_WIDTH].astype(np.float32), cells.class_on_slide()
    spread = _covariance(stain - _means(stain, groups, weights)[groups], weights)
    whitening = np.linalg.cholesky(np.linalg.inv(spread + STAIN_NOISE**2 * np.eye(STAIN_WIDTH)))
    strokes = np.unique(cells.stroke, return_inverse=True)[1]
    return whitening, _landmarks(_means(stain, strokes, weights) @ whitening)


def _embedding_axes(
    correlation: np.ndarray, offsets: np.ndarray, directions: np.ndarray, shrinkage: np.ndarray
) -> np.ndarray:
    """The directions that tell her classes apart, then the main ones, in which she may find others."""
    gaps, mixes = np.linalg.eigh(offsets @ directions)
    count = min(len(offsets) - 1, EMBEDDING_WIDTH // 3)
    telling = directions @ mixes[:, -count:] / np.sqrt(np.maximum(gaps[-count:], 1e-6))
    trust = 1 / np.sqrt(1 + shrinkage)  # As far as the classifier trusts each feature.
    main = np.linalg.eigh(correlation * np.outer(trust, trust))[1][:, count - EMBEDDING_WIDTH :]
    return np.hstack([TELLING_WEIGHT * telling, main * trust[:, None]])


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
    """A vector -> a short one, for t-SNE."""
    centre: np.ndarray
    """The mean of the classes' means."""

    @classmethod
    @one_blas_thread()
    def fit(cls, cells: TaughtCells, recipe: TissueRecipe) -> Self:
        vectors, weights = cells.vectors.astype(np.float32), cells.weights()
        means = _means(vectors, cells.label, weights)
        centre = means.mean(0)
        within = _covariance(vectors - means[cells.label], weights)

        # A feature that is constant under her strokes must not become infinitely telling.
        spread = np.sqrt(within.diagonal())
        spread = spread + 0.05 * np.median(spread) + 1e-4
        correlation, offsets = within / np.outer(spread, spread), (means - centre) / spread
        is_stain = np.arange(len(spread)) < STAIN_WIDTH
        shrinkage = np.where(is_stain, recipe.stain_shrinkage, recipe.encoder_shrinkage)
        directions = np.linalg.solve(correlation + np.diag(shrinkage), offsets.T)

        products = offsets @ directions
        own = products.diagonal()
        separation = np.maximum((own[:, None] + own - 2 * products) / 2, 1e-6)
        class_weights = directions / spread[:, None]
        bias = -own / 2 - centre @ class_weights

        axes = _embedding_axes(correlation, offsets, directions, shrinkage) / spread[:, None]
        arrays = class_weights, bias, separation, *_familiarity(cells, weights), axes, centre
        return cls(*(np.ascontiguousarray(array, np.float32) for array in arrays))

    def _leads(self, scores: np.ndarray, label: np.ndarray) -> np.ndarray:
        """Of each cell's `label` over every other class."""
        leads = (np.take_along_axis(scores, label[:, None], 1) - scores) / self.separation[label]
        leads[np.arange(len(label)), label] = np.inf
        return np.asarray(leads)

    def _reading(self, scores: np.ndarray, stain: np.ndarray) -> Reading:
        leading = scores.argmax(1)
        leads = self._leads(scores, leading)
        return Reading(leading, leads.argmin(1), leads.min(1), *self._distances(stain @ self.whitening))

    def _distances(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ends = np.vstack([self.landmarks, glass_measures() @ self.whitening])
        squares = _squared_distances(points, ends)
        nearest = squares[:, :-1].argmin(1)
        least = np.take_along_axis(squares, nearest[:, None], 1)
        # By the law of cosines: how far along the line from the nearest stroke to each other end.
        spans = _squared_distances(ends, ends)[nearest] + 1e-3
        along = (least - squares + spans) / 2
        share = np.clip(along / spans, 0, 1)
        from_blend = (least - 2 * share * along + share**2 * spans).min(1)
        return np.sqrt(least[:, 0]), np.sqrt(np.maximum(from_blend, 0))

    def read(self, smoothed: np.ndarray) -> Reading:
        vectors = smoothed.astype(np.float32)
        return self._reading(vectors @ self.weights + self.bias, vectors[:, :STAIN_WIDTH])

    def embed(self, smoothed: np.ndarray) -> np.ndarray:
        return self._embedding(smoothed.astype(np.float32) @ self.axes)

    def _embedding(self, projected: np.ndarray) -> np.ndarray:
        return np.asarray((projected - self.centre @ self.axes).clip(-6e4, 6e4), np.float16)

    def read_block(self, block: Block) -> tuple[Reading, np.ndarray]:
        """As `read` and `embed` of every cell, in reading order, without making their vectors."""
        count, stain = len(self.bias), block.smoothed_stain().reshape(-1, STAIN_WIDTH)
        both = block.projected(np.hstack([self.weights, self.axes]), SMOOTHING).reshape(len(stain), -1)
        return self._reading(both[:, :count] + self.bias, stain), self._embedding(both[:, count:])

    def gradcam(self, block: Block) -> np.ndarray:
        """Class x row x column: each cell's features times the gradient of the class's lead.

        That gradient is the weights themselves. 1 is a cell that is typical of the class.
        """
        scores = block.projected(self.weights, GRADCAM_SMOOTHING) + self.bias
        flat = scores.reshape(-1, len(self.bias))
        leads = [self._leads(flat, np.full(len(flat), label)).min(1) for label in range(len(self.bias))]
        return np.maximum(leads, 0).reshape(-1, *scores.shape[:2])
