"""`predict` for a project, which gives each slide's pixel size and mask, and keeps the results."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress, Step
from napari_lymphoma.batch import backlog
from napari_lymphoma.batch.into_folders import run_into_folders
from napari_lymphoma.batch.jobs import Job, Outcome
from napari_lymphoma.batch.tissue_runs import map_project
from napari_lymphoma.features.devices import choose_device
from napari_lymphoma.formats.tilemap_file import load_tilemap
from napari_lymphoma.formats.tissue_map_file import load_tissue_map
from napari_lymphoma.models.model import Model
from napari_lymphoma.models.tissue_map.model import TissueModel
from napari_lymphoma.project import places, tissue_work
from napari_lymphoma.project.cases import TEXT_FACTS
from napari_lymphoma.project.index import Entry
from napari_lymphoma.project.masks import load_mask, mask_name
from napari_lymphoma.project.project import Project
from napari_lymphoma.project.tissue_maps.store import ProjectMap
from napari_lymphoma.reports.result_files import TILEMAP, TISSUE_MAP
from napari_lymphoma.reports.summary import summarise


def _prepare(project: Project, model: Model | TissueModel, device: str) -> list[Entry]:
    """The slides to analyse. The project is not changed until the run is known to be possible."""
    choose_device(device)
    if not (entries := project.slides()):
        raise LymphomaError(f"{project.name} has no slides; add some with `project --add`.")
    if isinstance(model, Model):
        project.models.add(model)
    return entries


def _last_place(project: Project, entry: Entry) -> Path:
    return places.resolved(project.folder, entry.last_seen or entry.name)


def _outcome(project: Project, entry: Entry, folder: Path, like: Job, done: backlog.Done) -> Outcome:
    job = replace(like, slide=_last_place(project, entry), folder=folder, mpp=entry.mpp)
    job = replace(job, case=entry.case, site=entry.site, stain=entry.stain)
    if done.result is None:
        return Outcome(job, "failed", error=done.problem)
    return Outcome(job, "skipped" if done.was_stored else "analysed", summarise(done.result))


def in_place(
    project: Project, model: Model, like: Job, progress: Progress, on_outcome: Callable[[Outcome], object]
) -> list[Outcome]:
    """Keep the results in the project alone. What a stopped run leaves, a window or a rerun takes up."""
    outcomes = {}
    with backlog.only_worker(project):
        identities = [entry.identity for entry in _prepare(project, model, like.device)]
        backlog.enqueue(project, identities, model.card.identity, recheck=True)
        for done in backlog.take_turns(project, like.device, progress):
            entry = project.index.read().slides.get(done.entry.identity, done.entry)
            outcome = _outcome(project, entry, project.slide_folder(entry), like, done)
            outcomes[entry.identity] = outcome
            on_outcome(outcome)
    return [outcomes[identity] for identity in identities if identity in outcomes]


def mapped_in_place(
    project: Project,
    model: TissueModel,
    like: Job,
    progress: Progress,
    on_outcome: Callable[[Outcome], object],
) -> list[Outcome]:
    """As `in_place`, for a tissue map."""
    _prepare(project, model, like.device)
    stored, outcomes = tissue_work.adopt(project, model), []
    model = model if like.smallest_um is None else model.with_smallest(like.smallest_um)
    for done in map_project(project, stored, model, like.device, progress):
        outcomes.append(_outcome(project, done.entry, stored.slide_folder(done.entry.identity), like, done))
        on_outcome(outcomes[-1])
    return outcomes


def _job(project: Project, entry: Entry, model: Model | TissueModel, like: Job) -> Job:
    cells = isinstance(model, Model) and model.recipe.tiling.cells
    return replace(
        like,
        slide=_last_place(project, entry),
        mpp=entry.mpp,
        load_tissue=partial(load_mask, project.slide_folder(entry) / mask_name(cells)),
        feature_folder=project.feature_folder(entry),
        open=partial(places.open_as_filed, project.folder, entry),
        facts=tuple((fact, getattr(entry, fact) or "") for fact in TEXT_FACTS),
        case=entry.case,
        site=entry.site,
        stain=entry.stain,
        was_analysed=project.has_result(entry, like.model_identity),
    )


def _keep(project: Project, entry: Entry, outcome: Outcome) -> None:
    """`entry` is as it was when the job was made."""
    model = outcome.job.model_identity
    if (now := project.index.read().slides.get(entry.identity)) is None or outcome.summary.get("sample"):
        return
    # A result that still holds may have tiles that she has included by hand.
    if not (outcome.error or project.has_result(now, model)):
        project.save_result(load_tilemap(outcome.job.folder / TILEMAP), entry.mask_digest)
    project.describe(entry, model=model, problem=outcome.error)


def _keep_map(project: Project, stored: ProjectMap, entry: Entry, outcome: Outcome) -> None:
    if not outcome.error:
        tissue_work.keep(project, stored, entry, load_tissue_map(outcome.job.folder / TISSUE_MAP))


def with_folders(
    project: Project,
    model: Model | TissueModel,
    like: Job,
    out: Path,
    scheduler: str | None,
    progress: Progress,
    on_outcome: Callable[[Outcome], object],
) -> list[Outcome]:
    """Write result folders as for any slides, and keep each result in the project as it comes."""
    # On a cluster the device is the workers' concern.
    entries = _prepare(project, model, "cpu" if scheduler else like.device)
    keep_in_project: Callable[[Entry, Outcome], None] = partial(_keep, project)
    if isinstance(model, TissueModel):
        keep_in_project = partial(_keep_map, project, tissue_work.adopt(project, model))
    work: list[Job | Outcome] = []
    found: dict[Path, Entry] = {}
    for done, entry in enumerate(entries):
        progress(Step("Finding the slides", done, len(entries)))
        try:
            project.open(entry).close()  # This notes where it is now.
        except LymphomaError as error:
            failure = Outcome(_job(project, entry, model, like), "failed", error=str(error))
            keep_in_project(entry, failure)
            on_outcome(failure)
            work.append(failure)
            continue
        entry = project.entry(entry)
        job = _job(project, entry, model, like)
        found[job.slide] = entry
        work.append(job)

    def keep(outcome: Outcome) -> None:
        keep_in_project(found[outcome.job.slide], outcome)
        on_outcome(outcome)

    return run_into_folders(work, out, model, scheduler, progress, keep)
