"""What the three docks of one window share: the open slides, the model and the selection."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np
from napari.layers import Image, Layer
from napari.utils.notifications import show_error
from psygnal import Signal

from napari_lymphoma.analysis.tiles.overlay import class_colours
from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.project.labels import LabelStore, SlideRecord
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.source import Box
from napari_lymphoma.viewer import layers
from napari_lymphoma.viewer.state.analysing import Analysing
from napari_lymphoma.viewer.state.cautions import CanvasCautions
from napari_lymphoma.viewer.state.document import Document, slide_for_foreign_layer
from napari_lymphoma.viewer.state.exclusions import Exclusions
from napari_lymphoma.viewer.state.exporting import Exporting
from napari_lymphoma.viewer.state.labelling import Labelling
from napari_lymphoma.viewer.state.masking import Masking
from napari_lymphoma.viewer.state.model_choice import ModelChoice
from napari_lymphoma.viewer.state.opengl import make_context_current
from napari_lymphoma.viewer.state.overlays import Overlays
from napari_lymphoma.viewer.state.tasks import Courier, Queue, Task

if TYPE_CHECKING:
    from napari_lymphoma.viewer.state.explaining import Explaining
    from napari_lymphoma.viewer.state.teaching import Teaching

TOGGLE_KEY = "H"
CLICK_SLACK = 4
Opened = tuple[Slide, bool, SlideRecord, dict[str, str]]
_SESSIONS: "WeakValueDictionary[int, Session]" = WeakValueDictionary()


def session_for(viewer: Any) -> "Session":
    viewer = getattr(viewer, "__wrapped__", viewer)
    return _SESSIONS.get(id(viewer)) or _SESSIONS.setdefault(id(viewer), Session(viewer))


class Session:
    slides_changed = Signal()
    """The list of slides, the active one or its scale."""
    result_changed = Signal()
    selection_changed = Signal()
    labels_changed = Signal()
    view_changed = Signal()
    told = Signal(str, bool)
    """A sentence for the user, and whether it is an error."""

    def __init__(self, viewer: Any) -> None:
        self.viewer = viewer
        self.documents: list[Document] = []
        self.active: Document | None = None
        self.view: Box | None = None
        """What is on screen, in the active slide's pixels. Worker threads read it."""
        self.classes: dict[str, str] = {}
        self.store, self.overlays, self.courier = LabelStore(), Overlays(viewer, self), Courier()
        self.queue = Queue(self.courier)
        self.queue.failed.connect(self.complain)
        self._tasks: list[Task] = []
        self._takes_foreign_layers = False
        self.models = ModelChoice(self)
        self.masking, self.analysing = Masking(self), Analysing(self)
        self.labelling, self.exporting = Labelling(self), Exporting(self)
        self.exclusions, self.cautions = Exclusions(self), CanvasCautions(self)
        # napari holds a partial strongly, so the session lives exactly as long as its viewer.
        viewer.layers.events.inserted.connect(partial(Session._on_inserted, self))
        viewer.layers.events.removing.connect(lambda _: make_context_current(viewer))
        viewer.layers.events.removed.connect(self._on_removed)
        viewer.layers.selection.events.active.connect(self._on_layer_chosen)
        viewer.scene.camera.events.center.connect(self._on_camera)
        viewer.scene.camera.events.zoom.connect(self._on_camera)
        viewer.mouse_drag_callbacks.append(self._on_click)
        viewer.bind_key(TOGGLE_KEY, lambda _: self.overlays.toggle(), overwrite=True)
        for layer in viewer.layers:
            self._adopt(layer)

    @cached_property
    def explaining(self) -> "Explaining":
        from napari_lymphoma.viewer.state.explaining import Explaining

        return Explaining(self)

    @cached_property
    def teaching(self) -> "Teaching":
        from napari_lymphoma.viewer.state.teaching import Teaching

        return Teaching(self)

    def task(self) -> Task:
        self._tasks.append(Task(self.courier))
        self._tasks[-1].failed.connect(self.complain)
        return self._tasks[-1]

    @property
    def busy(self) -> bool:
        return self.queue.pending > 0 or any(task.busy for task in self._tasks)

    def tell(self, message: str) -> None:
        self.told.emit(message, False)

    def complain(self, message: str) -> None:
        self.told.emit(message, True)
        if not len(self.told):  # No dock is open to show it.
            show_error(message)

    def results(self) -> dict[Document, TileMap]:
        return {document: document.result for document in self.documents if document.result}

    def colours(self) -> dict[str, str]:
        model = self.models.model
        return self.classes | class_colours(model.classes if model else (), self.classes)

    @property
    def newest_slide(self) -> Slide | None:
        """The active slide; or one dropped a moment ago, which is about to be."""
        known = [document.layer for document in self.documents]
        fresh = [
            layer for layer in self.viewer.layers if layers.SLIDE in layer.metadata and layer not in known
        ]
        if fresh:
            return fresh[-1].metadata[layers.SLIDE]
        return self.active.slide if self.active else None

    def take_foreign_layers(self) -> None:
        """Called by the docks: until one is open, other readers' images are none of our business."""
        if not self._takes_foreign_layers:
            self._takes_foreign_layers = True
            for layer in self.viewer.layers:
                if not any(key.startswith("lymphoma_") for key in layer.metadata):
                    self._adopt(layer)

    def _on_inserted(self, event: Any) -> None:
        self._adopt(event.value)

    def _adopt(self, layer: Any) -> None:
        """Through the queue, so that files dropped together are taken in order."""
        marks = layer.metadata
        if layers.SLIDE in marks:
            self._open(layer, lambda: (marks[layers.SLIDE], True))
        elif layers.RESULT in marks:
            self.queue.defer(partial(self.analysing.adopt, layer))
        elif marks.get(layers.ANNOTATIONS, ((), False))[1]:
            self.queue.defer(partial(self.labelling.adopt, layer))
        elif self._takes_foreign_layers and isinstance(layer, Image) and layers.ROLE not in marks:
            path = layer.source.path if layer.source.reader_plugin != "napari-lymphoma" else None
            pixels = layer.data[0] if layer.multiscale else layer.data
            self._open(layer, partial(slide_for_foreign_layer, pixels, layer.rgb, layer.name, path))

    def _open(self, layer: Any, find: Callable[[], tuple[Slide, bool] | None]) -> None:
        def work() -> Opened | None:
            if (found := find()) is None:
                return None
            slide, faithful = found
            if self.store.find(slide.identity):
                self.store.describe(slide)  # It may have moved.
            record = self.store.record(slide)
            return slide.with_mpp(record.mpp), faithful, record, self.store.classes()

        def opened(found: Opened | None) -> None:
            if found is None:
                return
            slide, faithful, record, self.classes = found
            if layer not in self.viewer.layers:
                slide.close()
            elif not faithful:
                self.viewer.layers.remove(layer)
                self.viewer.add_layer(Layer.create(*layers.slide_layer(slide)))
            else:
                layer.metadata |= {layers.SLIDE: slide, layers.SESSION: self}
                self.documents.append(document := Document(slide, layer, record))
                self.overlays.keep_above(layer)
                self.rescale(document)
                self.activate(document)

        self.queue.submit(work, opened)

    def rescale(self, document: Document) -> None:
        for name, value in layers.placed((0, 0), (1, 1), layers.display_mpp(document.slide)).items():
            setattr(document.layer, name, value)

    def set_mpp(self, mpp: float | None) -> None:
        """Override the active slide's pixel size; None goes back to the file's."""
        if document := self.active:
            self.analysing.forget(document)
            document.slide, document.result = document.slide.with_mpp(mpp), None
            document.selection = document.selection[:0]
            self.labelling.describe(mpp=mpp)
            self.rescale(document)
            self.activate(document)

    def _on_removed(self, event: Any) -> None:
        for document in [d for d in self.documents if d.layer is event.value]:
            self.documents.remove(document)
            self.analysing.forget(document)
            if document is self.active:
                self.masking.task.cancel()
            was_active, self.active = (
                self.active is document,
                None if self.active is document else self.active,
            )
            self.queue.defer(partial(self._after_removal, document, was_active))

    def _after_removal(self, document: Document, was_active: bool) -> None:
        if not self.busy:  # A job may still be reading it; it then closes when the job lets go.
            document.slide.close()
        if was_active and self.active is None:
            self.activate(self.documents[-1] if self.documents else None)
        else:
            self.slides_changed.emit()

    def _on_layer_chosen(self, event: Any) -> None:
        chosen = next((d for d in self.documents if d.layer is event.value), self.active)

        def follow() -> None:
            # napari also selects layers in passing, while it adds and removes others.
            if chosen in self.documents and self.viewer.layers.selection.active is event.value:
                self.activate(chosen)

        if chosen is not self.active:
            self.queue.defer(follow)

    def activate(self, document: Document | None) -> None:
        """Show one slide. They all start at the same corner, so the others are hidden."""
        self.active = document
        for each in self.documents:
            each.layer.visible = each is document
        self.overlays.remove(layers.REGIONS)
        if document:
            self.viewer.layers.selection.active = document.layer
            bar = self.viewer.canvas.overlays.scale_bar
            bar.visible, bar.box = document.slide.scale is not None, True
            self._look_at(document, document.slide.bounds, share=0.95)
            self._on_camera()
        self.slides_changed.emit()
        self.result_changed.emit()
        self.selection_changed.emit()

    def _on_camera(self) -> None:
        if self.active:
            camera = self.viewer.scene.camera
            half = np.divide(self.viewer.canvas.size, 2 * camera.zoom)
            start, end = (self.active.to_pixels(np.add(camera.center[-2:], side)) for side in (-half, half))
            self.view = Box(*np.r_[start, end - start].astype(int).tolist())
            self.view_changed.emit()

    def row_at(self, world: Any) -> int | None:
        document = self.active
        return document.result.row_at(*document.to_pixels(world)) if document and document.result else None

    def _on_click(self, viewer: Any, event: Any) -> Iterator[None]:
        start, world = np.array(event.pos), event.position
        yield
        while event.type == "mouse_move":
            yield
        tool = viewer.layers.selection.active
        panning = tool is None or tool.mode == "pan_zoom"
        if self.active and panning and np.abs(event.pos - start).max() <= CLICK_SLACK:
            row = self.row_at(world)
            self.select({self.active: np.array([] if row is None else [row], int)})

    def select(self, chosen: dict[Document, np.ndarray]) -> None:
        for document in self.documents:
            document.selection = chosen.get(document, np.zeros(0, int))
        holders = [document for document in self.documents if len(document.selection)]
        if holders and self.active not in holders:
            self.activate(holders[0])
        self.selection_changed.emit()

    def fly_to(self, document: Document, row: int) -> None:
        if document not in self.documents or document.result is None:
            return
        self.select({document: np.array([row])})
        self._look_at(document, Box(*document.result.boxes[row].tolist()), share=1 / 3)

    def show_disagreement(self) -> None:
        """Go to the largest region that leans to another class than its slide."""
        if self.active and self.active.result and (regions := self.active.result.findings.regions):
            self._look_at(self.active, regions[0].box, share=0.7)

    def _look_at(self, document: Document, box: Box, share: float) -> None:
        """Centre the box, filling that share of the canvas."""
        (mpp_x, mpp_y), camera = document.mpp, self.viewer.scene.camera
        camera.center = (box.y + (box.height - 1) / 2) * mpp_y, (box.x + (box.width - 1) / 2) * mpp_x
        camera.zoom = (
            share * np.divide(self.viewer.canvas.size, (box.height * mpp_y, box.width * mpp_x)).min()
        )
