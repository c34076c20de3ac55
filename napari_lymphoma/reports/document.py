"""A report as plain parts, so that its HTML and its PDF say the same."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Self

from matplotlib.figure import Figure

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


class Picture(NamedTuple):
    jpeg: bytes
    inches: tuple[float, float]
    description: str
    """For those who cannot see it."""

    @classmethod
    def of(cls, figure: Figure, description: str) -> Self:
        buffer = io.BytesIO()
        literal(figure).savefig(buffer, format="jpeg", pil_kwargs=JPEG)
        width, height = figure.get_size_inches().tolist()
        return cls(buffer.getvalue(), (width, height), description)

    @property
    def uri(self) -> str:
        return "data:image/jpeg;base64," + base64.b64encode(self.jpeg).decode()


Part = Text | Table | Picture


class Document(NamedTuple):
    title: str
    parts: Sequence[Part]


def write_html(document: Document, path: Path) -> None:
    write_page(path, "document.html", title=document.title, parts=document.parts)
