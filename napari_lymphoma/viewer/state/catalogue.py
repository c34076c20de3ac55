"""What the open project holds, as it was last read from disk."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from psygnal import Signal

from napari_lymphoma.models.card import Card
from napari_lymphoma.project.index import Entry
from napari_lymphoma.project.opening import open_project
from napari_lymphoma.project.project import Project
from napari_lymphoma.viewer.state.jobs import Queue


class _Reading(NamedTuple):
    entries: dict[str, Entry]
    classes: dict[str, str]
    cards: dict[str, Card]
    current: str


def _read(project: Project) -> _Reading:
    entries, models = project.index.read().slides, project.models
    return _Reading(entries, project.labels.classes(), models.cards(), models.current)


class Catalogue:
    project_changed = Signal()
    entries_changed = Signal()
    classes_changed = Signal()
    models_changed = Signal()

    def __init__(self, queue: Queue, folder: Path) -> None:
        self._queue, self._unread = queue, 0
        self.project = Project(folder.resolve())
        self.entries: dict[str, Entry] = {}
        self.classes: dict[str, str] = {}
        """Name -> colour."""
        self.cards: dict[str, Card] = {}
        self.current = ""
        """The model that new slides get; empty until the project has been read."""
        queue.submit(partial(open_project, folder), lambda _: self.refresh())

    def switch(self, project: Project) -> None:
        self.project = project
        self._show(_Reading({}, {}, {}, ""))
        self.project_changed.emit()
        self.refresh()

    def change(self, edit: Callable[[Project], Any], on_done: Callable[[Any], object] | None = None) -> None:
        """Edit the project in the background, then show what is really stored."""
        self._queue.submit(partial(edit, self.project), on_done)
        self.refresh()

    def refresh(self) -> None:
        self._unread += 1
        project, number = self.project, self._unread

        def is_latest() -> bool:
            """An earlier reading would undo, on screen, an edit that is still on its way."""
            return number == self._unread

        self._queue.submit(
            lambda: _read(project) if is_latest() else None,
            lambda reading: self._show(reading) if is_latest() else None,
        )

    def _show(self, reading: _Reading) -> None:
        old = _Reading(self.entries, self.classes, self.cards, self.current)
        self.entries, self.classes, self.cards, self.current = reading
        if list(old.classes.items()) != list(self.classes.items()):
            self.classes_changed.emit()
        if (old.cards, old.current) != (self.cards, self.current):
            self.models_changed.emit()
        self.entries_changed.emit()
