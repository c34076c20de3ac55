"""Cross-validate inside the training data, and fit the head on what that shows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_lymphoma.base.progress import Progress, Step
from napari_lymphoma.models.calibration import Calibration, Level, commonest_labels, pooled
from napari_lymphoma.models.card import Score
from napari_lymphoma.models.ensemble import Ensemble
from napari_lymphoma.models.familiarity import TrainingDistribution
from napari_lymphoma.models.intervals import share_interval
from napari_lymphoma.models.memory import Rows
from napari_lymphoma.models.model import Head
from napari_lymphoma.models.pooling import logits_of
from napari_lymphoma.models.recipe import Recipe
from napari_lymphoma.training.calibrating import HeldOut, fit_inverse_temperature, temper
from napari_lymphoma.training.explaining import FirstFold
from napari_lymphoma.training.fitting_threads import side_by_side
from napari_lymphoma.training.splits import Folds
from napari_lymphoma.training.stacking import Stacker
from napari_lymphoma.training.vectors import Encoded

FEWEST_CASES = 5
FITTING = "Fitting classifiers"
Encode = Encoded | Callable[[np.ndarray], Encoded]


class Eligibility(NamedTuple):
    """What each row is good for when it is held out."""

    is_fair: np.ndarray
    """False if analysis would exclude it, or a kept encoder has already learned from its case."""
    is_whole: np.ndarray
    """Most of the tissue on its slide has a label."""


@dataclass(frozen=True, eq=False)
class Fitted:
    head: Head
    encoded: Encoded
    held_out: np.ndarray
    """Each row's uncalibrated probabilities from a model that did not see it; NaN if it has none."""
    first_fold: FirstFold | None
    distances: np.ndarray
    """How far each row was from the training tiles when it was held out."""


def nameable(raw: np.ndarray, rows: Rows) -> list[int]:
    """The classes that may try for a threshold, given the held-out rows of the newest round.

    There are none unless the model beats chance, and on cases of two classes: a class that is alone
    in its round could be recognised by its scanner.
    """
    enough = np.flatnonzero(rows.case_counts(raw.shape[1]) >= FEWEST_CASES).tolist()
    beats_chance = make_score(raw, rows.label, rows.group, "case", "tile").beats_chance
    return enough if len(enough) >= 2 and beats_chance else []


def _calibrate(
    raw: np.ndarray, rows: Rows, by_case: bool, is_familiar: np.ndarray, is_whole: np.ndarray
) -> Calibration:
    """On the newest round alone: how the model does in another laboratory says nothing about this one."""
    usable = rows.is_newest & ~np.isnan(raw[:, 0]) & (rows.has_case | (not by_case))
    if not usable.any():
        return Calibration()
    seen, raw = rows.take(usable), raw[usable]
    if not by_case or len(np.unique(seen.label)) < 2:
        # Regions of a case that it has met, or cases of one class, cannot earn it more confidence.
        inverse_temperature = fit_inverse_temperature(logits_of(raw), seen.label, seen.group)
        return Calibration(tile=Level(inverse_temperature=inverse_temperature).no_surer())
    held = HeldOut(
        raw, seen.label, seen.group, seen.source, is_familiar[usable], seen.is_fat, is_whole[usable]
    )
    return temper(held).naming(nameable(raw, seen))


def _staged(progress: Progress, step: Step) -> Progress:
    """The classifiers report only so that they can be cancelled."""
    return lambda inner: progress(inner if inner.stage else step)


def _distributions(
    rows: Rows, vectors: np.ndarray, distances: np.ndarray | None = None
) -> dict[int, TrainingDistribution]:
    found = {}
    for training_round in np.unique(rows.training_round).tolist():
        own = rows.training_round == training_round
        held_out = None if distances is None else distances[own & ~np.isnan(distances)]
        found[training_round] = TrainingDistribution.fit(vectors[own], rows.label[own], held_out)
    return found


