"""Grad-CAM that follows the user, and the outline of the selected tiles."""

from typing import TYPE_CHECKING

import cv2
import numpy as np
from psygnal import Signal
from qtpy.QtCore import QTimer

from napari_lymphoma.analysis.tiles.heatmap import Heatmap, stream_heatmaps
from napari_lymphoma.analysis.tiles.overlay import rgb
from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.slides.grid import covered
from napari_lymphoma.viewer import layers
from napari_lymphoma.viewer.state import regions
from napari_lymphoma.viewer.state.tasks import Run

if TYPE_CHECKING:
    from napari_lymphoma.viewer.state.session import Session

OFF, SELECTED = "Off", "Selected tiles"
SCOPES = (OFF, SELECTED, regions.VIEW, regions.DRAWN)
# Tiles from the middle of the view. Further out, single cells cannot be seen anyway.
REACH = 20
MOST_REMEMBERED = 4000
SETTLE_MS = 200
SELECTION_COLOUR = "#39ff14"
NOTHING_TO_EXPLAIN = "There is no Grad-CAM here: the model has nothing to say about this tissue."
OUTLINE_PIXELS = 4_000_000


def selection_raster(result: TileMap, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """(RGBA, first grid position, pixels to a position): an outline, filled if there are many."""
    positions, span = result.positions[rows], result.grid.span
    corner = positions.min(0)
    shape = positions.max(0) - corner + span
    density = int(np.clip(np.sqrt(OUTLINE_PIXELS / 8 / shape.prod()), 1, 48 // span))
    chosen = np.zeros(shape, np.uint8)
    for offset in np.argwhere(np.ones((span, span))):
        chosen[tuple((positions - corner + offset).T)] = 1
    inside = chosen.repeat(density, 0).repeat(density, 1)
    core = cv2.erode(inside, np.ones((3, 3), np.uint8), borderType=cv2.BORDER_CONSTANT, borderValue=0)
    colours = np.array(
        [(*rgb(SELECTION_COLOUR), alpha) for alpha in (0, 255, 70 * (len(rows) > 1))], np.uint8
    )
    return colours[inside + core], corner, density


class Explaining:
    noted = Signal(str)
    """Why there is no heat where it was asked for; empty when there is."""

    def __init__(self, session: "Session") -> None:
        self._session = session
        self.task, self._outlining = session.task(), session.task()
        self.scope, self.label = OFF, 0
        self.heatmap: Heatmap | None = None
        self._maps: dict[tuple[int, ...], np.ndarray] = {}
        self._maps_for: object = None
        self._timer = QTimer(singleShot=True, interval=SETTLE_MS, timeout=self.refresh)
        session.view_changed.connect(self._later)
        session.result_changed.connect(self._on_result)
        session.selection_changed.connect(self._on_selection)

    def configure(self, scope: str, label: int) -> None:
        self.scope, self.label = scope, max(label, 0)
        if scope == regions.DRAWN and (layer := regions.start_drawing(self._session)):
            layer.events.data.connect(self._later)
        self._session.overlays.set_visible(layers.SUBTYPE, scope == OFF)  # It would be taken for heat.
        self.refresh()

    def _later(self) -> None:
        if self.scope != OFF:
            self._timer.start()

    def _on_result(self) -> None:
        document = self._session.active
        subject = (
            document
            and document.result
            and (document, document.result.about.card.identity, document.result.grid)
        )
        if subject != self._maps_for:
            self._maps, self._maps_for = {}, subject
            self._clear()
        self._later()

    def _clear(self) -> None:
        self.task.cancel()
        self.heatmap = None
        self._session.overlays.remove(layers.GRADCAM)

    def _on_selection(self) -> None:
        session, document = self._session, self._session.active
        self._later()
        if not (document and document.result and len(document.selection)):
            self._outlining.cancel()
            if document is None:
                session.overlays.remove(layers.SELECTION)
            elif outline := session.overlays.get(layers.SELECTION):
                outline.data = np.zeros((1, 1, 4), np.uint8)
            return
        result, rows, mpp = document.result, document.selection, document.mpp

        def work(run: Run) -> layers.LayerData:
            pixels, corner, density = selection_raster(result, rows)
            place = layers.placed(
                result.grid.boxes(corner[None])[0, :2], np.divide(result.grid.step, density), mpp
            )
            return pixels, {"name": layers.SELECTION, "rgb": True} | place, "image"

        self._outlining.start(work, session.overlays.show)

    def refresh(self) -> None:
        session, document, model, view = (
            self._session,
            self._session.active,
            self._session.models.model,
            self._session.view,
        )
        if self.scope == OFF or not (document and document.result and model and model.explainer and view):
            self.noted.emit("")
            self._clear()
            return
        result, scope, known = document.result, self.scope, self._maps
        selection, label, mpp = document.selection, min(self.label, len(model.classes) - 1), document.mpp
        region = regions.drawn(session) if scope == regions.DRAWN else regions.in_view(session)
        side = max(baseline.shape[-1] for baseline in model.explainer.baselines)

        def show(heatmap: Heatmap, plane: np.ndarray) -> None:
            self.heatmap = heatmap
            session.overlays.show(
                layers.gradcam_layer(plane, layers.placed(heatmap.origin, heatmap.step, mpp))
            )

        def work(run: Run) -> None:
            rows = selection if scope == SELECTED else np.flatnonzero(covered(result.boxes, region) > 0)
            is_unfamiliar = len(rows) and not result.is_judged[rows].any()
            rows = rows[result.is_judged[rows]]
            run.post(self.noted.emit, NOTHING_TO_EXPLAIN if is_unfamiliar else "")
            if not len(rows):
                run.post(self._clear)
                return
            centre = np.array([view.x + view.width / 2, view.y + view.height / 2])
            rows = rows[np.argsort(np.linalg.norm(result.boxes[rows, :2] - centre, axis=1))]
            rows = rows[
                abs(result.positions[rows] - result.positions[rows[0]]).max(1) <= REACH * result.grid.span
            ]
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
            for batch, fresh in stream_heatmaps(
                document.slide, model, result, missing, session.models.device, run
            ):
                known.update(zip(map(tuple, result.positions[batch].tolist()), fresh, strict=True))
                heatmap.paint(result.positions[batch], fresh)
                run.post(show, heatmap, heatmap.values[label].copy())

        self.task.start(work)
