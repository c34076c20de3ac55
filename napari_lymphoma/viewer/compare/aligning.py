"""Aligning the slides on the stage. Each is aligned to the first, so that one correction serves all."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import shapely
from psygnal import Signal

from napari_lymphoma.analysis.alignment.align import align
from napari_lymphoma.analysis.alignment.alignment import Alignment
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.viewer.state.jobs import Run, Task
from napari_lymphoma.viewer.state.slides import SlideState
from napari_lymphoma.viewer.state.workspace import Workspace


class Route(NamedTuple):
    """From one slide to another, through the first."""

    steps: tuple[Alignment, ...]

    @property
    def linear(self) -> np.ndarray:
        """The turn, flip and scale of the whole section."""
        linear = np.eye(2)
        for step in self.steps:
            linear = step.matrix[:2, :2] @ linear
        return linear

    def place(self, point: np.ndarray | tuple[float, float]) -> np.ndarray:
        points = np.array([point], float)
        for step in self.steps:
            points = step.forward(points)
        return np.asarray(points[0])

    def carry(self, geometry: shapely.Geometry) -> shapely.Geometry:
        for step in self.steps:
            geometry = step.carry(geometry)
        return geometry

    def is_matched(self, points: np.ndarray) -> np.ndarray:
        is_matched = np.ones(len(points), bool)
        for step in self.steps:
            is_matched &= step.is_matched(points)
            points = step.forward(points)
        return is_matched


@dataclass(eq=False)
class Link:
    """From the first slide to another."""

    task: Task
    alignment: Alignment | None = None

    @property
    def is_aligned(self) -> bool:
        return bool(self.alignment and self.alignment.aligned)

    @property
    def status(self) -> str:
        if self.task.running:
            return "Aligning…"
        if not (self.alignment and self.is_aligned):
            return "Not aligned"
        return "Aligned by points" if len(self.alignment.pairs) else "Aligned"


class Aligning:
    changed = Signal()
    aligned = Signal()
    """An alignment has arrived."""
    corrected = Signal(SlideState)

    def __init__(self, workspace: Workspace) -> None:
        self._stage, self._jobs, self._messages = workspace.stage, workspace.jobs, workspace.messages
        self.first: SlideState | None = None
        self.links: dict[SlideState, Link] = {}
        self._stage.panes_changed.connect(self._follow)
        workspace.slides.scale_changed.connect(self._retry)

    def _follow(self) -> None:
        states, before = self._stage.states, self.first
        self.first = before if before in states else next(iter(states), None)
        for state in list(self.links):
            if state not in states or self.first is not before:
                self.links.pop(state).task.cancel()
        for state in states:
            if state is not self.first and state not in self.links:
                self.links[state] = link = Link(self._jobs.task(urgent=True))
                link.task.changed.connect(self._announce)
                self._start(state, None)
        self._announce()

    def _announce(self) -> None:
        self._stage.unaligned = {state for state, link in self.links.items() if not link.is_aligned}
        self.changed.emit()

    def _retry(self) -> None:
        """A wrong pixel size may have been why it failed."""
        for state, link in self.links.items():
            if not link.is_aligned:
                self._start(state, link.alignment.pairs if link.alignment else None)

    def correct(self, state: SlideState, pairs: np.ndarray) -> None:
        """With no pairs it is aligned afresh, by itself."""
        self._start(state, pairs)

    def _start(self, state: SlideState, pairs: np.ndarray | None) -> None:
        """With None for the pairs, the project's alignment is used if it has one."""
        assert self.first
        fixed, moving, store = self.first.slide, state.slide, state.project.alignments

        was_aligned = self.links[state].is_aligned

        def work(run: Run) -> Alignment:
            found = store.read(fixed.identity, moving.identity) if pairs is None else None
            if found is None:
                found = align(fixed, moving, pairs if pairs is not None and len(pairs) else None, run)
                if was_aligned and not found.aligned and len(found.pairs):
                    raise LymphomaError(f"{found.reason} The alignment is as it was.")
                if not run.cancelled.is_set():
                    store.keep(fixed.identity, moving.identity, found)
            found.backward(found.forward([(0, 0)]))  # This builds an index, off the GUI thread.
            return found

        self.links[state].task.start(work, partial(self._arrive, state, pairs is not None))

    def _arrive(self, state: SlideState, is_correction: bool, found: Alignment) -> None:
        link = self.links[state]
        link.alignment = found
        if not link.is_aligned:
            self._messages.complain(
                f"{self._stage.name_of(state)} is not aligned. {found.reason} "
                "To align it by hand, press Pair points in Microscope, under Side by side."
            )
        elif is_correction and len(found.pairs):
            self._messages.tell("Aligned by your points. To take them back: Pair points, Clear, then Align.")
        self.aligned.emit()
        if is_correction:
            self.corrected.emit(state)

    def route(self, source: SlideState | None, target: SlideState | None) -> Route | None:
        """None unless both are aligned."""
        if source is target:
            return Route(())
        steps = []
        for state, is_back in ((source, True), (target, False)):
            if state is not self.first:
                link = self.links.get(state) if state else None
                if not (link and link.alignment and link.is_aligned):
                    return None
                steps.append(link.alignment.inverse() if is_back else link.alignment)
        return Route(tuple(steps))
