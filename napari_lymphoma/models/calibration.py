"""Honest probabilities for tiles and slides, fitted on held-out cases."""

from typing import NamedTuple, Self

import numpy as np
from pydantic import AliasChoices, Field, PositiveFloat, model_serializer

from napari_lymphoma.base.schema import Record
from napari_lymphoma.models.mlp import softmax
from napari_lymphoma.models.naming import Evidence, naming_thresholds

UNCERTAIN, UNFAMILIAR, EXCLUDED = -1, -2, -3
NON_CLASSES = {UNCERTAIN: "uncertain", UNFAMILIAR: "unfamiliar", EXCLUDED: "excluded"}
FLOOR = 1e-3
# A tile disagrees with its slide when it gives another class this probability.
DISAGREEING = 0.6
MIXED_SHARE = 0.25


def call_name(call: int, classes: tuple[str, ...]) -> str:
    return NON_CLASSES[call] if call < 0 else classes[call]


def temperature_scaled(probabilities: np.ndarray, inverse_temperature: float) -> np.ndarray:
    """Surer probabilities for an inverse temperature above 1, and flatter ones for one below."""
    return softmax(inverse_temperature * np.log(probabilities + FLOOR))


def pooled(probabilities: np.ndarray, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean over each unit's rows, and the first row of each unit."""
    _, first, units, sizes = np.unique(units, return_index=True, return_inverse=True, return_counts=True)
    sums = np.zeros((len(first), probabilities.shape[1]))
    np.add.at(sums, units, probabilities)
    return sums / sizes[:, None], first


def commonest_labels(labels: np.ndarray, units: np.ndarray) -> np.ndarray:
    """The truth about a slide or a case: the label that most of its tiles have."""
    one_hot = np.eye(labels.max() + 1)[labels]
    shares, _ = pooled(one_hot, units)
    return np.asarray(shares.argmax(1))


def rows_by_unit(units: np.ndarray) -> list[np.ndarray]:
    """The row numbers of each slide, case or other unit, in the order of the units."""
    order = np.argsort(units, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(units[order])) + 1) if len(units) else []


def fit_inverse_temperature(probabilities: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> float:
    """Temperature scaling, with each case counted once however many tiles it has."""
    from scipy.optimize import minimize_scalar

    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    # A few cases that were all right do not justify certainty.
    doubt = 0.5 / (len(sizes) + 1)
    classes = probabilities.shape[1]
    targets = (1 - doubt) * np.eye(classes)[labels] + doubt / classes

    def loss(log_inverse: float) -> float:
        scaled = temperature_scaled(probabilities, np.exp(log_inverse))
        losses = -(targets * np.log(scaled + 1e-12)).sum(1)
        return float(np.average(losses, weights=1 / sizes[groups]))

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 2), method="bounded").x))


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

    def take(self, rows: np.ndarray) -> "HeldOut":
        return HeldOut(*(column[rows] for column in self))


class Verdict(NamedTuple):
    """The answer for a slide."""

    call: int
    probabilities: np.ndarray | None
    """None if the model has nothing to say."""
    is_mixed: bool = False


class Level(Record):
    """The calibration of tiles, or of whole slides."""

    inverse_temperature: PositiveFloat = Field(
        default=1.0, validation_alias=AliasChoices("inverse_temperature", "power")
    )
    thresholds: dict[int, float] = {}
    """By class index. A class that is not here is never named."""

    @model_serializer
    def _as_stored(self) -> dict[str, object]:
        """Model and result files have the inverse temperature under the key `power`."""
        return {"power": self.inverse_temperature, "thresholds": self.thresholds}

    def calls(self, probabilities: np.ndarray) -> np.ndarray:
        needed = np.array([self.thresholds.get(n, np.inf) for n in range(probabilities.shape[-1])])
        leading = probabilities.argmax(-1)
        return np.where(probabilities.max(-1) >= needed[leading], leading, UNCERTAIN)


