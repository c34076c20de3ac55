"""GeoJSON as QuPath 0.5 to 0.7 imports it."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import shapely
from shapely import affinity

from napari_lymphoma.analysis.tiles.overlay import Colours, class_colours, legend, rgb
from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.base.files import replacing
from napari_lymphoma.formats.annotation_files import PREDICTED_BY, qupath_name
from napari_lymphoma.slides.annotations import Annotation, valid_area
from napari_lymphoma.slides.grid import merged, polygons
from napari_lymphoma.slides.marks import FIELD, RULER, Mark
from napari_lymphoma.slides.slide import Slide

Feature = dict[str, Any]


def feature(
    area: shapely.Geometry, origin: tuple[int, ...], label: str | None, colour: str, **properties: Any
) -> Feature:
    if label:
        properties["classification"] = {"name": qupath_name(label), "color": rgb(colour)}
        properties["metadata"] = properties.get("metadata", {}) | {"class": label}
    geometry = shapely.transform(area, lambda points: points - origin).__geo_interface__
    return {"type": "Feature", "geometry": geometry, "properties": {"objectType": "annotation", **properties}}


def result_features(
    result: TileMap, colours: Colours | None = None, tiles: bool = False, unjudged: bool = False
) -> Iterator[Feature]:
    """Merged regions; or with `tiles`, every tile with its probabilities.

    What is not coloured on the slide is left out, unless `unjudged` asks for it.
    """
    about, attention = result.about, result.relative_say
    metadata = {PREDICTED_BY: about.card.name, "model_identity": about.card.identity}
    if result.cautions:
        metadata["caution"] = " ".join(result.cautions)
    for entry in (entry for entry in legend(result, colours) if entry.alpha or unjudged):
        style = about.origin, entry.text, entry.colour
        boxes = result.boxes[entry.tiles]
        for region in shapely.get_parts(merged(boxes)) if not tiles else ():
            area = {"Area mm^2": region.area * about.scale.x * about.scale.y / 1e6}
            yield feature(region, *style, measurements=area, metadata=metadata)
        for row, tile in zip(entry.tiles.nonzero()[0], polygons(boxes), strict=True) if tiles else ():
            named = zip(result.classes, result.probabilities[row].tolist(), strict=True)
            values = {f"prob_{name}": round(p, 6) for name, p in named if entry.alpha}
            if result.attention is not None and entry.alpha:
                values["attention"] = round(float(attention[row]), 6)
            yield feature(tile, *style, objectType="tile", measurements=values, metadata=metadata)


def _rounded(area: shapely.Geometry) -> shapely.Geometry:
    """QuPath rounds to hundredths, which can make a valid outline cross itself."""
    return valid_area(shapely.set_precision(valid_area(area), 0.01))


def mark_features(marks: Iterable[Mark], slide: Slide) -> Iterator[Feature]:
    """With no class, so that they teach nothing if they come back."""
    for mark in marks:
        place = mark.fields[slide.identity].footprint if mark.kind == FIELD else mark.geometry
        name = ": ".join(filter(None, [mark.name, mark.note]))
        sizes = {}
        if scale := slide.scale:
            true = affinity.scale(place, scale.x, scale.y)
            sizes = {"Length µm": true.length} if mark.kind == RULER else {"Area µm^2": true.area}
        place = place if mark.kind == RULER else _rounded(place)
        yield feature(place, slide.bounds[:2], None, "", name=name, measurements=sizes)


def annotation_features(
    annotations: Iterable[Annotation], origin: tuple[int, ...], colours: Colours | None = None
) -> Iterator[Feature]:
    annotations = list(annotations)
    palette = class_colours(sorted({a.label for a in annotations if a.label}), colours)
    for annotation in annotations:
        area = _rounded(annotation.geometry)
        named = {"name": annotation.name} if annotation.name else {}
        if not area.is_empty:
            yield feature(area, origin, annotation.label, palette.get(annotation.label or "", ""), **named)


def write_geojson(path: Path, features: Iterable[Feature]) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for n, each in enumerate(features):
            file.write(("," if n else "") + "\n" + json.dumps(each, allow_nan=False))
        file.write("\n]}\n")
