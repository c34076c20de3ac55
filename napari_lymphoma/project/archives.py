"""An archive's slides, and what its spreadsheet says of them, taken into a project."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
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
from napari_lymphoma.models.calibration import site_number
from napari_lymphoma.project import places
from napari_lymphoma.project.cases import CASE_FACTS, describe_all, enter, group_cases
from napari_lymphoma.project.index import Contents, Entry
from napari_lymphoma.project.table import Store
from napari_lymphoma.slides.pairing import SlideFiles, slides_under
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.source import ArraySource
from napari_lymphoma.training.samples import check_class_name

NO_CASE: dict[str, Any] = {"case": None, "diagnosis": None, "listed": {}}
LISTED_FACTS = ("case", "stain", "site", "patient", "mpp")


def _key(project: Store, folder: Path) -> str:
    """By the folder, since spreadsheets are renamed and replaced."""
    return places.relative_to(project.folder, folder.resolve())


def _own_slides(project: Store, near: Path) -> dict[str, SlideFiles]:
    """Those under `near`, or else all of them; by their paths from the folder that holds them."""
    entries = [entry for entry in project.index.read().slides.values() if entry.last_seen]
    paths = [
        next(iter(places.candidates(project.folder, entry)), Path(str(entry.last_seen))) for entry in entries
    ]
    is_one_drive = len({path.anchor for path in paths}) == 1
    root = os.path.commonpath([path.parent for path in paths]) if is_one_drive else ""
    root = str(near) if any(path.is_relative_to(near) for path in paths) else root
    return {
        (path.relative_to(root) if root else path).as_posix(): SlideFiles(
            path, places.features_of(entry, path)
        )
        for entry, path in zip(entries, paths, strict=True)
        if not root or path.is_relative_to(root)
    }


def match_archive(project: Store, table: Path, folder: Path | None = None) -> Matching:
    """With the last corrections. With no `folder`, the cases are matched to the project's own slides."""
    slides = slides_under(folder) if folder else _own_slides(project, table.parent.resolve())
    matching, archives = Matching(read_case_table(table), slides), project.index.read().archives
    corrections = archives.get(_key(project, matching.folder), Corrections())
    # What a spelling means holds for the whole project.
    spellings = {each: name for other in archives.values() for each, name in other.spellings.items()}
    return matching.corrected(corrections.changed("spellings", spellings | corrections.spellings))


def corrected_since(entries: Iterable[Entry], matching: Matching) -> dict[str, str]:
    """By case: a diagnosis that she has changed in the project, and the spreadsheet has not."""
    corrected = {}
    for entry in (entry for entry in entries if entry.listed.get("diagnosis")):
        case = matching.case_named(entry.case or "")
        if case and entry.diagnosis != entry.listed["diagnosis"] == case.diagnosis:
            corrected[case.name] = entry.diagnosis or ""
    return corrected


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


def _namesakes(matches: list[Match], others: Iterable[Entry]) -> dict[str, str]:
    """A longer name for each case whose number another site has also used."""
    sites = defaultdict(set)
    for entry in (entry for entry in others if entry.case and entry.site):
        sites[str(entry.case).casefold()].add(site_number(entry.site))
    names = {}
    for sample in (match.sample() for match in matches):
        case = str(sample.case)
        if sample.site and sites[case.casefold()] and site_number(sample.site) not in sites[case.casefold()]:
            names[case] = f"{case} ({sample.site})"
    return names


def _listed(match: Match, matching: Matching, names: Mapping[str, str]) -> dict[str, Any]:
    sample = match.sample()
    listed = {fact: value for fact in LISTED_FACTS if (value := getattr(sample, fact))}
    listed["case"] = names.get(listed["case"], listed["case"])
    return listed | ({"diagnosis": sample.label} if matching.columns["diagnosis"] else {})


def _facts(listed: dict[str, Any], entry: Entry, siblings: Iterable[Entry]) -> dict[str, Any]:
    """What she has corrected in the project stays, until the spreadsheet says something new."""
    facts = {fact: value for fact, value in listed.items() if value != entry.listed.get(fact)}
    for sibling in siblings:  # A new slide of a corrected case is corrected too.
        for fact in (
            fact for fact in CASE_FACTS if fact in facts and sibling.listed.get(fact) == facts[fact]
        ):
            facts[fact] = getattr(sibling, fact)
    return facts | {"listed": entry.listed | listed}


