"""The features of one block of cells, as they are kept, and the vectors that are made of them."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np
import safetensors.numpy

from napari_lymphoma.features.dense.layout import BLOCK, MARGIN, SPAN

SMOOTHING = 0.85
"""The sigma, in cells, of the Gaussian that averages a cell with its neighbours."""


class Plane(NamedTuple):
    """Side x side x channel over a block and its margin, as whole numbers. A coarse one has a small side."""

    levels: np.ndarray
    low: np.ndarray
    step: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, dtype: type[np.unsignedinteger]) -> Self:
        low, high = values.min((0, 1)), values.max((0, 1))
        step = np.maximum(high - low, 1e-12) / np.iinfo(dtype).max
        return cls(np.rint((values - low) / step).astype(dtype), low, step.astype(np.float32))

    def values(self) -> np.ndarray:
        values = self.levels.astype(np.float32)
        values *= self.step
        values += self.low
        return values


@cache
def _resampling(side: int, sigma: float) -> np.ndarray:
    """BLOCK x side: along one axis, enlarges a plane to cells, smooths it, and drops the margin."""
    cells = np.arange(SPAN)
    among_samples = np.clip((cells + 0.5) * side / SPAN - 0.5, 0, side - 1)
    enlarging = np.maximum(1 - abs(among_samples[:, None] - np.arange(side)), 0)
    away = cells[MARGIN:-MARGIN, None] - cells
    smoothing = np.exp(-0.5 * (away / max(sigma, 1e-3)) ** 2) * (abs(away) <= MARGIN)
    return np.asarray(smoothing / smoothing.sum(1, keepdims=True) @ enlarging, np.float32)


def _on_cells(values: np.ndarray, sigma: float) -> np.ndarray:
    side = len(values)
    if side == SPAN and not sigma:
        return values[MARGIN:-MARGIN, MARGIN:-MARGIN]
    matrix = _resampling(side, sigma)
    return np.asarray(matrix @ (matrix @ values.reshape(side, -1)).reshape(BLOCK, side, -1))


@dataclass(frozen=True, eq=False)
class Block:
    planes: tuple[Plane, ...]
    """The stain measures, then the encoder's at each magnification."""
    unreadable: np.ndarray
    """BLOCK x BLOCK: cells whose pixels could not be decoded."""

    @cached_property
    def _values(self) -> list[np.ndarray]:
        return [plane.values() for plane in self.planes]

    def vectors(self, rows: np.ndarray, columns: np.ndarray, sigma: float) -> np.ndarray:
        return np.hstack([_on_cells(values, sigma)[rows, columns] for values in self._values])

    def projected(self, matrix: np.ndarray, sigma: float) -> np.ndarray:
        """The features, smoothed, times a matrix. Multiplying first leaves far less to smooth."""
        by_side: dict[int, np.ndarray] = {}
        start = 0
        for values in self._values:
            side, _, width = values.shape
            product = values.reshape(-1, width) @ matrix[start : start + width]
            by_side[side] = by_side.get(side, 0) + product.reshape(side, side, -1)
            start += width
        return np.asarray(sum(_on_cells(values, sigma) for values in by_side.values()))

    def smoothed_stain(self) -> np.ndarray:
        return _on_cells(self._values[0], SMOOTHING)

    def packed(self) -> bytes:
        return safetensors.numpy.save(
            {
                f"{n}.{name}": np.ascontiguousarray(array)
                for n, plane in enumerate(self.planes)
                for name, array in plane._asdict().items()
            }
        )

    @classmethod
    def unpacked(cls, data: bytes) -> Self:
        arrays = safetensors.numpy.load(data)
        count = len(arrays) // len(Plane._fields)
        planes = tuple(Plane(*(arrays[f"{n}.{name}"] for name in Plane._fields)) for n in range(count))
        return cls(planes, np.zeros((BLOCK, BLOCK), bool))
