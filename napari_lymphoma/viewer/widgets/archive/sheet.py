"""A table in which some columns can be corrected from a drop-down."""

from collections.abc import Callable, Sequence
from html import escape
from typing import Any, NamedTuple

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import (
    QComboBox,
    QCompleter,
    QHeaderView,
    QStyledItemDelegate,
    QTableWidget,
    QTableWidgetItem,
)

LEFT_OUT = "(leave out)"
MARKED = QColor(213, 94, 0, 110)
WIDEST_COLUMN = 380


class Editable(NamedTuple):
    choices: Callable[[], Sequence[str]]
    save: Callable[[Any, str], object]
    """Is given the row's key and the new text, which is empty for `LEFT_OUT`."""


class Line(NamedTuple):
    key: Any
    cells: Sequence[str]
    is_marked: bool = False


class _DropDown(QStyledItemDelegate):
    def __init__(self, sheet: "Sheet", editable: Editable) -> None:
        super().__init__(sheet)
        self._sheet, self._editable = sheet, editable

    def createEditor(self, parent: Any, option: Any, index: Any) -> QComboBox:
        box = QComboBox(parent, editable=True, insertPolicy=QComboBox.InsertPolicy.NoInsert)
        box.addItems(list(self._editable.choices()))
        box.view().setMinimumWidth(box.view().sizeHintForColumn(0) + 24)
        # Completing as she types would turn H24-017 into H24-0173.
        box.completer().setCompletionMode(QCompleter.CompletionMode.PopupCompletion)
        box.activated.connect(lambda _: self._finish(box))
        return box

    def _finish(self, box: QComboBox) -> None:
        self.commitData.emit(box)
        self.closeEditor.emit(box)

    def setEditorData(self, box: Any, index: Any) -> None:
        box.setEditText(index.data())
        box.lineEdit().selectAll()

    def setModelData(self, box: Any, model: Any, index: Any) -> None:
        typed = " ".join(box.currentText().split())
        if typed != index.data():
            model.setData(index, typed)
            self._editable.save(self._sheet.lines[index.row()].key, "" if typed == LEFT_OUT else typed)


class Sheet(QTableWidget):
    def __init__(self, header: Sequence[str], editable: dict[int, Editable] | None = None) -> None:
        super().__init__(0, len(header), wordWrap=False)
        self._editable, self.lines = editable or {}, list[Line]()
        self.setHorizontalHeaderLabels([name + " ▾" * (n in self._editable) for n, name in enumerate(header)])
        self.verticalHeader().hide()
        self.horizontalHeader().setStretchLastSection(True)
        self.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Interactive)
        self.setSelectionMode(QTableWidget.SelectionMode.SingleSelection)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.clicked.connect(lambda index: index.column() in self._editable and self.edit(index))
        for column, each in self._editable.items():
            self.setItemDelegateForColumn(column, _DropDown(self, each))

    def fill(self, lines: list[Line]) -> None:
        """In place, so that it does not jump from the row that she has just corrected."""
        old, self.lines = self.lines, lines
        self.setRowCount(len(lines))
        for row, line in enumerate(lines):
            for column, cell in enumerate(line.cells):
                shown = self.item(row, column)
                if row < len(old) and old[row] == line and shown.text() == cell:
                    continue
                item = QTableWidgetItem(cell)
                item.setToolTip(cell and f"<p>{escape(cell)}</p>")  # A long one is cut short.
                if column not in self._editable:
                    item.setFlags(item.flags() & ~Qt.ItemFlag.ItemIsEditable)
                if line.is_marked:
                    item.setBackground(MARKED)
                self.setItem(row, column, item)
        if not old:
            self.resizeColumnsToContents()
            for column in range(self.columnCount() - 1):
                least = 150 if column in self._editable else 60
                self.setColumnWidth(column, min(max(self.columnWidth(column) + 12, least), WIDEST_COLUMN))