def _fits(
    recipe: Recipe,
    rows: Rows,
    folds: Folds,
    encode: Encode,
    class_count: int,
    held_out: list[frozenset[int]],
    progress: Progress,
) -> Iterator[tuple[Encoded, Ensemble]]:
    """Without each of these sets of folds, in order."""
    if isinstance(encode, Encoded):
        stacker = Stacker(recipe, rows, folds, encode.vectors, encode.widths, class_count)
        if recipe.combiner is None:  # With one, each fit uses votes from those before it.
            yield from ((encode, each) for each in side_by_side(stacker.fit, held_out, FITTING, progress))
            return
    for done, held in enumerate(held_out):
        encoded = encode if isinstance(encode, Encoded) else encode(folds.training(held))
        if encoded is not encode:
            stacker = Stacker(recipe, rows, folds, encoded.vectors, encoded.widths, class_count)
        yield encoded, stacker.fit(held, _staged(progress, Step(FITTING, done, len(held_out))))


def fit_head(
    recipe: Recipe,
    rows: Rows,
    folds: Folds,
    encode: Encode,
    class_count: int,
    eligibility: Eligibility,
    progress: Progress,
) -> Fitted:
    """`encode` is every row's vectors, or gives them after learning from the rows that it is passed."""
    tests = {fold: test[rows.copy[test] == 0] for fold in folds for test in [folds.members(fold)]}
    usable = [
        fold for fold, test in tests.items()
        if len(test) and len(np.unique(rows.label[folds.training(frozenset([fold]))])) > 1
    ]  # fmt: skip
    fits = _fits(
        recipe, rows, folds, encode, class_count, [*(frozenset([f]) for f in usable), frozenset()], progress
    )
    held_out = np.full((len(rows), class_count), np.nan)
    distances = np.full(len(rows), np.nan)
    is_taught = np.zeros(len(rows), bool)  # Its class was in the training rows when it was held out.
    first_fold = None
    for fold, (encoded, ensemble) in zip(usable, fits, strict=False):
        training, test = folds.training(frozenset([fold])), tests[fold]
        held_out[test] = ensemble.predict_proba(encoded.vectors[test])
        others = folds.apart_from(frozenset([fold]))
        is_taught[test] = np.isin(rows.label[test], rows.label[training])
        known = test[np.isin(rows.label[test], rows.label[others])]
        for training_round, distribution in _distributions(
            rows.take(others), encoded.vectors[others]
        ).items():
            own = known[rows.training_round[known] == training_round]
            distances[own] = distribution.distance(encoded.vectors[own])
        first_fold = first_fold or FirstFold(ensemble, encoded.vectors[training], encoded.vectors[test])
    held_out[~eligibility.is_fair] = np.nan

    encoded, ensemble = next(fits)
    distributions = tuple(_distributions(rows, encoded.vectors, distances).values())
    # A case whose class its fold lacked is kept here, since it shows how a leaning can be wrong.
    is_familiar = ~(distances > distributions[-1].limit)
    counted = np.where((is_taught | folds.by_case)[:, None], held_out, np.nan)
    calibration = _calibrate(counted, rows, folds.by_case, is_familiar, eligibility.is_whole)
    held_out[~is_taught] = np.nan
    return Fitted(Head(ensemble, calibration, distributions), encoded, held_out, first_fold, distances)


def make_score(
    probabilities: np.ndarray, truth: np.ndarray, groups: np.ndarray, split: str, unit: str
) -> Score:
    leading, count = probabilities.argmax(1), probabilities.shape[1]
    return Score(
        split=split,
        unit=unit,
        accuracy=float((truth == leading).mean()),
        interval=share_interval(truth == leading, groups),
        groups=len(np.unique(groups)),
        confusion=np.bincount(truth * count + leading, minlength=count**2).reshape(count, count).tolist(),
    )


def score(
    probabilities: np.ndarray, rows: Rows, folds: Folds, chosen: np.ndarray, by_image: bool
) -> Score | None:
    """The accuracy of the `chosen` rows that have held-out probabilities."""
    chosen = chosen & ~np.isnan(probabilities[:, 0]) & (rows.has_case | (not folds.by_case))
    if not chosen.any():
        return None
    seen, count = rows.take(chosen), probabilities.shape[1]
    groups = seen.group if folds.by_case else folds.fold[chosen] * count + seen.label
    by_image = by_image and len(np.unique(seen.source)) >= len(np.unique(groups))
    units = seen.source if by_image else np.arange(len(seen))
    means, first = pooled(probabilities[chosen], units)
    split = "case" if folds.by_case else "region"
    unit = "image" if by_image else "tile"
    return make_score(means, commonest_labels(seen.label, units), groups[first], split, unit)
