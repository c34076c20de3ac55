"""Counting the nuclei of many slides, into a folder each."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import shapely

from napari_lymphoma.analysis.nuclei.finding import find_nuclei, on_the_slide
from napari_lymphoma.analysis.nuclei.result import Nuclei
from napari_lymphoma.analysis.nuclei.scoring import THRESHOLD
from napari_lymphoma.base.errors import CancelledError, LymphomaError, describe
from napari_lymphoma.base.progress import Progress, Step, prefixed
from napari_lymphoma.batch.jobs import input_key
from napari_lymphoma.features.nuclei.detectors import BUILT_IN
from napari_lymphoma.formats.annotation_files import read_annotations
from napari_lymphoma.formats.table import write_table
from napari_lymphoma.project import nuclei_work
from napari_lymphoma.project.index import Entry
from napari_lymphoma.project.nuclei import WHOLE_SLIDE
from napari_lymphoma.project.project import Project
from napari_lymphoma.reports.nuclei_folder import nuclei_folder, write_nuclei
from napari_lymphoma.slides.opening import open_slide
from napari_lymphoma.slides.slide import Slide

TABLE = "nuclei-counts.csv"
FIGURES = (
    "stain",
    "count",
    "area_mm2",
    "density_per_mm2",
    "median_area_um2",
    "large_percent",
    "positive_percent",
)
HEADER = (
    "slide",
    "region",
    *FIGURES,
    "positive_low",
    "positive_high",
    "hottest_percent",
    "threshold",
    "note",
)
log = logging.getLogger(__name__)
Named = list[tuple[str, Nuclei]]


@dataclass(frozen=True)
class Options:
    out: Path
    mpp: float | None = None
    stain: str | None = None
    threshold: float | None = None
    regions: Path | None = None
    outlines: bool = False
    detector: str = ""
    device: str = "auto"


class Outcome(NamedTuple):
    name: str
    """Of its folder, or of its slide if it failed."""
    nuclei: Nuclei | None = None
    regions: Sequence[tuple[str, Nuclei]] = ()
    error: str = ""


def _named_regions(path: Path, slide: Slide) -> dict[str, shapely.Geometry]:
    """The areas of one class are one region."""
    areas = defaultdict(list)
    for number, each in enumerate(read_annotations(path, slide.bounds[:2]), 1):
        if not each.geometry.intersection(slide.bounds.polygon).area:
            raise LymphomaError(
                f"{path.name} has a region outside {slide.name}, so it may be another slide's."
            )
        areas[each.label or each.name or f"Region {number}"].append(each.geometry)
    if not areas:
        raise LymphomaError(f"{path.name} has no area to count in.")
    return {name: on_the_slide(shapely.union_all(parts), slide) for name, parts in areas.items()}


def _count_file(slide: Slide, options: Options, progress: Progress) -> tuple[Nuclei, Named]:
    regions = _named_regions(options.regions, slide) if options.regions else {}
    nuclei = find_nuclei(
        slide,
        stain=options.stain,
        region=shapely.union_all(list(regions.values())) if regions else None,
        threshold=THRESHOLD if options.threshold is None else options.threshold,
        detector=options.detector or BUILT_IN,
        device=options.device,
        progress=progress,
    )
    return nuclei, [(name, replace(nuclei, region=area)) for name, area in regions.items()]


def _count_in_project(
    project: Project, slide: Slide, options: Options, progress: Progress
) -> tuple[Nuclei, Named]:
    """Her own regions are kept, and the latest of them stays the latest."""
    own = [each for each in project.nuclei.counted(slide.identity).regions if each.key != WHOLE_SLIDE.key]
    nuclei_work.count_regions(
        project, slide, [WHOLE_SLIDE], detector=options.detector, device=options.device, progress=progress
    )
    project.nuclei.edit_regions(slide.identity, own)
    found = nuclei_work.read_counts(project, slide, progress)
    return found.together, found.parts


def _rows(outcome: Outcome) -> Iterator[list[object]]:
    """Regions are not pooled, since that would pass for the slide's own figure."""
    if outcome.nuclei is None:
        yield [outcome.name, *[None] * (len(HEADER) - 2), outcome.error]
        return
    for name, each in [
        *[(WHOLE_SLIDE.name, outcome.nuclei)] * (outcome.nuclei.region is None),
        *outcome.regions,
    ]:
        yield [
            outcome.name, name, *(getattr(each, figure) for figure in FIGURES),
            *(each.positive_interval or (None, None)), each.hottest and each.hottest.percent,
            None if each.positive is None else each.scoring.threshold, " ".join(each.cautions),
        ]  # fmt: skip


def _count_one(
    source: Project | Sequence[Path], given: Any, options: Options, taken: set[Path], progress: Progress
) -> Outcome:
    with source.open(given) if isinstance(source, Project) else open_slide(given, options.mpp) as slide:
        if isinstance(source, Project):
            nuclei, regions = _count_in_project(source, slide, options, progress)
        else:
            nuclei, regions = _count_file(slide, options, progress)
        key = input_key(slide.path) if slide.path else None
        taken.add(folder := nuclei_folder(slide, options.out, taken, key))
        job = {"job": {"input": key}}
        write_nuclei(nuclei, folder, outlines=options.outlines, regions=regions, extra=job, progress=progress)
    return Outcome(folder.name, nuclei, regions)


def count_slides(source: Project | Sequence[Path], options: Options, progress: Progress) -> Iterator[Outcome]:
    """Each in turn, and then the table of them all. One slide's failure does not stop the others."""
    inputs: Sequence[Path | Entry] = source.slides() if isinstance(source, Project) else source
    taken = {options.out / TABLE}
    rows: list[list[object]] = []
    for number, given in enumerate(inputs, 1):
        report = prefixed(progress, f"Slide {number} of {len(inputs)}")
        report(Step("Opening"))
        try:
            outcome = _count_one(source, given, options, taken, report)
        except CancelledError:
            raise
        except Exception as error:
            if not isinstance(error, LymphomaError | OSError):
                log.exception("Unexpected failure on %s", given.name)
            outcome = Outcome(given.name, error=describe(error))
        rows += _rows(outcome)
        yield outcome
    write_table(options.out / TABLE, HEADER, rows)
