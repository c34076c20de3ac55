"""An archive's slides, and what its spreadsheet says of them, taken into a project."""

import os
from dataclasses import replace
from pathlib import Path

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress, Step, silent
from napari_lymphoma.base.text import some
from napari_lymphoma.base.threads import map_ahead
from napari_lymphoma.formats.archive.case_table import read_case_table
from napari_lymphoma.formats.archive.matches import Corrections, Match
from napari_lymphoma.formats.archive.matching import Matching, top_folder
from napari_lymphoma.project import places
from napari_lymphoma.project.listed_facts import enter_listed
from napari_lymphoma.project.table import Store
from napari_lymphoma.slides.pairing import SlideFiles, slides_under
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.source import ArraySource
from napari_lymphoma.training.samples import check_class_name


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
    archives = project.index.read().archives
    corrections = archives.get(_key(project, top_folder(slides, table)), Corrections())
    # What a spelling means holds for the whole project.
    spellings = {each: name for other in archives.values() for each, name in other.spellings.items()}
    corrections = corrections.changed("spellings", spellings | corrections.spellings)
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


def add_archive(project: Store, matching: Matching, progress: Progress = silent) -> list[str]:
    """Add the slides that have a case, and keep the corrections. The first note is their count."""
    matching.check(needs_diagnoses=False)
    for case in (case for case in matching.found_cases if case.diagnosis):
        check_class_name(case.diagnosis)
    matches = [match for match in matching.matches if match.case]
    opened, key = _opened(matches, progress), _key(project, top_folder(matching.slides, matching.table.path))
    slides = [(match, each) for match, each in zip(matches, opened, strict=True) if isinstance(each, Slide)]
    with project.index.changing() as contents:
        notes = enter_listed(
            project.folder, contents, matching, slides, contents.archives.get(key, Corrections())
        )
        contents.archives[key] = matching.corrections
    if failures := [each for each in opened if isinstance(each, str)]:
        notes.append(f"Could not be opened ({len(failures)}): {some(failures)}")
    return notes
