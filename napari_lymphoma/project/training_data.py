"""What a project can teach: labels on its slides, their diagnoses, and folders of labelled images."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import readable
from napari_lymphoma.base.progress import Progress, Step, silent
from napari_lymphoma.base.text import some
from napari_lymphoma.formats.data_set import read_data_set
from napari_lymphoma.project import places
from napari_lymphoma.project.index import Entry
from napari_lymphoma.project.labels import Labels
from napari_lymphoma.project.project import Project
from napari_lymphoma.slides.annotations import Annotation
from napari_lymphoma.slides.opening import open_slide
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.training.samples import Sample
from napari_lymphoma.training.stains import HE, commonest_stain, stain_key

DIAGNOSES = ":diagnoses"
"""The key of the slides that have a diagnosis and no labels. A folder's key is its relative path."""


@dataclass(frozen=True)
class Source:
    """Something to train on, which can be ticked."""

    key: str
    text: str
    ticked: bool


@dataclass
class TrainingData:
    sources: list[Source] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    """Of the ticked sources."""
    notes: list[str] = field(default_factory=list)
    """What was ticked and is left out, and why."""


def _of_commonest_stain(entries: list[Entry]) -> list[Entry]:
    stain = commonest_stain((entry.stain, entry.case or entry.identity) for entry in entries)
    return [entry for entry in entries if stain_key(entry.stain) == stain_key(stain)]


@lru_cache(4096)
def _content(path: Path, modified: int) -> tuple[str, str] | None:
    """(identity, revision). The dock asks after every label, and must not reopen every slide."""
    try:
        with open_slide(path) as slide:
            return slide.identity, slide.revision
    except LymphomaError:
        return None


class _Gatherer:
    def __init__(self, project: Project, opened: Mapping[str, Slide], progress: Progress = silent) -> None:
        self._project, self._opened, self._progress = project, opened, progress
        self._label_store = project.labels.identity()
        self.data = TrainingData()
        self._moved: list[str] = []

    def _source(self, entry: Entry) -> tuple[Slide | Path, str | None] | None:
        """The slide or its file, and the revision that its features are kept under."""
        if entry.identity in self._opened:
            return self._opened[entry.identity], None
        for path in places.candidates(self._project.folder, entry):
            content = _content(path, path.stat().st_mtime_ns)
            if content and content[0] == entry.identity:
                return path, places.revision_of(entry, path, content[1])
        return None

    def leave_out(self, entry: Entry, error: LymphomaError) -> None:
        """One damaged file must not block all training."""
        self.data.notes.append(f"{entry.name} is left out: {error}")

    def finished(self) -> TrainingData:
        if self._moved:
            self.data.notes.append(f"Left out, because the file has moved: {some(self._moved)}.")
        return self.data

    def add_slide(self, entry: Entry, labels: tuple[Annotation, ...] = ()) -> None:
        if (found := self._source(entry)) is None:
            self._moved.append(entry.title)
            return
        try:
            mask = self._project.mask(entry)
        except LymphomaError as error:
            self.leave_out(entry, error)
            return
        sample = Sample(
            found[0],
            label=None if labels else entry.diagnosis,
            case=entry.case,
            mpp=entry.mpp,
            annotations=labels,
            tissue=mask,
            label_store=self._label_store,
            feature_folder=self._project.feature_folder(entry),
            revision=found[1],
            site=entry.site,
            stain=entry.stain,
            patient=entry.patient,
            features=found[0].features
            if isinstance(found[0], Slide)
            else places.features_of(entry, found[0]),
        )
        self.data.samples.append(sample)

    def add_diagnosed(self, entries: list[Entry]) -> None:
        """Those of other stains need not even be found."""
        kept = _of_commonest_stain(entries)
        for done, entry in enumerate(kept):
            self._progress(Step("Finding the slides", done, len(kept)))
            self.add_slide(entry)
        if others := sorted({entry.stain or HE for entry in entries} - {entry.stain or HE for entry in kept}):
            self.data.notes.append(
                f"Diagnoses are learned from the commonest stain, so not from {some(others)}."
            )

    def add_folder(self, folder: Path) -> None:
        try:
            self.data.samples += read_data_set(folder).samples
        except LymphomaError as error:
            self.data.notes.append(f"Left out: {error}")


