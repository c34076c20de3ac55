"""Where a project's slides are. They stay outside it, and are known by their content."""

import os
import re
from dataclasses import replace
from pathlib import Path

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import readable
from napari_lymphoma.project.index import INDEX, Entry
from napari_lymphoma.slides.feature_file import is_feature_file
from napari_lymphoma.slides.opening import open_slide
from napari_lymphoma.slides.slide import Slide


def relative_to(project: Path, path: Path) -> str:
    try:
        return Path(os.path.relpath(path, project)).as_posix()
    except ValueError:  # On another Windows drive.
        return path.as_posix()


def resolved(project: Path, relative: str) -> Path:
    return Path(os.path.normpath(project / relative))


def place_of(path: Path) -> Path:
    """Absolute. A link keeps the name that the user gave it, which may be all that tells the slide."""
    return path.parent.resolve() / path.name if path.is_symlink() else path.resolve()


def file_size(path: Path) -> int | None:
    """None for a DICOM slide's folder."""
    return path.stat().st_size if path.is_file() else None


def candidates(project: Path, entry: Entry) -> list[Path]:
    """The places that hold a file of the slide's size. Only opening one shows that it is the slide."""
    places = dict.fromkeys(resolved(project, place) for place in (entry.path, entry.last_seen) if place)
    # Unlike Path.exists, this takes a folder that may not be read, as on a colleague's machine, as absent.
    return [p for p in places if os.path.exists(p) and entry.size in (None, file_size(p))]  # noqa: PTH110


def features_of(entry: Entry, slide: Path) -> Path | None:
    """The feature file of the entry's slide, which is at that path."""
    path = slide if is_feature_file(slide) else entry.features and resolved(slide.parent, entry.features)
    return path if path and path.is_file() else None


def missing_text(entry: Entry) -> str:
    where = f"is no longer at {readable(entry.last_seen)}" if entry.last_seen else "has no known place"
    return f"{entry.name} {where}. Open or add it from where it is now, and its work comes back."


def open_file(project: Path, entry: Entry) -> Slide:
    """Open the entry's file. Another slide under the same name must not be given this one's labels."""
    error = LymphomaError(missing_text(entry))
    for path in candidates(project, entry):
        try:
            slide = open_slide(path)
        except LymphomaError as failure:  # The other place may still have it.
            error = failure
            continue
        if slide.identity == entry.identity:
            return replace(slide, features=features_of(entry, path))
        slide.close()
        error = LymphomaError(f"{missing_text(entry)} The file that is there now is another slide.")
    raise error


def is_there(project: Path, entry: Entry) -> bool:
    """Whether the slide is where the entry says, and opens."""
    try:
        open_file(project, entry).close()
    except LymphomaError:
        return False
    return True


def open_as_filed(project: Path, entry: Entry) -> Slide:
    """As `Project.open`, but it writes nothing, so that a worker on another machine can call it."""
    if not (project / INDEX).exists():  # Its mask would be taken to be absent.
        raise LymphomaError(f"The worker for {entry.name} cannot see the project at {project}.")
    slide = open_file(project, entry)
    return replace(slide, revision=revision_of(entry, slide.path, slide.revision)).with_mpp(entry.mpp)


def _without_time(revision: str) -> str:
    return re.sub(r"--?\d+(?=-|$)", "", revision, count=1)


def revision_of(entry: Entry, path: Path | None, file_revision: str) -> str:
    """What the results and features of the slide at this path are filed under.

    A large file's revision holds its modification time. Where the slide has stayed, a new time may be
    an edit; at another place it is only a copy, whose results still hold.
    """
    has_moved = path is None or str(place_of(path)) != entry.last_seen
    is_copy = has_moved and _without_time(file_revision) == _without_time(entry.file_revision or "")
    is_unchanged = is_copy or file_revision == entry.file_revision
    return entry.revision if entry.revision and is_unchanged else file_revision


def seen(project: Path, entry: Entry, slide: Slide) -> Entry:
    """The entry, once this slide has been opened as it."""
    if slide.revision != entry.revision:
        revision = revision_of(entry, slide.path, slide.revision)
        entry = entry.changed(revision=revision, file_revision=slide.revision)
    if slide.path is None:
        return entry
    if entry.problem.startswith(missing_text(entry)):
        entry = entry.changed(problem="")
    path = place_of(slide.path)
    if slide.features and slide.features != slide.path:
        features = relative_to(path.parent, place_of(slide.features))
        if entry.features and features_of(entry, path) not in (None, resolved(path.parent, features)):
            entry = entry.changed(answers={})  # They may have come from the other file.
        entry = entry.changed(features=features)
    return entry.changed(
        name=slide.name, path=relative_to(project, path), last_seen=str(path), size=file_size(path)
    )
