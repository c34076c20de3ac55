"""Choosing the training data, retraining and evaluating."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
from psygnal import Signal

import napari_lymphoma as nl
from napari_lymphoma.base.progress import Step
from napari_lymphoma.project import training_data
from napari_lymphoma.project.training_data import Source, TrainingData
from napari_lymphoma.training.recipes import load_diagnosis_recipe
from napari_lymphoma.training.tiles import find_tiles
from napari_lymphoma.viewer.state.jobs import Run
from napari_lymphoma.viewer.state.slides import SlideState
from napari_lymphoma.viewer.state.workspace import Workspace

USE_ARCHIVE = "To learn from diagnoses alone, the Archive tab does better."
NO_DATA = "Label some tiles, or tick something to train on, first."


@dataclass(frozen=True)
class Inventory:
    sources: tuple[Source, ...] = ()
    counts: tuple[tuple[str, int, int], ...] = ()
    """(class, tiles, known cases)."""
    note: str = ""


def _counts(data: TrainingData, recipe: nl.Recipe, run: Run) -> tuple[tuple[str, int, int], ...]:
    tiles = find_tiles(data.samples, recipe, progress=run)
    originals = np.bincount(tiles.rows.label[tiles.rows.copy == 0])
    cases = tiles.rows.case_counts(len(tiles.classes))
    return tuple(zip(tiles.classes, originals.tolist(), cases.tolist(), strict=True))


def _checked(data: TrainingData) -> TrainingData:
    if not data.samples:
        raise nl.LymphomaError(" ".join([NO_DATA, *data.notes]))
    return data


class Teaching:
    inventory_changed = Signal()
    evaluated = Signal(Path)

    def __init__(self, workspace: Workspace) -> None:
        self._slides, self._models, self._catalogue = workspace.slides, workspace.models, workspace.catalogue
        self._messages, self._queue = workspace.messages, workspace.jobs.queue
        self.task, self._counting = workspace.jobs.task("training", urgent=True), workspace.jobs.task()
        self.inventory = Inventory()
        self._in_hand: set[str] = set()
        """Slides that she has labelled or had open in this sitting. Others are ticked only by her."""
        self._slides.opened.connect(self._on_opened)
        self._catalogue.project_changed.connect(self._on_project)

    def _on_project(self) -> None:
        self._in_hand = set()

    def _on_opened(self, state: SlideState) -> None:
        self._in_hand.add(state.identity)

    def tick(self, choices: dict[str, bool]) -> None:
        self._catalogue.change(lambda project: training_data.tick(project, choices), self.count)

    def add_folder(self, folder: Path) -> None:
        self._catalogue.change(lambda project: training_data.add_folder(project, folder), self.count)

    def _gatherer(self) -> Callable[[], TrainingData]:
        """Made on the GUI thread, and called on a worker."""
        project, in_hand = self._catalogue.project, set(self._in_hand)
        opened = {state.identity: state.slide for state in self._slides.all}

        def gather() -> TrainingData:
            self._queue.wait()  # A label made a moment ago counts.
            return training_data.gather(project, in_hand, opened)

        return gather

    def count(self, *_: object) -> None:
        """Opens each ticked slide once, so it is done only while the counts are on screen."""
        model, gather = self._models.model, self._gatherer()

        def show(inventory: Inventory) -> None:
            self.inventory = inventory
            self.inventory_changed.emit()

        def work(run: Run) -> Inventory:
            data = gather()
            sources, notes = tuple(data.sources), data.notes
            if any(source.key == training_data.DIAGNOSES and source.ticked for source in sources):
                notes.append(USE_ARCHIVE)
            if sources != self.inventory.sources:
                run.post(show, Inventory(sources, note="Counting tiles…"))
            try:
                if data.samples and model:
                    return Inventory(sources, _counts(data, model.recipe, run), " ".join(notes))
            except nl.LymphomaError as error:
                notes.append(str(error))
            return Inventory(sources, note=" ".join(notes))

        self._counting.start(work, show)

    def retrain(
        self, model: str, recipe: str | None = None, keep_old_data: bool = True, name: str = ""
    ) -> None:
        """From a recipe if one is given, or else from a model of the project."""
        project, state, gather = self._catalogue.project, self._slides.active, self._gatherer()
        name, device = (
            " ".join(name.split()) or f"Retrained {datetime.now():%Y-%m-%d %H:%M}",
            self._models.device,
        )
        self._messages.tell("")

        def preview(stand_in: nl.Model | None) -> None:
            if state:
                self._models.preview(state, stand_in)

        def work(run: Run) -> tuple[str, list[str]]:
            data = _checked(gather())
            trained = nl.train(
                data.samples,
                load_diagnosis_recipe(recipe) if recipe else project.models.load(model),
                name=name,
                keep_old_data=keep_old_data,
                label_store=project.labels.identity(),
                device=device,
                progress=run,
                on_preview=lambda quick: run.post(preview, quick),
            )
            run(Step("Saving the model"))
            # What it was taught stays ticked, or the next model would forget it.
            training_data.tick(project, {source.key: True for source in data.sources if source.ticked})
            return project.models.add(trained), data.notes

        def done(found: tuple[str, list[str]]) -> None:
            identity, notes = found
            self._models.choose(identity, state)
            self._queue.defer(lambda: preview(None))
            self._messages.tell(" ".join([f"{name} is ready.", *notes]))

        self.task.start(work, done, lambda: preview(None))

    def evaluate(self, model: str, recipe: str | None, folder: Path) -> None:
        project, gather, device = self._catalogue.project, self._gatherer(), self._models.device

        def work(run: Run) -> list[str]:
            data = _checked(gather())
            chosen = load_diagnosis_recipe(recipe) if recipe else project.models.load(model).recipe
            nl.write_evaluation(
                nl.evaluate_recipe(data.samples, chosen, device=device, progress=run), folder, run
            )
            return data.notes

        def done(notes: list[str]) -> None:
            self._messages.tell(" ".join([f"The report is in {folder}.", *notes]))
            self.evaluated.emit(folder / "report.html")

        self.task.start(work, done)
