"""Saving the active slide's case as a report, and the view as a figure."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from psygnal import Signal
from qtpy.QtWidgets import QApplication

from napari_lymphoma.analysis.pictures import Overlay, labels_overlay
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.models.card import RESEARCH_USE
from napari_lymphoma.project.cases import Case, group_cases
from napari_lymphoma.slides.marks import FIELD
from napari_lymphoma.viewer.canvas import layers
from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.state.jobs import Run
from napari_lymphoma.viewer.state.slides import SlideState
from napari_lymphoma.viewer.state.stage import Pane
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets.painting import as_image

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TWO_PANELS_WIDE = 10
"""Inches, so that each of them still has about 1,500 pixels."""


class Reporting:
    saved = Signal()

    def __init__(self, workspace: Workspace, canvas: Canvas) -> None:
        self._stage, self._slides, self._catalogue = workspace.stage, workspace.slides, workspace.catalogue
        self._labelling, self._models, self._overlays = workspace.labelling, workspace.models, canvas.overlays
        self._messages, self._queue = workspace.messages, workspace.jobs.queue
        self.task, self.drawing = workspace.jobs.task("the report"), workspace.jobs.task("the figure")
        self.last_folder = Path.home()
        self.reports: dict[str, Path] = {}
        """The PDF that was last saved, by each of its slides."""

    def case(self) -> Case | None:
        """The active slide's."""
        entries = self._catalogue.entries | {state.identity: state.entry for state in self._slides.all}
        state, cases = self._slides.active, group_cases(entries.values())
        return next((case for case in cases if state and state.entry in case.slides), None)

    def strangers(self) -> list[SlideState]:
        """The slides in view that are not of that case, and so not in its report."""
        case = self.case()
        return [state for state in self._stage.states if case and state.entry not in case.slides]

    def join(self, case: str) -> None:
        """Put the slides in view that have no case into this one."""
        for state in self._stage.states:
            if state.entry.case is None:
                self._slides.describe(state, case=case)

    def save_report(self, path: Path, anonymous: bool) -> None:
        """`path` has no suffix, and both files are written."""
        if not ((state := self._slides.active) and (case := self.case())):
            return
        device, self.last_folder = self._models.device, path.parent

        def work(run: Run) -> list[str]:
            from napari_lymphoma.reports.case_report import write_case_report

            self._queue.wait()  # A note that was typed a moment ago counts.
            return write_case_report(
                state.project, state.entry, path, anonymous=anonymous, device=device, progress=run
            )

        def done(notes: list[str]) -> None:
            self.reports |= {entry.identity: Path(f"{path}.pdf") for entry in case.slides}
            self._messages.tell(" ".join(notes), error=len(notes) > 1)
            self.saved.emit()

        self.task.start(work, done)

    def _overlays_of(self, pane: Pane, state: SlideState) -> tuple[Overlay, ...]:
        if pane is not self._stage.main:
            return self._stage.overlays_beside(pane)
        labels = self._labelling.shown_on(state) if self._overlays.is_visible(layers.LABELS) else ()
        return (
            *self._overlays.in_figures(),
            *[labels_overlay(labels, self._labelling.classes)] * bool(labels),
        )

    def _figure(self) -> Callable[[Run], "Figure"]:
        """Of the panes as they are now, to be drawn on a worker. A panel is titled by its stain alone."""
        shown = []
        for pane in self._stage.panes:
            if (state := pane.state) and pane.field:
                marks = [mark for mark in state.marks if mark.kind != FIELD and self._stage.is_drawn_on(pane)]
                title = ", ".join(filter(None, [state.entry.stain, "flipped" * pane.field.turn.is_flipped]))
                shown.append((state.slide, pane.field, title, self._overlays_of(pane, state), marks))

        def draw(run: Run) -> "Figure":
            from napari_lymphoma.reports.field_figure import PAGE_WIDTH, Panel, field_figure

            panels = [Panel(*each) for each in shown]
            footnote = RESEARCH_USE * any(panel.overlays for panel in panels)
            width = PAGE_WIDTH if len(panels) == 1 else TWO_PANELS_WIDE
            return field_figure(
                panels, width=width, columns=min(len(panels), 2), footnote=footnote, progress=run
            )

        return draw

    def copy_view(self) -> None:
        draw = self._figure()

        def work(run: Run) -> np.ndarray:
            from napari_lymphoma.reports.figure import figure_pixels

            return figure_pixels(draw(run))

        def done(pixels: np.ndarray) -> None:
            QApplication.clipboard().setImage(as_image(pixels))
            self._messages.tell(f"Copied, at {pixels.shape[1]} x {pixels.shape[0]} pixels.")

        self.drawing.start(work, done)

    def save_figure(self, path: Path) -> None:
        draw, self.last_folder = self._figure(), path.parent
        project, entries = self._catalogue.project, list(self._catalogue.entries.values())

        def work(run: Run) -> None:
            from napari_lymphoma.reports.figure import save_figure

            if path.exists() and any(path.samefile(each) for each in map(project.locate, entries) if each):
                raise LymphomaError(f"{path.name} is one of the slides; choose another name.")
            save_figure(draw(run), path, dpi="figure")

        self.drawing.start(work, lambda _: self._messages.tell(f"Saved {path}."))
