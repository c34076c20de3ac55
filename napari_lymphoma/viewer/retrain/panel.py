"""The Retrain dock. It begins with the choice of what to teach."""

from qtpy.QtWidgets import QStackedWidget

from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.retrain.archive.panel import ArchivePanel
from napari_lymphoma.viewer.retrain.feature import Retrain
from napari_lymphoma.viewer.retrain.label_panel import LabelPanel
from napari_lymphoma.viewer.retrain.models_panel import ModelsPanel
from napari_lymphoma.viewer.retrain.tissue.areas_panel import AreasPanel
from napari_lymphoma.viewer.retrain.tissue.draw_panel import DrawPanel
from napari_lymphoma.viewer.retrain.tissue.maps_panel import MapsPanel
from napari_lymphoma.viewer.retrain.train_panel import TrainPanel
from napari_lymphoma.viewer.state.purpose import DIAGNOSE, MAP_TISSUE
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets.gallery import NEXT, GalleryPanel
from napari_lymphoma.viewer.widgets.parts import Panel, Tools, column, tabs, text

MEANINGS = {
    MAP_TISSUE: "Where is what? Paint a few strokes on this slide, and get follicles, paracortex, fat or "
    "any tissue that you name, with their areas. It follows as you draw.",
    DIAGNOSE: "What is this case? Give it your archive and its spreadsheet, or label regions from many "
    "patients, and train a model that offers a subtype for new ones.",
}


class RetrainPanel(Panel):
    def __init__(self, workspace: Workspace, canvas: Canvas, feature: Retrain) -> None:
        super().__init__()
        self._purpose = workspace.purpose
        self.purposes = Tools(self._choose, "", **{name: name for name in MEANINGS})
        self.purposes.setStyleSheet("QPushButton { font-weight: bold; padding: 6px }")

        self.label = LabelPanel(workspace, feature.tools, feature.imports)
        self.train = TrainPanel(workspace, canvas.viewer, feature.teaching)
        self.next = GalleryPanel(workspace, canvas.camera, only=NEXT)
        self.models = ModelsPanel(workspace, feature.shelf)
        self.archive = ArchivePanel(workspace, canvas.viewer, feature.learning)
        self.tabs = tabs(
            {
                "Label": self.label,
                "Train": self.train,
                "Label next": self.next,
                "Models": self.models,
                "Archive": self.archive,
            }
        )

        self.draw = DrawPanel(workspace, canvas, feature.tissue, feature.tools, feature.imports)
        self.areas, self.maps = (
            AreasPanel(workspace, feature.tissue),
            MapsPanel(workspace, canvas, feature.tissue),
        )
        self.map_tabs = tabs({"Draw": self.draw, "Areas": self.areas, "Maps and slides": self.maps})

        explained = [
            part for name, meaning in MEANINGS.items() for part in (text(name, bold=True), text(meaning))
        ]
        self._pages = {"": column(*explained, None), MAP_TISSUE: self.map_tabs, DIAGNOSE: self.tabs}
        self._stack = QStackedWidget()
        for page in self._pages.values():
            self._stack.addWidget(page)
        self.lay_out(self.purposes, self._stack)
        self.follow(self._show, self._purpose.changed)
        self._show()

    def _choose(self, purpose: str) -> None:
        """Pressing the chosen one again leaves it chosen."""
        self._purpose.choose(purpose or self._purpose.chosen)
        self._show()

    def _show(self) -> None:
        self.purposes.show_tool(self._purpose.chosen)
        self._stack.setCurrentWidget(self._pages[self._purpose.chosen])
