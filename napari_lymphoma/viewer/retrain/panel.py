"""The Retrain dock."""

from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.retrain.feature import Retrain
from napari_lymphoma.viewer.retrain.label_panel import LabelPanel
from napari_lymphoma.viewer.retrain.models_panel import ModelsPanel
from napari_lymphoma.viewer.retrain.train_panel import TrainPanel
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets.gallery import NEXT, GalleryPanel
from napari_lymphoma.viewer.widgets.parts import Panel, tabs


class RetrainPanel(Panel):
    def __init__(self, workspace: Workspace, canvas: Canvas, feature: Retrain) -> None:
        super().__init__()
        self.label = LabelPanel(workspace, feature.tools, feature.imports)
        self.train = TrainPanel(workspace, canvas.viewer, feature.teaching)
        self.next = GalleryPanel(workspace, canvas.camera, only=NEXT)
        self.models = ModelsPanel(workspace, feature.shelf)
        panels = {"Label": self.label, "Train": self.train, "Label next": self.next, "Models": self.models}
        self.tabs = tabs(panels)
        self.lay_out(self.tabs)
