"""Analysing a project's slides one after another. What is still to do is kept in the project."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import replace

from filelock import FileLock, Timeout

from napari_lymphoma.base.errors import CancelledError, LymphomaError, describe
from napari_lymphoma.base.progress import Progress, Step, silent
from napari_lymphoma.project.index import Entry
from napari_lymphoma.project.project import Project

# A slide that takes the whole program down would otherwise do so at every start.
MOST_TRIES = 2
log = logging.getLogger(__name__)


def enqueue(project: Project, identities: Iterable[str], model: str) -> int:
    """Have a model analyse these slides, unless its answer still holds. Returns how many now wait."""
    with project.index.changing() as contents:
        for identity in identities:
            if entry := contents.slides.get(identity):
                waiting_for = None if entry.answer(model) else model
                contents.slides[identity] = entry.changed(
                    model=model, waiting_for=waiting_for, tries=0, problem=""
                )
    return len(waiting(project))


def waiting(project: Project) -> list[Entry]:
    return [entry for entry in project.slides() if entry.waiting_for]


def clear(project: Project) -> None:
    with project.index.changing() as contents:
        for entry in waiting(project):
            contents.slides[entry.identity] = entry.changed(waiting_for=None, tries=0)


def _mark(project: Project, identity: str, **facts: object) -> None:
    with project.index.changing() as contents:
        if identity in contents.slides:  # She may have removed it meanwhile.
            contents.slides[identity] = contents.slides[identity].changed(**facts)


def _analyse(project: Project, entry: Entry, device: str, progress: Progress) -> None:
    model, problem = str(entry.waiting_for), ""
    _mark(project, entry.identity, tries=entry.tries + 1)
    try:
        if entry.tries >= MOST_TRIES:
            raise LymphomaError("The program stopped twice while it analysed this slide.")
        with project.open(entry) as slide:
            if not project.entry(entry).answer(model):  # She may have analysed it herself meanwhile.
                project.analyse(slide, project.models.load(model), device=device, progress=progress)
    except (CancelledError, KeyboardInterrupt):
        _mark(project, entry.identity, tries=entry.tries)
        raise
    except Exception as error:  # One slide must not stop five hundred.
        if not isinstance(error, LymphomaError | OSError):
            log.exception("Unexpected failure on %s", entry.name)
        problem = describe(error)
    now = project.index.read().slides.get(entry.identity)
    if now is None:
        return
    # If its pixel size, its mask or the model changed while it was analysed, it waits again.
    is_settled = now.waiting_for == model and (problem or now.answer(model))
    waiting_for = None if is_settled else now.waiting_for
    _mark(project, entry.identity, waiting_for=waiting_for, tries=0, problem=problem)


def work_through(
    project: Project,
    device: str = "auto",
    progress: Progress = silent,
    on_change: Callable[[str | None], object] = lambda identity: None,
) -> None:
    """Analyse every slide that waits. `on_change` is given each as it starts, and None at the end."""
    try:
        lock = FileLock(project.folder / "analysing.lock").acquire(blocking=False)
    except Timeout as error:
        raise LymphomaError(f"Another window is already analysing {project.name}.") from error
    with lock:
        done = 0
        while left := waiting(project):
            entry, done = left[0], done + 1

            def report(step: Step, stage: str = f"Slide {done} of {done + len(left) - 1}") -> None:
                progress(replace(step, stage=f"{stage}: {step.stage.lower()}"))

            report(Step("Opening"))
            on_change(entry.identity)
            _analyse(project, entry, device, report)
    on_change(None)
