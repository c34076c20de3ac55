"""Whether a slide is colour brightfield at all."""

import cv2
import numpy as np

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress, silent
from napari_lymphoma.slides.background import BLACK, channel_range, survey
from napari_lymphoma.slides.picture_source import GREY
from napari_lymphoma.slides.slide import Slide, from_overview


def check_brightfield(slide: Slide, progress: Progress = silent) -> None:
    """Raise a `LymphomaError` that names the cause, unless the slide is colour brightfield."""
    problem = slide.description.problem or from_overview(
        slide, "problem", lambda: _pixel_problem(slide, progress)
    )
    if problem:
        raise LymphomaError(f"{slide.name} {problem}.")


def _pixel_problem(slide: Slide, progress: Progress) -> str | None:
    darkest, brightest = (values[::2, ::2] for values in channel_range(slide.overview(progress)))
    # Black and white are left out, since scanners fill what they did not scan with either.
    seen = (brightest >= BLACK) & (darkest < 250)
    if not seen.any():
        return "is all black" if brightest.mean() < 128 else None
    if _is_dark_field(darkest[seen], brightest[seen]) and not _is_lit_through_eyepiece(slide):
        return "looks like fluorescence, and the models need colour brightfield"
    has_content = (darkest[seen] < 200).any() and darkest[seen].std() > 5
    return GREY if has_content and (brightest - darkest).max() <= 2 else None


def _is_dark_field(darkest: np.ndarray, brightest: np.ndarray) -> bool:
    """Transmitted light reaches all three channels; a fluorophore lights one, on black."""
    return bool(np.median(darkest) < 15 or np.median(brightest) < 45)


def _is_lit_through_eyepiece(slide: Slide) -> bool:
    """Whether the dark is only the surround of one round, lit field. Glowing cells are scattered."""
    view = survey(slide)
    field = ~view.border
    if field.mean() < 0.05:
        return False
    outlines, _ = cv2.findContours(field.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    largest = max(outlines, key=cv2.contourArea)
    area = cv2.contourArea(largest)
    is_round = area >= 0.95 * cv2.contourArea(cv2.convexHull(largest)) and area >= 0.8 * field.sum()
    darkest, brightest = channel_range(view.pixels)
    return is_round and not _is_dark_field(darkest[field], brightest[field])
