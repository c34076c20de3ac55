"""The whole slide in a corner of the canvas, with the view's rectangle and the magnification."""

from typing import Any

import numpy as np
import shapely
from qtpy.QtCore import QEvent, QObject, QRect, Qt
from qtpy.QtGui import QColor, QImage, QPainter, QPainterPath
from qtpy.QtWidgets import QWidget

from napari_lymphoma.slides.field import FieldOfView, magnification_text
from napari_lymphoma.viewer.canvas.camera import Camera
from napari_lymphoma.viewer.navigate.backdrop import Backdrop
from napari_lymphoma.viewer.navigate.trace import HIGH_POWER, Trace
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets.painting import (
    draw_edged,
    draw_picture,
    path_of,
    slide_transform,
)
from napari_lymphoma.viewer.widgets.parts import Panel

LARGEST, SHARE_OF_CANVAS, MARGIN, READOUT = 200, 0.3, 6, 20
"""Its longer side, in screen pixels and as a share; the gap around it; and the height of the readout."""
SMALLEST_RECTANGLE = 6
NARROWEST = 120
VIEW_COLOUR, SEEN_COLOUR = "#ff2020", QColor(0, 200, 80, 120)


class Overview(Panel):
    def __init__(
        self, host: QWidget, workspace: Workspace, camera: Camera, trace: Trace, backdrop: Backdrop
    ) -> None:
        super().__init__(host)
        self._slides, self._camera, self._trace = workspace.slides, camera, trace
        self._backdrop = backdrop
        self._picture: tuple[QImage, FieldOfView] | None = None
        self._seen = QPainterPath()
        self.whole: FieldOfView | None = None
        """What it shows; None while only the readout is."""
        self._is_wanted: bool | None = None
        """None until she has folded or unfolded it."""
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setStyleSheet("font-size: 9pt")
        self.setToolTip(
            f"Click or drag to go there. Green has been seen at {HIGH_POWER}x or more.\n"
            "Click the magnification to fold or unfold this."
        )
        host.installEventFilter(self)
        self.follow(self._take_picture, self._slides.active_changed, backdrop.arrived)
        self.follow(self._fit, self._slides.active_changed, camera.moved, trace.changed)
        self.follow(self._show_trace, self._slides.active_changed, trace.changed)
        self._fit()

    @property
    def readout(self) -> str:
        state, field = self._slides.active, self._camera.field
        if not (state and field):
            return ""
        return ", ".join([magnification_text(field.magnification(state.slide.scale)), *field.turn.words])

    def eventFilter(self, watched: QObject, event: Any) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._fit()
        return False

    def _take_picture(self) -> None:
        """Shrunk once, since Qt does it coarsely as it draws."""
        self._picture = None
        if self._backdrop.picture:
            image, shows = self._backdrop.picture
            shows = shows.with_width(round(shows.size[0] * 2 * LARGEST / max(shows.size)))
            smooth = Qt.AspectRatioMode.IgnoreAspectRatio, Qt.TransformationMode.SmoothTransformation
            self._picture = image.scaled(*shows.size, *smooth), shows
        self.update()

    def _show_trace(self) -> None:
        state = self._slides.active
        seen = self._trace.seen.get(state, shapely.Polygon()) if state else shapely.Polygon()
        self._seen = path_of(seen.simplify(max(state.slide.size) / LARGEST / 4) if state else seen)
        self.update()

    def _is_of_use(self, field: FieldOfView, slide: shapely.Polygon) -> bool:
        """With all of the slide in view it would only hide tissue, unless there is a trace to show."""
        seen = self._trace.seen.get(self._slides.active) if self._slides.active else None
        return not field.footprint.covers(slide) or (seen is not None and 0 < seen.area < slide.area)

    def _fit(self) -> None:
        """It is turned as the view is."""
        state, field, host = self._slides.active, self._camera.field, self.parent()
        self.setVisible(bool(state and field))
        if not (state and field):
            return
        area, self.whole = state.slide.bounds.polygon, None
        if self._is_of_use(field, area) if self._is_wanted is None else self._is_wanted:
            spans = np.ptp(field.to_picture(shapely.get_coordinates(area)), axis=0)
            side = min(LARGEST, SHARE_OF_CANVAS * min(host.width(), host.height()))
            width, height = np.rint(spans * side / spans.max()).astype(int).tolist()
            self.whole = field.resized((max(width, NARROWEST), height)).fitted(area, 1)
        width, height = self.whole.size if self.whole else (NARROWEST, 0)
        self.setGeometry(host.width() - width - MARGIN, MARGIN, width, height + READOUT)
        self.update()

    def paintEvent(self, event: Any) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor("#262930"))
            if self.whole and (field := self._camera.field):
                self._draw_slide(painter, self.whole, field)
            painter.setPen(QColor("white"))
            strip = QRect(0, self.height() - READOUT, self.width(), READOUT)
            painter.fillRect(strip, QColor("#262930"))
            painter.drawText(strip, int(Qt.AlignmentFlag.AlignCenter), self.readout)
            painter.setPen(QColor("gray"))
            painter.drawRect(self.rect().adjusted(0, 0, -1, -1))

    def _draw_slide(self, painter: QPainter, whole: FieldOfView, field: FieldOfView) -> None:
        painter.save()
        painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
        if self._picture:
            draw_picture(painter, *self._picture, whole)
        painter.setTransform(slide_transform(whole))
        painter.fillPath(self._seen, SEEN_COLOUR)
        seen_size = min(field.size) * field.step / whole.step
        rectangle = field.zoomed(min(seen_size / SMALLEST_RECTANGLE, 1)).footprint
        draw_edged(painter, path_of(rectangle), VIEW_COLOUR, 1)
        painter.restore()

    def mousePressEvent(self, event: Any) -> None:
        if event.position().y() >= self.height() - READOUT:
            self._is_wanted = self.whole is None
            self._fit()
        else:
            self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: Any) -> None:
        at = event.position().x(), event.position().y()
        if self.whole and (field := self._camera.field) and at[1] < self.whole.size[1]:
            self._camera.show(field.centred_on(self.whole.to_slide(np.clip(at, 0, self.whole.size))))

    def mouseReleaseEvent(self, event: Any) -> None:
        """Not passed on to the canvas, which did not see the press."""
