"""The open slides, of which one is active, and what has been done to each."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from psygnal import Signal

from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.models.model import Model
from napari_lymphoma.project.index import Entry
from napari_lymphoma.project.project import Project
from napari_lymphoma.slides.annotations import Annotation
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.source import Box
from napari_lymphoma.viewer.state.catalogue import Catalogue


def no_rows() -> np.ndarray:
    return np.zeros(0, int)


@dataclass(eq=False)
class SlideState:
    project: Project
    slide: Slide
    entry: Entry
    labels: tuple[Annotation, ...] = ()
    result: TileMap | None = None
    selection: np.ndarray = field(default_factory=no_rows)
    """Rows of the result."""
    guesses: bool = False
    """Never stored: seeing guesses is chosen anew for each slide."""
    preview: Model | None = None
    """Stands in for its model while a new one is being trained."""
    is_busy: bool = False
    """It is being analysed, so its result is not yet whole."""

    @classmethod
    def read(cls, project: Project, slide: Slide) -> Self:
        """For a slide that the project has opened or taken. Not for the GUI thread."""
        return cls(project, slide, project.entry(slide), project.labels.read(slide.identity))

    @property
    def identity(self) -> str:
        return self.slide.identity

    def picture(self, box: np.ndarray, side: int) -> np.ndarray:
        """A tile, as a square; a strip is shown with the part of its neighbour that the model saw."""
        result = self.result
        window = result.grid.windows(box[None])[0] if result else box
        return self.slide.read(Box(*window.tolist()), (side, side)).pixels


class OpenSlides:
    opened = Signal(SlideState)
    closed = Signal(SlideState)
    active_changed = Signal()
    scale_changed = Signal(SlideState)
    entry_changed = Signal(SlideState)
    result_changed = Signal()
    selection_changed = Signal()

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self.all: list[SlideState] = []
        self.active: SlideState | None = None
        catalogue.entries_changed.connect(self._follow_entries)

    def find(self, identity: str) -> SlideState | None:
        return next((state for state in self.all if state.identity == identity), None)

    def add(self, state: SlideState) -> None:
        self.all.append(state)
        if state.entry.answers and not state.entry.model:  # Its map must stay when another is chosen.
            self.describe(state, model=state.entry.shown_model(self._catalogue.current))
        self._catalogue.refresh()
        self.opened.emit(state)
        self.activate(state)

    def close(self, *states: SlideState) -> None:
        closing = [state for state in states if state in self.all]
        self.all = [state for state in self.all if state not in closing]
        if self.active in closing:
            self.activate(self.all[-1] if self.all else None)
        for state in closing:
            self.closed.emit(state)

    def activate(self, state: SlideState | None) -> None:
        if state is not self.active:
            self.active = state
            self.active_changed.emit()
            self.result_changed.emit()
            self.selection_changed.emit()

    def describe(self, state: SlideState, **facts: Any) -> None:
        """Shown at once, so that an Analyse pressed a moment later uses it, and saved in the background."""
        entry = state.entry.changed(**facts)
        self._catalogue.change(lambda project: project.describe(entry, **facts))
        self._set_entry(state, entry)

    def _follow_entries(self) -> None:
        for state in list(self.all):
            if entry := self._catalogue.entries.get(state.identity):
                self._set_entry(state, entry)

    def _set_entry(self, state: SlideState, entry: Entry) -> None:
        old, state.entry = state.entry, entry
        if entry.mpp != old.mpp:
            state.slide = state.slide.with_mpp(entry.mpp)
            state.result, state.selection = None, no_rows()
            self.scale_changed.emit(state)
            self.result_changed.emit()
            self.selection_changed.emit()
        if entry != old:
            self.entry_changed.emit(state)

    def set_result(self, state: SlideState, result: TileMap | None) -> None:
        old, state.result = state.result, result and result.with_guesses(state.guesses)
        had_selection = len(state.selection) > 0
        if had_selection and old and result and old.grid == result.grid:  # Rows move as tiles arrive.
            middles = old.positions[state.selection] + old.grid.span // 2
            rows = result.raster[tuple(middles.T)]
            state.selection = rows[rows >= 0].astype(int)
        else:
            state.selection = no_rows()
        self.result_changed.emit()
        if had_selection:
            self.selection_changed.emit()

    def comparable_results(self) -> dict[SlideState, TileMap]:
        """Those by the active slide's model. Another model's tiles lie in another space."""
        if not (self.active and self.active.result):
            return {}
        model = self.active.result.about.card.identity
        return {s: s.result for s in self.all if s.result and s.result.about.card.identity == model}

    def select(self, chosen: dict[SlideState, np.ndarray]) -> None:
        for state in self.all:
            state.selection = chosen.get(state, no_rows())
        holders = [state for state in self.all if len(state.selection)]
        if holders and self.active not in holders:
            self.activate(holders[0])
        self.selection_changed.emit()
