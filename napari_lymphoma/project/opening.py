"""Opening, making and copying projects."""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import data_folder, is_clutter, read_text
from napari_lymphoma.project.index import INDEX, MAX_BYTES, Contents, Index
from napari_lymphoma.project.labels import LABELS
from napari_lymphoma.project.migration import start_index
from napari_lymphoma.project.places import relative_to, resolved
from napari_lymphoma.project.project import Project
from napari_lymphoma.project.stored import DAMAGE
from napari_lymphoma.project.training_data import DIAGNOSES

FOLDERS = ("alignments", "slides", "models", "features", "tissue-maps")
FILES = ("classes.json", "store.json")
UNFINISHED = shutil.ignore_patterns(".*.part")


def is_project(path: str | Path) -> bool:
    """Whether this is a project's folder, its index, or a store that 0.1.0 wrote."""
    path = Path(path)
    index = path if path.name == INDEX else path / INDEX
    # Unlike Path.is_file, this takes a folder that may not be read as holding nothing.
    if os.path.isfile(index):  # noqa: PTH113
        return not _is_another_programs(index)
    return os.path.isfile(path / "classes.json") and _is_old_store(path)  # noqa: PTH113


def _is_another_programs(index: Path) -> bool:
    """Other programs keep a project.json too, perhaps among slides. A damaged one is taken to be ours."""
    try:
        return "format_version" not in json.loads(read_text(index, MAX_BYTES))
    except (LymphomaError, *DAMAGE):
        return False


def _is_old_store(folder: Path) -> bool:
    return (folder / "labels.lock").is_file() or any(folder.glob(f"slides/*/{LABELS}"))


def _check_free(folder: Path) -> None:
    """A project is handed on and backed up whole, so it does not share a folder with other things."""
    if folder.is_file():
        raise LymphomaError(f"{folder} is a file; a project needs a folder.")
    lock = Path(INDEX).with_suffix(".lock").name
    if folder.is_dir() and any(not is_clutter(path) and path.name != lock for path in folder.iterdir()):
        raise LymphomaError(f"{folder} already holds other files; give the project a new or empty folder.")


def open_project(folder: str | Path | None = None, *, create: bool = False) -> Project:
    """Open a project.

    Parameters
    ----------
    folder : str or Path, optional
        The project's folder. Without it, the default project, where the window keeps its work
        until another is opened.
    create : bool
        Make the project if there is none. Its folder must be new or empty.

    Returns
    -------
    Project

    Raises
    ------
    LymphomaError
        If the folder is not a project, or the project is damaged or from a newer version.

    Examples
    --------
    >>> import napari_lymphoma as nl
    >>> project = nl.open_project("archive", create=True)
    >>> project.name, project.slides()
    ('archive', [])
    """
    path = Path(folder or data_folder()).resolve()
    project = Project(path.parent if path.name == INDEX else path)
    if not project.index.path.exists():
        if not (project.is_default or is_project(project.folder)):
            if not create:
                raise LymphomaError(f"{project.folder} is not a project: it has no {INDEX}.")
            _check_free(project.folder)
        try:
            project.folder.mkdir(parents=True, exist_ok=True)
            with project.index.locked():
                if not project.index.path.exists():
                    start_index(project.index)
        except OSError as error:
            raise LymphomaError(f"Cannot make a project in {project.folder}: {error.strerror}.") from error
    project.index.read()
    return project


def as_project(given: str | Path | Project) -> Project | None:
    """The project that an argument is or names, if any."""
    if isinstance(given, Project):
        return given
    return open_project(given) if is_project(given) else None


def _copy_files(source: Path, target: Path) -> None:
    """All of them or none, so that a copy that failed can be tried again in the same folder."""
    try:
        target.mkdir(parents=True, exist_ok=True)
        for name in FILES:
            if (source / name).exists():
                shutil.copyfile(source / name, target / name)
        for name in FOLDERS:
            if (source / name).exists():
                # Links stay links: those of a project from elsewhere must not draw in this user's files.
                shutil.copytree(source / name, target / name, symlinks=True, ignore=UNFINISHED)
    except OSError as error:
        for name in FILES:
            with suppress(OSError):
                (target / name).unlink()
        for name in FOLDERS:
            shutil.rmtree(target / name, ignore_errors=True)
        cause = error.args[0][0][2] if isinstance(error, shutil.Error) else error.strerror
        raise LymphomaError(f"Cannot copy the project to {target}: {cause}.") from error


def copy_project(project: Project, folder: Path) -> Project:
    """A copy in a new or empty folder, which finds the slides where they are now."""
    folder = folder.resolve()
    _check_free(folder)
    if folder.is_relative_to(project.folder):
        raise LymphomaError(f"{folder} is inside {project.name}; choose a folder outside it.")
    project.labels.identity()  # The copy's models must know its labels as the ones that they were taught.
    contents = project.index.read()  # First, so that no answer is copied without its result.
    _copy_files(project.folder, folder)

    def from_there(relative: str) -> str:
        return relative_to(folder, resolved(project.folder, relative))

    slides = {key: e.changed(path=e.path and from_there(e.path)) for key, e in contents.slides.items()}
    sources = {key if key == DIAGNOSES else from_there(key): used for key, used in contents.sources.items()}
    Index(folder).write(Contents(slides=slides, sources=sources))  # Last: half a copy is not a project.
    return open_project(folder)
