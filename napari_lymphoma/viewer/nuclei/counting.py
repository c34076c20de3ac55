"""Counting nuclei, and keeping the counts of the slides in view up to date."""

import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from psygnal import Signal
from qtpy.QtCore import QTimer

from napari_lymphoma.analysis.nuclei.result import Nuclei, changed_scoring
from napari_lymphoma.analysis.nuclei.scoring import Scoring
from napari_lymphoma.analysis.nuclei.search import get_ready
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.project import nuclei_work
from napari_lymphoma.project.nuclei import WHOLE_SLIDE, Region
from napari_lymphoma.project.nuclei_work import Count, SlideCounts
from napari_lymphoma.reports.nuclei_folder import nuclei_folder, write_nuclei
from napari_lymphoma.slides.marks import OUTLINE, next_number
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.viewer.canvas.canvas import Canvas
from napari_lymphoma.viewer.state.jobs import Run, Task
from napari_lymphoma.viewer.state.slides import SlideState
from napari_lymphoma.viewer.state.workspace import Workspace

SETTLE_MS = 250
FIRST_UPDATE_SECONDS = 1
BETWEEN_UPDATES = 0.25
"""Of the time that a count has taken so far, since each new map has more to read."""


@dataclass(eq=False)
class Tracked:
    """One open slide's nuclei."""

    reading: Task
    counting: Task
    counts: SlideCounts = field(default_factory=SlideCounts)
    drawn: Nuclei | None = None
    """What to draw. It runs ahead of the figures while a count goes on, and just after a correction."""
    chosen: str = ""
    """The key of the region whose figures are shown; empty for the latest."""
    read_for: object = None

    @property
    def shown(self) -> Count | None:
        counts = self.counts.counts
        return next(
            (each for each in counts if each.region.key == self.chosen), counts[-1] if counts else None
        )


