"""Editing labels. The project's files are the truth: each edit goes there, and is then read back."""

from collections.abc import Callable, Iterable

import numpy as np
import shapely
from psygnal import Signal

from napari_lymphoma.project.labels import Labels
from napari_lymphoma.slides.annotations import Annotation
from napari_lymphoma.slides.grid import covered, merged
from napari_lymphoma.training.tiles import LEAST_COVERED
from napari_lymphoma.viewer.state.catalogue import Catalogue
from napari_lymphoma.viewer.state.jobs import Queue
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
    current_changed = Signal()

    def __init__(self, catalogue: Catalogue, slides: OpenSlides, queue: Queue) -> None:
        self._catalogue, self._slides, self._queue = catalogue, slides, queue
        self._wanted = self._before = ""
        self._is_naming = False
        self.pending = 0
        """Edits that are on their way. Until they arrive, a slide's `labels` lack them."""
        catalogue.classes_changed.connect(self.current_changed.emit)

    @property
    def current(self) -> str | None:
        """The class in the user's hand."""
        classes = {name.casefold(): name for name in self._catalogue.classes}
        if self._is_naming and self._wanted:  # It is on its way to the project.
            return classes.get(self._wanted.casefold(), self._wanted)
        # If the project refused its name, the one before stays in hand.
        known = (classes.get(name.casefold()) for name in (self._wanted, self._before, *classes))
        return next(filter(None, known), None)

    def choose_class(self, name: str) -> None:
        self._before, self._wanted = self.current or "", name.strip()
        self.current_changed.emit()

    def _change(self, edit: Callable[[Labels], object], states: Iterable[SlideState]) -> None:
        labels, states = self._catalogue.project.labels, list(states)

        def read_back(found: list[tuple[Annotation, ...]] | None = None) -> None:
            self.pending -= 1
            self._is_naming &= self.pending > 0
            for state, stored in zip(states, found or (), strict=False):
                state.labels = stored
            self.changed.emit()
            self.current_changed.emit()

        self.pending += 1
        self._catalogue.change(lambda project: edit(labels))
        self._queue.submit(lambda: [labels.read(state.identity) for state in states], read_back, read_back)

    def reload(self) -> None:
        """After something other than this window's tools has changed the project."""
        self._change(lambda labels: None, self._slides.all)

    def edit(self, state: SlideState, add: Iterable[Annotation] = (), remove: Iterable[str] = ()) -> None:
        self._change(lambda labels: labels.edit(state.identity, add, remove), [state])

    def label_tiles(self, state: SlideState, boxes: np.ndarray, name: str | None) -> None:
        """With no name, the tiles are erased."""

        def edit(labels: Labels) -> None:
            if name:
                labels.edit(state.identity, [Annotation(merged(boxes), name, on_grid=True)])
            else:
                labels.edit(state.identity, erase=merged(boxes))

        self._change(edit, [state])

    def label_selection(self, name: str) -> None:
        for state in self._slides.all:
            if state.result and len(state.selection):
                self.label_tiles(state, state.result.boxes[state.selection], name)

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
        self._change(lambda labels: labels.rename_class(old, new), self._slides.all)
        self._take_up_new(new or "")

    def _take_up_new(self, name: str) -> None:
        self.choose_class(name)
        self._is_naming = True
