"""The project's tissue maps: choosing, sharing and exporting them, and running one on every slide."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from psygnal import Signal

from napari_lymphoma import load_recipe, predict, save_model, write_result
from napari_lymphoma.batch.cohort_table import TABLE
from napari_lymphoma.batch.tissue_runs import map_project
from napari_lymphoma.models.model_file import load_tissue_model
from napari_lymphoma.models.tissue_map.model import TissueModel
from napari_lymphoma.models.tissue_map.recipe import TissueRecipe
from napari_lymphoma.project import tissue_work
from napari_lymphoma.project.index import Entry
from napari_lymphoma.project.project import Project
from napari_lymphoma.project.tissue_maps.results import Areas, read_areas
from napari_lymphoma.project.tissue_maps.store import ProjectMap
from napari_lymphoma.reports.result_folder import folder_for
from napari_lymphoma.training.tissue_map.teaching import fetch_encoder, scored
from napari_lymphoma.viewer.state.jobs import Run
from napari_lymphoma.viewer.state.workspace import Workspace

MOST_ERRORS_SHOWN = 3


class SlideAreas(NamedTuple):
    entry: Entry
    areas: Areas | None


def slide_areas(project: Project, identity: str) -> list[SlideAreas]:
    stored = project.tissue_maps[identity]
    entries = (entry for case in project.cases() for entry in case.slides)
    return [SlideAreas(entry, read_areas(stored.slide_folder(entry.identity))) for entry in entries]


class MapShelf:
    slide_mapped = Signal()

    def __init__(self, workspace: Workspace) -> None:
        self._catalogue, self._slides, self._models = workspace.catalogue, workspace.slides, workspace.models
        self._messages, self._jobs = workspace.messages, workspace.jobs
        self._map_teacher = workspace.map_teacher
        self.running, self.exporting = workspace.jobs.task(), workspace.jobs.task("the export")
        self.fetching = workspace.jobs.task()
        self.problems: dict[str, str] = {}
        """Why a slide could not be mapped, by its identity."""
        self._catalogue.map_switched.connect(self.running.cancel)

    def _change(self, edit: Callable[[ProjectMap], object]) -> None:
        identity = self._catalogue.current_map
        self._catalogue.change(lambda project: edit(project.tissue_maps[identity]))

    def choose(self, identity: str) -> None:
        self._catalogue.change(lambda project: project.tissue_maps.choose(identity))

    def create(self, name: str) -> None:
        self._catalogue.change(lambda project: project.tissue_maps.choose(project.tissue_maps.create(name)))

    def rename(self, name: str) -> None:
        self._change(lambda stored: stored.rename(name))

    def set_smallest(self, microns: float) -> None:
        self._change(lambda stored: stored.set_smallest(microns))

    def set_recipe(self, name: str) -> None:
        """Its encoder is downloaded first, if need be."""
        stored = self._catalogue.stored_map

        def work(run: Run) -> TissueRecipe:
            recipe = load_recipe(name)
            assert isinstance(recipe, TissueRecipe)
            fetch_encoder(recipe, run)
            return recipe

        self.fetching.start(work, lambda recipe: self._catalogue.change(lambda _: stored.set_recipe(recipe)))

    def delete(self) -> None:
        identity = self._catalogue.current_map
        self._catalogue.change(lambda project: project.tissue_maps.delete(identity))

    def load(self, path: Path) -> None:
        def edit(project: Project) -> None:
            model = load_tissue_model(path)
            project.tissue_maps.choose(project.tissue_maps.create(model.card.name, model))

        self._catalogue.change(edit)

    def _teacher(self) -> Callable[[Run], TissueModel]:
        """As the workspace's, with the map's score."""
        teach = self._map_teacher()
        return lambda run: scored(teach(run), run)

    def save(self, path: Path) -> None:
        teach = self._teacher()
        self.exporting.start(
            lambda run: save_model(teach(run), path), lambda _: self._messages.tell(f"Saved {path.name}.")
        )

    def export(self, into: Path) -> None:
        """The active slide's result, with its report and its strokes."""
        if (state := self._slides.active) is None:
            return
        project, slide, device, teach = state.project, state.slide, self._models.device, self._teacher()
        stored = self._catalogue.stored_map

        def work(run: Run) -> Path:
            model, folder = teach(run), folder_for(slide, into, "tissue map")
            found = tissue_work.map_slide(
                project, stored, model, slide, project.entry(slide), device=device, progress=run
            )
            write_result(
                slide, model, found, folder, report=True, annotations=stored.strokes.read(slide.identity),
                colours=stored.strokes.classes(), case=state.entry.case, keep_other_slides=True, progress=run,
            )  # fmt: skip
            return folder

        self.exporting.start(work, lambda folder: self._messages.tell(f"Exported to {folder}."))

    def _report(self, errors: list[str], total: int, where: str = "") -> None:
        message = f"{total - len(errors)} of {total} slides mapped{where}."
        self._messages.tell(" ".join([message, *errors[:MOST_ERRORS_SHOWN]]), error=bool(errors))
        self.slide_mapped.emit()

    def _on_mapped(self, identity: str, problem: str) -> None:
        self.problems[identity] = problem
        self.slide_mapped.emit()

    def map_all(self) -> None:
        project, device, teach = self._catalogue.project, self._models.device, self._teacher()
        stored = self._catalogue.stored_map

        def work(run: Run) -> list[str]:
            give_way = self._jobs.giving_way(run, "Paused for your own work")
            problems = []
            for done in map_project(project, stored, teach(run), device, give_way):
                problems.append(done.problem)
                run.post(self._on_mapped, done.entry.identity, done.problem)
            return problems

        self.running.start(work, lambda problems: self._report(list(filter(None, problems)), len(problems)))

    def export_all(self, out: Path) -> None:
        project, device = self._catalogue.project, self._models.device
        stored = self._catalogue.stored_map

        def work(run: Run) -> list[str]:
            self._jobs.queue.wait()
            model = tissue_work.as_file(project, stored, device, run)
            entries, outcomes = project.slides(), predict([project], out, model, device=device, progress=run)
            for entry, outcome in zip(entries, outcomes, strict=False):  # She may have added one since.
                run.post(self._on_mapped, entry.identity, outcome.error)
            return [outcome.error for outcome in outcomes]

        def done(errors: list[str]) -> None:
            self._report(list(filter(None, errors)), len(errors), f"; see {out / TABLE}")

        self.exporting.start(work, done)
