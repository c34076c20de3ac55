"""An archive's slides, and what its spreadsheet says of them, taken into a project."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.files import readable
from napari_lymphoma.base.progress import Progress, Step, silent
from napari_lymphoma.base.text import counted, some
from napari_lymphoma.base.threads import map_ahead
from napari_lymphoma.formats.archive.case_table import read_case_table
from napari_lymphoma.formats.archive.matches import Corrections, Match
from napari_lymphoma.formats.archive.matching import Matching
from napari_lymphoma.project import places
from napari_lymphoma.project.cases import describe_all, enter
from napari_lymphoma.project.index import Entry
from napari_lymphoma.project.table import Store
from napari_lymphoma.slides.pairing import SlideFiles, slides_under
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.source import ArraySource
from napari_lymphoma.training.samples import check_class_name

NO_CASE = dict.fromkeys(("case", "diagnosis", "listed_diagnosis"))


def _key(project: Store, table: Path) -> str:
    return places.relative_to(project.folder, table.resolve())


def _own_slides(project: Store) -> dict[str, SlideFiles]:
    """By their paths from the folder that holds them all."""
    entries = [entry for entry in project.index.read().slides.values() if entry.last_seen]
    paths = [
        next(iter(places.candidates(project.folder, entry)), Path(str(entry.last_seen))) for entry in entries
    ]
    is_one_drive = len({path.anchor for path in paths}) == 1
    root = os.path.commonpath([path.parent for path in paths]) if is_one_drive else ""
    return {
        (path.relative_to(root) if root else path).as_posix(): SlideFiles(
            path, places.features_of(entry, path)
        )
        for entry, path in zip(entries, paths, strict=True)
    }


def match_archive(project: Store, table: Path, folder: Path | None = None) -> Matching:
    """With the last corrections. With no `folder`, the cases are matched to the project's own slides."""
    slides = slides_under(folder) if folder else _own_slides(project)
    corrections = project.index.read().archives.get(_key(project, table), Corrections())
    return Matching(read_case_table(table), slides, corrections)


def _opened(matches: list[Match], progress: Progress) -> list[Slide | str]:
    """Each one's slide, closed again; or why it cannot be opened."""

    def look(match: Match) -> Slide | str:
        try:
            with match.files.open() as slide:
                # Without its pixels, since a camera image holds all of them.
                return replace(slide, source=ArraySource([], slide.description))
        except LymphomaError as error:
            return str(error)

    found = []
    for each in map_ahead(look, matches):
        found.append(each)
        progress(Step("Adding slides", len(found), len(matches)))
    return found


def _facts(match: Match, slide: Slide, entry: Entry, matching: Matching) -> dict[str, Any]:
    sample = match.sample()
    given = {fact: getattr(sample, fact) for fact in ("case", "stain", "site", "patient", "mpp")}
    if not (slide.scale or sample.mpp or entry.mpp):
        given["mpp"] = matching.corrections.mpp
    facts = {fact: value for fact, value in given.items() if value}
    # A diagnosis that she has corrected in the project stays, until the spreadsheet says something new.
    if matching.columns["diagnosis"] and sample.label != entry.listed_diagnosis:
        facts |= {"diagnosis": sample.label, "listed_diagnosis": sample.label}
    return facts


def _disowned(matching: Matching, entries: Iterable[Entry]) -> list[Entry]:
    """Slides that she has now left out, which must not go on teaching their old diagnosis."""
    left_out = (
        match for match in matching.matches if match.path in matching.corrections.cases and not match.case
    )
    paths = {str(places.place_of(match.files.slide)) for match in left_out}
    return [entry for entry in entries if entry.last_seen in paths and entry.listed_diagnosis]


def add_archive(project: Store, matching: Matching, progress: Progress = silent) -> list[str]:
    """Add the slides that have a case, and keep the corrections. Returns notes on how that went."""
    matching.check(needs_diagnoses=False)
    for case in (case for case in matching.found_cases if case.diagnosis):
        check_class_name(case.diagnosis)
    matches = [match for match in matching.matches if match.case]
    opened = _opened(matches, progress)
    first: dict[str, Match] = {}
    facts: dict[str, dict[str, Any]] = {}
    contested = []
    with project.index.changing() as contents:
        before = len(contents.slides)
        for match, slide in zip(matches, opened, strict=True):
            if isinstance(slide, Slide):
                facts.setdefault(
                    slide.identity,
                    _facts(match, slide, enter(project.folder, contents.slides, slide), matching),
                )
                if (other := first.setdefault(slide.identity, match)).case is not match.case:
                    contested.append(readable(f"{other.path} and {match.path}"))
                    facts[slide.identity] = NO_CASE
        describe_all(
            contents.slides,
            facts | {entry.identity: NO_CASE for entry in _disowned(matching, contents.slides.values())},
        )
        contents.archives[_key(project, matching.table.path)] = matching.corrections
        notes = [f"Added {counted(len(contents.slides) - before, 'new slide')}."]
    if contested:
        notes.append(f"One scan is filed under two cases, and so is given neither: {some(contested)}.")
    if failures := [each for each in opened if isinstance(each, str)]:
        notes.append(f"Could not be opened ({len(failures)}): {some(failures)}")
    return notes
