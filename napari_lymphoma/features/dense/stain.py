"""Colour and grain in each cell. They tell small dark lymphocytes from large pale ones.

Each measure is a mean over the cell's pixels, at 1 µm/px, in optical density or as a share.
"""

from collections.abc import Iterator
from functools import cache
from itertools import combinations_with_replacement, pairwise

import cv2
import numpy as np

from napari_lymphoma.features.colour import DENSITY

DENSITY_BANDS = (0, 0.3, 0.6, 0.9, 1.2, 1.5, 1.85)
HUE_BANDS = (-0.225, -0.075, 0.075, 0.225, 0.375, 0.525, 0.675)
GRAINS = 4
USUAL_GLASS = 242
STAIN_WIDTH = 55


def _pooled(values: np.ndarray, cells: int) -> np.ndarray:
    return cv2.resize(values, (cells, cells), interpolation=cv2.INTER_AREA)


def _shares_above(values: np.ndarray, bands: tuple[float, ...], cells: int) -> Iterator[np.ndarray]:
    """A cumulative histogram. A pixel counts in part within a band, so a slight change of stain is slight."""
    capped = [_pooled(cv2.threshold(values, edge, 0, cv2.THRESH_TRUNC)[1], cells) for edge in bands]
    for (low, high), (below, above) in zip(pairwise(bands), pairwise(capped), strict=True):
        yield (above - below) / (high - low)


def _grain(values: np.ndarray, cells: int) -> Iterator[np.ndarray]:
    """The contrast at 1, 2, 4 and 8 µm: from chromatin up to a group of nuclei."""
    for level in range(GRAINS):
        if level > 1:  # It is blurred enough by now for half the pixels to hold it.
            values = _pooled(values, len(values) // 2)
        # A blur of the root of 3 doubles one of 1.
        coarser = cv2.GaussianBlur(values, (9, 9), np.sqrt(3) if level else 1)
        detail = cv2.absdiff(values, coarser)
        yield _pooled(detail, cells)
        yield np.sqrt(_pooled(detail * detail, cells))
        values = coarser


def _colour(red: np.ndarray, green: np.ndarray, blue: np.ndarray, cells: int) -> Iterator[np.ndarray]:
    channels = red, green, blue
    yield from (_pooled(channel, cells) for channel in channels)
    yield from (_pooled(one * other, cells) for one, other in combinations_with_replacement(channels, 2))
    for channel in channels:
        yield from _shares_above(channel, DENSITY_BANDS, cells)
    for hue in (green - red, red - blue):
        yield from _shares_above(hue, HUE_BANDS, cells)


def stain_measures(pixels: np.ndarray, cells: int) -> np.ndarray:
    """Square RGB pixels -> cells x cells x `STAIN_WIDTH`."""
    densities = [cv2.LUT(channel, DENSITY) for channel in cv2.split(pixels)]
    # Every other pixel, and not their mean, which would blend a dark nucleus with the gap beside it.
    red, green, blue = (np.ascontiguousarray(channel[::2, ::2]) for channel in densities)
    # Haematoxylin is the stain that absorbs red, and eosin absorbs green alone.
    haematoxylin, eosin = densities[0], densities[1] - densities[0]
    measures = [*_colour(red, green, blue, cells), *_grain(haematoxylin, cells), *_grain(eosin, cells)]
    return np.stack(measures, axis=-1)


@cache
def glass_measures() -> np.ndarray:
    return np.asarray(stain_measures(np.full((16, 16, 3), USUAL_GLASS, np.uint8), 1)[0, 0])
