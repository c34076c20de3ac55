"""The labelling tools: napari's lasso and selection, and a brush that takes whole tiles."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from psygnal import Signal

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.slides.grid import Grid, merged, plan_grid
from napari_lymphoma.viewer.canvas import layers
from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.retrain.label_layer import LabelLayer
from napari_lymphoma.viewer.state.workspace import Workspace

MOVE, PAINT, DRAW, ERASE, SELECT = "move", "paint", "draw", "erase", "select"
MODES = {DRAW: "add_polygon_lasso", SELECT: "select"}
Position = tuple[int, int]


def tiles_along(grid: Grid, start: np.ndarray, end: np.ndarray, width: int) -> set[Position]:
    """Under a square brush, `width` tiles a side, that is dragged between two points."""
    steps = 1 + int(4 * np.abs((end - start) / grid.step).max())
    middles = filter(None, (grid.position_at(*point) for point in np.linspace(start, end, steps + 1)))
    reach = range(-((width - 1) // 2), width // 2 + 1)
    under = {
        (row + down, column + across) for row, column in set(middles) for down in reach for across in reach
    }
    return {(row, column) for row, column in under if 0 <= row < grid.rows and 0 <= column < grid.columns}


class LabelTools:
    changed = Signal()

    def __init__(self, workspace: Workspace, canvas: Canvas, labels: LabelLayer) -> None:
        self._slides, self._models, self._labelling = workspace.slides, workspace.models, workspace.labelling
        self._messages, self._canvas, self._labels = workspace.messages, canvas, labels
        self._brush: str | None = None
        self._hid_the_map = False
        self.brush_width = 1
        labels.created.connect(self._on_layer)
        labels.about_to_switch.connect(self._put_tool_down)
        canvas.overlays.removed.connect(self._on_removed)
        canvas.viewer.layers.selection.events.active.connect(self._announce)
        canvas.keys.bind("Esc", self._put_tool_down, self._can_be_put_down)
        canvas.keys.bind("Ctrl+Z", self._labelling.undo, self._has_the_undo_keys)
        for key in ("Ctrl+Y", "Ctrl+Shift+Z"):
            canvas.keys.bind(key, self._labelling.redo, self._has_the_undo_keys)

    @property
    def tool(self) -> str:
        layer = self._labels.layer
        if layer is None or self._canvas.viewer.layers.selection.active is not layer:
            return MOVE
        return self._brush or next((tool for tool, mode in MODES.items() if mode == layer.mode), MOVE)

    def _can_be_put_down(self) -> bool:
        return self.tool != MOVE and not self._labels.layer._is_creating  # Then napari ends the outline.

    def _has_the_undo_keys(self) -> bool:
        """A layer that can be painted, such as the mask or another plugin's, has an undo of its own."""
        return bool(self._slides.active) and not hasattr(self._canvas.viewer.layers.selection.active, "undo")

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
        self._hid_the_map |= self._canvas.overlays.is_visible(layers.MAP)
        self._canvas.overlays.set_visible(layers.MAP, False)  # Its colours would be taken for labels.
        self._canvas.viewer.layers.selection.active = layer
        layer.visible = True
        layer.mode = MODES.get(tool, "pan_zoom")
        if tool in (PAINT, ERASE):
            self._brush, layer.mouse_pan, layer.cursor = tool, False, "cross"
            layer.bind_key("Space", self._pan_while_held, overwrite=True)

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
            grid = self._grid()
        except LymphomaError as error:
            self._messages.complain(str(error))
            return
        stroke: set[Position] = set()
        last = layers.to_pixels(event.position, state.slide)
        self._labels.is_painting = True
        try:
            while event.type != "mouse_release" and self._labels.state is state and self._labels.layer:
                now = layers.to_pixels(event.position, state.slide)
                if fresh := tiles_along(grid, last, now, self.brush_width) - stroke:
                    stroke |= fresh
                    self._labels.show_stroke(merged(grid.boxes(np.array(sorted(fresh)))), name)
                last = now
                yield
        finally:
            self._labels.is_painting = False
            if stroke:
                self._labelling.label_tiles(state, grid.boxes(np.array(sorted(stroke))), name)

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
