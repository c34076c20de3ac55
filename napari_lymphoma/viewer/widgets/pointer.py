"""The mouse on a pane: where it is, and what it draws while a tool is in hand."""

from collections.abc import Callable
from typing import Any

import numpy as np
from psygnal import Signal
from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QWidget

from napari_lymphoma.slides.marks import OUTLINE, RULER
from napari_lymphoma.viewer.canvas.selection import CLICK_SLACK
from napari_lymphoma.viewer.state.stage import Pane, Stage

PRESSES = (QEvent.Type.MouseButtonPress, QEvent.Type.MouseButtonDblClick)
MOUSE = (*PRESSES, QEvent.Type.MouseMove, QEvent.Type.MouseButtonRelease)


class Pointer(QObject):
    """It sees the mouse before its host does, be that napari's canvas or a pane beside it."""

    sketch_changed = Signal()

    def __init__(self, host: QWidget, stage: Stage, pane: Callable[[], Pane]) -> None:
        super().__init__(host)
        self._stage, self._pane = stage, pane
        self._pressed_at: np.ndarray | None = None
        self._hovering: np.ndarray | None = None
        self._is_sketching = False
        self.sketch: list[np.ndarray] = []
        """The ruler or outline that is being drawn, on the slide."""
        host.setMouseTracking(True)
        host.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: Any) -> bool:
        kind = event.type()
        if kind == QEvent.Type.Leave:
            self._hovering = None
            self._stage.pointed.emit(self._pane(), None)
        if kind not in MOUSE or (field := (pane := self._pane()).field) is None:
            return False
        self._hovering = on_screen = np.array([event.position().x(), event.position().y()])
        place, was_sketching = field.to_slide(on_screen), self._is_sketching
        self._stage.pointed.emit(pane, place)
        if kind == QEvent.Type.MouseMove:
            self._extend(place)
        elif event.button() == Qt.MouseButton.LeftButton and kind in PRESSES:
            self._pressed_at, self._is_sketching = on_screen, self._stage.tool in (RULER, OUTLINE)
            self.sketch = [place] * self._is_sketching
        elif event.button() == Qt.MouseButton.LeftButton:
            self._extend(place)
            self._finish(pane, on_screen, place)
        return was_sketching or self._is_sketching

    def point_again(self, pane: Pane) -> None:
        """The slide has moved under the mouse."""
        if pane is self._pane() and pane.field and self._hovering is not None:
            self._stage.pointed.emit(pane, pane.field.to_slide(self._hovering))

    def _extend(self, place: np.ndarray) -> None:
        if self.sketch:
            tool = self._stage.tool
            # With no tool, she has pressed Esc.
            self.sketch = {RULER: [self.sketch[0], place], OUTLINE: [*self.sketch, place]}.get(tool, [])  # type: ignore[call-overload]
            self.sketch_changed.emit()

    def _finish(self, pane: Pane, on_screen: np.ndarray, place: np.ndarray) -> None:
        sketch, start, tool = self.sketch, self._pressed_at, self._stage.tool
        self.sketch, self._pressed_at, self._is_sketching = [], None, False
        self.sketch_changed.emit()
        if sketch:
            self._stage.sketched.emit(pane, tool, np.array(sketch))
        elif tool and start is not None and np.abs(on_screen - start).max() <= CLICK_SLACK:
            self._stage.sketched.emit(pane, tool, place[None])
