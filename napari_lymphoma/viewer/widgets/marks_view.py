"""A clear sheet over a pane, with its rulers and outlines, paired points and the mirrored cursor."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import shapely
from qtpy.QtCore import QPointF, Qt
from qtpy.QtGui import QPainter, QPainterPath
from qtpy.QtWidgets import QWidget

from napari_lymphoma.slides.field import FieldOfView
from napari_lymphoma.slides.marks import FIELD, RULER, Mark, caption_places, size_text, sketched
from napari_lymphoma.viewer.state.slides import SlideState
from napari_lymphoma.viewer.state.stage import Pane
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets.painting import (
    caption_size,
    draw_caption,
    draw_edged,
    path_of,
    pen,
    polyline,
    slide_transform,
)
from napari_lymphoma.viewer.widgets.parts import Sheet
from napari_lymphoma.viewer.widgets.pointer import Pointer

SKETCH_COLOUR, CURSOR_COLOUR = "#ffe600", "#ff2020"
MOST_EDGED = 3000
"""Vertices. Qt draws a wide line far more slowly than a thin one."""
TICK, CURSOR_GAP, CURSOR_ARM = 6, 4, 14
"""Screen pixels."""


def _cross(at: np.ndarray, gap: float, arm: float) -> QPainterPath:
    path = QPainterPath()
    for direction in np.array([(1, 0), (-1, 0), (0, 1), (0, -1)]):
        path.addPolygon(polyline([at + gap * direction, at + arm * direction]))
    return path


def _ruler(ends: np.ndarray) -> QPainterPath:
    along = ends[-1] - ends[0]
    across = TICK * np.array([along[1], -along[0]]) / max(np.linalg.norm(along), 1e-9)
    path = QPainterPath()
    for line in (ends, *(np.array([end - across, end + across]) for end in ends)):
        path.addPolygon(polyline(line))
    return path


class MarksView(Sheet):
    def __init__(self, host: QWidget, workspace: Workspace, pane: Callable[[], Pane]) -> None:
        super().__init__(host)
        self._stage, self._marking, self._pane = workspace.stage, workspace.marking, pane
        self._paths: dict[tuple[int, int], tuple[shapely.Geometry, QPainterPath]] = {}
        self._own_cursor = host.cursor()
        self.pointer = Pointer(host, self._stage, pane)
        stage = self._stage
        changes = stage.repainted, stage.panes_changed, stage.moved, workspace.slides.scale_changed
        self.follow(self._refresh, *changes, self.pointer.sketch_changed)
        self.follow(self.pointer.point_again, stage.moved)
        self.follow(self._show_tool, stage.tool_changed)
        self._refresh()

    def _show_tool(self) -> None:
        host, cross = self.parent(), Qt.CursorShape.CrossCursor
        if host.cursor().shape() != cross:
            self._own_cursor = host.cursor()
        host.setCursor(cross if self._stage.tool else self._own_cursor)

    def _refresh(self) -> None:
        """Hidden while it is empty, since Qt would lay it over every frame."""
        pane = self._pane()
        extras = self.pointer.sketch or pane.cursor is not None or self._stage.points
        self.setVisible(bool(pane.state and (pane.state.marks or extras)))
        self.update()

    def paintEvent(self, event: Any) -> None:
        pane = self._pane()
        if not ((state := pane.state) and (field := pane.field)):
            return
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if self._stage.is_drawn_on(pane):
                self._draw_marks(painter, field, state)
            if len(sketch := self.pointer.sketch) > 1:
                points, is_ruler = field.to_picture(sketch), self._stage.tool == RULER
                path = _ruler(points) if is_ruler else path_of(shapely.LineString([*points, points[0]]))
                draw_edged(painter, path, SKETCH_COLOUR, 2)
                size = size_text(sketched(self._stage.tool, np.array(sketch)), state.slide.scale)
                draw_caption(painter, points[-1] + 2 * TICK, size, field.size)
            for number, point in enumerate(self._stage.points.get(state, ()), 1):
                self._draw_point(painter, field, point, number)
            if pane.cursor is not None:
                draw_edged(
                    painter, _cross(field.to_picture(pane.cursor), CURSOR_GAP, CURSOR_ARM), CURSOR_COLOUR, 2
                )

    def _draw_marks(self, painter: QPainter, field: FieldOfView, state: SlideState) -> None:
        known, self._paths, in_view = self._paths, {}, field.footprint
        marks = [m for m in state.marks if m.kind != FIELD and in_view.intersects(m.geometry.envelope)]
        for mark in marks:
            self._draw_mark(painter, field, mark, known)
        captions = [mark.caption(state.slide.scale) for mark in marks]
        sizes = [caption_size(painter, caption, field.size) for caption in captions]
        places = caption_places([mark.geometry for mark in marks], sizes, field)
        for caption, place in zip(captions, places, strict=True):
            if place is not None:
                draw_caption(painter, place, caption, field.size)

    def _draw_mark(self, painter: QPainter, field: FieldOfView, mark: Mark, known: dict[Any, Any]) -> None:
        colour, width = mark.colour, 3.5 if mark.key == self._marking.chosen else 1.5
        if mark.kind == RULER:
            draw_edged(
                painter, _ruler(field.to_picture(shapely.get_coordinates(mark.geometry))), colour, width
            )
            return
        # A carried class has too many vertices to thin out for every frame, so once for each doubling.
        key = id(mark.geometry), (octave := math.floor(math.log2(field.step)))
        self._paths[key] = known.get(key) or (
            mark.geometry,
            path_of(shapely.simplify(mark.geometry.boundary, 2**octave / 2, preserve_topology=False)),
        )
        path = self._paths[key][1]
        painter.setTransform(slide_transform(field))
        if path.elementCount() <= MOST_EDGED:
            draw_edged(painter, path, colour, width)
        else:
            painter.strokePath(path, pen(colour, 1))
        painter.resetTransform()

    def _draw_point(self, painter: QPainter, field: FieldOfView, point: np.ndarray, number: int) -> None:
        if field.footprint.contains(shapely.Point(point)):
            at = field.to_picture(point)
            path = _cross(at, 0, TICK)
            path.addEllipse(QPointF(*at), TICK, TICK)
            draw_edged(painter, path, SKETCH_COLOUR, 1)
            draw_caption(painter, at + 2 * TICK, str(number), field.size)
