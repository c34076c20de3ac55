"""Work on other threads, with every result delivered on the GUI thread."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from typing import Any, TypeVar

from psygnal import Signal
from qtpy.QtCore import QCoreApplication, QEventLoop, QObject, Qt
from qtpy.QtCore import Signal as QtSignal

from napari_lymphoma.base.errors import CancelledError, LymphomaError, describe
from napari_lymphoma.base.progress import Step
from napari_lymphoma.viewer.state.opengl import keep_triton_out

REPORT_SECONDS = 0.25
Result = TypeVar("Result")
log = logging.getLogger(__name__)


class Courier(QObject):
    """Runs callables on the GUI thread, in the order in which they were posted."""

    _posted = QtSignal(object)

    def __init__(self) -> None:
        super().__init__()
        self._posted.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    def post(self, function: Callable[..., object], *arguments: Any) -> None:
        self._posted.emit(partial(function, *arguments))

    def _deliver(self, function: Callable[[], object]) -> None:
        function()


def _explain(error: Exception) -> str:
    if not isinstance(error, LymphomaError | OSError):
        log.error("A background job failed", exc_info=error)
    return describe(error)


class Run:
    """What a job is handed: a progress callback, and a way to reach the GUI thread."""

    def __init__(self, task: "Task") -> None:
        self._task, self._due = task, 0.0
        self.cancelled = threading.Event()

    def __call__(self, step: Step) -> None:
        if self.cancelled.is_set():
            raise CancelledError
        if time.monotonic() >= self._due or step.done == step.total:
            self._due = time.monotonic() + REPORT_SECONDS
            self.post(self._task.advance, step)

    def post(self, function: Callable[..., object], *arguments: Any) -> None:
        """Dropped if the run is cancelled by the time it arrives, so that nothing stale is shown."""
        self._task.courier.post(lambda: self.cancelled.is_set() or function(*arguments))

    def post_and_rest(self, function: Callable[..., object], *arguments: Any) -> None:
        """For slow calls in a row: the window gets to draw and take input between them."""
        arrived = threading.Event()
        self.post(function, *arguments)
        self.post(arrived.set)
        while not (arrived.wait(0.05) or self.cancelled.is_set()) and threading.main_thread().is_alive():
            pass
        self.cancelled.wait(0.03)


class Task:
    """One job at a time: starting another cancels the one before."""

    changed = Signal()
    failed = Signal(str)

    def __init__(self, courier: Courier) -> None:
        self.courier = courier
        self.step = Step("")
        self._run: Run | None = None
        self._since = (0.0, 0)
        self._on_stop: Callable[[], None] | None = None
        self._threads: list[threading.Thread] = []
        QCoreApplication.instance().aboutToQuit.connect(self.abandon)

    @property
    def running(self) -> bool:
        return self._run is not None

    @property
    def busy(self) -> bool:
        """Whether a thread is at work, which a cancelled one is until its next report."""
        return self.running or any(thread.is_alive() for thread in self._threads)

    @property
    def seconds_left(self) -> float | None:
        started, first = self._since
        done = self.step.done - first
        return (time.monotonic() - started) / done * (self.step.total - self.step.done) if done > 0 else None

    def advance(self, step: Step) -> None:
        if step.stage != self.step.stage:
            self._since = time.monotonic(), step.done
        self.step = step
        self.changed.emit()

    def start(
        self,
        work: Callable[[Run], Any],
        on_done: Callable[[Any], object] | None = None,
        on_stop: Callable[[], None] | None = None,
    ) -> None:
        """`on_stop` is called in place of `on_done` if the job fails or is cancelled."""
        self.cancel()
        keep_triton_out()
        run = self._run = Run(self)
        self._on_stop = on_stop

        def finish(value: Any) -> None:
            self._run = None
            self.changed.emit()
            if on_done:
                on_done(value)

        def fail(message: str) -> None:
            self.cancel()
            self.failed.emit(message)

        def body() -> None:
            try:
                run.post(finish, work(run))
            except CancelledError:
                return
            except Exception as error:  # noqa: BLE001  It is shown to the user, and logged if unexpected.
                if not run.cancelled.is_set():
                    run.post(fail, _explain(error))

        self._threads = [*filter(threading.Thread.is_alive, self._threads), threading.Thread(target=body)]
        self._threads[-1].start()
        self.advance(Step("Starting"))

    def abandon(self) -> None:
        """Cancel from a widget's destructor, when others may be half gone: they are told later."""
        if run := self._run:
            run.cancelled.set()
            self.courier.post(lambda: self.cancel() if self._run is run else None)

    def cancel(self) -> None:
        if self._run:
            self._run.cancelled.set()
            self._run = None
            self.changed.emit()
            if self._on_stop:
                self._on_stop()


class Queue:
    """Small jobs that must all happen, and in order: saving. Python waits for them at exit."""

    failed = Signal(str)

    def __init__(self, courier: Courier) -> None:
        self._courier, self._pool = courier, ThreadPoolExecutor(1, "lymphoma-queue")
        self.pending = 0

    def defer(self, function: Callable[[], object]) -> None:
        """Call it on the GUI thread, after all that was submitted so far."""
        self.submit(int, lambda _: function())

    def wait(self) -> None:
        """For worker threads: returns when all that was submitted so far has run."""
        self._pool.submit(int).result()

    def submit(
        self,
        work: Callable[[], Any],
        on_done: Callable[[Any], object] | None = None,
        on_error: Callable[[], object] | None = None,
    ) -> None:
        def finish(value: Any, error: BaseException | None) -> None:
            self.pending -= 1
            if isinstance(error, Exception):
                self.failed.emit(_explain(error))
                if on_error:
                    on_error()
            elif on_done:
                on_done(value)

        self.pending += 1
        self._pool.submit(work).add_done_callback(
            lambda done: self._courier.post(
                finish, None if done.exception() else done.result(), done.exception()
            )
        )


def wait_for(work: Callable[[], Result]) -> Result:
    """For napari's hooks, which must return their result: the window keeps drawing meanwhile."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(work)
        while QCoreApplication.instance() and not wait([future], 0.02).done:
            QCoreApplication.processEvents(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)
        return future.result()
