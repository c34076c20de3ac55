"""Every point of a drag.

Qt and napari both drop moves while the window is busy, and a stroke would then cut across other tissue.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from qtpy.QtCore import QCoreApplication, QEvent, QObject, Qt

from napari_lymphoma.viewer.canvas.camera import Camera
from napari_lymphoma.viewer.canvas.qt_window import gl_canvas

MERGE_MOVES = Qt.ApplicationAttribute.AA_CompressHighFrequencyEvents


class Trail(QObject):
    def __init__(self, viewer: Any, camera: Camera) -> None:
        super().__init__(gl_canvas(viewer))
        self._camera = camera
        self._points: list[np.ndarray] = []

    def eventFilter(self, watched: Any, event: Any) -> bool:
        if event.type() in (QEvent.Type.MouseMove, QEvent.Type.MouseButtonRelease):
            position = event.position()
            self._points.append(np.array([position.x(), position.y()]))
        return False

    @contextmanager
    def recording(self, start: Any) -> Iterator[None]:
        widget, was_merging = self.parent(), QCoreApplication.testAttribute(MERGE_MOVES)
        self._points = [np.array(start, float)]
        QCoreApplication.setAttribute(MERGE_MOVES, False)
        if widget:
            widget.installEventFilter(self)
        try:
            yield
        finally:
            QCoreApplication.setAttribute(MERGE_MOVES, was_merging)
            if widget:
                widget.removeEventFilter(self)

    def take(self, screen: Any, pixels: np.ndarray) -> list[np.ndarray]:
        """The new points in the slide's pixels, given where one point is on the screen and on the slide."""
        points, self._points = self._points, []
        return [pixels + self._camera.slide_offset(point - screen) for point in points]
