"""A spreadsheet of slides and what is known of them, taken into a project."""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import shapely

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import readable
from napari_lymphoma.base.progress import Progress, Step, silent
from napari_lymphoma.base.text import counted
from napari_lymphoma.formats import manifest
from napari_lymphoma.formats.spreadsheet import Row, read_rows
from napari_lymphoma.project import places
from napari_lymphoma.project.cases import Case, describe_all, enter
from napari_lymphoma.project.index import Entry, Index
from napari_lymphoma.project.label_edits import beside, replaced_area
from napari_lymphoma.project.labels import Labels
from napari_lymphoma.slides.annotations import Annotation
from napari_lymphoma.slides.pairing import pair_up
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.training.samples import check_class_name

NEAR_MISSES = {name: pattern for name, pattern in manifest.NEAR_MISSES.items() if name != "label"} | {
    "diagnosis": manifest.NEAR_MISSES["label"] + r"|(final|main)?(diagnos[ei]s?|diag|dx)|subtype",
    "stain": r"stain(s|ing|name|type)",
    "site": r"site(s|id|name)",
    "note": r"notes",
}


class Store(Protocol):
    """The parts of a `Project` that a table changes."""

    folder: Path
    index: Index
    labels: Labels


@dataclass(frozen=True)
class _Described:
    """One row, checked."""

    number: int
    file: str
    identity: str
    opened: Slide | None
    """None if the row names a slide of the project, and not a file."""
    facts: dict[str, Any]
    labels: tuple[Annotation, ...]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _facts(row: Row) -> dict[str, Any]:
    facts: dict[str, Any] = {
        fact: manifest.cell_text(row, fact) for fact in ("case", "stain", "site", "patient")
    }
    facts["note"] = manifest.cell_text(row, "note", is_label=True)
    facts["diagnosis"] = manifest.cell_text(row, "diagnosis" if "diagnosis" in row else "label", True)
    facts["mpp"] = manifest.pixel_size(manifest.cell_text(row, "mpp"))
    if facts["mpp"] == math.inf:
        raise LymphomaError(f"mpp is '{row['mpp']}', and must be a positive number of µm/px")
    return {fact: value for fact, value in facts.items() if value}


class _Reader:
    """Checks rows against a project, and changes nothing."""

    def __init__(self, project: Store, folder: Path) -> None:
        self._project, self._folder = project, folder
        self._entries = project.index.read().slides
        self._named: dict[str, list[Entry]] = defaultdict(list)
        for entry in self._entries.values():
            self._named[_folded(entry.name)].append(entry)

    def _slide(self, name: str) -> Slide | Entry:
        namesakes = self._named.get(_folded(name), [])
        try:
            path = manifest.existing_file(self._folder, name)
        except LymphomaError as error:
            namesakes = [entry for entry in namesakes if entry.name == name] or namesakes
            if len(namesakes) == 1:
                return namesakes[0]
            if namesakes:
                raise LymphomaError(
                    f"{len(namesakes)} slides of the project are called '{name}'; give its path instead"
                ) from error
            raise LymphomaError(f"{error}{', and the project has no such slide' if name else ''}") from error
        with pair_up([path])[0].open() as slide:
            if namesakes and slide.identity not in self._entries:
                raise LymphomaError(
                    f"'{name}' is both a slide of the project and a different file beside the table; "
                    f"give its path instead, such as './{name}'"
                )
            return slide

    def _labels(self, slide: Slide | Entry, file: str, label: str | None) -> tuple[Annotation, ...]:
        if isinstance(slide, Entry):
            slide = places.open_file(self._project.folder, slide)
            slide.close()
        path = manifest.existing_file(self._folder, file)
        labels = manifest.labelled_regions(path, slide.bounds[:2], label)
        if not labels:
            raise LymphomaError(f"{file} has no classified region, and the row has no diagnosis")
        canvas = shapely.box(0, 0, *slide.size)
        for each in labels:
            check_class_name(str(each.label))
            if not canvas.intersects(each.geometry):
                raise LymphomaError(f"{file} has a region outside {slide.name}")
        # A damaged file has to stop the table now, before anything is written.
        self._project.labels.read(slide.identity)
        self._project.labels.classes()
        return labels

    def read(self, number: int, row: Row) -> _Described:
        facts, slide = _facts(row), self._slide(row["file"])
        opened = slide if isinstance(slide, Slide) else None
        described = _Described(number, row["file"], slide.identity, opened, facts, ())
        if file := manifest.cell_text(row, "annotations"):
            label = manifest.cell_text(row, "label", is_label=True) or facts.get("diagnosis")
            return replace(described, labels=self._labels(slide, file, label))
        return described


