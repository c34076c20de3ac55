"""The classes and the labelling tools, for a diagnosis or for a tissue map."""

from collections.abc import Callable

from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog, QListWidget, QListWidgetItem

from napari_lymphoma.viewer.retrain.imports import Imports
from napari_lymphoma.viewer.retrain.tools import DRAW, ERASE, MOVE, PAINT, SELECT, LabelTools
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets import dialogs
from napari_lymphoma.viewer.widgets.parts import Panel, Part, Tools, button, column, row, swatch, text

TOOLS = {PAINT: "Paint", DRAW: "Draw", ERASE: "Erase", SELECT: "Select"}


class ClassPanel(Panel):
    def __init__(
        self,
        workspace: Workspace,
        tools: LabelTools,
        imports: Imports,
        brush: Part,
        detail: Callable[[str], str] = lambda name: "",
    ) -> None:
        """`detail` gives the words that follow a class's name."""
        super().__init__()
        self._slides, self._detail = workspace.slides, detail
        self._labelling, self._tools, self._imports = workspace.labelling, tools, imports
        self.list = QListWidget()
        self._listed: list[tuple[str, str]] = []
        self.list.setFixedHeight(132)  # So that the tools stay put as words come and go under them.
        self.tools = Tools(tools.use, MOVE, **TOOLS)
        self.label_selection = button("Label selection", tools.label_selection, "Selected tiles or outlines")
        self.undo = button("Undo", self._labelling.undo, "On this slide (Ctrl+Z)")
        self.redo = button("Redo", self._labelling.redo, "On this slide (Ctrl+Y)")
        self.add, self.rename = button("Add…", self._add), button("Rename…", self._rename)
        self.remove = button("Remove", self._remove)
        self.adopt, self.discard = button("Use as labels", self._adopt), button("Discard", imports.discard)
        self.previewed = text(bold=True)
        self._preview = column(self.previewed, row(self.adopt, self.discard))
        self.lay_out(
            self._preview,
            self.list,
            row(self.add, self.rename, button("Colour…", self._recolour), self.remove),
            self.tools,
            brush,
            row(self.label_selection, self.undo, self.redo),
        )
        self.layout().setContentsMargins(0, 0, 0, 0)
        self.list.currentRowChanged.connect(self._on_row)
        self.follow(self.show_classes, self._labelling.current_changed)
        self.follow(self._show_undo, self._labelling.changed, self._slides.active_changed)
        self.follow(self._show_tool, tools.changed)
        self.follow(self._show_preview, imports.changed)
        for show in (self._show_undo, self.show_classes, self._show_tool, self._show_preview):
            show()

    def hideEvent(self, event: object) -> None:
        """With the tools out of sight, a click on the slide must not paint."""
        if self._tools.tool != MOVE:
            self._tools.use(MOVE)

    def _show_undo(self) -> None:
        state, store = self._slides.active, self._labelling.store
        self.undo.setEnabled(bool(state and store and store.can_undo(state.identity)))
        self.redo.setEnabled(bool(state and store and store.can_redo(state.identity)))

    def _show_tool(self) -> None:
        self.tools.show_tool(self._tools.tool)

    def _on_row(self, place: int) -> None:
        if place >= 0:
            self._labelling.choose_class(self._listed[place][0])

    def show_classes(self) -> None:
        classes = self._labelling.classes
        self.list.blockSignals(True)
        if list(classes.items()) != self._listed:
            self._listed = list(classes.items())
            self.list.clear()
            for colour in classes.values():
                self.list.addItem(QListWidgetItem(swatch(colour), ""))
        for place, name in enumerate(classes):
            self.list.item(place).setText("  ·  ".join(filter(None, [name, self._detail(name)])))
        if self._labelling.current in classes:
            self.list.setCurrentRow(list(classes).index(self._labelling.current))
        self.list.blockSignals(False)
        is_fixed = self._labelling.current in self._labelling.fixed_classes
        for each in (self.rename, self.remove):
            each.setEnabled(not is_fixed)
            each.setToolTip("This class came with the loaded map" if is_fixed else "")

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
        if not old or (new := dialogs.ask_name(self, "Rename the class on every slide", old)) is None:
            return
        others = {name.casefold(): name for name in self._labelling.classes if name != old}
        taken = others.get(new.strip().casefold())
        if not taken or dialogs.confirm(self, f"{taken} is a class already. Merge {old} into it?", "Merge"):
            self._labelling.rename_class(old, new)

    def _recolour(self) -> None:
        if (name := self._labelling.current) in self._labelling.classes and name:
            colour = QColorDialog.getColor(QColor(self._labelling.classes[name]), self)
            if colour.isValid():
                self._labelling.recolour_class(name, colour.name())

    def _remove(self) -> None:
        name = self._labelling.current
        if name and dialogs.confirm(self, f"Remove {name}, and its labels on every slide?", "Remove"):
            self._labelling.rename_class(name, None)
