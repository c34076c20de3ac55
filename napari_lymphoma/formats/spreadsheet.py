"""The rows of a table as a spreadsheet saves it: any usual delimiter, perhaps under a title."""

import csv
import io
from pathlib import Path

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import read_text

MAX_BYTES = 32 << 20
HEADER_WITHIN_ROWS = 20
Row = dict[str, str]


def _cells(text: str, delimiter: str, name: str) -> list[list[str]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        return [[cell.strip() for cell in row] for row in reader]
    except csv.Error as error:
        raise LymphomaError(f"{name}, row {reader.line_num}: {error}.") from error


def _named(header: list[str], cells: list[str], where: str) -> Row:
    if any(cells[len(header) :]):
        raise LymphomaError(f"{where}: it has more cells than the header.")
    return dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))


def read_rows(path: Path, required: str) -> tuple[list[str], list[tuple[int, Row]]]:
    """The header in lower case, and each row with its number as a spreadsheet shows it.

    The header is the first row with the `required` column, and decides the delimiter.
    """
    text = read_text(path, MAX_BYTES)
    for delimiter in ",;\t|":
        table = _cells(text, delimiter, path.name)
        for start, cells in enumerate(table[:HEADER_WITHIN_ROWS]):
            header = [cell.casefold() for cell in cells]
            if required not in header:
                continue
            if twice := [name for name in header if name and header.count(name) > 1]:
                raise LymphomaError(f"{path.name} has two columns called '{twice[0]}'.")
            filled = [(n, row) for n, row in enumerate(table[start + 1 :], start + 2) if any(row)]
            return header, [(n, _named(header, row, f"{path.name}, row {n}")) for n, row in filled]
    raise LymphomaError(f"{path.name} has no header row with a '{required}' column.")
