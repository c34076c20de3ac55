"""A report on A4 pages."""

import io
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from fpdf import FPDF, FontFace

from napari_lymphoma.base.files import replacing
from napari_lymphoma.models.card import RESEARCH_USE
from napari_lymphoma.reports.document import Document, Part, Picture, Table, Text
from napari_lymphoma.reports.fonts import BOLD, REGULAR, further_fonts

MM_PER_INCH, MARGIN = 25.4, 15
STYLES = {
    "heading": ("B", 12),
    "subheading": ("B", 10),
    "answer": ("B", 9),
    "plain": ("", 9),
    "small": ("", 7.5),
}
LINE_MM_PER_POINT = 0.5
ANSWER_COLOUR, RULE_GREY = (255, 243, 205), 200
LONGEST_CELL = 1200
"""Characters. A row cannot run over the end of a page, so a longer cell goes on in the next row."""


def _words(document: Document) -> Iterator[str]:
    yield document.title
    for part in document.parts:
        if isinstance(part, Text):
            yield part.text
        elif isinstance(part, Table):
            yield from (cell for row in (part.header, *part.rows) for cell in row)


def _in_short_rows(rows: Sequence[Sequence[str]]) -> Iterator[list[str]]:
    for row in rows:
        for start in range(0, max(1, *map(len, row)), LONGEST_CELL):
            yield [cell[start : start + LONGEST_CELL] for cell in row]


class _Pages(FPDF):
    def __init__(self, title: str, fonts: list[str]) -> None:
        super().__init__(format="A4")
        self.set_title(title)
        self.set_margins(MARGIN, MARGIN)
        self.set_auto_page_break(True, MARGIN)
        self.add_font("text", "", REGULAR)
        self.add_font("text", "B", BOLD)
        for n, font in enumerate(fonts):
            self.add_font(f"further{n}", "", font)
        self.set_fallback_fonts([f"further{n}" for n in range(len(fonts))], exact_match=False)
        self.set_draw_color(RULE_GREY)
        self.add_page()
        self.set_font("text", "B", 16)
        self.multi_cell(0, 8, title, align="L", new_x="LMARGIN", new_y="NEXT")

    def footer(self) -> None:
        """With the title, since printed pages get parted."""
        self.set_y(5 - MARGIN)
        self.set_font("text", "", 7)
        self.cell(0, 4, f"{(self.title or '')[:70]}, page {self.page_no()}. {RESEARCH_USE}")

    def size_of(self, picture: Picture) -> tuple[float, float]:
        width, height = (side * MM_PER_INCH for side in picture.inches)
        shrink = min(1, self.epw / width, 0.8 * self.eph / height)
        return width * shrink, height * shrink

    def keep_with_next(self, following: Sequence[Part]) -> None:
        """A heading, and the lines under it, stay on the page of their picture."""
        needed = 10.0
        for part in following[:3]:
            needed += self.size_of(part)[1] if isinstance(part, Picture) else 10
            if not isinstance(part, Text):
                break
        if self.will_page_break(needed):
            self.add_page()

    def add_text(self, part: Text) -> None:
        weight, points = STYLES[part.style]
        self.set_font("text", weight, points)
        self.ln(3 if "heading" in part.style else 1)
        self.set_fill_color(*ANSWER_COLOUR)
        is_answer = part.style == "answer"
        self.multi_cell(
            0, points * LINE_MM_PER_POINT, part.text, align="L", fill=is_answer, padding=is_answer,
            new_x="LMARGIN", new_y="NEXT",
        )  # fmt: skip
        self.set_fill_color(255)

    def add_table(self, part: Table) -> None:
        self.set_font("text", "", 8)
        self.ln(1.5)
        rows = list(_in_short_rows([part.header, *part.rows] if part.header else part.rows))
        # By the square root, so that a column of notes does not squeeze the short ones.
        widths = [(8 + max(map(len, column))) ** 0.5 for column in zip(*rows, strict=True)]
        with self.table(
            col_widths=widths if part.header else (1, 4), borders_layout="HORIZONTAL_LINES", line_height=4,
            text_align="LEFT", v_align="TOP", padding=(0.7, 1), first_row_as_headings=bool(part.header),
        ) as table:  # fmt: skip
            for cells in rows:
                row = table.row()
                for n, cell in enumerate(cells):
                    row.cell(cell, style=None if n or part.header else FontFace(emphasis="B"))

    def add_picture(self, part: Picture) -> None:
        self.ln(1.5)
        width, height = self.size_of(part)
        self.image(io.BytesIO(part.jpeg), w=width, h=height)


def write_pdf(document: Document, path: Path) -> list[str]:
    """Returns a note for the user if any character could not be printed."""
    logging.getLogger("fpdf").setLevel(logging.ERROR)  # It would say that in its own words.
    fonts, lacking = further_fonts("".join(_words(document)))
    pages = _Pages(document.title, fonts)
    for n, part in enumerate(document.parts):
        if isinstance(part, Table):
            pages.add_table(part)
        elif isinstance(part, Picture):
            pages.add_picture(part)
        else:
            if "heading" in part.style:
                pages.keep_with_next(document.parts[n + 1 :])
            pages.add_text(part)
    with replacing(path) as scratch:
        scratch.write_bytes(pages.output())
    examples = " ".join(sorted(lacking)[:8])
    return [f"This computer has no font for {examples}, so the PDF lacks them; the HTML has them."] * bool(
        lacking
    )
