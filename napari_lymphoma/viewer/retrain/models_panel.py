"""Every model of the project, with its data and score."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QListWidget, QListWidgetItem

from napari_lymphoma.base.files import safe_name
from napari_lymphoma.base.text import counted
from napari_lymphoma.models.card import Card
from napari_lymphoma.models.model_file import SUFFIX
from napari_lymphoma.viewer.retrain.shelf import Shelf
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets import dialogs
from napari_lymphoma.viewer.widgets.parts import Panel, button, row, text

PATTERN = f"Models (*{SUFFIX});;All files (*)"


class ModelsPanel(Panel):
    def __init__(self, workspace: Workspace, shelf: Shelf) -> None:
        super().__init__()
        self._models, self._catalogue, self._shelf = workspace.models, workspace.catalogue, shelf
        self._listed: dict[str, Card] = {}
        self.list, self.card = QListWidget(wordWrap=True), text()
        self.list.setFixedHeight(190)
        self.rename, self.delete = button("Rename…", self._rename), button("Delete", self._delete)
        self.save = button("Save…", self._save, "One file, with no pixels, paths or case names")
        self.load = button("Load…", self._load)
        self.lay_out(self.list, row(self.rename, self.delete, self.save, self.load), self.card, None)
        self.list.currentItemChanged.connect(self._on_chosen)
        self.follow(self._show, self._models.changed, self._catalogue.models_changed)
        self._show()

    @property
    def _chosen(self) -> Card | None:
        return self._catalogue.cards.get(self._models.chosen)

    def _on_chosen(self, item: QListWidgetItem | None) -> None:
        if item is not None:
            self._shelf.use(item.data(Qt.ItemDataRole.UserRole))

    def _show(self) -> None:
        cards, chosen, model = self._catalogue.cards, self._models.chosen, self._models.model
        newest_first = list(cards)[::-1]
        self.list.blockSignals(True)
        if cards != self._listed:
            self._listed = cards
            self.list.clear()
            for identity in newest_first:
                item = QListWidgetItem(f"{cards[identity].name}\n{cards[identity].headline}")
                item.setData(Qt.ItemDataRole.UserRole, identity)
                self.list.addItem(item)
        self.list.setCurrentRow(newest_first.index(chosen) if chosen in cards else -1)
        self.list.blockSignals(False)
        is_own = chosen in newest_first[:-1]  # The oldest is the bundled one.
        self.rename.setEnabled(is_own)
        self.delete.setEnabled(is_own)
        self.save.setEnabled(chosen in cards)
        self.card.setText(
            "\n".join(f"{key}: {value}" for key, value in model.facts().items()) if model else ""
        )

    def _rename(self) -> None:
        card = self._chosen
        if card and (name := dialogs.ask_name(self, "Rename the model", card.name)) is not None:
            self._shelf.rename(card.identity, name)

    def _delete(self) -> None:
        if card := self._chosen:
            count = self._shelf.maps_by(card.identity)
            maps = f", and its map of {counted(count, 'slide')}" if count else ""
            question = f"Delete {card.name}{maps}? This cannot be undone. Your labels stay."
            if dialogs.confirm(self, question, "Delete"):
                self._shelf.delete(card.identity)

    def _save(self) -> None:
        if card := self._chosen:
            name = safe_name(card.name) + SUFFIX
            if path := dialogs.ask_path(self, "Save the model", "save", PATTERN, name):
                self._shelf.save(card.identity, path)

    def _load(self) -> None:
        if path := dialogs.ask_path(self, "Load a model", "open", PATTERN):
            self._shelf.load(path)
