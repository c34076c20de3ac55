"""CSV tables."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from napari_lymphoma.analysis.tiles.tilemap import UNREADABLE, TileMap
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import read_text, readable, replacing
from napari_lymphoma.models.calibration import call_name
from napari_lymphoma.slides.grid import Grid
from napari_lymphoma.slides.source import Box

MAX_BYTES = 128 << 20
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def _as_text(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if not isinstance(cell, str):
        return cell
    return f"'{readable(cell)}" if cell.startswith(FORMULA_STARTS) else readable(cell)


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(map(_as_text, row) for row in rows)


def write_tiles(result: TileMap, path: Path) -> None:
    header = ["minx", "miny", "width", "height", *(f"prob_{name}" for name in result.classes), "call"]
    has_attention, attention = result.attention is not None, result.relative_say

    def cells(row: int) -> list[object]:
        is_read = result.faults[row] != UNREADABLE
        return [
            *(result.boxes[row] if result.about.has_places else [""] * 4),
            *(f"{p:.6f}" if is_read else "" for p in result.probabilities[row]),
            call_name(result.calls[row], result.classes),
            *[f"{attention[row]:.6g}"] * has_attention,
        ]

    write_table(path, header + ["attention"] * has_attention, map(cells, range(len(result))))


def is_tile_table(path: Path) -> bool:
    with path.open("rb") as file:
        return b"minx,miny,width,height,prob_" in file.read(64)


def read_tiles(path: Path) -> tuple[list[str], np.ndarray, list[int], list[int]]:
    """A tile table on its own -> (classes, class x Y x X probabilities, origin, step) in level-0 pixels."""
    try:
        header, *rows = filter(None, csv.reader(io.StringIO(read_text(path, MAX_BYTES))))
        names = [name.removeprefix("prob_") for name in header[4:] if name.startswith("prob_")]
        rows = [row for row in rows if row[4 + len(names)] not in ("unfamiliar", "excluded")]
        if not rows:
            raise LymphomaError(f"{path.name} has no tile that the model could judge.")
        boxes = np.array([row[:4] for row in rows], int)
        origin = boxes[:, :2].min(0)
        step = np.gcd.reduce(np.vstack([boxes[:, :2] - origin, boxes[:, 2:].max(0)]))
        # Rounded up, for the strips at the right and bottom.
        cells = -(-np.hstack([boxes[:, :2] - origin, boxes[:, 2:]]) // np.tile(step, 2))
        columns, lines = (cells[:, :2] + cells[:, 2:]).max(0).tolist()
        values = np.full((len(names), *Grid(0, 0, 1, 1, lines, columns).shape), np.nan, np.float32)
        for cell, row in zip(cells.tolist(), rows, strict=True):
            values[:, *Box(*cell).slices()] = np.array(row[4 : 4 + len(names)], float)[:, None, None]
    except (ValueError, IndexError, csv.Error) as error:
        raise LymphomaError(f"{path.name} is damaged, or is not a tile table ({error}).") from error
    return names, values, origin.tolist(), step.tolist()
