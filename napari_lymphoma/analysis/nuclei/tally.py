"""A region's nuclei summed up, in a size that does not grow with their number."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from napari_lymphoma.analysis.nuclei.blocks import UNREADABLE
from napari_lymphoma.analysis.nuclei.parts import Part
from napari_lymphoma.analysis.nuclei.scoring import DAB_STEPS, HIGHEST_THRESHOLD, dab_steps
from napari_lymphoma.features.nuclei.measures import NUCLEUS

AREA_STEPS, LARGEST_UM2 = 10, 400
"""Steps to a µm², to which areas are rounded."""
AREAS = np.arange(LARGEST_UM2 * AREA_STEPS + 1) / AREA_STEPS
DABS = np.arange(-1, round(HIGHEST_THRESHOLD * DAB_STEPS) + 1) / DAB_STEPS
"""The first stands for all that are below 0, and the last for all above."""
GALLERY = 24


@dataclass(eq=False)
class Tally:
    """It holds for any threshold, so that she can move one while the figures follow."""

    areas: np.ndarray = field(default_factory=lambda: np.zeros(len(AREAS), int))
    """How many have each of `AREAS`."""
    dabs: np.ndarray = field(default_factory=lambda: np.zeros(len(DABS), int))
    """How many have each of `DABS`, of those that she has not flipped."""
    flipped: np.ndarray = field(default_factory=lambda: np.zeros(2, int))
    """To negative, and to positive."""
    mm2: np.ndarray = field(default_factory=lambda: np.zeros(UNREADABLE + 1))
    """Of tissue, by its fault."""
    largest: np.ndarray = field(default_factory=lambda: np.zeros(0, NUCLEUS))

    @classmethod
    def of(cls, parts: Iterable[Part]) -> Self:
        tally = cls()
        for part in parts:
            tally._add(part)
        return tally

    def _add(self, part: Part) -> None:
        nuclei = part.nuclei
        areas, is_flipped = nuclei["area_um2"], nuclei["is_flipped"]
        outlined = np.flatnonzero(~nuclei["is_added"])
        steps = np.rint(areas[outlined] * AREA_STEPS).astype(int).clip(0, len(AREAS) - 1)
        self.areas += np.bincount(steps, minlength=len(AREAS))
        steps = (dab_steps(nuclei["dab"][~is_flipped]) + 1).clip(0, len(DABS) - 1)
        self.dabs += np.bincount(steps, minlength=len(DABS))
        self.flipped += np.bincount(nuclei["is_positive"][is_flipped], minlength=2)
        self.mm2 += np.bincount(part.faults.ravel(), part.tissue_mm2.ravel(), len(self.mm2))[: len(self.mm2)]
        rivals = np.r_[self.largest, nuclei[outlined[np.argsort(-areas[outlined], kind="stable")[:GALLERY]]]]
        self.largest = rivals[np.argsort(-rivals["area_um2"], kind="stable")[:GALLERY]]

    @property
    def count(self) -> int:
        return int(self.dabs.sum() + self.flipped.sum())

    def positive(self, threshold: float) -> int:
        return int(self.dabs[dab_steps(threshold) + 1 :].sum() + self.flipped[1])

    def area_quantile(self, share: float) -> float | None:
        if not (total := self.areas.sum()):
            return None
        rank = share * (total - 1)
        around = np.searchsorted(self.areas.cumsum(), [np.floor(rank), np.ceil(rank)], side="right")
        return float(np.interp(rank % 1, (0, 1), AREAS[around]))

    def share_from(self, area_um2: float) -> float | None:
        total = self.areas.sum()
        return float(self.areas[area_um2 <= AREAS].sum() / total) if total else None
