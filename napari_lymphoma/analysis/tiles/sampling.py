"""An even sample of a slide's tiles, which can be stopped at any size, and what it says of the rest."""

import math

import cv2
import numpy as np

from napari_lymphoma.models.verdict import SlideTiles, pool_slide

TILES_A_CELL = 1.5
"""Of a sample, in each cell of the coarse map in which its regions are looked for."""


def along_the_path(positions: np.ndarray) -> np.ndarray:
    """Rows in the order of a Hilbert curve, any stretch of which is a compact piece of tissue."""
    y, x = (positions - positions.min(0)).astype(np.int64).T
    distance = np.zeros(len(x), np.int64)
    for bit in reversed(range(int(max(x.max(), y.max())).bit_length())):
        is_right, is_lower, within = x >> bit & 1, y >> bit & 1, (1 << bit) - 1
        distance = 4 * distance + (3 * is_right ^ is_lower)
        # The curve enters and leaves through the upper quarters, in which it lies turned.
        mirror = within * (is_right & ~is_lower)
        x, y = x & within ^ mirror, y & within ^ mirror
        x, y = np.where(is_lower, (x, y), (y, x))
    return np.argsort(distance, kind="stable")


def drawing_order(count: int, seed: int = 0) -> np.ndarray:
    """Places on a path. The first 2, 4, 8... hold one at random from each half, quarter, eighth..."""
    luck, rounds = np.random.default_rng(seed).permutation(count), np.zeros(count, int)
    for halvings in range(count.bit_length() + 1):
        stretch = (np.arange(count) << halvings) // count
        starts = np.flatnonzero(np.diff(stretch, prepend=-1))
        luckiest = np.minimum.reduceat(luck, starts).repeat(np.diff(starts, append=count))
        rounds += luck != luckiest
    return np.lexsort((luck, rounds))


def nearest(known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each wanted grid position, the row of a known one that is about the nearest."""
    corner = np.minimum(known.min(0), wanted.min(0))
    known, wanted = known - corner, wanted - corner
    is_unknown = np.ones(np.maximum(known.max(0), wanted.max(0)) + 1, np.uint8)
    is_unknown[*known.T] = 0
    labels = cv2.distanceTransformWithLabels(is_unknown, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)[1]
    row_of_label = np.zeros(labels.max() + 1, int)
    row_of_label[labels[*known.T]] = np.arange(len(known))
    return np.asarray(row_of_label[labels[*wanted.T]])


def disagreement(positions: np.ndarray, known: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """For each tile, how many of its four neighbours would differ if all were like the nearest known one."""
    rows, columns = (positions - positions.min(0) + 1).T
    own = kinds[nearest(positions[known], positions)]
    picture = np.full((rows.max() + 2, columns.max() + 2), np.nan)
    picture[rows, columns] = own
    beside = [picture[rows + down, columns + across] for down, across in ((0, 1), (1, 0), (0, -1), (-1, 0))]
    return np.asarray((abs(np.array(beside) - own) > 0).sum(0))  # Glass, as NaN, differs from nothing.


def share_in_regions(sample: SlideTiles, tissue: np.ndarray) -> float:
    """As `Pool.in_regions`, from a map so coarse that each cell is about one of the sample's tiles.

    On a finer one, a single odd tile would be spread over its neighbours, and pass for a region.
    """
    if sample.positions is None:
        return 0.0
    side = math.ceil(math.sqrt(TILES_A_CELL * len(tissue) / len(sample.positions)))
    is_tissue = np.zeros(tissue.max(0) // side + 1, bool)
    is_tissue[*(tissue // side).T] = True
    cells = np.argwhere(is_tissue)
    coarse = sample.take(nearest(sample.positions, cells * side + side // 2))
    found = pool_slide(coarse._replace(positions=cells))
    return 0.0 if isinstance(found, int) else found[0].in_regions
