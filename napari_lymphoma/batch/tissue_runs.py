"""Running a tissue map over a project, which keeps each slide's result."""

import logging
from collections.abc import Iterator

from napari_lymphoma.analysis.tissue_map.mapping import map_tissue
from napari_lymphoma.base.errors import CancelledError, LymphomaError, describe
from napari_lymphoma.base.progress import Progress, Step, prefixed
from napari_lymphoma.batch.backlog import Done
from napari_lymphoma.features.devices import choose_device
from napari_lymphoma.models.tissue_map.model import TissueModel
from napari_lymphoma.project import tissue_work
from napari_lymphoma.project.index import Entry
from napari_lymphoma.project.project import Project
from napari_lymphoma.project.tissue_maps.results import kept_result
from napari_lymphoma.project.tissue_maps.store import ProjectMap

log = logging.getLogger(__name__)


def _map_one(
    project: Project, stored: ProjectMap, model: TissueModel, entry: Entry, device: str, progress: Progress
) -> Done:
    with project.open(entry) as slide:
        entry = project.entry(entry)  # Opening it notes whether its file has changed.
        kept = kept_result(stored.slide_folder(entry.identity), entry, model)
        found = kept or map_tissue(slide, model, tissue=project.mask(entry), device=device, progress=progress)
    tissue_work.keep(project, stored, entry, found)
    return Done(entry, found, was_stored=kept is not None)


def map_project(
    project: Project, stored: ProjectMap, model: TissueModel, device: str, progress: Progress
) -> Iterator[Done]:
    """Each slide in turn. One whose result still holds is not mapped again, so a stopped run can go on."""
    choose_device(device)  # A wrong one is no fault of the slides.
    entries = [entry for case in project.cases() for entry in case.slides]
    for number, entry in enumerate(entries, 1):
        report = prefixed(progress, f"Slide {number} of {len(entries)}")
        report(Step("Opening"))
        try:
            done = _map_one(project, stored, model, entry, device, report)
        except CancelledError:
            raise
        except Exception as error:  # One slide must not stop five hundred.
            if not isinstance(error, LymphomaError | OSError):
                log.exception("Unexpected failure on %s", entry.name)
            done = Done(entry, problem=describe(error))
        yield done
