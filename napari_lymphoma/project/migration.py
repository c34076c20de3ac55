"""The store of 0.1.0 becomes the default project, in the folder where it is.

That store had no index. Each slide's `labels.json` held its path, case and pixel size, beside one
`result.tilemap`, and `training.json` held the ticks. Labels, masks, classes and models open as they are.
"""

import logging
import re
from functools import partial
from pathlib import Path
from typing import Any

from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import replacing
from napari_lymphoma.formats.tilemap_file import load_tilemap
from napari_lymphoma.models.model_file import SUFFIX
from napari_lymphoma.project.index import IDENTITY, Contents, Entry, Index
from napari_lymphoma.project.labels import LABELS, LABELS_VERSION
from napari_lymphoma.project.places import relative_to
from napari_lymphoma.project.results import answer_of, result_path
from napari_lymphoma.project.stored import read_json
from napari_lymphoma.training.samples import case_from_name

OLD_RESULT, OLD_TICKS, OLD_FOLDER_MARK = "result.tilemap", "training.json", "folder:"
log = logging.getLogger(__name__)


def _described(project: Path, folder: Path, stored: dict[str, Any]) -> Entry | None:
    if stored["format_version"] > 1:  # Of a project that has lost its index.
        return None
    path = stored["path"]
    return Entry(
        identity=folder.name,
        **{key: stored[key] for key in ("name", "case", "mpp")},
        path=path and relative_to(project, Path(path)),
        last_seen=path,
    )


def _with_result(folder: Path, result: TileMap, entry: Entry | None) -> Entry:
    about, model = result.about, result.about.card.identity
    with replacing(result_path(folder, model, about.complete)) as scratch:
        scratch.write_bytes((folder / OLD_RESULT).read_bytes())
    entry = entry or Entry(identity=folder.name, name=about.slide, case=case_from_name(about.slide))
    if entry.last_seen:  # So that a copy of a large slide keeps the result.
        entry = entry.changed(revision=about.revision, file_revision=about.revision)
    return entry.changed(model=model, answers={model: answer_of(result, "")} if about.complete else {})


def _entry(project: Path, folder: Path) -> Entry | None:
    """A damaged file is left where it is, and must not keep her from the rest."""
    entry, result, problem = None, None, ""
    try:
        if (folder / LABELS).exists():
            entry = read_json(folder / LABELS, LABELS_VERSION, partial(_described, project, folder))
    except LymphomaError as error:
        problem = str(error)
    try:
        if (folder / OLD_RESULT).exists():
            result = load_tilemap(folder / OLD_RESULT)
    except LymphomaError as error:
        problem = problem or str(error)
    if result is not None:
        entry = _with_result(folder, result, entry)
    if entry is None and (problem or (folder / LABELS).exists()):
        entry = Entry(identity=folder.name, name=folder.name)
    return entry and entry.changed(problem=problem)


def _ticks(path: Path) -> dict[str, bool]:
    try:
        return read_json(path, 1, lambda stored: dict(stored["use"])) if path.exists() else {}
    except LymphomaError as error:
        log.warning("%s", error)
        return {}


def start_index(index: Index) -> None:
    """Write the first index of a folder that is new, or that 0.1.0 wrote."""
    project = index.path.parent
    ticks = _ticks(project / OLD_TICKS)
    # Unmentioned slides were ticked. Where she has trained on them they stay so, or the next model
    # would forget them.
    has_trained = any(project.glob(f"models/*{SUFFIX}"))
    slides = {}
    for folder in sorted(project.glob("slides/[!.]*/")):
        if re.fullmatch(IDENTITY, folder.name) and (entry := _entry(project, folder)):
            was_taught = has_trained and (folder / LABELS).exists()
            slides[entry.identity] = entry.changed(train=ticks.get(entry.identity, was_taught or None))
    sources = {
        relative_to(project, Path(key.removeprefix(OLD_FOLDER_MARK))): ticked
        for key, ticked in ticks.items()
        if key.startswith(OLD_FOLDER_MARK)
    }
    index.write(Contents(slides=slides, sources=sources))
    for entry in slides.values():  # Only now, so that a migration that is cut short can start again.
        if entry.model:
            (project / "slides" / entry.identity / OLD_RESULT).unlink()
