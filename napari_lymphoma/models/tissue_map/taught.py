"""The cells under some strokes, as vectors. They hold no pixels, paths or case names."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

MOST_WEIGHED = 2000
"""Cells. A larger outline says no more than one of this size."""


def slide_key(identity: str) -> int:
    return int.from_bytes(hashlib.sha256(identity.encode()).digest()[:7])


@dataclass(frozen=True, eq=False)
class TaughtCells:
    classes: tuple[str, ...]
    vectors: np.ndarray
    smoothed: np.ndarray
    """The same, averaged with the neighbouring cells', as the map reads them."""
    label: np.ndarray
    """An index into `classes`."""
    stroke: np.ndarray
    """A number that the cells of one stroke share."""
    stroke_size: np.ndarray
    """The cells under that stroke, of which these are a sample."""
    slide: np.ndarray
    """Its `slide_key`."""
    case: np.ndarray
    """A number that the slides of one case share."""
    place: np.ndarray
    """(x, y) in µm."""
    is_off_mask: np.ndarray
    """Most of its stroke lies outside the tissue mask."""

    def __len__(self) -> int:
        return len(self.label)

    def arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.name != "classes"}

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.classes, **{name: array[rows] for name, array in self.arrays().items()})

    def compact(self) -> Self:
        """Without the classes that have no cell."""
        present, label = np.unique(self.label, return_inverse=True)
        return replace(self, classes=tuple(self.classes[n] for n in present), label=label)

    @classmethod
    def joined(cls, parts: Sequence[Self], order: Sequence[str] = ()) -> Self:
        """Classes are matched by name, in any letter case. Those in `order` come first, as spelt there."""
        names: dict[str, str] = {}
        for name in (*order, *(name for part in parts for name in part.classes)):
            names.setdefault(name.casefold(), name)
        renumbered, strokes = [], 0
        for part in parts:
            numbers = np.array([list(names).index(name.casefold()) for name in part.classes], int)
            distinct, stroke = np.unique(part.stroke, return_inverse=True)
            renumbered.append(replace(part, label=numbers[part.label], stroke=stroke + strokes).arrays())
            strokes += len(distinct)
        arrays = {name: np.concatenate([each[name] for each in renumbered]) for name in renumbered[0]}
        return cls(tuple(names.values()), **arrays).compact()

    def class_on_slide(self) -> np.ndarray:
        """A number for each pair of a class and a slide."""
        slides = np.unique(self.slide, return_inverse=True)[1]
        return np.asarray(np.unique(slides * len(self.classes) + self.label, return_inverse=True)[1])

    def weights(self) -> np.ndarray:
        """They add up to 1, and are equal between classes, and between the slides of a class.

        So a few strokes on a new slide count, however much was drawn elsewhere. Within a slide a
        stroke counts by the root of its area, since neighbouring cells mostly repeat each other.
        """
        weights = np.sqrt(np.minimum(self.stroke_size, MOST_WEIGHED)) / np.bincount(self.stroke)[self.stroke]
        for groups in (self.class_on_slide(), self.label):
            weights = weights / np.bincount(groups, weights)[groups]
        return np.asarray(weights / weights.sum())

    def thinned(self, most: int) -> Self:
        """About `most` cells. Large strokes give up theirs first, and every stroke keeps one."""
        if len(self) <= most:
            return self
        order = np.argsort(self.stroke, kind="stable")
        _, starts, counts = np.unique(self.stroke[order], return_index=True, return_counts=True)
        each = max(
            (cap for cap in range(1, counts.max() + 1) if np.minimum(counts, cap).sum() <= most), default=1
        )
        kept = [start + evenly(count, each) for start, count in zip(starts, counts, strict=True)]
        return self.take(order[np.concatenate(kept)])


def evenly(count: int, most: int) -> np.ndarray:
    """At most `most` of the numbers below `count`, evenly spaced."""
    return np.arange(count) if count <= most else ((np.arange(most) + 0.5) * count / most).astype(int)