class Calibration(Record):
    tile: Level = Level()
    slide: Level = Level()
    usual_tiles: PositiveFloat = 1.0
    evidence: Evidence | None = None

    @classmethod
    def fit(cls, held: HeldOut, nameable: list[int]) -> Self:
        known = held.take(held.is_familiar)
        if not len(known.raw):
            return cls()
        inverse_temperature = fit_inverse_temperature(known.raw, known.labels, known.cases)
        scaled = temperature_scaled(known.raw, inverse_temperature)
        thresholds = naming_thresholds(scaled, known.labels, known.cases, nameable)
        tiles_only = cls(tile=Level(inverse_temperature=inverse_temperature, thresholds=thresholds))
        if known.is_fat.all():
            return tiles_only
        return tiles_only._with_slides(held.take(~held.is_fat), nameable)

    def _with_slides(self, held: HeldOut, nameable: list[int]) -> Self:
        """Each held-out slide is pooled as a new one will be: its labels play no part."""
        tiles = temperature_scaled(held.raw, self.tile.inverse_temperature)
        known = held.take(held.is_familiar)
        means, first = pooled(tiles[held.is_familiar], known.slides)
        slide_labels = commonest_labels(known.labels, known.slides)
        level = Level(inverse_temperature=fit_inverse_temperature(means, slide_labels, known.cases[first]))
        unnamed = self.model_copy(update={"slide": level, "usual_tiles": len(known.raw) / len(first)})

        calls = np.where(held.is_familiar, UNCERTAIN, UNFAMILIAR)
        slides = rows_by_unit(held.slides)
        verdicts = [unnamed.pool(tiles[rows], calls[rows]) for rows in slides]
        answered = [n for n, verdict in enumerate(verdicts) if verdict.probabilities is not None]
        if not answered:
            return unnamed
        probabilities = np.array([verdicts[n].probabilities for n in answered])
        is_mixed = np.array([verdicts[n].is_mixed for n in answered])
        truth = commonest_labels(held.labels, held.slides)[answered]
        first_tiles = held.take(np.array([slides[n][0] for n in answered]))
        cases, is_whole = first_tiles.cases, first_tiles.is_whole

        could_be_named = is_whole & ~is_mixed
        thresholds = naming_thresholds(
            probabilities[could_be_named], truth[could_be_named], cases[could_be_named], nameable
        )
        named = level.model_copy(update={"thresholds": thresholds})
        evidence = Evidence.count(probabilities, truth, cases, is_whole)
        return unnamed.model_copy(update={"slide": named, "evidence": evidence})

    def slide_probabilities(self, tiles: np.ndarray, areas: np.ndarray | None = None) -> np.ndarray:
        """The mean, never the product: one patient's tiles are not independent evidence."""
        areas = np.ones(len(tiles)) if areas is None else areas
        inverse_temperature = self.slide.inverse_temperature
        if inverse_temperature > 1:  # What pooling gains is not owed to an image of one or two tiles.
            share_of_usual_area = min(1, areas.sum() / self.usual_tiles)
            inverse_temperature = 1 + (inverse_temperature - 1) * share_of_usual_area
        return temperature_scaled(np.average(tiles, axis=0, weights=areas), inverse_temperature)

    def pool(self, tiles: np.ndarray, calls: np.ndarray, areas: np.ndarray | None = None) -> Verdict:
        """First step of `verdict.judge_slide`, on tiles other than fat. A whole tile's area is 1."""
        areas = np.ones(len(tiles)) if areas is None else areas
        usable = calls >= UNCERTAIN
        if areas[calls == UNFAMILIAR].sum() > areas[usable].sum():
            return Verdict(UNFAMILIAR, None)
        if not usable.any():
            return Verdict(EXCLUDED, None)
        tiles, areas = tiles[usable], areas[usable]
        probabilities = self.slide_probabilities(tiles, areas)
        disagreeing = (tiles.argmax(1) != probabilities.argmax()) & (tiles.max(1) >= DISAGREEING)
        if np.average(disagreeing, weights=areas) >= MIXED_SHARE:
            return Verdict(UNCERTAIN, probabilities, is_mixed=True)
        return Verdict(int(self.slide.calls(probabilities)), probabilities)
