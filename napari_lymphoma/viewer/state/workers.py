"""superqt workers, started so that nothing of Qt's is ever made or destroyed on their threads."""

import atexit
import logging
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from qtpy.QtCore import QCoreApplication, QObject, Qt, QThreadPool, Signal
from superqt.utils import FunctionWorker

from napari_lymphoma.viewer.state.process import garbage_guard, keep_triton_out

# Qt's threads get 512 KB on macOS, which is too little for LAPACK and torch.
STACK_BYTES = 16 << 20
log = logging.getLogger(__name__)
_running: set[FunctionWorker] = set()


class _GuiThread(QObject):
    called = Signal(object)

    def __init__(self) -> None:
        super().__init__(QCoreApplication.instance())
        self.called.connect(self._call, Qt.ConnectionType.QueuedConnection)

    def _call(self, function: Callable[[], object]) -> None:
        function()


_gui_thread = cache(_GuiThread)


def post(function: Callable[..., object], *arguments: Any) -> None:
    """Call it on the GUI thread, after all that was posted before it."""
    _gui_thread().called.emit(partial(function, *arguments))


def _log_warning(warning: tuple[Any, ...]) -> None:
    log.debug("A background job was warned: %s", warning[0])


def _retire(worker: FunctionWorker) -> None:
    _running.discard(worker)
    garbage_guard().release()


class Pool:
    """Threads of our own: napari's shared pool has one for each core, which one long job would fill."""

    def __init__(self, threads: int) -> None:
        _gui_thread()
        self._pool = QThreadPool()
        self._pool.setMaxThreadCount(threads)
        self._pool.setStackSize(STACK_BYTES)
        # Python does not wait for Qt's threads, and would end in the middle of a save.
        atexit.register(self._pool.waitForDone)

    def start(self, work: Callable[[], object]) -> None:
        """From the GUI thread. `work` reports through `post`."""

        def body() -> None:
            try:
                work()
            finally:
                post(_retire, worker)

        keep_triton_out()
        garbage_guard().hold()
        # The worker and its body refer to each other, so only a collection, on the GUI thread, frees them.
        worker: Any = FunctionWorker(body)
        worker.setAutoDelete(False)
        worker.warned.connect(_log_warning)
        _running.add(worker)
        self._pool.start(worker)
