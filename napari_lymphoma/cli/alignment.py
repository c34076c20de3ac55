"""The `align` command."""

import math
from pathlib import Path

import napari_lymphoma as api
from napari_lymphoma.analysis.alignment.affine import is_flipped, zoom_of
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.cli.bars import Bars
from napari_lymphoma.cli.terminal import say
from napari_lymphoma.formats.alignment_file import save_alignment


def _check_out(out: Path, *inputs: Path) -> None:
    if out.is_dir():
        raise LymphomaError(f"{out} is a folder; --out needs a file name, such as alignment.json.")
    if out.exists() and any(each.exists() and out.samefile(each) for each in inputs):
        raise LymphomaError(f"{out} is one of the slides; --out needs another name, such as alignment.json.")


def _described(alignment: api.Alignment) -> str:
    matrix = alignment.matrix
    # Read from the y axis, which a left-to-right flip leaves alone.
    degrees = round(math.degrees(math.atan2(-matrix[0, 1], matrix[1, 1])))
    turn = f"turned {abs(degrees)} degrees {'anticlockwise' if degrees < 0 else 'clockwise'}"
    flip = "flipped left to right and " * is_flipped(matrix)
    return f"{flip}{turn if degrees else 'not turned'}, at {zoom_of(matrix):.3g} times the size in pixels"


def write_alignment(fixed: Path, moving: Path, out: Path) -> None:
    _check_out(out, fixed, moving)
    with api.open_slide(fixed) as one, api.open_slide(moving) as other, Bars() as bars:
        alignment = api.align(one, other, progress=bars)
    save_alignment(alignment, out)
    if alignment.aligned:
        say(f"Aligned. Against {one.name}, {other.name} is {_described(alignment)}.")
    else:
        say(f"Not aligned. {alignment.reason}")
    say(f"See {out}.")
