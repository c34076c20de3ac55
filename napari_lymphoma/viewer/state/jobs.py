"""Work on other threads, with every result delivered on the GUI thread."""

import atexit
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar
from weakref import WeakSet

from psygnal import Signal
from qtpy.QtCore import QCoreApplication, QEventLoop

from napari_lymphoma.base.errors import CancelledError, LymphomaError, describe
from napari_lymphoma.base.progress import Progress, Step
from napari_lymphoma.features.devices import take_notes
from napari_lymphoma.viewer.state.messages import Messages
from napari_lymphoma.viewer.state.workers import Pool, post

REPORT_SECONDS = 0.5
PAUSE_SECONDS = 0.2
POLL_SECONDS = 0.02
MOST_THREADS = 64
Result = TypeVar("Result")
log = logging.getLogger(__name__)


def _explain(error: Exception) -> str:
    if not isinstance(error, LymphomaError | OSError):
        log.error("A background job failed", exc_info=error)
    return describe(error)


class Run:
    """What a job is handed: a progress callback, and a way to reach the GUI thread."""

    def __init__(self, on_step: Callable[[Step], None], urgent: bool) -> None:
        self._on_step, self._due, self.urgent = on_step, 0.0, urgent
        self.cancelled = threading.Event()

    def __call__(self, step: Step) -> None:
        if self.cancelled.is_set():
            raise CancelledError
        if time.monotonic() >= self._due or step.done == step.total:
            self._due = time.monotonic() + REPORT_SECONDS
            self.post(self._on_step, step)

    def post(self, function: Callable[..., object], *arguments: Any) -> None:
        """Dropped if the run is cancelled by the time it arrives, so that nothing stale is shown."""
        post(lambda: self.cancelled.is_set() or function(*arguments))


class Task:
    """One job at a time: starting another cancels the one before."""

    changed = Signal()

    def __init__(self, pool: Pool, runs: set[Run], messages: Messages, what: str, urgent: bool) -> None:
        self._pool, self._runs, self._messages = pool, runs, messages
        self.what, self._urgent = what, urgent
        self.step = Step("")
        self._run: Run | None = None
        self._since = (0.0, 0)
        self._started = 0.0
        self._on_stop: Callable[[], object] | None = None

    @property
    def running(self) -> bool:
        return self._run is not None

    @property
    def seconds_running(self) -> float:
        return time.monotonic() - self._started

    @property
    def seconds_left(self) -> float | None:
        started, first = self._since
        done = self.step.done - first
        return (time.monotonic() - started) / done * (self.step.total - self.step.done) if done > 0 else None

    def _advance(self, step: Step) -> None:
        if step.stage != self.step.stage:
            self._since = time.monotonic(), step.done
        self.step = step
        self.changed.emit()

    def start(
        self,
        work: Callable[[Run], Any],
        on_done: Callable[[Any], object] | None = None,
        on_stop: Callable[[], object] | None = None,
    ) -> None:
        """`on_stop` is called in place of `on_done` if the job fails or is cancelled."""
        self.cancel()
        run = self._run = Run(self._advance, self._urgent)
        self._on_stop, self._started = on_stop, time.monotonic()

        def finish(value: Any) -> None:
            self._run = None
            if on_done:
                on_done(value)
            if notes := take_notes():  # Such as that the graphics card was passed over.
                self._messages.tell(notes)
            self.changed.emit()

        def fail(message: str) -> None:
            self.cancel()
            self._messages.complain(message)

        def body() -> None:
            try:
                run.post(finish, work(run))
            except CancelledError:
                return
            except Exception as error:  # noqa: BLE001  It is shown to the user, and logged if unexpected.
                if not run.cancelled.is_set():
                    run.post(fail, _explain(error))
            finally:
                post(self._runs.discard, run)

        self._runs.add(run)
        self._pool.start(body)
        self._advance(Step("Starting"))

    def cancel(self) -> None:
        if self._run:
            self._run.cancelled.set()
            self._run = None
            if self._on_stop:
                self._on_stop()
            self.changed.emit()

    def abandon(self) -> None:
        """Cancel without telling anyone, for when those who listen are being destroyed."""
        if self._run:
            self._run.cancelled.set()
            self._run = None


