"""The Map layer: the active slide's result, as the leading class, one probability or the attention."""

from functools import partial
from typing import Any

import numpy as np
from psygnal import Signal

from napari_lymphoma.analysis.tiles.findings import ESTIMATE_LABEL
from napari_lymphoma.viewer.analyse.analysing import Analysing
from napari_lymphoma.viewer.canvas import layers
from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.canvas.qt_window import prepare_letters
from napari_lymphoma.viewer.state.slides import SlideState
from napari_lymphoma.viewer.state.workspace import Workspace


class MapLayer:
    changed = Signal()

    def __init__(self, workspace: Workspace, canvas: Canvas) -> None:
        self._slides, self._models, self._overlays = workspace.slides, workspace.models, canvas.overlays
        self._drawing = workspace.jobs.task()
        self._class: str | None = None
        self._drawn: object = None
        self._drawn_for: object = None
        self._viewer = canvas.viewer
        self._models.changed.connect(self._prepare_caution)
        self._slides.active_changed.connect(self._prepare_caution)
        self._slides.result_changed.connect(self.draw)
        workspace.catalogue.classes_changed.connect(self.draw)

    @property
    def shown_class(self) -> str | None:
        """The class whose probability is shown, or `layers.ATTENTION`; None for the leading class."""
        result = self._slides.active.result if self._slides.active else None
        if result and self._class == layers.ATTENTION:
            return None if result.attention is None else self._class
        return self._class if result and self._class in result.classes else None

    def _prepare_caution(self) -> None:
        if self._models.model and self._slides.active:
            prepare_letters(self._viewer, self._models.model.card.caution + ESTIMATE_LABEL)

    def show_class(self, name: str | None) -> None:
        self._class = name
        self._overlays.set_visible(layers.MAP, True)
        self.draw()
        self.changed.emit()

    def reveal(self) -> None:
        """As an analysis starts. napari is slow to make a layer, and slower once every core is busy."""
        if (state := self._slides.active) and not self._overlays.get(layers.MAP):
            place = layers.placed((0, 0), (1, 1), layers.display_mpp(state.slide))
            self._overlays.show(layers.rgba_layer(np.zeros((1, 1, 4), np.uint8), layers.MAP, place))
        if not self._overlays.is_visible(layers.GRADCAM):  # It would be taken for heat.
            self._overlays.set_visible(layers.MAP, True)
        self.draw()

    def draw(self) -> None:
        state, result = self._slides.active, self._slides.shown_diagnosis
        colours, shown = self._models.colours(), self.shown_class
        if result is None or self._drawn_for != (state, result.grid):
            self._overlays.blank(layers.MAP)  # At once: one slide's colours must never lie on another.
        if state is None or result is None:
            self._drawn = self._drawn_for = None
            self._drawing.cancel()
            return
        if self._drawn == (result, colours, shown) and self._overlays.get(layers.MAP):
            return
        self._drawn, self._drawn_for = (result, colours, shown), (state, result.grid)
        mpp = layers.display_mpp(state.slide)
        self._drawing.start(lambda run: layers.map_layer(result, colours, mpp, shown), self._overlays.show)


class DroppedResults:
    """A result that is dropped on the window goes to its slide, whichever of the two comes first."""

    def __init__(self, workspace: Workspace, viewer: Any, analysing: Analysing) -> None:
        self._viewer, self._analysing, self._queue = viewer, analysing, workspace.jobs.queue
        viewer.layers.events.inserted.connect(self._on_inserted)
        workspace.slides.opened.connect(self._on_opened)

    def _on_inserted(self, event: Any) -> None:
        if layers.RESULT in event.value.metadata:
            self._queue.defer(partial(self._adopt, event.value))

    def _on_opened(self, state: SlideState) -> None:
        for layer in self._viewer.layers:
            if layers.RESULT in layer.metadata:
                self._queue.defer(partial(self._adopt, layer))

    def _adopt(self, layer: Any) -> None:
        if layer in self._viewer.layers and self._analysing.adopt(layer.metadata[layers.RESULT]):
            self._viewer.layers.remove(layer)
