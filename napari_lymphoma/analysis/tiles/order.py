"""Which tiles come next: the field in view, an even sample of the slide, and then the rest."""

from collections.abc import Callable, Iterator

import numpy as np

from napari_lymphoma.analysis.focus import Focus, blocks_in_order, is_in_view
from napari_lymphoma.analysis.tiles.sampling import along_the_path, disagreement, drawing_order
from napari_lymphoma.slides.grid import Grid

FEWEST_TO_SAMPLE = 400
"""A slide with fewer tiles is finished too soon for a sample to help."""
LARGEST_FIELD = 150
"""Tiles. A wider view is served sooner by the sample than tile by tile."""
FIRST_ANSWER = 32
"""The smallest sample that is given an answer."""
Kinds = Callable[[], tuple[np.ndarray, np.ndarray]]
"""Gives the rows that have been analysed so far, and a number for each that is equal where they agree."""


class Order:
    def __init__(self, grid: Grid, positions: np.ndarray, side: int, sample_size: int, seed: int = 0) -> None:
        """`side` is that of a block, in tiles. With no `sample_size`, blocks go row by row."""
        self._grid, self._positions, self._side = grid, positions, side
        self._path = self._places = np.zeros(0, int)
        if sample_size and len(positions) >= FEWEST_TO_SAMPLE:
            self._path, self._places = along_the_path(positions), drawing_order(len(positions), seed)
        self._sample_size = sample_size

    def drawn(self, is_done: np.ndarray) -> np.ndarray | None:
        """The rows of the largest even sample that is wholly done, along the path; None if it is too small.

        Other tiles were chosen for being in view or in doubt, and would bias the slide's answer.
        """
        size = np.r_[is_done[self._path[self._places]], False].argmin()
        return self._path[np.sort(self._places[:size])] if size >= FIRST_ANSWER else None

    def blocks(self, focus: Focus, kinds: Kinds) -> Iterator[np.ndarray]:
        is_waiting, urgency = np.ones(len(self._positions), bool), None
        for rows in self._coarsely(focus, is_waiting):
            if len(rows := np.sort(rows[is_waiting[rows]])):
                is_waiting[rows] = False
                yield rows
        rest = np.flatnonzero(is_waiting)
        if len(rest) < len(is_waiting) and len((so_far := kinds())[0]):
            urgency = disagreement(self._positions, *so_far)[rest]
        for block in blocks_in_order(self._grid, self._positions[rest], self._side, focus, urgency):
            yield rest[block]

    def _coarsely(self, focus: Focus, is_waiting: np.ndarray) -> Iterator[np.ndarray]:
        sample, view = self._path[self._places[: self._sample_size]], None
        # Fewer than a block holds, so that the first answer comes soon and stopping wastes little.
        step = 8 if self._side**2 < 64 else 32
        for start in range(0, len(sample), step):
            if (now := focus()) and now != view:
                view = now
                field = np.flatnonzero(is_waiting & is_in_view(self._grid.boxes(self._positions), now))
                if len(field) <= LARGEST_FIELD:
                    yield from np.split(field, range(step, len(field), step))
            yield sample[start : start + step]
