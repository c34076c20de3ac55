"""The order in which a slide is worked through: what the user is looking at comes first."""

from collections.abc import Callable, Iterator

import numpy as np

from napari_lymphoma.slides.grid import Grid
from napari_lymphoma.slides.source import Box

Focus = Callable[[], Box | None]


def blocks_in_order(grid: Grid, positions: np.ndarray, side: int, focus: Focus) -> Iterator[np.ndarray]:
    """Rows of each square block, row by row; but those in focus first, whenever it moves."""
    side *= grid.span
    numbers = positions[:, 0] // side * grid.columns + positions[:, 1] // side
    order = np.argsort(numbers, kind="stable")
    starts = np.r_[0, np.flatnonzero(np.diff(numbers[order])) + 1, len(order)]
    x, y = grid.boxes(positions[order[starts[:-1]]] // side * side)[:, :2].T
    width, height = side * grid.step[0], side * grid.step[1]
    waiting, view = np.ones(len(x), bool), None
    queue = list(range(len(x)))[::-1]
    while queue:
        if (now := focus()) and now != view:
            view = now
            seen = (
                (x < now.x + now.width)
                & (x + width > now.x)
                & (y < now.y + now.height)
                & (y + height > now.y)
            )
            queue = np.r_[np.flatnonzero(waiting & seen), np.flatnonzero(waiting & ~seen)][::-1].tolist()
        block = queue.pop()
        waiting[block] = False
        yield order[starts[block] : starts[block + 1]]
