"""The part of the slide that the user means: what she sees, or what she has drawn."""

from typing import TYPE_CHECKING, Any

import shapely
from napari.layers import Shapes

from napari_lymphoma.viewer import layers

if TYPE_CHECKING:
    from napari_lymphoma.viewer.state.session import Session

VIEW, DRAWN = "Current view", "Drawn regions"


def in_view(session: "Session") -> shapely.Geometry:
    x, y, width, height = session.view or (0, 0, 0, 0)
    return shapely.box(x, y, x + width, y + height)


def drawn(session: "Session") -> shapely.Geometry:
    """Every visible shape but the labels', in the active slide's pixels."""
    document, areas = session.active, []
    for layer in session.viewer.layers:
        is_labels = layer.metadata.get(layers.ROLE) == layers.DRAWN
        if document and isinstance(layer, Shapes) and layer.visible and not is_labels:
            for points, kind in zip(layer.data, layer.shape_type, strict=True):
                pixels = document.to_pixels([layer.data_to_world(point) for point in points])
                areas.append(layers.area_of(pixels[:, ::-1], kind))
    return shapely.union_all(areas)


def start_drawing(session: "Session") -> Any:
    """Put the lasso in the user's hand, and return its layer if a slide is open."""
    if session.active is None:
        return None
    empty = layers.shapes_layer([], layers.REGIONS, None, session.active.mpp)
    layer = session.overlays.get(layers.REGIONS) or session.overlays.show(empty)
    session.viewer.layers.selection.active, layer.mode = layer, "add_polygon_lasso"
    return layer
