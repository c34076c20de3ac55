"""Block matching: where each small square of FIXED lies on MOVING, near where a map puts it."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from napari_lymphoma.analysis.alignment.section import TISSUE, Section
from napari_lymphoma.analysis.alignment.structure import structure

Mapping = Callable[[np.ndarray], np.ndarray]
"""From Y x X x 2 places on FIXED to those on MOVING."""


@dataclass(frozen=True)
class Blocks:
    """In pixels of the pictures that are compared."""

    side: int
    stride: int
    reach: int
    coarsest: float
    outline: bool = True


@dataclass(frozen=True, eq=False)
class Matches:
    points: np.ndarray
    """The blocks' middles, in FIXED's level-0 pixels."""
    shifts: np.ndarray
    """What must be added to each before it is mapped."""
    scores: np.ndarray
    """Correlation."""
    leads: np.ndarray
    """How far that is above the best elsewhere. It is small on a straight edge, which can slide."""

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, chosen: np.ndarray) -> "Matches":
        return Matches(self.points[chosen], self.shifts[chosen], self.scores[chosen], self.leads[chosen])


def match_blocks(
    fixed: Section, moving: Section, mapping: Mapping, zoom: float, pixel: float, blocks: Blocks
) -> Matches:
    """A match, good or bad, for each block with tissue on both. `pixel` is in FIXED's level-0 pixels."""
    places = fixed.places(pixel)
    pictures = fixed.sample(places, pixel), moving.sample(mapping(places), pixel * zoom)
    side, reach, half = blocks.side, blocks.reach, blocks.side // 2
    one, other = (
        np.pad(structure(picture, blocks.coarsest, blocks.outline), half + reach) for picture in pictures
    )
    shared = np.minimum(*(
        cv2.blur(picture[..., TISSUE], (side, side), borderType=cv2.BORDER_CONSTANT) for picture in pictures
    ))  # fmt: skip
    first_y, first_x = ((n - 1) % blocks.stride // 2 for n in shared.shape)
    is_tried = shared[first_y :: blocks.stride, first_x :: blocks.stride] >= 0.25
    found = []
    for y, x in np.argwhere(is_tried) * blocks.stride + [first_y, first_x]:
        block = one[y + reach : y + reach + side, x + reach : x + reach + side]
        around = other[y : y + side + 2 * reach, x : x + side + 2 * reach]
        if block.any() and around.any():
            found.append((*places[y, x], *_peak(cv2.matchTemplate(around, block, cv2.TM_CCORR_NORMED))))
    table = np.array(found, float).reshape(-1, 6)
    return Matches(table[:, :2], (table[:, 2:4] - reach) * pixel, table[:, 4], table[:, 5])


def _peak(scores: np.ndarray) -> tuple[float, float, float, float]:
    """Its x and y to a fraction of a pixel, its height, and its lead. One on the edge has no lead."""
    _, best, _, (x, y) = cv2.minMaxLoc(scores)
    if not (0 < x < len(scores) - 1 and 0 < y < len(scores) - 1):
        return x, y, best, 0
    across, down = _vertex(*scores[y, x - 1 : x + 2].tolist()), _vertex(*scores[y - 1 : y + 2, x].tolist())
    scores[max(y - 3, 0) : y + 4, max(x - 3, 0) : x + 4] = -1
    return x + across, y + down, best, best - float(scores.max())


def _vertex(before: float, peak: float, after: float) -> float:
    return (after - before) / max(2 * (2 * peak - before - after), 1e-9)
