"""Read a data set: a manifest, a folder that holds one, or a folder of class folders."""

import csv
import io
import re
from dataclasses import replace
from pathlib import Path

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import is_clutter, read_text
from napari_lymphoma.exchange.annotation_files import read_annotations
from napari_lymphoma.slides.opening import find_slides, open_slide
from napari_lymphoma.training.samples import Sample, case_from_name

MAX_BYTES = 32 << 20
HEADER_WITHIN_ROWS = 20
Row = dict[str, str]


def _rows(path: Path) -> list[tuple[int, Row]]:
    """Each row with its number as a spreadsheet shows it. The header decides the delimiter."""
    text = read_text(path, MAX_BYTES)
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            table = [[cell.strip() for cell in row] for row in reader]
        except csv.Error as error:
            raise LymphomaError(f"{path.name}, row {reader.line_num}: {error}.") from error
        for start, cells in enumerate(table[:HEADER_WITHIN_ROWS]):
            header = [cell.casefold() for cell in cells]
            if "file" not in header:
                continue
            if twice := [name for name in header if name and header.count(name) > 1]:
                raise LymphomaError(f"{path.name} has two columns called '{twice[0]}'.")
            if "case" not in header and (near := [n for n in header if re.match("case|patient", n)]):
                raise LymphomaError(f"{path.name} has no 'case' column; if '{near[0]}' is it, rename that.")
            rows = [(n, row) for n, row in enumerate(table[start + 1 :], start + 2) if any(row)]
            for number, row in rows:
                if any(row[len(header) :]):
                    raise LymphomaError(f"{path.name}, row {number}: it has more cells than the header.")
            return [(n, dict.fromkeys(header, "") | dict(zip(header, row, strict=False))) for n, row in rows]
    raise LymphomaError(f"{path.name} has no header row with a 'file' column.")


def _existing(folder: Path, name: str) -> Path:
    path = folder / name.replace("\\", "/")
    if not name or not path.exists():
        raise LymphomaError(f"the file '{name}' does not exist")
    return path


def _pixel_size(text: str) -> float | None:
    if not text:
        return None
    if not re.fullmatch(r"\d*[.,]?\d+([eE][-+]?\d+)?", text) or not float(text.replace(",", ".")):
        raise LymphomaError(f"mpp is '{text}', and must be a positive number of µm/px")
    return float(text.replace(",", "."))


def _sample(folder: Path, row: Row, label_column: str) -> Sample:
    path, label = _existing(folder, row["file"]), row.get(label_column) or None
    sample = Sample(
        path, label, row.get("case") or case_from_name(path.name), _pixel_size(row.get("mpp", ""))
    )
    if not row.get("annotations"):
        if label is None:
            raise LymphomaError(f"it has no {label_column}")
        return sample
    with open_slide(path) as slide:
        drawn = read_annotations(_existing(folder, row["annotations"]), slide.bounds[:2])
    labelled = tuple(
        replace(a, label=a.label or label) for a in drawn if (a.label or label) and not a.predicted
    )
    if not labelled:
        raise LymphomaError(
            f"{row['annotations']} has no classified region, and the row has no {label_column}"
        )
    return replace(sample, annotations=labelled)


def _from_manifest(path: Path, label_column: str) -> list[Sample]:
    rows, samples = _rows(path), []
    for number, row in rows:
        try:
            samples.append(_sample(path.parent, row, label_column.casefold()))
        except LymphomaError as error:
            raise LymphomaError(f"{path.name}, row {number}: {str(error).rstrip('.')}.") from error
    if any(row.get("case") for _, row in rows):
        for (number, _), sample in zip(rows, samples, strict=True):
            if not sample.case:
                raise LymphomaError(f"{path.name}, row {number}: it has no case, though other rows do.")
    return samples


def read_data(data: str | Path, label_column: str = "label") -> list[Sample]:
    path = Path(data)
    if not path.exists():
        raise LymphomaError(f"The data set {path} does not exist.")
    entries = sorted(entry for entry in path.iterdir() if not is_clutter(entry)) if path.is_dir() else []
    manifests = (
        [entry for entry in entries if entry.name.lower() == "manifest.csv"] if path.is_dir() else [path]
    )
    if manifests:
        samples = _from_manifest(manifests[0], label_column)
    else:
        samples = [
            Sample(file, folder.name.strip(), case_from_name(file.name))
            for folder in entries
            if folder.is_dir()
            for file in find_slides(folder)
        ]
    if not samples:
        raise LymphomaError(
            f"{path.name} has no images: it needs a manifest.csv, or a folder for each class."
        )
    return samples
