"""Thin outlines round the tiles that were excluded for their quality, when the user asks for them."""

from napari_lymphoma.models.calibration import EXCLUDED
from napari_lymphoma.slides.grid import merged
from napari_lymphoma.viewer.canvas import layers
from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.state.jobs import Run
from napari_lymphoma.viewer.state.workspace import Workspace

COLOUR = "#000000"


class Exclusions:
    def __init__(self, workspace: Workspace, canvas: Canvas) -> None:
        self._slides, self._drawing = workspace.slides, workspace.jobs.task()
        self._overlays = canvas.overlays
        self.shown = False
        self._slides.result_changed.connect(self._draw)

    def show(self, shown: bool) -> None:
        self.shown = shown
        self._draw()

    def _draw(self) -> None:
        state, result = self._slides.active, self._slides.shown_diagnosis
        if not (self.shown and state and result and (result.calls == EXCLUDED).any()):
            self._drawing.cancel()
            self._overlays.remove(layers.EXCLUDED)
            return
        mpp = layers.display_mpp(state.slide)

        def work(run: Run) -> layers.LayerData:
            area = merged(result.boxes[result.calls == EXCLUDED])
            return layers.outline_layer(area, layers.EXCLUDED, COLOUR, mpp)

        self._drawing.start(work, self._overlays.show)
