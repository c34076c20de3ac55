"""The tissue mask of the active slide: shown on request, painted by the user, and kept."""

from dataclasses import replace
from typing import Any

import numpy as np
from psygnal import Signal

from napari_lymphoma.features.extractor import find_foreground
from napari_lymphoma.slides.grid import plan_grid
from napari_lymphoma.slides.tissue import Tissue, extended, find_tissue
from napari_lymphoma.viewer.canvas import layers
from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.state.jobs import Run
from napari_lymphoma.viewer.state.slides import SlideState
from napari_lymphoma.viewer.state.workers import post
from napari_lymphoma.viewer.state.workspace import Workspace

COLOUR, OPACITY = "#00d0a0", 0.4
BRUSH_SHARE_OF_VIEW = 1 / 20


class Masking:
    changed = Signal()

    def __init__(self, workspace: Workspace, canvas: Canvas) -> None:
        self._slides, self._models, self._catalogue = workspace.slides, workspace.models, workspace.catalogue
        self._queue, self._canvas, self._overlays = workspace.jobs.queue, canvas, canvas.overlays
        self.task = workspace.jobs.task()
        self._shown: tuple[SlideState, Tissue, bool] | None = None
        """The slide, its mask as last saved, and whether that is of white cells."""
        for signal in (self._slides.active_changed, self._slides.scale_changed, self._models.changed):
            signal.connect(self.hide)
        self._overlays.removed.connect(self._on_removed)
        self.task.changed.connect(self.changed.emit)
        canvas.camera.moved.connect(self._size_brush)
        for key, step in (("Ctrl+Z", "undo"), ("Ctrl+Y", "redo"), ("Ctrl+Shift+Z", "redo")):
            canvas.keys.bind(key, lambda step=step: self._step(step), self._is_in_hand)  # type: ignore[misc]

    @property
    def layer(self) -> Any:
        return self._overlays.get(layers.TISSUE)

    @property
    def is_on(self) -> bool:
        return bool(self.layer) or self.task.running

    def _is_in_hand(self) -> bool:
        return bool(self.layer) and self._canvas.viewer.layers.selection.active is self.layer

    def show(self) -> None:
        state, model = self._slides.active, self._models.model
        if state is None:
            return
        slide, tiling = state.slide, model.recipe.tiling if model else None
        cells = bool(tiling and tiling.cells)

        def work(run: Run) -> Tissue:
            self._queue.wait()
            if painted := state.project.mask(slide, cells):
                return extended(painted, slide)
            if tiling and cells:
                return find_foreground(slide, plan_grid(slide, tiling)[0], run)
            return find_tissue(slide, run)

        def done(tissue: Tissue) -> None:
            self._shown = state, tissue, cells
            place = layers.placed((0, 0), (tissue.step, tissue.step), layers.display_mpp(slide))
            mask = layers.labels_layer(tissue.mask.copy(), layers.TISSUE, [COLOUR], place, opacity=OPACITY)
            layer = self._overlays.show(mask)
            # Posted, because napari announces some edits just before it makes them.
            layer.events.paint.connect(lambda _: post(self._save))
            layer.events.mode.connect(self._on_mode)
            self._canvas.viewer.layers.selection.active = layer
            self._size_brush()

        self.task.start(work, done)

    def hide(self) -> None:
        self.task.cancel()
        self._save()
        self._overlays.remove(layers.TISSUE)

    def use_tool(self, mode: str) -> None:
        """One of napari's modes: `paint`, `erase` or `pan_zoom`."""
        if self.layer:
            self._canvas.viewer.layers.selection.active = self.layer
            self.layer.visible, self.layer.mode = True, mode

    def _on_mode(self) -> None:
        self.changed.emit()

    def _size_brush(self) -> None:
        """It keeps its size on the screen, so she zooms in for finer work."""
        if self.layer and self._shown and (view := self._canvas.camera.view):
            self.layer.brush_size = max(1, round(view.width * BRUSH_SHARE_OF_VIEW / self._shown[1].step))

    def _step(self, step: str) -> None:
        getattr(self.layer, step)()
        self._save()  # napari's undo changes the mask without an event.

    def _on_removed(self, role: str) -> None:
        if role == layers.TISSUE:
            self._shown = None
            self.changed.emit()

    def _save(self) -> None:
        if not (self.layer and self._shown):
            return
        state, saved, cells = self._shown
        if not np.array_equal(self.layer.data, saved.mask):
            painted = replace(saved, mask=self.layer.data.copy())
            self._shown = state, painted, cells
            self._catalogue.change(lambda _: state.project.save_mask(state.slide, painted, cells))
