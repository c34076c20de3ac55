"""Nuclei for other programs: a table, and QuPath's detections. Both are written a block at a time."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import shapely

from napari_lymphoma.analysis.nuclei import picture
from napari_lymphoma.analysis.nuclei.parts import Part
from napari_lymphoma.analysis.nuclei.result import Nuclei
from napari_lymphoma.analysis.tiles.overlay import rgb
from napari_lymphoma.base.progress import Progress, Step, silent
from napari_lymphoma.features.nuclei.stains import DAB
from napari_lymphoma.formats.geojson import Feature, write_geojson
from napari_lymphoma.formats.table import write_table

MEASURES = {
    "area_um2": "Area µm^2",
    "elongation": "Length over width",
    "irregularity": "Irregularity",
    "darkness": "Mean OD",
    "texture": "Chromatin texture",
    "dab": "DAB OD mean",
}
"""Each column, and its name in QuPath."""
CLASSES = (
    {"name": "Negative", "color": rgb(picture.NEGATIVE)},
    {"name": "Positive", "color": rgb(picture.POSITIVE)},
)


def _parts(nuclei: Nuclei, stage: str, progress: Progress) -> Iterator[Part]:
    for done, part in enumerate(nuclei.parts()):
        progress(Step(stage, done, len(nuclei.places)))
        yield part


def _measures(nuclei: Nuclei) -> list[str]:
    return [name for name in MEASURES if name != "dab" or nuclei.stain == DAB]


def _numbers(values: np.ndarray, decimals: int = 3) -> list[float | None]:
    """None for what was not measured."""
    return list(np.where(np.isnan(values), None, values.astype(float).round(decimals)).tolist())  # type: ignore[call-overload]


def _region_names(part: Part, regions: Sequence[tuple[str, Nuclei]]) -> list[str]:
    """A nucleus may be in several."""
    names: list[list[str]] = [[] for _ in part.nuclei]
    for name, each in regions:
        if part.place in each.places:
            piece = shapely.clip_by_rect(each.region, *part.search.blocks.box(part.place).polygon.bounds)
            for row in np.flatnonzero(shapely.intersects_xy(piece, part.nuclei["x"], part.nuclei["y"])):
                names[row].append(name)
    return ["; ".join(each) for each in names]


def write_nucleus_table(
    nuclei: Nuclei, path: Path, progress: Progress = silent, regions: Sequence[tuple[str, Nuclei]] = ()
) -> None:
    names, is_dab = _measures(nuclei), nuclei.stain == DAB

    def rows() -> Iterator[tuple[object, ...]]:
        for part in _parts(nuclei, "Writing the table", progress):
            found = part.nuclei
            by_hand = np.select([found["is_added"], found["is_flipped"] & is_dab], ["added", "flipped"], "")
            columns = [_numbers(found[name], 2 if name in ("x", "y") else 3) for name in ("x", "y", *names)]
            columns += [found["is_positive"].astype(int).tolist()] * is_dab + [by_hand.tolist()]
            yield from zip(*columns, *([_region_names(part, regions)] if regions else ()), strict=True)

    write_table(
        path, ["x", "y", *names, *["positive"] * is_dab, "by_hand", *["region"] * bool(regions)], rows()
    )


def _detections(nuclei: Nuclei, progress: Progress) -> Iterator[Feature]:
    names, origin = _measures(nuclei), nuclei.search.slide.bounds[:2]
    for part in _parts(nuclei, "Writing the outlines", progress):
        # QuPath rounds to hundredths, and counts from the corner of the scanned area.
        rings = (picture.corners(part.nuclei, nuclei.search.scale) - origin).round(2).tolist()
        measured = zip(*(_numbers(part.nuclei[name]) for name in names), strict=True)
        for ring, values, is_positive in zip(
            rings, measured, part.nuclei["is_positive"].tolist(), strict=True
        ):
            measurements = {MEASURES[name]: n for name, n in zip(names, values, strict=True) if n is not None}
            properties: Feature = {"objectType": "detection", "measurements": measurements}
            if nuclei.stain == DAB:
                properties["classification"] = CLASSES[is_positive]
            geometry = {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}
            yield {"type": "Feature", "geometry": geometry, "properties": properties}


def write_detections(nuclei: Nuclei, path: Path, progress: Progress = silent) -> None:
    write_geojson(path, _detections(nuclei, progress))
