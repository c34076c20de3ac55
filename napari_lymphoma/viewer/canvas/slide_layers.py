"""An image layer for each open slide. Adding or deleting either one does the same to the other."""

from collections.abc import Callable
from functools import partial
from typing import Any

from napari.layers import Image, Layer
from psygnal import Signal

from napari_lymphoma.project.project import Project
from napari_lymphoma.project.recent import recent_projects_with
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.viewer.canvas import layers
from napari_lymphoma.viewer.canvas.foreign import slide_for_foreign_layer
from napari_lymphoma.viewer.canvas.overlays import Overlays
from napari_lymphoma.viewer.canvas.pinning import Pins
from napari_lymphoma.viewer.canvas.qt_window import main_window, read_in_background
from napari_lymphoma.viewer.state.jobs import Run, Task
from napari_lymphoma.viewer.state.slides import SlideState
from napari_lymphoma.viewer.state.workers import post
from napari_lymphoma.viewer.state.workspace import Workspace

Finder = Callable[[], tuple[Slide, bool] | None]
"""Gives a layer's slide, and whether the layer shows it truly."""


def _elsewhere(project: Project, slide: Slide) -> str:
    """A slide that is new here and known to another project would seem to have lost its labels."""
    if slide.identity in project.index.read().slides:
        return ""
    others = [Project(folder).name for folder in recent_projects_with(slide.identity)]
    if not others:
        return ""
    return f"{slide.name} is new to {project.name}. For your earlier work on it, open {others[0]} in Cases."


