"""The controllers and layers of the Retrain dock. They work whether or not it is open."""

from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.retrain.archive.learning import Learning
from napari_lymphoma.viewer.retrain.imports import Imports
from napari_lymphoma.viewer.retrain.label_layer import LabelLayer
from napari_lymphoma.viewer.retrain.shelf import Shelf
from napari_lymphoma.viewer.retrain.teaching import Teaching
from napari_lymphoma.viewer.retrain.tissue.feature import MapTissue
from napari_lymphoma.viewer.retrain.tools import LabelTools
from napari_lymphoma.viewer.state.workspace import Workspace


class Retrain:
    def __init__(self, workspace: Workspace, canvas: Canvas) -> None:
        self.labels = LabelLayer(workspace, canvas)
        self.tools = LabelTools(workspace, canvas, self.labels)
        self.imports = Imports(workspace, canvas)
        self.teaching = Teaching(workspace)
        self.learning = Learning(workspace, self.teaching.task)
        self.shelf = Shelf(workspace)
        self.tissue = MapTissue(workspace, canvas)
