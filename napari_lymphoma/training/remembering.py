"""What a retrained model keeps of its parent's training tiles, and what the new labels take back."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_lymphoma.models.calibration import rows_by_unit
from napari_lymphoma.models.memory import OUTLINES, WHOLE_IMAGE, Memory, Rows, hashed_number
from napari_lymphoma.training.splits import linked, merged_values
from napari_lymphoma.training.tiles import TileSet

# One tile's vector differs by less than this share of its length from one device to another.
SAME_TILE = 0.01


class Mixture(NamedTuple):
    rows: Rows
    """The new rows, followed by the remembered ones that still hold."""
    vectors: np.ndarray
    forgotten: int


def _same_tiles(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """For each old vector, the new one of the same tile, or -1. A model holds no coordinates."""
    from sklearn.metrics import pairwise_distances_argmin_min

    nearest, distance = pairwise_distances_argmin_min(old.astype(np.float64), new.astype(np.float64))
    return np.where(distance <= SAME_TILE * np.linalg.norm(old, axis=1), nearest, -1)


def _superseded(old: Rows, old_vectors: np.ndarray, new: Rows, new_vectors: np.ndarray) -> np.ndarray:
    """Which remembered tiles of one image the new labels of that image replace."""
    if (new.origin == WHOLE_IMAGE).any():
        return np.ones(len(old), bool)
    match = _same_tiles(old_vectors, new_vectors)
    relabelled, from_outlines = match >= 0, old.origin == OUTLINES
    repeated = relabelled & from_outlines & (new.label[match] == old.label)
    outlined = np.bincount(old.label, from_outlines)
    # Outlines that repeat most of a class are the old ones edited, so what they lack was deleted.
    # Any others are corrections, and change only the tiles that they cover.
    is_edited_set = (2 * np.bincount(old.label, repeated) > outlined).any()
    return relabelled | (from_outlines & is_edited_set)


def mix_with_memory(
    new: Rows, vectors: np.ndarray, memory: Memory, recognised: np.ndarray, label_store: str | None
) -> Mixture:
    """`recognised` pairs new images with met ones, whose cases they join.

    A label store holds all of its labels as they are now, so nothing that came from it is remembered.
    """
    old = replace(memory.rows, group=memory.rows.group + new.group.max() + 1)
    gone = old.origin == (hashed_number(label_store.encode()) if label_store else -1)
    for own in rows_by_unit(old.source):
        again = np.flatnonzero((new.source == old.source[own[0]]) & (new.copy == 0))
        if len(again):
            gone[own] |= _superseded(old.take(own), memory.vectors[own], new.take(again), vectors[again])

    rows = replace(new, training_round=np.full(len(new), old.training_round.max() + 1)).joined(old)
    duplicate_sets = np.unique(np.c_[rows.source, rows.duplicate_set], axis=0)
    duplicate_set = merged_values(rows.source, np.vstack([duplicate_sets, recognised]))
    # Cases that share an image are one case. A row with no case gets a number that joins it to nothing.
    unshared = -1 - np.arange(len(rows))
    cases = linked(rows.group, np.where(rows.has_case, duplicate_set, unshared))
    kept = np.r_[np.ones(len(new), bool), ~gone]
    return Mixture(
        replace(rows, group=cases, duplicate_set=duplicate_set).take(kept),
        np.concatenate([vectors, memory.vectors[~gone]]),
        int(gone.sum()),
    )


def remember(rows: Rows, vectors: np.ndarray, tiles: TileSet, parent: Memory | None) -> Memory:
    """An image stays met when its labels are gone: a kept encoder may have learned from it."""
    sources, fingerprints = tiles.images()
    if parent is None:
        return Memory(rows, vectors, sources, fingerprints)
    others = ~np.isin(parent.met, sources)
    others_with_fingerprint = others[len(others) - len(parent.fingerprints) :]
    return Memory(
        rows,
        vectors,
        np.r_[parent.met[others], sources],
        np.vstack([parent.fingerprints[others_with_fingerprint], fingerprints]),
    )
