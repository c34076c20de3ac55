"""What is under the microscope: the active slide and any beside it, and the tool in the user's hand."""

from dataclasses import dataclass

import numpy as np
from psygnal import Signal

from napari_lymphoma.analysis.nuclei.picture import NucleusOverlays
from napari_lymphoma.analysis.pictures import Overlay
from napari_lymphoma.slides.field import FieldOfView
from napari_lymphoma.viewer.state.slides import OpenSlides, SlideState

MOST_PANES = 4
POINT = "point"
"""A tool, beside the `RULER` and the `OUTLINE`."""


@dataclass(eq=False)
class Pane:
    state: SlideState | None = None
    field: FieldOfView | None = None
    shows_overlay: bool = True
    overlays: tuple[Overlay, ...] = ()
    """For a pane beside the canvas. The canvas has napari's layers."""
    cursor: np.ndarray | None = None
    """The place that the mouse is at in another pane."""


class Stage:
    panes_changed = Signal()
    moved = Signal(Pane, object)
    """With the field that it had before."""
    pointed = Signal(Pane, object)
    """With the place of the mouse on its slide, or None as it leaves."""
    sketched = Signal(Pane, str, object)
    """With the tool, and the points of its drag on the slide."""
    repainted = Signal()
    """Something that is drawn over the panes has changed."""
    tool_changed = Signal()
    fields_asked_for = Signal(dict)
    """These fields are to be shown side by side, by the identities of their slides."""

    def __init__(self, slides: OpenSlides) -> None:
        self._slides = slides
        self._left_at: dict[str, FieldOfView] = {}
        self.main = Pane()
        """The pane of napari's canvas, which has the active slide."""
        self.panes = [self.main]
        self.tool = ""
        self.is_bare = False
        """She has hidden all that is drawn over the tissue."""
        self.unaligned: set[SlideState] = set()
        """Those that are not known to be neighbours of the first."""
        self.points: dict[SlideState, list[np.ndarray]] = {}
        """Those that she is pairing, to correct an alignment."""
        self.shows_nuclei = False
        """They take the place of the other overlays, on the slides that have been counted."""
        self.nuclei: dict[SlideState, NucleusOverlays] = {}
        slides.active_changed.connect(self._follow_active)
        slides.closed.connect(self._on_closed)
        self.panes_changed.connect(self._tell_the_slides)

    @property
    def beside(self) -> list[Pane]:
        return [pane for pane in self.panes if pane is not self.main]

    @property
    def states(self) -> list[SlideState]:
        """Each slide once, in the order of the panes."""
        return list(dict.fromkeys(pane.state for pane in self.panes if pane.state))

    def name_of(self, state: SlideState) -> str:
        """Its stain, if that tells it from the others, and its case, if theirs differ."""
        entry, entries = state.entry, [each.entry for each in self.states]
        if len({each.case for each in entries}) > 1:
            return entry.title
        is_told_by_stain = [each.stain for each in entries].count(entry.stain) == 1
        return entry.stain if entry.stain and is_told_by_stain else entry.name

    def is_drawn_on(self, pane: Pane) -> bool:
        return not self.is_bare and (pane.shows_overlay or pane is self.main)

    def nuclei_on(self, pane: Pane) -> Overlay | None:
        found = self.nuclei.get(pane.state) if self.shows_nuclei and pane.state else None
        return found.at(pane.field) if found and pane.field else None

    def overlays_beside(self, pane: Pane) -> tuple[Overlay, ...]:
        """What is drawn on a pane that is not the canvas."""
        nuclei = self.nuclei_on(pane)
        return () if not self.is_drawn_on(pane) else (nuclei,) if nuclei else pane.overlays

    def show_nuclei(self, shows_nuclei: bool) -> None:
        if shows_nuclei != self.shows_nuclei:
            self.shows_nuclei = shows_nuclei
            self.repainted.emit()

    def _follow_active(self) -> None:
        """Going to another slide clears the stage, so that none is left beside another patient's."""
        state = self._slides.active
        if pane := next((pane for pane in self.panes if state and pane.state is state), None):
            self.main = pane
            self.panes = [each for each in self.panes if each.state in self._slides.all]
        else:
            self.main = Pane(state, self._left_at.get(state.identity) if state else None)
            self.panes = [self.main]
            self.use("")
        self.panes_changed.emit()

    def _tell_the_slides(self) -> None:
        self._slides.in_view = self.states

    def _on_closed(self, state: SlideState) -> None:
        self.remove(*(pane for pane in self.beside if pane.state is state))

    def add(self, pane: Pane) -> None:
        self.panes = [*self.panes, pane]
        self.panes_changed.emit()

    def remove(self, *panes: Pane) -> None:
        """If the canvas's is among them, another slide becomes the active one."""
        left = [pane for pane in self.panes if pane not in panes]
        if self.main in panes and left:
            if left[0].state is self.main.state:  # It is shown twice.
                left[0] = self.main
            self._slides.activate(left[0].state)
        if left and left != self.panes:
            self.panes = left
            self.panes_changed.emit()

    def move(self, pane: Pane, field: FieldOfView) -> None:
        before, pane.field = pane.field, field
        if pane.state and (pane is self.main or pane.state is not self.main.state):
            self._left_at[pane.state.identity] = field
        if field != before:
            self.moved.emit(pane, before)

    def use(self, tool: str) -> None:
        """An empty name puts the tool down."""
        if tool != self.tool:
            self.tool = tool
            self.tool_changed.emit()

    def set_bare(self, is_bare: bool) -> None:
        self.is_bare = is_bare
        self.repainted.emit()
