"""The projects that this user has opened in the window, the latest first."""

import json
from contextlib import suppress
from pathlib import Path

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import data_folder, write_text
from napari_lymphoma.project.index import INDEX, Index
from napari_lymphoma.project.stored import read_json

FORMAT_VERSION = 1
MOST = 8


def _stored() -> list[Path]:
    try:
        path = data_folder() / "recent.json"
        return read_json(path, FORMAT_VERSION, lambda stored: [Path(each) for each in stored["projects"]])
    except LymphomaError:  # It is only a convenience.
        return []


def recent_projects() -> list[Path]:
    return [folder for folder in _stored() if (folder / INDEX).is_file()]


def note_opened(folder: Path) -> None:
    # One on a disk that is unplugged today is kept.
    folders = list(dict.fromkeys([folder, *_stored()]))[:MOST]
    stored = {"format_version": FORMAT_VERSION, "projects": [str(each) for each in folders]}
    write_text(data_folder() / "recent.json", json.dumps(stored))


def recent_projects_with(identity: str) -> list[Path]:
    """Those that hold this slide."""
    found = []
    for folder in recent_projects():
        with suppress(LymphomaError):
            if identity in Index(folder).read().slides:
                found.append(folder)
    return found
