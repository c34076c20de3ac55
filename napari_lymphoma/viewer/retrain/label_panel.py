"""Labelling for a diagnosis: the slide's case, the classes and the tools."""

from magicgui.widgets import SpinBox

from napari_lymphoma.viewer.retrain.class_panel import ClassPanel
from napari_lymphoma.viewer.retrain.imports import Imports
from napari_lymphoma.viewer.retrain.tools import LabelTools
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets.forms import Typed, form
from napari_lymphoma.viewer.widgets.parts import Panel, text

HELP = (
    "Choose a class, then paint tiles or draw an outline. Hold Space to move the slide, and press Esc to "
    "put the tool down. Labels are saved as you go. Set the case, or the model cannot be tested on unseen "
    "patients. Drop a QuPath, ImageScope or ASAP file to import it."
)


class LabelPanel(Panel):
    def __init__(self, workspace: Workspace, tools: LabelTools, imports: Imports) -> None:
        super().__init__()
        self._slides, self._catalogue = workspace.slides, workspace.catalogue
        self.case = Typed("Case", self._set_case, "the same for all of one patient's slides")
        self.brush = SpinBox(label="Brush, in tiles", value=tools.brush_width, min=1, max=25)
        self._forms = form(self.case), form(self.brush)
        self.classes = ClassPanel(workspace, tools, imports, self._forms[1])
        self.lay_out(self._forms[0], self.classes, None, text(HELP))
        self.brush.changed.connect(lambda width: setattr(tools, "brush_width", width))
        self.follow(self._show_slide, self._slides.active_changed, self._slides.entry_changed)
        self._show_slide()

    def _show_slide(self) -> None:
        state = self._slides.active
        self.case.show_fact(state.entry if state else None, "case")

    def _set_case(self, identity: str, case: str) -> None:
        self._catalogue.change(lambda project: project.describe(identity, case=case))
