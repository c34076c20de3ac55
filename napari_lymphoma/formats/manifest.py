"""A manifest: a row for each image, with its path and its label."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.formats.annotation_files import read_annotations
from napari_lymphoma.formats.spreadsheet import Row, read_rows
from napari_lymphoma.slides.annotations import Annotation
from napari_lymphoma.slides.opening import open_slide
from napari_lymphoma.slides.pairing import pair_up
from napari_lymphoma.training.samples import Sample, case_from_name

# How R, pandas, SPSS, databases and spreadsheets in several languages write an empty cell.
MISSING = {
    "na", "n/a", "n.a.", "#n/a", "#n/a n/a", "#na", "<na>", "nan", "-nan", "null", "#null!", "\\n",
    "#nv", "#n/d", "#n/b", ".", "?",
}  # fmt: skip
# These can be a class, such as a grade or a negative stain, but nothing else.
MISSING_UNLESS_A_LABEL = {"none", "unknown", "missing", "-", "--", "\N{EN DASH}", "\N{EM DASH}"}
FORMULA_ERRORS = {"#ref!", "#value!", "#name?", "#div/0!", "#num!"}
# Names that are probably meant as a column, in lower case and with only their letters and digits.
NEAR_MISSES = {
    "case": r"(case|patient|subject|donor|participant).*|pat(id|no|nr)?|pid|mrn",
    "mpp": r".*mpp.*|mmp|(pixel|px)(size|spacing|width).*|(um|μm|microns?|micromet(er|re)s?)(per)?(px|pixel)"
    r"|(resolution|spacing|scale)(um|μm).*|resolution|spacing|physicalsize.*",
    "annotations": r"(an+otations?|annots?|rois?|geojson|xml)(file|path|filename|geojson|json|xml)?s?",
    "label": r"(class)?(label|lable)s?(name)?",
}


def cell_text(row: Row, column: str, is_label: bool = False) -> str:
    """A cell, with each spelling of "missing" as an empty one."""
    cell = row.get(column, "")
    if cell.casefold() in FORMULA_ERRORS:
        raise LymphomaError(f"its {column} is {cell}, a spreadsheet's failed formula")
    missing = MISSING if is_label else MISSING | MISSING_UNLESS_A_LABEL
    return "" if cell.casefold() in missing else cell


def _without_missing(row: Row, label_column: str) -> Row:
    """The cells that are used."""
    columns = ("case", "mpp", "annotations", "site", "stain", "patient", label_column)
    cells = {column: cell_text(row, column, column == label_column) for column in columns}
    return cells | {"file": row["file"]}


def check_near_misses(header: list[str], patterns: Mapping[str, str], table: str) -> None:
    """Ask about a column that was probably meant as one of ours. To ignore it would change the result."""
    others = [name for name in header if name not in patterns]
    for column, pattern in patterns.items():
        if column in header:
            continue
        for name in others:
            if re.fullmatch(pattern, re.sub(r"[\W_]", "", name)):
                raise LymphomaError(
                    f"{table} has no '{column}' column; if '{name}' is it, rename that. "
                    f"If it is not, add an empty column called '{column}'."
                )


def _check_columns(header: list[str], label_column: str, manifest: str) -> None:
    patterns = {name: each for name, each in NEAR_MISSES.items() if name != "label" or label_column == name}
    unclaimed = [name for name in header if name != label_column or name in patterns]
    check_near_misses(unclaimed, patterns, manifest)
    if label_column not in header and "annotations" not in header:
        raise LymphomaError(
            f"{manifest} has no '{label_column}' column, only {', '.join(filter(None, header))}; "
            "rename the column of classes, or name it with --label-column."
        )


def existing_file(folder: Path, name: str) -> Path:
    """The file that a cell names, whichever system it was typed on."""
    if not name:
        raise LymphomaError("it names no file")
    typed = name.replace("\\", "/")
    # macOS writes an accent as a character of its own, and other systems join it to its letter.
    for spelling in (typed, unicodedata.normalize("NFC", typed), unicodedata.normalize("NFD", typed)):
        if (folder / spelling).exists():
            return folder / spelling
    raise LymphomaError(f"the file '{name}' does not exist")


def pixel_size(text: str) -> float | None:
    """An `mpp` cell as a number, with a decimal point or comma."""
    if not text:
        return None
    if not re.fullmatch(r"\d*[.,]?\d+([eE][-+]?\d+)?", text) or not float(text.replace(",", ".")):
        raise LymphomaError(f"mpp is '{text}', and must be a positive number of µm/px")
    return float(text.replace(",", "."))


def _lacks(written: Row, column: str) -> str:
    """Says so if the cell only stands for an empty one."""
    cell = written.get(column)
    return f"it has no {column}" + (f" ('{cell}' is an empty cell)" if cell else "")


def labelled_regions(file: Path, origin: tuple[int, int], label: str | None) -> tuple[Annotation, ...]:
    """The regions of an `annotations` cell. Those with no class take the row's, and a model's are dropped."""
    drawn = read_annotations(file, origin)
    return tuple(replace(a, label=a.label or label) for a in drawn if (a.label or label) and not a.predicted)


def _sample(folder: Path, written: Row, label_column: str) -> Sample:
    row = _without_missing(written, label_column)
    path, label = existing_file(folder, row["file"]), row[label_column] or None
    path, features = pair_up([path])[0]
    sample = Sample(
        path, label, row["case"] or case_from_name(path.name), pixel_size(row["mpp"]), features=features
    )
    sample = replace(
        sample, site=row["site"] or None, stain=row["stain"] or None, patient=row["patient"] or None
    )
    if not row["annotations"]:
        if label is None:
            raise LymphomaError(_lacks(written, label_column))
        return sample
    with open_slide(path) as slide:
        labelled = labelled_regions(existing_file(folder, row["annotations"]), slide.bounds[:2], label)
    if not labelled:
        raise LymphomaError(
            f"{row['annotations']} has no classified region, and the row has no {label_column}"
        )
    return replace(sample, annotations=labelled)


def read_manifest(path: Path, label_column: str) -> list[Sample]:
    header, rows = read_rows(path, required="file")
    _check_columns(header, label_column, path.name)
    samples = []
    for number, row in rows:
        try:
            samples.append(_sample(path.parent, row, label_column))
        except LymphomaError as error:
            raise LymphomaError(f"{path.name}, row {number}: {str(error).rstrip('.')}.") from error
    if any(_without_missing(row, label_column)["case"] for _, row in rows):
        for (number, row), sample in zip(rows, samples, strict=True):
            if not sample.case:
                lack = _lacks(row, "case")
                raise LymphomaError(f"{path.name}, row {number}: {lack}, though other rows do.")
    return samples
