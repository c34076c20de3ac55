"""The cautions that go with the colours on screen, written on the canvas so that a screenshot has them."""

import textwrap
from typing import TYPE_CHECKING, Any

from napari_lymphoma.viewer import layers

if TYPE_CHECKING:
    from napari_lymphoma.viewer.state.session import Session

LINE = 72
STYLE = {"box": True, "position": "top_left", "font_size": 9}


class CanvasCautions:
    def __init__(self, session: "Session") -> None:
        self._session, self._written = session, ""
        session.result_changed.connect(self._write)
        session.viewer.layers.events.inserted.connect(self._on_inserted)
        session.viewer.layers.events.removed.connect(self._write)

    def _on_inserted(self, event: Any) -> None:
        if {layers.ROLE, layers.CAUTIONS} & set(event.value.metadata):
            event.value.events.visible.connect(self._write)
            self._write()

    def _cautions(self, layer: Any) -> list[str]:
        role, document = layer.metadata.get(layers.ROLE, ""), self._session.active
        if not role.startswith((layers.SUBTYPE, "P(", layers.GRADCAM)):
            return list(layer.metadata.get(layers.CAUTIONS, ()))  # A dropped result brings its own.
        result = document.result if document else None
        return result.cautions if result and (result.is_judged | result.is_guessed).any() else []

    def _write(self) -> None:
        viewer = self._session.viewer
        found = (line for layer in viewer.layers if layer.visible for line in self._cautions(layer))
        text = "\n".join(textwrap.fill(line, LINE) for line in dict.fromkeys(found) if line)
        if text != self._written:  # The overlay is shared with other plugins, so it is otherwise left alone.
            self._written, overlay = text, viewer.canvas.overlays.text
            overlay.update({"text": text, "visible": bool(text), **STYLE})
