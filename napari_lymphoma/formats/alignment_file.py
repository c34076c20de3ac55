"""An alignment as JSON."""

import json
import os
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, StrictBool, ValidationError, model_validator

from napari_lymphoma.analysis.alignment.affine import stretch_of, zoom_of
from napari_lymphoma.analysis.alignment.alignment import Alignment
from napari_lymphoma.analysis.alignment.warp import Warp
from napari_lymphoma.base.errors import LymphomaError, first_problem
from napari_lymphoma.base.files import check_version, read_text, write_text
from napari_lymphoma.base.schema import Record

FORMAT_VERSION = 1
LARGEST_FILE = 16 << 20

Number = Annotated[float, Field(gt=-1e12, lt=1e12)]
Point = tuple[Number, Number]
Row = tuple[Number, Number, Number]


class _Local(Record):
    on: Literal["fixed", "moving"]
    origin: Point
    step: Annotated[float, Field(gt=1e-6, lt=1e12)]
    shifts: list[list[Point]]
    matched: list[Annotated[str, Field(pattern="^[01]+$")]]

    @model_validator(mode="after")
    def _is_a_grid(self) -> Self:
        widths = {*map(len, self.shifts), *map(len, self.matched)}
        if len(self.shifts) != len(self.matched) or len(widths) != 1 or min(len(self.shifts), *widths) < 2:
            raise ValueError("shifts and matched must be one grid of at least 2 x 2 nodes")
        return self

    def as_warp(self) -> Warp:
        matched = np.array([list(row) for row in self.matched]) == "1"
        return Warp(np.array(self.origin), self.step, np.array(self.shifts), matched)


class _File(Record):
    format_version: Literal[1]
    aligned: StrictBool
    matrix: tuple[Row, Row, Row]
    reason: str = ""
    pairs: list[tuple[Point, Point]] = []
    local: _Local | None = None

    @model_validator(mode="after")
    def _can_be_inverted(self) -> Self:
        matrix = np.array(self.matrix)
        if self.matrix[2] != (0, 0, 1) or zoom_of(matrix) < 1e-9 or stretch_of(matrix) > 1e6:
            raise ValueError("the matrix must be an affine map that has an inverse")
        return self


def save_alignment(alignment: Alignment, path: str | os.PathLike[str]) -> None:
    content = {
        "format_version": FORMAT_VERSION,
        "aligned": bool(alignment.aligned),
        "matrix": alignment.matrix.tolist(),
        "reason": alignment.reason,
        "pairs": alignment.pairs.tolist(),
        "local": None,
    }
    if warp := alignment.warp:
        content["local"] = {
            "on": "moving" if alignment.is_inverse else "fixed",
            "origin": warp.origin.tolist(),
            "step": float(warp.step),
            "shifts": warp.shifts.tolist(),
            "matched": ["".join(row) for row in np.where(warp.matched, "1", "0")],
        }
    # A line for each key keeps the answer readable above the long grid.
    lines = (f'  "{key}": {json.dumps(value, allow_nan=False)}' for key, value in content.items())
    write_text(Path(path), "{\n" + ",\n".join(lines) + "\n}\n")


def load_alignment(path: str | os.PathLike[str]) -> Alignment:
    """Read a file that ``napari-lymphoma align`` wrote.

    Parameters
    ----------
    path : str or Path
        The JSON file.

    Returns
    -------
    Alignment

    Raises
    ------
    LymphomaError
        If the file is missing, damaged, or from a newer version.

    Examples
    --------
    >>> from pathlib import Path
    >>> import napari_lymphoma as nl
    >>> text = '{"format_version": 1, "aligned": true, "matrix": [[1, 0, 30], [0, 1, 0], [0, 0, 1]]}'
    >>> _ = Path("shifted.json").write_text(text)
    >>> nl.load_alignment("shifted.json").forward([[10, 20]]).tolist()
    [[40.0, 20.0]]
    """
    path = Path(path)
    try:
        content = json.loads(read_text(path, LARGEST_FILE))
    except (ValueError, RecursionError) as error:
        raise LymphomaError(f"{path.name} is damaged: it is not JSON.") from error
    version = content.get("format_version") if isinstance(content, dict) else None
    check_version(version, FORMAT_VERSION, path.name)
    try:
        stored = _File.model_validate(content)
    except ValidationError as error:
        raise LymphomaError(
            f"{path.name} is damaged, or not an alignment ({first_problem(error)})."
        ) from error
    warp = stored.local.as_warp() if stored.local else None
    if warp and warp.area_ratios().min() <= 0:
        raise LymphomaError(f"{path.name} is damaged: its local step folds the section over.")
    pairs = np.array(stored.pairs, float).reshape(-1, 2, 2)
    is_inverse = stored.local is not None and stored.local.on == "moving"
    return Alignment(stored.aligned, np.array(stored.matrix), stored.reason, pairs, warp, is_inverse)
