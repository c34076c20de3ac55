"""One open slide, and all that has been done to it."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.project.labels import SlideRecord
from napari_lymphoma.slides.opening import SUFFIXES, open_slide
from napari_lymphoma.slides.picture_source import MAX_PIXELS
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.source import Box
from napari_lymphoma.slides.srgb import ToSrgb, full_scale
from napari_lymphoma.slides.tissue import Tissue


@dataclass(eq=False)
class Document:
    slide: Slide
    layer: Any
    record: SlideRecord
    tissue: Tissue | None = None
    result: TileMap | None = None
    selection: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    """Rows of the result."""
    guesses: bool = False
    """Never stored: seeing guesses is chosen anew for each slide."""

    @property
    def mpp(self) -> tuple[float, float]:
        """Of the layer, x first: what the overlays are laid out by."""
        return float(self.layer.scale[-1]), float(self.layer.scale[-2])

    def picture(self, box: np.ndarray, side: int) -> np.ndarray:
        """A tile, as a square; a strip is shown with the part of its neighbour that the model saw."""
        window = self.result.grid.windows(box[None])[0] if self.result else box
        return self.slide.read(Box(*window.tolist()), (side, side)).pixels

    def to_pixels(self, world: Any) -> np.ndarray:
        """World (y, x) -> level-0 (x, y)."""
        return np.asarray(np.asarray(world)[..., :-3:-1] / self.mpp + 0.5)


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
