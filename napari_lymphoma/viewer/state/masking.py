"""The tissue mask of the active slide: found in the background, painted by the user, and kept."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from napari_lymphoma.features.extractor import find_foreground
from napari_lymphoma.project.saved_work import CELL_MASK, TISSUE_MASK, load_tissue, save_tissue
from napari_lymphoma.slides.grid import plan_grid
from napari_lymphoma.slides.tissue import Tissue, extended, find_tissue
from napari_lymphoma.viewer import layers
from napari_lymphoma.viewer.state.document import Document
from napari_lymphoma.viewer.state.tasks import Run

if TYPE_CHECKING:
    from napari_lymphoma.viewer.state.session import Session

COLOUR = "#00d0a0"


class Masking:
    def __init__(self, session: "Session") -> None:
        self._session, self.task = session, session.task()
        self._of_cells: bool | None = None
        session.slides_changed.connect(self._find)
        session.models.changed.connect(self._on_model)

    def path(self, document: Document) -> Path:
        return self._session.store.folder(document.slide.identity) / (
            CELL_MASK if self._of_cells else TISSUE_MASK
        )

    def _on_model(self) -> None:
        model = self._session.models.model
        if model and model.recipe.tiling.cells != self._of_cells:
            self._of_cells = model.recipe.tiling.cells
            for document in self._session.documents:
                document.tissue = None
            self._find()

    def _find(self) -> None:
        session, document, model = self._session, self._session.active, self._session.models.model
        session.overlays.set_visible(layers.TISSUE, False)
        if document is None or model is None:
            session.overlays.remove(layers.TISSUE)
            self.task.cancel()
            return
        slide, known, path, tiling = document.slide, document.tissue, self.path(document), model.recipe.tiling

        def work(run: Run) -> Tissue:
            if slide.overview_if_ready is None:
                slide.overview(run)
                run.post(document.layer.refresh)
            if painted := known or load_tissue(path):
                return extended(painted, slide)
            return (
                find_foreground(slide, plan_grid(slide, tiling)[0], run)
                if tiling.cells
                else find_tissue(slide, run)
            )

        def done(tissue: Tissue) -> None:
            document.tissue = tissue
            place = layers.placed((0, 0), (tissue.step, tissue.step), document.mpp)
            mask = layers.labels_layer(
                tissue.mask, layers.TISSUE, [COLOUR], place, visible=False, opacity=0.4
            )
            session.overlays.show(mask).events.paint.connect(self._on_paint)

        self.task.start(work, done)

    def _on_paint(self) -> None:
        if self._session.active:  # Posted, because napari announces some edits just before it makes them.
            self._session.courier.post(self._save, self._session.active)

    def _save(self, document: Document) -> None:
        if tissue := document.tissue:
            copy = replace(tissue, mask=tissue.mask.copy())
            self._session.queue.submit(partial(save_tissue, copy, self.path(document)))

    def snapshot(self, document: Document) -> Tissue | None:
        """The mask as it is now, safe from further painting."""
        if self.path(document).exists():
            self._save(document)  # napari's undo changes the mask without an event.
        return document.tissue and replace(document.tissue, mask=document.tissue.mask.copy())
