"""The Tissue map layer. It is drawn afresh for each view, so outlines are sharp at any magnification."""

import cv2
import numpy as np
from qtpy.QtCore import QTimer

from napari_lymphoma.analysis.pictures import tissue_overlay
from napari_lymphoma.analysis.tissue_map.picture import FILL, overlay_picture
from napari_lymphoma.analysis.tissue_map.result import TissueMap
from napari_lymphoma.slides.source import Box
from napari_lymphoma.viewer.canvas import layers
from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.retrain.tissue.mapping import Mapping
from napari_lymphoma.viewer.state.workspace import Workspace

SETTLE_MS = 60
BEYOND_THE_VIEW = 0.3
"""On each side, so that a short pan does not run off the picture."""
MOST_PIXELS = 4_000_000
BLACK, WHITE = (0, 0, 0, 255), (255, 255, 255, 255)


def _around(view: Box, bounds: Box) -> Box:
    margin_x, margin_y = (round(BEYOND_THE_VIEW * side) for side in view[2:])
    wide = Box(
        view.x - margin_x - bounds.x,
        view.y - margin_y - bounds.y,
        view.width + 2 * margin_x,
        view.height + 2 * margin_y,
    )
    x, y, width, height = wide.clipped(bounds.width, bounds.height)
    return Box(x + bounds.x, y + bounds.y, width, height)


def _draw_ring(picture: np.ndarray, box: Box, ring: Box) -> None:
    per_pixel = box.width / picture.shape[1]
    x, y = ring.x + ring.width / 2 - box.x, ring.y + ring.height / 2 - box.y
    centre, radius = (round(x / per_pixel), round(y / per_pixel)), round(ring.width / 2 / per_pixel)
    for colour, width in ((BLACK, 5), (WHITE, 3)):
        cv2.circle(picture, centre, max(radius, 8), colour, width)


class TissueLayer:
    def __init__(self, workspace: Workspace, canvas: Canvas, mapping: Mapping) -> None:
        self._slides, self._catalogue, self._mapping = workspace.slides, workspace.catalogue, mapping
        self._overlays, self._camera = canvas.overlays, canvas.camera
        self._purpose, self._drawing = workspace.purpose, workspace.jobs.task()
        self.fill = FILL
        self._ring: Box | None = None
        self._wanted: object = None
        self.drawn: TissueMap | None = None
        """The map that the layer last had."""
        self._is_behind = False
        self._timer = QTimer(singleShot=True, interval=SETTLE_MS)
        self._timer.timeout.connect(self.draw)
        mapping.changed.connect(self.draw)
        self._catalogue.maps_changed.connect(self.draw)
        self._camera.moved.connect(self._later)
        self._slides.active_changed.connect(self._take_away)
        workspace.labelling.changed.connect(self._take_ring_away)
        workspace.purpose.changed.connect(self._on_purpose)

    def _on_purpose(self) -> None:
        if self._purpose.is_mapping:
            self.reveal()

    def _later(self) -> None:
        if self._mapping.shown and not self._timer.isActive():  # So that it keeps up during a long drag.
            self._timer.start()

    def _take_away(self) -> None:
        self._drawing.cancel()
        self._wanted = self._ring = None
        self._overlays.blank(layers.TISSUE_MAP)
        self._timer.start()

    def _take_ring_away(self) -> None:
        self.point_at(None)

    def point_at(self, box: Box | None) -> None:
        self._ring = box
        self.draw()

    def set_fill(self, opacity: float) -> None:
        self.fill = opacity
        self.reveal()

    def reveal(self, shown: bool = True) -> None:
        self.draw()  # She may have deleted its layer.
        self._overlays.set_visible(layers.TISSUE_MAP, shown)

    def _found(self) -> TissueMap | None:
        found, state = self._mapping.shown, self._slides.active
        return found if found and state and found.about.identity == state.identity else None

    def draw(self) -> None:
        found, state, view = self._found(), self._slides.active, self._camera.view
        if not (found and state and view):
            self._drawing.cancel()
            self._wanted = None
            self._overlays.blank(layers.TISSUE_MAP)
            return
        box = _around(view, state.slide.bounds)
        colours, fill, ring = self._catalogue.map_classes, self.fill, self._ring
        per_pixel = max(self._camera.screen_pixel, np.sqrt(box.width * box.height / MOST_PIXELS))
        width, height = (max(1, round(side / per_pixel)) for side in box[2:])
        wanted = found.about.smallest_um, box, width, colours, fill, ring
        # By its cells, since the same map comes again with its score.
        is_drawn = self.drawn and self.drawn.found is found.found and wanted == self._wanted
        if not (box.width and box.height) or (is_drawn and self._overlays.get(layers.TISSUE_MAP)):
            return
        if self._drawing.running:  # To start again at every move would show nothing until she stops.
            self._is_behind = True
            return
        self._wanted = wanted
        place = layers.placed(
            box[:2], (box.width / width, box.height / height), layers.display_mpp(state.slide)
        )
        place["metadata"] = {layers.OVERLAY: tissue_overlay(found, colours, fill)}

        def work(run: object) -> np.ndarray:
            picture = overlay_picture(found, box, (width, height), colours, fill)
            if ring:
                _draw_ring(picture, box, ring)
            return picture

        def done(picture: np.ndarray) -> None:
            self._overlays.show(layers.rgba_layer(picture, layers.TISSUE_MAP, place))
            self.drawn = found
            if self._is_behind:
                self._is_behind = False
                self.draw()

        self._drawing.start(work, done)
