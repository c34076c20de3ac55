"""A clear sheet over a pane, with the key to the nuclei that are drawn on it."""

from collections.abc import Callable
from typing import Any

from qtpy.QtCore import QRectF, Qt
from qtpy.QtGui import QColor, QPainter
from qtpy.QtWidgets import QWidget

from napari_lymphoma.analysis.pictures import ColourBar, Overlay
from napari_lymphoma.viewer.state.stage import Pane, Stage
from napari_lymphoma.viewer.widgets.painting import SHADE, as_image, pen
from napari_lymphoma.viewer.widgets.parts import Sheet

LEFT, BOTTOM, PAD, LINE = 8, 34, 6, 16
BAR_WIDTH, TICK_ROOM = 200, 20
"""Screen pixels."""


class LegendView(Sheet):
    def __init__(
        self, host: QWidget, stage: Stage, pane: Callable[[], Pane], is_on: Callable[[], bool]
    ) -> None:
        super().__init__(host)
        self._stage, self._pane, self._is_on = stage, pane, is_on
        self.follow(self.refresh, stage.repainted, stage.panes_changed, stage.moved)
        self.refresh()

    def _overlay(self) -> Overlay | None:
        return self._stage.nuclei_on(self._pane()) if self._is_on() else None

    def refresh(self) -> None:
        """Hidden while it is empty, since Qt would lay it over every frame."""
        overlay = self._overlay()
        self.setVisible(bool(overlay and (overlay.keys or overlay.bar)))
        self.update()

    def paintEvent(self, event: Any) -> None:
        if (overlay := self._overlay()) is None:
            return
        lines = len(overlay.keys) + 3 * bool(overlay.bar)
        widths = [LINE + self.fontMetrics().horizontalAdvance(key.caption) for key in overlay.keys]
        width = max([*widths, (BAR_WIDTH + 2 * TICK_ROOM) * bool(overlay.bar)])
        top = self.height() - BOTTOM - lines * LINE - PAD
        with QPainter(self) as painter:
            painter.fillRect(QRectF(LEFT, top - PAD, width + 2 * PAD, lines * LINE + 2 * PAD), SHADE)
            painter.translate(LEFT + PAD, top)
            for key in overlay.keys:
                painter.setPen(pen(key.colour, 2))
                painter.drawEllipse(QRectF(1, 3, 9, 9))
                painter.setPen(QColor("white"))
                painter.drawText(QRectF(LINE, 0, width, LINE), key.caption)
                painter.translate(0, LINE)
            if overlay.bar:
                _draw_bar(painter, overlay.bar)


def _draw_bar(painter: QPainter, bar: ColourBar) -> None:
    painter.setPen(QColor("white"))
    painter.drawText(QRectF(0, 0, BAR_WIDTH + 2 * TICK_ROOM, LINE), bar.title)
    painter.drawImage(QRectF(TICK_ROOM, LINE + 2, BAR_WIDTH, LINE - 4), as_image(bar.colours[None]))
    for share, caption in bar.ticks().items():
        place = QRectF(share * BAR_WIDTH - TICK_ROOM, 2 * LINE, 4 * TICK_ROOM, LINE)
        painter.drawText(place, int(Qt.AlignmentFlag.AlignHCenter), caption)
