"""The spreadsheet of cases: which column is which, and what each row says."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import is_clutter, readable
from napari_lymphoma.base.text import some
from napari_lymphoma.formats import spreadsheet
from napari_lymphoma.formats.manifest import cell_text, pixel_size
from napari_lymphoma.formats.spreadsheet import Table, find_tables

NUMBER = r"(id|no|nr|num|number|ref|reference|code)"
NOT_THE_DIAGNOSIS = "date|age|year|clinic|refer|provisional|working|differential|suspect|initial|previous"
# For each role, the headings that mean it, in lower case and with only their letters and digits.
# A heading that fits an earlier pattern is preferred.
HEADINGS = {
    "case": (
        rf"case{NUMBER}?",
        rf"(accession|specimen){NUMBER}?|fall(nr|nummer)?"
        rf"|(lab|laboratory|histo(logy)?|path(ology)?|sample|biopsy|report){NUMBER}",
        "id",
    ),
    "diagnosis": (
        rf"(?!.*({NOT_THE_DIAGNOSIS}))"
        r"(.*(diagnos[ei]s?|dx)|.*subtype|class|entity|label|histo(patho)?logy)",
    ),
    "site": (
        r"(referring|source|originating)?(hospital|centre|center|institution|laboratory|lab)(name)?",
        r"(source)?site(id|name|code)?",
    ),
    "stain": (r"stain(s|ing|name|type)?",),
    "patient": (rf"(patient|subject|participant){NUMBER}?|pat{NUMBER}|pid|mrn|(hospital|nhs){NUMBER}",),
    "slide": (r"(slide|file|image)(id|name|file|path)?",),
    "mpp": ("mpp",),
}
BODY_SITES = re.compile(
    r"node|\bln\b|neck|cervical|axilla|groin|inguinal|mediastin|abdom|mesenter|clavic|tonsil|spleen|marrow|skin"
    r"|stomach|gastric|bowel|colon|orbit|testis|brain|lung|liver|breast|thyroid|parotid|\b(left|right)\b"
    r"|\bbm[abt]?\b|trephine"
)
NO_DIAGNOSIS_YET = re.compile(r"pending|await(ed|ing.*)|tb[acd]|unknown|not known|missing|[-–—]+")
DITTO = {'"', "''", "“", "”", "〃", "ditto"}
OUR_OWN = {"cohort.csv", "case-answers.csv", "tiles.csv", "regions.csv"}


class Line(NamedTuple):
    """One row. A cell that is missing is empty."""

    place: str
    """As in "row 5"."""
    case: str
    diagnosis: str
    site: str
    stain: str
    patient: str
    slide: str
    mpp: float | None


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def _headings_for(role: str, header: list[str]) -> list[str]:
    fitting = ([name for name in header if re.fullmatch(pattern, _plain(name))] for pattern in HEADINGS[role])
    return next(filter(None, fitting), [])


def _names_cases(cells: list[str]) -> bool:
    return bool(_headings_for("case", cells) or _headings_for("patient", cells))


def _has_columns(cells: list[str]) -> bool:
    return sum(map(bool, cells)) > 1


@dataclass(frozen=True)
class CaseTable:
    path: Path
    tables: list[Table]

    @property
    def name(self) -> str:
        return readable(self.path.name)

    @property
    def header(self) -> list[str]:
        return list(dict.fromkeys(name for table in self.tables for name in table.header if name))

    def _cells(self, heading: str) -> list[str]:
        tables = (table for table in self.tables if heading in table.header)
        return [cells[table.header.index(heading)] for table in tables for _, cells in table.rows]

    def is_of_the_body(self, heading: str) -> bool:
        """In a pathology report, "site" is usually where the biopsy was taken."""
        cells = [cell.casefold() for cell in self._cells(heading) if cell]
        return 2 * sum(bool(BODY_SITES.search(cell)) for cell in cells) > len(cells)

    def guess_columns(self) -> dict[str, list[str]]:
        """For each role, the headings that could be it. Sheets may spell one differently."""
        found = {}
        for role in HEADINGS:
            header = [name for name in self.header if not (role == "site" and self.is_of_the_body(name))]
            distinct: dict[str, str] = {}
            for name in _headings_for(role, header):
                distinct.setdefault(_plain(name), name)
            found[role] = list(distinct.values())
        return found | ({} if found["case"] else {"case": found["patient"], "patient": []})

    def _place(self, table: Table, number: int) -> str:
        return f"row {number}" + f" of {table.sheet}" * (len(self.tables) > 1)

    def _line(self, place: str, row: dict[str, str]) -> Line:
        try:
            cells = {role: " ".join(cell_text(row, role, role == "diagnosis").split()) for role in HEADINGS}
            mpp = pixel_size(cells.pop("mpp"))
            if NO_DIAGNOSIS_YET.fullmatch(cells["diagnosis"].casefold()):
                cells["diagnosis"] = ""
        except LymphomaError as error:
            raise LymphomaError(f"{self.name}, {place}: {error}.") from error
        return Line(place, **cells, mpp=mpp)

    def lines(self, columns: Mapping[str, str]) -> list[Line]:
        """`columns` has the heading for each role. A header that is repeated further down is passed over."""
        lines = []
        for table in self.tables:
            plain = list(map(_plain, table.header))
            chosen = {role: _plain(name) for role, name in columns.items() if name and _plain(name) in plain}
            if twice := [columns[role] for role, name in chosen.items() if plain.count(name) > 1]:
                raise LymphomaError(f"{self.name} has two columns called '{twice[0]}'.")
            row: dict[str, str] = {}
            for number, cells in table.rows:
                if cells != table.header:
                    given = {role: cells[plain.index(name)] for role, name in chosen.items()}
                    row = {
                        role: row.get(role, "") if cell.casefold() in DITTO else cell
                        for role, cell in given.items()
                    }
                    lines.append(self._line(self._place(table, number), row))
        return lines


def read_case_table(path: Path) -> CaseTable:
    """With no heading that it knows, the first row of several cells is the header to choose from."""
    tables = find_tables(
        path,
        lambda cells: _names_cases(cells) and bool(_headings_for("diagnosis", cells)),
        lambda cells: _names_cases(cells) and _has_columns(cells),
        _has_columns,
        _names_cases,
    )
    if not tables:
        raise LymphomaError(f"{readable(path.name)} has no header row, such as Case, Diagnosis.")
    return CaseTable(path, tables)


def spreadsheets_in(folder: Path) -> list[Path]:
    """Less this product's own, and the lock files of one that is open in Excel."""
    paths = (path for path in sorted(folder.iterdir()) if path.suffix.lower() in spreadsheet.SUFFIXES)
    return [
        p
        for p in paths
        if p.is_file() and not (is_clutter(p) or p.name.startswith("~$") or p.name in OUR_OWN)
    ]


def only_spreadsheet(paths: list[Path]) -> Path:
    if len(paths) > 1:
        names = some([readable(path.name) for path in paths])
        raise LymphomaError(
            f"{paths[0].parent.name} has several spreadsheets ({names}); "
            "give the one to use in place of the folder."
        )
    return paths[0]
