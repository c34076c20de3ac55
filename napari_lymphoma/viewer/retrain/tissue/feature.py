"""The controllers and the layer of Map tissue."""

from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.retrain.tissue.guide import Guide
from napari_lymphoma.viewer.retrain.tissue.layer import TissueLayer
from napari_lymphoma.viewer.retrain.tissue.mapping import Mapping
from napari_lymphoma.viewer.retrain.tissue.shelf import MapShelf
from napari_lymphoma.viewer.state.workspace import Workspace


class MapTissue:
    def __init__(self, workspace: Workspace, canvas: Canvas) -> None:
        self.mapping = Mapping(workspace, focus=lambda: canvas.camera.view)
        self.layer = TissueLayer(workspace, canvas, self.mapping)
        self.guide = Guide(workspace, canvas.camera, self.layer)
        self.shelf = MapShelf(workspace)
