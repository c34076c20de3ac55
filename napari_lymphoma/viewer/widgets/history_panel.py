"""Every model so far, with its data and score. One click goes back to any."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QVBoxLayout, QWidget

from napari_lymphoma.base.files import safe_name
from napari_lymphoma.models.model_file import SUFFIX
from napari_lymphoma.viewer.state.session import Session
from napari_lymphoma.viewer.widgets.parts import Follower, ask_path, button, column, row, text

PATTERN = f"Models (*{SUFFIX});;All files (*)"


class HistoryPanel(QWidget, Follower):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._models = session.models
        self.list, self.card = QListWidget(wordWrap=True), text()
        self.list.setFixedHeight(160)
        self.save, self.load = (
            button("Save…", self._save, "One file, with no pixels, paths or case names"),
            button("Load…", self._load),
        )
        QVBoxLayout(self).addWidget(column(self.list, row(self.save, self.load), self.card, None))
        self.list.itemClicked.connect(lambda item: self._models.choose(item.data(Qt.ItemDataRole.UserRole)))
        self.follow(self._models.changed, self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        self.list.clear()
        for source, card in reversed(self._models.cards.items()):
            item = QListWidgetItem(f"{card.name}, {sum(card.tiles)} tiles\n{card.headline}")
            item.setData(Qt.ItemDataRole.UserRole, source)
            self.list.addItem(item)
            if source == self._models.source:
                self.list.setCurrentItem(item)
        if model := self._models.model:
            self.card.setText("\n".join(f"{key}: {value}" for key, value in model.facts().items()))

    def _save(self) -> None:
        name = safe_name(self._models.model.card.name) + SUFFIX if self._models.model else ""
        if path := ask_path(self, "Save the model", "save", PATTERN, name):
            self._models.save(path)

    def _load(self) -> None:
        if path := ask_path(self, "Load a model", "open", PATTERN):
            self._models.choose(path)
