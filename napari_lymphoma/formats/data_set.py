"""Read a data set on disk: a manifest, an archive with its spreadsheet, or a folder of class folders."""

from pathlib import Path
from typing import NamedTuple

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import is_clutter, readable
from napari_lymphoma.formats.archive.case_table import (
    CaseTable,
    only_spreadsheet,
    read_case_table,
    spreadsheets_in,
)
from napari_lymphoma.formats.archive.matches import Corrections
from napari_lymphoma.formats.archive.matching import Matching
from napari_lymphoma.formats.manifest import read_manifest
from napari_lymphoma.formats.spreadsheet import find_tables, has_column
from napari_lymphoma.slides.pairing import find_slides_and_features, pair_up, slides_under
from napari_lymphoma.training.samples import Sample, case_from_name

MANIFEST = "manifest.csv"


class DataSet(NamedTuple):
    samples: list[Sample]
    notes: tuple[str, ...] = ()
    """What was matched, and what was left out."""


def lists_files(path: Path) -> bool:
    """Whether a spreadsheet gives each slide's path, and so needs no matching."""
    return bool(find_tables(path, has_column("file")))


def table_of_cases(path: Path) -> CaseTable | None:
    """None for a spreadsheet that has no column of cases, or cannot be read."""
    try:
        table = read_case_table(path)
    except LymphomaError:
        return None
    return table if table.guess_columns()["case"] else None


def spreadsheet_of(archive: Path) -> Path:
    """The one in an archive's folder that lists its cases; or the path itself, if that is a file."""
    if not archive.is_dir():
        return archive
    if not (sheets := spreadsheets_in(archive)):
        raise LymphomaError(f"{readable(archive.name)} has no spreadsheet of cases (.csv or .xlsx).")
    return only_spreadsheet([path for path in sheets if table_of_cases(path)] or sheets)


def _from_archive(path: Path, label_column: str) -> DataSet:
    table, columns = read_case_table(path), {}
    if label_column != "label":
        chosen = [name for name in table.header if name.casefold() == label_column]
        if not (chosen or label_column == "diagnosis"):
            raise LymphomaError(
                f"{table.name} has no '{label_column}' column, only {', '.join(table.header)}."
            )
        columns = {"diagnosis": chosen[0]} if chosen else {}
    matching = Matching(table, slides_under(path.parent), Corrections(columns=columns))
    matching.check()
    samples = [match.sample() for match in matching.matches if match.case and match.case.diagnosis]
    if not samples:
        raise LymphomaError(f"No case in {table.name} has both a slide and a diagnosis.")
    return DataSet(samples, tuple(matching.notes()))


def _from_spreadsheet(path: Path, label_column: str) -> DataSet:
    if lists_files(path):
        table = table_of_cases(path)
        has_labels = table is None or {label_column, "annotations"} & set(map(str.casefold, table.header))
        if has_labels or path.name.lower() == MANIFEST or not (table and table.guess_columns()["diagnosis"]):
            return DataSet(read_manifest(path, label_column))
    elif path.name.lower() == MANIFEST and not (
        (table := table_of_cases(path)) and table.guess_columns()["diagnosis"]
    ):
        return DataSet(read_manifest(path, label_column))  # Which says what it lacks.
    return _from_archive(path, label_column)


def _from_class_folders(folder: Path) -> list[Sample]:
    return [
        Sample(
            files.slide,
            readable(each.name).strip(),
            case_from_name(files.slide.name),
            features=files.features,
        )
        for each in sorted(folder.iterdir())
        if each.is_dir() and not is_clutter(each)
        for files in pair_up(find_slides_and_features(each))
    ]


def _from_folder(folder: Path, label_column: str) -> DataSet:
    sheets = spreadsheets_in(folder)
    if manifests := [path for path in sheets if path.name.lower() == MANIFEST]:
        return _from_spreadsheet(manifests[0], label_column)
    by_folder = _from_class_folders(folder)
    # Folders that are numbered are cases, and not classes, whatever is wrong with their spreadsheet.
    names = {str(sample.label) for sample in by_folder}
    has_class_folders = 2 * sum(any(map(str.isdigit, name)) for name in names) < len(names) and len(names) > 1
    tables = [table for table in map(table_of_cases, sheets) if table]
    diagnosing = [
        table.path for table in tables if table.guess_columns()["diagnosis"] or label_column != "label"
    ]
    if diagnosing or (sheets and not has_class_folders):
        return _from_spreadsheet(
            only_spreadsheet(diagnosing or [table.path for table in tables] or sheets), label_column
        )
    return DataSet(by_folder)


def read_data_set(data: str | Path, label_column: str = "label") -> DataSet:
    """The public `read_data` also takes a project."""
    path, column = Path(data), label_column.strip().casefold()
    if not path.exists():
        raise LymphomaError(f"The data set {path} does not exist.")
    found = _from_folder(path, column) if path.is_dir() else _from_spreadsheet(path, column)
    if not found.samples:
        raise LymphomaError(
            f"{path.name} has no images with a label: it needs a spreadsheet of cases (.csv or .xlsx), "
            "a manifest.csv, or a folder for each class."
        )
    return found
