"""Block matching: where each small square of one picture lies on another that is roughly in place."""

from dataclasses import dataclass

import cv2
import numpy as np

from napari_lymphoma.analysis.alignment.section import TISSUE, Section
from napari_lymphoma.analysis.alignment.structure import edges, shading

# In pixels of the pictures that are compared.
SIDE, STRIDE, REACH, COARSEST = 25, 12, 8, 4.0
LEAST_TISSUE = 0.25


@dataclass(frozen=True, eq=False)
class Matches:
    points: np.ndarray
    """The blocks' middles, in FIXED's level-0 pixels."""
    shifts: np.ndarray
    """What must be added to each before it is mapped."""
    leads: np.ndarray
    """How far its correlation is above the best elsewhere. It is small on an outline, which can slide."""

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, chosen: np.ndarray) -> "Matches":
        return Matches(self.points[chosen], self.shifts[chosen], self.leads[chosen])


def match_blocks(fixed: Section, moving: np.ndarray, places: np.ndarray, pixel: float) -> Matches:
    """A match, good or bad, for each block with tissue on both. `moving` is a picture taken at `places`."""
    picture = fixed.sample(places, pixel)
    one, other = _padded_layers(picture, fixed.by_edges), _padded_layers(moving, fixed.by_edges)
    shared = np.minimum(_tissue_share(picture), _tissue_share(moving))
    first_y, first_x = ((n - 1) % STRIDE // 2 for n in shared.shape)
    is_tried = shared[first_y::STRIDE, first_x::STRIDE] >= LEAST_TISSUE
    found = []
    for y, x in np.argwhere(is_tried) * STRIDE + [first_y, first_x]:
        block = one[y + REACH : y + REACH + SIDE, x + REACH : x + REACH + SIDE]
        around = other[y : y + SIDE + 2 * REACH, x : x + SIDE + 2 * REACH]
        found.append((*places[y, x], *_peak(cv2.matchTemplate(around, block, cv2.TM_CCORR_NORMED))))
    table = np.array(found, float).reshape(-1, 5)
    return Matches(table[:, :2], (table[:, 2:4] - REACH) * pixel, table[:, 4])


def _padded_layers(picture: np.ndarray, by_edges: bool) -> np.ndarray:
    band = shading(picture, COARSEST)
    layers = edges(band, picture[..., TISSUE])
    if not by_edges:
        layers = np.dstack([band, layers])
    return np.asarray(cv2.copyMakeBorder(layers, *[SIDE // 2 + REACH] * 4, cv2.BORDER_CONSTANT))


def _tissue_share(picture: np.ndarray) -> np.ndarray:
    return np.asarray(cv2.blur(picture[..., TISSUE], (SIDE, SIDE), borderType=cv2.BORDER_CONSTANT))


def _peak(scores: np.ndarray) -> tuple[float, float, float]:
    """Its x and y to a fraction of a pixel, and its lead. One on the edge has no lead."""
    _, best, _, (x, y) = cv2.minMaxLoc(scores)
    if not (0 < x < len(scores) - 1 and 0 < y < len(scores) - 1):
        return x, y, 0
    across, down = _vertex(*scores[y, x - 1 : x + 2].tolist()), _vertex(*scores[y - 1 : y + 2, x].tolist())
    scores[max(y - 3, 0) : y + 4, max(x - 3, 0) : x + 4] = -1
    return x + across, y + down, best - float(scores.max())


def _vertex(before: float, peak: float, after: float) -> float:
    return (after - before) / max(2 * (2 * peak - before - after), 1e-9)
