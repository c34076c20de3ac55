"""The result of analysing a slide."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from napari_lymphoma.analysis.tiles.disagreement import coherent_regions
from napari_lymphoma.analysis.tiles.findings import (
    GUESS_LABEL,
    MET,
    Findings,
    Region,
    leaning_text,
    place_name,
)
from napari_lymphoma.base.schema import Record
from napari_lymphoma.features.quality import FAULTS
from napari_lymphoma.models.calibration import (
    DISAGREEING,
    EXCLUDED,
    NON_CLASSES,
    UNCERTAIN,
    UNFAMILIAR,
    Calibration,
    Verdict,
    call_name,
    rows_by_unit,
)
from napari_lymphoma.models.card import Card
from napari_lymphoma.slides.grid import Grid
from napari_lymphoma.slides.scale import Scale
from napari_lymphoma.slides.source import Box

UNREADABLE = FAULTS.index("unreadable")
# Regions that disagree make a slide mixed once they are this share of the area that was judged.
MIXING_REGIONS = 0.05
EDGE_WEIGHT = 0.1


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
    is_met: bool = False
    """The model was taught on this image, or on a copy of it."""
    notes: tuple[str, ...] = ()
    """What the reader had to say of the file, such as a scene that it left out."""
    guesses: bool = False
    """The user has asked to see what the model would say of unfamiliar tissue."""


@dataclass(frozen=True, eq=False)
class TileMap:
    """One row for each analysed tile, in reading order. Glass has none."""

    about: Provenance
    positions: np.ndarray
    probabilities: np.ndarray
    model_calls: np.ndarray
    votes: np.ndarray
    embedding: np.ndarray
    is_inherited: np.ndarray
    """Familiar from an earlier round of training only."""
    is_fat: np.ndarray
    """Fat casts no vote on the slide's answer."""
    is_edge: np.ndarray
    """Partly glass."""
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
    def is_judged(self) -> np.ndarray:
        """Tiles that the model has something to say about."""
        return np.asarray(self.calls >= UNCERTAIN)

    @cached_property
    def is_guessed(self) -> np.ndarray:
        """Unfamiliar tiles whose leading class is shown all the same."""
        return np.asarray((self.calls == UNFAMILIAR) & ~self.is_fat & self.about.guesses)

    @cached_property
    def mm2(self) -> np.ndarray:
        """Each tile's area. Those in the strips at the right and bottom are smaller."""
        return np.asarray(self.boxes[:, 2:].prod(1) * self.about.scale.x * self.about.scale.y / 1e6)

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

    def with_guesses(self, shown: bool = True) -> Self:
        """The same result, coloured and exported with or without its guesses on unfamiliar tissue."""
        if shown == self.about.guesses:
            return self
        return replace(self, about=self.about.model_copy(update={"guesses": shown}))

    def _regions(self, lead: int, voting: np.ndarray) -> list[Region]:
        found, whole = [], _bounding(self.boxes)
        for label in set(range(len(self.classes))) - {lead}:
            disagrees = self.rasterised(voting & (self.probabilities[:, label] >= DISAGREEING), False)
            numbers = coherent_regions(disagrees, int(voting.sum()))[tuple(self.positions.T)]
            inside = np.flatnonzero(numbers)
            for rows in (inside[own] for own in rows_by_unit(numbers[inside])):
                box = _bounding(self.boxes[rows])
                found.append(Region(label, float(self.mm2[rows].sum()), box, place_name(box, whole)))
        return sorted(found, key=lambda region: -region.mm2)

    def _shares(self) -> dict[str, float]:
        kinds = np.where(self.is_judged, self.leading, self.calls)[~self.is_fat]
        areas = self.mm2[~self.is_fat]
        return {
            call_name(kind, self.classes): float(areas[kinds == kind].sum() / (areas.sum() or 1))
            for kind in (*range(len(self.classes)), UNFAMILIAR, EXCLUDED)
        }

    @cached_property
    def findings(self) -> Findings:
        calibration, tissue, voting = self.about.calibration, ~self.is_fat, self.is_judged & ~self.is_fat
        areas = self.boxes[:, 2:].prod(1) / (self.grid.tile_width * self.grid.tile_height)
        # Glass makes a tile unfamiliar, which says next to nothing about the tissue of a thin biopsy.
        areas[self.is_edge & (self.calls == UNFAMILIAR)] *= EDGE_WEIGHT
        verdict = calibration.verdict(self.probabilities[tissue], self.calls[tissue], areas[tissue])
        regions = []
        if verdict.probabilities is not None and self.grid.span == 1:  # Cells in a smear form no regions.
            regions = self._regions(int(verdict.probabilities.argmax()), voting)
        if regions and sum(region.mm2 for region in regions) >= MIXING_REGIONS * self.mm2[voting].sum():
            verdict = Verdict(UNCERTAIN, verdict.probabilities, is_mixed=True)
        evidence = calibration.evidence
        if verdict.probabilities is not None and self.is_inherited[voting].mean() > 0.5:
            # The thresholds and the evidence are from the newest cases, which this tissue is unlike.
            verdict, evidence = verdict._replace(call=UNCERTAIN), None
        return Findings(self.about.card, evidence, verdict, self._shares(), tuple(regions))

    @property
    def call(self) -> str:
        return call_name(self.findings.verdict.call, self.classes)

    def _each_call(self) -> dict[str, np.ndarray]:
        calls = (*range(len(self.classes)), *NON_CLASSES)
        return {call_name(call, self.classes): self.calls == call for call in calls}

    def counts(self) -> dict[str, int]:
        return {name: int(tiles.sum()) for name, tiles in self._each_call().items()}

    def areas(self) -> dict[str, float]:
        """In mm², by call."""
        return {name: float(self.mm2[tiles].sum()) for name, tiles in self._each_call().items()}

    def leaning_areas(self) -> dict[str, float]:
        areas = np.bincount(self.leading, self.mm2 * (self.calls == UNCERTAIN), len(self.classes))
        return dict(zip(self.classes, areas.tolist(), strict=True))

    def fault_counts(self) -> dict[str, int]:
        counts = np.bincount(self.faults[self.calls == EXCLUDED], minlength=len(FAULTS))
        return {fault: int(count) for fault, count in zip(FAULTS, counts, strict=True) if count}

    def describe_tile(self, row: int) -> str:
        if self.calls[row] == EXCLUDED:
            return f"Excluded: {FAULTS[self.faults[row]]}"
        if self.is_guessed[row]:
            return f"Unfamiliar: a mere guess is {self.classes[self.leading[row]]}"
        if self.calls[row] == UNFAMILIAR:
            return "Fat: it casts no vote" if self.is_fat[row] else "Unfamiliar: unlike the training tissue"
        return leaning_text(self.calls[row], self.probabilities[row], self.classes)

    @property
    def answer(self) -> str:
        """The result in one sentence."""
        return "Part of the slide only. " * (not self.about.complete) + self.findings.answer

    @property
    def details(self) -> list[str]:
        met = [MET] * bool(self.about.is_met and self.is_judged.any())
        return [*self.findings.details, *met, *self.about.notes] + [GUESS_LABEL] * bool(self.is_guessed.any())

    @property
    def headline(self) -> str:
        """The answer with its evidence, its cautions and the share of each class."""
        return " ".join([self.answer, *self.details])

    @property
    def cautions(self) -> list[str]:
        """What must be said on any picture or map of the result."""
        return list(filter(None, [self.about.card.caution, GUESS_LABEL * bool(self.is_guessed.any())]))


def _bounding(boxes: np.ndarray) -> Box:
    start, end = boxes[:, :2].min(0), (boxes[:, :2] + boxes[:, 2:]).max(0)
    return Box(*start.tolist(), *(end - start).tolist())
