"""Finding tissue, analysing, restoring, showing and exporting results."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely
from napari.layers import Shapes

from napari_lymphoma.analysis.pipeline import analyse
from napari_lymphoma.analysis.tilemap import TileMap
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import safe_name
from napari_lymphoma.exchange.cohort import TABLE, predict
from napari_lymphoma.exchange.results import TILEMAP, read_summary, write_result
from napari_lymphoma.exchange.saved_work import CELL_MASK, TISSUE_MASK, load_tissue, save_tissue
from napari_lymphoma.exchange.tilemap_file import load_tilemap, save_tilemap
from napari_lymphoma.features.extractor import find_foreground
from napari_lymphoma.models.model import Model
from napari_lymphoma.slides.grid import merged, plan_grid
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.tissue import Tissue, find_tissue
from napari_lymphoma.viewer import layers
from napari_lymphoma.viewer.state.document import Document
from napari_lymphoma.viewer.state.tasks import Run

if TYPE_CHECKING:
    from napari_lymphoma.viewer.state.session import Session

WHOLE, VIEW, DRAWN = SCOPES = ("Whole slide", "Current view", "Drawn regions")
TISSUE_COLOUR = "#00d0a0"


def _fits(result: TileMap, slide: Slide, model: Model) -> bool:
    """Whether this is what analysing the slide now would give."""
    about, scale = result.about, slide.scale
    same_scale = about.scale == scale if scale else about.scale.source == "assumed"
    return about.card.identity == model.card.identity and about.identity == slide.identity and same_scale


class Analysing:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self.task, self.preparing, self.exporting, self._drawing = (session.task() for _ in range(4))
        self._current: Document | None = None
        self._waiting: dict[Document, TileMap | None] = {}
        self._model: Model | None = None
        self._shown: Document | None = None
        session.slides_changed.connect(self._prepare)
        session.result_changed.connect(self._draw)
        session.labels_changed.connect(self._draw)
        session.models.changed.connect(self._on_model)

    def _mask_path(self, document: Document, model: Model) -> Path:
        name = CELL_MASK if model.recipe.tiling.cells else TISSUE_MASK
        return self._session.store.folder(document.slide.identity) / name

    def _prepare(self) -> None:
        """Find the active slide's tissue, and bring back its last result if that still holds."""
        session, document, model = self._session, self._session.active, self._session.models.model
        session.overlays.remove(layers.TISSUE)
        if document is None or model is None:
            self.preparing.cancel()
            return
        slide, known, mask = document.slide, document.tissue, self._mask_path(document, model)
        stored = session.store.folder(slide.identity) / TILEMAP if document.result is None else None

        def work(run: Run) -> tuple[Tissue, TileMap | None]:
            if slide.overview_if_ready is None:
                slide.overview(run)
                run.post(document.layer.refresh)
            tissue = known or load_tissue(mask)
            if tissue is None and model.recipe.tiling.cells:
                tissue = find_foreground(slide, plan_grid(slide, model.recipe.tiling)[0], run)
            return tissue or find_tissue(slide, run), load_tilemap(
                stored
            ) if stored and stored.exists() else None

        def done(found: tuple[Tissue, TileMap | None]) -> None:
            document.tissue, result = found
            place = layers.placed((0, 0), (document.tissue.step,) * 2, document.mpp)
            mask_layer = layers.labels_layer(
                document.tissue.mask, layers.TISSUE, [TISSUE_COLOUR], place, visible=False, opacity=0.4
            )
            session.overlays.show(mask_layer).events.paint.connect(partial(self._save_tissue, document, mask))
            if (
                result
                and document.result is None
                and _fits(result, slide, model)
                and result.about.revision == slide.revision
            ):
                self._set(document, result)

        self.preparing.start(work, done)

    def _save_tissue(self, document: Document, path: Path, event: object = None) -> None:
        if document.tissue:
            self._session.queue.submit(
                partial(save_tissue, replace(document.tissue, mask=document.tissue.mask.copy()), path)
            )

    def _on_model(self) -> None:
        """A new ensemble recolours what was analysed, from the cache. Any other result is stale."""
        model, old = self._session.models.model, self._model
        if model is None or (old and old.card.identity == model.card.identity):
            return
        self._model = model
        reusable = old and (old.extractor.identity, old.recipe.tiling) == (
            model.extractor.identity,
            model.recipe.tiling,
        )
        earlier = {
            d: self._waiting.get(d, d.result)
            for d in self._session.documents
            if d.result or d in self._waiting
        }
        self.task.cancel()
        for document in self._session.documents:
            document.result = None
            if old and old.recipe.tiling.cells != model.recipe.tiling.cells:
                document.tissue = None
        self._session.select({})
        self._waiting = earlier if reusable else {}
        if self._session.active not in self._waiting:  # Otherwise its layers are about to be refilled.
            self._session.result_changed.emit()
            self._prepare()
        self._next()

    def analyse_all(self) -> None:
        self._waiting = dict.fromkeys(self._session.documents)
        self._next()

    def _next(self) -> None:
        if self._waiting and (model := self._session.models.model):
            active = self._session.active
            document = active if active and active in self._waiting else next(iter(self._waiting))
            self._run(document, model, None, self._waiting[document])

    def drawn_regions(self) -> shapely.Geometry:
        """Every visible shape but the labels', in the active slide's pixels."""
        document, areas = self._session.active, []
        for layer in self._session.viewer.layers:
            if (
                document
                and isinstance(layer, Shapes)
                and layer.visible
                and layer.metadata.get(layers.ROLE) != layers.DRAWN
            ):
                for points, kind in zip(layer.data, layer.shape_type, strict=True):
                    pixels = document.to_pixels([layer.data_to_world(point) for point in points])
                    areas.append(layers.area_of(pixels[:, ::-1], kind))
        return shapely.union_all(areas)

    def draw_regions(self) -> None:
        session = self._session
        if session.active:
            empty = layers.shapes_layer([], layers.REGIONS, None, session.active.mpp)
            layer = session.overlays.get(layers.REGIONS) or session.overlays.show(empty)
            session.viewer.layers.selection.active, layer.mode = layer, "add_polygon_lasso"

    def analyse(self, scope: str = WHOLE) -> None:
        session, region = self._session, None
        if session.active is None or session.models.model is None:
            session.complain(
                "Open a slide first." if session.active is None else "The model is still loading."
            )
            return
        if scope == VIEW and session.view:
            x, y, width, height = session.view
            region = shapely.box(x, y, x + width, y + height)
        elif scope == DRAWN and (region := self.drawn_regions()).is_empty:
            session.complain("Draw a region on the slide first.")
            self.draw_regions()
            return
        session.tell("")
        self.task.cancel()
        self._run(session.active, session.models.model, region, None)

    def _run(self, document: Document, model: Model, region: Any, earlier: TileMap | None) -> None:
        session, slide = self._session, document.slide
        tissue = document.tissue and replace(document.tissue, mask=document.tissue.mask.copy())
        mask = self._mask_path(document, model)
        if mask.exists():
            self._save_tissue(document, mask)  # napari's undo changes the mask without an event.

        def show(result: TileMap) -> None:
            if document.slide is slide:
                self._set(document, result)

        def work(run: Run) -> TileMap:
            result = analyse(
                slide,
                model,
                region=merged(earlier.boxes) if earlier and not earlier.about.complete else region,
                tissue=tissue or load_tissue(mask),
                device=session.models.device,
                progress=run,
                focus=lambda: session.view if session.active is document else None,
                on_update=lambda so_far: run.post(show, so_far),
            )
            same_tiles = earlier and np.array_equal(earlier.positions, result.positions)
            return result.overruling(earlier.overruled) if earlier and same_tiles else result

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
        old, document.result = document.result, result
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
            path = self._session.store.folder(document.slide.identity) / TILEMAP
            self._session.queue.submit(partial(save_tilemap, document.result, path))

    def forget(self, document: Document) -> None:
        self._waiting.pop(document, None)
        if document is self._session.active:
            self.preparing.cancel()
            self._drawing.cancel()
        if document is self._current:
            self.task.cancel()

    def overrule(self, include: bool) -> None:
        """Include the selected tiles whatever their quality; all of them if none is selected."""
        if (document := self._session.active) and document.result:
            rows = document.selection if len(document.selection) else slice(None)
            self._set(document, document.result.overruling(rows, include))
            self._save(document)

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
        wanted = {layers.SUBTYPE, *(f"P({name})" for name in result.classes)} if result else set()
        roles = {layer.metadata[layers.ROLE] for layer in session.overlays.all()}
        stale = {role for role in roles if role == layers.SUBTYPE or role.startswith("P(")}
        session.overlays.remove(*(stale - wanted if document is self._shown else stale))
        self._shown = document
        if document is None or result is None:
            self._drawing.cancel()
            return
        mpp = document.mpp

        def work(run: Run) -> None:
            for layer_data in layers.result_layers(result, colours, mpp)[::-1]:
                run.post(session.overlays.show, layer_data)

        self._drawing.start(work)

    def export(self, into: Path, gradcam: bool = False, tile_objects: bool = False) -> None:
        session, document, model = self._session, self._session.active, self._session.models.model
        if not (document and document.result and model):
            session.complain("Analyse a slide before exporting.")
            return
        slide, result, folder = (
            document.slide,
            document.result,
            into / f"{safe_name(document.slide.name)} results",
        )
        options: dict[str, Any] = {
            "gradcam": gradcam,
            "tile_objects": tile_objects,
            "device": session.models.device,
        }
        options |= {"annotations": document.record.annotations, "colours": session.colours(), "report": True}

        def work(run: Run) -> None:
            if read_summary(folder).get("slide_identity", slide.identity) != slide.identity:
                raise LymphomaError(f"{folder} holds another slide's result; choose a different folder.")
            write_result(slide, model, result, folder, progress=run, **options)

        self.exporting.start(work, lambda _: session.tell(f"Exported to {folder}."))

    def analyse_folder(self, folder: Path, out: Path) -> None:
        session, models = self._session, self._session.models

        def done(outcomes: list[Any]) -> None:
            errors = [outcome.error for outcome in outcomes if outcome.error]
            message = f"{len(outcomes) - len(errors)} of {len(outcomes)} slides done; see {out / TABLE}."
            session.told.emit(" ".join([message, *errors[:3]]), bool(errors))

        self.exporting.start(
            lambda run: predict([folder], out, models.source, device=models.device, progress=run), done
        )
