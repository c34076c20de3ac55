"""Analysing a project's slides one after another. What is still to do is kept in the project."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from napari_lymphoma.analysis.tiles.tilemap import TileMap
from napari_lymphoma.analysis.tissue_map.result import TissueMap
from napari_lymphoma.base.errors import CancelledError, LymphomaError, describe
from napari_lymphoma.base.files import natural_order
from napari_lymphoma.base.progress import Progress, Step, prefixed, silent
from napari_lymphoma.features.devices import choose_device
from napari_lymphoma.project.index import Entry
from napari_lymphoma.project.project import Project

# A slide that takes the whole program down would otherwise do so at every start.
MOST_TRIES = 2
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Done:
    """How one slide's turn ended."""

    entry: Entry
    result: TileMap | TissueMap | None = None
    was_stored: bool = False
    """The result was already there."""
    problem: str = ""


def enqueue(project: Project, identities: Iterable[str], model: str, recheck: bool = False) -> int:
    """Have a model analyse these slides, unless its answer still holds. Returns how many now wait.

    With `recheck` all of them wait, since only opening a slide shows that its file is unchanged.
    """
    with project.index.changing() as contents:
        for identity in identities:
            if entry := contents.slides.get(identity):
                waiting_for = model if recheck or not project.has_result(entry, model) else None
                # Running a command again after a crash must not start the count afresh.
                tries = entry.tries if waiting_for and entry.waiting_for == model else 0
                contents.slides[identity] = entry.changed(
                    model=model, waiting_for=waiting_for, tries=tries, problem=""
                )
    return len(waiting(project))


def waiting(project: Project) -> list[Entry]:
    """By case, as the window lists them unless she sorts them otherwise."""
    left = (entry for entry in project.slides() if entry.waiting_for)
    return sorted(
        left, key=lambda entry: (not entry.case, natural_order(Path((entry.case or "").casefold())))
    )


def clear(project: Project) -> None:
    with project.index.changing() as contents:
        for entry in waiting(project):
            contents.slides[entry.identity] = entry.changed(waiting_for=None, tries=0)


def _mark(project: Project, identity: str, **facts: object) -> None:
    with project.index.changing() as contents:
        if identity in contents.slides:  # She may have removed it meanwhile.
            contents.slides[identity] = contents.slides[identity].changed(**facts)


def _analyse(project: Project, entry: Entry, model: str, device: str, progress: Progress) -> Done:
    if entry.tries >= MOST_TRIES:
        raise LymphomaError(f"The program stopped twice while it analysed {entry.name}.")
    with project.open(entry) as slide:
        if project.entry(entry).answer(model):  # She may have analysed it herself meanwhile.
            with suppress(LymphomaError):  # A damaged result is made again.
                if (stored := project.result(slide, model)) is not None:
                    return Done(entry, stored, was_stored=True)
        return Done(
            entry, project.analyse(slide, project.models.load(model), device=device, progress=progress)
        )


def _take_turn(project: Project, entry: Entry, device: str, progress: Progress) -> Done:
    model = str(entry.waiting_for)
    _mark(project, entry.identity, tries=entry.tries + 1)
    try:
        done = _analyse(project, entry, model, device, progress)
    except (CancelledError, KeyboardInterrupt):
        _mark(project, entry.identity, tries=entry.tries)
        raise
    except Exception as error:  # One slide must not stop five hundred.
        if not isinstance(error, LymphomaError | OSError):
            log.exception("Unexpected failure on %s", entry.name)
        done = Done(entry, problem=describe(error))
    with project.index.changing() as contents:
        if now := contents.slides.get(entry.identity):
            # If its pixel size, its mask or the model changed while it was analysed, it waits again.
            is_as_given = (now.mpp, now.mask_digest) == (entry.mpp, entry.mask_digest)
            is_settled = now.waiting_for == model and is_as_given
            contents.slides[now.identity] = now.changed(
                waiting_for=None if is_settled else now.waiting_for,
                tries=0,
                problem=done.problem if is_settled else "",
            )
    return done


@contextmanager
def only_worker(project: Project) -> Iterator[None]:
    """Keep other programs from taking turns. The system frees the lock if this one dies."""
    try:
        lock = FileLock(project.folder / "analysing.lock").acquire(blocking=False)
    except Timeout as error:
        raise LymphomaError(f"Another window or command is already analysing {project.name}.") from error
    with lock:
        yield


def take_turns(
    project: Project,
    device: str,
    progress: Progress,
    on_start: Callable[[str], object] = lambda identity: None,
) -> Iterator[Done]:
    """Analyse each slide that waits, until none does. To be called inside `only_worker`."""
    choose_device(device)  # A wrong one is no fault of the slides.
    number = 0
    while left := waiting(project):
        entry, number = left[0], number + 1
        report = prefixed(progress, f"Slide {number} of {number + len(left) - 1}")
        report(Step("Opening"))
        on_start(entry.identity)
        yield _take_turn(project, entry, device, report)


def work_through(
    project: Project,
    device: str = "auto",
    progress: Progress = silent,
    on_change: Callable[[str | None], object] = lambda identity: None,
) -> None:
    """Analyse every slide that waits. `on_change` is given each as it starts, and None at the end."""
    with only_worker(project):
        for _ in take_turns(project, device, progress, on_change):
            pass
    on_change(None)
