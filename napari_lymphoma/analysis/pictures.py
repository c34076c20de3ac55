"""A field of view as pixels, with any overlays: the same beside the canvas, in a figure and in a report."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from numpy.typing import ArrayLike

from napari_lymphoma.analysis.tiles.overlay import (
    Colours,
    map_legend,
    overlay_density,
    overlay_image,
    rgb,
    unseen_legend,
)
from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.analysis.tissue_map.picture import FILL, colours_of, overlay_picture
from napari_lymphoma.analysis.tissue_map.result import UNPAINTED, TissueMap
from napari_lymphoma.slides.annotations import Annotation
from napari_lymphoma.slides.field import FieldOfView
from napari_lymphoma.slides.pyramid import Level
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.source import Box, glass

LINES_ACROSS = 400
"""An outline is this many times narrower than the picture."""


class Key(NamedTuple):
    """One line of a legend."""

    caption: str
    colour: str
    alpha: float = 1
    is_outline: bool = False


class ColourBar(NamedTuple):
    title: str
    """With the unit."""
    low: float
    high: float
    colours: np.ndarray
    """RGB, from low to high."""

    def ticks(self) -> dict[float, str]:
        """By their share of the way along it."""
        return {share: f"{self.low + share * (self.high - self.low):,g}" for share in (0, 0.25, 0.5, 0.75, 1)}


class Overlay(NamedTuple):
    paint: Callable[[FieldOfView], np.ndarray]
    """Gives RGBA."""
    keys: Sequence[Key] = ()
    cautions: Sequence[str] = ()
    """What must be written wherever its colours are seen."""
    opacity: float = 1
    bar: ColourBar | None = None


def _resampled(
    image: np.ndarray, origin: ArrayLike, step: ArrayLike, field: FieldOfView, smooth: bool, outside: int
) -> np.ndarray:
    """An upright raster, whose corner and pixel size are in level-0 pixels, as a field shows it."""
    first = (field.to_slide((0.5, 0.5)) - origin) / step - 0.5  # OpenCV counts from a pixel's middle.
    to_image = np.column_stack([field.axes / np.reshape(np.broadcast_to(step, 2), (2, 1)), first])
    flags = (cv2.INTER_LINEAR if smooth else cv2.INTER_NEAREST) | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(image, to_image, field.size, flags=flags, borderValue=(outside,) * 4))


def _covering(field: FieldOfView, step: int, size: tuple[int, int]) -> Box:
    """In pixels of that step: the part of a slide of that size which the field needs."""
    x, y, width, height = (value // step for value in field.box)
    return Box(x - 2, y - 2, width + 6, height + 6).clipped(*(math.ceil(side / step) for side in size))


def tissue_picture(slide: Slide, field: FieldOfView) -> np.ndarray:
    """RGB, from the same levels as the canvas."""
    step = 2 ** max(math.floor(math.log2(field.step) + 0.01), 0)
    box = _covering(field, step, slide.size)
    if not (box.width and box.height):
        return glass(*field.size)
    slide.overview()  # Without it, the coarse levels of a slide with no pyramid are blank.
    pixels = Level(slide, step)[box.slices()]
    return _resampled(pixels, np.multiply(box[:2], step), step, field, smooth=True, outside=255)


def field_picture(slide: Slide, field: FieldOfView, overlays: Iterable[Overlay] = ()) -> np.ndarray:
    picture = tissue_picture(slide, field)
    for overlay in overlays:
        colours = overlay.paint(field)
        alpha = colours[..., 3] * np.float32(overlay.opacity / 255)
        picture = cv2.blendLinear(np.ascontiguousarray(colours[..., :3]), picture, alpha, 1 - alpha)
    return picture


def raster_overlay(
    image: np.ndarray, origin: ArrayLike, step: ArrayLike, keys: Sequence[Key], smooth: bool = False
) -> Overlay:
    return Overlay(lambda field: _resampled(image, origin, step, field, smooth, outside=0), keys)


def result_overlay(result: TileMap, image: np.ndarray, keys: Sequence[Key]) -> Overlay:
    """`image` is laid out as `overlay_image` is."""
    grid = result.grid
    overlay = raster_overlay(image, (grid.x, grid.y), np.divide(grid.step, overlay_density(result)), keys)
    is_coloured = (result.is_judged | result.is_guessed).any()
    return overlay._replace(cautions=result.cautions if is_coloured else ())


def unseen_keys(result: TileMap) -> list[Key]:
    return [Key(entry.caption, entry.colour, entry.alpha) for entry in unseen_legend(result)]


def diagnosis_keys(result: TileMap, colours: Colours | None) -> list[Key]:
    return [Key(entry.caption, entry.colour, entry.alpha) for entry in map_legend(result, colours)]


def diagnosis_overlay(result: TileMap, colours: Colours | None = None) -> Overlay:
    return result_overlay(result, overlay_image(result, colours), diagnosis_keys(result, colours))


def tissue_overlay(found: TissueMap, colours: Colours | None = None, fill: float = FILL) -> Overlay:
    def paint(field: FieldOfView) -> np.ndarray:
        step = max(math.floor(field.step), 1)
        cells = _covering(field, step, found.grid.end)
        if not (cells.width and cells.height):
            return np.zeros((*field.size[::-1], 4), np.uint8)
        box = Box(*(value * step for value in cells))
        image = overlay_picture(found, box, (cells.width, cells.height), colours, fill)
        return _resampled(image, box[:2], step, field, smooth=False, outside=0)

    keys = [Key(name, colour) for name, colour in colours_of(found, colours).items()]
    return Overlay(paint, [*keys, Key(f"{UNPAINTED}, not coloured", "#ffffff", 0)])


def draw_edges(
    image: np.ndarray, field: FieldOfView, area: shapely.Geometry, colour: str, width: int
) -> None:
    """Into an RGBA picture of the field."""
    lines = shapely.get_parts(shapely.clip_by_rect(area.boundary, *field.zoomed(0.9).footprint.bounds))
    points = [field.to_picture(shapely.get_coordinates(line)).astype(np.int32) for line in lines]
    cv2.polylines(image, points, False, (*rgb(colour), 255), width)


def labels_overlay(labels: Sequence[Annotation], colours: Colours) -> Overlay:
    """The edges of the user's labels or strokes."""
    classes = {label.label: colours.get(label.label, "#ffffff") for label in labels if label.label}

    def paint(field: FieldOfView) -> np.ndarray:
        image = np.zeros((*field.size[::-1], 4), np.uint8)
        width = max(round(field.size[0] / LINES_ACROSS), 2)
        for label in labels:
            draw_edges(image, field, label.geometry, classes.get(label.label or "", "#ffffff"), width)
        return image

    return Overlay(
        paint, [Key(f"labelled {name}", colour, is_outline=True) for name, colour in classes.items()]
    )
