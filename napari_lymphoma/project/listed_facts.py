"""What an archive's spreadsheet says of each slide, reconciled with what the project already holds."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from napari_lymphoma.base.files import readable
from napari_lymphoma.base.text import counted, some, titled_lists
from napari_lymphoma.formats.archive.matches import Corrections, Match
from napari_lymphoma.formats.archive.matching import Matching
from napari_lymphoma.models.calibration import site_number
from napari_lymphoma.project import places
from napari_lymphoma.project.cases import CASE_FACTS, describe_all, enter, group_cases
from napari_lymphoma.project.index import Contents, Entry
from napari_lymphoma.slides.slide import Slide

NO_CASE: dict[str, Any] = {"case": None, "diagnosis": None, "listed": {}}
LISTED_FACTS = ("case", "stain", "site", "patient", "mpp")


def corrected_since(entries: Iterable[Entry], matching: Matching) -> dict[str, str]:
    """By case: a diagnosis that she has changed in the project, and the spreadsheet has not."""
    corrected = {}
    for entry in entries:
        listed = entry.listed.get("diagnosis")
        if not listed or entry.diagnosis == listed:
            continue
        if (case := matching.case_named(entry.case or "")) and case.diagnosis == listed:
            corrected[case.name] = entry.diagnosis or ""
    return corrected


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
        for fact in CASE_FACTS:
            if fact in facts and sibling.listed.get(fact) == facts[fact]:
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
    return titled_lists(
        {"Diagnoses that were changed": sorted(changed), "Cases that have two diagnoses": split}
    )


def enter_listed(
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
