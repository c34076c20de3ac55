"""A result's folder. summary.json is removed first and written last, so it marks a finished one."""

import json
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from napari_lymphoma.analysis.tiles.overlay import Colours
from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.base.files import write_text
from napari_lymphoma.base.progress import Progress, Step, silent
from napari_lymphoma.base.versions import versions
from napari_lymphoma.formats import geojson, maps
from napari_lymphoma.formats.table import write_tiles
from napari_lymphoma.formats.tilemap_file import SUFFIX, save_tilemap
from napari_lymphoma.models.card import RESEARCH_USE
from napari_lymphoma.models.model import Model
from napari_lymphoma.slides.annotations import Annotation
from napari_lymphoma.slides.slide import Slide

FORMAT_VERSION = 2
SUMMARY, TILEMAP, GRADCAM, REPORT = "summary.json", f"result{SUFFIX}", "gradcam.ome.tif", "report.html"
ANNOTATIONS, TILE_OBJECTS = "annotations.geojson", "tiles.geojson"
ALWAYS = ("tiles.csv", "regions.geojson", "overview.png", "probabilities.ome.tif", "classes.ome.tif", TILEMAP)


def _evidence(result: TileMap) -> dict[str, Any] | None:
    evidence = result.about.calibration.evidence
    if evidence is None:
        return None
    return {
        name: {"leaned": evidence.leaned[n], "right": evidence.right[n], "interval": evidence.interval(n)}
        for n, name in enumerate(result.classes)
    }


def summarise(result: TileMap) -> dict[str, Any]:
    about, findings = result.about, result.findings
    probabilities = findings.verdict.probabilities
    return {
        "format_version": FORMAT_VERSION,
        "slide": about.slide,
        "slide_identity": about.identity,
        "slide_revision": about.revision,
        "call": result.call,
        "message": result.headline,
        "probabilities": (
            None if probabilities is None else dict(zip(result.classes, probabilities.tolist(), strict=True))
        ),
        "evidence": _evidence(result),
        "mixed": findings.verdict.is_mixed,
        "area_share": findings.shares,
        "disagreeing_regions": [
            {"class": result.classes[region.label], "area_mm2": region.mm2, **region.box._asdict()}
            for region in findings.regions
        ],
        "whole_slide": about.complete,
        "guesses": about.guesses,
        "tiles": result.counts(),
        "area_mm2": result.areas(),
        "uncertain_leaning_mm2": result.leaning_areas(),
        "fat_mm2": float(result.mm2[result.is_fat].sum()),
        "excluded_tiles": result.fault_counts(),
        "mpp": about.scale.x,
        "mpp_y": about.scale.y,
        "mpp_source": about.scale.source,
        "model": {
            "name": about.card.name,
            "identity": about.card.identity,
            "validated": about.card.validated,
            "caution": about.card.caution,
            "accuracy": about.card.headline,
        },
        "versions": versions(),
        "use": RESEARCH_USE,
    }


def write_result(
    slide: Slide,
    model: Model,
    result: TileMap,
    folder: str | Path,
    *,
    gradcam: bool = False,
    report: bool = False,
    tile_objects: bool = False,
    unjudged: bool = False,
    annotations: Sequence[Annotation] = (),
    colours: Colours | None = None,
    job: dict[str, Any] | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> dict[str, Any]:
    """Write a result's files into a folder.

    Parameters
    ----------
    slide, model, result
        A slide, and what `analyse` made of it with that model. For guesses on unfamiliar tissue,
        pass `result.with_guesses()`.
    folder : str or Path
    gradcam, report, tile_objects : bool
        Also write `gradcam.ome.tif`, `report.html` and `tiles.geojson`.
    unjudged : bool
        Make QuPath objects of unfamiliar, fatty and excluded areas too.
    annotations : sequence of Annotation
        Labels to write as `annotations.geojson`.
    colours : mapping, optional
        `#rrggbb` by class.
    job : dict, optional
        Stored in the summary, to recognise a rerun.
    device, progress
        As for `analyse`.

    Returns
    -------
    dict
        The content of `summary.json`.
    """
    from napari_lymphoma.reports.case_report import write_case_report
    from napari_lymphoma.reports.figure import overview_figure, save_figure

    folder = Path(folder)
    progress(Step("Writing the result"))
    for stale in chain(
        (folder / name for name in (SUMMARY, GRADCAM, REPORT, TILE_OBJECTS)), folder.glob(".*.part")
    ):
        stale.unlink(missing_ok=True)
    table, regions, overview, probabilities, classes, tilemap = (folder / name for name in ALWAYS)
    write_tiles(result, table)
    geojson.write_geojson(regions, geojson.result_features(result, colours, unjudged=unjudged))
    save_figure(overview_figure(slide, result, colours), overview)
    maps.write_probability_map(result, probabilities)
    maps.write_class_map(result, classes)
    save_tilemap(result, tilemap)
    if annotations:
        geojson.write_geojson(
            folder / ANNOTATIONS, geojson.annotation_features(annotations, result.about.origin, colours)
        )
    if tile_objects:
        tiles = geojson.result_features(result, colours, tiles=True, unjudged=unjudged)
        geojson.write_geojson(folder / TILE_OBJECTS, tiles)
    if gradcam:
        maps.write_gradcam(slide, model, result, folder / GRADCAM, device, progress)
    if report:
        write_case_report(slide, model, result, folder / REPORT, colours, device)
    summary = summarise(result) | ({"job": job} if job else {})
    write_text(folder / SUMMARY, json.dumps(summary, indent=1, ensure_ascii=False))
    return summary


def read_summary(folder: Path) -> dict[str, Any]:
    """The summary of a finished result, or nothing."""
    try:
        return dict(json.loads((folder / SUMMARY).read_text("utf-8")))
    except (OSError, ValueError, TypeError):
        return {}
