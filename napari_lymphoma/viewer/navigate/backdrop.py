"""The slide at low power, in the parts of the canvas that napari has yet to read. They would be black."""

from typing import Any

import numpy as np
import shapely
from psygnal import Signal
from qtpy.QtGui import QImage, QPainter
from qtpy.QtWidgets import QWidget

from napari_lymphoma.analysis.pictures import tissue_picture
from napari_lymphoma.slides.field import FieldOfView
from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.canvas.qt_window import drawn_part
from napari_lymphoma.viewer.state.jobs import Run
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets.painting import (
    LOW_POWER_SIDE,
    as_image,
    draw_picture,
    path_of,
    slide_transform,
)
from napari_lymphoma.viewer.widgets.parts import Sheet


class Backdrop(Sheet):
    arrived = Signal()

    def __init__(self, host: QWidget, workspace: Workspace, canvas: Canvas) -> None:
        super().__init__(host)
        self._slides, self._canvas, self._reading = workspace.slides, canvas, self.own_task(workspace.jobs)
        self.picture: tuple[QImage, FieldOfView] | None = None
        self.missing: shapely.Geometry = shapely.Polygon()
        self.follow(self._read, self._slides.active_changed)
        self.follow(self._refresh, canvas.camera.moved, canvas.slides.read_changed)
        self._read()

    def _read(self) -> None:
        self.picture = None
        self._reading.cancel()
        self._refresh()
        if (state := self._slides.active) is None:
            return
        slide, shows = state.slide, FieldOfView.around(state.slide.bounds, LOW_POWER_SIDE)

        def work(run: Run) -> np.ndarray:
            slide.overview(run)
            return tissue_picture(slide, shows)

        def done(pixels: np.ndarray) -> None:
            self.picture = as_image(pixels), shows
            self.arrived.emit()
            self._refresh()

        self._reading.start(work, done)

    def _refresh(self) -> None:
        state, field, self.missing = self._slides.active, self._canvas.camera.field, shapely.Polygon()
        if state and field and self.picture:
            layer = self._canvas.slides.layer_of(state)
            if layer.visible and not layer.loaded:
                self.missing = state.slide.bounds.polygon - drawn_part(layer).polygon
        self.setVisible(bool(field and self.missing.intersects(field.footprint)))
        self.update()

    def paintEvent(self, event: Any) -> None:
        if self.picture and (field := self._canvas.camera.field):
            with QPainter(self) as painter:
                painter.setClipPath(slide_transform(field).map(path_of(self.missing)))
                draw_picture(painter, *self.picture, field)
