"""Grad-CAM for tiles of a result, placed on the slide."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import cv2
import numpy as np

from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress, Step, silent
from napari_lymphoma.features.devices import choose_device
from napari_lymphoma.models.calibration import UNFAMILIAR
from napari_lymphoma.models.model import Model
from napari_lymphoma.slides.grid import Grid, plan_grid
from napari_lymphoma.slides.slide import Slide

if TYPE_CHECKING:
    from napari_lymphoma.models.gradcam import GradCam

BATCH = 8
_LOADING = threading.Lock()


@lru_cache(2)
def _gradcam(model: Model, device: str) -> "GradCam":
    if model.explainer is None:
        raise LymphomaError(f"{model.card.name} has no Grad-CAM.")
    from napari_lymphoma.models.gradcam import GradCam

    return GradCam(model.extractor.encoders, model.head.ensemble.projection, model.explainer, device)


def _heatmaps(
    slide: Slide, model: Model, grid: Grid, boxes: np.ndarray, device: str, only_familiar: bool
) -> np.ndarray:
    windows, device = grid.windows(boxes), choose_device(device)
    tiles = model.extractor.preparation.read(slide, windows)[1]
    with _LOADING:
        gradcam = _gradcam(model, device)
    maps = np.asarray(np.maximum(gradcam(tiles), 0), np.float32)
    if only_familiar:
        maps[model.head.judge(np.hstack(model.extractor.encode(tiles, device))).calls == UNFAMILIAR] = 0
    side = maps.shape[-1]
    for n in np.flatnonzero((windows != boxes).any(1)):  # A strip is the far part of its window.
        left, top = (side * (1 - boxes[n, 2:] / windows[n, 2:])).astype(int)
        maps[n] = [cv2.resize(plane[top:, left:], (side, side)) for plane in maps[n]]
    return maps


def tile_heatmaps(
    slide: Slide, model: Model, boxes: np.ndarray, device: str = "auto", *, unfamiliar: bool = False
) -> np.ndarray:
    """Grad-CAM of some tiles: where in each lies the evidence for each class.

    Parameters
    ----------
    slide : Slide
        That the tiles are on.
    model : Model
        With a network among its encoders.
    boxes : ndarray
        A row (x, y, width, height) for each tile, as in `TileMap.boxes`.
    device : str, optional
        ``auto`` (a GPU if there is one), ``cpu``, ``cuda``, ``cuda:N`` or ``mps``.
    unfamiliar : bool, optional
        Work out the maps of unfamiliar tiles too. They are not evidence, and are zero otherwise.

    Returns
    -------
    ndarray
        Tile x class x Y x X, from 0 up. 1 is strong evidence, on any tile of any slide.

    Raises
    ------
    LymphomaError
        If the model has no Grad-CAM.

    Examples
    --------
    >>> import napari_lymphoma as nl
    >>> model = nl.load_model("mine.lymphoma")
    >>> with nl.open_slide("slide.tif") as slide:
    ...     result = nl.analyse(slide, model)
    ...     heat = nl.tile_heatmaps(slide, model, result.boxes[:1])
    >>> heat.shape
    (1, 2, 20, 20)
    """
    return _heatmaps(slide, model, plan_grid(slide, model.recipe.tiling)[0], boxes, device, not unfamiliar)


def stream_heatmaps(
    slide: Slide, model: Model, result: TileMap, rows: np.ndarray, device: str, progress: Progress = silent
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """(rows, their maps) in batches, for those of the rows that the model could judge."""
    rows = rows[result.is_judged[rows]]
    for start in range(0, len(rows), BATCH):
        progress(Step("Grad-CAM", start, len(rows)))
        batch = rows[start : start + BATCH]
        yield batch, _heatmaps(slide, model, result.grid, result.boxes[batch], device, only_familiar=False)


@dataclass(frozen=True, eq=False)
class Heatmap:
    values: np.ndarray
    """Class x Y x X."""
    grid: Grid
    corner: np.ndarray
    """The grid position of the first pixel."""
    density: int
    """Pixels to a grid position."""

    @staticmethod
    def layout(grid: Grid, positions: np.ndarray, side: int) -> tuple[np.ndarray, int, tuple[int, int]]:
        """(corner, density, (height, width)) of a map that holds these tiles at `side` px each."""
        corner, density = positions.min(0), -(-side // grid.span)
        height, width = ((positions.max(0) - corner + grid.span) * density).tolist()
        return corner, density, (height, width)

    @property
    def origin(self) -> tuple[int, int]:
        x, y = self.grid.boxes(self.corner[None])[0, :2].tolist()
        return x, y

    @property
    def step(self) -> tuple[float, float]:
        return self.grid.step[0] / self.density, self.grid.step[1] / self.density

    def paint(self, positions: np.ndarray, maps: np.ndarray) -> None:
        sizes = np.ceil(self.grid.boxes(positions)[:, 2:] / self.step - 1e-9).astype(int).tolist()
        corners = (positions - self.corner) * self.density
        for (top, left), (width, height), classes in zip(corners, sizes, maps, strict=True):
            for plane, values in zip(self.values, classes, strict=True):
                plane[top : top + height, left : left + width] = cv2.resize(values, (width, height))


def blended(tile: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """A tile with one class's map over it."""
    heat = np.clip(cv2.resize(heat, tile.shape[1::-1], interpolation=cv2.INTER_CUBIC), 0, 1)
    alpha = heat[..., None] * 0.85
    return np.asarray(tile * (1 - alpha) + heat_colours(heat)[..., :3] * 255 * alpha, np.uint8)


def heat_colours(heat: np.ndarray) -> np.ndarray:
    """Clear, through orange, to yellow: colours that H&E does not have."""
    return np.stack([np.ones_like(heat), 0.35 + 0.65 * heat, 0.2 * heat, heat], axis=-1)
