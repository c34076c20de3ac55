"""Locks between processes that leave no file in the user's folders."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from napari_lymphoma.base.progress import Progress, Step, silent

FOLDER_LOCK = ".napari-lymphoma.lock"
POLL_SECONDS = 0.2
WAITING = Step("Waiting for another run")


@contextmanager
def locked(path: Path, progress: Progress = silent) -> Iterator[None]:
    """Wait for the lock at `path`, and hold it. `progress` hears of the wait, and so can cancel it."""
    lock = FileLock(path)
    while not _acquire(lock, POLL_SECONDS):
        progress(WAITING)
    try:
        yield
    finally:
        _release(lock)


@contextmanager
def locked_if_free(path: Path) -> Iterator[bool]:
    """Hold the lock at `path` unless a living process has it, and yield whether it was free."""
    lock = FileLock(path)
    is_free = _acquire(lock, 0)
    try:
        yield is_free
    finally:
        if is_free:
            _release(lock)


def _acquire(lock: FileLock, seconds: float) -> bool:
    try:
        lock.acquire(seconds)
    except Timeout:
        return False
    return True


def _release(lock: FileLock) -> None:
    # Deleted while still held: filelock sends anyone who then locks the deleted file round again.
    # Windows refuses this, but there filelock deletes the file itself.
    with suppress(OSError):
        Path(lock.lock_file).unlink()
    lock.release()
