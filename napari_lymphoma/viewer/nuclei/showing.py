"""Drawing the nuclei of the slides in view: outlines at high power, and a map at low power."""

import numpy as np
from psygnal import Signal

from napari_lymphoma.analysis.nuclei import maps
from napari_lymphoma.analysis.nuclei.picture import (
    NucleusOverlays,
    is_high_power,
    map_overlay,
    outline_overlay,
    with_frames,
)
from napari_lymphoma.analysis.nuclei.result import Nuclei
from napari_lymphoma.analysis.pictures import Overlay
from napari_lymphoma.features.nuclei.stains import DAB
from napari_lymphoma.slides.field import FieldOfView
from napari_lymphoma.slides.source import Box
from napari_lymphoma.viewer.canvas import layers
from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.canvas.qt_window import gl_canvas
from napari_lymphoma.viewer.canvas.view_layer import Subject, ViewLayer
from napari_lymphoma.viewer.nuclei.counting import Counting, Tracked
from napari_lymphoma.viewer.state.slides import SlideState
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets.legend_view import LegendView

NO_MAP = "No map"
RIVALS = (layers.MAP, layers.TISSUE_MAP, layers.GRADCAM, layers.EXCLUDED, layers.SELECTION)
"""Two sets of colours cannot be read through each other."""
CLEAR = Overlay(lambda field: np.zeros((*field.size[::-1], 4), np.uint8))


class Showing:
    changed = Signal()

    def __init__(self, workspace: Workspace, canvas: Canvas, counting: Counting) -> None:
        self._stage, self._slides, self._overlays = workspace.stage, workspace.slides, canvas.overlays
        self._counting, self._mapping = counting, workspace.jobs.task()
        self._kinds = {False: maps.DENSITY, True: maps.POSITIVE}
        """By whether the stain is DAB."""
        self._maps: dict[SlideState, tuple[Nuclei, str, Overlay]] = {}
        self._published: object = None
        self.layer = ViewLayer(workspace, canvas, layers.NUCLEI, self._subject)
        counting.changed.connect(self._publish)
        self._stage.repainted.connect(self._take_turns)
        self._stage.panes_changed.connect(self._take_turns)
        self._stage.moved.connect(self._map_the_next)
        self._stage.repainted.connect(self._map_the_next)
        self._overlays.visibility_changed.connect(self._give_way)
        if host := gl_canvas(canvas.viewer):
            self.legend = LegendView(host, self._stage, lambda: self._stage.main, self._is_layer_on)
            self.legend.follow(self.legend.refresh, self._overlays.visibility_changed)

    def _is_layer_on(self) -> bool:
        return self._overlays.is_visible(layers.NUCLEI)

    def kind_for(self, nuclei: Nuclei) -> str:
        return self._kinds[nuclei.stain == DAB]

    def set_kind(self, kind: str) -> None:
        if (tracked := self._counting.active) and tracked.drawn:
            self._kinds[tracked.drawn.stain == DAB] = kind
            self._stage.show_nuclei(True)
            self._publish()
            self.changed.emit()

    def _overlays_of(self, state: SlideState, tracked: Tracked, nuclei: Nuclei) -> NucleusOverlays:
        """An earlier map of the same kind stands in until the new one is ready."""
        _, kind, far = self._maps.get(state, (None, "", CLEAR))
        edges = [each.geometry for each, _ in tracked.counts.counts if each.geometry and not each.is_outline]
        field = tracked.shown and tracked.shown.nuclei.hottest_if_ready
        pair = outline_overlay(nuclei), far if kind == self.kind_for(nuclei) else CLEAR
        close, far = (with_frames(each, edges, field.outline if field else None) for each in pair)
        return NucleusOverlays(close, far, nuclei.search.scale)

    def _publish(self) -> None:
        drawn = {
            state: (tracked, tracked.drawn)
            for state in self._stage.states
            if (tracked := self._counting.tracked.get(state)) and tracked.drawn
        }
        self._maps = {state: each for state, each in self._maps.items() if state in drawn}
        given = [
            (*pair, pair[0].counts, pair[0].chosen, self._maps.get(state)) for state, pair in drawn.items()
        ]
        if (given, self._kinds) != self._published:
            self._published = given, dict(self._kinds)
            self._stage.nuclei = {state: self._overlays_of(state, *pair) for state, pair in drawn.items()}
            self._stage.repainted.emit()
        self._map_the_next()

    def _map_the_next(self) -> None:
        """Only those that can be seen, since a map of a million nuclei takes seconds."""
        for pane in self._stage.panes if self._stage.shows_nuclei else ():
            tracked = self._counting.tracked.get(pane.state) if pane.state else None
            if not ((state := pane.state) and pane.field and tracked and (nuclei := tracked.drawn)):
                continue
            if is_high_power(pane.field, nuclei.search.scale):
                continue
            kind = self.kind_for(nuclei)
            if self._maps.get(state, ())[:2] != (nuclei, kind) and not self._mapping.running:
                self._make_map(state, nuclei, kind)

    def _make_map(self, state: SlideState, nuclei: Nuclei, kind: str) -> None:
        """One at a time, of whatever is wanted by then."""

        def done(overlay: Overlay) -> None:
            self._maps[state] = nuclei, kind, overlay
            self._publish()

        self._mapping.start(
            lambda run: CLEAR if kind == NO_MAP else map_overlay(maps.nuclear_map(nuclei, kind)), done
        )

    def _subject(self) -> Subject | None:
        if (overlay := self._stage.nuclei_on(self._stage.main)) is None:
            return None

        def paint(box: Box, size: tuple[int, int]) -> np.ndarray:
            middle = np.add(box[:2], np.divide(box[2:], 2))
            return overlay.paint(FieldOfView.at(middle, np.diag(np.divide(box[2:], size)), size))

        return Subject(overlay.paint, paint, overlay)

    def _take_turns(self) -> None:
        is_leading = self._stage.nuclei_on(self._stage.main) is not None
        self._overlays.set_aside(RIVALS if is_leading else ())
        self.layer.draw()

    def _give_way(self) -> None:
        """She has asked for another overlay."""
        if self._overlays.aside and any(map(self._overlays.is_visible, RIVALS)):
            self._stage.show_nuclei(False)
