"""Where the tissue is."""

from dataclasses import dataclass

import cv2
import numpy as np

from napari_lymphoma.base.progress import Progress, silent
from napari_lymphoma.slides.background import BLACK, Rgb, Survey, channel_range, survey
from napari_lymphoma.slides.brightfield import check_brightfield
from napari_lymphoma.slides.slide import Slide, from_overview

__all__ = ["Tissue", "check_brightfield", "extended", "find_tissue"]

WIDEST_GAP_UM = 90
LARGEST_FAT_CELL_UM2 = 40_000
NARROWEST_FAT_UM = 60
EYEPIECE_RIM_UM = 25
SPARSEST_DETAIL = 0.08
FAINTEST_DETAIL = 3
"""Grey levels. Anything fainter is the noise of a clean scan."""


@dataclass(frozen=True, eq=False)
class Tissue:
    mask: np.ndarray
    step: int
    """Level-0 pixels to a pixel of the mask."""

    def coverage(self, boxes: np.ndarray) -> np.ndarray:
        """The share of each (x, y, width, height) box that is tissue."""
        sums = cv2.integral((self.mask > 0).astype(np.uint8))
        limit = np.array(self.mask.shape[::-1])
        start = np.minimum(np.rint(boxes[:, :2] / self.step).astype(int), limit - 1)
        end = np.rint((boxes[:, :2] + boxes[:, 2:]) / self.step).astype(int)
        left, top = start.T
        right, bottom = np.clip(end, start + 1, limit).T
        inside = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
        return np.asarray(inside / ((right - left) * (bottom - top)))


def find_tissue(slide: Slide, progress: Progress = silent) -> Tissue:
    """Everything that is not the slide's own glass or a dark border. Fat is tissue.

    An open slide has one, so copy its mask before painting on it.
    """
    return from_overview(slide, "tissue", lambda: _found(survey(slide, progress)))


def _found(view: Survey) -> Tissue:
    lit = _lit_field(view)
    if view.glass is None:
        return Tissue(lit, view.step)
    stained = cv2.medianBlur(_stained(view.pixels, view.glass) & lit, 3)
    mesh = stained | (_fine_detail(view, stained) & lit)
    return Tissue((stained | _spanned_by(mesh, view)) & lit, view.step)


def extended(painted: Tissue, slide: Slide) -> Tissue:
    """A stored mask may cover only the first scene of a slide; the rest is found afresh."""
    width, height = (-(-side // painted.step) for side in slide.size)
    if not slide.description.scenes or painted.mask.shape == (height, width):
        return painted
    fresh = find_tissue(slide)
    rows, columns = (np.arange(count) * painted.step // fresh.step for count in (height, width))
    mask, known = fresh.mask[np.ix_(rows, columns)], painted.mask[:height, :width]
    mask[: known.shape[0], : known.shape[1]] = known
    return Tissue(mask, painted.step)


def _lit_field(view: Survey) -> np.ndarray:
    lit = cv2.medianBlur((channel_range(view.pixels)[1] >= BLACK).astype(np.uint8), 3)
    if view.border.any():  # Its rim is a shadow, which would pass for stain.
        lit &= 1 - cv2.dilate(view.border.astype(np.uint8), view.disc(2 * EYEPIECE_RIM_UM))
    return np.asarray(lit)


def _stained(pixels: np.ndarray, glass: Rgb) -> np.ndarray:
    """1 where the light has changed colour, or is dimmer than uneven lighting would make it."""
    transmitted = np.arange(256, dtype=np.float32)[:, None, None] / np.array(glass, np.float32)
    least, most = channel_range(cv2.LUT(pixels, transmitted))
    return np.asarray((least < 0.7) | (least < 0.93 * np.minimum(most, 1)), np.uint8)


def _fine_detail(view: Survey, stained: np.ndarray) -> np.ndarray:
    """1 on whatever is darker than its surroundings: fat's membranes, and the cells of a pale stain."""
    grey = cv2.cvtColor(view.pixels, cv2.COLOR_RGB2GRAY)
    depth = cv2.morphologyEx(grey, cv2.MORPH_BLACKHAT, np.ones((5, 5), np.uint8))
    detail = (depth >= FAINTEST_DETAIL) & (stained == 0)
    # Dust and noise are sparse, where tissue has more detail all around.
    side = max(len(view.disc(WIDEST_GAP_UM)), 7)
    crowded = cv2.blur(detail.astype(np.float32), (side, side)) >= SPARSEST_DETAIL
    return np.asarray(detail & crowded, np.uint8)


def _spanned_by(mesh: np.ndarray, view: Survey) -> np.ndarray:
    """The mesh with its cells filled in, less what is too narrow to be fat."""
    closed = cv2.morphologyEx(mesh, cv2.MORPH_CLOSE, view.disc(WIDEST_GAP_UM))
    _, spaces, stats, _ = cv2.connectedComponentsWithStats(1 - closed, connectivity=4)
    areas = stats[:, cv2.CC_STAT_AREA] * view.mpp**2
    # A space that the image's edge cuts may be the start of open glass.
    areas[np.r_[spaces[0], spaces[-1], spaces[:, 0], spaces[:, -1]]] *= 8
    filled = closed | (areas <= LARGEST_FAT_CELL_UM2)[spaces]
    return np.asarray(cv2.morphologyEx(filled, cv2.MORPH_OPEN, view.disc(NARROWEST_FAT_UM)))
