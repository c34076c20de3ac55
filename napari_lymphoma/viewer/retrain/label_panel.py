"""Classes, the slide's case, and the labelling tools."""

from magicgui.widgets import SpinBox
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog, QListWidget, QListWidgetItem

from napari_lymphoma.viewer.retrain.imports import Imports
from napari_lymphoma.viewer.retrain.tools import DRAW, ERASE, MOVE, PAINT, SELECT, LabelTools
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets import dialogs
from napari_lymphoma.viewer.widgets.forms import Typed, form
from napari_lymphoma.viewer.widgets.parts import Panel, Tools, button, column, row, swatch, text

TOOLS = {PAINT: "Paint", DRAW: "Draw", ERASE: "Erase", SELECT: "Select"}
HELP = (
    "Choose a class, then paint tiles or draw an outline. Hold Space to move the slide, and press Esc to "
    "put the tool down. Labels are saved as you go. Set the case, or the model cannot be tested on unseen "
    "patients. Drop a QuPath, ImageScope or ASAP file to import it."
)


class LabelPanel(Panel):
    def __init__(self, workspace: Workspace, tools: LabelTools, imports: Imports) -> None:
        super().__init__()
        self._slides, self._catalogue = workspace.slides, workspace.catalogue
        self._labelling, self._tools, self._imports = workspace.labelling, tools, imports
        self.case = Typed("Case", self._set_case, "the same for all of one patient's slides")
        self.brush = SpinBox(label="Brush, in tiles", value=tools.brush_width, min=1, max=25)
        self.classes = QListWidget()
        self._listed: list[tuple[str, str]] = []
        self.classes.setMinimumHeight(110)
        self.tools = Tools(tools.use, MOVE, **TOOLS)
        self.label_selection = button("Label selection", tools.label_selection, "Selected tiles or outlines")
        self.undo = button("Undo", self._labelling.undo, "On this slide (Ctrl+Z)")
        self.redo = button("Redo", self._labelling.redo, "On this slide (Ctrl+Y)")
        self.add, self.rename = button("Add…", self._add), button("Rename…", self._rename)
        self.remove = button("Remove", self._remove)
        self.adopt, self.discard = button("Use as labels", self._adopt), button("Discard", imports.discard)
        self.previewed = text(bold=True)
        self._preview = column(self.previewed, row(self.adopt, self.discard))
        self._forms = form(self.case), form(self.brush)
        self.lay_out(
            self._preview,
            self._forms[0],
            self.classes,
            row(self.add, self.rename, button("Colour…", self._recolour), self.remove),
            self.tools,
            self._forms[1],
            row(self.label_selection, self.undo, self.redo),
            text(HELP),
        )
        self.brush.changed.connect(lambda width: setattr(tools, "brush_width", width))
        self.classes.currentTextChanged.connect(self._labelling.choose_class)
        self.follow(self._show_slide, self._slides.active_changed, self._slides.entry_changed)
        self.follow(self._show_classes, self._labelling.current_changed)
        self.follow(self._show_undo, self._labelling.changed)
        self.follow(self._show_tool, tools.changed)
        self.follow(self._show_preview, imports.changed)
        for show in (self._show_slide, self._show_classes, self._show_tool, self._show_preview):
            show()

    def hideEvent(self, event: object) -> None:
        """With the tools out of sight, a click on the slide must not paint."""
        if self._tools.tool != MOVE:
            self._tools.use(MOVE)

    def _show_slide(self) -> None:
        state = self._slides.active
        self.case.show_fact(state.entry if state else None, "case")
        self._show_undo()

    def _set_case(self, identity: str, case: str) -> None:
        self._catalogue.change(lambda project: project.describe(identity, case=case))

    def _show_undo(self) -> None:
        state = self._slides.active
        self.undo.setEnabled(bool(state and state.project.labels.can_undo(state.identity)))
        self.redo.setEnabled(bool(state and state.project.labels.can_redo(state.identity)))

    def _show_tool(self) -> None:
        self.tools.show_tool(self._tools.tool)

    def _show_classes(self) -> None:
        classes = self._catalogue.classes
        self.classes.blockSignals(True)
        if list(classes.items()) != self._listed:
            self._listed = list(classes.items())
            self.classes.clear()
            for name, colour in classes.items():
                self.classes.addItem(QListWidgetItem(swatch(colour), name))
        if self._labelling.current in classes:
            self.classes.setCurrentRow(list(classes).index(self._labelling.current))
        self.classes.blockSignals(False)

    def _show_preview(self) -> None:
        layer, state = self._imports.waiting, self._slides.active
        self._preview.setVisible(layer is not None)
        self.adopt.setEnabled(state is not None)
        if layer is not None:
            where = f"on {state.slide.name}" if state else "without its slide"
            self.previewed.setText(f"{layer.name} is shown {where}, and is not yet labels.")

    def _adopt(self) -> None:
        def agrees(classes: list[str]) -> bool:
            question = (
                f"These regions cover some of your labels of {', '.join(classes)}, and will replace them."
            )
            return dialogs.confirm(self, f"{question} Undo brings yours back.", "Replace")

        self._imports.adopt(agrees)

    def _add(self) -> None:
        if (name := dialogs.ask_name(self, "Add a class")) is not None:
            self._labelling.add_class(name)

    def _rename(self) -> None:
        old = self._labelling.current
        if old and (new := dialogs.ask_name(self, "Rename the class on every slide", old)) is not None:
            self._labelling.rename_class(old, new)

    def _recolour(self) -> None:
        if (name := self._labelling.current) in self._catalogue.classes and name:
            colour = QColorDialog.getColor(QColor(self._catalogue.classes[name]), self)
            if colour.isValid():
                self._labelling.recolour_class(name, colour.name())

    def _remove(self) -> None:
        name = self._labelling.current
        if name and dialogs.confirm(self, f"Remove {name}, and its labels on every slide?", "Remove"):
            self._labelling.rename_class(name, None)
