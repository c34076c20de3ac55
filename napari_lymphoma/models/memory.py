"""The training features that travel with a model, so that retraining does not forget."""

import hashlib
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from napari_lymphoma.slides.fingerprint import copies_between, fingerprint
from napari_lymphoma.slides.slide import Slide

# Values of `Rows.origin`. Any other is that of a label store.
WHOLE_IMAGE, OUTLINES = 0, 1


def hashed_number(data: bytes) -> int:
    """A number that tells whether the model has met these bytes, and nothing else."""
    return int(hashlib.sha256(data).hexdigest()[:15], 16)


def source_number(slide: Slide) -> int:
    """Of the pixels, so that one image saved in two formats is still one image."""
    return hashed_number(slide.overview().tobytes())


@dataclass(frozen=True, eq=False)
class Rows:
    """What is known of each training tile, as numbers that mean nothing outside one model."""

    label: np.ndarray
    group: np.ndarray
    """The case; or, where cases are not known, a block of neighbouring images."""
    has_case: np.ndarray
    source: np.ndarray
    """The image, by a hash of its pixels."""
    training_round: np.ndarray
    """The round of training in which the tile was added."""
    copy: np.ndarray
    """0 for the tile itself, more for its augmented copies."""
    duplicate_set: np.ndarray
    """The same for an image and its re-saved, turned or cropped copies."""
    origin: np.ndarray
    """Where the label came from, which decides what may take it back."""
    is_fat: np.ndarray

    def __len__(self) -> int:
        return len(self.label)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def joined(self, other: Self) -> Self:
        names = [field.name for field in fields(self)]
        return type(self)(*(np.concatenate([getattr(self, n), getattr(other, n)]) for n in names))

    @property
    def is_newest(self) -> np.ndarray:
        return np.asarray(self.training_round == self.training_round.max())

    @property
    def fat_classes(self) -> np.ndarray:
        """The classes whose tiles are mostly fat: the user's own word for it."""
        fat_tiles = np.bincount(self.label, weights=self.is_fat)
        return np.flatnonzero(fat_tiles > np.bincount(self.label) / 2)

    def case_counts(self, class_count: int) -> np.ndarray:
        pairs = np.unique(np.c_[self.label, self.group][self.has_case], axis=0)
        return np.bincount(pairs[:, 0], minlength=class_count)


@dataclass(frozen=True, eq=False)
class Memory:
    rows: Rows
    vectors: np.ndarray
    met: np.ndarray
    """The source of every image that this model or its ancestors learned from."""
    fingerprints: np.ndarray
    """Of the last images in `met`. The first have none if they came with a version 1 model."""

    def recognise(self, sources: np.ndarray, fingerprints: np.ndarray) -> np.ndarray:
        """Pairs (source of a given image, source of a met image) that show the same tissue."""
        given, known = copies_between(fingerprints, self.fingerprints).T
        with_fingerprint = self.met[len(self.met) - len(self.fingerprints) :]
        copies = np.c_[sources[given], with_fingerprint[known]]
        same = sources[np.isin(sources, self.met)]
        return np.vstack([copies, np.c_[same, same]])

    def copies_of(self, slide: Slide) -> np.ndarray:
        """The source of each met image that this is, or is a copy of."""
        return self.recognise(np.array([source_number(slide)]), fingerprint(slide)[None])[:, 1]

    def knows(self, slide: Slide) -> bool:
        return len(self.copies_of(slide)) > 0

    def has_met(self, rows: Rows, recognised: np.ndarray) -> np.ndarray:
        """Rows of a met image or a copy of one, and all other rows of their cases."""
        met = np.isin(rows.source, self.met) | np.isin(rows.source, recognised[:, 0])
        return met | (rows.has_case & np.isin(rows.group, rows.group[met]))
