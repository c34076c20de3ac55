"""Choose a result folder for each slide: `name`, or `name (2)` if that is another slide's."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import natural_order
from napari_lymphoma.batch.jobs import input_key
from napari_lymphoma.reports.result_folder import read_summary, recover_result
from napari_lymphoma.slides.opening import open_slide

NUMBER = re.compile(r" \(\d+\)$")


def choose_folders(slides: Sequence[Path], out: Path, reserved: Iterable[str] = ()) -> list[Path]:
    """A folder under `out` for each slide, and none with a `reserved` name.

    A slide gets the folder that has its result: known by the slide's path, or else, as it may have
    moved, by its content. Otherwise it gets the first free one. The time is linear in the number of
    slides, even if all have one name.
    """
    # Names are compared without case, as Windows and macOS compare them.
    taken = {name.casefold() for name in reserved}
    chosen: dict[Path, Path] = {}

    def take_first(slide: Path, folders: Iterable[Path]) -> None:
        for folder in folders:
            if folder.name.casefold() not in taken:
                taken.add(folder.name.casefold())
                chosen[slide] = folder
                return

    results = _Results(out, {slide.name.casefold() for slide in slides})
    for slide in slides:
        take_first(slide, results.by_input[slide.name.casefold(), input_key(slide)])

    # Opening a slide is slow, so it is done only if a result of that name is still without its slide.
    unmatched = {name for name, folder in results.all if folder.name.casefold() not in taken}
    for slide in slides:
        if slide not in chosen and slide.name.casefold() in unmatched:
            with suppress(LymphomaError), open_slide(slide) as opened:
                take_first(slide, results.by_content[slide.name.casefold(), opened.identity])

    # Slides of one name share a search, so that none starts again from 1.
    inputs = {slide.resolve() for slide in slides}
    searches = {slide.name: _free_folders(out, slide.name, inputs) for slide in slides}
    for slide in slides:
        if slide not in chosen:
            take_first(slide, searches[slide.name])
    return [chosen[slide] for slide in slides]


class _Results:
    """The finished results under `out` that slides with these names might own."""

    def __init__(self, out: Path, names: set[str]) -> None:
        self.all: list[tuple[str, Path]] = []
        self.by_input: dict[tuple[str, str], list[Path]] = defaultdict(list)
        self.by_content: dict[tuple[str, str], list[Path]] = defaultdict(list)
        for folder in sorted(out.iterdir(), key=natural_order):
            own_name = folder.name.casefold()
            for name in names & {own_name, NUMBER.sub("", own_name)}:
                self._add(name, folder)

    def _add(self, name: str, folder: Path) -> None:
        # Until it is restored, a result whose writer was killed would pass for a free folder.
        with suppress(OSError):  # The job that gets the folder meets the fault again, and reports it.
            recover_result(folder)
        if summary := read_summary(folder):
            self.all.append((name, folder))
            self.by_input[name, summary.get("job", {}).get("input", "")].append(folder)
            self.by_content[name, summary.get("slide_identity", "")].append(folder)


def _free_folders(out: Path, name: str, inputs: set[Path]) -> Iterator[Path]:
    for n in count(1):
        folder = out / (name if n == 1 else f"{name} ({n})")
        # A DICOM slide is itself a folder.
        if not (folder.is_file() or read_summary(folder) or folder.resolve() in inputs):
            yield folder
