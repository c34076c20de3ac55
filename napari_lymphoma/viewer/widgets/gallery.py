"""A gallery of tiles worth a look. The arrow keys step through it, and 1 to 9 label."""

from typing import Any

import numpy as np
from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtWidgets import QListWidgetItem

from napari_lymphoma.analysis.tiles import review
from napari_lymphoma.analysis.tiles.judged import JudgedTiles
from napari_lymphoma.base.progress import Step
from napari_lymphoma.slides.annotations import Annotation
from napari_lymphoma.viewer.canvas.camera import Camera
from napari_lymphoma.viewer.state.jobs import Run
from napari_lymphoma.viewer.state.labelling import label_numbers
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets.forms import Choice, form
from napari_lymphoma.viewer.widgets.parts import Panel, PictureList, picture_icon, text

COUNT, SIDE = 24, 92
DOUBTFUL, DISSENTING, NEXT = KINDS = ("Most uncertain", "Unlike their neighbours", "Worth labelling next")


def _pick(
    kind: str | int, result: JudgedTiles, labels: tuple[Annotation, ...], classes: list[str]
) -> np.ndarray:
    """`kind` is one of `KINDS`, or the index of a class."""
    if kind == NEXT:
        return review.to_label_next(result, label_numbers(result.boxes, labels, classes) > 0, COUNT)
    if isinstance(kind, int):
        return review.typical(result, kind, COUNT)
    return review.doubtful(result, COUNT) if kind == DOUBTFUL else review.dissenting(result, COUNT)


class GalleryPanel(Panel):
    def __init__(self, workspace: Workspace, camera: Camera, only: str | None = None) -> None:
        super().__init__()
        self._slides = workspace.slides
        self._labelling, self._camera, self._only = workspace.labelling, camera, only
        self._task = self.own_task(workspace.jobs)
        self._filled: object = None
        self.kind, self.keys = Choice(label="Show"), text()
        self.gallery = PictureList(SIDE)
        self.gallery.installEventFilter(self)
        self._form = form(self.kind)
        self.lay_out(self._form, self.gallery, self.keys)
        self.kind.changed.connect(self._fill)
        self.gallery.currentRowChanged.connect(self._visit)
        self.follow(self._fill, self._slides.tiles_changed)
        self.follow(self._show_keys, self._labelling.classes_changed)
        self._show_keys()

    def showEvent(self, event: object) -> None:
        self._fill()

    def _show_keys(self) -> None:
        keys = ", ".join(f"{n} {name}" for n, name in enumerate(list(self._labelling.classes)[:9], 1))
        self.keys.setText(f"Arrow keys step through the tiles. To label one: {keys}.")

    def _offer_kinds(self, result: JudgedTiles | None) -> None:
        typical = [(f"Most typical of {name}", n) for n, name in enumerate(result.classes if result else ())]
        kinds = [(self._only, self._only)] if self._only else [*typical, *((kind, kind) for kind in KINDS)]
        self.kind.offer(kinds, self.kind.value if self.gallery.count() else None)

    def _fill(self) -> None:
        state = self._slides.active
        result = state.tiles if state and self.isVisible() and not state.is_filling_in else None
        self._offer_kinds(state.tiles if state else None)
        kind = self.kind.value
        if (result, kind) == self._filled:  # Another slide's tiles are arriving.
            return
        self._filled = result, kind
        self._task.cancel()
        self.gallery.clear()
        if not (state and result):
            return
        labels, classes = self._labelling.shown_on(state), list(self._labelling.classes)

        def add(tile: int, picture: np.ndarray) -> None:
            item = QListWidgetItem(picture_icon(picture), result.caption(tile))
            item.setData(Qt.ItemDataRole.UserRole, tile)
            self.gallery.addItem(item)

        def work(run: Run) -> None:
            for tile in _pick(kind, result, labels, classes).tolist():
                run(Step("Reading tiles"))
                run.post(add, tile, state.picture(result, tile, SIDE))

        self._task.start(work)

    def _visit(self, place: int) -> None:
        if place >= 0 and self._slides.active:
            self._camera.fly_to(self._slides.active, self.gallery.item(place).data(Qt.ItemDataRole.UserRole))
            self.gallery.setFocus()

    def eventFilter(self, watched: QObject, event: Any) -> bool:
        if event.type() not in (QEvent.Type.KeyPress, QEvent.Type.ShortcutOverride):
            return False
        names, place = list(self._labelling.classes)[:9], self.gallery.currentRow()
        number = int(event.key()) - int(Qt.Key.Key_1)
        if not (0 <= number < len(names) and place >= 0):
            return False
        event.accept()  # napari binds the digits to its tools.
        if event.type() == QEvent.Type.KeyPress:
            self._visit(place)
            self._labelling.label_selection(names[number])
            self.gallery.item(place).setText(f"✓ {names[number]}")
            self.gallery.setCurrentRow(min(place + 1, self.gallery.count() - 1))
        return True
