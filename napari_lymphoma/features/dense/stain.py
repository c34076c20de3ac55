"""Colour and grain in each cell. They tell small dark lymphocytes from large pale ones.

Each measure is a mean over the cell's pixels, at 1 µm/px, in optical density or as a share.
"""

from collections.abc import Iterator
from itertools import combinations_with_replacement, pairwise

import cv2
import numpy as np

DENSITY = -np.log((np.arange(256, dtype=np.float32) + 1) / 256)
DENSITY_BANDS = (0, 0.3, 0.6, 0.9, 1.2, 1.5, 1.85)
HUE_BANDS = (-0.225, -0.075, 0.075, 0.225, 0.375, 0.525, 0.675)
GRAINS_UM = (1, 2, 4, 8)
STAIN_WIDTH = 55


def _pooled(values: np.ndarray, cells: int) -> np.ndarray:
    return cv2.resize(values, (cells, cells), interpolation=cv2.INTER_AREA)


def _shares_above(values: np.ndarray, bands: tuple[float, ...], cells: int) -> Iterator[np.ndarray]:
    """A cumulative histogram. A pixel counts in part within a band, so a slight change of stain is slight."""
    capped = [_pooled(cv2.threshold(values, edge, 0, cv2.THRESH_TRUNC)[1], cells) for edge in bands]
    for (low, high), (below, above) in zip(pairwise(bands), pairwise(capped), strict=True):
        yield (above - below) / (high - low)


def _grain(values: np.ndarray, cells: int) -> Iterator[np.ndarray]:
    """The contrast at each size, from chromatin up to a group of nuclei."""
    finer = values
    for sigma in GRAINS_UM:
        side = 6 * sigma + 1
        coarser = cv2.GaussianBlur(values, (side, side), sigma)
        detail = cv2.absdiff(finer, coarser)
        yield _pooled(detail, cells)
        yield np.sqrt(_pooled(detail * detail, cells))
        finer = coarser


def stain_measures(pixels: np.ndarray, cells: int) -> np.ndarray:
    """Square RGB pixels -> cells x cells x `STAIN_WIDTH`."""
    red, green, blue = channels = [cv2.LUT(channel, DENSITY) for channel in cv2.split(pixels)]
    # Haematoxylin is the stain that absorbs red, and eosin absorbs green alone.
    pinkness, blueness = green - red, red - blue
    measures = [_pooled(channel, cells) for channel in channels]
    measures += [_pooled(one * other, cells) for one, other in combinations_with_replacement(channels, 2)]
    for channel in channels:
        measures += _shares_above(channel, DENSITY_BANDS, cells)
    for hue in (pinkness, blueness):
        measures += _shares_above(hue, HUE_BANDS, cells)
    for values in (red, pinkness):
        measures += _grain(values, cells)
    return np.stack(measures, axis=-1)
