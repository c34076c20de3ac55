"""The tools that measure, and the list of annotations with their notes."""

from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QHeaderView, QLineEdit, QTreeWidget, QTreeWidgetItem

from napari_lymphoma.slides.marks import FIELD, OUTLINE, RULER
from napari_lymphoma.viewer.navigate.feature import Navigate
from napari_lymphoma.viewer.navigate.measuring import KEYS, Listed
from napari_lymphoma.viewer.navigate.trace import HIGH_POWER
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets import dialogs
from napari_lymphoma.viewer.widgets.parts import Panel, Tools, button, row, say, text

HINTS = {
    RULER: "Drag from one end to the other, on any slide. Esc puts the ruler down.",
    OUTLINE: "Drag around it, on any slide. Esc puts the pen down.",
}
AT_REST = (
    f"{KEYS[RULER]} is the ruler, {KEYS[OUTLINE]} an outline and {KEYS[FIELD]} a bookmark. "
    "No model learns from these."
)
MOST_LISTED, WIDEST_COLUMN = 500, 95


class MeasurePanel(Panel):
    def __init__(self, workspace: Workspace, feature: Navigate) -> None:
        super().__init__()
        self._stage, self._marking, self._measuring = workspace.stage, workspace.marking, feature.measuring
        self._catalogue = workspace.catalogue
        self._items: list[Listed] = []
        self._noted: Listed | None = None
        self._shown: object = None
        self.tools = Tools(self._measuring.use, "", **{RULER: "Ruler", OUTLINE: "Outline"})
        self.bookmark = button("Bookmark field", self._measuring.bookmark, "It goes in the case's report")
        self.hint, self.about = text(), text()
        self.list = QTreeWidget(rootIsDecorated=False, uniformRowHeights=True)
        self.list.setHeaderLabels(["Name", "Slide", "Size", "Note"])
        self.list.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.list.header().setMaximumSectionSize(WIDEST_COLUMN)
        self.list.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.list.header().setSectionResizeMode(3, QHeaderView.ResizeMode.Stretch)
        self.name, self.note = QLineEdit(placeholderText="Name"), QLineEdit(placeholderText="Note")
        self.delete = button("Delete", self._measuring.delete_chosen)
        self.clear_trace = button(
            "Clear trace", feature.trace.clear, f"The green in the overview: seen at {HIGH_POWER}x or more"
        )
        self.export = button("To QuPath…", self._export, "The active slide's rulers, outlines and fields")
        self.lay_out(
            row(self.tools, self.bookmark),
            self.hint,
            row(self.name, self.delete),
            self.note,
            self.list,
            self.about,
            row(self.export, self.clear_trace),
        )
        self.list.itemClicked.connect(self._go_to)
        self.list.currentItemChanged.connect(self._go_to)
        for field in (self.name, self.note):
            field.editingFinished.connect(self._save_typed)
            field.returnPressed.connect(self._leave_typing)
        slides, stage = workspace.slides, self._stage
        changes = (
            self._marking.changed,
            stage.panes_changed,
            workspace.labelling.changed,
            slides.entry_changed,
        )
        self.follow(self._show, *changes)
        self.follow(self._show_tool, stage.tool_changed)
        self._show()
        self._show_tool()

    def _show_tool(self) -> None:
        self.tools.show_tool(self._stage.tool)
        self.hint.setText(HINTS.get(self._stage.tool, AT_REST))  # type: ignore[call-overload]

    def _go_to(self, line: QTreeWidgetItem | None) -> None:
        if line and (index := line.data(0, Qt.ItemDataRole.UserRole)) is not None:
            self._measuring.go_to(self._items[index])

    def _save_typed(self) -> None:
        """To the annotation that it was typed for, however she leaves it."""
        for field, save in ((self.name, self._measuring.set_name), (self.note, self._measuring.set_note)):
            if (item := self._noted) and field.isModified():
                field.setModified(False)
                save(item, field.text().strip())

    def _leave_typing(self) -> None:
        """Or her next M would be added to the note."""
        self.list.setFocus()

    def _export(self) -> None:
        state = self._stage.main.state
        name = f"{Path(state.entry.name).stem} measured.geojson" if state else ""
        if path := dialogs.ask_path(self, "Save for QuPath", "save", "GeoJSON (*.geojson)", name):
            self._measuring.export(path)

    def _fill(self) -> None:
        """Only if it has changed: the line under the mouse must outlive its own click."""
        names = {state: self._stage.name_of(state) for state in self._stage.states}
        shown = [(m.key, m.name, m.note, id(m.geometry), state.slide) for state, m, _ in self._items], names
        if shown == self._shown:
            return
        self._shown = shown
        self.list.clear()
        self.list.setColumnHidden(1, len(names) < 2)
        for index, (state, mark, _) in enumerate(self._items[:MOST_LISTED]):
            size = mark.size(state.identity, state.slide.scale, in_short=True)
            where = "" if len(mark.fields) > 1 else names[state]
            line = QTreeWidgetItem(self.list, [mark.name, where, size, mark.note])
            line.setData(0, Qt.ItemDataRole.UserRole, index)
        if len(self._items) > MOST_LISTED:
            QTreeWidgetItem(self.list, [f"and {len(self._items) - MOST_LISTED} more"])

    def _describe(self, item: Listed) -> str:
        state, mark, _ = item
        others = len(mark.fields.keys() & self._catalogue.entries.keys() - {state.identity})
        where = self._stage.name_of(state) + f" and {others} more" * bool(others)
        return f"{mark.name}, on {where}: {mark.size(state.identity, state.slide.scale)}. {mark.origin}"

    def _show(self) -> None:
        if self._noted and self._noted.mark.key != self._marking.chosen:
            self._save_typed()
        self._items = self._measuring.listed()
        index = next((n for n, item in enumerate(self._items) if item.mark.key == self._marking.chosen), -1)
        if index < 0:
            self._save_typed()
        self._noted = chosen = self._items[index] if index >= 0 else None
        self.list.blockSignals(True)
        self._fill()
        self.list.setCurrentItem(self.list.topLevelItem(index))
        self.list.blockSignals(False)
        say(self.about, self._describe(chosen) if chosen else "")
        for widget in (self.note, self.delete):
            widget.setEnabled(chosen is not None)
        self.export.setEnabled(bool(self._stage.main.state and self._stage.main.state.marks))
        self.name.setEnabled(bool(chosen and not chosen.label))
        for field, fact in ((self.name, "name"), (self.note, "note")):
            if not field.isModified():
                field.setText(getattr(chosen.mark, fact) if chosen else "")
