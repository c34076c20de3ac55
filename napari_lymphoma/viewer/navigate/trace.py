"""What has been seen at high power, so that she can tell what she has not."""

from functools import partial

import shapely
from psygnal import Signal
from qtpy.QtCore import QTimer

from napari_lymphoma.viewer.state.slides import SlideState
from napari_lymphoma.viewer.state.workspace import Workspace

HIGH_POWER = 10
DWELL_MS = 300
"""A field that only flew past has not been seen."""


class Trace:
    changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        self._stage, self._queue = workspace.stage, workspace.jobs.queue
        self.seen: dict[SlideState, shapely.Geometry] = {}
        self._before: dict[SlideState, shapely.Geometry] = {}
        self._timer = QTimer(singleShot=True, interval=DWELL_MS)
        self._timer.timeout.connect(self._look)
        self._stage.moved.connect(self._on_move)
        workspace.slides.opened.connect(self._on_opened)
        workspace.slides.closed.connect(self._on_closed)

    def _on_opened(self, state: SlideState) -> None:
        self.seen[state] = shapely.Polygon()
        self._queue.submit(partial(state.project.marks.seen, state.identity), partial(self._show, state))

    def _on_closed(self, state: SlideState) -> None:
        del self.seen[state]

    def _show(self, state: SlideState, seen: shapely.Geometry) -> None:
        if state in self.seen:
            self.seen[state] = seen
            self.changed.emit()

    def _in_view(self) -> dict[SlideState, shapely.Geometry]:
        found = {}
        for pane in self._stage.panes:
            if pane.state and pane.field and (power := pane.field.magnification(pane.state.slide.scale)):
                is_high = round(power, 1) >= HIGH_POWER
                found[pane.state] = pane.field.footprint if is_high else shapely.Polygon()
        return found

    def _on_move(self) -> None:
        if not self._timer.isActive():
            self._before = self._in_view()
            self._timer.start()

    def _look(self) -> None:
        """Only what has stayed in view counts, so a slow pan leaves a trace and a quick one does not."""
        before, self._before = self._before, self._in_view()
        for state in before.keys() & self._before.keys():
            stayed = before[state] & self._before[state]
            if stayed.area and not self.seen[state].covers(stayed.buffer(-2)):
                add = partial(state.project.marks.add_seen, state.identity, stayed)
                self._queue.submit(add, partial(self._show, state))
        if before != self._before:
            self._timer.start()

    def clear(self) -> None:
        if state := self._stage.main.state:
            self._queue.submit(
                partial(state.project.marks.forget_seen, state.identity),
                lambda _: self._show(state, shapely.Polygon()),
            )
