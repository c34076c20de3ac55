"""Nuclei counted into squares of 32 µm, from which maps are drawn and the hottest field is sought."""

from collections.abc import Sequence

import numpy as np

from napari_lymphoma.analysis.nuclei.blocks import CELLS, CLEAR, Blocks, Place
from napari_lymphoma.analysis.nuclei.parts import Part

ACROSS = 8
"""Squares to a block."""


class Raster:
    """It spans some blocks."""

    def __init__(self, blocks: Blocks, places: Sequence[Place]) -> None:
        self._blocks, self._first = blocks, np.min(places, axis=0)
        self.shape = tuple((np.ptp(places, axis=0) + 1) * ACROSS)
        self.origin, self.step = blocks.corner(tuple(self._first)), blocks.step / ACROSS

    def slices(self, part: Part) -> tuple[slice, slice]:
        top, left = (part.place - self._first) * ACROSS
        return np.s_[top : top + ACROSS, left : left + ACROSS]

    def counts(self, part: Part, kinds: np.ndarray, number: int) -> np.ndarray:
        """Row x column x kind, for a kind from 0 to under `number` for each of the part's nuclei."""
        rows, columns = self._blocks.cells_of(part.nuclei, part.place, ACROSS)
        bins = (rows * ACROSS + columns) * number + kinds
        return np.bincount(bins, minlength=ACROSS**2 * number).reshape(ACROSS, ACROSS, number)

    def tissue_mm2(self, part: Part) -> np.ndarray:
        cells = (part.tissue_mm2 * (part.faults == CLEAR)).reshape(ACROSS, CELLS // ACROSS, ACROSS, -1)
        return np.asarray(cells.sum((1, 3)))
