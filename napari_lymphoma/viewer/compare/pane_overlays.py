"""The overlays of the panes beside the canvas: each slide's own map and labels."""

from functools import partial
from typing import NamedTuple

from psygnal import Signal

from napari_lymphoma.analysis.pictures import Overlay, diagnosis_overlay, labels_overlay, tissue_overlay
from napari_lymphoma.analysis.tiles.overlay import class_colours
from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.analysis.tissue_map.result import TissueMap
from napari_lymphoma.project import tissue_work
from napari_lymphoma.viewer.state.jobs import Run
from napari_lymphoma.viewer.state.slides import SlideState
from napari_lymphoma.viewer.state.stage import Pane
from napari_lymphoma.viewer.state.workspace import Workspace


class _Stored(NamedTuple):
    result: TileMap | None = None
    found: TissueMap | None = None


class StoredResults:
    """What the project has of the slides that are side by side. The docks keep up only the active one's."""

    changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        self._stage, self._catalogue, self._models = workspace.stage, workspace.catalogue, workspace.models
        self._teacher, self._reading = workspace.map_teacher, workspace.jobs.task()
        self._stored: dict[SlideState, _Stored] = {}
        self._read_for: object = None
        slides = workspace.slides
        for signal in (self._stage.panes_changed, slides.entry_changed, slides.tiles_changed):
            signal.connect(self._read)
        self._catalogue.maps_changed.connect(self._read)

    def diagnosis(self, state: SlideState) -> TileMap | None:
        return state.result or self._stored.get(state, _Stored()).result

    def tissue_map(self, state: SlideState) -> TissueMap | None:
        """Never one from before her latest strokes."""
        if state is self._stage.main.state and state.is_mapping:
            return state.mapped.found if state.mapped else None
        return self._stored.get(state, _Stored()).found

    def _read(self) -> None:
        states = self._stage.states if len(self._stage.panes) > 1 else []
        current, active = self._catalogue.current_map, self._stage.main.state
        taught = active.mapped.model.card.identity if active and active.mapped else None
        wanted = {state: (state.slide, state.entry, self._models.chosen_for(state)) for state in states}
        if (wanted, current, taught) == self._read_for or not (wanted or self._stored):
            self.changed.emit()
            return
        self._read_for = wanted, current, taught
        self._stored = {state: each for state, each in self._stored.items() if state in states}
        teach = self._teacher() if current and states else None
        stored_map = self._catalogue.stored_map if teach else None

        def work(run: Run) -> dict[SlideState, _Stored]:
            maps = {}
            if teach and stored_map:
                entries = [state.entry for state in wanted]
                maps = tissue_work.current_maps(stored_map, entries, partial(teach, run))[1]
            return {
                state: _Stored(state.project.result(slide, model), maps.get(state.identity))
                for state, (slide, _, model) in wanted.items()
            }

        def done(stored: dict[SlideState, _Stored]) -> None:
            self._stored = stored
            self.changed.emit()

        self._reading.start(work, done)


class PaneOverlays:
    def __init__(self, workspace: Workspace, results: StoredResults) -> None:
        self._stage, self._catalogue, self._labelling = (
            workspace.stage,
            workspace.catalogue,
            workspace.labelling,
        )
        self._results, self._drawing = results, workspace.jobs.task()
        self._drawn_for: object = None
        for signal in (results.changed, self._labelling.changed, self._labelling.classes_changed):
            signal.connect(self._draw)

    def _draw(self) -> None:
        colours, wanted = dict(self._labelling.classes), {}
        for pane in self._stage.beside:
            if state := pane.state:
                found = (
                    self._results.tissue_map(state) if state.is_mapping else self._results.diagnosis(state)
                )
                wanted[pane] = found, self._labelling.shown_on(state)
        if (wanted, colours) == self._drawn_for or not (wanted or self._drawn_for):
            return
        self._drawn_for = wanted, colours

        def work(run: Run) -> dict[Pane, tuple[Overlay, ...]]:
            drawn = {}
            for pane, (found, labels) in wanted.items():
                overlays = [labels_overlay(labels, colours)] if labels else []
                if isinstance(found, TileMap):
                    overlays.insert(0, diagnosis_overlay(found, class_colours(found.classes, colours)))
                elif found:
                    overlays.insert(0, tissue_overlay(found, colours))
                drawn[pane] = tuple(overlays)
            return drawn

        def done(drawn: dict[Pane, tuple[Overlay, ...]]) -> None:
            for pane, overlays in drawn.items():
                pane.overlays = overlays
            self._stage.repainted.emit()

        self._drawing.start(work, done)
