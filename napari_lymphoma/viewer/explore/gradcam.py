"""The Grad-CAM layer, which follows the selection, the view or drawn regions."""

from functools import partial

import numpy as np
import shapely
from psygnal import Signal
from qtpy.QtCore import QTimer

from napari_lymphoma.analysis.tiles.heatmap import Heatmap, stream_heatmaps
from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.analysis.tissue_map.heat import cells_in, tissue_heatmap
from napari_lymphoma.features.dense.layout import raster_under
from napari_lymphoma.models.model import Model
from napari_lymphoma.slides.grid import covered
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.source import Box
from napari_lymphoma.viewer.canvas import layers, regions
from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.state.jobs import Run
from napari_lymphoma.viewer.state.slides import Mapped, SlideState
from napari_lymphoma.viewer.state.workspace import Workspace

OFF, SELECTED = "Off", "Selected tiles"
SCOPES = (OFF, SELECTED, regions.VIEW, regions.DRAWN)
# Tiles from the middle of the view. Further out, single cells cannot be seen anyway.
REACH = 20
MOST_REMEMBERED = 4000
SETTLE_MS = 200
NOTHING_TO_EXPLAIN = "There is no Grad-CAM here: the model has nothing to say about this tissue."


def _nearest_first(result: TileMap, rows: np.ndarray, view: Box) -> np.ndarray:
    """Those within reach of the one that is nearest the middle of the view."""
    centre = np.array([view.x + view.width / 2, view.y + view.height / 2])
    rows = rows[np.argsort(np.linalg.norm(result.boxes[rows, :2] - centre, axis=1))]
    tiles_away = abs(result.positions[rows] - result.positions[rows[0]]).max(1) / result.grid.span
    return np.asarray(rows[tiles_away <= REACH])


