"""Classes, the slide's case, and the labelling tools."""

from functools import partial

from qtpy.QtGui import QColor
from qtpy.QtWidgets import (
    QColorDialog,
    QInputDialog,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QMessageBox,
    QVBoxLayout,
    QWidget,
)

from napari_lymphoma.viewer import layers
from napari_lymphoma.viewer.state.session import Session
from napari_lymphoma.viewer.widgets.parts import Follower, button, column, row, swatch, text


class LabelPanel(QWidget, Follower):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._labelling = session, session.labelling
        self.case = QLineEdit(placeholderText="the same for all of one patient's slides")
        self.classes = QListWidget()
        self.classes.setMinimumHeight(110)
        self.paint = button("Paint", partial(self._labelling.start_tool, layers.PAINTED), "Paint whole tiles")
        self.draw = button("Draw", partial(self._labelling.start_tool, layers.DRAWN), "Draw an outline")
        self.label_selection = button(
            "Label selection", self._labelling.label_selection, "The selected tiles or outlines"
        )
        self.undo = button("Undo", self._labelling.undo)
        self.add = button("Add…", self._add)
        self.adopt = button("Use the shown annotations as labels", self._labelling.adopt_shown)
        content = column(
            row("Case", self.case),
            self.classes,
            row(
                self.add,
                button("Rename…", self._rename),
                button("Colour…", self._recolour),
                button("Remove", self._remove),
            ),
            row(self.paint, self.draw, self.label_selection, self.undo),
            self.adopt,
            text(
                "Choose a class, then paint or draw. Labels are saved as you go. Set the case, or the model "
                "cannot be tested on unseen patients. Drop a QuPath, ImageScope or ASAP file to import it."
            ),
        )
        QVBoxLayout(self).addWidget(content)
        self.case.editingFinished.connect(self._set_case)
        self.classes.currentTextChanged.connect(self._labelling.choose_class)
        self.follow(session.labels_changed, self._refresh)
        self.follow(session.slides_changed, self._show_case)
        self._refresh()

    def _show_case(self) -> None:
        document = self._session.active
        self.case.setEnabled(document is not None)
        self.case.setText(document and document.record.case or "")

    def _set_case(self) -> None:
        if self.case.isModified():
            self.case.setModified(False)
            self._labelling.describe(case=self.case.text().strip() or None)

    def _refresh(self) -> None:
        if not self.case.isModified():
            self._show_case()
        self.classes.blockSignals(True)
        self.classes.clear()
        for name, colour in self._session.classes.items():
            self.classes.addItem(QListWidgetItem(swatch(colour), name))
            if name == self._labelling.current:
                self.classes.setCurrentRow(self.classes.count() - 1)
        self.classes.blockSignals(False)
        self.undo.setEnabled(self._session.store.can_undo)

    def _add(self) -> None:
        name, accepted = QInputDialog.getText(self, "Add a class", "Name")
        if accepted:
            self._labelling.add_class(name)

    def _rename(self) -> None:
        if old := self._labelling.current:
            new, accepted = QInputDialog.getText(self, "Rename the class", "On every slide, to", text=old)
            if accepted:
                self._labelling.current = new.strip()
                self._labelling.change(partial(self._session.store.rename_class, old, new))

    def _recolour(self) -> None:
        if name := self._labelling.current:
            colour = QColorDialog.getColor(QColor(self._session.classes[name]), self)
            if colour.isValid():
                self._labelling.change(partial(self._session.store.recolour_class, name, colour.name()))

    def _remove(self) -> None:
        name, question = self._labelling.current, "Remove the chosen class, and its labels on every slide?"
        if (
            name
            and QMessageBox.question(self, "Remove the class", question) == QMessageBox.StandardButton.Yes
        ):
            self._labelling.change(partial(self._session.store.rename_class, name, None))
