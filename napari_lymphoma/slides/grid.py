"""How a slide is cut into tiles."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import shapely
from pydantic import Field

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.schema import Record
from napari_lymphoma.slides.scale import Scale
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.source import Box

MOST_ENLARGED = 2.1
SMALLEST_SHARE_OF_TILE = 0.9
MAX_GRID_CELLS = 20_000_000
CELL_SPAN = 8
Count = Annotated[int, Field(ge=1, le=64)]


class Tiling(Record):
    size: int = Field(224, ge=32, le=1024)
    """Side of a tile in pixels, as the encoder sees it."""
    mpp: float = Field(0.5, gt=0.01, le=20)
    parts: tuple[Count, Count] | None = None
    """(rows, columns) to cut a camera image of unknown scale into, whatever its size."""
    cells: bool = False
    """Centre a tile on each white cell, and blank all around the cell."""


@dataclass(frozen=True)
class Grid:
    """Whole level-0 pixels throughout, so that nothing drifts across a slide.

    A tile starts at any grid position and covers `span` x `span` positions. The last column and row
    are cut short where the scanned area ends.
    """

    x: int
    y: int
    tile_width: int
    tile_height: int
    rows: int
    columns: int
    span: int = 1
    overhang: tuple[int, int] = (0, 0)
    """How far whole tiles in the last column and row would reach beyond the scanned area."""

    def __post_init__(self) -> None:
        if self.rows * self.columns > MAX_GRID_CELLS:
            raise LymphomaError(f"The slide has more than the limit of {MAX_GRID_CELLS:,} tile positions.")

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    @property
    def step(self) -> tuple[int, int]:
        return self.tile_width // self.span, self.tile_height // self.span

    @property
    def extent(self) -> Box:
        return Box(self.x, self.y, self.columns * self.step[0], self.rows * self.step[1])

    @property
    def end(self) -> tuple[int, int]:
        """The (x, y) at which the last tile ends."""
        x, y, width, height = self.extent
        return x + width - self.overhang[0], y + height - self.overhang[1]

    def positions(self) -> np.ndarray:
        """(row, column) of every tile that overlaps no other."""
        return np.argwhere(np.ones((self.rows // self.span, self.columns // self.span))) * self.span

    def boxes(self, positions: np.ndarray) -> np.ndarray:
        """(x, y, width, height) of the tiles at these positions."""
        corners = positions[:, ::-1] * self.step + (self.x, self.y)
        sizes = np.minimum((self.tile_width, self.tile_height), self.end - corners)
        return np.hstack([corners, sizes]).astype(np.int64)

    def windows(self, boxes: np.ndarray) -> np.ndarray:
        """What the encoder sees for each box: itself or, if it is cut short, a whole tile that ends there."""
        corners, sizes, whole = boxes[:, :2], boxes[:, 2:], (self.tile_width, self.tile_height)
        missing = np.where(corners + sizes == self.end, np.maximum(whole - sizes, 0), 0)
        return np.hstack([corners - missing, sizes + missing])

    def position_at(self, x: float, y: float) -> tuple[int, int] | None:
        row, column = int((y - self.y) // self.step[1]), int((x - self.x) // self.step[0])
        return (row, column) if self.x <= x < self.end[0] and self.y <= y < self.end[1] else None


def polygons(boxes: np.ndarray) -> np.ndarray:
    x, y, width, height = boxes.T
    return np.asarray(shapely.box(x, y, x + width, y + height))


def merged(boxes: np.ndarray) -> shapely.Geometry:
    """The outline of some tiles. Runs along a row are joined first, which is far quicker."""
    if not len(boxes):
        return shapely.Polygon()
    boxes = boxes[np.lexsort((boxes[:, 0], boxes[:, 1]))]
    x, y, width, _ = boxes.T
    starts = np.flatnonzero(np.r_[True, (y[1:] != y[:-1]) | (x[1:] != x[:-1] + width[:-1])])
    runs = boxes[starts]
    runs[:, 2] = np.add.reduceat(width, starts)
    return shapely.union_all(polygons(runs))


def covered(boxes: np.ndarray, region: shapely.Geometry) -> np.ndarray:
    """The share of each box inside the region, from 4 x 4 points."""
    shapely.prepare(region)
    left, top, right, bottom = region.bounds
    x, y, width, height = boxes.T
    near = (x < right) & (x + width > left) & (y < bottom) & (y + height > top)
    across, down = (np.indices((4, 4)).reshape(2, 16, 1) + 0.5) / 4
    share = np.zeros(len(boxes))
    inside = shapely.contains_xy(region, x[near] + across * width[near], y[near] + down * height[near])
    share[near] = inside.mean(0)
    return share


def plan_grid(slide: Slide, tiling: Tiling) -> tuple[Grid, Scale]:
    scale, bounds = slide.scale_or(tiling.mpp), slide.bounds
    if tiling.parts and scale.source == "assumed":
        rows, columns = tiling.parts
        width, height = bounds.width // columns, bounds.height // rows
        if min(width, height) < 16:
            raise LymphomaError(f"{slide.name} is too small to cut into {rows} x {columns} parts.")
        return Grid(0, 0, width, height, rows, columns), scale
    if max(scale.x, scale.y) > MOST_ENLARGED * tiling.mpp:
        raise LymphomaError(
            f"{slide.name} is at {max(scale.x, scale.y):.4g} µm/px, far too coarse for a model "
            f"that needs {tiling.mpp:g} µm/px."
        )
    width, height = (round(tiling.size * tiling.mpp / mpp) for mpp in (scale.x, scale.y))
    if min(bounds.width / width, bounds.height / height) < SMALLEST_SHARE_OF_TILE:
        raise LymphomaError(
            f"{slide.name} is {bounds.width} x {bounds.height} px, smaller than one tile "
            f"({width} x {height} px at {scale.x:.4g} µm/px)."
        )
    span = CELL_SPAN if tiling.cells else 1
    step_x, step_y = min(width, bounds.width) // span, min(height, bounds.height) // span
    # Tiles that are centred on cells overlap, and need no strips.
    overhang = (0, 0) if tiling.cells else (-bounds.width % step_x, -bounds.height % step_y)
    columns, rows = (bounds.width + overhang[0]) // step_x, (bounds.height + overhang[1]) // step_y
    return Grid(bounds.x, bounds.y, step_x * span, step_y * span, rows, columns, span, overhang), scale