class SlideLayers:
    read_changed = Signal()
    """napari has begun to read a slide, or has drawn what it read."""

    def __init__(self, viewer: Any, workspace: Workspace, overlays: Overlays, pins: Pins) -> None:
        self._viewer, self._overlays, self._pins = viewer, overlays, pins
        self._slides, self._catalogue = workspace.slides, workspace.catalogue
        self._jobs, self._messages = workspace.jobs, workspace.messages
        self._layers: dict[SlideState, Any] = {}
        self._takes_foreign_layers = False
        self.overview: Task = workspace.jobs.task()
        viewer.layers.events.inserted.connect(self._on_inserted)
        viewer.layers.events.removed.connect(self._on_removed)
        viewer.layers.selection.events.active.connect(self._on_layer_chosen)
        self._slides.active_changed.connect(self._show_active)
        self._slides.scale_changed.connect(self._place)
        self._slides.closed.connect(self._on_closed)
        for layer in viewer.layers:
            self._consider(layer)

    def layer_of(self, state: SlideState) -> Any:
        return self._layers[state]

    @property
    def newest(self) -> Slide | None:
        """The active slide; or one dropped a moment ago, which is about to be."""
        known = self._layers.values()
        fresh = [each for each in self._viewer.layers if layers.SLIDE in each.metadata and each not in known]
        if fresh:
            return fresh[-1].metadata[layers.SLIDE]
        return self._slides.active.slide if self._slides.active else None

    def take_foreign_layers(self) -> None:
        """Called by the docks: until one is open, other readers' images are none of our business."""
        if not self._takes_foreign_layers:
            self._takes_foreign_layers = True
            for layer in self._viewer.layers:
                if layers.SLIDE not in layer.metadata:
                    self._consider(layer)

    def open(self, identity: str, then: Callable[[], object] = int, activate: bool = True) -> None:
        """Open one of the project's slides. `then` is called when it is there, or has failed."""
        project = self._catalogue.project

        def work() -> tuple[SlideState, layers.LayerData]:
            state = SlideState.read(project, project.open(identity))
            return state, layers.slide_layer(state.slide)

        def done(found: tuple[SlideState, layers.LayerData]) -> None:
            self._join(found[0], Layer.create(*found[1]), activate)
            then()

        if state := self._slides.find(identity):
            if activate:
                self._slides.activate(state)
            then()
        else:
            self._jobs.queue.submit(work, done, then)

    def _on_inserted(self, event: Any) -> None:
        if event.value not in self._layers.values():
            self._consider(event.value)

    def _consider(self, layer: Any) -> None:
        marks = layer.metadata
        if not isinstance(layer, Image):
            return
        if layers.SLIDE in marks and layer.rgb:
            self._take(layer, lambda: (marks[layers.SLIDE], True))
        elif self._takes_foreign_layers and marks.keys().isdisjoint(layers.MARKS):
            pixels = layer.data[0] if layer.multiscale else layer.data
            self._take(
                layer, partial(slide_for_foreign_layer, pixels, layer.rgb, layer.name, layer.source.path)
            )

    def _take(self, layer: Any, find: Finder) -> None:
        """Through the queue, so that files dropped together are taken in order."""
        project = self._catalogue.project

        def work() -> tuple[SlideState, layers.LayerData | None, str] | None:
            if (found := find()) is None:
                return None
            slide, is_faithful = found
            note = _elsewhere(project, slide)
            state = SlideState.read(project, project.take(slide))
            return state, None if is_faithful else layers.slide_layer(state.slide), note

        def done(found: tuple[SlideState, layers.LayerData | None, str] | None) -> None:
            if found is None or layer not in self._viewer.layers:
                return
            state, own_layer, note = found
            if state.project is not self._catalogue.project:  # Dropped together with a project.
                self._take(layer, find)
                return
            if own_layer:
                self._viewer.layers.remove(layer)
            self._join(state, Layer.create(*own_layer) if own_layer else layer)
            if note:
                self._messages.tell(note)

        self._jobs.queue.submit(work, done)

    def _join(self, state: SlideState, layer: Any, activate: bool = True) -> None:
        if state.project is not self._catalogue.project:
            return
        if known := self._slides.find(state.identity):  # Two layers would each show half of the work.
            if layer in self._viewer.layers:
                self._viewer.layers.remove(layer)
            if activate:
                self._slides.activate(known)
                self._catalogue.refresh()
                self._messages.tell(f"That slide is already open, as {known.slide.name}.")
            return
        self._layers[state] = layer
        # Not with `|=`: napari's setter empties the dictionary before it copies from it.
        layer.metadata.update({layers.SLIDE: state.slide, layers.WINDOW: id(self._viewer)})
        layer.units = layers.UNITS
        if layer.multiscale and main_window(self._viewer):
            read_in_background(self._viewer, layer)
            for event in (layer.events.loaded, layer.events.set_data):
                event.connect(self._on_read)
        selected = list(self._viewer.layers.selection)
        if layer not in self._viewer.layers:
            self._viewer.add_layer(layer)
        self._overlays.keep_above(layer)
        if not activate:  # Only now: napari cannot always add a layer that is hidden.
            layer.visible = False
            self._viewer.layers.selection = selected
        self._place(state)
        self._slides.add(state, activate)

    def _on_read(self) -> None:
        self.read_changed.emit()

    def _place(self, state: SlideState) -> None:
        self._pins.pin(self._layers[state], layers.placed((0, 0), (1, 1), layers.display_mpp(state.slide)))
        self._show_scale_bar()

    def _show_scale_bar(self) -> None:
        if state := self._slides.active:
            bar = self._viewer.canvas.overlays.scale_bar
            bar.visible, bar.box = state.slide.scale is not None, True

    def _on_removed(self, event: Any) -> None:
        if event.value in self._layers.values():
            # Later, because napari may be in the middle of removing several.
            self._jobs.queue.defer(self._close_the_removed)

    def _close_the_removed(self) -> None:
        """All at once, or each would become the active slide in passing."""
        self._slides.close(
            *(state for state, layer in self._layers.items() if layer not in self._viewer.layers)
        )

    def _on_closed(self, state: SlideState) -> None:
        layer = self._layers.pop(state)
        if layer in self._viewer.layers:
            self._viewer.layers.remove(layer)
        if not self._slides.all:
            self._overlays.remove(*layers.ROLES)
        post(self._let_go, state.slide)

    def _let_go(self, slide: Slide) -> None:
        if not self._jobs.busy:  # A job may still be reading it; it then closes when the job lets go.
            slide.close()

    def _on_layer_chosen(self, event: Any) -> None:
        chosen = next((state for state, layer in self._layers.items() if layer is event.value), None)
        before = self._slides.active

        def follow() -> None:
            # napari also selects layers in passing, while it adds and removes others.
            is_still_chosen = self._viewer.layers.selection.active is event.value
            if chosen in self._slides.all and is_still_chosen and self._slides.active is before:
                self._slides.activate(chosen)

        if chosen and chosen is not before:
            self._jobs.queue.defer(follow)

    def _show_active(self) -> None:
        """They all start at the same corner, so the others are hidden."""
        state = self._slides.active
        for each, layer in self._layers.items():
            layer.visible = each is state
        self._overlays.hide_copies()
        if state:
            self._overlays.hide_dropped(state.identity)
        self.overview.cancel()
        if state is None or self._layers[state] not in self._viewer.layers:
            return
        layer, slide = self._layers[state], state.slide
        self._viewer.layers.selection.active = layer
        self._show_scale_bar()

        def read_overview(run: Run) -> None:
            slide.overview(run)
            run.post(layer.refresh)

        if slide.overview_if_ready is None:
            self.overview.start(read_overview)
