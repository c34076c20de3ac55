"""Adding, removing and flipping nuclei with a click."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from napari_lymphoma.analysis.nuclei.correcting import TOOLS, correction_at
from napari_lymphoma.analysis.nuclei.picture import LOWEST_POWER, is_high_power
from napari_lymphoma.analysis.nuclei.result import Nuclei
from napari_lymphoma.analysis.nuclei.scoring import Correction, Scoring
from napari_lymphoma.viewer.canvas.canvas import TOGGLE_KEY, Canvas
from napari_lymphoma.viewer.nuclei.counting import Counting
from napari_lymphoma.viewer.state.slides import SlideState
from napari_lymphoma.viewer.state.stage import Pane
from napari_lymphoma.viewer.state.workspace import Workspace

Corrections = tuple[Correction, ...]


class Correcting:
    def __init__(self, workspace: Workspace, canvas: Canvas, counting: Counting) -> None:
        self._stage, self._slides, self._counting = workspace.stage, workspace.slides, counting
        self._queue, self._messages = workspace.jobs.queue, workspace.messages
        self._undone: dict[SlideState, list[Correction]] = {}
        """Only the queue's thread touches it."""
        self._stage.sketched.connect(self._on_click)
        self._stage.repainted.connect(self._put_tool_down)
        # Only with a tool in hand: otherwise these are the keys of her rulers and labels.
        canvas.keys.bind("Ctrl+Z", self.undo, self._has_a_tool)
        for key in ("Ctrl+Y", "Ctrl+Shift+Z"):
            canvas.keys.bind(key, self.redo, self._has_a_tool)

    def _has_a_tool(self) -> bool:
        return self._stage.tool in TOOLS

    def _put_tool_down(self) -> None:
        if self._has_a_tool() and not self._stage.shows_nuclei:
            self._stage.use("")

    def use(self, tool: str) -> None:
        self._stage.show_nuclei(True)
        self._stage.use(tool)

    def _edit(self, state: SlideState, change: Callable[[Nuclei], Corrections]) -> None:
        """`change` is given the nuclei under the corrections as they are stored, however fast she clicks."""
        if not ((tracked := self._counting.tracked.get(state)) and (drawn := tracked.drawn)):
            self._messages.complain(f"Count the nuclei of {state.entry.name} first.")
            return

        def corrected(corrections: Corrections) -> Nuclei:
            return replace(drawn, scoring=drawn.scoring.model_copy(update={"corrections": corrections}))

        def edit(stored: Scoring) -> Scoring:
            return stored.model_copy(update={"corrections": change(corrected(stored.corrections))})

        def done(scoring: Scoring) -> None:
            tracked.drawn = corrected(scoring.corrections)
            self._messages.tell("")
            self._counting.changed.emit()
            self._counting.read(state)

        self._queue.submit(partial(state.project.nuclei.edit_scoring, state.identity, edit), done)

    def _on_click(self, pane: Pane, tool: str, points: np.ndarray) -> None:
        if tool not in TOOLS or not ((state := pane.state) and pane.field):
            return
        if not (state.slide.scale and is_high_power(pane.field, state.slide.scale)):
            self._messages.complain(f"Go to {LOWEST_POWER + 1}x or more, where the outlines are shown.")
            return
        if not self._stage.is_drawn_on(pane):
            self._messages.complain(f"The outlines are hidden; {TOGGLE_KEY} hides and shows them.")
            return

        def change(nuclei: Nuclei) -> Corrections:
            self._undone.pop(state, None)
            return (*nuclei.scoring.corrections, correction_at(nuclei, tool, *points[0].tolist()))

        self._edit(state, change)

    def undo(self) -> None:
        def change(nuclei: Nuclei) -> Corrections:
            assert state
            self._undone.setdefault(state, []).extend(nuclei.scoring.corrections[-1:])
            return nuclei.scoring.corrections[:-1]

        if state := self._slides.active:
            self._edit(state, change)

    def redo(self) -> None:
        def change(nuclei: Nuclei) -> Corrections:
            undone = self._undone.get(state, []) if state else []
            return nuclei.scoring.corrections + ((undone.pop(),) if undone else ())

        if state := self._slides.active:
            self._edit(state, change)
