"""Opening and making projects, and adding, finding and removing their slides."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.text import counted
from napari_lymphoma.batch.inputs import find_inputs
from napari_lymphoma.formats.data_set import lists_files
from napari_lymphoma.project.opening import copy_project, open_project
from napari_lymphoma.viewer.cases.listing import Listing
from napari_lymphoma.viewer.state.jobs import Run
from napari_lymphoma.viewer.state.workspace import Workspace

MOST_ERRORS_SHOWN = 3


class Managing:
    def __init__(self, workspace: Workspace, listing: Listing) -> None:
        self._switch, self._catalogue, self._slides = (
            workspace.switch_project,
            workspace.catalogue,
            workspace.slides,
        )
        self._messages, self._listing = workspace.messages, listing
        self._labelling = workspace.labelling
        self.task = workspace.jobs.task()

    def open(self, folder: Path | None, create: bool = False) -> None:
        self._switch(partial(open_project, folder, create=create))

    def save_as(self, folder: Path) -> None:
        self._slides.close(*self._slides.all)  # What she drew during the copying would be left behind.
        self._messages.tell("Copying the project…")
        self._switch(partial(copy_project, self._catalogue.project, folder))

    def _refresh(self) -> None:
        self._labelling.reload()  # A table may bring labels.
        self._listing.locate()

    def add(self, inputs: list[Path]) -> None:
        project = self._catalogue.project

        def work(run: Run) -> tuple[str, bool]:
            errors: list[LymphomaError] = []
            before = len(project.slides())
            found = project.add(find_inputs(inputs, with_features=True), progress=run, on_error=errors.append)
            new = len(project.slides()) - before
            lines = [f"Added {counted(new, 'slide')} to Cases."]
            lines += [f"Already there, perhaps under another name: {len(found) - new}."] * (len(found) > new)
            lines += [f"Could not be opened: {len(errors)}."] * (len(errors) > MOST_ERRORS_SHOWN)
            return " ".join([*lines, *map(str, errors[:MOST_ERRORS_SHOWN])]), bool(errors)

        self.task.start(work, self._report, self._refresh)

    def add_table(self, path: Path, review: Callable[[], object] | None = None) -> None:
        """`review` is called in place of adding, if its cases have to be matched to the slides."""
        project = self._catalogue.project

        def work(run: Run) -> tuple[str, bool] | None:
            if review and not lists_files(path):
                return None
            return " ".join([f"Read {path.name}.", *project.add_table(path, run)]), False

        self.task.start(
            work, lambda found: self._report(found) if found else review and review(), self._refresh
        )

    def _report(self, outcome: tuple[str, bool]) -> None:
        self._messages.tell(*outcome)
        self._refresh()

    def find_moved(self, folder: Path) -> None:
        project = self._catalogue.project

        def work(run: Run) -> tuple[str, bool]:
            found = project.find_moved(folder, run)
            missing = sum(project.locate(entry) is None for entry in project.slides())
            return f"Found {counted(len(found), 'slide')}." + f" Still missing: {missing}." * (
                missing > 0
            ), not found

        self.task.start(work, self._report, self._refresh)

    def describe(self, identity: str, **facts: object) -> None:
        self._catalogue.change(lambda project: project.describe(identity, **facts))

    def remove(self, identity: str) -> None:
        if state := self._slides.find(identity):
            self._slides.close(state)
        self._catalogue.change(lambda project: project.remove(identity))
