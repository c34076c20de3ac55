"""A report as plain parts, so that its HTML and its PDF say the same."""

import base64
import io
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Self

from matplotlib.figure import Figure
from matplotlib.text import Text as FigureText

from napari_lymphoma.reports.figure import literal
from napari_lymphoma.reports.pages import write_page

JPEG = {"quality": 90, "subsampling": 0}
"""With colour at full resolution, or thin outlines would bleed."""


class Text(NamedTuple):
    text: str
    style: Literal["heading", "subheading", "answer", "plain", "small"] = "plain"


class Table(NamedTuple):
    rows: Sequence[Sequence[str]]
    header: Sequence[str] = ()
    """Without one, the first column is the header."""


class Drawing(NamedTuple):
    figure: Figure
    description: str
    """For those who cannot see it."""


class Picture(NamedTuple):
    jpeg: bytes
    inches: tuple[float, float]
    description: str

    @property
    def uri(self) -> str:
        return "data:image/jpeg;base64," + base64.b64encode(self.jpeg).decode()


Draft = Text | Table | Drawing
Part = Text | Table | Picture


def _finished(part: Draft, hide: Callable[[str], str]) -> Part:
    if isinstance(part, Text):
        return part._replace(text=hide(part.text))
    if isinstance(part, Table):
        return part._replace(rows=[list(map(hide, row)) for row in part.rows])
    for words in literal(part.figure).findobj(FigureText):
        words.set_text(hide(words.get_text()))
    part.figure.savefig(buffer := io.BytesIO(), format="jpeg", pil_kwargs=JPEG)
    width, height = part.figure.get_size_inches().tolist()
    return Picture(buffer.getvalue(), (width, height), hide(part.description))


class Document(NamedTuple):
    title: str
    parts: Sequence[Part]

    @classmethod
    def of(cls, title: str, drafts: Iterable[Draft], hide: Callable[[str], str] = str) -> Self:
        """Every word goes through `hide`, those in pictures too."""
        return cls(title, [_finished(part, hide) for part in drafts])


def write_html(document: Document, path: Path) -> None:
    write_page(path, "document.html", title=document.title, parts=document.parts)
