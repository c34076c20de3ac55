"""Fit a `Calibration` on what a model made of cases that it had not met."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from napari_lymphoma.models.calibration import (
    UNCERTAIN,
    UNFAMILIAR,
    Calibration,
    Level,
    rows_by_unit,
    temperature_scaled,
)
from napari_lymphoma.models.mlp import softmax
from napari_lymphoma.models.naming import Evidence, naming_thresholds
from napari_lymphoma.models.pooling import Pool, logits_of
from napari_lymphoma.models.verdict import SlideTiles, judge_case, pool_slide

ENOUGH_TILES = 100
"""More than this make a slide's mean no steadier."""


class HeldOut(NamedTuple):
    """A row for each tile of an unseen case that analysis would not have excluded."""

    raw: np.ndarray
    labels: np.ndarray
    cases: np.ndarray
    slides: np.ndarray
    is_familiar: np.ndarray
    is_fat: np.ndarray
    is_whole: np.ndarray
    """Most of the tissue on its slide has a label, so the slide's labelled tiles can stand for it."""
    sites: np.ndarray | None = None
    """Given only if whole sites were held out."""
    areas: np.ndarray | None = None
    """How many tiles each stands for, if they are a sample."""
    logits: np.ndarray | None = None
    attention: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "HeldOut":
        return HeldOut._make(None if column is None else column[rows] for column in self)


class Leanings(NamedTuple):
    """A row for each held-out tile, slide or case that got an answer."""

    probabilities: np.ndarray
    truth: np.ndarray
    cases: np.ndarray
    is_whole: np.ndarray
    could_be_named: np.ndarray
    sites: np.ndarray | None

    def take(self, rows: np.ndarray) -> "Leanings":
        return Leanings._make(None if column is None else column[rows] for column in self)

    def naming(self, level: Level, nameable: list[int]) -> Level:
        own = self.take(self.could_be_named)
        thresholds = naming_thresholds(own.probabilities, own.truth, own.cases, nameable, own.sites)
        return level.model_copy(update={"thresholds": thresholds})

    def evidence(self) -> Evidence | None:
        return Evidence.count(self.probabilities, self.truth, self.cases, self.is_whole, self.sites)


Columns = TypeVar("Columns", HeldOut, Leanings)


def joined(parts: Sequence[Columns]) -> Columns:
    columns: list[Any] = [
        None if each[0] is None else np.concatenate(each) for each in zip(*parts, strict=True)
    ]
    return type(parts[0])(*columns)


class Tempered(NamedTuple):
    """A calibration that has its temperatures and names nothing yet, and the answers that it gives."""

    calibration: Calibration
    tiles: Leanings
    slides: Leanings
    cases: Leanings

    def of_cases(self, cases: np.ndarray) -> list[Leanings]:
        return [level.take(np.isin(level.cases, cases)) for level in (self.tiles, self.slides, self.cases)]

    def naming(self, nameable: list[int]) -> Calibration:
        plain = self.calibration
        return plain.model_copy(
            update={
                "tile": self.tiles.naming(plain.tile, nameable),
                "slide": self.slides.naming(plain.slide, nameable),
                "case": plain.case and self.cases.naming(plain.case, nameable),
                "evidence": self.slides.evidence(),
                "case_evidence": self.cases.evidence(),
            }
        )


def fit_inverse_temperature(logits: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> float:
    """Temperature scaling, with each case counted once however many tiles it has."""
    from scipy.optimize import minimize_scalar

    if not len(labels):
        return 1.0
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    # A few cases that were all right do not justify certainty.
    doubt = 0.5 / (len(sizes) + 1)
    classes = logits.shape[1]
    targets = (1 - doubt) * np.eye(classes)[labels] + doubt / classes

    def loss(log_inverse: float) -> float:
        losses = -(targets * np.log(softmax(np.exp(log_inverse) * logits) + 1e-12)).sum(1)
        return float(np.average(losses, weights=1 / sizes[groups]))

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 2), method="bounded").x))


class _Unit(NamedTuple):
    """A held-out slide or case."""

    pools: list[Pool]
    truth: int
    first_row: int


def _slides(held: HeldOut, probabilities: np.ndarray) -> list[_Unit]:
    """Each is pooled as a new one will be: its labels play no part."""
    calls, no = np.where(held.is_familiar, UNCERTAIN, UNFAMILIAR), np.zeros(len(probabilities), bool)
    areas = np.ones(len(calls)) if held.areas is None else held.areas
    tiles = SlideTiles(probabilities, calls, held.is_fat, no, areas, None, held.logits, held.attention)
    units = []
    for rows in rows_by_unit(held.slides):
        if not isinstance(found := pool_slide(tiles.take(rows)), int):
            commonest = np.bincount(held.labels[rows][~held.is_fat[rows]]).argmax()
            units.append(_Unit([found[0]], int(commonest), rows[0]))
    return units


def _cases(held: HeldOut, slides: list[_Unit]) -> list[_Unit]:
    """A patient who has had two diagnoses is two of these."""
    cases: dict[tuple[int, int], _Unit] = {}
    for slide in slides:
        key = held.cases[slide.first_row], slide.truth
        cases.setdefault(key, slide._replace(pools=[])).pools.extend(slide.pools)
    return list(cases.values())


def _level(held: HeldOut, units: list[_Unit]) -> Level:
    logits = np.array([Pool.joined(unit.pools).logits for unit in units])
    truth, cases = np.array([unit.truth for unit in units]), held.cases[[unit.first_row for unit in units]]
    return Level(inverse_temperature=fit_inverse_temperature(logits, truth, cases))


def _leanings(held: HeldOut, units: list[_Unit], calibration: Calibration) -> Leanings:
    verdicts = [judge_case(calibration, unit.pools) for unit in units]
    first = held.take(np.array([unit.first_row for unit in units], int))
    probabilities = np.reshape(np.array([each.probabilities for each in verdicts]), (-1, held.raw.shape[1]))
    truth, is_mixed = (
        np.array([unit.truth for unit in units], int),
        np.array([v.is_mixed for v in verdicts], bool),
    )
    return Leanings(
        probabilities, truth, first.cases, first.is_whole, first.is_whole & ~is_mixed, first.sites
    )


def temper(held: HeldOut, tile: Level | None = None) -> Tempered:
    """`tile` is the tiles' temperature, if that is already settled."""
    known = held.take(held.is_familiar)
    tile = tile or Level(
        inverse_temperature=fit_inverse_temperature(logits_of(known.raw), known.labels, known.cases)
    )
    probabilities = temperature_scaled(held.raw, tile.inverse_temperature)
    slides = _slides(held, probabilities)
    cases = _cases(held, slides)
    calibration = Calibration(
        tile=tile,
        slide=_level(held, slides),
        case=_level(held, cases),
        usual_tiles=min(ENOUGH_TILES, np.mean([slide.pools[0].area for slide in slides] or [1])),
    )
    every = np.ones(len(known.raw), bool)
    tiles = Leanings(probabilities[held.is_familiar], known.labels, known.cases, every, every, known.sites)
    return Tempered(
        calibration, tiles, _leanings(held, slides, calibration), _leanings(held, cases, calibration)
    )
