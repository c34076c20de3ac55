"""Editing rulers, outlines and bookmarks. As with labels, each edit goes to the project and is read back."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from psygnal import Signal

from napari_lymphoma.slides.marks import Mark, edited_marks
from napari_lymphoma.viewer.state.jobs import Queue
from napari_lymphoma.viewer.state.slides import OpenSlides, SlideState
from napari_lymphoma.viewer.state.stage import Stage


class _Step(NamedTuple):
    state: SlideState
    put: Sequence[Mark]
    remove: Sequence[Mark]

    def reversed(self) -> "_Step":
        return _Step(self.state, self.remove, self.put)


class Marking:
    changed = Signal()

    def __init__(self, slides: OpenSlides, stage: Stage, queue: Queue) -> None:
        self._slides, self._stage, self._queue = slides, stage, queue
        self._done: list[_Step] = []
        self._undone: list[_Step] = []
        self._edits = 0
        self.chosen = ""
        """The key of the mark that is selected."""
        slides.opened.connect(self._read)
        self.changed.connect(stage.repainted.emit)

    def on_stage(self) -> list[tuple[SlideState, Mark]]:
        """A bookmark of several slides comes once."""
        found: dict[str, tuple[SlideState, Mark]] = {}
        for state in self._stage.states:
            for mark in state.marks:
                found.setdefault(mark.key, (state, mark))
        return list(found.values())

    def choose(self, key: str) -> None:
        if key != self.chosen:
            self.chosen = key
            self.changed.emit()

    def _read(self, state: SlideState) -> None:
        edits = self._edits

        def done(marks: tuple[Mark, ...]) -> None:
            if edits == self._edits and marks != state.marks:  # Or a later edit would vanish for a moment.
                state.marks = marks
                self.changed.emit()

        self._queue.submit(partial(state.project.marks.read, state.identity), done)

    def reload(self) -> None:
        for state in self._slides.all:
            self._read(state)

    def _apply(self, step: _Step) -> None:
        """Shown at once, so that the next mark gets the next number."""
        state, put, remove = step
        for each in self._slides.all:
            each.marks = edited_marks(each.marks, each.identity, state.identity, put, remove)
        self._edits += 1
        self._queue.submit(partial(state.project.marks.edit, state.identity, put, remove))
        self.reload()
        self.changed.emit()

    def edit(self, state: SlideState, put: Sequence[Mark] = (), remove: Sequence[Mark] = ()) -> None:
        replaced = [old for old in state.marks if any(old.key == new.key for new in put)]
        self._done.append(step := _Step(state, put, [*remove, *replaced]))
        self._undone.clear()
        self._apply(step)

    def forget_steps(self) -> None:
        """After a label has been edited, undo is the labels' again."""
        self._done.clear()
        self._undone.clear()

    def can_undo(self) -> bool:
        return bool(self._done) and self._done[-1].state in self._stage.states

    def can_redo(self) -> bool:
        return bool(self._undone) and self._undone[-1].state in self._stage.states

    def _reverse(self, source: list[_Step], target: list[_Step]) -> str:
        target.append(step := source.pop().reversed())
        self._apply(step)
        name = (*step.put, *step.remove)[0].name
        return f"{name} is {'changed back' if step.put and step.remove else 'back' if step.put else 'gone'}"

    def undo(self) -> str:
        """Returns what has happened, in words."""
        return self._reverse(self._done, self._undone)

    def redo(self) -> str:
        return self._reverse(self._undone, self._done)
