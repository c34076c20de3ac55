"""The archive's cases that are most like the active slide, with their matching tiles under its own."""

from contextlib import suppress

import numpy as np
from qtpy.QtCore import QSize, Qt
from qtpy.QtWidgets import QLabel, QListWidget, QListWidgetItem

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Step
from napari_lymphoma.project import places
from napari_lymphoma.project.casebook import MATCHED_TILES, NO_CASEBOOK, SimilarCase
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.source import Box
from napari_lymphoma.viewer.state.jobs import Run
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets.parts import Panel, button, picture_icon, pixmap, say, text

SIDE, GAP, COUNT = 96, 4, 5
STRIP = QSize(MATCHED_TILES * (SIDE + GAP) - GAP, SIDE)
MEANS = (
    "Under them are the cases most like it, each with its matching tiles. Click one to open it. "
    "Alike is not the same diagnosis: a stain or a scanner makes slides alike too."
)
UNFAMILIAR = "This tissue is unfamiliar, so even the nearest cases are not much like it."
NO_CASE = "This slide has no case. Give it one in Cases, so that its own patient is left out."


def _strip(slide: Slide, boxes: np.ndarray) -> np.ndarray:
    strip = np.full((STRIP.height(), STRIP.width(), 3), 255, np.uint8)
    for n, box in enumerate(boxes.tolist()):
        strip[:, n * (SIDE + GAP) :][:, :SIDE] = slide.read(Box(*box), (SIDE, SIDE)).pixels
    return strip


class SimilarPanel(Panel):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._slides, self._models, self._catalogue = workspace.slides, workspace.models, workspace.catalogue
        self._queue, self._task = workspace.jobs.queue, self.own_task(workspace.jobs)
        self._shown: object = None
        self._round: list[str] = []
        """The slide that the list is for, and then those that she has opened from it. It stays for them."""
        self.note, self.own, self.means = text(), QLabel(), text(MEANS)
        self.cases = QListWidget(viewMode=QListWidget.ViewMode.IconMode, iconSize=STRIP, wordWrap=True)
        self.cases.setMovement(QListWidget.Movement.Static)
        self.cases.setFlow(QListWidget.Flow.TopToBottom)
        self.cases.setWrapping(False)
        self.cases.setSpacing(3)
        self.cases.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.cases.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.own.setContentsMargins(7, 0, 0, 0)
        self.back = button("Back to that slide", lambda: self._slides.asked_for.emit(self._round[0]))
        self.lay_out(self.note, self.back, self.own, self.cases, self.means)
        self.cases.itemClicked.connect(self._visit)
        self.follow(self._show, self._slides.result_changed, self._slides.entry_changed, self._models.changed)
        self._show()

    def _visit(self, item: QListWidgetItem) -> None:
        self._round.append(item.data(Qt.ItemDataRole.UserRole))
        self._slides.asked_for.emit(self._round[-1])

    def showEvent(self, event: object) -> None:
        del self._round[1:]
        self._show()

    def _add(self, case: SimilarCase, picture: np.ndarray | None) -> None:
        entry = case.entry
        facts = " · ".join(
            filter(None, [entry.diagnosis or "No diagnosis", entry.case or entry.name, entry.site])
        )
        item = QListWidgetItem(facts + " (file not found)" * (picture is None))
        if picture is not None:
            item.setIcon(picture_icon(picture))
        item.setData(Qt.ItemDataRole.UserRole, entry.identity)
        self.cases.addItem(item)

    def _show(self) -> None:
        state, model, result = self._slides.active, self._models.model, self._slides.shown_diagnosis
        self.back.setVisible(bool(state and state.identity in self._round[1:]))
        if len(self._round) > 1 and (state is None or state.identity in self._round):
            return
        is_ready = state and self.isVisible() and not state.is_busy
        if not (is_ready and model and result and result.model_identity == model.card.identity):
            result = None
        wanted = result, state and state.entry.case, model and model.card
        if wanted == self._shown:
            return
        self._shown, self._round = wanted, []
        self._task.cancel()
        self.cases.clear()
        self.own.clear()
        self.means.setVisible(bool(model and model.casebook and result))
        if model and not model.casebook:
            say(
                self.note,
                f"{NO_CASEBOOK.format(model.card.name)} Add one under Retrain > Diagnose cases > Archive.",
            )
            return
        if not (state and result):
            say(self.note, "Analyse a slide, to see the cases of the archive that are most like it.")
            return
        cautions = [UNFAMILIAR] * (result.call == "unfamiliar") + [NO_CASE] * (state.entry.case is None)
        say(
            self.note,
            " ".join([*cautions, f"The most telling tiles of {state.entry.case or state.entry.name}:"]),
        )
        self._round = [state.identity]
        project, slide = state.project, state.slide

        def work(run: Run) -> None:
            self._queue.wait()  # A case that was typed a moment ago counts.
            found = project.similar_cases(slide, result, COUNT)
            if not found:
                run.post(
                    say, self.note, "This project has none of the other cases that the model learned from."
                )
                return
            own = _strip(slide, max((case.own_boxes for case in found), key=len))
            run.post(lambda: self.own.setPixmap(pixmap(own)))
            for case in found:
                run(Step("Reading tiles"))
                picture = None
                with suppress(LymphomaError), places.open_file(project.folder, case.entry) as other:
                    picture = _strip(other, case.boxes)
                run.post(self._add, case, picture)

        self._task.start(work)
