"""The training features that travel with a model, so that retraining does not forget."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np


def source_number(image_identity: str) -> int:
    """A hash of an image's pixels. It tells whether the model has met an image, and nothing else."""
    return int(image_identity[:15], 16)


@dataclass(frozen=True, eq=False)
class Rows:
    """What is known of each training tile, as numbers that mean nothing outside one model."""

    label: np.ndarray
    group: np.ndarray
    """The case; or, where cases are not known, a block of neighbouring images."""
    has_case: np.ndarray
    source: np.ndarray
    cohort: np.ndarray
    """The round of training in which the tile was added."""
    copy: np.ndarray
    """0 for the tile itself, more for its augmented copies."""

    def __len__(self) -> int:
        return len(self.label)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def joined(self, other: Self) -> Self:
        names = [field.name for field in fields(self)]
        return type(self)(*(np.concatenate([getattr(self, n), getattr(other, n)]) for n in names))

    @property
    def unit(self) -> np.ndarray:
        """An image; or, on a slide with several labels, all the tiles that have one label."""
        return np.unique(np.c_[self.source, self.label], axis=0, return_inverse=True)[1].ravel()

    def case_counts(self, class_count: int) -> np.ndarray:
        pairs = np.unique(np.c_[self.label, self.group][self.has_case], axis=0)
        return np.bincount(pairs[:, 0], minlength=class_count)


@dataclass(frozen=True, eq=False)
class Memory:
    rows: Rows
    vectors: np.ndarray
    met: np.ndarray
    """The source of every image that this model or its ancestors learned from."""
