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
from napari_lymphoma.features.extractor import find_foreground, tile_positions
from napari_lymphoma.features.quality import Reference, slide_reference
from napari_lymphoma.models.memory import OUTLINES, WHOLE_IMAGE, Rows, hashed_number, source_number
from napari_lymphoma.models.recipe import Recipe
from napari_lymphoma.slides.annotations import resolve_nesting
from napari_lymphoma.slides.fingerprint import copies_among, fingerprint
from napari_lymphoma.slides.grid import Tiling, covered, plan_grid
from napari_lymphoma.slides.tissue import check_brightfield, extended
from napari_lymphoma.training.samples import Sample, check_class_name, spellings
from napari_lymphoma.training.splits import contiguous_blocks, linked, merged_values

LEAST_COVERED = 0.6


@dataclass(frozen=True, eq=False)
class Found:
    """What opening one sample showed."""

    revision: str
    source: int
    fingerprint: np.ndarray
    reference: Reference
    tissue_tiles: int
    boxes: np.ndarray
    labels: list[str]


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
        mostly = [2 * len(each.boxes) > each.tissue_tiles for each in self.found]
        return np.array([m or not s.annotations for m, s in zip(mostly, self.samples, strict=True)])[
            self.sample
        ]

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
        grid, _ = plan_grid(slide, tiling)
        check_brightfield(slide)
        painted = None if tiling.cells else sample.tissue
        foreground = extended(painted, slide) if painted else find_foreground(slide, grid, silent)
        whole = bool(tiling.parts) and slide.scale is None
        boxes = grid.boxes(grid.positions() if whole else tile_positions(grid, foreground))
        # A thin strip's window is mostly its neighbour over again.
        boxes = grid.windows(
            boxes[boxes[:, 2:].prod(1) >= LEAST_COVERED * grid.tile_width * grid.tile_height]
        )
        source = source_number(slide)
        about = slide.revision, source, fingerprint(slide), slide_reference(slide, foreground), len(boxes)
    if not sample.annotations:
        if tiling.cells and slide.is_camera_image and len(boxes):  # The label is the central cell's.
            offsets = np.linalg.norm(boxes[:, :2] + boxes[:, 2:] / 2 - np.divide(slide.size, 2), axis=1)
            boxes = boxes[[offsets.argmin()]]
        return Found(*about, boxes, [str(sample.label)] * len(boxes))
    # A cell fills only the middle of its tile.
    judged = np.c_[boxes[:, :2] + boxes[:, 2:] * 0.4, boxes[:, 2:] * 0.2] if tiling.cells else boxes
    chosen, labels, outlines = [boxes[:0]], [], resolve_nesting(sample.annotations)
    for label in sorted({a.label for a in outlines if a.label}):
        region = shapely.union_all([a.geometry for a in outlines if a.label == label])
        chosen.append(boxes[covered(judged, region) >= LEAST_COVERED])
        labels += [label] * len(chosen[-1])
    return Found(*about, np.concatenate(chosen), labels)


def spread_evenly(groups: np.ndarray, limit: int) -> np.ndarray:
    """At most `limit` rows, taken from the largest groups last, so that small ones stay whole."""
    shuffled = np.random.default_rng(0).permutation(len(groups))
    order = shuffled[np.argsort(groups[shuffled], kind="stable")]
    rank = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return np.sort(order[np.lexsort((shuffled, rank))[:limit]])


def _distinct(
    samples: Sequence[Sample],
    classes: tuple[str, ...],
    sample: np.ndarray,
    places: np.ndarray,
    label: np.ndarray,
) -> np.ndarray:
    """One row for each tile, where the same image was given twice."""
    _, first, same = np.unique(places, axis=0, return_index=True, return_inverse=True)
    twin = first[same.ravel()]
    for row in np.flatnonzero(label != label[twin])[:1]:
        one, other = (samples[sample[n]].name for n in (twin[row], row))
        where = f"{one}" if sample[row] == sample[twin[row]] else f"{one} and its copy {other}"
        raise LymphomaError(
            f"The tile at x={places[row, 1]}, y={places[row, 2]} of {where} is labelled both "
            f"'{classes[label[twin[row]]]}' and '{classes[label[row]]}'; remove one of the labels."
        )
    return np.sort(first)


def _families(found: list[Found]) -> np.ndarray:
    """A number for each sample, the same for an image and its copies."""
    sources, fingerprints = _images(found)
    return merged_values(np.array([each.source for each in found]), sources[copies_among(fingerprints)])


def _groups(samples: Sequence[Sample], families: np.ndarray) -> np.ndarray:
    """A case number for each sample, or -1. Cases that share an image, or a copy of one, are one case."""
    names = [(sample.case or "").strip().casefold() for sample in samples]
    named = np.array([bool(name) for name in names])
    own = np.where(named, np.unique(names, return_inverse=True)[1], len(names) + np.arange(len(names)))
    cases = linked(own, families)
    return np.where(np.isin(cases, cases[named]), cases, -1)


def _origin(sample: Sample) -> int:
    if sample.label_store:
        return hashed_number(sample.label_store.encode())
    return OUTLINES if sample.annotations else WHOLE_IMAGE


def _copies(label: np.ndarray, recipe: Recipe) -> np.ndarray:
    wanted, counts = recipe.augmentation, np.bincount(label)
    boost = np.minimum(counts.max() / counts[label], 4) if wanted.balance else np.ones(len(label))
    return np.floor((1 + wanted.copies) * boost + np.random.default_rng(0).random(len(label))).astype(int)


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
    copy = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    label, sample, boxes, source = (column[kept.repeat(counts)] for column in (label, sample, boxes, source))
    families = _families(found)
    case = _groups(samples, families)[sample]
    blocks = len(samples) + label * 5 + contiguous_blocks(label, sample, boxes, 5)
    rows = Rows(
        label=label,
        group=np.where(case >= 0, case, blocks),
        has_case=case >= 0,
        source=source,
        cohort=np.zeros_like(label),
        copy=copy,
        family=families[sample],
        origin=np.array([_origin(each) for each in samples])[sample],
        is_fat=np.zeros(len(label), bool),  # Known once the tiles have been read.
    )

    notes = []
    if empty := [s.name for s, each in zip(samples, found, strict=True) if not len(each.boxes)]:
        notes.append(f"No labelled tile was found in {len(empty)} of the {len(samples)} images.")
    if len(kept) == recipe.max_tiles:
        notes.append(f"An even sample of {len(kept)} of the {len(names)} labelled tiles was used.")
    if repeats := len(samples) - len(np.unique(families)):
        notes.append(
            f"{repeats} of the {len(samples)} images repeat the tissue of another, and count as its case."
        )
    return TileSet(samples, found, classes, rows, sample, boxes, tuple(notes))
