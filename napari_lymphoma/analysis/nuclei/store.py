"""The blocks that have been searched, on disk, so that millions of nuclei take no memory."""

import shutil
import sqlite3
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Self

import numpy as np

from napari_lymphoma.analysis.nuclei.blocks import CELLS, UNREADABLE, Block, Place
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import check_version
from napari_lymphoma.features.nuclei.measures import NUCLEUS

FORMAT_VERSION = 1
WAIT_SECONDS = 30
TABLE = """CREATE TABLE IF NOT EXISTS blocks (
    row INTEGER, column INTEGER, is_read INTEGER, faults BLOB, nuclei BLOB, PRIMARY KEY (row, column))"""


class BlockStore:
    """Any thread or program may use it. It is made when the first block is put in."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def temporary(cls) -> Self:
        folder = tempfile.mkdtemp(prefix="lymphoma-nuclei-")
        store = cls(Path(folder, "blocks.sqlite"))
        weakref.finalize(store, shutil.rmtree, folder, ignore_errors=True)
        return store

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, WAIT_SECONDS, check_same_thread=False)) as connection:
                (version,) = connection.execute("PRAGMA user_version").fetchone()
                check_version(version, FORMAT_VERSION, str(self.path))
                if not version:
                    connection.executescript(f"{TABLE}; PRAGMA user_version = {FORMAT_VERSION}")
                with connection:
                    yield connection
        except sqlite3.OperationalError as error:
            raise LymphomaError(f"Cannot use {self.path}: {error}.") from error
        except sqlite3.DatabaseError as error:
            raise self._damaged() from error

    def _damaged(self) -> LymphomaError:
        return LymphomaError(
            f"{self.path} is damaged. Delete it and count again; your corrections will stay."
        )

    def places(self, read_only: bool = False) -> set[Place]:
        """With `read_only`, not those that could not be decoded, which are worth another try."""
        if not self.path.exists():
            return set()
        with self._opened() as connection:
            return set(connection.execute("SELECT row, column FROM blocks WHERE is_read >= ?", (read_only,)))

    def put(self, blocks: Iterable[tuple[Place, Block]]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        rows = [
            (*place, bool(faults.max() < UNREADABLE), faults.tobytes(), nuclei.tobytes())
            for place, (nuclei, faults) in blocks
        ]
        with self._opened() as connection:
            connection.executemany("INSERT OR REPLACE INTO blocks VALUES (?, ?, ?, ?, ?)", rows)

    def read(self, places: Iterable[Place]) -> Iterator[tuple[Place, Block]]:
        """Those of them that it has."""
        if not self.path.exists():
            return
        with self._opened() as connection:
            for place in places:
                query = "SELECT faults, nuclei FROM blocks WHERE row = ? AND column = ?"
                for faults, nuclei in connection.execute(query, place).fetchall():
                    try:
                        cells = np.frombuffer(faults, np.uint8).reshape(CELLS, CELLS)
                        block = Block(np.frombuffer(nuclei, NUCLEUS), cells)
                    except (ValueError, TypeError) as error:
                        raise self._damaged() from error
                    yield place, block
