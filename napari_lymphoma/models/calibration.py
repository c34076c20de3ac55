"""Honest probabilities, and when a class may be named: both fitted on held-out cases."""

from typing import Self

import numpy as np
from pydantic import PositiveFloat

from napari_lymphoma.base.schema import Record
from napari_lymphoma.models.mlp import softmax

UNCERTAIN, UNFAMILIAR, EXCLUDED = -1, -2, -3
NON_CLASSES = {UNCERTAIN: "uncertain", UNFAMILIAR: "unfamiliar", EXCLUDED: "excluded"}
REQUIRED_PRECISION = 0.85
FEWEST_CASES = 5
FLOOR = 1e-3


def call_name(call: int, classes: tuple[str, ...]) -> str:
    return NON_CLASSES[call] if call < 0 else classes[call]


def resample_groups(groups: np.ndarray, draws: int = 500) -> np.ndarray:
    """Draw x group: how often each group (case) is picked when they are drawn with replacement."""
    count = int(groups.max()) + 1
    return np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), draws)


def resampled_share(hits: np.ndarray, groups: np.ndarray) -> np.ndarray:
    groups = np.unique(groups, return_inverse=True)[1]
    picks = resample_groups(groups)
    return np.asarray(picks @ np.bincount(groups, hits) / (picks @ np.bincount(groups)))


def sharpened(probabilities: np.ndarray, power: float) -> np.ndarray:
    return softmax(power * np.log(probabilities + FLOOR))


def _fit_power(probabilities: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> float:
    """Temperature scaling, with each case counted once however many tiles it has."""
    from scipy.optimize import minimize_scalar

    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    # A few cases that were all right do not justify certainty.
    doubt, classes = 0.5 / (len(sizes) + 1), probabilities.shape[1]
    targets = (1 - doubt) * np.eye(classes)[labels] + doubt / classes

    def loss(log_power: float) -> float:
        losses = -(targets * np.log(sharpened(probabilities, np.exp(log_power)) + 1e-12)).sum(1)
        return float(np.average(losses, weights=1 / sizes[groups]))

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 2), method="bounded").x))


def _naming_threshold(confidence: np.ndarray, right: np.ndarray, groups: np.ndarray) -> float | None:
    """The lowest confidence above which 95% of resamples of the cases reach the precision."""
    if not len(confidence):
        return None
    for threshold in np.maximum(np.quantile(confidence, np.linspace(0, 0.8, 17)), 0.5):
        above = confidence >= threshold
        if len(np.unique(groups[above])) < FEWEST_CASES:
            return None
        if np.quantile(resampled_share(right[above], groups[above]), 0.05) >= REQUIRED_PRECISION:
            return float(threshold)
    return None


class Level(Record):
    """The calibration of tiles, or of whole slides."""

    power: PositiveFloat = 1.0
    thresholds: dict[int, float] = {}
    """By class index. A class that is not here is never named."""

    @classmethod
    def fit(cls, raw: np.ndarray, labels: np.ndarray, groups: np.ndarray, nameable: list[int]) -> Self:
        power = _fit_power(raw, labels, groups)
        probabilities = sharpened(raw, power)
        thresholds = {}
        for label in nameable:
            led = probabilities.argmax(1) == label
            found = _naming_threshold(probabilities[led, label], labels[led] == label, groups[led])
            if found is not None:
                thresholds[label] = found
        return cls(power=power, thresholds=thresholds)

    def calls(self, probabilities: np.ndarray) -> np.ndarray:
        needed = np.array([self.thresholds.get(n, np.inf) for n in range(probabilities.shape[-1])])
        leading = probabilities.argmax(-1)
        return np.where(probabilities.max(-1) >= needed[leading], leading, UNCERTAIN)


def pooled(probabilities: np.ndarray, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean over each unit's rows, and the first row of each unit."""
    _, first, units, sizes = np.unique(units, return_index=True, return_inverse=True, return_counts=True)
    sums = np.zeros((len(first), probabilities.shape[1]))
    np.add.at(sums, units, probabilities)
    return sums / sizes[:, None], first


class Calibration(Record):
    tile: Level = Level()
    slide: Level = Level()
    usual_tiles: PositiveFloat = 1.0

    @classmethod
    def fit(
        cls, raw: np.ndarray, labels: np.ndarray, groups: np.ndarray, units: np.ndarray, nameable: list[int]
    ) -> Self:
        tile = Level.fit(raw, labels, groups, nameable)
        means, first = pooled(sharpened(raw, tile.power), units)
        slide = Level.fit(means, labels[first], groups[first], nameable)
        return cls(tile=tile, slide=slide, usual_tiles=len(raw) / len(first))

    def slide_probabilities(self, tiles: np.ndarray) -> np.ndarray:
        """The mean, never the product: one patient's tiles are not independent evidence."""
        power = self.slide.power
        if power > 1:  # What pooling gains is not owed to an image of one or two tiles.
            power = 1 + (power - 1) * min(1, len(tiles) / self.usual_tiles)
        return sharpened(tiles.mean(0, dtype=np.float64), power)

    def verdict(self, tiles: np.ndarray, calls: np.ndarray) -> tuple[int, np.ndarray]:
        """A slide's call and probabilities. With no usable tile, all classes are equally likely."""
        usable = calls >= UNCERTAIN
        if not usable.any():
            call = UNFAMILIAR if (calls == UNFAMILIAR).any() else EXCLUDED
            return call, np.full(tiles.shape[1], 1 / tiles.shape[1])
        probabilities = self.slide_probabilities(tiles[usable])
        if (calls == UNFAMILIAR).sum() > usable.sum():
            return UNFAMILIAR, probabilities
        return int(self.slide.calls(probabilities)), probabilities
