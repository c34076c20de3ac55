"""The controllers and layers of the Analyse dock. They work whether or not it is open."""

from napari_lymphoma.viewer.analyse.analysing import Analysing
from napari_lymphoma.viewer.analyse.exclusions import Exclusions
from napari_lymphoma.viewer.analyse.exporting import Exporting
from napari_lymphoma.viewer.analyse.map_layer import DroppedResults, MapLayer
from napari_lymphoma.viewer.analyse.masking import Masking
from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.state.workspace import Workspace


class Analyse:
    def __init__(self, workspace: Workspace, canvas: Canvas) -> None:
        self.analysing = Analysing(workspace, focus=lambda: canvas.camera.view)
        self.map = MapLayer(workspace, canvas)
        self.analysing.starting.connect(self.map.reveal)
        self.masking = Masking(workspace, canvas)
        self.exclusions = Exclusions(workspace, canvas)
        self.exporting = Exporting(workspace)
        self._dropped = DroppedResults(workspace, canvas.viewer, self.analysing)
