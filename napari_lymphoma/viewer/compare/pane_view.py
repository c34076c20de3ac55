"""A slide beside napari's canvas. It moves at once with the pixels that it has, and sharpens after."""

from typing import Any, NamedTuple

import numpy as np
from qtpy.QtCore import QRectF, Qt
from qtpy.QtGui import QColor, QImage, QPainter

from napari_lymphoma.analysis.pictures import Overlay, field_picture
from napari_lymphoma.slides.field import FieldOfView, magnification_text
from napari_lymphoma.slides.marks import scale_bar
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.viewer.state.jobs import Run
from napari_lymphoma.viewer.state.stage import Pane
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets.legend_view import LegendView
from napari_lymphoma.viewer.widgets.marks_view import MarksView
from napari_lymphoma.viewer.widgets.painting import (
    LOW_POWER_SIDE,
    SHADE,
    as_image,
    draw_caption,
    draw_picture,
    path_of,
    slide_transform,
)
from napari_lymphoma.viewer.widgets.parts import Panel

ZOOM_PER_NOTCH = 1.23
"""As on napari's canvas."""
LARGEST_STEP, SMALLEST_STEP = 1e5, 1e-2
"""Level-0 pixels to one of the screen's."""


class _Picture(NamedTuple):
    image: QImage
    field: FieldOfView
    of: object
    """The slide and its overlays."""


class PaneView(Panel):
    def __init__(self, workspace: Workspace, pane: Pane) -> None:
        super().__init__()
        self._stage, self.pane, self._reading = workspace.stage, pane, self.own_task(workspace.jobs)
        self._backdrop: _Picture | None = None
        self.sharp: _Picture | None = None
        self._dragged_from: np.ndarray | None = None
        self.marks = MarksView(self, workspace, lambda: pane)
        self.legend = LegendView(self, self._stage, lambda: pane, lambda: self._stage.is_drawn_on(pane))
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setStyleSheet("font-size: 9pt")
        self.follow(self._on_move, self._stage.moved)
        self.follow(self._read, self._stage.repainted, workspace.slides.scale_changed)

    def _subject(self) -> tuple[Slide, tuple[Overlay, ...]]:
        assert self.pane.state
        return self.pane.state.slide, self._stage.overlays_beside(self.pane)

    def _on_move(self, pane: Pane) -> None:
        if pane is self.pane:
            self._read()
            self.update()

    def _read(self) -> None:
        """One read at a time, of wherever she is by then. To start again at each move would show nothing."""
        if self._reading.running or self.pane.field is None:
            return
        slide, overlays = subject = self._subject()
        field = self.pane.field.with_width(round(self.pane.field.size[0] * self.devicePixelRatioF()))
        is_sharp = self.sharp and (self.sharp.field, self.sharp.of) == (field, subject)
        if is_sharp and self._backdrop and self._backdrop.of == subject:
            return
        is_backdrop = bool(is_sharp or not self._backdrop)
        if is_backdrop:
            field = FieldOfView.around(slide.bounds, LOW_POWER_SIDE)

        def work(run: Run) -> np.ndarray:
            slide.overview(run)
            return field_picture(slide, field, overlays)

        def done(pixels: np.ndarray) -> None:
            setattr(self, "_backdrop" if is_backdrop else "sharp", _Picture(as_image(pixels), field, subject))
            self.update()
            self._read()

        self._reading.start(work, done)

    def paintEvent(self, event: Any) -> None:
        state, field = self.pane.state, self.pane.field
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor("black"))
            if not (state and field):
                return
            painter.setClipPath(slide_transform(field).map(path_of(state.slide.bounds.polygon)))
            is_covered = self.sharp and self.sharp.field.with_width(field.size[0]).is_near(field)
            for picture in filter(None, (None if is_covered else self._backdrop, self.sharp)):
                draw_picture(painter, picture.image, picture.field, field)
            painter.setClipping(False)
            lines = [line for overlay in self._subject()[1] for line in overlay.cautions]
            if text := " ".join(lines) if self._backdrop else "Reading the slide…":
                draw_caption(painter, (10, 8), text, field.size)
            self._draw_scale(painter, field, state.slide)

    def _draw_scale(self, painter: QPainter, field: FieldOfView, slide: Slide) -> None:
        width, height = field.size
        power = magnification_text(field.magnification(slide.scale))
        draw_caption(painter, (10, height - 26), power, field.size)
        if slide.scale:
            length, caption = scale_bar(field, slide.scale)
            painter.fillRect(QRectF(width - length - 16, height - 40, length + 8, 32), SHADE)
            painter.fillRect(QRectF(width - length - 12, height - 16, length, 3), QColor("white"))
            above = QRectF(width - length - 12, height - 38, length, 20)
            painter.drawText(above, int(Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextDontClip), caption)

    def resizeEvent(self, event: Any) -> None:
        if self.pane.field:
            self._stage.move(self.pane, self.pane.field.resized((self.width(), self.height())))
        self._read()

    def mousePressEvent(self, event: Any) -> None:
        is_left = event.button() == Qt.MouseButton.LeftButton
        self._dragged_from = np.array([event.position().x(), event.position().y()]) if is_left else None

    def mouseMoveEvent(self, event: Any) -> None:
        if self._dragged_from is not None and (field := self.pane.field):
            before, self._dragged_from = (
                self._dragged_from,
                np.array([event.position().x(), event.position().y()]),
            )
            self._stage.move(
                self.pane, field.centred_on(field.centre - field.axes @ (self._dragged_from - before))
            )

    def mouseReleaseEvent(self, event: Any) -> None:
        self._dragged_from = None

    def mouseDoubleClickEvent(self, event: Any) -> None:
        self._zoom(2, event)

    def wheelEvent(self, event: Any) -> None:
        self._zoom(ZOOM_PER_NOTCH ** (event.angleDelta().y() / 120), event)

    def _zoom(self, factor: float, event: Any) -> None:
        if (field := self.pane.field) and SMALLEST_STEP < field.step / factor < LARGEST_STEP:
            self._stage.move(self.pane, field.zoomed(factor, (event.position().x(), event.position().y())))
