"""Cells -> smooth polygons."""

import numpy as np
import shapely

from napari_lymphoma.analysis.tissue_map.cells import signed
from napari_lymphoma.slides.annotations import valid_area
from napari_lymphoma.slides.grid import Grid

PRECISION = 0.01
"""Pixels. QuPath rounds to this, which must not make an outline cross itself."""


def _samples(start: int, step: int, end: int) -> np.ndarray:
    """Along one axis: the slide's edge, each cell's middle, and the other edge."""
    edges = np.r_[np.arange(start, end, step), end]
    return np.r_[start, (edges[:-1] + edges[1:]) / 2, end]


def outlines(is_inside: np.ndarray, clearance: np.ndarray, grid: Grid) -> list[shapely.Polygon]:
    """The separate regions of some cells, in level-0 pixels. Those of other cells meet them exactly."""
    import contourpy

    if not is_inside.any():
        return []
    field = np.pad(signed(is_inside, clearance), 1, "edge")
    x, y = _samples(grid.x, grid.step[0], grid.end[0]), _samples(grid.y, grid.step[1], grid.end[1])
    # Only the part that has any, since the contouring takes 30 bytes a cell.
    rows, columns = (np.flatnonzero((field > 0).any(axis)) for axis in (1, 0))
    down, across = (slice(max(found[0] - 1, 0), found[-1] + 2) for found in (rows, columns))
    contours = contourpy.contour_generator(x[across], y[down], field[down, across], fill_type="OuterOffset")
    polygons = []
    for points, offsets in zip(*contours.filled(0, np.inf), strict=True):
        shell, *holes = np.split(np.round(points / PRECISION) * PRECISION, offsets[1:-1])
        polygon = shapely.Polygon(shell, holes)
        polygons += [polygon] if polygon.is_valid else list(shapely.get_parts(valid_area(polygon)))
    return [polygon for polygon in polygons if polygon.area]
