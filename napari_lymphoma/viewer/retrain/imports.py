"""A dropped annotation file. It is only shown, until the user takes it as labels."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import shapely
from psygnal import Signal
from shapely import affinity

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.project.label_edits import replaced_area
from napari_lymphoma.slides.annotations import Annotation
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.viewer.canvas import layers
from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.state.slides import SlideState
from napari_lymphoma.viewer.state.workspace import Workspace

PREVIEW = "{} is only shown. To make labels of it, press Use as labels in Retrain."


def _origin(dropped: layers.Dropped, slide: Slide) -> tuple[int, ...]:
    return slide.bounds[:2] if dropped.counts_from_bounds else (0, 0)


def _as_labels(name: str, dropped: layers.Dropped, slide: Slide) -> list[Annotation]:
    origin, canvas = _origin(dropped, slide), shapely.box(0, 0, *slide.size)
    found = [replace(a, geometry=affinity.translate(a.geometry, *origin)) for a in dropped.drawn]
    if not all(canvas.intersects(a.geometry) for a in found):
        raise LymphomaError(f"{name} reaches outside {slide.name}, so it was not taken as labels.")
    return found


class Imports:
    changed = Signal()

    def __init__(self, workspace: Workspace, canvas: Canvas) -> None:
        self._slides, self._labelling, self._queue = (
            workspace.slides,
            workspace.labelling,
            workspace.jobs.queue,
        )
        self._messages, self._stack, self._pins = workspace.messages, canvas.viewer.layers, canvas.pins
        self._shown_on: dict[Any, SlideState] = {}
        self._stack.events.inserted.connect(self._on_layer)
        self._stack.events.removed.connect(self._on_layer)
        self._slides.active_changed.connect(self._place)
        self._slides.scale_changed.connect(self._place)

    def _dropped(self) -> list[Any]:
        return [layer for layer in self._stack if layers.ANNOTATIONS in layer.metadata]

    @property
    def waiting(self) -> Any:
        """The latest file that could become labels."""
        return next((each for each in self._dropped()[::-1] if each.metadata[layers.ANNOTATIONS].drawn), None)

    def _on_layer(self, event: Any) -> None:
        layer = event.value
        if layers.ANNOTATIONS in layer.metadata:
            self._shown_on.pop(layer, None)
            self._queue.defer(self._place)  # After a slide that was dropped with it.
            if event.type == "inserted" and layer is self.waiting:
                self._messages.tell(PREVIEW.format(layer.name))

    def _place(self) -> None:
        """A file has no scale of its own, so it lies on the active slide, whichever came first."""
        if state := self._slides.active:
            for layer in self._dropped():
                dropped, mpp = layer.metadata[layers.ANNOTATIONS], layers.display_mpp(state.slide)
                self._pins.pin(layer, layers.placed_outlines(mpp, _origin(dropped, state.slide)))
                if not dropped.drawn:  # A model's regions must not be read as another slide's.
                    layer.visible = self._shown_on.setdefault(layer, state) is state
        self.changed.emit()

    def discard(self) -> None:
        if layer := self.waiting:
            self._stack.remove(layer)
            self._messages.tell("")

    def adopt(self, agrees: Callable[[list[str]], bool]) -> None:
        """If it would replace labels, `agrees` is first asked with their classes."""
        state, layer = self._slides.active, self.waiting
        if not (state and layer):
            self._messages.complain("Open the slide that these annotations belong to.")
            return
        name, dropped, store = layer.name, layer.metadata[layers.ANNOTATIONS], self._labelling.store

        def work() -> tuple[list[Annotation], list[str]]:
            found = _as_labels(name, dropped, state.slide)
            stored = store.read(state.identity) if store else ()
            return found, list(replaced_area(stored, found))

        def done(checked: tuple[list[Annotation], list[str]]) -> None:
            found, replaced = checked
            if (
                layer not in self._stack
                or store is not self._labelling.store
                or state not in self._slides.all
                or (replaced and not agrees(replaced))
            ):
                return
            self._stack.remove(layer)
            self._labelling.edit(state, found)
            hint = " Select those without a class and press Label selection." * any(
                not a.label for a in found
            )
            self._messages.tell(f"The regions of {name} are now labels of {state.slide.name}.{hint}")

        self._queue.submit(work, done)
