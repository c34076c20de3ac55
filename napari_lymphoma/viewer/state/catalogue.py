"""What the open project holds, as it was last read from disk."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from psygnal import Signal

from napari_lymphoma.models.card import Card
from napari_lymphoma.project.answers import Answered, read_answers
from napari_lymphoma.project.index import Entry
from napari_lymphoma.project.opening import open_project
from napari_lymphoma.project.project import Project
from napari_lymphoma.project.tissue_maps.store import MapSettings, ProjectMap
from napari_lymphoma.viewer.state.jobs import Queue


class _Reading(NamedTuple):
    entries: dict[str, Entry]
    answers: dict[str, Answered]
    classes: dict[str, str]
    cards: dict[str, Card]
    current: str
    maps: dict[str, MapSettings]
    current_map: str
    map_classes: dict[str, str]


def _read(project: Project) -> _Reading:
    entries, models = project.index.read().slides, project.models
    maps = project.tissue_maps
    chosen = maps.current or ""
    tissue = maps.listed(), chosen, maps[chosen].strokes.classes() if chosen else {}
    indices, current = models.indices(), models.current
    answers, cards = (
        read_answers(entries.values(), indices, current),
        {key: each.card for key, each in indices.items()},
    )
    return _Reading(entries, answers, project.labels.classes(), cards, current, *tissue)


class Catalogue:
    project_changed = Signal()
    entries_changed = Signal()
    classes_changed = Signal()
    models_changed = Signal()
    map_switched = Signal()
    maps_changed = Signal()
    """The tissue maps, their settings, or the classes of the current one."""

    def __init__(self, queue: Queue, folder: Path) -> None:
        self._queue, self._unread = queue, 0
        self.project = Project(folder.resolve())
        self.entries: dict[str, Entry] = {}
        self.answers: dict[str, Answered] = {}
        self.classes: dict[str, str] = {}
        """Name -> colour."""
        self.cards: dict[str, Card] = {}
        self.current = ""
        """The model that new slides get; empty until the project has been read."""
        self.maps: dict[str, MapSettings] = {}
        self.current_map = ""
        """The tissue map that is drawn on; empty if the project has none."""
        self.map_classes: dict[str, str] = {}
        queue.submit(partial(open_project, folder), lambda _: self.refresh())

    @property
    def stored_map(self) -> ProjectMap:
        """The `current_map`, when there is one."""
        return self.project.tissue_maps[self.current_map]

    def switch(self, project: Project) -> None:
        self.project = project
        self._show(_Reading({}, {}, {}, {}, "", {}, "", {}))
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
        old = _Reading(*(getattr(self, name) for name in _Reading._fields))
        vars(self).update(reading._asdict())
        if list(old.classes.items()) != list(self.classes.items()):
            self.classes_changed.emit()
        if (old.cards, old.current) != (self.cards, self.current):
            self.models_changed.emit()
        if old.current_map != self.current_map:
            self.map_switched.emit()
        was, now = ((r.maps, r.current_map, list(r.map_classes.items())) for r in (old, reading))
        if was != now:
            self.maps_changed.emit()
        self.entries_changed.emit()
