"""Outlines that keep their width on the screen.

napari measures a line in the slide's pixels, so it would vanish at low power and hide cells at high.
"""

from typing import Any

from napari.layers import Shapes, Vectors
from qtpy.QtCore import QTimer

from napari_lymphoma.viewer.canvas import layers

SCREEN_PIXELS = 2
SETTLE_MS = 100
# Each change builds the lines again, so a width that is near enough is left.
TOLERANCE = 1.25


class LineWidths:
    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer
        self._timer = QTimer(singleShot=True, interval=SETTLE_MS)
        self._timer.timeout.connect(self._fit)
        viewer.scene.camera.events.zoom.connect(self.fit_soon)
        viewer.layers.events.inserted.connect(self.fit_soon)

    def fit_soon(self) -> None:
        self._timer.start()

    def _fit(self) -> None:
        for layer in self._viewer.layers:
            if not isinstance(layer, Shapes | Vectors) or layer.metadata.keys().isdisjoint(layers.MARKS):
                continue
            width = SCREEN_PIXELS / (self._viewer.scene.camera.zoom * layer.scale[-1])
            now = layer.current_edge_width if isinstance(layer, Shapes) else layer.edge_width
            if 1 / TOLERANCE < now / width < TOLERANCE:
                continue
            layer.edge_width = width
            if isinstance(layer, Shapes):
                layer.current_edge_width = width
                layer.refresh(extent=False, thumbnail=False)
