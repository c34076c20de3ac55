"""A JPEG pyramid assembled from real fields, with glass between them, written without holding it."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import tifffile

STORED = 256
FIELD = 3 * STORED
GLASS = (242, 241, 244)


def write_mosaic(
    path: Path,
    fields: Sequence[Path],
    layout: np.ndarray,
    steps: Sequence[int] = (1, 4, 16),
    mpp: float = 0.5,
) -> Path:
    """`layout` has a cell of 768 px for each field: an index into `fields`, or -1 for glass."""

    @lru_cache(None)
    def field(index: int, step: int) -> np.ndarray:
        pixels = (
            np.full((FIELD, FIELD, 3), GLASS, np.uint8)
            if index < 0
            else cv2.imread(str(fields[index]))[:FIELD, :FIELD, ::-1]
        )
        return cv2.resize(pixels, (FIELD // step,) * 2, interpolation=cv2.INTER_AREA)

    def encode(pixels: np.ndarray) -> bytes:
        padding = (0, STORED - pixels.shape[0]), (0, STORED - pixels.shape[1]), (0, 0)
        return imagecodecs.jpeg8_encode(np.pad(pixels, padding, mode="edge"), level=90, subsampling="420")

    @lru_cache(None)
    def full_size(index: int, row: int, column: int) -> bytes:
        return encode(field(index, 1)[row * STORED :, column * STORED :][:STORED, :STORED])

    def tiles(step: int) -> Iterator[bytes]:
        if step == 1:
            for y, x in np.ndindex(3 * layout.shape[0], 3 * layout.shape[1]):
                yield full_size(layout[y // 3, x // 3], y % 3, x % 3)
            return
        side = FIELD // step
        for top in range(0, len(layout) * side, STORED):
            rows = layout[top // side : (top + STORED - 1) // side + 1]
            band = np.vstack([np.hstack([field(index, step) for index in row]) for row in rows])[
                top % side :
            ][:STORED]
            yield from (encode(band[:, left : left + STORED]) for left in range(0, band.shape[1], STORED))

    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for step in steps:
            tiff.write(
                tiles(step), shape=(*(n * FIELD // step for n in layout.shape), 3), dtype=np.uint8,
                tile=(STORED, STORED), compression="jpeg", photometric="ycbcr", subsampling=(2, 2),
                subfiletype=int(step > 1), metadata=None,
                resolution=(1e4 / mpp / step,) * 2, resolutionunit="CENTIMETER",
            )  # fmt: skip
    return path


def island(side: int, field_count: int, margin: int = 1) -> np.ndarray:
    """A square of tissue on glass."""
    return np.pad(np.arange(side * side).reshape(side, side) % field_count, margin, constant_values=-1)
