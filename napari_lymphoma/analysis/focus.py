"""The order in which a slide is worked through: what the user is looking at comes first."""

from collections.abc import Callable, Iterator

import numpy as np

from napari_lymphoma.slides.grid import Grid
from napari_lymphoma.slides.source import Box

Focus = Callable[[], Box | None]


def is_in_view(boxes: np.ndarray, view: Box) -> np.ndarray:
    corners, sizes = boxes[:, :2], boxes[:, 2:]
    return np.asarray(((corners < np.add(view[:2], view[2:])) & (corners + sizes > view[:2])).all(1))


def blocks_in_order(
    grid: Grid, positions: np.ndarray, side: int, focus: Focus, urgency: np.ndarray | None = None
) -> Iterator[np.ndarray]:
    """Rows of each square block: row by row, or by its tiles' `urgency`; but those in focus first."""
    if not len(positions):
        return
    side *= grid.span
    numbers = positions[:, 0] // side * grid.columns + positions[:, 1] // side
    order = np.argsort(numbers, kind="stable")
    starts = np.r_[0, np.flatnonzero(np.diff(numbers[order])) + 1, len(order)]
    boxes = grid.boxes(positions[order[starts[:-1]]] // side * side)
    boxes[:, 2:] = np.multiply(side, grid.step)
    totals = np.zeros(len(boxes)) if urgency is None else np.add.reduceat(urgency[order], starts[:-1])
    ranked = np.argsort(-totals, kind="stable")
    is_waiting, view, queue = np.ones(len(boxes), bool), None, ranked[::-1].tolist()
    while queue:
        if (now := focus()) and now != view:
            view, waiting = now, ranked[is_waiting[ranked]]
            is_seen = is_in_view(boxes[waiting], now)
            queue = np.r_[waiting[is_seen], waiting[~is_seen]][::-1].tolist()
        block = queue.pop()
        is_waiting[block] = False
        yield order[starts[block] : starts[block + 1]]
