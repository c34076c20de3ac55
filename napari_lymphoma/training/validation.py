"""Cross-validate inside the training data, and fit the head on what that shows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from napari_lymphoma.base.progress import Progress, Step
from napari_lymphoma.models.calibration import FEWEST_CASES, Calibration, pooled, resampled_share
from napari_lymphoma.models.card import Score
from napari_lymphoma.models.ensemble import Ensemble
from napari_lymphoma.models.familiarity import Territory
from napari_lymphoma.models.memory import Rows
from napari_lymphoma.models.model import Head
from napari_lymphoma.models.recipe import Recipe
from napari_lymphoma.training.splits import Folds
from napari_lymphoma.training.stacking import Stacker
from napari_lymphoma.training.vectors import Encoded


@dataclass(frozen=True, eq=False)
class Fitted:
    head: Head
    encoded: Encoded
    held_out: np.ndarray
    """Each row's uncalibrated probabilities from a model that did not see it; NaN if it has none."""
    nameable: list[int]
    rehearsal: tuple[Ensemble, np.ndarray, np.ndarray] | None
    """One fold's ensemble, with its training and its held-out vectors."""


def _nameable(rows: Rows, class_count: int) -> list[int]:
    """Classes with enough cases beside another class from the same round of training.

    A class that is alone in its round could be recognised by its scanner.
    """
    found: set[int] = set()
    for cohort in np.unique(rows.cohort):
        counts = rows.take(rows.cohort == cohort).case_counts(class_count)
        enough = np.flatnonzero(counts >= FEWEST_CASES).tolist()
        if len(enough) >= 2:
            found.update(enough)
        elif cohort == rows.cohort.max():
            return []
    return sorted(found)


def _staged(progress: Progress, step: Step) -> Progress:
    """The classifiers report only so that they can be cancelled."""
    return lambda inner: progress(inner if inner.stage else step)


def _territories(
    rows: Rows, vectors: np.ndarray, distances: np.ndarray | None = None
) -> dict[int, Territory]:
    found = {}
    for cohort in np.unique(rows.cohort).tolist():
        own = rows.cohort == cohort
        held_out = None if distances is None else distances[own & ~np.isnan(distances)]
        found[cohort] = Territory.fit(vectors[own], rows.label[own], held_out)
    return found


def fit_head(
    recipe: Recipe,
    rows: Rows,
    folds: Folds,
    encode: Encoded | Callable[[np.ndarray], Encoded],
    class_count: int,
    testable: np.ndarray,
    progress: Progress,
) -> Fitted:
    """`encode` is every row's vectors, or gives them after learning from the rows that it is passed.

    `testable` is false for rows that a kept encoder has already learned from.
    """
    stackers: dict[Encoded, Stacker] = {}

    def fit(held: frozenset[int], done: int) -> tuple[Encoded, Ensemble]:
        encoded = encode if isinstance(encode, Encoded) else encode(folds.training(held))
        if encoded not in stackers:
            stackers.clear()
            stackers[encoded] = Stacker(recipe, rows, folds, encoded.vectors, encoded.widths, class_count)
        step = Step("Fitting classifiers", done, len(list(folds)) + 1)
        return encoded, stackers[encoded].fit(held, _staged(progress, step))

    held_out = np.full((len(rows), class_count), np.nan)
    distances, rehearsal = np.full(len(rows), np.nan), None
    for done, fold in enumerate(folds):
        training, test = folds.training(frozenset([fold])), folds.members(fold)
        taught = np.unique(rows.label[training])
        test = test[(rows.copy[test] == 0) & np.isin(rows.label[test], taught)]
        if len(taught) < 2 or not len(test):
            continue
        encoded, ensemble = fit(frozenset([fold]), done)
        held_out[test] = ensemble.predict_proba(encoded.vectors[test])
        for cohort, territory in _territories(rows.take(training), encoded.vectors[training]).items():
            own = test[rows.cohort[test] == cohort]
            distances[own] = territory.distance(encoded.vectors[own])
        rehearsal = rehearsal or (ensemble, encoded.vectors[training], encoded.vectors[test])
    held_out[~testable] = np.nan

    encoded, ensemble = fit(frozenset(), len(list(folds)))
    newest = rows.cohort == rows.cohort.max()
    usable = ~np.isnan(held_out[:, 0])
    unseen_cases = usable & rows.has_case & (folds.by_case | ~newest)
    # Regions of a case that the model has met would make it too sure, so they are the last resort.
    usable = unseen_cases if unseen_cases.any() else usable
    calibration, nameable = Calibration(), []
    if usable.any():
        seen = rows.take(usable)
        if folds.by_case and (usable & newest).any():
            nameable = _nameable(seen, class_count)
        calibration = Calibration.fit(held_out[usable], seen.label, seen.group, seen.unit, nameable)
    territories = tuple(_territories(rows, encoded.vectors, distances).values())
    return Fitted(Head(ensemble, calibration, territories), encoded, held_out, nameable, rehearsal)


def score(
    probabilities: np.ndarray, rows: Rows, folds: Folds, chosen: np.ndarray, by_image: bool
) -> Score | None:
    """The accuracy of the `chosen` rows that have held-out probabilities."""
    chosen = chosen & ~np.isnan(probabilities[:, 0]) & (rows.has_case | (not folds.by_case))
    if not chosen.any():
        return None
    seen, count = rows.take(chosen), probabilities.shape[1]
    groups = seen.group if folds.by_case else folds.fold[chosen] * count + seen.label
    by_image = by_image and len(np.unique(seen.unit)) >= len(np.unique(groups))
    means, first = pooled(probabilities[chosen], seen.unit if by_image else np.arange(len(seen)))
    truth, leading = seen.label[first], means.argmax(1)
    confusion = np.bincount(truth * count + leading, minlength=count**2).reshape(count, count)
    low, high = np.quantile(resampled_share(truth == leading, groups[first]), [0.025, 0.975])
    if low == 1:  # Resampling sees no doubt in a perfect score; the exact binomial bound does.
        low = 0.025 ** (1 / len(np.unique(groups)))
    return Score(
        split="case" if folds.by_case else "region",
        unit="image" if by_image else "tile",
        accuracy=float((truth == leading).mean()),
        interval=(low, high),
        groups=len(np.unique(groups)),
        confusion=confusion.tolist(),
    )
