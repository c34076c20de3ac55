"""Vectors kept on disk, a file for each slide and encoder, so that no tile is encoded twice."""

import hashlib
import logging
import os
import sqlite3
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import numpy as np

from napari_lymphoma.base.files import cache_folder

# Part of every key. Raise it when the same tile would give a different row.
VERSION = 2
DEFAULT_LIMIT_GB = 5.0
ROWS_A_STATEMENT = 1024
Key = tuple[int, int, int]
log = logging.getLogger(__name__)


def limit_bytes() -> int:
    return int(float(os.environ.get("NAPARI_LYMPHOMA_CACHE_GB", DEFAULT_LIMIT_GB)) * 2**30)


def _files() -> list[tuple[Path, os.stat_result]]:
    found = []
    for pattern in ("features/*.sqlite", "graphs/*.onnx"):
        for path in cache_folder().glob(pattern):
            with suppress(OSError):  # Another process may be pruning.
                found.append((path, path.stat()))
    return found


def size_bytes() -> int:
    return sum(status.st_size for _, status in _files())


def prune(limit: int | None = None) -> None:
    """Delete the least recently used files until the rest fit. `prune(0)` clears the cache."""
    room = limit_bytes() if limit is None else limit
    for path, status in sorted(_files(), key=lambda file: -file[1].st_mtime):
        room -= status.st_size
        if room < 0:
            with suppress(OSError):  # Windows keeps a file that is in use.
                path.unlink()


def _marks(rows: Sequence[tuple[object, ...]]) -> str:
    return ", ".join([f"({', '.join('?' * len(rows[0]))})"] * len(rows))


class FeatureCache:
    """Rows by (x, y, copy). A cache that fails, on a full disk say, only makes the job slower."""

    def __init__(self, *identity: object, folder: Path | None = None) -> None:
        name = hashlib.sha256(repr((VERSION, *identity)).encode()).hexdigest()[:32]
        self._path = (folder or cache_folder() / "features") / f"{name}.sqlite"
        self._lock = threading.Lock()
        self._database: sqlite3.Connection | None = None
        self._failed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._database:
            self._database.close()
            self._database = None

    def _connect(self) -> sqlite3.Connection:
        if self._database is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.touch()
            self._database = sqlite3.connect(self._path, timeout=30, check_same_thread=False)
            self._database.executescript(
                "PRAGMA synchronous = OFF;"
                "CREATE TABLE IF NOT EXISTS tiles (x, y, copy, row, PRIMARY KEY (x, y, copy));"
            )
        return self._database

    def _attempt(self, action: Callable[[sqlite3.Connection], Any]) -> Any:
        with self._lock:
            if self._failed:
                return None
            try:
                with self._connect() as database:
                    return action(database)
            except (sqlite3.Error, OSError) as error:
                log.warning("The feature cache is not being used: %s", error)
                self._failed = True
                self.__exit__()
                if type(error) is sqlite3.DatabaseError:  # Damaged: let the next run start afresh.
                    self._path.unlink(missing_ok=True)
                return None

    def count(self) -> int:
        return int(
            self._attempt(lambda database: database.execute("SELECT count(*) FROM tiles").fetchone()[0]) or 0
        )

    def _get(self, keys: list[Key]) -> list[bytes | None]:
        found: dict[Key, bytes] = {}
        for start in range(0, len(keys), ROWS_A_STATEMENT):
            part = keys[start : start + ROWS_A_STATEMENT]
            query = (
                f"SELECT x, y, copy, row FROM (VALUES {_marks(part)}) CROSS JOIN tiles "
                "ON x = column1 AND y = column2 AND copy = column3"
            )
            found |= {(x, y, copy): row for x, y, copy, row in self._execute(query, part)}
        return [found.get(key) for key in keys]

    def _put(self, values: list[tuple[int, int, int, bytes]]) -> None:
        for start in range(0, len(values), ROWS_A_STATEMENT):
            part = values[start : start + ROWS_A_STATEMENT]
            self._execute(f"INSERT OR REPLACE INTO tiles VALUES {_marks(part)}", part)

    def _execute(self, statement: str, rows: Sequence[tuple[object, ...]]) -> list[Any]:
        values = [value for row in rows for value in row]
        return self._attempt(lambda database: database.execute(statement, values).fetchall()) or []

    def get_table(self, keys: list[Key]) -> tuple[np.ndarray, np.ndarray]:
        """A row for each key, and whether it is known. A stored row that holds a NaN is not."""
        rows = self._get(keys)
        is_known = np.array([row is not None for row in rows])
        known = np.frombuffer(b"".join(filter(None, rows)), np.float32)
        table = np.zeros((len(keys), len(known) // max(is_known.sum(), 1)), np.float32)
        table[is_known] = known.reshape(is_known.sum(), table.shape[1])
        return table, is_known & np.isfinite(table).all(1)

    def get(self, keys: list[Key]) -> list[np.ndarray | None]:
        return [None if row is None else np.frombuffer(row, np.float32) for row in self._get(keys)]

    def put(self, keys: list[Key], rows: np.ndarray) -> None:
        self._put([(*key, row.tobytes()) for key, row in zip(keys, rows.astype(np.float32), strict=True)])

    def get_bytes(self, key: Key) -> bytes | None:
        return self._get([key])[0]

    def put_bytes(self, key: Key, data: bytes) -> None:
        self._put([(*key, data)])
