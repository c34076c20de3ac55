"""Gathering the training data, retraining and evaluating."""

from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from psygnal import Signal

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Step
from napari_lymphoma.evaluation.cross_validation import evaluate_recipe
from napari_lymphoma.formats.manifest import read_data
from napari_lymphoma.models.model import Model
from napari_lymphoma.models.model_file import load_model
from napari_lymphoma.models.recipe import Recipe
from napari_lymphoma.project.saved_work import TISSUE_MASK, load_choices, load_tissue, save_choices
from napari_lymphoma.slides.opening import open_slide
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.training.recipes import load_recipe
from napari_lymphoma.training.samples import Sample
from napari_lymphoma.training.tiles import find_tiles
from napari_lymphoma.training.train import train
from napari_lymphoma.viewer.state.tasks import Run

if TYPE_CHECKING:
    from napari_lymphoma.viewer.state.session import Session

FOLDER = "folder:"


@dataclass(frozen=True)
class Start:
    source: str
    is_model: bool

    def load(self) -> Model | Recipe:
        return load_model(self.source) if self.is_model else load_recipe(self.source)


@dataclass(frozen=True)
class Source:
    key: str
    text: str
    used: bool


@dataclass(frozen=True)
class Inventory:
    sources: tuple[Source, ...] = ()
    counts: tuple[tuple[str, int, int], ...] = ()
    """(class, tiles, known cases)."""
    note: str = ""


class Teaching:
    inventory_changed = Signal()
    evaluated = Signal(Path)

    def __init__(self, session: "Session") -> None:
        self._session = session
        self._choices_path = session.store.root / "training.json"
        self.task, self._counting = session.task(), session.task()
        self.inventory = Inventory()
        session.labels_changed.connect(self.count)
        session.slides_changed.connect(self.count)
        self.count()

    def choose(self, key: str, used: bool) -> None:
        path = self._choices_path
        self._session.queue.submit(
            lambda: save_choices(load_choices(path) | {key: used}, path), lambda _: self.count()
        )

    def add_folder(self, folder: Path) -> None:
        self._session.queue.submit(
            lambda: read_data(folder), lambda _: self.choose(f"{FOLDER}{folder.resolve()}", True)
        )

    def _gather(self, opened: dict[str, Slide]) -> tuple[list[Source], list[Sample], list[str]]:
        """(what could be used, the samples of what is ticked, what is wrong with any of that)."""
        choices, sources, samples, problems = load_choices(self._choices_path), [], [], []
        store = self._session.store.identity()
        for record in self._session.store.records():
            labelled = tuple(annotation for annotation in record.annotations if annotation.label)
            if not labelled:
                continue
            case = f"case {record.case}" if record.case else "no case set"
            sources.append(
                Source(record.identity, f"{record.name} ({case})", choices.get(record.identity, True))
            )
            if not sources[-1].used:
                continue
            if slide := opened.get(record.identity) or _still_there(record.path, record.identity):
                tissue = load_tissue(self._session.store.folder(record.identity) / TISSUE_MASK)
                samples.append(Sample(slide, None, record.case, record.mpp, labelled, tissue, store))
            else:
                problems.append(
                    f"{record.name} is no longer where it was labelled; open it again, or untick it."
                )
        for key, used in choices.items():
            if key.startswith(FOLDER):
                folder = Path(key.removeprefix(FOLDER))
                sources.append(Source(key, f"{folder.name} (folder)", used))
                try:
                    samples += read_data(folder) if used else []
                except LymphomaError as error:
                    problems.append(str(error))
        return sources, samples, problems

    def _opened(self) -> dict[str, Slide]:
        return {document.slide.identity: document.slide for document in self._session.documents}

    def count(self) -> None:
        model, opened = self._session.models.model, self._opened()

        def work(run: Run) -> Inventory:
            sources, samples, problems = self._gather(opened)
            counts: tuple[tuple[str, int, int], ...] = ()
            if samples and model:
                try:
                    tiles = find_tiles(samples, model.recipe, progress=run)
                except LymphomaError as error:
                    problems.append(str(error))
                else:
                    rows, classes = tiles.rows, tiles.classes
                    numbers = (
                        np.bincount(rows.label[rows.copy == 0]).tolist(),
                        rows.case_counts(len(classes)).tolist(),
                    )
                    counts = tuple(zip(classes, *numbers, strict=True))
            return Inventory(tuple(sources), counts, " ".join(problems))

        def done(inventory: Inventory) -> None:
            self.inventory = inventory
            self.inventory_changed.emit()

        self._counting.start(work, done)

    def _samples(self, opened: dict[str, Slide]) -> list[Sample]:
        self._session.queue.wait()  # A label made a moment ago counts.
        _, samples, problems = self._gather(opened)
        if problems or not samples:
            raise LymphomaError(problems[0] if problems else "Label some tiles, or add a data folder, first.")
        return samples

    def retrain(self, start: Start, keep_old_data: bool = True) -> None:
        session, models, opened = self._session, self._session.models, self._opened()
        self.task.cancel()
        before = models.model
        session.tell("")

        def work(run: Run) -> tuple[Model, str]:
            model = train(
                self._samples(opened),
                start.load(),
                name=f"Retrained {datetime.now():%Y-%m-%d %H:%M:%S}",
                keep_old_data=keep_old_data,
                label_store=session.store.identity(),
                device=models.device,
                progress=run,
                on_preview=lambda preview: run.post(models.use, preview),
            )
            run(Step("Saving the model"))
            return model, models.history.add(model)

        def restore() -> None:
            if before and models.model and models.model.is_preview:
                models.use(before)

        self.task.start(work, lambda found: models.adopt(*found), restore)

    def evaluate(self, start: Start, folder: Path) -> None:
        opened, device = self._opened(), self._session.models.device

        def work(run: Run) -> Path:
            from napari_lymphoma.reports.evaluation_report import write_evaluation

            loaded = start.load()
            recipe = loaded.recipe if isinstance(loaded, Model) else loaded
            write_evaluation(
                evaluate_recipe(self._samples(opened), recipe, device=device, progress=run), folder, run
            )
            return folder / "report.html"

        self.task.start(work, self.evaluated.emit)


def _still_there(path: str | None, identity: str) -> Path | None:
    """Another slide under the same name must not be given this one's labels."""
    if path is None or not Path(path).exists():
        return None
    return Path(path) if _identity(path, Path(path).stat().st_mtime_ns) == identity else None


@lru_cache(4096)
def _identity(path: str, modified: int) -> str | None:
    try:
        with open_slide(path) as slide:
            return slide.identity
    except LymphomaError:
        return None
