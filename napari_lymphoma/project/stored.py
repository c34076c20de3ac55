"""A project's JSON files: each carries its format version, and is changed under a lock."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import shapely
from filelock import FileLock, Timeout
from pydantic import ValidationError

from napari_lymphoma.base.errors import LymphomaError, first_problem
from napari_lymphoma.base.files import check_version, read_text

MAX_BYTES = 512 << 20
LOCK_SECONDS = 30
DAMAGE = (ValueError, LookupError, TypeError, AttributeError, RecursionError, shapely.errors.ShapelyError)
Built = TypeVar("Built")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the lock with this file's name, against other threads and programs."""
    try:
        lock = FileLock(path).acquire(LOCK_SECONDS)
    except Timeout as error:
        raise LymphomaError(f"Another program is still writing in {path.parent}; try again.") from error
    except OSError as error:
        raise LymphomaError(f"Cannot write in {path.parent}: {error.strerror}.") from error
    with lock:
        yield


def read_json(path: Path, version: int, build: Callable[[dict[str, Any]], Built]) -> Built:
    """Whatever goes wrong in `build` is put down to the file."""
    try:
        stored = json.loads(read_text(path, MAX_BYTES))
        check_version(stored["format_version"], version, str(path))
        return build(stored)
    except DAMAGE as error:
        cause = first_problem(error) if isinstance(error, ValidationError) else repr(error)
        raise LymphomaError(f"{path} is damaged ({cause}); it has been left as it is.") from error
