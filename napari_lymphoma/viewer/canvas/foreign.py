"""Images that another reader opened, as slides."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.slides.opening import SUFFIXES, open_slide
from napari_lymphoma.slides.picture_source import MAX_PIXELS
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.source import Box
from napari_lymphoma.slides.srgb import ToSrgb, full_scale


def slide_for_foreign_layer(pixels: Any, rgb: bool, name: str, path: str | None) -> tuple[Slide, bool] | None:
    """A slide for an image that another reader opened, and whether that layer shows it truly.

    The file is preferred, since it has the scale, and other readers ignore rotation and profiles.
    Stacks are not slides, and are left alone.
    """
    flat = len(pixels.shape) == 2 + rgb
    if path and Path(path).suffix.lower() in SUFFIXES and Path(path).is_file():
        slide = open_slide(path)
        if slide.description.problem or math.prod(pixels.shape) > 4 * math.prod(slide.size):
            return (slide, True) if flat else None
        corner = Box(0, 0, 64, 64).clipped(*slide.size)
        same = tuple(pixels.shape) == (*slide.size[::-1], 3)
        return slide, same and np.allclose(pixels[corner.slices()], slide.read(corner).pixels, atol=8)
    if not (flat and rgb):
        return None
    if math.prod(pixels.shape[:2]) > MAX_PIXELS:
        raise LymphomaError(f"{name} is too large to analyse from its layer; open its file with Lymphoma.")
    samples = np.asarray(pixels)
    return Slide.from_array(ToSrgb(white=full_scale(samples))(samples), name), True
