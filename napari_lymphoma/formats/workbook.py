"""The cells of an Excel workbook, as the text that they show."""

import datetime
import re
import warnings
import zipfile
import zlib
from pathlib import Path
from typing import Any

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import readable

SUFFIXES = (".xlsx", ".xlsm")
MAX_CELLS = 2_000_000
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, TypeError, SyntaxError)


def _text(cell: Any) -> str:
    value = None if cell.has_style and cell.font.strike else cell.value  # Struck out is withdrawn.
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, int | float) and not isinstance(value, bool) and float(value).is_integer():
        # A format such as 0000 is how Excel is made to keep the zeros that a case number starts with.
        width = len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0
        return str(int(value)).zfill(width)
    return "" if value is None else str(value).strip()


def _rows(sheet: Any, name: str) -> list[list[str]]:
    if sheet.max_row * sheet.max_column > MAX_CELLS:
        raise LymphomaError(f"The sheet {sheet.title} of {name} is past the limit of {MAX_CELLS:,} cells.")
    rows = [[_text(cell) for cell in row] for row in sheet.iter_rows(min_row=1, min_col=1)]
    for merged in sheet.merged_cells.ranges:  # A cell that is merged downwards speaks for each of its rows.
        for row in rows[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    return rows


def read_sheets(path: Path, limit: int) -> dict[str, list[list[str]]]:
    """Each visible sheet, by its name. A formula gives the value that was saved with it."""
    import openpyxl

    name = readable(path.name)
    try:
        with path.open("rb") as file:
            if sum(entry.file_size for entry in zipfile.ZipFile(file).infolist()) > limit:
                raise LymphomaError(f"{name} unpacks to more than the limit of {limit >> 20} MB.")
            with warnings.catch_warnings(action="ignore"):  # Of styles and drop-downs that it cannot keep.
                book = openpyxl.load_workbook(file, data_only=True, keep_links=False)
        return {
            sheet.title: _rows(sheet, name) for sheet in book.worksheets if sheet.sheet_state == "visible"
        }
    except OSError as error:
        raise LymphomaError(f"Cannot read {name}: {error.strerror or error}.") from error
    except DAMAGE as error:
        raise LymphomaError(
            f"{name} is damaged, has a password, or is not an Excel workbook ({error})."
        ) from error
