"""Replace a set of files in a folder, all or none, and leave its other files alone.

The folder may be the user's own, so it cannot simply be renamed. Instead one file, the marker, says
that the set is whole. It is the first to leave and the last to arrive. The old files wait in a hidden
work folder, from which an unfinished swap is undone: at once after an error, or by the next run
after a kill.
"""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import write_text
from napari_lymphoma.base.progress import Progress, silent
from napari_lymphoma.reports.locks import FOLDER_LOCK, locked, locked_if_free

WORK = ".napari-lymphoma.staging"


@dataclass(frozen=True)
class FileSet:
    """Files of a folder that make sense only together."""

    folder: Path
    names: Sequence[str]
    """Every name that the set can have, in order of arrival. The last is the marker."""

    @contextmanager
    def staging(self, progress: Progress = silent) -> Iterator[Path]:
        """Lock the folder, and yield an empty one to write in. Nothing changes until `swap`."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with locked(self.folder / FOLDER_LOCK, progress):
                self._clean_up()
                try:
                    self._new.mkdir(parents=True)
                    yield self._new
                finally:
                    self._clean_up()
        except OSError as error:
            name = Path(error.filename or "").name
            path = self.folder / name if name in self.names else self.folder
            raise LymphomaError(f"Cannot write {path}: {error.strerror or error}.") from error
        except LymphomaError as error:
            # The work folder is gone by the time that the user reads of it.
            error.args = (str(error).replace(str(self._new), str(self.folder)),)
            raise

    def swap(self, outgoing: Sequence[str]) -> None:
        """Put the staged files in place of the `outgoing` ones. For use within `staging`."""
        self._old.mkdir()
        for name in reversed(self.names):
            if name in outgoing and (self.folder / name).exists():
                (self.folder / name).replace(self._old / name)
        incoming = self._names_in(self._new)
        write_text(self._incoming_list, json.dumps(incoming))
        for name in incoming:
            (self._new / name).replace(self.folder / name)

    def recover(self) -> None:
        """Clean up after a writer that was killed. One that is still at work is left alone."""
        if (self.folder / FOLDER_LOCK).exists() or self._work.exists():
            with locked_if_free(self.folder / FOLDER_LOCK) as is_free:
                if is_free:
                    self._clean_up()

    def _clean_up(self) -> None:
        if not self._work.exists():
            return
        if not (self.folder / self.names[-1]).exists():
            self._undo_swap()
        shutil.rmtree(self._work)

    def _undo_swap(self) -> None:
        """Safe to repeat, since it too may be killed."""
        if self._incoming_list.exists():
            incoming = json.loads(self._incoming_list.read_text("utf-8"))
            for name in reversed(self.names):
                if name in incoming:
                    (self.folder / name).unlink(missing_ok=True)
            self._incoming_list.unlink()
        for name in self._names_in(self._old):
            (self._old / name).replace(self.folder / name)

    def _names_in(self, folder: Path) -> list[str]:
        return [name for name in self.names if (folder / name).exists()]

    @property
    def _work(self) -> Path:
        return self.folder / WORK

    @property
    def _new(self) -> Path:
        return self._work / "new"

    @property
    def _old(self) -> Path:
        return self._work / "old"

    @property
    def _incoming_list(self) -> Path:
        """Exists from the moment that all old files are out of the way."""
        return self._work / "incoming.json"
