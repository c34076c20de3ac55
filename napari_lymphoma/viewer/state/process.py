"""The two things that the plugin must change for the whole process, each to prevent a crash."""

import ctypes
import gc
import sys
import threading
from functools import cache

from qtpy.QtCore import QCoreApplication, QTimer

COLLECT_MS = 400
# A full collection stops the window, so it is made rarer than Python would have it, and short jobs have none.
FULL_COLLECTION_DELAY = 3
LONG_JOB_TICKS = 10


def keep_triton_out() -> None:
    """Mesa's drivers put an LLVM into the process, and triton's own then segfaults as it loads.

    torch imports triton wherever it is installed, but needs it only for `torch.compile`.
    """
    if sys.platform == "linux" and hasattr(ctypes.CDLL(None), "LLVMContextCreate"):
        sys.modules.setdefault("triton", None)  # type: ignore[arg-type]


def _hide_garbage_from_workers(phase: str, info: dict[str, int]) -> None:
    """Libraries also call `gc.collect` themselves. Frozen objects are passed over."""
    if threading.current_thread() is not threading.main_thread():
        (gc.freeze if phase == "start" else gc.unfreeze)()


class GarbageGuard:
    """While jobs run, garbage is collected on the GUI thread alone.

    Python collects on whichever thread happens to allocate. If that is a worker, and the garbage holds
    a closed dialog or a layer's controls, Qt destroys a widget off its thread and crashes.
    """

    def __init__(self) -> None:
        self._holds, self._was_enabled, self._ticks = 0, True, 0
        self._timer = QTimer(QCoreApplication.instance(), interval=COLLECT_MS)
        self._timer.timeout.connect(self._collect)

    def hold(self) -> None:
        self._holds += 1
        if not self._timer.isActive():
            self._was_enabled = gc.isenabled()
            self._ticks = 0
            gc.disable()
            gc.callbacks.append(_hide_garbage_from_workers)
            self._timer.start()

    def release(self) -> None:
        """Takes effect at the next collection, by when the worker has left its thread."""
        self._holds -= 1

    def _collect(self) -> None:
        self._ticks += 1
        if self._ticks == LONG_JOB_TICKS:
            # Going through all of napari's objects takes 0.15 s, so older garbage waits for the job's end.
            gc.freeze()
        if self._was_enabled:
            _, middle, old = gc.get_count()
            _, middle_limit, old_limit = gc.get_threshold()
            is_due = old > FULL_COLLECTION_DELAY * old_limit and self._ticks > LONG_JOB_TICKS
            gc.collect(2 if is_due else int(middle > middle_limit))
        if not self._holds:
            self._timer.stop()
            if self._ticks >= LONG_JOB_TICKS:
                gc.unfreeze()
            gc.callbacks.remove(_hide_garbage_from_workers)
            if self._was_enabled:
                gc.enable()


@cache
def garbage_guard() -> GarbageGuard:
    return GarbageGuard()