class Queue:
    """Small jobs that must all happen, and in order: saving. They are waited for at exit."""

    def __init__(self, messages: Messages) -> None:
        self._messages, self._pool = messages, Pool(1)
        self._last: Future[Any] = Future()
        self._last.set_result(None)
        self.pending = 0

    def defer(self, function: Callable[[], object]) -> None:
        """Call it on the GUI thread, after all that was submitted so far."""
        self.submit(int, lambda _: function())

    def wait(self) -> None:
        """For worker threads: returns when all that was submitted so far has run."""
        self._last.result()

    def submit(
        self,
        work: Callable[[], Any],
        on_done: Callable[[Any], object] | None = None,
        on_error: Callable[[], object] | None = None,
    ) -> None:
        def finish(value: Any) -> None:
            self.pending -= 1
            if on_done:
                on_done(value)

        def fail(message: str) -> None:
            self.pending -= 1
            self._messages.complain(message)
            if on_error:
                on_error()

        def body() -> None:
            try:
                post(finish, work())
            except Exception as error:  # noqa: BLE001  It is shown to the user, and logged if unexpected.
                post(fail, _explain(error))
            finally:
                has_run.set_result(None)

        has_run = self._last = Future()
        self.pending += 1
        self._pool.start(body)


def _cancel(runs: set[Run]) -> None:
    for run in list(runs):
        run.cancelled.set()


class Jobs:
    """All that one window has running."""

    def __init__(self, messages: Messages) -> None:
        self._messages, self._pool = messages, Pool(MOST_THREADS)
        self._tasks: WeakSet[Task] = WeakSet()
        self._runs: set[Run] = set()
        self.queue = Queue(messages)
        atexit.register(_cancel, self._runs)  # Runs before the pools are waited for.

    def task(self, what: str = "", urgent: bool = False) -> Task:
        """`what` names work that is lost if the window closes. Background work waits for an `urgent` task."""
        self._tasks.add(task := Task(self._pool, self._runs, self._messages, what, urgent))
        return task

    @property
    def busy(self) -> bool:
        """Whether a thread is at work, which a cancelled one is until its next report."""
        return bool(self.queue.pending or self._runs)

    @property
    def urgent(self) -> bool:
        """Workers ask this, hence the copy."""
        return any(run.urgent and not run.cancelled.is_set() for run in self._runs.copy())

    def giving_way(self, run: Run, paused: str) -> Progress:
        """For background work: each report waits, saying `paused`, until no urgent task is running."""

        def report(step: Step) -> None:
            while self.urgent and not run.cancelled.wait(PAUSE_SECONDS):
                run(replace(step, stage=paused, total=0))
            run(step)

        return report

    def unfinished(self) -> list[str]:
        return sorted({task.what for task in self._tasks if task.running and task.what})

    def cancel_all(self) -> None:
        for task in list(self._tasks):
            task.cancel()

    def abandon_all(self) -> None:
        for task in list(self._tasks):
            task.abandon()


def wait_for(work: Callable[[], Result]) -> Result:
    """For napari's hooks, which must return their result: the window keeps drawing meanwhile."""
    if QCoreApplication.instance() is None:
        return work()
    outcome: Future[Result] = Future()

    def body() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:  # noqa: BLE001  It is raised again on the caller's thread.
            outcome.set_exception(error)

    _hook_pool().start(body)
    while not wait([outcome], POLL_SECONDS).done:
        QCoreApplication.processEvents(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)
    return outcome.result()


@cache
def _hook_pool() -> Pool:
    return Pool(MOST_THREADS)
