"""Annotations as ImageScope and ASAP write them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from defusedxml import ElementTree
from shapely import affinity

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.formats.strokes import Stroke, join_strokes
from napari_lymphoma.slides.annotations import Annotation, valid_area

MAX_XML_BYTES = 64 << 20
IMAGESCOPE_PEN, IMAGESCOPE_ELLIPSE, IMAGESCOPE_LINES = "0", "2", ("3", "4", "5")


def hex_colour(red: int, green: int, blue: int) -> str:
    return f"#{red & 255:02x}{green & 255:02x}{blue & 255:02x}"


def _points(parent: Any, tag: str) -> np.ndarray:
    vertices = sorted(parent.iter(tag), key=lambda vertex: int(vertex.get("Order", 0)))
    return np.array([[float(vertex.get(axis).replace(",", ".")) for axis in "XY"] for vertex in vertices])


def _polygon(points: np.ndarray) -> shapely.Geometry:
    return valid_area(shapely.Polygon(points)) if len(points) >= 3 else shapely.Polygon()


def _ellipse(corners: np.ndarray) -> shapely.Geometry:
    left, top, right, bottom = shapely.MultiPoint(corners).bounds
    circle = shapely.Point((left + right) / 2, (top + bottom) / 2).buffer(0.5)
    return affinity.scale(circle, right - left, bottom - top)


def _imagescope_areas(layer: Any, negative: bool) -> list[tuple[shapely.Geometry, str]]:
    """The layer's outlines, or those drawn with the negative pen, each with its text."""
    areas, strokes = [], []
    for region in layer.iter("Region"):
        tool, points = region.get("Type", IMAGESCOPE_PEN), _points(region, "Vertex")
        text = region.get("Text", "")
        if (region.get("NegativeROA") == "1") != negative or tool in IMAGESCOPE_LINES or len(points) < 2:
            continue
        if tool == IMAGESCOPE_PEN:
            strokes.append(Stroke(points, text))
        else:
            areas.append((_ellipse(points) if tool == IMAGESCOPE_ELLIPSE else _polygon(points), text))
    return areas + [(_polygon(outline.points), outline.text) for outline in join_strokes(strokes)]


def _imagescope(root: Any) -> Iterator[Annotation]:
    for layer in root.iter("Annotation"):
        attributes = [attribute.get("Name") for attribute in layer.findall("Attributes/Attribute")]
        label = layer.get("Name") or next((name for name in attributes if name != "Description"), None)
        packed = int(layer.get("LineColor", 0))
        colour = hex_colour(packed, packed >> 8, packed >> 16)
        holes = [hole for hole, _ in _imagescope_areas(layer, negative=True)]
        for area, text in _imagescope_areas(layer, negative=False):
            # A region drawn inside a hole is an island, and stays.
            cut = shapely.union_all([hole for hole in holes if not hole.contains(area)])
            yield Annotation(area.difference(cut), label or text or None, text, colour)


def _asap(root: Any) -> Iterator[Annotation]:
    colours = {group.get("Name"): group.get("Color") for group in root.iter("Group")}
    for drawn in root.iter("Annotation"):
        if drawn.get("Type") in ("Polygon", "Rectangle", "Spline"):
            group = drawn.get("PartOfGroup", "None")
            area = _polygon(_points(drawn, "Coordinate"))
            yield Annotation(
                area, None if group == "None" else group, drawn.get("Name", ""), colours.get(group)
            )


def read_xml(path: Path) -> list[Annotation]:
    if path.stat().st_size > MAX_XML_BYTES:
        raise LymphomaError(f"{path.name} is larger than the limit of {MAX_XML_BYTES >> 20} MB.")
    root = ElementTree.parse(path).getroot()
    if root.tag not in ("Annotations", "ASAP_Annotations"):
        raise LymphomaError(f"{path.name} is neither ImageScope nor ASAP XML.")
    return list(_asap(root) if root.tag == "ASAP_Annotations" else _imagescope(root))
