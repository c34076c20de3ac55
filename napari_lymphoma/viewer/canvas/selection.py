"""Selecting a tile by a click, and the outline of the selected tiles."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

from napari_lymphoma.analysis.tiles.judged import JudgedTiles
from napari_lymphoma.analysis.tiles.overlay import rgb
from napari_lymphoma.viewer.canvas import layers
from napari_lymphoma.viewer.canvas.camera import Camera
from napari_lymphoma.viewer.canvas.overlays import Overlays
from napari_lymphoma.viewer.state.jobs import Task
from napari_lymphoma.viewer.state.slides import OpenSlides

COLOUR = "#39ff14"
CLICK_SLACK = 4
"""Screen pixels that the mouse may move in a click."""
MOST_PIXELS, FINEST = 500_000, 48
FILL_ALPHA = 70


def outline_layer(result: JudgedTiles, rows: np.ndarray, mpp: layers.Pair) -> layers.LayerData:
    """An outline round the tiles, filled if there are many."""
    grid, positions = result.grid, result.positions[rows]
    corner = positions.min(0)
    shape = positions.max(0) - corner + grid.span
    density = int(np.clip(np.sqrt(MOST_PIXELS / shape.prod()), 1, FINEST // grid.span))
    chosen = np.zeros(shape, np.uint8)
    for offset in np.argwhere(np.ones((grid.span, grid.span))):
        chosen[tuple((positions - corner + offset).T)] = 1
    origin, step = grid.boxes(corner[None])[0, :2], np.divide(grid.step, density)
    across, down = np.maximum(np.rint((grid.end - origin) / step), 1).astype(int)  # A strip is cut short.
    inside = np.ascontiguousarray(chosen.repeat(density, 0).repeat(density, 1)[:down, :across])
    core = cv2.erode(inside, np.ones((3, 3), np.uint8), borderType=cv2.BORDER_CONSTANT, borderValue=0)
    alphas = 0, 255, FILL_ALPHA * (len(rows) > 1)  # Outside, on the edge, inside.
    colours = np.array([(*rgb(COLOUR), alpha) for alpha in alphas], np.uint8)
    options = {"name": layers.SELECTION, "rgb": True, "contrast_limits": (0, 255)}
    return colours[inside + core], options | layers.placed(origin, step, mpp), "image"


class Selection:
    def __init__(
        self, viewer: Any, slides: OpenSlides, overlays: Overlays, camera: Camera, drawing: Task
    ) -> None:
        self._slides, self._overlays, self._camera, self._drawing = slides, overlays, camera, drawing
        viewer.mouse_drag_callbacks.append(self._on_click)
        slides.selection_changed.connect(self._draw)

    def row_at(self, world: Any) -> int | None:
        state = self._slides.active
        return state.tiles.row_at(*self._camera.to_pixels(world)) if state and state.tiles else None

    def _on_click(self, viewer: Any, event: Any) -> Iterator[None]:
        start, world, tool = np.array(event.pos), event.position, viewer.layers.selection.active
        is_panning = tool is None or (tool.mode == "pan_zoom" and tool.mouse_pan)
        yield
        while event.type == "mouse_move":
            yield
        if self._slides.active and is_panning and np.abs(event.pos - start).max() <= CLICK_SLACK:
            row = self.row_at(world)
            self._slides.select({self._slides.active: np.array([] if row is None else [row], int)})

    def _draw(self) -> None:
        state = self._slides.active
        if not (state and state.tiles and len(state.selection)):
            self._drawing.cancel()
            self._overlays.blank(layers.SELECTION)
            return
        result, rows, mpp = state.tiles, state.selection, layers.display_mpp(state.slide)
        self._drawing.start(lambda run: outline_layer(result, rows, mpp), self._overlays.show)
