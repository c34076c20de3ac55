"""Fonts for the user's text, which may be in any script."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import matplotlib
from matplotlib import font_manager

FOLDER = Path(matplotlib.get_data_path(), "fonts", "ttf")
REGULAR, BOLD = FOLDER / "DejaVuSans.ttf", FOLDER / "DejaVuSans-Bold.ttf"


@cache
def _characters_of(font: str | Path) -> frozenset[str]:
    with suppress(RuntimeError, OSError):  # Not every font file can be read.
        return frozenset(map(chr, font_manager.get_font(font).get_charmap()))
    return frozenset()


def further_fonts(text: str) -> tuple[list[str], set[str]]:
    """This computer's font files for the characters that ours lacks, and the characters that none has."""
    lacking, found = set(filter(str.isprintable, text)) - _characters_of(REGULAR), []
    for font in sorted(font_manager.findSystemFonts()) if lacking else ():
        if lacking and (has := lacking & _characters_of(font)):
            found.append(font)
            lacking -= has
    return found, lacking


def families_for(text: str) -> list[str]:
    """As matplotlib names them."""
    known = {font.fname: font.name for font in font_manager.fontManager.ttflist}
    return ["DejaVu Sans", *(known[font] for font in further_fonts(text)[0] if font in known)]
