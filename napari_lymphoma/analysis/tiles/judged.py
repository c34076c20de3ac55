"""Squares of a slide, each with an answer: what t-SNE, the galleries and the selection work on."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from napari_lymphoma.models.calibration import UNCERTAIN
from napari_lymphoma.slides.grid import Grid


class JudgedTiles(ABC):
    """The tiles of a diagnosis, or the patches of a tissue map. The arrays have a row for each."""

    positions: np.ndarray
    embedding: np.ndarray

    def __len__(self) -> int:
        return len(self.positions)

    @property
    @abstractmethod
    def classes(self) -> tuple[str, ...]: ...

    @property
    @abstractmethod
    def model_identity(self) -> str: ...

    @property
    @abstractmethod
    def grid(self) -> Grid: ...

    @property
    @abstractmethod
    def calls(self) -> np.ndarray: ...

    @property
    @abstractmethod
    def support(self) -> np.ndarray:
        """Tile x class, from 0 to 1, for ranking."""

    @abstractmethod
    def describe_tile(self, row: int) -> str: ...

    @abstractmethod
    def caption(self, row: int) -> str:
        """A word or two, to go under its picture."""

    @abstractmethod
    def window(self, row: int) -> np.ndarray:
        """The box to show for it."""

    @abstractmethod
    def has_points_of(self, other: "JudgedTiles") -> bool:
        """Whether a plot of the other's tiles is a plot of these."""

    @cached_property
    def boxes(self) -> np.ndarray:
        """(x, y, width, height) of each tile, in level-0 pixels."""
        return self.grid.boxes(self.positions)

    @cached_property
    def is_judged(self) -> np.ndarray:
        """Tiles that the model has something to say about."""
        return np.asarray(self.calls >= UNCERTAIN)

    @cached_property
    def leading(self) -> np.ndarray:
        """Each tile's most probable class, as an index, whether or not it is sure enough to be named."""
        return np.asarray(self.support.argmax(1))

    @cached_property
    def raster(self) -> np.ndarray:
        """For each grid position, the row of the tile that covers it, or -1."""
        rows = np.full(self.grid.shape, -1, np.int32)
        offsets = np.argwhere(np.ones((self.grid.span,) * 2))
        # Edges first, so that where tiles overlap each keeps its middle.
        from_middle = abs(offsets - (self.grid.span - 1) / 2).sum(1)
        for offset in offsets[np.argsort(-from_middle)]:
            rows[tuple((self.positions + offset).T)] = np.arange(len(self))
        return rows

    def rasterised(self, values: np.ndarray, fill: float) -> np.ndarray:
        """Lay a value for each tile out as an image, with a pixel for each grid position.

        Parameters
        ----------
        values : ndarray
            With a row for each tile.
        fill : float
            For the positions that have no tile.

        Returns
        -------
        ndarray
            Row x column, and then any further axes of `values`.

        Examples
        --------
        >>> result.rasterised(result.probabilities, fill=0).shape
        (2, 3, 2)
        """
        padded = np.concatenate([values, np.full((1, *values.shape[1:]), fill, values.dtype)])
        return np.asarray(padded[self.raster])

    def row_at(self, x: float, y: float) -> int | None:
        """Find the tile at a point.

        Parameters
        ----------
        x, y : float
            In level-0 pixels.

        Returns
        -------
        int or None
            Its row in the arrays, or None where nothing was analysed.

        Examples
        --------
        >>> result.row_at(300, 100)
        1
        """
        position = self.grid.position_at(x, y)
        return None if position is None or self.raster[position] < 0 else int(self.raster[position])
