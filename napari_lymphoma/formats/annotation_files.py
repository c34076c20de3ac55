"""Read the outlines that someone drew, from QuPath's GeoJSON or from XML, and pass over the rest."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import shapely
from defusedxml import DefusedXmlException, ElementTree
from shapely import affinity
from shapely.geometry import shape

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import read_text
from napari_lymphoma.formats.annotation_xml import hex_colour, read_xml
from napari_lymphoma.slides.annotations import Annotation, Rivals, valid_area

Feature = dict[str, Any]

PREDICTED_BY = "predicted_by"
MAX_JSON_BYTES = 128 << 20
QUPATH_IGNORE, QUPATH_REGION = "Ignore*", "Region*"
QUPATH_NOT_DRAWN = {
    "detection": "detections", "PathDetectionObject": "detections",
    "cell": "cells", "PathCellObject": "cells",
    "tile": "tiles", "PathTileObject": "tiles",
    "tmaCore": "TMA cores", "tma_core": "TMA cores", "TMACoreObject": "TMA cores",
}  # fmt: skip
MALFORMED = (
    ValueError, LookupError, TypeError, AttributeError, RecursionError,
    ElementTree.ParseError, shapely.errors.ShapelyError,
)  # fmt: skip


@dataclass
class _Contents:
    """A file's objects, sorted by what becomes of them."""

    kept: list[Annotation] = field(default_factory=list)
    ignored: list[Annotation] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)

    def add(self, annotation: Annotation, own_class: bool = False) -> None:
        """`own_class` says that the class was named in this program, where a star means nothing."""
        area = replace(annotation, geometry=valid_area(annotation.geometry))
        # QuPath ignores a class whose name ends in a star. A derived class is "Parent: Child".
        names = [name.strip() for name in (area.label or "").split(":")]
        starred = [name for name in names if name.endswith("*")]
        if own_class:
            starred = [name for name in starred if name in (QUPATH_IGNORE, QUPATH_REGION)]
        if area.predicted or not starred:
            self.kept.append(area)
            return
        self.passed_over[f"{starred[0]} areas"] += 1
        # Region* only frames a field of view, and says nothing about the tissue in it.
        if starred != [QUPATH_REGION]:
            self.ignored.append(area)

    def areas(self) -> list[Annotation]:
        ignored = Rivals(self.ignored)
        areas = [area if area.predicted else ignored.cut_from(area) for area in self.kept]
        return [area for area in areas if not area.geometry.is_empty]


def qupath_name(name: str) -> str:
    """A colon would make a derived class, so it becomes a letter that looks the same."""
    return name.replace(":", "\ua789").replace("\n", " ")


def _qupath_class(properties: dict[str, Any]) -> tuple[str, str | None]:
    """The class's name, which may be empty, and its colour."""
    found = properties.get("classification") or {}
    if isinstance(found, str):
        found = {"name": found}
    colour = None
    if "color" in found:
        colour = hex_colour(*found["color"][:3])
    elif packed := found.get("colorRGB"):
        colour = hex_colour(packed >> 16, packed >> 8, packed)
    return found.get("name") or ": ".join(found.get("names", [])), colour


def _qupath_type(feature: Feature, properties: dict[str, Any]) -> str:
    """Where QuPath looks for it, newest first. Version 0.2 kept it in the id."""
    stated = (properties.get(key) for key in ("objectType", "object_type", "type"))
    return str(next(filter(None, stated), feature.get("id")))


def _add_feature(contents: _Contents, feature: Feature) -> None:
    if feature["type"] != "Feature":
        contents.add(Annotation(shape(feature)))
        return
    properties = feature.get("properties") or {}
    metadata = properties.get("metadata") or {}
    predicted = PREDICTED_BY in metadata
    if not predicted and (kind := QUPATH_NOT_DRAWN.get(_qupath_type(feature, properties))):
        contents.passed_over[kind] += 1
        return
    label, colour = _qupath_class(properties)
    # Our own exports keep the exact name beside one that QuPath will not split at its colon.
    own_class = bool(label) and label == qupath_name(metadata.get("class", ""))
    if own_class:
        label = metadata["class"]
    geometry = shape(feature["geometry"]) if feature.get("geometry") else shapely.Polygon()
    name = str(properties.get("name") or "")
    contents.add(Annotation(geometry, label.strip() or None, name, colour, predicted), own_class)


def _with_children(features: Iterable[Feature]) -> Iterator[Feature]:
    """An exported hierarchy holds annotations within TMA cores and within each other."""
    for feature in features:
        yield feature
        properties = feature.get("properties") or {}
        yield from _with_children(properties.get("childObjects") or [])


def _read_contents(path: Path, is_xml: bool) -> _Contents:
    contents = _Contents()
    if is_xml:
        for annotation in read_xml(path):
            contents.add(annotation)
        return contents
    stored = json.loads(read_text(path, MAX_JSON_BYTES))
    for feature in _with_children(stored if isinstance(stored, list) else stored.get("features", [stored])):
        _add_feature(contents, feature)
    return contents


def read_annotations(path: str | Path, origin: tuple[int, ...] = (0, 0)) -> list[Annotation]:
    """Read the areas in a QuPath GeoJSON, ImageScope XML or ASAP XML file.

    Points, lines, detections, cells, tiles and TMA cores are passed over, and so is any class whose
    name ends in a star. Such an area, unless it is ``Region*``, is also cut out of the outlines around it.

    Parameters
    ----------
    path : str or Path
        The file.
    origin : tuple of int
        The corner of the slide's bounds, which QuPath crops to. It is not added to XML.

    Returns
    -------
    list of Annotation
        In level-0 pixels. The regions and tiles of an exported result are marked as `predicted`.

    Raises
    ------
    LymphomaError
        If the file is damaged, or all of its areas were passed over.

    Examples
    --------
    >>> import napari_lymphoma as nl
    >>> with nl.open_slide("slide.tif") as slide:
    ...     outlines = nl.read_annotations("slide.geojson", slide.bounds[:2])
    >>> [(each.label, each.geometry.bounds) for each in outlines]
    [('Follicle', (0.0, 0.0, 448.0, 224.0))]
    """
    path = Path(path)
    is_xml = path.suffix.lower() == ".xml"
    try:
        contents = _read_contents(path, is_xml)
        areas = contents.areas()
    except DefusedXmlException as error:
        raise LymphomaError(f"{path.name} declares XML entities, which are not accepted.") from error
    except OSError as error:
        raise LymphomaError(f"Cannot read {path}: {error.strerror}.") from error
    except MALFORMED as error:
        raise LymphomaError(f"{path.name} is damaged, or is not an annotation file ({error!r}).") from error
    if contents.passed_over and not areas:
        kinds = ", ".join(f"{kind} ({count})" for kind, count in contents.passed_over.items())
        raise LymphomaError(
            f"{path.name} holds only {kinds}, which cannot be labels; "
            "export drawn annotations whose class does not end in '*'."
        )
    if is_xml:
        return areas
    return [replace(area, geometry=affinity.translate(area.geometry, *origin)) for area in areas]
