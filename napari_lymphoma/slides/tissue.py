"""Where the tissue is, and whether it is colour brightfield at all."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress, silent
from napari_lymphoma.slides.picture_source import GREY
from napari_lymphoma.slides.slide import Slide

FINEST_STEP = 8
BLACK = 12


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
        (left, top), (right, bottom) = start.T, np.clip(end, start + 1, limit).T
        inside = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
        return np.asarray(inside / ((right - left) * (bottom - top)))


def channel_range(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The darkest and the brightest channel of each pixel."""
    red, green, blue = cv2.split(pixels)
    return cv2.min(cv2.min(red, green), blue), cv2.max(cv2.max(red, green), blue)


def is_bright_glass(darkest: np.ndarray, brightest: np.ndarray) -> np.ndarray:
    return np.asarray((darkest >= 205) & (brightest - darkest < 20))


def _coarse(slide: Slide, progress: Progress) -> tuple[np.ndarray, int]:
    """The overview at a size where single nuclei have merged into tissue."""
    overview = slide.overview(progress)
    factor = math.ceil(FINEST_STEP / slide.overview_step)
    pad_y, pad_x = (-side % factor for side in overview.shape[:2])
    padded = cv2.copyMakeBorder(overview, 0, pad_y, 0, pad_x, cv2.BORDER_REPLICATE)
    size = padded.shape[1] // factor, padded.shape[0] // factor
    return cv2.resize(padded, size, interpolation=cv2.INTER_AREA), factor * slide.overview_step


def find_tissue(slide: Slide, progress: Progress = silent) -> Tissue:
    """Everything that does not look like glass.

    A threshold fitted to the image (Otsu's) would cut a field that is all tissue in two.
    """
    pixels, step = _coarse(slide, progress)
    darkest, brightest = channel_range(pixels)
    grey = darkest.astype(np.float32)
    smooth = cv2.blur(grey * grey, (5, 5)) - cv2.blur(grey, (5, 5)) ** 2 < 1.5**2
    dim_glass = smooth & (darkest >= 140) & (brightest - darkest < 30)
    empty = is_bright_glass(darkest, brightest) | dim_glass | (brightest < BLACK)
    return Tissue(cv2.medianBlur((~empty).astype(np.uint8), 3), step)


def check_brightfield(slide: Slide, progress: Progress = silent) -> None:
    problem = slide.description.problem or _pixel_problem(slide.overview(progress))
    if problem:
        raise LymphomaError(f"{slide.name} {problem}.")


def _pixel_problem(overview: np.ndarray) -> str | None:
    darkest, brightest = (values[::2, ::2] for values in channel_range(overview))
    # Black and white are left out, since scanners fill what they did not scan with either.
    seen = (brightest >= BLACK) & (darkest < 250)
    if not seen.any():
        return "is all black" if brightest.mean() < 128 else None
    # Transmitted light reaches all three channels; a fluorophore lights one, on black.
    if np.median(darkest[seen]) < 15 or np.median(brightest[seen]) < 45:
        return "looks like fluorescence, and the models need colour brightfield"
    has_content = (darkest[seen] < 200).any() and darkest[seen].std() > 5
    return GREY if has_content and (brightest - darkest).max() <= 2 else None
