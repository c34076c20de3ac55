"""The cautions that go with the colours on screen, written on the canvas so that a screenshot has them."""

import textwrap
from typing import Any

from napari_lymphoma.viewer.canvas import layers
from napari_lymphoma.viewer.canvas.overlays import Overlays
from napari_lymphoma.viewer.state.slides import OpenSlides

LONGEST_LINE, SHORTEST_LINE, LETTER_PIXELS = 72, 24, 8.3
OVERVIEW_ROOM = 220
"""Screen pixels, at the right."""
STYLE = {"box": True, "position": "top_left", "font_size": 9}


class Cautions:
    def __init__(self, viewer: Any, slides: OpenSlides, overlays: Overlays) -> None:
        self._viewer, self._slides, self._overlays = viewer, slides, overlays
        self._written = ""
        slides.result_changed.connect(self._write)
        overlays.visibility_changed.connect(self._write)
        viewer.layers.events.inserted.connect(self._on_inserted)
        viewer.layers.events.removed.connect(self._write)
        viewer.canvas.events.size.connect(self._write)

    def _on_inserted(self, event: Any) -> None:
        if layers.CAUTIONS in event.value.metadata:
            event.value.events.visible.connect(self._write)
            self._write()

    def _lines(self) -> list[str]:
        result = self._slides.shown_diagnosis
        is_shown = any(map(self._overlays.is_visible, (layers.MAP, layers.GRADCAM)))
        own = result.cautions if is_shown and result and (result.is_judged | result.is_guessed).any() else []
        visible = (layer for layer in self._viewer.layers if layer.visible)
        dropped = [line for layer in visible for line in layer.metadata.get(layers.CAUTIONS, ())]
        return list(filter(None, dict.fromkeys(own + dropped)))

    def _write(self) -> None:
        letters = (self._viewer.canvas.size[1] - OVERVIEW_ROOM) / LETTER_PIXELS
        width = int(min(max(letters, SHORTEST_LINE), LONGEST_LINE))
        text = "\n".join(textwrap.fill(line, width) for line in self._lines())
        if text != self._written:  # The overlay is shared with other plugins, so it is otherwise left alone.
            self._written, overlay = text, self._viewer.canvas.overlays.text
            overlay.update({"text": text, "visible": bool(text), **STYLE})
