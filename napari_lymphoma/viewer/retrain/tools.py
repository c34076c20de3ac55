"""The labelling tools: napari's lasso and selection, and a brush."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import shapely
from psygnal import Signal
from qtpy.QtWidgets import QApplication, QListView

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.slides.annotations import Annotation
from napari_lymphoma.slides.grid import Grid, plan_grid
from napari_lymphoma.viewer.canvas import layers
from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.retrain.brushes import RoundBrush, TileBrush
from napari_lymphoma.viewer.retrain.label_layer import LabelLayer
from napari_lymphoma.viewer.state.slides import SlideState
from napari_lymphoma.viewer.state.workspace import Workspace

MOVE, PAINT, DRAW, ERASE, SELECT = "move", "paint", "draw", "erase", "select"
MODES = {DRAW: "add_polygon_lasso", SELECT: "select"}


class LabelTools:
    changed = Signal()

    def __init__(self, workspace: Workspace, canvas: Canvas, labels: LabelLayer) -> None:
        self._slides, self._models, self._labelling = workspace.slides, workspace.models, workspace.labelling
        self._messages, self._canvas, self._labels = workspace.messages, canvas, labels
        self._brush: str | None = None
        self._hid_the_map = False
        self._purpose, self._stage = workspace.purpose, workspace.stage
        self.brush_width = 1
        """In tiles, for a diagnosis."""
        self.brush_pixels = 16
        """On the screen, for a tissue map."""
        # An outline in progress is finished as the kind of label that it was begun as.
        self._purpose.about_to_change.connect(self._put_tool_down)
        self._stage.tool_changed.connect(self._give_way)
        canvas.camera.moved.connect(self._show_brush)
        for number in range(9):
            canvas.keys.bind(str(number + 1), partial(self._choose_class, number), self._has_the_digits)
        labels.created.connect(self._on_layer)
        labels.about_to_switch.connect(self._put_tool_down)
        canvas.overlays.removed.connect(self._on_removed)
        canvas.viewer.layers.selection.events.active.connect(self._announce)
        canvas.keys.bind("Esc", self._put_tool_down, self._can_be_put_down)
        canvas.keys.bind("Ctrl+Z", self._undo, canvas.has_the_editing_keys)
        for key in ("Ctrl+Y", "Ctrl+Shift+Z"):
            canvas.keys.bind(key, self._labelling.redo, canvas.has_the_editing_keys)

    @property
    def tool(self) -> str:
        layer = self._labels.layer
        if layer is None or self._canvas.viewer.layers.selection.active is not layer:
            return MOVE
        return self._brush or next((tool for tool, mode in MODES.items() if mode == layer.mode), MOVE)

    def _can_be_put_down(self) -> bool:
        return self.tool != MOVE and not self._labels.layer._is_creating  # Then napari ends the outline.

    def _undo(self) -> None:
        state, store = self._slides.active, self._labelling.store
        if self.tool == MOVE and state and store and store.can_undo(state.identity):  # She may be measuring.
            self._messages.tell("Undone: the last change to your labels. Ctrl+Y redoes it.")
        self._labelling.undo()

    def _has_the_digits(self) -> bool:
        """A gallery labels with them."""
        focused = QApplication.focusWidget()
        is_in_gallery = isinstance(focused, QListView) and focused.viewMode() == QListView.ViewMode.IconMode
        return self.tool != MOVE and not is_in_gallery

    def _choose_class(self, number: int) -> None:
        for name in list(self._labelling.classes)[number : number + 1]:
            self._labelling.choose_class(name)

    def set_brush_pixels(self, width: int) -> None:
        self.brush_pixels = width
        self._show_brush()

    def _show_brush(self) -> None:
        """napari sizes a cursor in µm."""
        if self._brush and self._purpose.is_mapping and (layer := self._labels.layer):
            layer.cursor_size = self.brush_pixels / self._canvas.viewer.scene.camera.zoom
            layer.cursor = "square"

    def _announce(self) -> None:
        self.changed.emit()

    def _on_layer(self, layer: Any) -> None:
        layer.mouse_drag_callbacks.append(self._on_drag)
        layer.events.mode.connect(self._put_brush_down)

    def _on_removed(self, role: str) -> None:
        if role == layers.LABELS:
            self._put_brush_down()

    def _put_tool_down(self) -> None:
        self.use(MOVE)

    def _give_way(self) -> None:
        """Or a click that pairs two points would also paint a label."""
        if self._stage.tool and self.tool != MOVE:
            self._put_tool_down()

    def _put_brush_down(self) -> None:
        layer, had_brush, self._brush = self._labels.layer, self._brush, None
        if layer and had_brush:
            layer.keymap.clear()
            if layer.mode == "pan_zoom":
                layer.mouse_pan, layer.cursor = True, "standard"
        self.changed.emit()

    def use(self, tool: str) -> None:
        self._put_brush_down()
        if tool == MOVE:
            if self._labels.layer:
                self._labels.layer.mode = "pan_zoom"
            if self._hid_the_map:
                self._canvas.overlays.set_visible(layers.MAP, True)
            self._hid_the_map = False
        elif self._slides.active is None:
            self._messages.complain("Open a slide first.")
        else:
            self._take_up(tool, self._labels.ensure())
        self.changed.emit()

    def _take_up(self, tool: str, layer: Any) -> None:
        overlays = self._canvas.overlays
        self._stage.use("")
        if self._purpose.is_mapping:  # She draws to correct the map, so she has to see it.
            overlays.set_visible(layers.TISSUE_MAP, True)
        else:
            self._hid_the_map |= overlays.is_visible(layers.MAP)
            overlays.set_visible(layers.MAP, False)  # Its colours would be taken for labels.
        self._canvas.viewer.layers.selection.active = layer
        layer.visible = True
        layer.mode = MODES.get(tool, "pan_zoom")
        if tool in (PAINT, ERASE):
            self._brush, layer.mouse_pan, layer.cursor = tool, False, "cross"
            layer.bind_key("Space", self._pan_while_held, overwrite=True)
            self._show_brush()

    def _pan_while_held(self, layer: Any) -> Iterator[None]:
        layer.mouse_pan = True
        yield
        layer.mouse_pan = self._brush is None and layer.mode == "pan_zoom"

    def _grid(self) -> Grid:
        state, model = self._labels.state, self._models.model
        if state and state.result and state.result.grid.span == 1:
            return state.result.grid
        if state is None or model is None:
            raise LymphomaError("Tiles are painted at a model's size; choose a model in Analyse.")
        return plan_grid(state.slide, model.recipe.tiling.model_copy(update={"cells": False}))[0]

    def _on_drag(self, layer: Any, event: Any) -> Iterator[None]:
        state, name = self._labels.state, self._labelling.current if self._brush == PAINT else None
        if not (state and self._brush and layer.visible) or layer.mouse_pan or event.button != 1:
            return
        try:
            if self._brush == PAINT and name is None:
                raise LymphomaError("Add a class first.")
            brush = self._new_brush()
        except LymphomaError as error:
            self._messages.complain(str(error))
            return
        store, self._labels.is_painting = self._labelling.store, True
        trail = self._canvas.trail
        try:
            with trail.recording(event.pos):
                while self._labels.state is state and self._labels.layer:
                    points = trail.take(event.pos, self._canvas.camera.to_pixels(event.position))
                    fresh = shapely.union_all([brush.move_to(point) for point in points])
                    if event.type == "mouse_release":
                        break
                    if not fresh.is_empty:
                        self._labels.show_stroke(fresh, name)
                    yield
        finally:
            self._labels.is_painting = False
            if store is self._labelling.store:
                self._finish(state, brush, name)

    def _new_brush(self) -> TileBrush | RoundBrush:
        if self._purpose.is_mapping:
            return RoundBrush(self.brush_pixels / 2 * self._canvas.camera.screen_pixel)
        return TileBrush(self._grid(), self.brush_width)

    def _finish(self, state: SlideState, brush: TileBrush | RoundBrush, name: str | None) -> None:
        if (area := brush.area()).is_empty:
            return
        if name:
            self._labelling.edit(state, [Annotation(area, name, on_grid=isinstance(brush, TileBrush))])
        else:
            self._labelling.edit(state, erase=area)

    def label_selection(self) -> None:
        """Give the current class to the selected outlines, or else to the selected tiles."""
        name, state, outlines = self._labelling.current, self._labels.state, self._labels.selected()
        if name and state and outlines:
            relabelled = [replace(outline, label=name) for outline in outlines]
            self._labelling.edit(state, relabelled, [outline.key for outline in outlines])
        elif name and any(len(each.selection) for each in self._slides.all):
            self._labelling.label_selection(name)
        else:
            self._messages.complain(
                "Choose a class, and select tiles (click, or lasso in Explore) or outlines."
            )
