"""The rows of a table as it is saved: CSV with any usual delimiter, or Excel; perhaps under a title."""

import csv
import io
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import read_text, readable
from napari_lymphoma.formats import workbook

MAX_BYTES = 32 << 20
HEADER_WITHIN_ROWS = 20
SUFFIXES = (".csv", ".tsv", *workbook.SUFFIXES)
Row = dict[str, str]


class Table(NamedTuple):
    sheet: str
    """Empty for a CSV file."""
    header: list[str]
    rows: list[tuple[int, list[str]]]
    """Those that are not empty, each with its number in the spreadsheet, and a cell for each column."""


def _cells(text: str, delimiter: str, name: str) -> list[list[str]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        return [[cell.strip() for cell in row] for row in reader]
    except csv.Error as error:
        raise LymphomaError(f"{name}, row {reader.line_num}: {error}.") from error


def _under_header(
    sheet: str, cells: list[list[str]], is_header: Callable[[list[str]], bool], name: str
) -> Table | None:
    start = next((n for n, row in enumerate(cells[:HEADER_WITHIN_ROWS]) if is_header(row)), None)
    if start is None:
        return None
    header, rows = cells[start], []
    for number, row in enumerate(cells[start + 1 :], start + 2):
        if any(row[len(header) :]):
            raise LymphomaError(f"{name}, row {number}: it has more cells than the header.")
        if any(row):
            rows.append((number, (row + [""] * len(header))[: len(header)]))
    return Table(sheet, header, rows)


def find_tables(path: Path, *tests: Callable[[list[str]], bool]) -> list[Table]:
    """A CSV file's table, or that of each sheet that has one, by the first of the `tests` to find a header.

    In a CSV file the header decides the delimiter.
    """
    name, is_workbook = readable(path.name), path.suffix.lower() in workbook.SUFFIXES
    sheets = workbook.read_sheets(path, MAX_BYTES) if is_workbook else {}
    text = "" if is_workbook else read_text(path, MAX_BYTES)
    for is_header in tests:
        tables = [found for each in sheets.items() if (found := _under_header(*each, is_header, name))]
        for delimiter in ",;\t|" if text else "":
            if found := _under_header("", _cells(text, delimiter, name), is_header, name):
                return [found]
        if tables:
            return tables
    return []


def has_column(required: str) -> Callable[[list[str]], bool]:
    return lambda cells: required in map(str.casefold, cells)


def read_rows(path: Path, required: str) -> tuple[list[str], list[tuple[int, Row]]]:
    """The header, which is the first row with that column, in lower case; and each row with its number."""
    tables = find_tables(path, has_column(required))
    if not tables:
        raise LymphomaError(f"{path.name} has no header row with a '{required}' column.")
    if len(tables) > 1:
        raise LymphomaError(f"{path.name} has a '{required}' column on {len(tables)} sheets; keep one.")
    header = [cell.casefold() for cell in tables[0].header]
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise LymphomaError(f"{path.name} has two columns called '{twice[0]}'.")
    return header, [(number, dict(zip(header, cells, strict=True))) for number, cells in tables[0].rows]
