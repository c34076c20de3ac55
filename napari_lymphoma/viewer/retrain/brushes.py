"""What a drag of the mouse covers, in level-0 pixels. `move_to` gives the part that is new."""

import numpy as np
import shapely

from napari_lymphoma.slides.grid import Grid, merged

Position = tuple[int, int]
QUARTER_CIRCLE = 4
"""Segments."""


def tiles_along(grid: Grid, start: np.ndarray, end: np.ndarray, width: int) -> set[Position]:
    """Under a square brush, `width` tiles a side, that is dragged between two points."""
    steps = 1 + int(4 * np.abs((end - start) / grid.step).max())
    middles = filter(None, (grid.position_at(*point) for point in np.linspace(start, end, steps + 1)))
    reach = range(-((width - 1) // 2), width // 2 + 1)
    under = {
        (row + down, column + across) for row, column in set(middles) for down in reach for across in reach
    }
    return {(row, column) for row, column in under if 0 <= row < grid.rows and 0 <= column < grid.columns}


class TileBrush:
    def __init__(self, grid: Grid, width: int) -> None:
        self._grid, self._width = grid, width
        self._tiles: set[Position] = set()
        self._last: np.ndarray | None = None

    def _outline(self, tiles: set[Position]) -> shapely.Geometry:
        return merged(self._grid.boxes(np.array(sorted(tiles), int).reshape(-1, 2)))

    def move_to(self, point: np.ndarray) -> shapely.Geometry:
        start, self._last = point if self._last is None else self._last, point
        fresh = tiles_along(self._grid, start, point, self._width) - self._tiles
        self._tiles |= fresh
        return self._outline(fresh)

    def area(self) -> shapely.Geometry:
        return self._outline(self._tiles)


class RoundBrush:
    def __init__(self, radius: float) -> None:
        self._radius = radius
        self._path: list[np.ndarray] = []

    def _along(self, points: list[np.ndarray]) -> shapely.Geometry:
        line = shapely.LineString([points[0], *points]).simplify(self._radius / 10)
        return line.buffer(self._radius, quad_segs=QUARTER_CIRCLE)

    def move_to(self, point: np.ndarray) -> shapely.Geometry:
        # napari redraws every shape for each one that is added, so small moves are passed over.
        if self._path and np.linalg.norm(point - self._path[-1]) < self._radius / 2:
            return shapely.Polygon()
        self._path.append(point)
        return self._along(self._path[-2:])

    def area(self) -> shapely.Geometry:
        return self._along(self._path) if self._path else shapely.Polygon()
