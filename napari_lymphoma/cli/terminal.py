"""Printing text that comes from users' files, which a terminal must show and not obey."""

import re
import sys
import unicodedata
from collections.abc import Mapping, Sequence

from napari_lymphoma.base.files import readable

# Control characters, and those that reverse the direction of the text after them.
CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """One line, with each control character spelt out, as in `\\x1b`."""
    return CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), readable(text))


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line))


def warn(*lines: str) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)


def show_facts(facts: Mapping[str, str]) -> None:
    say(*(f"{key}: {text}" for key, text in facts.items()))


def _width(text: str) -> int:
    """In a terminal's columns: none for an accent, and two for a Chinese character."""
    letters = [letter for letter in text if not unicodedata.combining(letter)]
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in letters)


def show_table(rows: Sequence[Sequence[str]]) -> None:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
        print("  ".join(padded).rstrip())
