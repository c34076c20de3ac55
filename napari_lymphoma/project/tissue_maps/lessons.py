"""What each slide's strokes teach, kept beside them. The slide is opened only when they have changed."""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import safetensors
import safetensors.numpy

from napari_lymphoma.base.files import replacing
from napari_lymphoma.features.dense.extractor import DenseExtractor
from napari_lymphoma.models.tissue_map.taught import TaughtCells
from napari_lymphoma.project.index import Entry
from napari_lymphoma.slides.annotations import Annotation
from napari_lymphoma.training.tissue_map.lessons import Lesson

FORMAT_VERSION = 1
LESSON = "taught.safetensors"


def _key(entry: Entry, strokes: Sequence[Annotation], extractor: DenseExtractor) -> str:
    given = FORMAT_VERSION, extractor.identity, entry.revision, entry.mpp, entry.mask_digest
    digest = hashlib.sha256(repr(given).encode())
    for stroke in strokes:
        digest.update(str(stroke.label).encode() + stroke.geometry.wkb)
    return digest.hexdigest()


def _save(lesson: Lesson, path: Path, key: str) -> None:
    about = {"classes": lesson.cells.classes if lesson.cells else (), "unused": lesson.unused}
    metadata = {"format_version": str(FORMAT_VERSION), "key": key, "about": json.dumps(about)}
    arrays = {name: array.copy() for name, array in lesson.cells.arrays().items()} if lesson.cells else {}
    with replacing(path) as scratch:
        scratch.write_bytes(safetensors.numpy.save(arrays, metadata))


def _load(path: Path, key: str) -> Lesson:
    with safetensors.safe_open(path, "numpy") as file:
        if file.metadata()["key"] != key:
            raise LookupError(key)
        about = json.loads(file.metadata()["about"])
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    cells = TaughtCells(tuple(about["classes"]), **arrays) if arrays else None
    return Lesson(cells, about["unused"])


def kept_lesson(
    folder: Path,
    entry: Entry,
    strokes: Sequence[Annotation],
    extractor: DenseExtractor,
    most: int,
    read: Callable[[list[Annotation]], Lesson],
) -> Lesson:
    """With at most `most` cells. Classes are kept by number, so that renaming one opens no slide."""
    strokes = sorted(strokes, key=lambda stroke: stroke.key)
    names = list(dict.fromkeys(str(stroke.label) for stroke in strokes))
    numbered = [replace(stroke, label=str(names.index(str(stroke.label)))) for stroke in strokes]
    path, key, lesson = folder / LESSON, _key(entry, numbered, extractor), None
    with suppress(
        OSError, LookupError, ValueError, TypeError, safetensors.SafetensorError
    ):  # It is made again.
        lesson = _load(path, key)
    if lesson is None:
        lesson = read(numbered)
        _save(lesson, path, key)
    cells = lesson.cells and lesson.cells.thinned(most)
    return Lesson(
        cells and replace(cells, classes=tuple(names[int(number)] for number in cells.classes)),
        {names[int(number)]: reason for number, reason in lesson.unused.items()},
    )
