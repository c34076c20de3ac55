"""Layers that stay where they were put.

Labels are stored in the slide's pixels. If napari's transform tool, or a script, could move the slide
or an overlay on its own, what is drawn next would be stored on other tissue. Only all of them
together can be turned.
"""

from typing import Any

import numpy as np

from napari_lymphoma.slides.field import Turn
from napari_lymphoma.viewer.state.messages import Messages
from napari_lymphoma.viewer.state.workers import post

STRAIGHT = {"rotate": np.eye(2), "shear": np.zeros(1)}
TRANSFORMS = ("scale", "translate", "affine", *STRAIGHT)
TURN = "lymphoma_turn"
"""In the metadata of a turned layer, which a duplicate inherits along with the turn."""
PINNED = (
    "A layer cannot be moved by itself: labels would land on other tissue. "
    "To turn them all together, use the Microscope dock."
)


def _affine(turn: Turn, ndim: int) -> np.ndarray:
    """As napari wants it: for a layer's last two dimensions, y first."""
    affine = np.eye(ndim + 1)
    affine[-3:-1, -3:-1] = turn.matrix[::-1, ::-1]
    return affine


class Pins:
    def __init__(self, viewer: Any, messages: Messages) -> None:
        self._viewer, self._messages, self._is_placing = viewer, messages, False
        self._places: dict[Any, dict[str, Any]] = {}
        self.turn = Turn()
        viewer.layers.events.removed.connect(self._release)
        viewer.layers.events.inserted.connect(self._on_inserted)

    def set_turn(self, turn: Turn) -> None:
        """Of every layer in the window, the user's own included."""
        if turn != self.turn:
            self.turn = turn
            for layer in self._viewer.layers:
                self._turn_layer(layer)

    def _on_inserted(self, event: Any) -> None:
        self._turn_layer(event.value)

    def _turn_layer(self, layer: Any) -> None:
        if (before := layer.metadata.pop(TURN, Turn())) != self.turn:
            change = _affine(self.turn, layer.ndim) @ _affine(before, layer.ndim).T
            self._is_placing = True
            try:
                layer.affine = change @ layer.affine.affine_matrix
            finally:
                self._is_placing = False
        if self.turn != Turn():
            layer.metadata[TURN] = self.turn

    def pin(self, layer: Any, place: dict[str, Any]) -> None:
        """Put the layer at this scale and translation, and keep it there."""
        if layer not in self._places:
            for name in TRANSFORMS:
                getattr(layer.events, name).connect(self._on_moved)
            layer.events.mode.connect(self._on_mode)
        self._places[layer] = STRAIGHT | {name: place[name] for name in ("scale", "translate")}
        if layer.mode == "transform":
            layer.mode = "pan_zoom"
        self._withdraw_hint(layer)
        self._turn_layer(layer)
        self._put_back(layer)

    def _withdraw_hint(self, layer: Any) -> None:
        """napari would offer the transform tool in its status bar."""
        if "transform" in layer.help:
            layer.help = ""
            if self._viewer.layers.selection.active is layer:
                self._viewer.help = ""

    def _release(self, event: Any) -> None:
        self._places.pop(event.value, None)

    def _put_back(self, layer: Any) -> bool:
        """Returns whether it had moved."""
        moved, self._is_placing = False, True
        try:
            # The turn first: napari works a scale out of the same matrix.
            for name, value in ({"affine": _affine(self.turn, 2)} | self._places[layer]).items():
                now = layer.affine.affine_matrix if name == "affine" else getattr(layer, name)
                if not np.allclose(now, value, rtol=1e-9, atol=1e-9):
                    setattr(layer, name, value)
                    moved = True
        finally:
            self._is_placing = False
        return moved

    def _on_moved(self, event: Any) -> None:
        if not self._is_placing and event.source in self._places and self._put_back(event.source):
            post(event.source.events.affine)  # So that the canvas, which may hear of this last, follows.
            self._messages.tell(PINNED)

    def _on_mode(self, event: Any) -> None:
        layer = event.source
        post(self._withdraw_hint, layer)
        if layer in self._places and layer.mode == "transform":
            post(setattr, layer, "mode", "pan_zoom")  # Later, so that napari's buttons follow.
            self._messages.tell(PINNED)
