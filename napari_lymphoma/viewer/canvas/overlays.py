"""One set of overlay layers, which always shows the active slide."""

from typing import Any

import numpy as np
from napari.layers import Image, Layer
from psygnal import Signal

from napari_lymphoma.analysis.pictures import Overlay
from napari_lymphoma.viewer.canvas.layers import CAUTIONS, OVERLAY, ROLE, ROLES, WINDOW, LayerData
from napari_lymphoma.viewer.canvas.pinning import Pins
from napari_lymphoma.viewer.canvas.qt_window import keeping_selection
from napari_lymphoma.viewer.state.stage import Stage


def _draw_now(layer: Any) -> None:
    """Set to render asynchronously, napari would meanwhile show the old pixels at the new place."""
    if isinstance(layer, Image) and layer.visible and not layer.loaded:
        layer.set_view_slice()
        layer.events.set_data()


class Overlays:
    """Known as objects, since the user can rename a layer, and a duplicate has the same metadata."""

    visibility_changed = Signal()
    removed = Signal(str)

    def __init__(self, viewer: Any, pins: Pins, stage: Stage) -> None:
        self._viewer, self._pins, self._stage = viewer, pins, stage
        self._layers: dict[str, Any] = {}
        self._hidden: list[Any] = []
        self._slide = ""
        self.aside: tuple[str, ...] = ()
        """The roles that are making way for another."""
        self._to_come_back: list[Any] = []
        viewer.layers.events.removed.connect(self._on_removed)

    def get(self, role: str) -> Any:
        return self._layers.get(role)

    def is_visible(self, role: str) -> bool:
        return role in self._layers and self._layers[role].visible

    def _on_removed(self, event: Any) -> None:
        for role in [role for role, layer in self._layers.items() if layer is event.value]:
            del self._layers[role]
            self.removed.emit(role)
            self.visibility_changed.emit()

    def _insert(self, layer_data: LayerData) -> Any:
        data, options, kind = layer_data
        role, stack = options["name"], self._viewer.layers
        marks = {"metadata": {ROLE: role, WINDOW: id(self._viewer)}}
        layer = Layer.create(data, options | marks, kind)
        above = [self._layers[other] for other in ROLES[ROLES.index(role) :] if other in self._layers]
        self._layers[role] = layer
        with keeping_selection(self._viewer):  # So that the tool in the user's hand stays there.
            stack.insert(min(map(stack.index, above), default=len(stack)), layer)
        if role in self.aside:
            self._to_come_back.append(layer)
            layer.visible = False
        layer.events.visible.connect(self._on_visible)
        self.visibility_changed.emit()
        return layer

    def _on_visible(self) -> None:
        self.visibility_changed.emit()

    def show(self, layer_data: LayerData) -> Any:
        """Add the layer, or refill it and leave the user's visibility and opacity alone."""
        data, options, _ = layer_data
        if (layer := self.get(options["name"])) is None:
            layer = self._insert(layer_data)
        else:
            layer.data = data
        layer.metadata.update(options.get("metadata", {}))
        self._pins.pin(layer, options)
        _draw_now(layer)
        return layer

    def place(self, role: str, place: dict[str, Any]) -> None:
        self._pins.pin(self._layers[role], place)

    def blank(self, role: str) -> None:
        """Empty an RGBA overlay. Removing a layer is slow, since napari collects garbage each time."""
        if layer := self.get(role):
            layer.metadata.pop(OVERLAY, None)
        if layer and layer.data.any():
            layer.data = np.zeros((1, 1, 4), np.uint8)
            _draw_now(layer)

    def remove(self, *roles: str) -> None:
        if unwanted := [self._layers[role] for role in roles if role in self._layers]:
            with self._viewer.layers.batched_update():
                for layer in unwanted:
                    self._viewer.layers.remove(layer)

    def keep_above(self, layer: Any) -> None:
        stack = self._viewer.layers
        lowest = min(map(stack.index, self._layers.values()), default=len(stack))
        if stack.index(layer) > lowest:
            stack.move(stack.index(layer), lowest)

    def hide_copies(self) -> None:
        """A duplicate of an overlay does not follow the slide, and must not lie on the next."""
        for layer in self._viewer.layers:
            if ROLE in layer.metadata and layer not in self._layers.values():
                layer.visible = False

    def hide_dropped(self, slide: str) -> None:
        """Nor must a dropped table or map, once the slide that it was laid on gives way to this one."""
        is_another, self._slide = self._slide not in ("", slide), slide
        for layer in self._viewer.layers if is_another else ():
            if CAUTIONS in layer.metadata:
                layer.visible = False

    def set_visible(self, role: str, visible: bool) -> None:
        if layer := self.get(role):
            layer.visible = visible

    def set_aside(self, roles: tuple[str, ...]) -> None:
        """Hide these, in place of any before, which come back as they were."""
        if roles == self.aside:
            return
        coming, self.aside = self._to_come_back, ()
        going = [
            layer for role in roles if (layer := self.get(role)) and (layer.visible or layer in self._hidden)
        ]
        self._to_come_back, self._hidden = going, [layer for layer in self._hidden if layer not in going]
        for layer in going:
            layer.visible = False
        if self._stage.is_bare:  # They come back with the others.
            self._hidden += coming
        for layer in () if self._stage.is_bare else coming:
            layer.visible = True
        self.aside = roles

    def toggle(self) -> None:
        """Hide every overlay, or bring back those that were hidden."""
        own = [layer for role, layer in self._layers.items() if role not in self.aside]
        hidden = [layer for layer in self._hidden if layer in own]
        visible = [layer for layer in own if layer.visible]
        # An overlay that has appeared since, such as a selection, does not turn the key round.
        show = not any(layer.visible for layer in hidden or own) if own else self._stage.is_bare
        for layer in (hidden or own) if show else visible:
            layer.visible = show
        self._hidden = [] if show else visible
        self._stage.set_bare(not show)

    def in_figures(self) -> list[Overlay]:
        """Those that are visible and that a figure can draw, from the bottom up."""
        own = (layer for layer in self._viewer.layers if layer in self._layers.values() and layer.visible)
        return [
            layer.metadata[OVERLAY]._replace(opacity=layer.opacity)
            for layer in own
            if OVERLAY in layer.metadata
        ]
