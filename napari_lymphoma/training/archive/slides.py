"""An archive's slides as numbers: whose each is, what it shows, and where it is from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.text import counted
from napari_lymphoma.models.calibration import site_number
from napari_lymphoma.models.memory import Rows
from napari_lymphoma.training.archive.inspection import Inspected
from napari_lymphoma.training.samples import check_class_name, spellings
from napari_lymphoma.training.tiles import duplicate_sets, origin_of, patient_numbers, repeats_note

MOST_PROBLEMS_SHOWN = 10


@dataclass(frozen=True, eq=False)
class ArchiveSlides:
    inspected: list[Inspected]
    classes: tuple[str, ...]
    rows: Rows
    """One for each slide. A slide with no case is a group of its own."""
    notes: tuple[str, ...]

    @cached_property
    def sites(self) -> np.ndarray:
        return np.array([site_number(each.sample.site) for each in self.inspected])


def refuse(problems: Sequence[tuple[object, str]]) -> None:
    """All at once and before any encoding, so that a long run is not stopped by one after another."""
    lines = [problem for _, problem in problems]
    if len(lines) > 1:
        more = [f"And {len(lines) - MOST_PROBLEMS_SHOWN} more."] * (len(lines) > MOST_PROBLEMS_SHOWN)
        lines = [f"{counted(len(lines), 'slide')} cannot be used:", *lines[:MOST_PROBLEMS_SHOWN], *more]
    if lines:
        raise LymphomaError("\n".join(lines))


def _distinct(inspected: list[Inspected], labels: list[str]) -> list[int]:
    """One of each image that was given twice."""
    first: dict[int, int] = {}
    for n, each in enumerate(inspected):
        other = first.setdefault(each.found.source, n)
        if labels[other] != labels[n]:
            raise LymphomaError(
                f"{inspected[other].sample.name} and its copy {each.sample.name} are labelled both "
                f"'{labels[other]}' and '{labels[n]}'; remove one of the labels."
            )
    return list(first.values())


def number_slides(given: Sequence[Inspected], known_classes: tuple[str, ...] = ()) -> ArchiveSlides:
    """`known_classes` keep their places and their spelling; new classes follow in order."""
    inspected = [each for each in given if len(each.rows)]
    if not inspected:
        raise LymphomaError("No slide has a tile of tissue.")
    samples = [each.sample for each in inspected]
    spelt = spellings((str(sample.label) for sample in samples), known_classes)
    classes = (*known_classes, *sorted(set(spelt.values()) - set(known_classes)))
    for name in classes:
        check_class_name(name)
    labels = [spelt[str(sample.label)] for sample in samples]

    copies = duplicate_sets([each.found for each in inspected])
    patients = patient_numbers(samples, copies)
    zero = np.zeros(len(samples), int)
    rows = Rows(
        label=np.array([classes.index(label) for label in labels]),
        group=np.where(patients >= 0, patients, len(samples) + np.unique(copies, return_inverse=True)[1]),
        has_case=patients >= 0,
        source=np.array([each.found.source for each in inspected]),
        training_round=zero,
        copy=zero,
        duplicate_set=copies,
        origin=np.array([origin_of(sample) for sample in samples]),
        is_fat=zero > 0,
    )
    notes = repeats_note(copies)
    if empty := len(given) - len(inspected):
        notes.append(f"No tile of tissue was found in {empty} of the {len(given)} slides.")
    kept = _distinct(inspected, labels)
    named = [replace(inspected[n], sample=replace(samples[n], label=labels[n])) for n in kept]
    return ArchiveSlides(named, classes, rows.take(np.array(kept)), tuple(notes))
