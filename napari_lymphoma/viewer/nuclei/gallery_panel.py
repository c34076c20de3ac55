"""The largest nuclei of the chosen region. A click, or an arrow key, goes to one."""

import numpy as np
from qtpy.QtWidgets import QListWidgetItem

from napari_lymphoma.analysis.nuclei.picture import portrait, portrait_box
from napari_lymphoma.analysis.nuclei.result import Nuclei
from napari_lymphoma.base.progress import Step
from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.nuclei.counting import Counting
from napari_lymphoma.viewer.state.jobs import Run
from napari_lymphoma.viewer.state.workspace import Workspace
from napari_lymphoma.viewer.widgets.parts import Panel, PictureList, picture_icon

SIDE, SHARE_OF_CANVAS = 92, 0.2


class GalleryPanel(Panel):
    def __init__(self, workspace: Workspace, canvas: Canvas, counting: Counting) -> None:
        super().__init__()
        self._counting, self._camera, self._task = counting, canvas.camera, self.own_task(workspace.jobs)
        self._nuclei: Nuclei | None = None
        self._filled = b""
        self.gallery = PictureList(SIDE)
        self.lay_out(self.gallery)
        self.gallery.currentRowChanged.connect(self._visit)
        self.gallery.clicked.connect(self._visit_again)
        self.follow(self._fill, counting.changed)

    def showEvent(self, event: object) -> None:
        self._fill()

    def _fill(self) -> None:
        shown = self._counting.active.shown if self._counting.active and self.isVisible() else None
        nuclei = self._nuclei = shown.nuclei if shown else None
        wanted = nuclei.tally.largest["radii"].tobytes() if nuclei else b""
        if wanted == self._filled:
            return
        self._filled = wanted
        self._task.cancel()
        self.gallery.blockSignals(True)
        self.gallery.clear()
        self.gallery.blockSignals(False)
        if nuclei is None:
            return

        def add(picture: np.ndarray, um2: float) -> None:
            self.gallery.addItem(QListWidgetItem(picture_icon(picture), f"{um2:.0f} µm²"))

        def work(run: Run) -> None:
            for nucleus in nuclei.tally.largest:
                run(Step("Reading nuclei"))
                run.post(
                    add,
                    portrait(nuclei.search.slide, nucleus, nuclei.search.scale, SIDE),
                    nucleus["area_um2"],
                )

        self._task.start(work)

    def _visit_again(self) -> None:
        self._visit(self.gallery.currentRow())

    def _visit(self, place: int) -> None:
        if place >= 0 and (nuclei := self._nuclei):
            self._camera.look_at(
                portrait_box(nuclei.tally.largest[place], nuclei.search.scale), SHARE_OF_CANVAS
            )
