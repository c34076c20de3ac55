"""Thin outlines round the tiles that were excluded for their quality, when the user asks for them."""

from typing import TYPE_CHECKING

from napari_lymphoma.models.calibration import EXCLUDED
from napari_lymphoma.slides.grid import merged
from napari_lymphoma.viewer import layers
from napari_lymphoma.viewer.state.tasks import Run

if TYPE_CHECKING:
    from napari_lymphoma.viewer.state.session import Session

COLOUR = "#000000"
SCREEN_PIXELS = 1.5


class Exclusions:
    def __init__(self, session: "Session") -> None:
        self._session, self._drawing = session, session.task()
        self.shown = False
        session.result_changed.connect(self._draw)
        session.view_changed.connect(self._keep_thin)

    def show(self, shown: bool) -> None:
        self.shown = shown
        self._draw()

    def _draw(self) -> None:
        overlays, document = self._session.overlays, self._session.active
        if not (self.shown and document and document.result and (document.result.calls == EXCLUDED).any()):
            self._drawing.cancel()
            overlays.remove(layers.EXCLUDED)
            return
        result, mpp = document.result, document.mpp

        def work(run: Run) -> layers.LayerData:
            area = merged(result.boxes[result.calls == EXCLUDED])
            return layers.outline_layer(area, layers.EXCLUDED, COLOUR, mpp)

        def done(outlines: layers.LayerData) -> None:
            overlays.show(outlines)
            self._keep_thin()

        self._drawing.start(work, done)

    def _keep_thin(self) -> None:
        """napari measures a line in the slide's pixels, so it would vanish at low power."""
        if layer := self._session.overlays.get(layers.EXCLUDED):
            width = SCREEN_PIXELS / (self._session.viewer.scene.camera.zoom * layer.scale[-1])
            if not 0.8 < layer.edge_width / width < 1.25:  # Each change builds the lines again.
                layer.edge_width = width
