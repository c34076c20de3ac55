"""Thin outlines round the tiles that were excluded for their quality, when the user asks for them."""

from napari_lymphoma.models.calibration import EXCLUDED
from napari_lymphoma.slides.grid import merged
from napari_lymphoma.viewer.canvas import layers
from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.state.jobs import Run
from napari_lymphoma.viewer.state.workspace import Workspace

COLOUR = "#000000"
SCREEN_PIXELS = 1.5


class Exclusions:
    def __init__(self, workspace: Workspace, canvas: Canvas) -> None:
        self._slides, self._drawing = workspace.slides, workspace.jobs.task()
        self._overlays, self._viewer = canvas.overlays, canvas.viewer
        self.shown = False
        self._slides.result_changed.connect(self._draw)
        canvas.camera.moved.connect(self._keep_thin)

    def show(self, shown: bool) -> None:
        self.shown = shown
        self._draw()

    def _draw(self) -> None:
        state = self._slides.active
        if not (self.shown and state and state.result and (state.result.calls == EXCLUDED).any()):
            self._drawing.cancel()
            self._overlays.remove(layers.EXCLUDED)
            return
        result, mpp = state.result, layers.display_mpp(state.slide)

        def work(run: Run) -> layers.LayerData:
            area = merged(result.boxes[result.calls == EXCLUDED])
            return layers.outline_layer(area, layers.EXCLUDED, COLOUR, mpp)

        def done(outlines: layers.LayerData) -> None:
            self._overlays.show(outlines)
            self._keep_thin()

        self._drawing.start(work, done)

    def _keep_thin(self) -> None:
        """napari measures a line in the slide's pixels, so it would vanish at low power."""
        if layer := self._overlays.get(layers.EXCLUDED):
            width = SCREEN_PIXELS / (self._viewer.scene.camera.zoom * layer.scale[-1])
            if not 0.8 < layer.edge_width / width < 1.25:  # Each change builds the lines again.
                layer.edge_width = width