class GradCamLayer:
    turned_off = Signal()
    noted = Signal(str)
    """Why there is no heat where it was asked for; empty when there is."""

    def __init__(self, workspace: Workspace, canvas: Canvas) -> None:
        self._slides, self._models, self._canvas = workspace.slides, workspace.models, canvas
        self.task = workspace.jobs.task()
        self.scope, self.label = OFF, 0
        self.heatmap: Heatmap | None = None
        self._maps: dict[tuple[int, ...], np.ndarray] = {}
        """Each tile's maps, by its position."""
        self._maps_for: object = None
        self._timer = QTimer(singleShot=True, interval=SETTLE_MS)
        self._timer.timeout.connect(self.refresh)
        for signal in (canvas.camera.moved, self._slides.selection_changed, self._models.changed):
            signal.connect(self._later)
        self._slides.tiles_changed.connect(self._on_result)
        self._purpose = workspace.purpose
        canvas.overlays.visibility_changed.connect(self._give_way)

    def _give_way(self) -> None:
        """She has gone back to the tissue map, and its colours cannot be read through the heat."""
        is_back = self._purpose.is_mapping and self._canvas.overlays.is_visible(layers.TISSUE_MAP)
        if is_back and self.scope != OFF:
            self.set_scope(OFF)
            self.turned_off.emit()

    def set_scope(self, scope: str) -> None:
        self.scope = scope
        for role in (layers.TISSUE_MAP, layers.MAP):
            self._canvas.overlays.set_visible(role, scope == OFF)  # It would be taken for heat.
        if scope == regions.DRAWN and (layer := self._canvas.regions.start_drawing()):
            layer.events.data.connect(self._later)
        self.refresh()

    def set_class(self, label: int) -> None:
        self.label = label
        self.refresh()

    def _later(self) -> None:
        if self.scope != OFF:
            self._timer.start()

    def _on_result(self) -> None:
        state = self._slides.active
        subject = (state, state.tiles.model_identity, state.tiles.grid) if state and state.tiles else None
        if subject != self._maps_for:
            self._maps, self._maps_for = {}, subject
            self._clear()
        self._later()

    def _clear(self) -> None:
        self.task.cancel()
        self.heatmap = None
        self._canvas.overlays.remove(layers.GRADCAM)

    def _region(self) -> shapely.Geometry | None:
        if self.scope == SELECTED:
            return None
        return self._canvas.regions.drawn() if self.scope == regions.DRAWN else self._canvas.regions.in_view()

    def refresh(self) -> None:
        state, model, view = self._slides.active, self._models.model, self._canvas.camera.view
        is_on, mapped, result = self.scope != OFF, self._slides.shown_map, self._slides.shown_diagnosis
        if is_on and state and mapped:
            self._explain_map(state, mapped)
        elif is_on and state and view and result and model and model.explainer:
            self._explain_tiles(state, result, model, view)
        else:
            self.noted.emit("")
            self._clear()

    def _show(
        self, slide: Slide, name: str, cautions: list[str], heatmap: Heatmap, plane: np.ndarray
    ) -> None:
        self.heatmap = heatmap
        place = layers.placed(heatmap.origin, heatmap.step, layers.display_mpp(slide))
        overlay = layers.heat_overlay(plane, heatmap.origin, heatmap.step, name)
        place["metadata"] = {layers.OVERLAY: overlay._replace(cautions=cautions)}
        self._canvas.overlays.show(layers.gradcam_layer(plane, place))

    def _explain_map(self, state: SlideState, mapped: Mapped) -> None:
        (found, model), slide, selection, region = mapped, state.slide, state.selection, self._region()
        label, device = min(self.label, len(model.classes) - 1), self._models.device

        def work(run: Run) -> None:
            if region is None:
                wanted = cells_in(found.patches.windows(selection), found)
            else:
                wanted = raster_under([region], found.grid)
            heatmap = tissue_heatmap(slide, model, found, wanted, device, run)
            run.post(self.noted.emit, NOTHING_TO_EXPLAIN if wanted.any() and not heatmap else "")
            if heatmap:
                run.post(self._show, slide, model.classes[label], [], heatmap, heatmap.values[label])
            else:
                run.post(self._clear)

        self.task.start(work)

    def _explain_tiles(self, state: SlideState, result: TileMap, model: Model, view: Box) -> None:
        assert model.explainer
        slide, selection, region = state.slide, state.selection, self._region()
        label, known, device = min(self.label, len(model.classes) - 1), self._maps, self._models.device
        side = max(baseline.shape[-1] for baseline in model.explainer.baselines)
        show = partial(self._show, slide, model.classes[label], result.cautions)

        def work(run: Run) -> None:
            asked = selection if region is None else np.flatnonzero(covered(result.boxes, region) > 0)
            rows = asked[result.is_judged[asked]]
            run.post(self.noted.emit, NOTHING_TO_EXPLAIN if len(asked) and not len(rows) else "")
            if not len(rows):
                run.post(self._clear)
                return
            rows = _nearest_first(result, rows, view)
            corner, density, shape = Heatmap.layout(result.grid, result.positions[rows], side)
            heatmap = Heatmap(
                np.zeros((len(model.classes), *shape), np.float32), result.grid, corner, density
            )
            if len(known) > MOST_REMEMBERED:
                known.clear()
            found = [known.get(tuple(position)) for position in result.positions[rows].tolist()]
            for row, maps in zip(rows, found, strict=True):
                if maps is not None:
                    heatmap.paint(result.positions[[row]], maps[None])
            run.post(show, heatmap, heatmap.values[label].copy())
            missing = rows[[maps is None for maps in found]]
            for batch, fresh in stream_heatmaps(slide, model, result, missing, device, run):
                known.update(zip(map(tuple, result.positions[batch].tolist()), fresh, strict=True))
                heatmap.paint(result.positions[batch], fresh)
                run.post(show, heatmap, heatmap.values[label].copy())

        self.task.start(work)
