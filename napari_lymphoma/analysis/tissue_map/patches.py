"""A tissue map in small squares, which t-SNE and the galleries take for tiles."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from napari_lymphoma.analysis.tiles.judged import JudgedTiles
from napari_lymphoma.analysis.tissue_map import cells
from napari_lymphoma.models.calibration import UNFAMILIAR
from napari_lymphoma.models.tissue_map.card import TissueCard
from napari_lymphoma.slides.grid import Grid

PATCH = 3
"""Cells a side."""
BORDERLINE = 0.25
"""A lead below this is near the border between two classes."""


def middles(raster: np.ndarray) -> np.ndarray:
    """The middle cell of each patch."""
    return raster[PATCH // 2 :: PATCH, PATCH // 2 :: PATCH]


def is_patch(found: np.ndarray) -> np.ndarray:
    return np.asarray((middles(found) == cells.UNFAMILIAR) | (middles(found) >= cells.FIRST_CLASS))


@dataclass(frozen=True, eq=False)
class Patches(JudgedTiles):
    card: TissueCard
    cells: Grid
    positions: np.ndarray
    found: np.ndarray
    runner_up: np.ndarray
    lead: np.ndarray
    """0 on the border between two classes, and 1 for a typical patch. It is not a probability."""
    embedding: np.ndarray

    @classmethod
    def of(
        cls,
        card: TissueCard,
        grid: Grid,
        found: np.ndarray,
        runner_up: np.ndarray,
        lead: np.ndarray,
        embedding: np.ndarray,
    ) -> Self:
        kept = is_patch(found)
        found, runner_up, lead = (middles(raster)[kept] for raster in (found, runner_up, lead))
        return cls(card, grid, np.argwhere(kept), found, runner_up, lead / cells.FULL, embedding)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.card.classes

    @property
    def model_identity(self) -> str:
        return self.card.identity

    @cached_property
    def grid(self) -> Grid:
        fine, (width, height) = self.cells, (PATCH * step for step in self.cells.step)
        rows, columns = ((count + PATCH // 2) // PATCH for count in fine.shape)
        beyond = np.array([fine.x + columns * width, fine.y + rows * height]) - fine.end
        return Grid(
            fine.x, fine.y, width, height, rows, columns, overhang=tuple(np.maximum(beyond, 0).tolist())
        )

    @cached_property
    def calls(self) -> np.ndarray:
        return np.where(
            self.found == cells.UNFAMILIAR, UNFAMILIAR, self.found.astype(int) - cells.FIRST_CLASS
        )

    @cached_property
    def support(self) -> np.ndarray:
        support, rows = np.zeros((len(self), len(self.classes)), np.float32), np.flatnonzero(self.is_judged)
        support[rows, self.runner_up[rows]] = 0.5 - self.lead[rows] / 4.1
        support[rows, self.calls[rows]] = 0.501 + self.lead[rows] / 4.1
        return support

    def describe_tile(self, row: int) -> str:
        if not self.is_judged[row]:
            return "Unfamiliar: unlike anything taught"
        name, rival = self.classes[self.calls[row]], self.classes[self.runner_up[row]]
        return f"{name}, but close to {rival}" if self.lead[row] < BORDERLINE else name

    def caption(self, row: int) -> str:
        if not self.is_judged[row]:
            return "unfamiliar"
        return self.classes[self.calls[row]] + "?" * bool(self.lead[row] < BORDERLINE)

    def windows(self, rows: np.ndarray) -> np.ndarray:
        """With a patch all round: 48 µm alone is too little to recognise."""
        step = np.array(self.grid.step)
        return np.hstack([self.boxes[rows, :2] - step, np.tile(3 * step, (len(rows), 1))])

    def window(self, row: int) -> np.ndarray:
        return np.asarray(self.windows(np.array([row]))[0])

    def has_points_of(self, other: JudgedTiles) -> bool:
        """A plot outlives a stroke, so that she can lasso one cluster after another."""
        is_alike = isinstance(other, Patches) and other.grid == self.grid
        return is_alike and np.array_equal(other.positions, self.positions)