def gather(
    project: Project,
    unless_unticked: Collection[str] | None = None,
    opened: Mapping[str, Slide] | None = None,
) -> TrainingData:
    """List what can be trained on, with the samples of what is ticked.

    Parameters
    ----------
    project : Project
    unless_unticked : collection of str, optional
        The keys of the sources that count as ticked until the user says otherwise. By default, all.
    opened : mapping, optional
        Slides that are open, by identity. They need no file.
    """
    gatherer, contents = _Gatherer(project, opened or {}), project.index.read()
    data = gatherer.data

    def offer(key: str, text: str, choice: bool | None) -> bool:
        by_default = unless_unticked is None or key in unless_unticked
        data.sources.append(Source(key, text, by_default if choice is None else choice))
        return data.sources[-1].ticked

    with_file, diagnosed = set(project.labels.labelled()), []
    for entry in contents.slides.values():
        try:
            stored = project.labels.read(entry.identity) if entry.identity in with_file else ()
        except LymphomaError as error:
            gatherer.leave_out(entry, error)
            continue
        if labels := tuple(label for label in stored if label.label):
            title = entry.title if entry.case else f"{entry.name} (no case set)"
            if offer(entry.identity, title, entry.train):
                gatherer.add_slide(entry, labels)
        elif entry.diagnosis:
            diagnosed.append(entry)
    usable = len(_of_commonest_stain(diagnosed))
    text = f"Whole slides, by their diagnosis ({usable})"
    if diagnosed and offer(DIAGNOSES, text, contents.sources.get(DIAGNOSES)):
        gatherer.add_diagnosed(diagnosed)
    for key, choice in contents.sources.items():
        folder = places.resolved(project.folder, key)
        if key != DIAGNOSES and offer(key, f"{readable(folder.name)} (folder)", choice):
            gatherer.add_folder(folder)
    return gatherer.finished()


def gather_diagnoses(project: Project, progress: Progress = silent) -> TrainingData:
    """Every slide with a diagnosis, whole, whatever its labels and whatever is ticked."""
    gatherer = _Gatherer(project, {}, progress)
    if diagnosed := [entry for entry in project.slides() if entry.diagnosis]:
        gatherer.add_diagnosed(diagnosed)
    return gatherer.finished()


def gather_regions(project: Project, labels: Labels) -> TrainingData:
    """Every slide that has regions in a store: the project's labels, or a tissue map's strokes."""
    gatherer, with_file = _Gatherer(project, {}), set(labels.labelled())
    for entry in (entry for entry in project.slides() if entry.identity in with_file):
        colours = labels.classes()
        regions = (region for region in labels.read(entry.identity) if region.label)
        if coloured := tuple(replace(region, colour=colours.get(str(region.label))) for region in regions):
            gatherer.add_slide(entry, coloured)
    return gatherer.finished()


def read_project(project: Project, label_column: str = "label") -> TrainingData:
    """What `train` and `evaluate` get from a project. Its notes name all that is left out."""
    column = label_column.strip().casefold()
    if column not in ("label", "diagnosis"):
        raise LymphomaError(f"A project's classes come from 'label' or 'diagnosis', not '{label_column}'.")
    data = gather_diagnoses(project) if column == "diagnosis" else gather(project)
    if unticked := [source.text for source in data.sources if not source.ticked]:
        data.notes.append(f"Left out, for being unticked in Retrain: {some(unticked)}.")
    if not data.samples:
        wanted = "a diagnosis" if column == "diagnosis" else "labels or a diagnosis"
        raise LymphomaError(" ".join([f"{project.name} has no slide with {wanted} to use.", *data.notes]))
    return data


def tick(project: Project, choices: Mapping[str, bool]) -> None:
    """Keep the user's choice for some sources, by key."""
    with project.index.changing() as contents:
        for key, ticked in choices.items():
            if key in contents.slides:
                contents.slides[key] = contents.slides[key].changed(train=ticked)
            elif key == DIAGNOSES or key in contents.sources:
                contents.sources[key] = ticked


def add_folder(project: Project, folder: Path) -> None:
    """Add a data set as a ticked source, if it can be read."""
    read_data_set(folder)
    with project.index.changing() as contents:
        contents.sources[places.relative_to(project.folder, folder.resolve())] = True
