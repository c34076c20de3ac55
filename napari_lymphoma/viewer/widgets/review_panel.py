"""A gallery of tiles worth a look. The arrow keys step through it, and 1 to 9 label."""

import numpy as np
from qtpy.QtCore import QEvent, QObject, QSize, Qt
from qtpy.QtGui import QIcon
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QVBoxLayout, QWidget

from napari_lymphoma.analysis.tiles import review
from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.base.progress import Step
from napari_lymphoma.viewer.state.document import Document
from napari_lymphoma.viewer.state.labelling import label_numbers
from napari_lymphoma.viewer.state.session import Session
from napari_lymphoma.viewer.state.tasks import Run
from napari_lymphoma.viewer.widgets.parts import Follower, combo, pixmap, refill, row, text

COUNT, SIDE = 24, 92
DOUBTFUL, DISSENTING, NEXT = KINDS = ("Most uncertain", "Unlike their neighbours", "Worth labelling next")


def _pick(kind: str | int, document: Document, result: TileMap, classes: list[str]) -> np.ndarray:
    if kind == NEXT:
        return review.to_label_next(result, label_numbers(result.boxes, document.record, classes) > 0, COUNT)
    if isinstance(kind, int):
        return review.typical(result, kind, COUNT)
    return review.doubtful(result, COUNT) if kind == DOUBTFUL else review.dissenting(result, COUNT)


class ReviewPanel(QWidget, Follower):
    def __init__(self, session: Session, kinds: tuple[str, ...] | None = None) -> None:
        super().__init__()
        self._session, self._task, self._kinds = session, session.task(), kinds
        self.cancel_on_close(self._task)
        self.kind, self.keys = combo(), text()
        self.gallery = QListWidget(viewMode=QListWidget.ViewMode.IconMode, iconSize=QSize(SIDE, SIDE))
        self.gallery.setMovement(QListWidget.Movement.Static)
        self.gallery.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.gallery.setGridSize(QSize(SIDE + 10, SIDE + 26))
        self.gallery.installEventFilter(self)
        layout = QVBoxLayout(self)
        for part in (row("Show", self.kind), self.gallery, self.keys):
            layout.addWidget(part)
        self.kind.activated.connect(self._fill)
        self.gallery.currentRowChanged.connect(self._visit)
        self.follow(session.models.changed, self._show_kinds)
        self.follow(session.result_changed, self._fill)
        self.follow(session.labels_changed, self._show_keys)
        self._show_kinds()
        self._show_keys()

    def showEvent(self, event: object) -> None:
        self._fill()

    def _show_kinds(self) -> None:
        model = self._session.models.model
        typical = [(f"Most typical of {name}", n) for n, name in enumerate(model.classes if model else ())]
        kinds = [(kind, kind) for kind in self._kinds or KINDS]
        refill(
            self.kind,
            kinds if self._kinds else [*typical, *kinds],
            self.kind.currentData() if self.gallery.count() else 0,
        )

    def _show_keys(self) -> None:
        keys = ", ".join(f"{n} {name}" for n, name in enumerate(list(self._session.classes)[:9], 1))
        self.keys.setText(f"Arrow keys step through the tiles. To label one: {keys}.")

    def _fill(self) -> None:
        session, document, kind = self._session, self._session.active, self.kind.currentData()
        self._task.cancel()
        self.gallery.clear()
        if not (document and document.result and self.isVisible()) or session.analysing.task.running:
            return
        result, classes = document.result, list(session.classes)

        def add(tile: int, picture: np.ndarray) -> None:
            caption = f"{result.classes[result.leading[tile]]} {result.probabilities[tile].max():.0%}"
            caption = caption if result.calls[tile] >= 0 else f"{caption}?"
            plain = "fat" if result.is_fat[tile] else "unfamiliar"
            icon = QIcon(pixmap(picture))
            icon.addPixmap(pixmap(picture), QIcon.Mode.Selected)  # Qt would tint the tissue.
            item = QListWidgetItem(icon, caption if result.is_judged[tile] else plain)
            item.setData(Qt.ItemDataRole.UserRole, tile)
            self.gallery.addItem(item)

        def work(run: Run) -> None:
            for tile in _pick(kind, document, result, classes).tolist():
                run(Step("Reading tiles"))
                run.post(add, tile, document.picture(result.boxes[tile], SIDE))

        self._task.start(work)

    def _visit(self, place: int) -> None:
        if place >= 0 and self._session.active and self._session.active.result:
            self._session.fly_to(
                self._session.active, self.gallery.item(place).data(Qt.ItemDataRole.UserRole)
            )
            self.gallery.setFocus()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() not in (QEvent.Type.KeyPress, QEvent.Type.ShortcutOverride):
            return False
        names, place = list(self._session.classes)[:9], self.gallery.currentRow()
        number = int(event.key()) - int(Qt.Key.Key_1)
        if not (0 <= number < len(names) and place >= 0):
            return False
        event.accept()  # napari binds the digits to its tools.
        if event.type() == QEvent.Type.KeyPress:
            self._visit(place)
            self._session.labelling.label_tiles(names[number])
            self.gallery.item(place).setText(f"✓ {names[number]}")
            self.gallery.setCurrentRow(min(place + 1, self.gallery.count() - 1))
        return True
