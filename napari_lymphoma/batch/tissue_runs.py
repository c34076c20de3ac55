"""Running a tissue map over a project, which keeps each slide's result."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace

from napari_lymphoma.analysis.tissue_map.mapping import map_tissue
from napari_lymphoma.analysis.tissue_map.result import TissueMap
from napari_lymphoma.base.errors import CancelledError, LymphomaError, describe
from napari_lymphoma.base.progress import Progress, Step
from napari_lymphoma.features.devices import choose_device
from napari_lymphoma.models.tissue_map.model import TissueModel
from napari_lymphoma.project import tissue_work
from napari_lymphoma.project.index import Entry
from napari_lymphoma.project.project import Project
from napari_lymphoma.project.tissue_maps.results import kept_result
from napari_lymphoma.project.tissue_maps.store import ProjectMap

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Mapped:
    """How one slide's turn ended."""

    entry: Entry
    found: TissueMap | None = None
    was_stored: bool = False
    problem: str = ""


def _map_one(
    project: Project, stored: ProjectMap, model: TissueModel, entry: Entry, device: str, progress: Progress
) -> Mapped:
    with project.open(entry) as slide:
        entry = project.entry(entry)  # Opening it notes whether its file has changed.
        kept = kept_result(stored.slide_folder(entry.identity), entry, model)
        found = kept or map_tissue(slide, model, tissue=project.mask(entry), device=device, progress=progress)
    tissue_work.keep(project, stored, entry, found)
    return Mapped(entry, found, was_stored=kept is not None)


def map_project(
    project: Project, stored: ProjectMap, model: TissueModel, device: str, progress: Progress
) -> Iterator[Mapped]:
    """Each slide in turn. One whose result still holds is not mapped again, so a stopped run can go on."""
    choose_device(device)  # A wrong one is no fault of the slides.
    entries = [entry for case in project.cases() for entry in case.slides]
    for number, entry in enumerate(entries, 1):

        def report(step: Step, stage: str = f"Slide {number} of {len(entries)}") -> None:
            progress(replace(step, stage=f"{stage}: {step.stage.lower()}"))

        report(Step("Opening"))
        try:
            mapped = _map_one(project, stored, model, entry, device, report)
        except CancelledError:
            raise
        except Exception as error:  # One slide must not stop five hundred.
            if not isinstance(error, LymphomaError | OSError):
                log.exception("Unexpected failure on %s", entry.name)
            mapped = Mapped(entry, problem=describe(error))
        yield mapped
