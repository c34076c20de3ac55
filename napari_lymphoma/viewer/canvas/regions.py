"""The part of the slide that the user means: what she sees, or what she has drawn."""

from typing import Any

import shapely
from napari.layers import Shapes

from napari_lymphoma.viewer.canvas import layers
from napari_lymphoma.viewer.canvas.camera import Camera
from napari_lymphoma.viewer.canvas.overlays import Overlays
from napari_lymphoma.viewer.state.slides import OpenSlides

WHOLE, VIEW, DRAWN, WITHIN = "Whole slide", "Current view", "Drawn regions", "Tissue-map classes"


class Regions:
    def __init__(self, viewer: Any, slides: OpenSlides, overlays: Overlays, camera: Camera) -> None:
        self._viewer, self._slides, self._overlays, self._camera = viewer, slides, overlays, camera
        slides.active_changed.connect(self._clear)
        slides.scale_changed.connect(self._clear)

    def _clear(self) -> None:
        self._overlays.remove(layers.REGIONS)

    def in_view(self) -> shapely.Geometry:
        return self._camera.field.footprint if self._camera.field else shapely.Polygon()

    def drawn(self) -> shapely.Geometry:
        """Every visible shape but the labels', in the active slide's pixels."""
        state, areas = self._slides.active, []
        for layer in self._viewer.layers:
            is_labels = layer is self._overlays.get(layers.LABELS)
            if state and isinstance(layer, Shapes) and layer.visible and not is_labels:
                for points, kind in zip(layer.data, layer.shape_type, strict=True):
                    pixels = self._camera.to_pixels([layer.data_to_world(point) for point in points])
                    areas.append(layers.area_of(pixels[:, ::-1], kind))
        return shapely.union_all(areas)

    def start_drawing(self) -> Any:
        """Put the lasso in the user's hand, and return its layer if a slide is open."""
        if self._slides.active is None:
            return None
        empty = layers.shapes_layer([], layers.REGIONS, layers.display_mpp(self._slides.active.slide))
        layer = self._overlays.get(layers.REGIONS) or self._overlays.show(empty)
        layer.visible = True
        self._viewer.layers.selection.active, layer.mode = layer, "add_polygon_lasso"
        return layer
