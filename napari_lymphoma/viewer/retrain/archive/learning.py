"""Checking the project's diagnosed slides, and learning from them."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from psygnal import Signal

import napari_lymphoma as nl
from napari_lymphoma.base.progress import Step
from napari_lymphoma.base.text import counted, some
from napari_lymphoma.evaluation.cross_validation import Split
from napari_lymphoma.models.card import Confound
from napari_lymphoma.project.training_data import gather_diagnoses
from napari_lymphoma.training.archive.confounds import find_confounds
from napari_lymphoma.training.archive.opening import inspect_for
from napari_lymphoma.training.archive.slides import number_slides
from napari_lymphoma.training.recipes import load_diagnosis_recipe
from napari_lymphoma.training.splits import has_enough_cases
from napari_lymphoma.viewer.state.jobs import Run, Task
from napari_lymphoma.viewer.state.workspace import Workspace

TOO_FEW = (
    "It takes at least two cases each of two diagnoses, and about 30 each before a diagnosis can be named."
)
TAUGHT_FROM = (
    "identity", "case", "patient", "diagnosis", "stain", "site", "mpp", "mask_digest", "path", "features",
)  # fmt: skip
STOPPED = "Stopped. What was encoded is kept, so the next run goes on from there."


@dataclass(frozen=True)
class Checked:
    """What there is to learn from, as found by opening every slide."""

    samples: tuple[nl.Sample, ...] = ()
    counts: tuple[tuple[str, int, int], ...] = ()
    """(diagnosis, patients, slides)."""
    confounds: tuple[Confound, ...] = ()
    notes: tuple[str, ...] = ()
    sites: int = 0
    is_enough: bool = False


def _check(project: nl.Project, recipe: nl.Recipe, run: Run) -> Checked:
    data = gather_diagnoses(project, run)
    inspected, problems = inspect_for(data.samples, recipe, run)
    notes = data.notes
    if problems:
        notes.append(f"Left out ({counted(len(problems), 'slide')}): {some([why for _, why in problems], 2)}")
    try:
        slides = number_slides(inspected) if inspected else None
    except nl.LymphomaError as error:
        return Checked(notes=(*notes, str(error)))
    if slides is None:
        return Checked(notes=tuple(notes))
    rows, is_enough = slides.rows, len(slides.classes) > 1 and has_enough_cases(slides.rows)
    cases = rows.case_counts(len(slides.classes)).tolist()
    counts = tuple((name, cases[n], int((rows.label == n).sum())) for n, name in enumerate(slides.classes))
    if slides.inspected[0].imported:
        notes.append(f"It will learn from the feature files: {slides.inspected[0].imported}.")
    if is_enough and (lone := [name for name, patients, _ in counts if patients < 2]):
        notes.append(f"One patient is too few to test on, so the score leaves out {some(lone)}.")
    notes += [*slides.notes, *[TOO_FEW] * (not is_enough)]
    samples = tuple(each.sample for each in inspected)
    return Checked(
        samples, counts, find_confounds(slides), tuple(notes), len(set(slides.sites) - {-1}), is_enough
    )


class Learning:
    checked_changed = Signal()
    evaluated = Signal(Path)

    def __init__(self, workspace: Workspace, task: Task) -> None:
        """`task` is that of all training, of which there is one at a time."""
        self._catalogue, self._models, self._slides = workspace.catalogue, workspace.models, workspace.slides
        self._messages, self._queue = workspace.messages, workspace.jobs.queue
        self.task, self.checking = task, workspace.jobs.task()
        self.recipe = "default"
        self.checked: Checked | None = None
        """None until the archive, as it is now, has been checked."""
        self._checked_for: object = None
        self._catalogue.entries_changed.connect(self._drop_if_stale)

    def _archive(self) -> object:
        """All that a check depends on. The answers that Analyse all brings in are not among it."""
        entries = [entry for entry in self._catalogue.entries.values() if entry.diagnosis]
        return (
            self._catalogue.project,
            self.recipe,
            [[getattr(entry, name) for name in TAUGHT_FROM] for entry in entries],
        )

    def _drop_if_stale(self) -> None:
        if self._checked_for not in (None, self._archive()):
            self.checking.cancel()
            self.checked = self._checked_for = None
            self.checked_changed.emit()

    def choose_recipe(self, recipe: str) -> None:
        self.recipe = recipe
        self._drop_if_stale()

    def check(self, again: bool = False) -> None:
        """It opens every slide, so it is done only while its panel is on screen."""
        if (self._checked_for is not None and not again) or not self._catalogue.current:
            return
        project, recipe, self._checked_for = self._catalogue.project, self.recipe, self._archive()

        def work(run: Run) -> Checked:
            self._queue.wait()
            return _check(project, load_diagnosis_recipe(recipe), run)

        def done(checked: Checked) -> None:
            self.checked = checked
            self.checked_changed.emit()

        self.checking.start(work, done)

    def learn(self, name: str = "") -> None:
        """From what was checked, so that she has seen what it is to be taught."""
        project, checked, recipe, device = (
            self._catalogue.project,
            self.checked,
            self.recipe,
            self._models.device,
        )
        name = " ".join(name.split()) or f"Archive {datetime.now():%Y-%m-%d %H:%M}"
        if not (checked and checked.is_enough):
            return
        self._messages.tell("")

        def work(run: Run) -> str:
            start = load_diagnosis_recipe(recipe)
            store = project.labels.identity()
            model = nl.train(
                checked.samples, start, name=name, label_store=store, device=device, progress=run
            )
            run(Step("Saving the model"))
            return project.models.add(model)

        def done(identity: str) -> None:
            self._models.choose(identity, self._slides.active)
            self._messages.tell(f"{name} is ready, and is the model that new slides get.")

        self.task.start(work, done, lambda: self._messages.tell(STOPPED))

    def evaluate(self, split: Split, folder: Path) -> None:
        checked, recipe, device = self.checked, self.recipe, self._models.device
        if not (checked and checked.is_enough):
            return

        def work(run: Run) -> None:
            found = nl.evaluate_recipe(
                checked.samples, load_diagnosis_recipe(recipe), split, device=device, progress=run
            )
            nl.write_evaluation(found, folder, run)

        def done(_: None) -> None:
            self._messages.tell(f"The report is in {folder}.")
            self.evaluated.emit(folder / "report.html")

        self.task.start(work, done)
