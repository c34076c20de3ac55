"""The open slides, of which one is active, and what has been done to each."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from psygnal import Signal, SignalInstance

from napari_lymphoma.analysis.tiles.judged import JudgedTiles
from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.analysis.tissue_map.result import TissueMap
from napari_lymphoma.models.model import Model
from napari_lymphoma.models.tissue_map.model import TissueModel
from napari_lymphoma.project.index import Entry
from napari_lymphoma.project.project import Project
from napari_lymphoma.slides.annotations import Annotation
from napari_lymphoma.slides.marks import Mark
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.source import Box
from napari_lymphoma.viewer.state.catalogue import Catalogue
from napari_lymphoma.viewer.state.purpose import Purpose


def no_rows() -> np.ndarray:
    return np.zeros(0, int)


class Mapped(NamedTuple):
    """A slide's last whole tissue map, and the model that made it."""

    found: TissueMap
    model: TissueModel


@dataclass(eq=False)
class SlideState:
    project: Project
    slide: Slide
    entry: Entry
    labels: tuple[Annotation, ...] = ()
    strokes: tuple[Annotation, ...] = ()
    """Of the current tissue map. They are read only while the window is mapping."""
    marks: tuple[Mark, ...] = ()
    result: TileMap | None = None
    mapped: Mapped | None = None
    is_mapping: bool = False
    selection: np.ndarray = field(default_factory=no_rows)
    """Rows of its `tiles`."""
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

    @property
    def tiles(self) -> JudgedTiles | None:
        """What can be selected and explored: the tiles of its diagnosis, or the patches of its tissue map."""
        if self.is_mapping:
            return self.mapped.found.patches if self.mapped else None
        return self.result

    @property
    def is_filling_in(self) -> bool:
        """Whether its `tiles` are still arriving. A tissue map's come all at once."""
        return self.is_busy and not self.is_mapping

    def picture(self, tiles: JudgedTiles, row: int, side: int) -> np.ndarray:
        return self.slide.read(Box(*tiles.window(row).tolist()), (side, side)).pixels


class OpenSlides:
    opened = Signal(SlideState)
    closed = Signal(SlideState)
    active_changed = Signal()
    scale_changed = Signal(SlideState)
    entry_changed = Signal(SlideState)
    result_changed = Signal()
    tiles_changed = Signal()
    """The result or the tissue map, or which of the two is shown."""
    selection_changed = Signal()
    asked_for = Signal(str)
    """One of the project's slides is to be shown, by its identity."""

    def __init__(self, catalogue: Catalogue, purpose: Purpose) -> None:
        self._catalogue, self._purpose = catalogue, purpose
        self.all: list[SlideState] = []
        self.active: SlideState | None = None
        self.in_view: list[SlideState] = []
        catalogue.entries_changed.connect(self._follow_entries)
        catalogue.map_switched.connect(self._forget_the_map)
        purpose.changed.connect(self._follow_purpose)
        self.result_changed.connect(self.tiles_changed.emit)

    def _follow_purpose(self) -> None:
        for state in self.all:
            if state.is_mapping != self._purpose.is_mapping:
                state.is_mapping, state.selection = self._purpose.is_mapping, no_rows()
        self.result_changed.emit()
        self.selection_changed.emit()

    def _forget_the_map(self) -> None:
        for state in self.all:
            state.strokes = ()
            self.set_mapped(state, None)

    @property
    def shown_diagnosis(self) -> TileMap | None:
        """The active slide's result, unless the window is mapping."""
        return self.active.result if self.active and not self.active.is_mapping else None

    @property
    def shown_map(self) -> Mapped | None:
        """The active slide's tissue map, if the window is mapping."""
        return self.active.mapped if self.active and self.active.is_mapping else None

    def find(self, identity: str) -> SlideState | None:
        return next((state for state in self.all if state.identity == identity), None)

    def add(self, state: SlideState, activate: bool = True) -> None:
        state.is_mapping = self._purpose.is_mapping
        self.all.append(state)
        if state.entry.answers and not state.entry.model:  # Its map must stay when another is chosen.
            self.describe(state, model=state.entry.shown_model(self._catalogue.current))
        self._catalogue.refresh()
        self.opened.emit(state)
        if activate:
            self.activate(state)

    def close(self, *states: SlideState) -> None:
        closing = [state for state in states if state in self.all]
        self.all = [state for state in self.all if state not in closing]
        if self.active in closing:
            # One that was beside it comes before one that may be another patient's.
            self.activate(next((s for s in (*self.in_view, *self.all[::-1]) if s in self.all), None))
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
            state.result, state.mapped, state.selection = None, None, no_rows()
            self.scale_changed.emit(state)
            self.result_changed.emit()
            self.selection_changed.emit()
        if (entry.site, entry.stain) != (old.site, old.stain) and state.result:
            self.set_result(state, state.result)
        if entry != old:
            self.entry_changed.emit(state)

    def set_result(self, state: SlideState, result: TileMap | None) -> None:
        old, entry = state.tiles, state.entry
        state.result = result and result.with_guesses(state.guesses).at_site(entry.site).of_stain(entry.stain)
        self._announce(state, old, self.result_changed)

    def set_mapped(self, state: SlideState, mapped: Mapped | None) -> None:
        old, state.mapped = state.tiles, mapped
        self._announce(state, old, self.tiles_changed)

    def _announce(self, state: SlideState, old: JudgedTiles | None, signal: SignalInstance) -> None:
        """The same places stay selected, though rows move as tiles arrive."""
        new = state.tiles
        has_moved = len(state.selection) > 0 and new is not old
        if has_moved and old and new and old.grid == new.grid:
            middles = old.positions[state.selection] + old.grid.span // 2
            rows = new.raster[tuple(middles.T)]
            state.selection = rows[rows >= 0].astype(int)
        elif has_moved:
            state.selection = no_rows()
        signal.emit()
        if has_moved:
            self.selection_changed.emit()

    def comparable_tiles(self) -> dict[SlideState, JudgedTiles]:
        """Those by the active slide's model. Another model's tiles lie in another space."""
        if not (self.active and self.active.tiles):
            return {}
        model = self.active.tiles.model_identity
        return {s: s.tiles for s in self.all if s.tiles and s.tiles.model_identity == model}

    def select(self, chosen: dict[SlideState, np.ndarray]) -> None:
        for state in self.all:
            state.selection = chosen.get(state, no_rows())
        holders = [state for state in self.all if len(state.selection)]
        if holders and self.active not in holders:
            self.activate(holders[0])
        self.selection_changed.emit()
