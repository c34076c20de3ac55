"""A map as two rasters of cells, from which its pictures and its outlines are both drawn.

`labels` says what each cell is, and `clearance` how far it is from being something else. Between two
unlike cells, the border lies nearer to the one with less clearance. That is what makes outlines smooth.
"""

import cv2
import numpy as np

GLASS, PENDING, UNFAMILIAR, UNREADABLE, FIRST_CLASS = range(5)
"""The values of `labels`. `PENDING` is tissue that has not been mapped."""
FULL = 127
"""The clearance, or the lead, of a cell that leaves no doubt."""
ALWAYS_SHOWN = 8
"""Cells. This much unfamiliar tissue stays unpainted, however large the smallest region is set."""
SEAM = 3
"""Cells. Where two classes meet, or tissue ends, a band about twice as wide looks like neither."""


def as_levels(values: np.ndarray) -> np.ndarray:
    """1 becomes `FULL`."""
    return np.asarray(np.rint(np.clip(values * FULL, 0, 255)), np.uint8)


def signed(is_inside: np.ndarray, clearance: np.ndarray) -> np.ndarray:
    """Positive inside and negative outside, and so zero on the border once it is interpolated."""
    size = clearance.astype(np.int16)
    return np.where(is_inside, size, -size)


def is_on_border(is_inside: np.ndarray) -> np.ndarray:
    """The cells on either side of an area's edge."""
    return np.asarray(
        cv2.morphologyEx(is_inside.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
    )


def without_seams(strangeness: np.ndarray, as_a_blend: np.ndarray, is_tissue: np.ndarray) -> np.ndarray:
    """A narrow strange band beside familiar tissue is only a border, if it is familiar as a blend."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * SEAM + 1,) * 2)
    least_nearby = cv2.erode(np.where(is_tissue, strangeness, np.uint8(255)), disc)
    opened = cv2.dilate(np.where(is_tissue, least_nearby, np.uint8(0)), disc)
    return np.minimum(strangeness, np.maximum(opened, as_a_blend))


def without_specks(labels: np.ndarray, least_cells: float) -> np.ndarray:
    """A smaller region joins the nearest larger one on its piece of tissue, if there is one.

    Past `ALWAYS_SHOWN`, classes join only each other, so that the size changes nothing that is unfamiliar.
    """
    classes = (np.flatnonzero(np.bincount(labels.ravel())[FIRST_CLASS:]) + FIRST_CLASS).tolist()
    labels = _merged(labels, [UNFAMILIAR, *classes], min(least_cells, ALWAYS_SHOWN))
    return _merged(labels, classes, least_cells) if least_cells > ALWAYS_SHOWN else labels


def _merged(labels: np.ndarray, among: list[int], least_cells: float) -> np.ndarray:
    is_speck = np.zeros(labels.shape, bool)
    for label in among:
        _, regions, stats, _ = cv2.connectedComponentsWithStats(
            (labels == label).view(np.uint8), connectivity=4
        )
        is_small = stats[:, cv2.CC_STAT_AREA] < least_cells
        is_small[0] = False
        is_speck |= is_small[regions]
    is_tissue = np.isin(labels, among)
    is_kept = is_tissue & ~is_speck
    if not (is_speck.any() and is_kept.any()):
        return labels
    # Each kept cell gets a number, in reading order from 1, and every other cell that of the nearest.
    numbers = cv2.distanceTransformWithLabels(
        (~is_kept).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )[1]
    specks = np.flatnonzero(is_speck)
    nearest = np.flatnonzero(is_kept)[numbers.ravel()[specks] - 1]
    pieces = cv2.connectedComponents(is_tissue.view(np.uint8), connectivity=4)[1].ravel()
    is_joined, merged = pieces[specks] == pieces[nearest], labels.copy()
    merged.ravel()[specks[is_joined]] = labels.ravel()[nearest[is_joined]]
    return merged
