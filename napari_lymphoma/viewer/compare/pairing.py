"""Correcting an alignment: she clicks a spot on one slide, and the same spot on the other."""

import numpy as np
from psygnal import Signal

from napari_lymphoma.viewer.compare.aligning import Aligning
from napari_lymphoma.viewer.state.slides import SlideState
from napari_lymphoma.viewer.state.stage import POINT, Pane
from napari_lymphoma.viewer.state.workspace import Workspace


class Pairing:
    changed = Signal()

    def __init__(self, workspace: Workspace, aligning: Aligning) -> None:
        self._stage, self._messages, self._aligning = workspace.stage, workspace.messages, aligning
        self.moving: SlideState | None = None
        """The slide that is being paired with the first."""
        self._refused: dict[tuple[SlideState, SlideState], np.ndarray] = {}
        """Pairs that gave no alignment. They come back, so that she can mend the wrong one."""
        self._stage.sketched.connect(self._on_click)
        self._stage.tool_changed.connect(self._on_tool)
        self._stage.panes_changed.connect(self._on_panes)
        aligning.aligned.connect(self._forget_refused)

    @property
    def count(self) -> int:
        """Of whole pairs."""
        return min(map(len, self._stage.points.values()), default=0)

    @property
    def waiting_on(self) -> SlideState | None:
        """The slide that lacks the second point of a pair."""
        points = self._stage.points
        is_half = len(set(map(len, points.values()))) > 1
        return min(points, key=lambda state: len(points[state])) if is_half else None

    def _show(self, points: dict[SlideState, list[np.ndarray]]) -> None:
        self._stage.points = points
        self._stage.repainted.emit()
        self.changed.emit()

    def start(self, moving: SlideState) -> None:
        first, known = self._aligning.first, self._aligning.links[moving].alignment
        assert first
        pairs = self._refused.get((first, moving), known.pairs if known else np.zeros((0, 2, 2)))
        self.moving = moving
        self._messages.tell("")
        self._stage.use(POINT)
        self._show({first: list(pairs[:, 0]), moving: list(pairs[:, 1])})

    def _forget_refused(self) -> None:
        self._refused.clear()

    def _on_tool(self) -> None:
        if self.moving and self._stage.tool != POINT:
            self.moving = None
            self._show({})

    def _on_panes(self) -> None:
        if self.moving and not self._stage.points.keys() <= set(self._stage.states):
            self._stage.use("")

    def _on_click(self, pane: Pane, tool: str, places: np.ndarray) -> None:
        points = self._stage.points
        if tool == POINT and pane.state in points and pane.state:
            # A second click on the same slide moves the point that is still waiting for its pair.
            self._show(points | {pane.state: [*points[pane.state][: self.count], places[0]]})
        elif tool == POINT:
            self._messages.tell(f"Click on {' or '.join(map(self._stage.name_of, points))}.")

    def undo(self) -> None:
        kept = self.count if self.waiting_on else max(self.count - 1, 0)
        self._show({state: points[:kept] for state, points in self._stage.points.items()})

    def clear(self) -> None:
        self._show({state: [] for state in self._stage.points})

    def finish(self) -> None:
        if (moving := self.moving) and (first := self._aligning.first):
            sides = [np.reshape(points[: self.count], (-1, 2)) for points in self._stage.points.values()]
            self._refused[first, moving] = pairs = np.stack(sides, axis=1)
            self._stage.use("")
            self._aligning.correct(moving, pairs)
