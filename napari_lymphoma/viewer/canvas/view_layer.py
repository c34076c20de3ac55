"""An overlay that is drawn afresh for each view, so that its lines are sharp at any magnification."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from qtpy.QtCore import QTimer

from napari_lymphoma.analysis.pictures import Overlay
from napari_lymphoma.slides.source import Box
from napari_lymphoma.viewer.canvas import layers
from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.state.workspace import Workspace

SETTLE_MS = 60
BEYOND_THE_VIEW = 0.3
"""On each side, so that a short pan does not run off the picture."""
MOST_PIXELS = 4_000_000


class Subject(NamedTuple):
    key: object
    """Equal whenever the picture of a box would be."""
    paint: Callable[[Box, tuple[int, int]], np.ndarray]
    """RGBA, at a (width, height). It is called on a worker."""
    overlay: Overlay
    """The same, for figures."""
    source: Any = None


def _around(view: Box, bounds: Box) -> Box:
    margin_x, margin_y = (round(BEYOND_THE_VIEW * side) for side in view[2:])
    wide = Box(
        view.x - margin_x - bounds.x,
        view.y - margin_y - bounds.y,
        view.width + 2 * margin_x,
        view.height + 2 * margin_y,
    )
    x, y, width, height = wide.clipped(bounds.width, bounds.height)
    return Box(x + bounds.x, y + bounds.y, width, height)


class ViewLayer:
    def __init__(
        self, workspace: Workspace, canvas: Canvas, role: str, subject: Callable[[], Subject | None]
    ) -> None:
        self._slides, self._overlays, self._camera = workspace.slides, canvas.overlays, canvas.camera
        self._role, self._subject, self._drawing = role, subject, workspace.jobs.task()
        self._wanted: object = None
        self._is_behind = False
        self.drawn: Subject | None = None
        """What the layer last had."""
        self._timer = QTimer(singleShot=True, interval=SETTLE_MS)
        self._timer.timeout.connect(self.draw)
        self._camera.moved.connect(self._later)
        self._slides.active_changed.connect(self._take_away)

    def _later(self) -> None:
        if not self._timer.isActive() and self._subject():  # So that it keeps up during a long drag.
            self._timer.start()

    def _clear(self) -> None:
        self._drawing.cancel()
        self._wanted = self.drawn = None
        self._overlays.blank(self._role)

    def _take_away(self) -> None:
        self._clear()
        self._timer.start()

    def draw(self) -> None:
        subject, state, view = self._subject(), self._slides.active, self._camera.view
        if not (subject and state and view):
            self._clear()
            return
        box = _around(view, state.slide.bounds)
        per_pixel = max(self._camera.screen_pixel, np.sqrt(box.width * box.height / MOST_PIXELS))
        width, height = (max(1, round(side / per_pixel)) for side in box[2:])
        wanted = subject.key, box, width
        if not (box.width and box.height) or (wanted == self._wanted and self._overlays.get(self._role)):
            return
        if self._drawing.running:  # To start again at every move would show nothing until she stops.
            self._is_behind = True
            return
        self._wanted = wanted
        place = layers.placed(
            box[:2], (box.width / width, box.height / height), layers.display_mpp(state.slide)
        )
        place["metadata"] = {layers.OVERLAY: subject.overlay}

        def done(picture: np.ndarray) -> None:
            self._overlays.show(layers.rgba_layer(picture, self._role, place))
            self.drawn = subject
            if self._is_behind:
                self._is_behind = False
                self.draw()

        self._drawing.start(lambda run: subject.paint(box, (width, height)), done)
