"""Let several runs share an output folder without ever sharing a result folder.

While a run lasts, a hidden file there lists the folders that it has chosen. The run holds a lock
beside that file. The system frees the lock when a process dies, so the next run can tell a claim
that was left behind, and delete it.
"""

import json
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from napari_lymphoma.base.progress import Progress, silent
from napari_lymphoma.batch.cohort_table import TABLE
from napari_lymphoma.batch.folders import choose_folders
from napari_lymphoma.batch.jobs import input_key
from napari_lymphoma.reports.locks import FOLDER_LOCK, POLL_SECONDS, WAITING, locked, locked_if_free

PREFIX = ".napari-lymphoma.run-"


@contextmanager
def claim_folders(slides: Sequence[Path], out: Path, progress: Progress = silent) -> Iterator[list[Path]]:
    """Yield a result folder for each slide, which no other run will use until the block ends.

    Runs of different slides go on side by side. A run that has a slide in common with another waits
    for it to end, and so finds that slide's result instead of making a second one.
    """
    keys = [input_key(slide) for slide in slides]
    out.mkdir(parents=True, exist_ok=True)
    with ExitStack() as until_the_end:
        while True:
            with locked(out / FOLDER_LOCK, progress):
                others = _living_claims(out)
                if others.keys().isdisjoint(keys):
                    folders = choose_folders(slides, out, reserved=[TABLE, *others.values()])
                    names = {key: folder.name for key, folder in zip(keys, folders, strict=True)}
                    until_the_end.enter_context(_claim(out, names))
                    break
            progress(WAITING)
            time.sleep(POLL_SECONDS)
        yield folders


@contextmanager
def _claim(out: Path, names: dict[str, str]) -> Iterator[None]:
    # The list is a file apart from the lock, because Windows lets no one read a locked file.
    listing = out / f"{PREFIX}{uuid.uuid4().hex}.json"
    with locked(listing.with_suffix(".lock")):
        try:
            listing.write_text(json.dumps(names), "utf-8")
            yield
        finally:
            listing.unlink(missing_ok=True)


def _living_claims(out: Path) -> dict[str, str]:
    """The folder's name, by `input_key`, of each slide that a run is working on."""
    names: dict[str, str] = {}
    for lock in list(out.glob(f"{PREFIX}*.lock")):
        listing = lock.with_suffix(".json")
        with locked_if_free(lock) as is_abandoned:
            if is_abandoned:
                listing.unlink(missing_ok=True)
            else:
                with suppress(FileNotFoundError):  # That run has just ended.
                    names.update(json.loads(listing.read_text("utf-8")))
    return names
