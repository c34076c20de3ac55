"""What the user notes on a slide: rulers, outlines and bookmarked fields. No model learns from them."""

import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import shapely

from napari_lymphoma.slides.annotations import valid_area
from napari_lymphoma.slides.field import FieldOfView, magnification_text
from napari_lymphoma.slides.scale import Scale

Kind = Literal["ruler", "outline", "field"]
RULER: Kind = "ruler"
OUTLINE: Kind = "outline"
FIELD: Kind = "field"
COLOUR = "#00e5a0"
"""Far from haematoxylin, eosin and DAB."""


def _figure(value: float) -> str:
    """Three significant digits, and never an exponent."""
    return np.format_float_positional(value, 3, unique=False, fractional=False, trim="-")


def length_text(microns: float) -> str:
    return f"{_figure(microns)} µm" if microns < 999.5 else f"{_figure(microns / 1000)} mm"


def area_text(square_microns: float) -> str:
    if square_microns < 9995:
        return f"{_figure(square_microns)} µm²"
    return f"{_figure(square_microns / 1e6)} mm²"


def greatest_width(area: shapely.Geometry) -> float:
    """The longest distance between two of its points, by which a deposit is staged."""
    corners = shapely.get_coordinates(area.convex_hull)
    return max((float(np.linalg.norm(corners - corner, axis=1).max()) for corner in corners), default=0)


def size_text(geometry: shapely.Geometry, scale: Scale | None, in_short: bool = False) -> str:
    """A line's length, or an area with, unless `in_short`, its greatest width. In pixels if need be."""
    true = shapely.transform(geometry, lambda points: points * ((scale.x, scale.y) if scale else 1))
    length = length_text if scale else lambda pixels: f"{_figure(pixels)} px"
    if shapely.get_dimensions(true) < 2:
        return length(true.length)
    area = area_text(true.area) if scale else f"{_figure(true.area)} px²"
    if (pieces := shapely.get_num_geometries(true)) > 1:
        return f"{area} in {pieces} pieces"
    return area if in_short else f"{area}, {length(greatest_width(true))} across"


@dataclass(frozen=True)
class Mark:
    kind: Kind
    name: str
    geometry: shapely.Geometry
    """In level-0 pixels. A bookmark has none: see `fields`."""
    note: str = ""
    origin: str = ""
    """What must be said of how it was made, such as that it was carried. It names no file."""
    source: str = ""
    """The identity of the slide that it was carried from."""
    colour: str = COLOUR
    """A class that is carried keeps its own."""
    fields: dict[str, FieldOfView] = field(default_factory=dict)
    """A bookmark's, by slide. Each of the slides that were side by side keeps a copy of it."""
    key: str = field(default_factory=lambda: uuid.uuid4().hex)

    def size(self, identity: str, scale: Scale | None, in_short: bool = False) -> str:
        """What it measures on that slide; for a bookmark, the magnification."""
        if self.kind == FIELD:
            return magnification_text(self.fields[identity].magnification(scale))
        return size_text(self.geometry, scale, in_short)

    def caption(self, scale: Scale | None) -> str:
        """What is written beside a ruler or an outline."""
        return f"{self.name}: {size_text(self.geometry, scale, in_short=True)}"


def edited_marks(
    marks: Iterable[Mark], slide: str, edited_on: str, put: Sequence[Mark], remove: Sequence[Mark]
) -> tuple[Mark, ...]:
    """One slide's marks after an edit on it, or on another with which it shares a bookmark."""
    found = {mark.key: mark for mark in marks}
    found |= {mark.key: mark for mark in put if slide in (mark.fields or [edited_on])}
    gone = {mark.key for mark in remove} - {mark.key for mark in put}
    return tuple(mark for mark in found.values() if mark.key not in gone)


def next_number(word: str, names: Iterable[str]) -> int:
    """It follows the highest, so that no two share a name."""
    numbers = (name.removeprefix(f"{word} ") for name in names)
    return 1 + max((int(number) for number in numbers if number.isdecimal()), default=0)


def next_name(kind: Kind, marks: Iterable[Mark]) -> str:
    """As in "Ruler 3"."""
    word = kind.capitalize()
    return f"{word} {next_number(word, (mark.name for mark in marks if mark.kind == kind))}"


def scale_bar(field: FieldOfView, scale: Scale) -> tuple[float, str]:
    """The length in the picture's pixels, and the caption, of a round distance of up to a quarter of it."""
    quarter = field.size[0] * field.microns(scale) / 4
    decade = 10 ** np.floor(np.log10(quarter))
    microns = max(n * decade for n in (1, 2, 5) if n * decade <= quarter * (1 + 1e-9))
    return microns / field.microns(scale), length_text(microns) + " (scale assumed)" * (
        scale.source == "assumed"
    )


def sketched(kind: str, points: np.ndarray) -> shapely.Geometry:
    """The ruler or the outline that a drag through these points makes."""
    if kind == RULER:
        return shapely.LineString(points[[0, -1]])
    return valid_area(shapely.Polygon(points)) if len(points) > 2 else shapely.Polygon()


def _anchor(geometry: shapely.Geometry, field: FieldOfView) -> np.ndarray | None:
    """In the picture: its lowest point there, so that the words do not cover what is measured."""
    edge = geometry.boundary if geometry.area else geometry
    inside = shapely.clip_by_rect(shapely.transform(edge, field.to_picture), 0, 0, *field.size)
    points = shapely.get_coordinates(inside)
    return points[np.argmax(points[:, 1] + points[:, 0] / 10)] if len(points) else None


def caption_places(
    geometries: Sequence[shapely.Geometry], sizes: Sequence[tuple[float, float]], field: FieldOfView
) -> list[np.ndarray | None]:
    """The top left corner for a caption of each size: within the picture, and clear of the others."""
    places: list[np.ndarray | None] = []
    taken: list[shapely.Polygon] = []
    for geometry, size in zip(geometries, sizes, strict=True):
        if (anchor := _anchor(geometry, field)) is None:
            places.append(None)
            continue
        limit = np.subtract(field.size, size) - (0, 2.5 * size[1])  # The scale bar is at the bottom.
        lines = np.outer([0, 1, 2, -1, -2, -3], (0, size[1] + 1))
        tried = np.maximum(np.minimum(np.minimum(anchor + size[1] / 3, limit) + lines, limit), 0)
        boxes = shapely.box(*tried.T, *(tried + size).T)
        clear = next((n for n, box in enumerate(boxes) if not shapely.intersects(box, taken).any()), 0)
        taken.append(boxes[clear])
        places.append(tried[clear])
    return places
