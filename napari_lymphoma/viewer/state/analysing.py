"""Keeping the result of each slide, and the layers of the active one, in step with the model."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_lymphoma.analysis.tiles.pipeline import analyse
from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.formats.tilemap_file import load_tilemap, save_tilemap
from napari_lymphoma.models.model import Model
from napari_lymphoma.project.saved_work import load_tissue
from napari_lymphoma.reports.result_folder import TILEMAP
from napari_lymphoma.slides.grid import merged
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.viewer import layers
from napari_lymphoma.viewer.state import regions
from napari_lymphoma.viewer.state.document import Document
from napari_lymphoma.viewer.state.tasks import Run

if TYPE_CHECKING:
    from napari_lymphoma.viewer.state.session import Session

WHOLE = "Whole slide"
SCOPES = (WHOLE, regions.VIEW, regions.DRAWN)


def _fits(result: TileMap, slide: Slide, model: Model) -> bool:
    """Whether this is what analysing the slide now would give."""
    about, scale = result.about, slide.scale
    same_scale = about.scale == scale if scale else about.scale.source == "assumed"
    return about.card.identity == model.card.identity and about.identity == slide.identity and same_scale


class Analysing:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self.task, self._restoring, self._drawing = (session.task() for _ in range(3))
        self._current: Document | None = None
        self._waiting: dict[Document, TileMap | None] = {}
        self._model: Model | None = None
        self._shown: Document | None = None
        session.slides_changed.connect(self._restore)
        session.result_changed.connect(self._draw)
        session.labels_changed.connect(self._draw)
        session.models.changed.connect(self._on_model)

    def _stored(self, document: Document) -> Path:
        return self._session.store.folder(document.slide.identity) / TILEMAP

    def _restore(self) -> None:
        """Bring back the active slide's last result, if it still holds."""
        document, model = self._session.active, self._session.models.model
        if not (document and model and document.result is None and self._stored(document).exists()):
            self._restoring.cancel()
            return

        def done(result: TileMap) -> None:
            unchanged = result.about.revision == document.slide.revision
            if document.result is None and unchanged and _fits(result, document.slide, model):
                self._set(document, result)

        self._restoring.start(lambda run: load_tilemap(self._stored(document)), done)

    def _on_model(self) -> None:
        """A new ensemble recolours what was analysed, from the cache. Any other result is stale."""
        model, old = self._session.models.model, self._model
        if model is None or (old and old.card.identity == model.card.identity):
            return
        self._model = model
        self._restoring.cancel()
        same_encoder = old and old.extractor.identity == model.extractor.identity
        reusable = old and same_encoder and old.recipe.tiling == model.recipe.tiling
        earlier = {
            d: self._waiting.get(d, d.result)
            for d in self._session.documents
            if d.result or d in self._waiting
        }
        self.task.cancel()
        for document in self._session.documents:
            document.result = None
        self._session.select({})
        self._waiting = earlier if reusable else {}
        if self._session.active not in self._waiting:  # Otherwise its layers are about to be refilled.
            self._session.result_changed.emit()
            self._restore()
        self._next()

    def analyse_all(self) -> None:
        self._waiting = dict.fromkeys(self._session.documents)
        self._next()

    def _next(self) -> None:
        if self._waiting and (model := self._session.models.model):
            active = self._session.active
            document = active if active and active in self._waiting else next(iter(self._waiting))
            self._run(document, model, None, self._waiting[document])

    def analyse(self, scope: str = WHOLE) -> None:
        session, region = self._session, None
        if session.active is None or session.models.model is None:
            session.complain(
                "Open a slide first." if session.active is None else "The model is still loading."
            )
            return
        if scope == regions.VIEW:
            region = regions.in_view(session)
        elif scope == regions.DRAWN and (region := regions.drawn(session)).is_empty:
            session.complain("Draw a region on the slide first.")
            regions.start_drawing(session)
            return
        session.tell("")
        self.task.cancel()
        self._run(session.active, session.models.model, region, None)

    def _run(self, document: Document, model: Model, region: Any, earlier: TileMap | None) -> None:
        session, slide = self._session, document.slide
        tissue, mask = session.masking.snapshot(document), session.masking.path(document)

        def show(result: TileMap) -> None:
            if document.slide is slide:
                self._set(document, result)

        def summed_up(result: TileMap) -> TileMap:
            """Findings are cached, so working them out here keeps that off the GUI thread."""
            result = result.with_guesses(document.guesses)
            _ = result.findings
            return result

        def work(run: Run) -> TileMap:
            result = analyse(
                slide,
                model,
                region=merged(earlier.boxes) if earlier and not earlier.about.complete else region,
                tissue=tissue or load_tissue(mask),
                device=session.models.device,
                progress=run,
                focus=lambda: session.view if session.active is document else None,
                on_update=lambda so_far: run.post(show, summed_up(so_far)),
            )
            same_tiles = earlier and np.array_equal(earlier.positions, result.positions)
            return summed_up(result.overruling(earlier.overruled) if earlier and same_tiles else result)

        def done(result: TileMap) -> None:
            self._waiting.pop(document, None)
            show(result)
            self._save(document)
            self._next()

        def stopped() -> None:
            self._waiting.clear()
            session.result_changed.emit()

        self.task.start(work, done, stopped)
        session.overlays.set_visible(layers.SUBTYPE, True)
        self._current = document

    def _set(self, document: Document, result: TileMap) -> None:
        old, document.result = document.result, result.with_guesses(document.guesses)
        if len(document.selection):  # Rows move as tiles arrive.
            same = old and old.grid == result.grid
            rows = (
                result.raster[tuple((old.positions[document.selection] + old.grid.span // 2).T)]
                if old and same
                else []
            )
            document.selection = np.array([row for row in rows if row >= 0], int)
            self._session.selection_changed.emit()
        self._session.result_changed.emit()

    def _save(self, document: Document) -> None:
        # A preview may yet be cancelled, and the result it replaced must then still be there.
        if document.result and not (self._model and self._model.is_preview):
            plain = document.result.with_guesses(False)
            self._session.queue.submit(partial(save_tilemap, plain, self._stored(document)))

    def forget(self, document: Document) -> None:
        self._waiting.pop(document, None)
        if document is self._session.active:
            self._restoring.cancel()
            self._drawing.cancel()
        if document is self._current:
            self.task.cancel()

    def overrule(self, include: bool) -> None:
        """Include the selected tiles whatever their quality; all of them if none is selected."""
        if (document := self._session.active) and document.result:
            rows = document.selection if len(document.selection) else slice(None)
            self._set(document, document.result.overruling(rows, include))
            self._save(document)

    def show_guesses(self, shown: bool) -> None:
        if (document := self._session.active) and document.result:
            document.guesses = shown
            self._set(document, document.result)
            self._session.selection_changed.emit()  # The selected tile's caption changes.

    def adopt(self, layer: Any) -> None:
        """A dropped result of an open slide, by the model in use, becomes that slide's own."""
        result, model = layer.metadata[layers.RESULT], self._session.models.model
        for document in self._session.documents:
            if model and _fits(result, document.slide, model) and layer in self._session.viewer.layers:
                self._session.viewer.layers.remove(layer)
                self._set(document, result)

    def _draw(self) -> None:
        session, document = self._session, self._session.active
        result, colours = document.result if document else None, session.colours()
        if result is None and document is self._shown and document in self._waiting:
            return  # A new ensemble is about to refill the layers, and making them again is slow.
        wanted = {layers.SUBTYPE, *(f"P({name})" for name in result.classes)} if result else set()
        roles = {layer.metadata[layers.ROLE] for layer in session.overlays.all()}
        stale = {role for role in roles if role == layers.SUBTYPE or role.startswith("P(")}
        session.overlays.remove(*(stale - wanted))
        self._shown = document
        if document is None or result is None:
            self._drawing.cancel()
            return
        mpp, filling = document.mpp, self.task.running and self._current is document
        seen = {
            layers.SUBTYPE,
            *(layer.metadata[layers.ROLE] for layer in session.overlays.all() if layer.visible),
        }

        def work(run: Run) -> None:
            for layer_data in layers.result_layers(result, colours, mpp)[::-1]:
                if not filling or layer_data[1]["name"] in seen:
                    run.post_and_rest(session.overlays.show, layer_data)

        self._drawing.start(work)
