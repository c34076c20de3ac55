"""A result while it is being made."""

from dataclasses import replace

import numpy as np

from napari_lymphoma.analysis.tiles.tilemap import Provenance, TileMap
from napari_lymphoma.models.calibration import UNCERTAIN


class Gathered:
    """The columns of a `TileMap`, filled in as blocks arrive."""

    def __init__(self, about: Provenance, positions: np.ndarray) -> None:
        self._about, self._positions = about, positions
        self.columns: dict[str, np.ndarray] = {}
        self.is_done, self.count = np.zeros(len(positions), bool), 0

    def add(self, rows: np.ndarray, parts: dict[str, np.ndarray]) -> None:
        for name, part in parts.items():
            if name not in self.columns:
                self.columns[name] = np.empty((len(self.is_done), *part.shape[1:]), part.dtype)
            self.columns[name][rows] = part
        self.is_done[rows] = True
        self.count += len(rows)

    def kinds(self) -> tuple[np.ndarray, np.ndarray]:
        """For `Order`: tiles agree if they would have the same colour, or none."""
        rows = np.flatnonzero(self.is_done)
        if not len(rows):
            return rows, rows
        calls, probabilities, faults = (
            self.columns[n][rows] for n in ("model_calls", "probabilities", "faults")
        )
        return rows, np.where((calls >= UNCERTAIN) & (faults == 0), probabilities.argmax(1), -1)

    def so_far(self, drawn: np.ndarray | None) -> TileMap:
        rows = np.flatnonzero(self.is_done)
        result = TileMap(self._about, **{name: column[rows] for name, column in self.columns.items()})
        if drawn is None or self.is_done.all():
            return result
        return replace(result, drawn=np.searchsorted(rows, drawn), unseen=self._positions[~self.is_done])
