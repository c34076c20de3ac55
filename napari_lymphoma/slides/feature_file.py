"""A slide's tiles as vectors that another program has computed: an `.h5` file from TRIDENT or CLAM."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import readable
from napari_lymphoma.slides.grid import MAX_GRID_CELLS, Grid
from napari_lymphoma.slides.source import MAX_SIDE

SUFFIXES = (".h5", ".hdf5")
MAX_TILES, MAX_WIDTH = 2_000_000, 8192
USUAL_TILE = 256
"""The side that both programs use by default."""
FINEST_SPAN = 4
SIGNATURE_ROWS = 16


def is_feature_file(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import h5py

    name = readable(path.name)
    if not path.is_file():
        raise LymphomaError(f"Cannot open {name}: there is no such file.")
    try:
        # With no lock, which a read-only network share may refuse.
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise LymphomaError(f"Cannot read {name}: it is damaged, or is not HDF5 ({error}).") from error


def _table(file: Any, key: str, name: str) -> Any:
    """A table of numbers that is stored in the file itself; None if there is none."""
    import h5py

    link = file.get(key, getlink=True)
    if link is None:
        return None
    table = file[key] if isinstance(link, h5py.HardLink) else None
    if not isinstance(table, h5py.Dataset) or table.is_virtual or table.external:
        raise LymphomaError(f"'{key}' in {name} is not an array that is stored in that file.")
    if table.dtype.kind not in "fiu":
        raise LymphomaError(f"'{key}' in {name} does not hold numbers.")
    return table


def _text(value: object) -> str:
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    return " ".join(readable(text).split())[:100] if isinstance(text, str) and text != "None" else ""


def _number(attributes: Any, key: str) -> float | None:
    value = attributes.get(key)
    return float(value) if isinstance(value, np.number) and 0 < value <= MAX_SIDE else None


def _encoder(file: Any) -> str:
    """TRIDENT names it; its older versions only in the folder that they saved to."""
    attributes = file["features"].attrs
    folder = re.search(r"features_([^/\\]+)[/\\]?$", _text(attributes.get("savetodir"))[-100:])
    named = _text(attributes.get("encoder")) or _text(file.attrs.get("encoder"))
    return named or (folder[1] if folder else "")


def _spacing(corners: np.ndarray) -> int:
    """The commonest step from a tile to its nearest neighbour. CLAM does not record the tile's size."""
    from scipy.spatial import KDTree

    corners = np.unique(corners, axis=0)
    if len(corners) < 2:
        return USUAL_TILE
    nearest = KDTree(corners).query(corners[:: 1 + len(corners) // 2000], k=2, p=np.inf)[0][:, 1]
    steps, counts = np.unique(nearest, return_counts=True)
    return int(steps[counts.argmax()])


@dataclass(frozen=True, eq=False)
class FeatureFile:
    path: Path
    count: int
    width: int
    encoder: str
    """Empty if the file does not say."""
    corners: np.ndarray | None
    """(x, y) of each tile in level-0 pixels; None if the file has no `coords`."""
    stated_side: int | None
    magnification: float | None
    """At which the tiles were encoded."""
    objective: float | None
    """At which the slide was scanned."""

    @property
    def name(self) -> str:
        return readable(self.path.name)

    @cached_property
    def boxes(self) -> np.ndarray:
        """(x, y, width, height) of each tile. With no `coords` they are laid out in rows, in order."""
        corners, side = self.corners, self.stated_side
        if corners is None:
            side, across = USUAL_TILE, int(np.ceil(np.sqrt(self.count)))
            corners = np.c_[np.divmod(np.arange(self.count), across)][:, ::-1] * side
        return np.c_[corners, np.full((self.count, 2), side or _spacing(corners))]

    def on_grid(self) -> tuple[Grid, np.ndarray]:
        """A grid to draw the tiles on, and the (row, column) nearest to each.

        CLAM starts each piece of tissue on a grid of its own, and tiles may overlap, so ours can be finer.
        """
        side, origin = int(self.boxes[0, 2]), self.boxes[:, :2].min(0)
        offsets = self.boxes[:, :2] - origin
        cells = np.prod(offsets.max(0) / side + 2)
        spans = [
            n for n in (1, 2, FINEST_SPAN) if n == 1 or (side % n == 0 and cells * n**2 < MAX_GRID_CELLS)
        ]
        span = next((n for n in spans if not (offsets % (side // n)).any()), spans[-1])
        positions = np.rint(offsets / (side // span)).astype(np.int64)[:, ::-1]
        rows, columns = (positions.max(0) + span).tolist()
        return Grid(int(origin[0]), int(origin[1]), side, side, rows, columns, span), positions

    def vectors(self, rows: np.ndarray) -> np.ndarray:
        """For rows in increasing order."""
        is_run = rows[-1] - rows[0] + 1 == len(rows)
        picked = slice(rows[0], rows[-1] + 1) if is_run else rows
        with _opened(self.path) as file:
            table = file["features"]
            stored = (
                table[()][None] if table.ndim == 1 else table[picked] if table.ndim == 2 else table[0, picked]
            )
        with np.errstate(over="ignore"):
            vectors = np.asarray(stored, np.float32)
        if not (is_finite := np.isfinite(vectors).all(1)).all():
            raise LymphomaError(
                f"Tile {rows[is_finite.argmin()]} of {self.name} has a value that is not a number; "
                "extract its features again."
            )
        return vectors

    def signature(self) -> bytes:
        """The same for a copy that was saved again, in half precision too."""
        rows = np.unique(np.linspace(0, self.count - 1, SIGNATURE_ROWS).astype(int))
        return self.vectors(rows).clip(-6e4, 6e4).astype(np.float16).tobytes()


def _corners(coords: Any, count: int, name: str) -> np.ndarray:
    if coords.shape not in ((count, 2), (1, count, 2)):
        raise LymphomaError(
            f"{name} has {count} rows of features, but its coords have the shape {coords.shape}."
        )
    corners = coords[()].reshape(count, 2)
    if not ((corners >= -MAX_SIDE) & (corners <= MAX_SIDE)).all():
        raise LymphomaError(f"The coords in {name} are not all numbers within the limit of {MAX_SIDE:,} px.")
    return np.rint(corners.astype(float)).astype(np.int64)


def read_feature_file(path: Path) -> FeatureFile:
    """All but the vectors, which are read when they are needed."""
    name = readable(path.name)
    with _opened(path) as file:
        features, coords = _table(file, "features", name), _table(file, "coords", name)
        if features is None:
            raise LymphomaError(f"{name} has no 'features', only: {', '.join(list(file)[:5]) or 'nothing'}.")
        shape = features.shape
        if not features.size:
            raise LymphomaError(f"{name} has no tiles.")
        if not (len(shape) in (1, 2) or (len(shape) == 3 and shape[0] == 1)):
            raise LymphomaError(f"The features in {name} have the shape {shape}, and must be tiles x width.")
        count, width = (1, *shape)[-2:]
        if count > MAX_TILES or width > MAX_WIDTH:
            raise LymphomaError(f"{name} is past the limit of {MAX_TILES:,} tiles of {MAX_WIDTH:,} features.")
        about = {} if coords is None else coords.attrs
        side = _number(about, "patch_size_level0")
        return FeatureFile(
            path,
            count,
            width,
            _encoder(file),
            # One vector for a whole slide comes with the places of all the tiles that went into it.
            corners=None if coords is None or len(shape) == 1 else _corners(coords, count, name),
            stated_side=round(side) if side else None,
            magnification=_number(about, "target_magnification"),
            objective=_number(about, "level0_magnification"),
        )


def has_only_coords(path: Path) -> bool:
    """Both programs keep such a file of places for each slide, apart from its features."""
    try:
        with _opened(path) as file:
            return "coords" in file and "features" not in file
    except LymphomaError:  # It is reported when its turn comes.
        return False
