"""The panes in napari's window, each under its name. The canvas takes the active slide's place."""

from functools import partial
from typing import Any

import numpy as np
from qtpy.QtCore import QObject
from qtpy.QtWidgets import QCheckBox, QGridLayout, QLabel, QSizePolicy, QWidget

from napari_lymphoma.viewer.canvas.qt_window import canvas_area, main_window
from napari_lymphoma.viewer.compare.aligning import Aligning
from napari_lymphoma.viewer.compare.arranging import Arranging
from napari_lymphoma.viewer.compare.pane_view import PaneView
from napari_lymphoma.viewer.state.stage import Pane
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets.parts import Follower, Panel, button, one_line, row

UNMATCHED = "Not matched here"
WARNING = "color: #ff9040; font-weight: bold"
HEIGHT = 26


class PaneHeader(Panel):
    def __init__(self, workspace: Workspace, pane: Pane, aligning: Aligning, arranging: Arranging) -> None:
        super().__init__()
        self._stage, self.pane, self._aligning = workspace.stage, pane, aligning
        self.title, self.status = one_line(), QLabel()
        self.overlay = QCheckBox("Overlay")
        self.overlay.clicked.connect(self._on_overlay)
        self.work_here = button(
            "Work here", partial(arranging.work_on, pane), "The docks then act on this slide"
        )
        self.close_pane = button("×", partial(self._stage.remove, pane), "Take it off the screen")
        self.close_pane.setFixedWidth(24)
        self.lay_out(row(self.title, self.status, self.overlay, self.work_here, self.close_pane))
        self.title.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.title.parent().layout().setStretch(0, 1)
        self.layout().setContentsMargins(2, 0, 2, 0)
        self.setFixedHeight(HEIGHT)
        stage = self._stage
        self.follow(
            self._show, aligning.changed, stage.moved, stage.repainted, workspace.slides.entry_changed
        )
        self._show()

    def _on_overlay(self, is_ticked: bool) -> None:
        self.pane.shows_overlay = is_ticked
        self._stage.set_bare(self._stage.is_bare and not is_ticked)

    def _status(self) -> str:
        state, field = self.pane.state, self.pane.field
        if not (state and field and (link := self._aligning.links.get(state))):
            return ""
        route = self._aligning.route(state, self._aligning.first)
        if route and not link.task.running:
            middle = field.to_slide(np.multiply([(2, 2), (1, 1), (3, 1), (1, 3), (3, 3)], field.size) / 4)
            return link.status if route.is_matched(middle).any() else UNMATCHED
        return link.status

    def _show(self) -> None:
        pane, main = self.pane, self._stage.main
        if pane.state is None:
            return
        status = self._status()
        self.title.setText(pane.state.entry.title_with_stain)
        self.status.setText(status)
        for label, style in (
            (self.title, "font-weight: bold" * (pane is main)),
            (self.status, WARNING * (status in (UNMATCHED, "Not aligned"))),
        ):
            if label.styleSheet() != style:
                label.setStyleSheet(style)
        self.status.setVisible(bool(status))
        self.overlay.setChecked(self._stage.is_drawn_on(pane))
        self.overlay.setVisible(pane is not main)
        self.work_here.setVisible(pane.state is not main.state)


class PaneGrid(QObject, Follower):
    def __init__(self, viewer: Any, workspace: Workspace, aligning: Aligning, arranging: Arranging) -> None:
        super().__init__(main_window(viewer))
        self._workspace, self._stage = workspace, workspace.stage
        self._new_header = partial(PaneHeader, workspace, aligning=aligning, arranging=arranging)
        self._canvas, self._around = canvas_area(viewer)
        self._own_policy = self._canvas.sizePolicy()
        self._grid: QGridLayout | None = None
        self.headers: dict[Pane, PaneHeader] = {}
        self.views: dict[Pane, PaneView] = {}
        self.follow(self._lay_out, self._stage.panes_changed)

    def _keep(self, widgets: dict[Pane, Any], panes: list[Pane], make: Any) -> None:
        for pane in widgets.keys() - set(panes):
            (gone := widgets.pop(pane)).hide()
            gone.deleteLater()
        widgets |= {pane: make(pane) for pane in panes if pane not in widgets}

    def _lay_out(self) -> None:
        panes = self._stage.panes
        if self._grid is None:
            if len(panes) == 1:  # napari's window is left as it is until it is needed.
                return
            # A layout within napari's, and no widget: a canvas that is given a new parent loses OpenGL.
            self._around.removeWidget(self._canvas)
            self._around.addLayout(grid := QGridLayout())
            grid.setSpacing(3)
            self._grid = grid
        grid = self._grid
        while grid.count():
            grid.takeAt(0)
        self._keep(self.headers, panes if len(panes) > 1 else [], self._new_header)
        self._keep(self.views, self._stage.beside, partial(PaneView, self._workspace))
        columns, rows = min(len(panes), 2), (len(panes) + 1) // 2
        for n in range(2):
            grid.setColumnStretch(n, int(n < columns))
            grid.setRowStretch(2 * n + 1, int(n < rows))
        for n, pane in enumerate(panes):
            line, place = divmod(n, 2)
            self._put(self.headers.get(pane), 2 * line, place, QSizePolicy.Policy.Fixed)
            self._put(self.views.get(pane, self._canvas), 2 * line + 1, place, QSizePolicy.Policy.Ignored)
        if len(panes) == 1:
            self._canvas.setSizePolicy(self._own_policy)

    def _put(self, widget: QWidget | None, line: int, place: int, height: QSizePolicy.Policy) -> None:
        if widget and self._grid is not None:
            widget.setSizePolicy(QSizePolicy.Policy.Ignored, height)  # So that all panes are one size.
            self._grid.addWidget(widget, line, place)
