"""Taking her to where a stroke would help most, or to one of the map's regions."""

from psygnal import Signal

from napari_lymphoma.analysis.tissue_map.advice import Advice, advise
from napari_lymphoma.analysis.tissue_map.result import Region
from napari_lymphoma.slides.source import Box
from napari_lymphoma.viewer.canvas.camera import Camera
from napari_lymphoma.viewer.retrain.tissue.layer import TissueLayer
from napari_lymphoma.viewer.state.workspace import Workspace

ADVICE_SHARE_OF_CANVAS, REGION_SHARE_OF_CANVAS = 0.2, 0.6
NO_DOUBT = "The map is in no doubt anywhere on this slide. Check it by eye, and draw where it is wrong."


class Guide:
    said = Signal(str)

    def __init__(self, workspace: Workspace, camera: Camera, layer: TissueLayer) -> None:
        self._slides, self._camera, self._layer = workspace.slides, camera, layer
        self._task = workspace.jobs.task()
        self._steps = 0
        for signal in (workspace.labelling.changed, self._slides.active_changed):
            signal.connect(self._start_again)

    def _start_again(self) -> None:
        self._task.cancel()
        self._steps = 0
        self.said.emit("")

    def next_place(self) -> None:
        """Pressed again with no stroke in between, it goes on to the next best."""
        state = self._slides.active
        if not (state and state.mapped):
            return
        found, strokes = state.mapped.found, state.strokes

        def done(places: list[Advice]) -> None:
            if not places:
                self.said.emit(NO_DOUBT)
                return
            place = places[self._steps % len(places)]
            self._steps += 1
            self._camera.look_at(place.box, ADVICE_SHARE_OF_CANVAS)
            self._layer.point_at(place.box)
            self._layer.reveal()
            self.said.emit(f"{place.text} Draw in the ring, or press again for another place.")

        self._task.start(lambda run: advise(found, strokes), done)

    def visit(self, region: Region) -> None:
        left, top, right, bottom = map(round, region.outline.bounds)
        self._camera.look_at(
            Box(left, top, max(right - left, 1), max(bottom - top, 1)), REGION_SHARE_OF_CANVAS
        )
