"""The Tissue map layer."""

import cv2
import numpy as np

from napari_lymphoma.analysis.pictures import tissue_overlay
from napari_lymphoma.analysis.tissue_map.picture import FILL, overlay_picture
from napari_lymphoma.analysis.tissue_map.result import TissueMap
from napari_lymphoma.slides.source import Box
from napari_lymphoma.viewer.canvas import layers
from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.canvas.view_layer import Subject, ViewLayer
from napari_lymphoma.viewer.retrain.tissue.mapping import Mapping
from napari_lymphoma.viewer.state.workspace import Workspace

BLACK, WHITE = (0, 0, 0, 255), (255, 255, 255, 255)


def _draw_ring(picture: np.ndarray, box: Box, ring: Box) -> None:
    per_pixel = box.width / picture.shape[1]
    x, y = ring.x + ring.width / 2 - box.x, ring.y + ring.height / 2 - box.y
    centre, radius = (round(x / per_pixel), round(y / per_pixel)), round(ring.width / 2 / per_pixel)
    for colour, width in ((BLACK, 5), (WHITE, 3)):
        cv2.circle(picture, centre, max(radius, 8), colour, width)


class TissueLayer:
    def __init__(self, workspace: Workspace, canvas: Canvas, mapping: Mapping) -> None:
        self._slides, self._catalogue, self._mapping = workspace.slides, workspace.catalogue, mapping
        self._overlays, self._purpose = canvas.overlays, workspace.purpose
        self.fill = FILL
        self._ring: Box | None = None
        self._layer = ViewLayer(workspace, canvas, layers.TISSUE_MAP, self._subject)
        mapping.changed.connect(self.draw)
        self._catalogue.maps_changed.connect(self.draw)
        self._slides.active_changed.connect(self._forget_ring)
        workspace.labelling.changed.connect(self._take_ring_away)
        workspace.purpose.changed.connect(self._on_purpose)

    def _on_purpose(self) -> None:
        if self._purpose.is_mapping:
            self.reveal()

    def _forget_ring(self) -> None:
        self._ring = None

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

    def _subject(self) -> Subject | None:
        found, state = self._mapping.shown, self._slides.active
        if not (found and state and found.about.identity == state.identity):
            return None
        colours, fill, ring = self._catalogue.map_classes, self.fill, self._ring

        def paint(box: Box, size: tuple[int, int]) -> np.ndarray:
            picture = overlay_picture(found, box, size, colours, fill)
            if ring:
                _draw_ring(picture, box, ring)
            return picture

        # By its cells, since the same map comes again with its score.
        key = id(found.found), found.about.smallest_um, colours, fill, ring
        return Subject(key, paint, tissue_overlay(found, colours, fill), found)

    def draw(self) -> None:
        self._layer.draw()

    @property
    def drawn(self) -> TissueMap | None:
        """The map that the layer last had."""
        return self._layer.drawn and self._layer.drawn.source
