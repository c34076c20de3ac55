"""One set of overlay layers, which always shows the active slide."""

from typing import Any

import numpy as np
from napari.layers import Layer

from napari_lymphoma.viewer import layers
from napari_lymphoma.viewer.layers import ROLE, SESSION, LayerData

STACK = (
    layers.TISSUE,
    layers.SUBTYPE,
    "P(",
    layers.GRADCAM,
    layers.EXCLUDED,
    layers.PAINTED,
    layers.DRAWN,
    layers.REGIONS,
    layers.SELECTION,
)


def _height(layer: Any) -> int:
    return next(n for n, role in enumerate(STACK) if layer.metadata[ROLE].startswith(role))


class Overlays:
    def __init__(self, viewer: Any, session: object) -> None:
        self._viewer, self._session = viewer, session
        self._hidden: list[Any] = []

    def all(self) -> list[Any]:
        return [layer for layer in self._viewer.layers if ROLE in layer.metadata]

    def get(self, role: str) -> Any:
        return next((layer for layer in self.all() if layer.metadata[ROLE] == role), None)

    def show(self, layer_data: LayerData) -> Any:
        """Add the layer, or update it and leave the user's visibility and opacity alone."""
        data, options, kind = layer_data
        layer = self.get(options["name"])
        if layer is None:
            marks = {"metadata": {ROLE: options["name"], SESSION: self._session}}
            layer, selected = Layer.create(data, options | marks, kind), list(self._viewer.layers.selection)
            above = [other for other in self.all() if _height(other) > _height(layer)]
            self._viewer.layers.insert(
                self._viewer.layers.index(above[0]) if above else len(self._viewer.layers), layer
            )
            self._viewer.layers.selection = selected  # So that the tool in the user's hand stays there.
            return layer
        layer.data = data
        for name in ("scale", "translate"):
            if not np.allclose(getattr(layer, name), options[name]):
                setattr(layer, name, options[name])
        if kind == "labels" or (
            "colormap" in options and layer.metadata.get("colormap") != options["colormap"].name
        ):
            layer.colormap, layer.metadata["colormap"] = options["colormap"], options["colormap"].name
        return layer

    def remove(self, *roles: str) -> None:
        """Slow, since napari collects garbage each time: prefer refilling a layer to replacing it."""
        if unwanted := [layer for layer in self.all() if layer.metadata[ROLE] in roles]:
            with self._viewer.layers.batched_update():
                for layer in unwanted:
                    self._viewer.layers.remove(layer)

    def keep_above(self, layer: Any) -> None:
        stack = self._viewer.layers
        if (overlays := self.all()) and stack.index(layer) > stack.index(overlays[0]):
            stack.move(stack.index(layer), stack.index(overlays[0]))

    def set_visible(self, role: str, visible: bool) -> None:
        if layer := self.get(role):
            layer.visible = visible

    def toggle(self) -> None:
        """Hide every overlay, or bring back those that were hidden."""
        visible = [layer for layer in self.all() if layer.visible]
        for layer in visible or self._hidden:
            layer.visible = not visible
        self._hidden = visible
