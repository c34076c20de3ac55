"""One open slide, and all that has been done to it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from napari_lymphoma.analysis.tilemap import TileMap
from napari_lymphoma.exchange.labels import SlideRecord
from napari_lymphoma.slides.opening import open_slide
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

    @property
    def mpp(self) -> tuple[float, float]:
        """Of the layer, x first: what the overlays are laid out by."""
        return float(self.layer.scale[-1]), float(self.layer.scale[-2])

    def picture(self, box: np.ndarray, side: int) -> np.ndarray:
        return self.slide.read(Box(*box.tolist()), (side, side)).pixels

    def to_pixels(self, world: Any) -> np.ndarray:
        """World (y, x) -> level-0 (x, y)."""
        return np.asarray(np.asarray(world)[..., :-3:-1] / self.mpp + 0.5)


def slide_for_foreign_layer(pixels: Any, name: str, path: str | None) -> tuple[Slide, bool]:
    """A slide for an image that another reader opened, and whether that layer shows it truly.

    The file is preferred, since it has the scale, and other readers ignore rotation and profiles.
    """
    if path and Path(path).is_file():
        slide = open_slide(path)
        corner = Box(0, 0, 64, 64).clipped(*slide.size)
        same = tuple(pixels.shape) == (*slide.size[::-1], 3)
        return slide, same and np.allclose(pixels[corner.slices()], slide.read(corner).pixels, atol=8)
    samples = np.atleast_3d(pixels)
    return Slide.from_array(
        ToSrgb("RGB" if samples.shape[-1] > 2 else "L", full_scale(samples))(samples), name
    ), True
