"""How a slide is cut into cells for a tissue map, and the cells into blocks that are worked on whole."""

import math
from collections.abc import Iterable

import cv2
import numpy as np
import shapely

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.slides.grid import MAX_GRID_CELLS, MOST_ENLARGED, Grid
from napari_lymphoma.slides.scale import Scale
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.source import Box, Patch

CELL_UM = 16
BLOCK = 60
"""Cells a side."""
MARGIN = 4
"""Cells round a block that are kept with it, so that smoothing it needs no neighbour."""
SPAN = BLOCK + 2 * MARGIN
FINEST_MPP = 1.0
ASSUMED_MPP = 0.5
"""For a camera image of unknown scale."""
FEWEST_CELLS = 4
Place = tuple[int, int]
"""(row, column) of a block."""


def plan_cells(slide: Slide) -> tuple[Grid, Scale]:
    """Cells of whole pixels, and never more than 16 µm."""
    scale, bounds = slide.scale_or(ASSUMED_MPP), slide.bounds
    if max(scale.x, scale.y) > MOST_ENLARGED * FINEST_MPP:
        raise LymphomaError(
            f"{slide.name} is at {max(scale.x, scale.y):.4g} µm/px, too coarse for a tissue map, "
            f"which needs {MOST_ENLARGED * FINEST_MPP:g} µm/px or finer."
        )
    width, height = (math.floor(CELL_UM / mpp + 1e-6) for mpp in (scale.x, scale.y))
    if min(bounds.width / width, bounds.height / height) < FEWEST_CELLS:
        raise LymphomaError(f"{slide.name} is under {FEWEST_CELLS * CELL_UM} µm across, too small to map.")
    columns, rows = -(-bounds.width // width), -(-bounds.height // height)
    if rows * columns > MAX_GRID_CELLS:
        limit = MAX_GRID_CELLS * CELL_UM**2 / 1e8
        raise LymphomaError(f"At {scale.x:.4g} µm/px, {slide.name} is past the limit of {limit:.0f} cm².")
    overhang = -bounds.width % width, -bounds.height % height
    return Grid(bounds.x, bounds.y, width, height, rows, columns, overhang=overhang), scale


def cells_of(place: Place, grid: Grid) -> Box:
    """The block's part of a raster of cells."""
    return Box(place[1] * BLOCK, place[0] * BLOCK, BLOCK, BLOCK).clipped(grid.columns, grid.rows)


def cells_under(area: shapely.Geometry, grid: Grid) -> np.ndarray:
    """(row, column) of the cells whose centres are in it. A dot or a hairline gets the cell that it is in."""
    area = area.intersection(shapely.box(grid.x, grid.y, *grid.end))
    if not area.area:
        return np.zeros((0, 2), int)
    corner, step = np.array([grid.x, grid.y]), np.array(grid.step)
    left, top, right, bottom = ((np.reshape(area.bounds, (2, 2)) - corner) // step).astype(int).ravel()
    rows, columns = np.ogrid[top : min(bottom + 1, grid.rows), left : min(right + 1, grid.columns)]
    shapely.prepare(area)
    inside = shapely.contains_xy(area, grid.x + (columns + 0.5) * step[0], grid.y + (rows + 0.5) * step[1])
    if inside.any():
        return np.argwhere(inside) + (top, left)
    return np.array([grid.position_at(*area.representative_point().coords[0])])


def raster_under(areas: Iterable[shapely.Geometry], grid: Grid) -> np.ndarray:
    """Row x column: whether each cell is among the `cells_under` any of them."""
    is_under = np.zeros(grid.shape, bool)
    for area in areas:
        is_under[tuple(cells_under(area, grid).T)] = True
    return is_under


def blocks_with(wanted: np.ndarray) -> list[Place]:
    """Those that hold a wanted cell, in reading order."""
    for axis, count in enumerate(wanted.shape):
        wanted = np.logical_or.reduceat(wanted, np.arange(0, count, BLOCK), axis)
    return [(row, column) for row, column in np.argwhere(wanted).tolist()]


def read_block(slide: Slide, grid: Grid, place: Place, margin: int, density: int) -> Patch:
    """A block with `margin` cells all round, at `density` pixels a cell.

    Past the slide's edge the picture is mirrored: white there would make the edge look like fat.
    """
    cells, (step_x, step_y) = BLOCK + 2 * margin, grid.step
    x, y = grid.x + (place[1] * BLOCK - margin) * step_x, grid.y + (place[0] * BLOCK - margin) * step_y
    side = cells * density
    pixels, damaged = slide.read(Box(x, y, cells * step_x, cells * step_y), (side, side))
    beyond = np.array(
        [grid.y - y, y + cells * step_y - grid.end[1], grid.x - x, x + cells * step_x - grid.end[0]]
    )
    per_pixel = np.array([step_y, step_y, step_x, step_x]) / density
    top, bottom, left, right = np.ceil(np.maximum(beyond, 0) / per_pixel).astype(int).tolist()
    inside = pixels[top : side - bottom, left : side - right]
    return Patch(cv2.copyMakeBorder(inside, top, bottom, left, right, cv2.BORDER_REFLECT), damaged)
