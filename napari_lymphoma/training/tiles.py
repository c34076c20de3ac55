"""Samples -> the labelled tiles in them. Nothing is encoded yet."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np
import shapely

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress, Step, silent
from napari_lymphoma.base.threads import map_ahead
from napari_lymphoma.models.calibration import site_number
from napari_lymphoma.models.memory import OUTLINES, WHOLE_IMAGE, Rows, hashed_number
from napari_lymphoma.models.recipe import Recipe
from napari_lymphoma.slides.annotations import resolve_nesting
from napari_lymphoma.slides.fingerprint import copies_among
from napari_lymphoma.slides.grid import Tiling, covered
from napari_lymphoma.training.found import LEAST_COVERED, Found, find_all_tiles
from napari_lymphoma.training.samples import Sample, check_class_name, spellings
from napari_lymphoma.training.splits import contiguous_blocks, linked, merged_values

BLOCKS_A_CLASS = 5
SOLID_TILES = 25
"""An image with this much tissue other than fat, about 0.3 mm², is no mere picture of fat."""


@dataclass(frozen=True, eq=False)
class TileSet:
    samples: Sequence[Sample]
    found: list[Found]
    classes: tuple[str, ...]
    rows: Rows
    sample: np.ndarray
    boxes: np.ndarray
    notes: tuple[str, ...]

    @property
    def is_annotated(self) -> bool:
        return any(sample.annotations for sample in self.samples)

    @property
    def is_whole(self) -> np.ndarray:
        """For each row, whether most of the tissue on its slide has a label."""
        by_sample = [
            not sample.annotations or len(found.boxes) > found.tissue_tiles / 2
            for sample, found in zip(self.samples, self.found, strict=True)
        ]
        return np.array(by_sample)[self.sample]

    @property
    def sites(self) -> np.ndarray:
        """For each row; -1 where it is not known."""
        return np.array([site_number(sample.site) for sample in self.samples])[self.sample]

    @property
    def is_stray_fat(self) -> np.ndarray:
        """For each row, whether it is fat that came under a diagnosis's label, about which it says nothing.

        A node's slide is often mostly fat, and that does not make its diagnosis a word for fat.
        """
        rows, count = self.rows, len(self.samples)
        solid = np.bincount(self.sample, ~rows.is_fat, count) / np.bincount(self.sample, None, count).clip(1)
        is_section = [
            not sample.annotations and share * found.tissue_tiles >= SOLID_TILES
            for sample, found, share in zip(self.samples, self.found, solid, strict=True)
        ]
        around_a_node = rows.is_fat & np.array(is_section)[self.sample]
        return around_a_node | (rows.is_fat & ~np.isin(rows.label, rows.take(~around_a_node).fat_classes))

    def images(self) -> tuple[np.ndarray, np.ndarray]:
        """The source and the fingerprint of each different image."""
        return _images(self.found)

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, rows=self.rows.take(rows), sample=self.sample[rows], boxes=self.boxes[rows])


def _images(found: list[Found]) -> tuple[np.ndarray, np.ndarray]:
    prints = {each.source: each.fingerprint for each in found if len(each.boxes)}
    return np.array(list(prints)), np.array(list(prints.values()))


@lru_cache(4096)
def _memo(*key: object) -> list[Found]:
    """A slot for each key. Caching `_find` itself would keep closed slides in memory."""
    return []


def _find_once(sample: Sample, tiling: Tiling) -> Found:
    """The dock counts tiles after every label, and must not reopen every slide to do it."""
    source = sample.source
    if isinstance(source, Path):
        version: object = source, sample.revision, source.exists() and source.stat().st_mtime_ns
    else:
        version = source.revision, source.scale
    mask = sample.tissue and hash(sample.tissue.mask.tobytes())
    slot = _memo(version, sample.label, sample.mpp, hash(sample.annotations), mask, tiling)
    if not slot:
        slot.append(_find(sample, tiling))
    return slot[0]


def _find(sample: Sample, tiling: Tiling) -> Found:
    with sample.opened() as slide:
        unlabelled = find_all_tiles(slide, sample, tiling)
    boxes = unlabelled.boxes
    if not sample.annotations:
        if tiling.cells and slide.is_camera_image and len(boxes):  # The label is the central cell's.
            offsets = np.linalg.norm(boxes[:, :2] + boxes[:, 2:] / 2 - np.divide(slide.size, 2), axis=1)
            boxes = boxes[[offsets.argmin()]]
        return replace(unlabelled, boxes=boxes, labels=[str(sample.label)] * len(boxes))
    # A cell fills only the middle of its tile.
    judged = np.c_[boxes[:, :2] + boxes[:, 2:] * 0.4, boxes[:, 2:] * 0.2] if tiling.cells else boxes
    outlines = resolve_nesting(sample.annotations)
    chosen, labels = [boxes[:0]], []
    for label in sorted({a.label for a in outlines if a.label}):
        region = shapely.union_all([a.geometry for a in outlines if a.label == label])
        chosen.append(boxes[covered(judged, region) >= LEAST_COVERED])
        labels += [label] * len(chosen[-1])
    return replace(unlabelled, boxes=np.concatenate(chosen), labels=labels)


def spread_evenly(groups: np.ndarray, limit: int) -> np.ndarray:
    """At most `limit` rows, taken from the largest groups last, so that small ones stay whole."""
    shuffled = np.random.default_rng(0).permutation(len(groups))
    order = shuffled[np.argsort(groups[shuffled], kind="stable")]
    rank_in_group = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    # Every group's first row, then every group's second, and so on; ties fall at random.
    in_turn = order[np.lexsort((shuffled, rank_in_group))]
    return np.sort(in_turn[:limit])


def _distinct(
    samples: Sequence[Sample],
    classes: tuple[str, ...],
    sample: np.ndarray,
    places: np.ndarray,
    label: np.ndarray,
) -> np.ndarray:
    """One row for each tile, where the same image was given twice."""
    _, first, same = np.unique(places, axis=0, return_index=True, return_inverse=True)
    first_row = first[same.ravel()]
    conflicts = np.flatnonzero(label != label[first_row])
    if len(conflicts):
        row = conflicts[0]
        one, other = (samples[sample[n]].name for n in (first_row[row], row))
        where = f"{one}" if sample[row] == sample[first_row[row]] else f"{one} and its copy {other}"
        raise LymphomaError(
            f"The tile at x={places[row, 1]}, y={places[row, 2]} of {where} is labelled both "
            f"'{classes[label[first_row[row]]]}' and '{classes[label[row]]}'; remove one of the labels."
        )
    return np.sort(first)


def duplicate_sets(found: list[Found]) -> np.ndarray:
    """A number for each sample, the same for an image and its copies."""
    sources, fingerprints = _images(found)
    return merged_values(np.array([each.source for each in found]), sources[copies_among(fingerprints)])


def _name_numbers(names: list[str | None]) -> tuple[np.ndarray, np.ndarray]:
    """A number for each name, and whether it is one. Each blank has a number of its own."""
    folded = [(name or "").strip().casefold() for name in names]
    named = np.array([bool(name) for name in folded])
    return np.where(
        named, np.unique(folded, return_inverse=True)[1], len(names) + np.arange(len(names))
    ), named


def patient_numbers(samples: Sequence[Sample], copies: np.ndarray) -> np.ndarray:
    """For each sample, or -1. Cases that share a patient, an image or a copy of one are one."""
    cases, named = _name_numbers([sample.case or sample.patient for sample in samples])
    patients = linked(linked(cases, _name_numbers([sample.patient for sample in samples])[0]), copies)
    return np.where(np.isin(patients, patients[named]), patients, -1)


def repeats_note(copies: np.ndarray) -> list[str]:
    repeats = len(copies) - len(np.unique(copies))
    repeat, count = ("repeats", "counts") if repeats == 1 else ("repeat", "count")
    note = f"{repeats} of the {len(copies)} images {repeat} the tissue of another, and {count} as its case."
    return [note] if repeats else []


def origin_of(sample: Sample) -> int:
    if sample.label_store:
        return hashed_number(sample.label_store.encode())
    return OUTLINES if sample.annotations else WHOLE_IMAGE


def _copies(label: np.ndarray, recipe: Recipe) -> np.ndarray:
    """How many rows each tile becomes, itself included."""
    wanted, counts = recipe.augmentation, np.bincount(label)
    boost = np.minimum(counts.max() / counts[label], 4) if wanted.balance else np.ones(len(label))
    expected = (1 + wanted.copies) * boost
    # Rounded at random, so that each class's total comes out right.
    return np.floor(expected + np.random.default_rng(0).random(len(label))).astype(int)


def find_tiles(
    samples: Sequence[Sample],
    recipe: Recipe,
    known_classes: tuple[str, ...] = (),
    progress: Progress = silent,
) -> TileSet:
    """`known_classes` keep their places and their spelling; new classes follow in order."""

    found = []
    for each in map_ahead(lambda sample: _find_once(sample, recipe.tiling), samples):
        found.append(each)
        progress(Step("Finding labelled tiles", len(found), len(samples)))
    names = [name for each in found for name in each.labels]
    if not names:
        raise LymphomaError("No tile has a label; label regions that each cover most of a tile of tissue.")
    spelt = spellings(names, known_classes)
    classes = (*known_classes, *sorted(set(spelt.values()) - set(known_classes)))
    for name in classes:
        check_class_name(name)
    label = np.array([classes.index(spelt[name]) for name in names])
    sample = np.repeat(np.arange(len(found)), [len(each.boxes) for each in found])
    boxes = np.concatenate([each.boxes for each in found])
    source = np.array([each.source for each in found])[sample]

    kept = _distinct(samples, classes, sample, np.c_[source, boxes], label)
    kept = kept[spread_evenly(sample[kept] * len(classes) + label[kept], recipe.max_tiles)]
    counts = _copies(label[kept], recipe)
    first_copy = np.cumsum(counts) - counts
    copy = np.arange(counts.sum()) - first_copy.repeat(counts)
    repeated = kept.repeat(counts)
    label, sample, boxes, source = label[repeated], sample[repeated], boxes[repeated], source[repeated]
    copies = duplicate_sets(found)
    case = patient_numbers(samples, copies)[sample]
    # Tiles with no case are grouped in blocks, which are numbered after all the cases.
    blocks = len(samples) + label * BLOCKS_A_CLASS + contiguous_blocks(label, sample, boxes, BLOCKS_A_CLASS)
    rows = Rows(
        label=label,
        group=np.where(case >= 0, case, blocks),
        has_case=case >= 0,
        source=source,
        training_round=np.zeros_like(label),
        copy=copy,
        duplicate_set=copies[sample],
        origin=np.array([origin_of(each) for each in samples])[sample],
        is_fat=np.zeros(len(label), bool),  # Known once the tiles have been read.
    )

    notes = []
    if empty := [s.name for s, each in zip(samples, found, strict=True) if not len(each.boxes)]:
        notes.append(f"No labelled tile was found in {len(empty)} of the {len(samples)} images.")
    if len(kept) == recipe.max_tiles:
        notes.append(f"An even sample of {len(kept)} of the {len(names)} labelled tiles was used.")
    return TileSet(samples, found, classes, rows, sample, boxes, (*notes, *repeats_note(copies)))
