"""The slides that `predict` is given, each with its features and with what a spreadsheet says of it."""

import logging
import os
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.batch.inputs import find_inputs
from napari_lymphoma.batch.jobs import Job
from napari_lymphoma.formats import spreadsheet
from napari_lymphoma.formats.archive.case_table import read_case_table, spreadsheets_in
from napari_lymphoma.formats.archive.matching import Matching
from napari_lymphoma.formats.data_set import table_of_cases
from napari_lymphoma.slides.pairing import SlideFiles, pair_up
from napari_lymphoma.training.samples import Sample

log = logging.getLogger(__name__)


def _is_spreadsheet(path: Path) -> bool:
    return path.suffix.lower() in spreadsheet.SUFFIXES and not path.is_dir()


def _matching(given: Path, slides: list[SlideFiles]) -> Matching | None:
    """By the spreadsheet that was given, or the one that lies in a folder that was."""
    folder = given.parent if _is_spreadsheet(given) else given
    own = {
        each.slide.relative_to(folder).as_posix(): each
        for each in slides
        if each.slide.is_relative_to(folder)
    }
    if _is_spreadsheet(given):
        matching = Matching(read_case_table(given), own)
        matching.check(needs_diagnoses=False)
        return matching
    tables = list(filter(None, map(table_of_cases, spreadsheets_in(given)))) if given.is_dir() else []
    try:
        found = Matching(tables[0], own) if len(tables) == 1 else None
    except LymphomaError as error:  # She did not ask for it, so it must not stop the run.
        log.warning("No cases were read: %s", error)
        return None
    for match in found.matches if found else ():
        if match.doubt and not match.case:
            log.warning("%r So it is given no case.", match.doubt)
    return found


def describe_inputs(inputs: Iterable[str | Path], like: Job, reads_features: bool) -> list[Job]:
    """A job for each slide. A spreadsheet stands for those slides under its folder that have a case in it."""
    given = [Path(os.path.abspath(each)) for each in inputs]  # noqa: PTH100 - links keep their names.

    def found_in(paths: list[Path]) -> list[SlideFiles]:
        slides = find_inputs(paths, reads_features)
        return pair_up(slides) if reads_features else [SlideFiles(path) for path in slides]

    slides = found_in([path for path in given if not _is_spreadsheet(path)])
    samples: dict[Path, Sample] = {}
    for path in given:
        matching = _matching(path, found_in([path.parent]) if _is_spreadsheet(path) else slides)
        for match in (match for match in matching.matches if match.case) if matching else ():
            samples[match.files.slide] = match.sample()
            slides.append(match.files)

    jobs = []
    for files in dict.fromkeys(slides):
        job = replace(like, slide=files.features or files.slide)
        if sample := samples.get(files.slide):
            job = replace(job, case=sample.case, site=like.site or sample.site, stain=sample.stain)
        jobs.append(replace(job, open=partial(files.open, like.mpp)) if files.features else job)
    return jobs
