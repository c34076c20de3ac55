"""The Labels layer: it shows the active slide's labels, and sends what is drawn on it to the project."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import shapely
from psygnal import Signal
from qtpy.QtCore import QTimer

from napari_lymphoma.slides.annotations import Annotation
from napari_lymphoma.viewer.canvas import layers
from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.state.slides import SlideState
from napari_lymphoma.viewer.state.workspace import Workspace

# napari takes about a millisecond for each shape, so many are added over several turns of the event loop.
ADDED_AT_ONCE = 100
PAINTED_FILL, DRAWN_FILL, STROKE_FILL, NO_FILL = "73", "33", "80", "00"
"""Opacities, in hexadecimal."""
STROKE_EDGE = "#202020"


class _Shape(NamedTuple):
    label: Annotation | None
    """None for a brush stroke that is not yet finished."""
    colour: str
    points: bytes
    """As napari holds them, to tell which shape the user has changed."""


class LabelLayer:
    created = Signal(object)
    about_to_switch = Signal()

    def __init__(self, workspace: Workspace, canvas: Canvas) -> None:
        self._slides, self._labelling = workspace.slides, workspace.labelling
        self._purpose, self._overlays = workspace.purpose, canvas.overlays
        self.state: SlideState | None = None
        """The slide that the layer shows, and so the one that its edits belong to."""
        self._shapes: list[_Shape] = []
        self._is_showing = self.is_painting = self._is_over_the_map = False
        self._timer = QTimer(singleShot=True, interval=0)
        self._timer.timeout.connect(self._show)
        self._slides.active_changed.connect(self._on_slide)
        self._slides.scale_changed.connect(self._on_slide)
        self._purpose.changed.connect(self._on_slide)
        workspace.catalogue.map_switched.connect(self._on_slide)
        self._labelling.changed.connect(self._show)
        self._labelling.classes_changed.connect(self._show)
        self._labelling.current_changed.connect(self._colour_the_pen)
        self._slides.selection_changed.connect(self._deselect)
        self._overlays.removed.connect(self._on_removed)
        self._overlays.visibility_changed.connect(self._follow_the_map)
        self._slides.result_changed.connect(self._follow_the_map)

    @property
    def layer(self) -> Any:
        return self._overlays.get(layers.LABELS)

    def ensure(self) -> Any:
        """The layer, made if need be. Deleting it deletes no label."""
        if self.state and self.layer is None:
            empty = layers.shapes_layer([], layers.LABELS, layers.display_mpp(self.state.slide))
            self._overlays.show(empty).events.data.connect(self._on_drawn)
            self._colour_the_pen()
            self.created.emit(self.layer)
            self._show()
        return self.layer

    def selected(self) -> list[Annotation]:
        shapes = (
            self._shapes[n] for n in (self.layer.selected_data if self.layer else ()) if n < len(self._shapes)
        )
        return [shape.label for shape in shapes if shape.label]

    def _deselect(self) -> None:
        """Or Label selection would relabel the last outline drawn, and not the tiles just chosen."""
        if self.layer and self.layer.selected_data:
            self.layer.selected_data = set()

    def _on_removed(self, role: str) -> None:
        if role == layers.LABELS:
            self._shapes = []

    def _colour(self, name: str | None) -> str:
        return self._labelling.classes.get(name or "", layers.UNLABELLED_COLOUR)

    def _face(self, label: Annotation | None, colour: str) -> str:
        if self._purpose.is_mapping:
            return colour + STROKE_FILL
        if self._is_over_the_map:  # A fill would be read as the model being surer there.
            return colour + NO_FILL
        return colour + (DRAWN_FILL if label and not label.on_grid else PAINTED_FILL)

    def _edge(self, label: Annotation | None, colour: str) -> str:
        """A stroke lies on a map of its own colour, so it has a dark edge, once it is finished."""
        if not self._purpose.is_mapping:
            return colour
        return STROKE_EDGE if label else colour + NO_FILL

    def _follow_the_map(self) -> None:
        result, was_over = self._slides.shown_diagnosis, self._is_over_the_map
        is_coloured = bool(result and result.is_judged.any())
        self._is_over_the_map = is_coloured and self._overlays.is_visible(layers.MAP)
        if was_over != self._is_over_the_map and self._shapes and len(self._shapes) == self.layer.nshapes:
            colours = [shape.colour or layers.UNLABELLED_COLOUR for shape in self._shapes]
            self.layer.face_color = list(map(self._face, (shape.label for shape in self._shapes), colours))

    def _colour_the_pen(self) -> None:
        if self.layer:
            colour = self._colour(self._labelling.current)
            with self.layer.block_update_properties():  # Or the selected shapes would take it.
                self.layer.current_edge_color, self.layer.current_face_color = colour, colour + DRAWN_FILL

    @contextmanager
    def _showing(self) -> Iterator[None]:
        """Changes that are ours, and not the user's."""
        self._is_showing = True
        try:
            yield
        finally:
            self._is_showing = False

    def _on_slide(self) -> None:
        self.about_to_switch.emit()
        if self.layer:
            self.layer.mode = "pan_zoom"  # An outline in progress is finished, on the slide that it is of.
            self._remove(list(range(len(self._shapes))))
        self.state = self._slides.active
        if self.state and self.layer:
            mpp = layers.display_mpp(self.state.slide)
            self._overlays.place(layers.LABELS, layers.placed_outlines(mpp))
        self._show()

    def _remove(self, indices: list[int]) -> None:
        if indices:
            with self._showing():
                self.layer.remove(indices)
            gone = set(indices)
            self._shapes = [shape for n, shape in enumerate(self._shapes) if n not in gone]

    def _add(self, areas: list[shapely.Polygon], labels: list[Annotation | None], colours: list[str]) -> None:
        with self._showing():
            self.layer.add_polygons(
                [layers.vertices(area) for area in areas],
                edge_width=self.layer.current_edge_width,
                edge_color=list(map(self._edge, labels, colours)),
                face_color=list(map(self._face, labels, colours)),
            )
        held = (np.asarray(points).tobytes() for points in self.layer.data[-len(areas) :])
        self._shapes += map(_Shape, labels, colours, held)

    def show_stroke(self, area: shapely.Geometry, name: str | None) -> None:
        """What is under the brush, until the stored labels take their place."""
        parts = list(shapely.get_parts(area))
        self._add(parts, [None] * len(parts), [self._colour(name)] * len(parts))

    def _is_being_edited(self) -> bool:
        """If so, the end of that edit brings us back."""
        layer = self.layer
        return bool(self._labelling.pending or layer._is_creating or layer._is_moving or self.is_painting)

    def _show(self) -> None:
        """Make the layer hold the stored labels, changing only the shapes that differ."""
        if self.state is None:
            return
        if self.layer is None:
            if self._labelling.shown_on(self.state):
                self.ensure()
            return
        if self._is_being_edited():
            return
        missing = {label.key: label for label in self._labelling.shown_on(self.state)}
        stale = []
        for n, (label, colour, _) in enumerate(self._shapes):
            if label and missing.get(label.key) == label and colour == self._colour(label.label):
                del missing[label.key]
            else:
                stale.append(n)
        self._remove(stale)
        if batch := list(missing.values())[:ADDED_AT_ONCE]:
            self._add([a.geometry for a in batch], [*batch], [self._colour(a.label) for a in batch])
        if len(missing) > ADDED_AT_ONCE:
            self._timer.start()

    def _on_drawn(self, event: Any) -> None:
        layer, state = self.layer, self.state
        if self._is_showing or not (state and layer) or event.action not in ("added", "removed", "changed"):
            return
        unseen: dict[bytes, list[_Shape]] = {}
        for shape in self._shapes:
            unseen.setdefault(shape.points, []).append(shape)
        is_reshaping = len(layer.data) == len(self._shapes)
        shapes, added = [], []
        for n, (points, kind) in enumerate(zip(layer.data, layer.shape_type, strict=True)):
            held = np.asarray(points).tobytes()
            if unseen.get(held):
                shapes.append(unseen[held].pop(0))
                continue
            area, before = layers.area_of(points, kind), self._shapes[n].label if is_reshaping else None
            if before:
                added.append(replace(before, geometry=area, on_grid=False))
            else:
                added.append(Annotation(area, self._labelling.current))
            # No colour, so that it is drawn afresh in the style of a stored label.
            shapes.append(_Shape(added[-1], self._shapes[n].colour if before else "", held))
        self._shapes = shapes
        removed = [shape.label.key for each in unseen.values() for shape in each if shape.label]
        if added or removed:
            self._labelling.edit(state, added, removed)
        else:
            self._timer.start()
