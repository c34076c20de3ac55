"""The result of analysing a slide."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from napari_lymphoma.base.schema import Record
from napari_lymphoma.features.quality import FAULTS
from napari_lymphoma.models.calibration import (
    EXCLUDED,
    NON_CLASSES,
    UNCERTAIN,
    UNFAMILIAR,
    Calibration,
    call_name,
)
from napari_lymphoma.models.card import Card
from napari_lymphoma.slides.grid import Grid
from napari_lymphoma.slides.scale import Scale

UNREADABLE = FAULTS.index("unreadable")


class Provenance(Record):
    slide: str
    identity: str
    revision: str
    origin: tuple[int, int]
    """The corner of the scanned area, which QuPath counts from."""
    grid: Grid
    scale: Scale
    card: Card
    calibration: Calibration
    voters: tuple[str, ...]
    complete: bool
    """False for a region, or for a run that was cancelled."""


@dataclass(frozen=True, eq=False)
class TileMap:
    """One row for each analysed tile, in reading order. Glass has none."""

    about: Provenance
    positions: np.ndarray
    probabilities: np.ndarray
    model_calls: np.ndarray
    votes: np.ndarray
    embedding: np.ndarray
    faults: np.ndarray
    overruled: np.ndarray
    """Tiles that the user has included despite their fault."""

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.about.card.classes

    @property
    def grid(self) -> Grid:
        return self.about.grid

    @cached_property
    def boxes(self) -> np.ndarray:
        return self.grid.boxes(self.positions)

    @cached_property
    def calls(self) -> np.ndarray:
        """A class index, or `UNCERTAIN`, `UNFAMILIAR` or `EXCLUDED`."""
        return np.where((self.faults > 0) & ~self.overruled, EXCLUDED, self.model_calls)

    @cached_property
    def leading(self) -> np.ndarray:
        return np.asarray(self.probabilities.argmax(1))

    @cached_property
    def raster(self) -> np.ndarray:
        """For each grid position, the row of the tile that covers it, or -1."""
        rows = np.full(self.grid.shape, -1, np.int32)
        offsets = np.argwhere(np.ones((self.grid.span,) * 2))
        # Edges first, so that where tiles overlap each keeps its middle.
        for offset in offsets[np.argsort(-abs(offsets - (self.grid.span - 1) / 2).sum(1))]:
            rows[tuple((self.positions + offset).T)] = np.arange(len(self))
        return rows

    def rasterised(self, values: np.ndarray, fill: float) -> np.ndarray:
        """A value for each tile -> an image with a pixel for each grid position."""
        padded = np.concatenate([values, np.full((1, *values.shape[1:]), fill, values.dtype)])
        return np.asarray(padded[self.raster])

    def row_at(self, x: float, y: float) -> int | None:
        position = self.grid.position_at(x, y)
        return None if position is None or self.raster[position] < 0 else int(self.raster[position])

    def overruling(self, rows: np.ndarray | slice, include: bool = True) -> Self:
        overruled = self.overruled.copy()
        overruled[rows] = include
        return replace(self, overruled=overruled & (self.faults != UNREADABLE))

    @cached_property
    def verdict(self) -> tuple[int, np.ndarray]:
        return self.about.calibration.verdict(self.probabilities, self.calls)

    @property
    def call(self) -> str:
        return call_name(self.verdict[0], self.classes)

    @property
    def tile_mm2(self) -> float:
        return self.grid.tile_width * self.about.scale.x * self.grid.tile_height * self.about.scale.y / 1e6

    def counts(self) -> dict[str, int]:
        calls = (*range(len(self.classes)), *NON_CLASSES)
        return {call_name(call, self.classes): int((self.calls == call).sum()) for call in calls}

    def leaning_counts(self) -> dict[str, int]:
        counts = np.bincount(self.leading[self.calls == UNCERTAIN], minlength=len(self.classes))
        return dict(zip(self.classes, counts.tolist(), strict=True))

    def fault_counts(self) -> dict[str, int]:
        counts = np.bincount(self.faults[self.calls == EXCLUDED], minlength=len(FAULTS))
        return {fault: int(count) for fault, count in zip(FAULTS, counts, strict=True) if count}

    def _answer(self, call: int, probabilities: np.ndarray) -> str:
        order = np.argsort(-probabilities)
        shares = ", ".join(f"{self.classes[n]} {probabilities[n]:.0%}" for n in order)
        lead = self.classes[order[0]]
        return f"{lead} ({shares})" if call >= 0 else f"Uncertain, leaning to {lead} ({shares})"

    def describe_tile(self, row: int) -> str:
        if self.calls[row] == EXCLUDED:
            return f"Excluded: {FAULTS[self.faults[row]]}"
        if self.calls[row] == UNFAMILIAR:
            return "Unfamiliar: unlike the training tissue"
        return self._answer(self.calls[row], self.probabilities[row])

    @property
    def headline(self) -> str:
        call, probabilities = self.verdict
        if call == EXCLUDED:
            text = "No subtype: every tile was excluded for its quality."
        elif call == UNFAMILIAR:
            text = (
                "Unfamiliar: most of this tissue is unlike what the model was trained on, so it names "
                "no subtype. Teach it your own cases in Retrain."
            )
        else:
            text = f"{self._answer(call, probabilities)}."
        return text if self.about.complete else f"Part of the slide only. {text}"
