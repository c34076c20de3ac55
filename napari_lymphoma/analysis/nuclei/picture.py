"""Nuclei as overlays: their outlines at high power, and a map at low power."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from napari_lymphoma.analysis.nuclei.maps import NuclearMap
from napari_lymphoma.analysis.nuclei.result import ALL_NUCLEI, Nuclei
from napari_lymphoma.analysis.pictures import ColourBar, Key, Overlay, draw_edges, raster_overlay
from napari_lymphoma.analysis.tiles.overlay import rgb
from napari_lymphoma.features.nuclei.measures import outlines_um
from napari_lymphoma.features.nuclei.stains import DAB
from napari_lymphoma.slides.field import FieldOfView
from napari_lymphoma.slides.scale import Scale
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.source import Box

POSITIVE, NEGATIVE, USUAL, LARGE = "#ff2020", "#00a8ff", "#30ff60", "#ffe600"
REGION, HOTTEST, REMOVED = "#ffffff", "#ff40ff", "#000000"
LOWEST_POWER = 9
"""At which outlines are shown."""
WIDEST_MM2 = 40
"""More than any screen shows at that power. Beyond it, outlines would be slow and too small to see."""
MAP_ALPHA, SPARSE_ALPHA = 185, 45
SUBPIXEL_BITS = 4
VIRIDIS = cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_VIRIDIS).reshape(-1, 3)[:, ::-1]
PORTRAIT_UM = 32
REACH_UM = 16
"""How far outside a picture a nucleus may lie and still show in it."""


class NucleusOverlays(NamedTuple):
    close: Overlay
    far: Overlay
    scale: Scale

    def at(self, field: FieldOfView) -> Overlay:
        return self.close if is_high_power(field, self.scale) else self.far


def is_high_power(field: FieldOfView, scale: Scale) -> bool:
    return (field.magnification(scale) or 0) >= LOWEST_POWER


def corners(nuclei: np.ndarray, scale: Scale) -> np.ndarray:
    """Nucleus x ray x (x, y), in level-0 pixels."""
    centres = np.c_[nuclei["x"], nuclei["y"]].astype(float)
    return np.asarray(centres[:, None] + outlines_um(nuclei).corners() / (scale.x, scale.y))


def _draw(image: np.ndarray, lines: np.ndarray, colour: str, width: int) -> None:
    """`lines` are in the picture's pixels. OpenCV counts from a pixel's middle."""
    points = np.rint((lines - 0.5) * 2**SUBPIXEL_BITS).astype(np.int32)
    cv2.polylines(image, list(points), True, (*rgb(colour), 255), width, cv2.LINE_8, SUBPIXEL_BITS)


def _draw_nuclei(image: np.ndarray, field: FieldOfView, nuclei: Nuclei) -> None:
    scale = nuclei.search.scale
    around = field.footprint.buffer(REACH_UM / scale.x)
    width = max(round(0.5 / field.microns(scale)), 1)
    for part in nuclei.parts(around):
        found = part.nuclei[shapely.intersects_xy(around.envelope, part.nuclei["x"], part.nuclei["y"])]
        lines = field.to_picture(corners(found, scale))
        is_dab = nuclei.stain == DAB
        is_marked = found["is_positive"] if is_dab else found["area_um2"] >= nuclei.scoring.large_um2
        is_hers = found["is_added"] | (found["is_flipped"] & is_dab)
        colours = (NEGATIVE, POSITIVE) if is_dab else (USUAL, LARGE)
        for marked, colour in enumerate(colours):
            _draw(image, lines[(is_marked == marked) & ~is_hers], colour, width)
            _draw(image, lines[(is_marked == marked) & is_hers], colour, width + 2)


def _draw_removed(image: np.ndarray, field: FieldOfView, nuclei: Nuclei) -> None:
    """A cross on each, or she could not tell a nucleus that she removed from one that was missed."""
    last = {(each.x, each.y): each.action for each in nuclei.scoring.corrections}
    points = field.to_picture(np.reshape([xy for xy, action in last.items() if action == "remove"], (-1, 2)))
    points = points[((points >= 0) & (points < field.size)).all(1)]
    arms = np.array([[(-1, -1), (1, 1)], [(-1, 1), (1, -1)]]) * 1.2 / field.microns(nuclei.search.scale)
    for colour, width in ((REGION, 3), (REMOVED, 1)):
        _draw(image, (points[:, None, None] + arms).reshape(-1, 2, 2), colour, width)


def outline_overlay(nuclei: Nuclei) -> Overlay:
    def paint(field: FieldOfView) -> np.ndarray:
        image = np.zeros((*field.size[::-1], 4), np.uint8)
        if field.microns(nuclei.search.scale) ** 2 * image[..., 0].size <= 1e6 * WIDEST_MM2:
            _draw_nuclei(image, field, nuclei)
            _draw_removed(image, field, nuclei)
        return image

    if nuclei.stain == DAB:
        keys = [Key("positive", POSITIVE, is_outline=True), Key("negative", NEGATIVE, is_outline=True)]
        return Overlay(paint, keys, [ALL_NUCLEI])
    large = f"{nuclei.scoring.large_um2:g} µm² or more"
    return Overlay(paint, [Key("nucleus", USUAL, is_outline=True), Key(large, LARGE, is_outline=True)])


def map_overlay(found: NuclearMap) -> Overlay:
    low, high = found.limits
    levels = np.rint(255 * np.clip((np.nan_to_num(found.values) - low) / (high - low), 0, 1)).astype(np.uint8)
    alpha = np.where(found.is_sparse, SPARSE_ALPHA, MAP_ALPHA) * np.isfinite(found.values)
    image = np.dstack([VIRIDIS[levels], alpha.astype(np.uint8)])
    overlay = raster_overlay(image, found.origin, found.step, ())
    return overlay._replace(bar=ColourBar(found.title, low, high, VIRIDIS))


def with_frames(
    overlay: Overlay, regions: Sequence[shapely.Geometry], hottest: shapely.Geometry | None = None
) -> Overlay:
    """With the edges of what was counted, and of the hottest field."""
    frames = [(region, REGION) for region in regions] + ([(hottest, HOTTEST)] if hottest else [])

    def paint(field: FieldOfView) -> np.ndarray:
        image = overlay.paint(field)
        for area, colour in frames:
            draw_edges(image, field, area, "#000000", 4)
            draw_edges(image, field, area, colour, 2)
        return image

    keys = [*overlay.keys, *[Key("hottest field", HOTTEST, is_outline=True)] * bool(hottest)]
    return overlay._replace(paint=paint, keys=keys)


def portrait_box(nucleus: np.ndarray, scale: Scale) -> Box:
    """The same width for all, so that sizes can be compared by eye."""
    width, height = round(PORTRAIT_UM / scale.x), round(PORTRAIT_UM / scale.y)
    return Box(round(float(nucleus["x"]) - width / 2), round(float(nucleus["y"]) - height / 2), width, height)


def portrait(slide: Slide, nucleus: np.ndarray, scale: Scale, side: int) -> np.ndarray:
    box = portrait_box(nucleus, scale)
    pixels = np.ascontiguousarray(slide.read(box, (side, side)).pixels).copy()
    _draw(pixels, (corners(nucleus[None], scale) - box[:2]) * side / box[2:], LARGE, 1)
    return pixels
