"""Labels on the active slide. The store is the truth; the two layers show it and send edits to it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.project.labels import SlideRecord
from napari_lymphoma.slides.annotations import Annotation
from napari_lymphoma.slides.grid import Grid, covered, merged, plan_grid
from napari_lymphoma.training.tiles import LEAST_COVERED
from napari_lymphoma.viewer import layers
from napari_lymphoma.viewer.state.document import Document

if TYPE_CHECKING:
    from napari_lymphoma.viewer.state.session import Session


def label_numbers(boxes: np.ndarray, record: SlideRecord, classes: list[str]) -> np.ndarray:
    """For each box, 1 + the index of the class that covers it, or 0."""
    numbers = np.zeros(len(boxes), np.uint8)
    for number, name in enumerate(classes, 1):
        if areas := [a.geometry for a in record.annotations if a.label == name]:
            numbers[covered(boxes, shapely.union_all(areas)) >= LEAST_COVERED] = number
    return numbers


class Labelling:
    def __init__(self, session: "Session") -> None:
        self._session, self._store = session, session.store
        self._rendering = session.task()
        self.current: str | None = None
        self._wanted = False
        self._painted: tuple[Grid, list[str], np.ndarray] | None = None
        self._drawn: list[tuple[Annotation, np.ndarray]] = []
        self._showing, self._reloads = False, 0
        session.slides_changed.connect(self._on_slide)
        session.models.changed.connect(self._on_model)
        session.selection_changed.connect(self._deselect_outlines)

    def change(self, edit: Callable[[], object]) -> None:
        """Run an edit of the store in the background, then show what is really stored."""
        self._session.queue.submit(edit)
        documents = list(self._session.documents)

        def reload() -> tuple[dict[str, str], list[SlideRecord]]:
            return self._store.classes(), [self._store.record(document.slide) for document in documents]

        def loaded(found: tuple[dict[str, str], list[SlideRecord]]) -> None:
            self._reloads -= 1
            self._session.classes, records = found
            for document, record in zip(documents, records, strict=True):
                document.record = record
            # A class that was just added or renamed may still be on its way to the store.
            if self.current not in self._session.classes and not self._reloads:
                self.current = next(iter(self._session.classes), None)
            self._session.labels_changed.emit()
            self._render()

        def failed() -> None:
            self._reloads -= 1

        self._reloads += 1
        self._session.queue.submit(reload, loaded, failed)

    def _on_model(self) -> None:
        model = self._session.models.model
        self.change(lambda: self._store.offer_classes(model.classes if model else ()))

    def _deselect_outlines(self) -> None:
        """Or Label selection would relabel the last outline drawn, and not the tiles just chosen."""
        if drawn := self._session.overlays.get(layers.DRAWN):
            drawn.selected_data = set()

    def _on_slide(self) -> None:
        self._session.overlays.remove(layers.PAINTED, layers.DRAWN)
        self._render()

    def describe(self, **facts: Any) -> None:
        if document := self._session.active:
            self.change(partial(self._store.describe, document.slide, **facts))

    def undo(self) -> None:
        self.change(self._store.undo)

    def add_class(self, name: str) -> None:
        self.current = name.strip()
        self.change(partial(self._store.add_class, name))

    def choose_class(self, name: str) -> None:
        self.current = name
        painted, drawn = (self._session.overlays.get(role) for role in (layers.PAINTED, layers.DRAWN))
        if painted and self._painted and name in self._painted[1]:
            painted.selected_label = self._painted[1].index(name) + 1
        if drawn and not drawn.selected_data:
            drawn.current_edge_color = self._session.classes.get(name, layers.UNLABELLED_COLOUR)

    def label_selection(self) -> None:
        """Give the current class to the selected outlines, or else to the selected tiles."""
        session, name, drawn = self._session, self.current, self._session.overlays.get(layers.DRAWN)
        in_hand = drawn and session.viewer.layers.selection.active is drawn
        outlines = [self._drawn[n][0] for n in drawn.selected_data if n < len(self._drawn)] if in_hand else []
        if name and outlines and session.active:
            relabelled = [replace(outline, label=name) for outline in outlines]
            self.change(
                partial(self._store.edit, session.active.slide, relabelled, [a.key for a in outlines])
            )
        elif name and any(len(document.selection) for document in session.documents):
            self.label_tiles(name)
        else:
            session.complain("Choose a class, and select tiles (click, or lasso in Explore) or outlines.")

    def label_tiles(self, name: str) -> None:
        for document, result in self._session.results().items():
            if len(document.selection):
                self.change(
                    partial(self._store_tiles, document.slide, result.boxes[document.selection], name)
                )

    def _store_tiles(self, slide: Any, boxes: np.ndarray, name: str | None) -> None:
        area = merged(boxes)
        self._store.edit(
            slide, [Annotation(area, name, on_grid=True)] if name else [], erase=None if name else area
        )

    def adopt(self, layer: Any) -> None:
        """Turn an imported annotation layer into labels of the active slide."""
        session, document = self._session, self._session.active
        if document is None or layer not in session.viewer.layers:
            return
        found = [a for a in layer.metadata[layers.ANNOTATIONS][0] if not a.predicted]
        canvas = shapely.box(0, 0, *document.slide.size)
        if not found or not all(canvas.intersects(a.geometry) for a in found):
            cause = f"reaches outside {document.slide.name}" if found else "holds a model's regions"
            session.complain(f"{layer.name} {cause}, so it was not taken as labels.")
            return
        session.viewer.layers.remove(layer)
        self.change(partial(self._store.edit, document.slide, found))
        unlabelled = " Select those without a class and press Label selection." * any(
            not a.label for a in found
        )
        session.tell(
            f"{len(found)} regions of {layer.name} are now labels of {document.slide.name}.{unlabelled}"
        )

    def adopt_shown(self) -> None:
        found = [layer for layer in self._session.viewer.layers if layers.ANNOTATIONS in layer.metadata]
        for layer in found:
            self.adopt(layer)
        if not found:
            self._session.complain("Drop a GeoJSON or XML annotation file on the slide first.")

    def start_tool(self, role: str) -> None:
        self._wanted = True
        if self._session.active is None:
            self._session.complain("Open a slide first.")
        else:
            self._render(role)

    def _render(self, tool: str | None = None) -> None:
        session, document, model = self._session, self._session.active, self._session.models.model
        if document is None or model is None or not (self._wanted or document.record.annotations):
            self._rendering.cancel()
            session.overlays.remove(layers.PAINTED, layers.DRAWN)
            return
        record, classes = document.record, dict(session.classes)

        def work(run: object) -> tuple[Grid, np.ndarray] | None:
            try:
                grid = plan_grid(document.slide, model.recipe.tiling.model_copy(update={"cells": False}))[0]
            except LymphomaError:
                if tool == layers.PAINTED:
                    raise
                return None  # Outlines need no scale, so they are still shown.
            return grid, label_numbers(grid.boxes(grid.positions()), record, list(classes)).reshape(
                grid.shape
            )

        def done(found: tuple[Grid, np.ndarray] | None) -> None:
            if document is not session.active:
                return
            if session.queue.pending:  # An edit is on its way, and what we have would undo it on screen.
                session.queue.defer(partial(self._render, tool))
                return
            if found:
                self._show_painted(document, classes, *found)
            self._show_drawn(document, classes)
            self.choose_class(self.current or "")
            if tool:
                session.overlays.set_visible(layers.SUBTYPE, False)  # Its colours would be taken for labels.
                layer = session.viewer.layers.selection.active = session.overlays.get(tool)
                layer.visible, layer.mode = True, "paint" if tool == layers.PAINTED else "add_polygon_lasso"

        self._rendering.start(work, done)

    def _show_painted(
        self, document: Document, classes: dict[str, str], grid: Grid, numbers: np.ndarray
    ) -> None:
        old, shown = self._session.overlays.get(layers.PAINTED), numbers.copy()
        if old and self._painted and self._painted[:2] == (grid, list(classes)):
            # In place, and only where the store changed, so that a stroke in progress survives.
            shown, changed = old.data, numbers != self._painted[2]
            shown[changed] = numbers[changed]
        self._painted = grid, list(classes), numbers
        place = layers.on_grid(grid, document.mpp)
        layer = self._session.overlays.show(
            layers.labels_layer(shown, layers.PAINTED, list(classes.values()), place, opacity=0.6)
        )
        if old is None:
            layer.brush_size = 1
            # Posted, because napari announces some edits just before it makes them.
            layer.events.paint.connect(lambda _: self._session.courier.post(self._on_paint))
            layer.bind_key("Control-Z", lambda _: self.undo(), overwrite=True)

    def _on_paint(self) -> None:
        document, layer = self._session.active, self._session.overlays.get(layers.PAINTED)
        if not (document and layer and self._painted):
            return
        grid, classes, before = self._painted
        changed = layer.data != before
        before[changed] = layer.data[changed]
        for number in np.unique(layer.data[changed]):
            boxes = grid.boxes(np.argwhere(changed & (layer.data == number)))
            if number > len(classes):
                self._session.complain("That brush value is not a class; choose a class in Retrain.")
                self._render()
            else:
                self.change(
                    partial(self._store_tiles, document.slide, boxes, classes[number - 1] if number else None)
                )

    def _show_drawn(self, document: Document, classes: dict[str, str]) -> None:
        outlines = [a for a in document.record.annotations if not a.on_grid]
        data, options, kind = layers.shapes_layer(outlines, layers.DRAWN, classes, document.mpp)
        layer = self._session.overlays.get(layers.DRAWN)
        if layer is None:
            layer = self._session.overlays.show((data, options, kind))
            layer.events.data.connect(self._on_shapes)
            layer.bind_key("Control-Z", lambda _: self.undo(), overwrite=True)
        elif getattr(layer, "_is_creating", False) or getattr(layer, "_is_moving", False):
            return  # Finishing that shape brings us back here.
        elif [(a.key, a) for a in outlines] != [(a.key, a) for a, _ in self._drawn]:
            self._showing = True
            layer.selected_data, layer.data = set(), []
            if data:
                layer.add_polygons(data, edge_width=options["edge_width"], face_color="transparent")
            self._showing = False
        if data:
            layer.edge_color, layer.features = options["edge_color"], options["features"]
        self._drawn = [
            (outline, np.array(points)) for outline, points in zip(outlines, layer.data, strict=True)
        ]

    def _on_shapes(self, event: Any) -> None:
        document, layer = self._session.active, self._session.overlays.get(layers.DRAWN)
        if self._showing or not (document and layer) or event.action not in ("added", "removed", "changed"):
            return
        before = {points.tobytes(): outline for outline, points in self._drawn}
        moved = event.action == "changed" and len(layer.data) == len(self._drawn)
        now, added = [], []
        for n, (points, kind) in enumerate(zip(layer.data, layer.shape_type, strict=True)):
            outline = before.pop(np.asarray(points).tobytes(), None)
            if outline is None:
                area = layers.area_of(points, kind)
                outline = (
                    replace(self._drawn[n][0], geometry=area) if moved else Annotation(area, self.current)
                )
                added.append(outline)
            now.append((outline, np.array(points)))
        self._drawn = now
        if added or before:
            self.change(partial(self._store.edit, document.slide, added, [a.key for a in before.values()]))
