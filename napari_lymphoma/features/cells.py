"""Find and isolate white cells on a blood smear, with the bundled U-Net."""

from functools import cache
from importlib import resources

import cv2
import numpy as np

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress, Step
from napari_lymphoma.base.threads import map_ahead
from napari_lymphoma.features.graphs import Graph
from napari_lymphoma.slides.grid import Grid
from napari_lymphoma.slides.slide import Slide, resized
from napari_lymphoma.slides.source import Box
from napari_lymphoma.slides.tissue import Tissue

# A tile is this many pixels wide for the U-Net, which makes a white cell about 40.
TILE_PIXELS = 64
SMALLEST_CELL = 200
WINDOW = 1024
MAX_PIXELS = 400_000_000


@cache
def bundled_unet() -> Graph:
    return Graph((resources.files("napari_lymphoma") / "weights" / "white-cells.onnx").read_bytes())


def segment(pixels: np.ndarray, unet: Graph | None = None) -> np.ndarray:
    """1 on white cells, for pixels at the U-Net's scale."""
    height, width = pixels.shape[:2]
    padded = cv2.copyMakeBorder(pixels, 0, -height % 8, 0, -width % 8, cv2.BORDER_REFLECT)
    return np.asarray((unet or bundled_unet())(padded[None])[0, :height, :width] > 0, np.uint8)


def isolate(tile: np.ndarray) -> np.ndarray:
    """The cell nearest the centre, on black."""
    mask = segment(resized(tile, TILE_PIXELS, TILE_PIXELS))
    count, parts, stats, centres = cv2.connectedComponentsWithStats(mask)
    if count == 1:
        return tile
    offset = np.linalg.norm(centres[1:] - TILE_PIXELS / 2, axis=1)
    nearest = 1 + np.argmin(offset + TILE_PIXELS * (stats[1:, cv2.CC_STAT_AREA] < SMALLEST_CELL))
    kept = cv2.resize((parts == nearest).astype(np.float32), tile.shape[:2]) > 0.5
    return np.asarray(tile * kept[..., None])


def find_cells(slide: Slide, grid: Grid, progress: Progress) -> Tissue:
    """The white cells' mask, which takes the place of the tissue mask."""
    step = max(1, round(grid.tile_width / TILE_PIXELS))
    width, height = (-(-side // step) for side in slide.size)
    if width * height > MAX_PIXELS:
        raise LymphomaError(f"{slide.name} is too large to search for cells; export fields from it.")
    windows = [
        Box(x, y, WINDOW, WINDOW).clipped(width, height)
        for y in range(0, height, WINDOW)
        for x in range(0, width, WINDOW)
    ]

    def work(window: Box) -> np.ndarray:
        x, y, across, down = window
        margin = TILE_PIXELS // 2
        around = Box(x - margin, y - margin, across + 2 * margin, down + 2 * margin).clipped(width, height)
        patch = slide.read(Box(*(n * step for n in around)), (around.width, around.height))
        return segment(patch.pixels)[window.slices(around.x, around.y)]

    mask = np.zeros((height, width), np.uint8)
    for done, (window, found) in enumerate(zip(windows, map_ahead(work, windows), strict=True)):
        mask[window.slices()] = found
        progress(Step("Finding white cells", done + 1, len(windows)))
    return Tissue(mask, step)


def cell_positions(cells: Tissue, grid: Grid) -> np.ndarray:
    """The grid position of a tile centred on each cell."""
    _, _, stats, centres = cv2.connectedComponentsWithStats((cells.mask > 0).astype(np.uint8))
    smallest = SMALLEST_CELL * (grid.tile_width / cells.step / TILE_PIXELS) ** 2
    centres = (centres[1:][stats[1:, cv2.CC_STAT_AREA] >= smallest] + 0.5) * cells.step
    corners = np.rint((centres - (grid.x, grid.y)) / grid.step - grid.span / 2).astype(int)[:, ::-1]
    return np.unique(np.clip(corners, 0, np.array(grid.shape) - grid.span), axis=0)
