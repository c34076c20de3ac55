"""Editing labels. The project's files are the truth: each edit goes there, and is then read back.

While the window is mapping, the labels and classes are the current tissue map's.
"""

from collections.abc import Callable, Iterable

import numpy as np
import shapely
from psygnal import Signal

from napari_lymphoma.project.labels import Labels
from napari_lymphoma.slides.annotations import Annotation
from napari_lymphoma.slides.grid import covered, merged
from napari_lymphoma.training.found import LEAST_COVERED
from napari_lymphoma.viewer.state.catalogue import Catalogue
from napari_lymphoma.viewer.state.jobs import Queue
from napari_lymphoma.viewer.state.purpose import Purpose
from napari_lymphoma.viewer.state.slides import OpenSlides, SlideState


def label_numbers(boxes: np.ndarray, labels: Iterable[Annotation], classes: list[str]) -> np.ndarray:
    """For each box, 1 + the index of the class that covers it, or 0."""
    labels, numbers = list(labels), np.zeros(len(boxes), int)
    for number, name in enumerate(classes, 1):
        if areas := [label.geometry for label in labels if label.label == name]:
            numbers[covered(boxes, shapely.union_all(areas)) >= LEAST_COVERED] = number
    return numbers


class Labelling:
    changed = Signal()
    """The labels of the open slides have been read back."""
    edited = Signal()
    current_changed = Signal()
    classes_changed = Signal()

    def __init__(self, catalogue: Catalogue, slides: OpenSlides, purpose: Purpose, queue: Queue) -> None:
        self._catalogue, self._slides, self._purpose, self._queue = catalogue, slides, purpose, queue
        self._wanted = self._before = ""
        self._is_naming = False
        self.pending = 0
        """Edits that are on their way. Until they arrive, a slide's `labels` lack them."""
        for signal in (catalogue.classes_changed, catalogue.maps_changed, purpose.changed):
            signal.connect(self.classes_changed.emit)
        self.classes_changed.connect(self.current_changed.emit)
        purpose.changed.connect(self.reload)
        for signal in (catalogue.map_switched, slides.opened):
            signal.connect(self._read_strokes)

    @property
    def classes(self) -> dict[str, str]:
        """Name -> colour."""
        return self._catalogue.map_classes if self._purpose.is_mapping else self._catalogue.classes

    @property
    def fixed_classes(self) -> tuple[str, ...]:
        """Those of a loaded map, which cannot be renamed or removed."""
        settings = self._catalogue.maps.get(self._catalogue.current_map)
        return settings.inherited if settings and self._purpose.is_mapping else ()

    @property
    def store(self) -> Labels | None:
        """None for a moment, while a project's first tissue map is being made."""
        project, identity = self._catalogue.project, self._catalogue.current_map
        if not self._purpose.is_mapping:
            return project.labels
        return project.tissue_maps[identity].strokes if identity else None

    def shown_on(self, state: SlideState) -> tuple[Annotation, ...]:
        return state.strokes if self._purpose.is_mapping else state.labels

    def _read_strokes(self) -> None:
        if self._purpose.is_mapping:
            self.reload()

    @property
    def current(self) -> str | None:
        """The class in the user's hand."""
        classes = {name.casefold(): name for name in self.classes}
        if self._is_naming and self._wanted:  # It is on its way to the project.
            return classes.get(self._wanted.casefold(), self._wanted)
        # If the project refused its name, the one before stays in hand.
        known = (classes.get(name.casefold()) for name in (self._wanted, self._before, *classes))
        return next(filter(None, known), None)

    def choose_class(self, name: str) -> None:
        self._before, self._wanted = self.current or "", name.strip()
        self.current_changed.emit()

    def _change(self, edit: Callable[[Labels], object], states: Iterable[SlideState]) -> None:
        labels, states, is_of_strokes = self.store, list(states), self._purpose.is_mapping
        if labels is None:
            return

        def read_back(found: list[tuple[Annotation, ...]] | None = None) -> None:
            self.pending -= 1
            self._is_naming &= self.pending > 0
            for state, stored in zip(states, found or (), strict=False):
                if not is_of_strokes:
                    state.labels = stored
                elif labels is self.store:  # She may have gone on to another map.
                    state.strokes = stored
            self.changed.emit()
            self.current_changed.emit()

        self.pending += 1
        self._catalogue.change(lambda project: edit(labels))
        self._queue.submit(lambda: [labels.read(state.identity) for state in states], read_back, read_back)

    def reload(self) -> None:
        """After something other than this window's tools has changed the project."""
        self._change(lambda labels: None, self._slides.all)

    def edit(
        self,
        state: SlideState,
        add: Iterable[Annotation] = (),
        remove: Iterable[str] = (),
        erase: shapely.Geometry | None = None,
    ) -> None:
        self.edited.emit()
        self._change(lambda labels: labels.edit(state.identity, add, remove, erase), [state])

    def name_label(self, state: SlideState, key: str, name: str) -> None:
        self.edited.emit()
        self._change(lambda labels: labels.rename(state.identity, key, name), [state])

    def label_selection(self, name: str) -> None:
        for state in self._slides.all:
            if state.tiles and len(state.selection):
                self._label_tiles(state, state.tiles.boxes[state.selection], name)

    def _label_tiles(self, state: SlideState, boxes: np.ndarray, name: str) -> None:
        def edit(labels: Labels) -> None:  # Merging them is slow, so it is left to the queue.
            labels.edit(state.identity, [Annotation(merged(boxes), name, on_grid=True)])

        self.edited.emit()
        self._change(edit, [state])

    def undo(self) -> None:
        if state := self._slides.active:
            self._change(lambda labels: labels.undo(state.identity), self._slides.all)

    def redo(self) -> None:
        if state := self._slides.active:
            self._change(lambda labels: labels.redo(state.identity), self._slides.all)

    def add_class(self, name: str) -> None:
        self._change(lambda labels: labels.add_class(name), [])
        self._take_up_new(name)

    def recolour_class(self, name: str, colour: str) -> None:
        self._change(lambda labels: labels.recolour_class(name, colour), [])

    def rename_class(self, old: str, new: str | None) -> None:
        """None removes it."""
        maps, identity = self._catalogue.project.tissue_maps, self._catalogue.current_map
        owner = maps[identity] if self._purpose.is_mapping else self._catalogue.project.labels
        self.edited.emit()
        self._change(lambda _: owner.rename_class(old, new), self._slides.all)
        self._take_up_new(new or "")

    def _take_up_new(self, name: str) -> None:
        self.choose_class(name)
        self._is_naming = True