def _disowned(matching: Matching, entries: Iterable[Entry]) -> list[Entry]:
    """Slides that she has now left out, which must not go on teaching their old diagnosis."""
    left_out = (
        match for match in matching.matches if match.path in matching.corrections.cases and not match.case
    )
    paths = {str(places.place_of(match.files.slide)) for match in left_out}
    return [entry for entry in entries if entry.last_seen in paths and entry.listed]


def _changes(before: Mapping[str, Entry], after: Mapping[str, Entry]) -> list[str]:
    """Diagnoses that were changed, and cases that are left with two."""
    changed = {
        f"{old.case}: {old.diagnosis} to {after[key].diagnosis or 'none'}"
        for key, old in before.items()
        if old.diagnosis not in (None, after[key].diagnosis)
    }
    split = [
        str(case.name)
        for case in group_cases(after.values())
        if len({each.diagnosis for each in case.slides} - {None}) > 1
    ]
    lists = {"Diagnoses that were changed": sorted(changed), "Cases that have two diagnoses": split}
    return [f"{title} ({len(names)}): {some(names, 5)}." for title, names in lists.items() if names]


def _describe(
    folder: Path,
    contents: Contents,
    matching: Matching,
    slides: list[tuple[Match, Slide]],
    settled: Corrections,
) -> list[str]:
    """Enter the slides with their facts. `settled` are the corrections of the last time."""
    before, own = dict(contents.slides), {slide.identity for _, slide in slides}
    elsewhere = (entry for key, entry in before.items() if key not in own)
    names = _namesakes([match for match, _ in slides], elsewhere)
    cases = {case.name: case.slides for case in group_cases(before.values())}
    just_settled = {case for case, _ in matching.corrections.diagnoses.items() - settled.diagnoses.items()}
    first: dict[str, Match] = {}
    facts, contested = {}, []
    for match, slide in slides:
        entry, listed = enter(folder, contents.slides, slide), _listed(match, matching, names)
        if (other := first.setdefault(slide.identity, match)).case is not match.case:
            contested.append(readable(f"{other.path} and {match.path}"))
            facts[slide.identity] = NO_CASE
        elif other is match:
            facts[slide.identity] = given = _facts(listed, entry, cases.get(listed["case"], ()))
            if match.case and match.case.name in just_settled:
                given["diagnosis"] = match.case.diagnosis or None
            if not (slide.scale or entry.mpp or "mpp" in listed):
                given["mpp"] = matching.corrections.mpp
    describe_all(
        contents.slides, facts | {entry.identity: NO_CASE for entry in _disowned(matching, before.values())}
    )

    notes = [f"Added {counted(len(contents.slides) - len(before), 'new slide')}."]
    if names:
        notes.append(f"Another site has the same case number, so here it is {some(list(names.values()))}.")
    if contested:
        notes.append(f"One scan is filed under two cases, and so is given neither: {some(contested)}.")
    return notes + _changes(before, contents.slides)


def add_archive(project: Store, matching: Matching, progress: Progress = silent) -> list[str]:
    """Add the slides that have a case, and keep the corrections. The first note is their count."""
    matching.check(needs_diagnoses=False)
    for case in (case for case in matching.found_cases if case.diagnosis):
        check_class_name(case.diagnosis)
    matches = [match for match in matching.matches if match.case]
    opened, key = _opened(matches, progress), _key(project, matching.folder)
    slides = [(match, each) for match, each in zip(matches, opened, strict=True) if isinstance(each, Slide)]
    with project.index.changing() as contents:
        notes = _describe(
            project.folder, contents, matching, slides, contents.archives.get(key, Corrections())
        )
        contents.archives[key] = matching.corrections
    if failures := [each for each in opened if isinstance(each, str)]:
        notes.append(f"Could not be opened ({len(failures)}): {some(failures)}")
    return notes
