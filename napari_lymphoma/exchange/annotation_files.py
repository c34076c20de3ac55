"""Read annotations as QuPath, ImageScope and ASAP write them. Points and lines are passed over."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import shapely
from defusedxml import DefusedXmlException, ElementTree
from shapely import affinity
from shapely.geometry import shape

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import read_text
from napari_lymphoma.slides.annotations import Annotation, valid_area

PREDICTED_BY = "predicted_by"
MAX_JSON_BYTES = 128 << 20
MAX_XML_BYTES = 64 << 20
IMAGESCOPE_ELLIPSE, IMAGESCOPE_LINES = "2", ("3", "4", "5")
MALFORMED = (
    ValueError, LookupError, TypeError, AttributeError, RecursionError,
    ElementTree.ParseError, shapely.errors.ShapelyError,
)  # fmt: skip


def _hex(red: int, green: int, blue: int) -> str:
    return f"#{red & 255:02x}{green & 255:02x}{blue & 255:02x}"


def _qupath_feature(feature: dict[str, Any]) -> Annotation:
    if feature["type"] != "Feature":
        return Annotation(shape(feature))
    properties = feature.get("properties") or {}
    found = properties.get("classification") or {}
    if isinstance(found, str):
        found = {"name": found}
    label = found.get("name") or ": ".join(found.get("names", []))
    metadata = properties.get("metadata") or {}
    # Our own exports keep the exact name beside one that QuPath will not split at its colon.
    if label and label == qupath_name(metadata.get("class", "")):
        label = metadata["class"]
    colour = None
    if "color" in found:
        colour = _hex(*found["color"][:3])
    elif packed := found.get("colorRGB"):
        colour = _hex(packed >> 16, packed >> 8, packed)
    geometry = shape(feature["geometry"]) if feature.get("geometry") else shapely.Polygon()
    return Annotation(
        geometry, label.strip() or None, str(properties.get("name") or ""), colour, PREDICTED_BY in metadata
    )


def qupath_name(name: str) -> str:
    """A colon would make a derived class, so it becomes a letter that looks the same."""
    return name.replace(":", "\ua789").replace("\n", " ")


def _geojson_features(path: Path) -> list[dict[str, Any]]:
    content = json.loads(read_text(path, MAX_JSON_BYTES))
    return list(content if isinstance(content, list) else content.get("features", [content]))


def _points(parent: Any, tag: str) -> list[tuple[float, float]]:
    vertices = sorted(parent.iter(tag), key=lambda vertex: int(vertex.get("Order", 0)))
    return [(float(v.get("X").replace(",", ".")), float(v.get("Y").replace(",", "."))) for v in vertices]


def _polygon(points: list[tuple[float, float]]) -> shapely.Geometry:
    return valid_area(shapely.Polygon(points)) if len(points) >= 3 else shapely.Polygon()


def _imagescope_area(region: Any) -> shapely.Geometry:
    points = _points(region, "Vertex")
    if region.get("Type") != IMAGESCOPE_ELLIPSE:
        return _polygon([] if region.get("Type") in IMAGESCOPE_LINES else points)
    left, top, right, bottom = shapely.MultiPoint(points).bounds
    circle = shapely.Point((left + right) / 2, (top + bottom) / 2).buffer(0.5)
    return affinity.scale(circle, right - left, bottom - top)


def _imagescope(root: Any) -> Iterator[Annotation]:
    for layer in root.iter("Annotation"):
        named = [
            a.get("Name") for a in layer.findall("Attributes/Attribute") if a.get("Name") != "Description"
        ]
        label, packed = layer.get("Name") or next(iter(named), None), int(layer.get("LineColor", 0))
        areas = [(region, _imagescope_area(region)) for region in layer.iter("Region")]
        holes = [area for region, area in areas if region.get("NegativeROA") == "1"]
        for region, area in areas:
            if region.get("NegativeROA") != "1":
                # A region drawn inside a hole is an island, and stays.
                cut = shapely.union_all([hole for hole in holes if not hole.contains(area)])
                text = region.get("Text", "")
                yield Annotation(
                    area.difference(cut), label or text or None, text, _hex(packed, packed >> 8, packed >> 16)
                )


def _asap(root: Any) -> Iterator[Annotation]:
    colours = {group.get("Name"): group.get("Color") for group in root.iter("Group")}
    for drawn in root.iter("Annotation"):
        if drawn.get("Type") in ("Polygon", "Rectangle", "Spline"):
            group = drawn.get("PartOfGroup", "None")
            area = _polygon(_points(drawn, "Coordinate"))
            yield Annotation(
                area, None if group == "None" else group, drawn.get("Name", ""), colours.get(group)
            )


def _xml(path: Path) -> list[Annotation]:
    if path.stat().st_size > MAX_XML_BYTES:
        raise LymphomaError(f"{path.name} is larger than the limit of {MAX_XML_BYTES >> 20} MB.")
    root = ElementTree.parse(path).getroot()
    if root.tag not in ("Annotations", "ASAP_Annotations"):
        raise LymphomaError(f"{path.name} is neither ImageScope nor ASAP XML.")
    return list(_asap(root) if root.tag == "ASAP_Annotations" else _imagescope(root))


def read_annotations(path: str | Path, origin: tuple[int, ...] = (0, 0)) -> list[Annotation]:
    """Areas in level-0 pixels. `origin` is the corner of the slide's bounds, which QuPath crops to."""
    path = Path(path)
    try:
        if path.suffix.lower() == ".xml":
            found, origin = _xml(path), (0, 0)
        else:
            found = [_qupath_feature(feature) for feature in _geojson_features(path)]
        areas = [replace(a, geometry=affinity.translate(valid_area(a.geometry), *origin)) for a in found]
    except DefusedXmlException as error:
        raise LymphomaError(f"{path.name} declares XML entities, which are not accepted.") from error
    except OSError as error:
        raise LymphomaError(f"Cannot read {path}: {error.strerror}.") from error
    except MALFORMED as error:
        raise LymphomaError(f"{path.name} is damaged, or is not an annotation file ({error!r}).") from error
    return [area for area in areas if not area.geometry.is_empty]