class Counting:
    changed = Signal()

    def __init__(self, workspace: Workspace, canvas: Canvas) -> None:
        self._slides, self._stage, self._catalogue = workspace.slides, workspace.stage, workspace.catalogue
        self._jobs, self._messages, self._models = workspace.jobs, workspace.messages, workspace.models
        self._canvas, self._marking = canvas, workspace.marking
        self.tracked: dict[SlideState, Tracked] = {}
        self.exporting = workspace.jobs.task("the export of the nuclei")
        self._settling = QTimer(singleShot=True, interval=SETTLE_MS)
        self._settling.timeout.connect(self._follow)
        for signal in (self._stage.panes_changed, workspace.marking.changed, self._slides.entry_changed):
            signal.connect(self._follow)
        workspace.labelling.edited.connect(self._follow_the_map)
        self._catalogue.maps_changed.connect(self._follow_the_map)
        self._readying = workspace.jobs.task()
        self._ready: Slide | None = None
        self._stage.repainted.connect(self._get_ready)
        self.changed.connect(self._get_ready)
        self._slides.scale_changed.connect(self._forget)
        self._slides.closed.connect(self._forget)

    @property
    def active(self) -> Tracked | None:
        return self.tracked.get(self._slides.active) if self._slides.active else None

    def _forget(self, state: SlideState) -> None:
        if tracked := self.tracked.pop(state, None):
            tracked.reading.cancel()
            tracked.counting.cancel()
        self._follow()

    def _get_ready(self) -> None:
        """While she is choosing her field."""
        slide = self._slides.active.slide if self._slides.active and self._stage.shows_nuclei else None

        def work(run: Run) -> None:
            assert slide
            with suppress(LymphomaError):  # A count will say what is wrong.
                get_ready(slide, run)

        if slide and slide is not self._ready:
            self._ready = slide
            self._readying.start(work)

    def _follow_the_map(self) -> None:
        for tracked in self.tracked.values():
            if any(region.tissue_map for region in tracked.counts.regions):
                tracked.read_for = None
                self._settling.start()

    def _follow(self) -> None:
        for state in (state for state in self._stage.states if state in self._slides.all):
            if state not in self.tracked:
                self.tracked[state] = Tracked(
                    self._jobs.task(), self._jobs.task("counting nuclei", urgent=True)
                )
            given = state.entry.given_to_a_count, [mark for mark in state.marks if mark.kind == OUTLINE]
            if given != self.tracked[state].read_for:
                self.tracked[state].read_for = given
                self.read(state)
        self.changed.emit()

    def read(self, state: SlideState) -> None:
        """Show what is stored, once every edit that is on its way has been saved."""
        if (tracked := self.tracked.get(state)) is None:
            return
        slide, earlier = state.slide, tracked.counts

        def work(run: Run) -> tuple[SlideCounts, Nuclei | None]:
            self._jobs.queue.wait()
            counts = nuclei_work.read_counts(state.project, slide, run, earlier)
            return counts, counts.together if counts.counts else None

        def done(found: tuple[SlideCounts, Nuclei | None]) -> None:
            tracked.counts, tracked.drawn = found
            if found[0].counts or state.entry.nuclei:
                self._catalogue.refresh()  # For its line in Cases.
            self.changed.emit()

        tracked.reading.start(work, done)

    # Counting.

    def _count(self, find_regions: Callable[[Run], Sequence[Region]], detector: str) -> None:
        if not ((state := self._slides.active) and (tracked := self.active)):
            return
        slide, device, camera, started = (
            state.slide,
            self._models.device,
            self._canvas.camera,
            time.monotonic(),
        )
        due = started + FIRST_UPDATE_SECONDS

        def draw(so_far: Nuclei) -> None:
            tracked.drawn = so_far.rescored()  # A new object, since the store behind it has grown.
            self.changed.emit()

        def work(run: Run) -> None:
            def on_update(so_far: Nuclei) -> None:
                nonlocal due
                if (now := time.monotonic()) >= due:
                    due = now + BETWEEN_UPDATES * (now - started)
                    run.post(draw, so_far)

            self._jobs.queue.wait()
            nuclei_work.count_regions(
                state.project, slide, find_regions(run), detector=detector, device=device, progress=run,
                focus=lambda: camera.view if state is self._slides.active else None, on_update=on_update,
            )  # fmt: skip

        def done(_: object) -> None:
            tracked.chosen = ""
            self.read(state)

        self._messages.tell("")
        self._stage.show_nuclei(True)
        tracked.counting.start(work, done, partial(self.read, state))

    def count_whole(self, detector: str = "") -> None:
        self._count(lambda run: [WHOLE_SLIDE], detector)

    def count_view(self, detector: str = "") -> None:
        """To count the same view twice makes one region."""
        if not ((state := self._slides.active) and (tracked := self.active)):
            return
        whole = state.slide.bounds.polygon
        area = self._canvas.regions.in_view().intersection(whole)
        known = [*tracked.counts.regions, WHOLE_SLIDE]
        new = Region(uuid.uuid4().hex, f"View {next_number('View', (each.name for each in known))}", area)
        same = (each for each in known if (each.geometry or whole).equals_exact(area, 1, normalize=True))
        region = next(same, new)
        self._count(lambda run: [region], detector)

    def count_outlines(self, detector: str = "") -> None:
        marks = (
            [mark for mark in self._slides.active.marks if mark.kind == OUTLINE]
            if self._slides.active
            else []
        )
        self._count(
            lambda run: [Region(mark.key, mark.name, mark.geometry, True) for mark in marks], detector
        )

    def count_classes(self, classes: Sequence[str], detector: str = "") -> None:
        if (state := self._slides.active) is None:
            return
        slide, tissue_map, device = state.slide, self._catalogue.current_map, self._models.device

        def find(run: Run) -> list[Region]:
            regions = nuclei_work.class_regions(state.project, slide, tissue_map, classes, device, run)
            if absent := [name for name in classes if name not in [region.name for region in regions]]:
                state.project.nuclei.edit_regions(state.identity, remove=map(nuclei_work.class_key, absent))
                run.post(self._messages.tell, f"The map has no {' or '.join(absent)} on this slide.")
            return regions

        self._count(find, detector)

    def count_waiting(self, detector: str = "") -> None:
        if (state := self._slides.active) and (tracked := self.active):
            given = state.project, state.slide, tracked.counts.waiting, self._models.device
            self._count(partial(nuclei_work.brought_up_to_date, *given), detector)

    # What is shown, and how it is scored.

    def choose(self, key: str) -> None:
        if tracked := self.active:
            tracked.chosen = key
            self.changed.emit()

    def remove(self, keys: Sequence[str]) -> None:
        if state := self._slides.active:
            self._jobs.queue.submit(partial(state.project.nuclei.edit_regions, state.identity, remove=keys))
            self.read(state)

    def rename(self, region: Region, name: str) -> None:
        if not ((state := self._slides.active) and (name := " ".join(name.split()))):
            return
        for mark in (mark for mark in state.marks if mark.key == region.key):
            self._marking.edit(state, [replace(mark, name=name)])
        if not region.is_outline:
            self._jobs.queue.submit(
                partial(state.project.nuclei.edit_regions, state.identity, [region._replace(name=name)])
            )
            self.read(state)

    def _save_scoring(self, state: SlideState, **changes: Any) -> None:
        def change(scoring: Scoring) -> Scoring:
            return changed_scoring(scoring, **changes)

        self._jobs.queue.submit(partial(state.project.nuclei.edit_scoring, state.identity, change))

    def set_stain(self, stain: str | None) -> None:
        if state := self._slides.active:
            self._save_scoring(state, stain=stain)
            self.read(state)

    def set_threshold(self, **changes: float) -> None:
        """The figures and the outlines follow at once. The hottest field does when she stops."""
        if (state := self._slides.active) and (tracked := self.active):
            tracked.reading.cancel()
            tracked.counts, tracked.read_for = tracked.counts.rescored(**changes), None
            tracked.drawn = tracked.drawn and tracked.drawn.rescored(**changes)
            self._save_scoring(state, **changes)
            self._settling.start()
            self._stage.show_nuclei(True)
            self.changed.emit()

    def export(self, into: Path) -> None:
        if not ((tracked := self.active) and tracked.counts.counts):
            return
        slide = tracked.counts.together.search.slide
        project = self._catalogue.project

        def work(run: Run) -> Path:
            self._jobs.queue.wait()  # A correction that was made a moment ago counts.
            found = nuclei_work.read_counts(project, slide, run, tracked.counts)
            folder = nuclei_folder(slide, into)
            write_nuclei(found.together, folder, outlines=True, regions=found.parts, progress=run)
            return folder

        def done(folder: Path) -> None:
            self._messages.tell(f"Saved in {folder}. Drop nuclei.geojson on the slide in QuPath.")

        self.exporting.start(work, done)