def _check_agreement(row: _Described, earlier: Iterable[_Described]) -> None:
    for other in earlier:
        for fact, value in row.facts.items():
            if str(other.facts.get(fact, value)).casefold() != str(value).casefold():
                raise LymphomaError(
                    f"'{row.file}' is the same slide as '{other.file}' in row {other.number}, "
                    f"which gives it another {fact}"
                )


def _read(project: Store, path: Path, progress: Progress) -> dict[str, list[_Described]]:
    """The rows of each slide, by identity."""
    name = readable(path.name)
    header, rows = read_rows(path, required="file")
    as_ours = ["diagnosis" if column == "label" else column for column in header]
    manifest.check_near_misses(as_ours, NEAR_MISSES, name)
    if not rows:
        raise LymphomaError(f"{name} has no rows under its header.")
    reader = _Reader(project, path.parent)
    slides: dict[str, list[_Described]] = defaultdict(list)
    for done, (number, cells) in enumerate(rows):
        progress(Step("Reading the table", done, len(rows)))
        try:
            row = reader.read(number, cells)
            _check_agreement(row, slides[row.identity])
        except LymphomaError as error:
            raise LymphomaError(f"{name}, row {number}: {str(error).rstrip('.')}.") from error
        slides[row.identity].append(row)
    return slides


def _add_labels(project: Store, rows: list[_Described]) -> list[str]:
    """What is already labelled stays: the same table, taken again, must not undo her corrections."""
    new = [label for row in rows for label in row.labels]
    if not new:
        return []
    stored = project.labels.read(rows[0].identity)
    project.labels.edit(rows[0].identity, beside(stored, new))
    if kept := ", ".join(replaced_area(stored, new)):
        return [f"{rows[0].file} keeps its labels of {kept} where its annotations give another class."]
    return []


def _disagreements(cases: list[Case]) -> list[str]:
    notes = []
    for case in cases:
        diagnoses = sorted({entry.diagnosis for entry in case.slides if entry.diagnosis})
        if len(diagnoses) > 1:
            notes.append(f"The slides of case {case.name} have different diagnoses: {', '.join(diagnoses)}.")
    return notes


def add_table(project: Store, path: str | Path, progress: Progress = silent) -> list[str]:
    """Check every row, then change the project. Returns notes for the user: see `Project.add_table`."""
    path = Path(path)
    slides = _read(project, path, progress)
    with project.index.changing() as contents:
        new = len(slides.keys() - contents.slides.keys())
        facts: dict[str, dict[str, Any]] = defaultdict(dict)
        for identity, rows in slides.items():
            for row in rows:
                if row.opened:
                    enter(project.folder, contents.slides, row.opened)
                elif identity not in contents.slides:
                    raise LymphomaError(f"{row.file} was removed from the project while the table was read.")
                facts[identity] |= row.facts
        cases = describe_all(contents.slides, facts)
    count, are = counted(len(slides), "slide"), "is" if new == 1 else "are"
    notes = [f"{readable(path.name)} describes {count}, of which {new} {are} new to the project."]
    for rows in slides.values():
        if len(files := dict.fromkeys(row.file for row in rows)) > 1:
            notes.append(f"{' and '.join(files)} have the same content, and are one slide.")
        notes += _add_labels(project, rows)
    return notes + _disagreements(cases)
