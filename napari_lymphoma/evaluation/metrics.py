"""The figures of an evaluation, with intervals that count cases."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_lymphoma.base.text import counted, was_or_were
from napari_lymphoma.base.versions import versions
from napari_lymphoma.evaluation.comparisons import compare
from napari_lymphoma.evaluation.record import KEEP_CASES_WHOLE, SPLIT_TEXT, Evaluation
from napari_lymphoma.models.calibration import UNFAMILIAR, commonest_labels, pooled, rows_by_unit
from napari_lymphoma.models.card import NO_BETTER_THAN_CHANCE
from napari_lymphoma.models.intervals import (
    TAIL,
    case_weights,
    chance_accuracy,
    imagined_size,
    share_interval,
)
from napari_lymphoma.models.recipe import LEARNERS
from napari_lymphoma.training.tiles import spread_evenly

FORMAT_VERSION = 2
ENSEMBLE = "ensemble"
DRAWS = 400
BINS = 10
MOST_TILES = 20_000
"""Of an archive, to work out the figures by tile from."""
MOST_DISAGREEMENTS = 20


@dataclass(frozen=True, eq=False)
class Outcome:
    """Predictions at one level: tiles, images or cases."""

    labels: np.ndarray
    groups: np.ndarray
    probabilities: dict[str, np.ndarray]
    rows: np.ndarray
    """A tile of each, as a row of the evaluation."""


def outcomes(evaluation: Evaluation) -> dict[str, Outcome]:
    tested, archive = np.flatnonzero(evaluation.fold >= 0), evaluation.archive
    rows = evaluation.tiles.rows.take(tested)
    # What errs together, and so is resampled together.
    groups = evaluation.tiles.sites[tested] if evaluation.split == "site" else rows.group
    rivals = archive.rivals if archive else {}
    members = enumerate(evaluation.recipe.classifiers if evaluation.has_votes and not rivals else ())
    votes = {spec.name: evaluation.votes[tested, n] for n, spec in members}
    is_whole = evaluation.split in KEEP_CASES_WHOLE
    levels = {
        "tile": (np.arange(len(rows)), evaluation.probabilities),
        "image": (rows.source, evaluation.image_probabilities),
        "case": (
            evaluation.cases[tested],
            evaluation.case_probabilities if is_whole else evaluation.image_probabilities,
        ),
    }
    found = {}
    for level, (units, ensemble) in levels.items():
        if level == "case" and not rows.has_case.all():
            continue
        own = spread_evenly(rows.source, MOST_TILES) if level == "tile" and archive else np.arange(len(rows))
        means = {
            name: pooled(p[own], units[own])[0] for name, p in ({ENSEMBLE: ensemble[tested]} | votes).items()
        }
        numbers, first = np.unique(units[own], return_index=True)
        means |= {name: p[numbers] for name, p in rivals.items() if level == "case"}
        found[level] = Outcome(
            commonest_labels(rows.label[own], units[own]), groups[own][first], means, tested[own][first]
        )
    return found


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.asarray(top / np.maximum(bottom, 1e-12))


def _ranking(positive: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """AUC and average precision for each row of weights. Tied scores form one step."""
    order = np.argsort(-scores, kind="stable")
    steps = np.r_[np.flatnonzero(np.diff(scores[order])), len(order) - 1]
    ranked = weights[:, order]
    true_positives = (ranked * positive[order]).cumsum(1)[:, steps]
    false_positives = (ranked * ~positive[order]).cumsum(1)[:, steps]
    positives, negatives = true_positives[:, -1], false_positives[:, -1]
    new_true, new_false = np.diff(true_positives, prepend=0), np.diff(false_positives, prepend=0)

    area = (new_false * (true_positives - new_true / 2)).sum(1)  # Trapezoids under the ROC curve.
    auc = np.where(negatives > 0, _ratio(area, positives * negatives), 0.5)
    precision = _ratio(true_positives, true_positives + false_positives)
    return auc, _ratio((new_true * precision).sum(1), positives)


def _calibration_gaps(labels: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row of weights and each bin of confidence: accuracy less confidence, times the bin's share."""
    confidence, right = probabilities.max(1), probabilities.argmax(1) == labels
    bins = np.minimum(confidence * BINS, BINS - 1).astype(int)[:, None] == np.arange(BINS)
    return np.asarray(weights @ (bins * (right - confidence)[:, None]) / weights.sum(1, keepdims=True))


def weighted_metrics(
    labels: np.ndarray, probabilities: np.ndarray, weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Each metric for each row of weights, averaged over the classes that are present.

    One pass serves every resample; calling scikit-learn for each would take minutes.
    """
    classes = np.arange(probabilities.shape[1])
    truth, called = labels[:, None] == classes, probabilities.argmax(1)[:, None] == classes
    total = weights.sum(1, keepdims=True)
    hits, actual, named = weights @ (truth & called), weights @ truth, weights @ called
    auc, precision = np.stack([_ranking(truth[:, n], probabilities[:, n], weights) for n in classes], axis=2)
    by_class = {
        "balanced_accuracy": _ratio(hits, actual),
        "precision": _ratio(hits, named),
        "sensitivity": _ratio(hits, actual),
        "specificity": 1 - _ratio(named - hits, total - actual),
        "f1": _ratio(2 * hits, actual + named),
        "jaccard": _ratio(hits, actual + named - hits),
        "auc": auc,
        "average_precision": precision,
    }
    return {
        "accuracy": hits.sum(1) / total[:, 0],
        **{name: (values * (actual > 0)).sum(1) / (actual > 0).sum(1) for name, values in by_class.items()},
        "calibration_error": abs(_calibration_gaps(labels, probabilities, weights)).sum(1),
    }


def _resampled(
    measure: Callable[..., Any], outcome: Outcome, probabilities: np.ndarray, imagined_is_right: bool
) -> list[Any]:
    """The measure under random weights for the cases, with one imagined case; in batches, to save memory.

    That case is of the class with the fewest, where one more matters most to a mean over classes.
    """
    _, groups, sizes = np.unique(outcome.groups, return_inverse=True, return_counts=True)
    label_case_pairs = np.unique(np.c_[outcome.labels, groups], axis=0)
    present, cases = np.unique(label_case_pairs[:, 0], return_counts=True)
    by_rarity = [*present[np.argsort(cases, kind="stable")], (present[0] + 1) % probabilities.shape[1]]
    rarest, other = by_rarity[:2]
    # Beyond 0 and 1, so that it ranks first or last, even among answers that were certain.
    chosen = np.arange(probabilities.shape[1]) == (rarest if imagined_is_right else other)
    answer = np.where(chosen, 1 + 1e-9, -1e-9)
    labels, answers = np.append(outcome.labels, rarest), np.vstack([probabilities, answer])
    weights = case_weights(len(sizes), DRAWS)
    weights[:, -1] *= imagined_size(sizes)
    batches = np.array_split(weights, 1 + len(labels) // 10_000)
    return [measure(labels, answers, batch[:, np.append(groups, -1)]) for batch in batches]


def figures_with_intervals(outcome: Outcome, probabilities: np.ndarray) -> dict[str, Any]:
    labels, count = outcome.labels, probabilities.shape[1]
    once = np.ones((1, len(labels)))
    values = {name: float(found[0]) for name, found in weighted_metrics(labels, probabilities, once).items()}
    worse = _resampled(weighted_metrics, outcome, probabilities, imagined_is_right=False)
    better = _resampled(weighted_metrics, outcome, probabilities, imagined_is_right=True)
    intervals = {
        name: (
            np.quantile(np.concatenate([batch[name] for batch in worse]), TAIL),
            np.quantile(np.concatenate([batch[name] for batch in better]), 1 - TAIL),
        )
        for name in values
    }
    intervals["accuracy"] = share_interval(probabilities.argmax(1) == labels, outcome.groups)
    # Noise only ever adds to this error, so its own resamples would all lie above a truth of zero.
    # It cannot be further from the truth than the bins' gaps are from theirs.
    gaps = np.vstack(_resampled(_calibration_gaps, outcome, probabilities, False))
    reach = np.quantile(abs(gaps - _calibration_gaps(labels, probabilities, once)).sum(1), 1 - 2 * TAIL)
    error = values["calibration_error"]
    intervals["calibration_error"] = max(0, error - reach), min(1, error + reach)

    figures: dict[str, Any] = {
        name: {"value": value, "interval": [min(intervals[name][0], value), max(intervals[name][1], value)]}
        for name, value in values.items()
    }
    cells = np.bincount(labels * count + probabilities.argmax(1), minlength=count**2)
    return figures | {"confusion": cells.reshape(count, count).tolist()}


def _comparisons(evaluation: Evaluation, levels: dict[str, Outcome]) -> dict[str, Any] | None:
    """Of the ensemble and its members on tiles, or the learners on cases. With one fold, cases are pairs."""
    level = "case" if evaluation.archive and evaluation.archive.rivals else "tile"
    tiles = levels[level]
    if len(tiles.probabilities) < 2:
        return None
    folds = evaluation.fold[tiles.rows]
    by_fold = len(np.unique(folds)) > 1
    parts = rows_by_unit(folds if by_fold else tiles.groups)
    accuracy, precision = {}, {}
    for name, probabilities in tiles.probabilities.items():
        each = [weighted_metrics(tiles.labels[r], probabilities[r], np.ones((1, len(r)))) for r in parts]
        accuracy[name] = np.concatenate([found["accuracy"] for found in each])
        precision[name] = np.concatenate([found["average_precision"] for found in each])
    found = compare(accuracy, precision, by_fold)
    return found and found | {"level": level}


def _caution(evaluation: Evaluation, figures: dict[str, Any]) -> str:
    confusion = np.array(figures["confusion"])
    is_a_test = evaluation.split in KEEP_CASES_WHOLE and (confusion.sum(1) > 0).sum() > 1
    at_chance = figures["accuracy"]["interval"][0] <= chance_accuracy(confusion)
    return f"{NO_BETTER_THAN_CHANCE}." if is_a_test and at_chance else ""


def _notes(evaluation: Evaluation, images: Outcome) -> list[str]:
    notes, count = list(evaluation.tiles.notes), len(images.rows)
    if unfamiliar := int((evaluation.image_calls[images.rows] == UNFAMILIAR).sum()):
        notes.append(f"Unfamiliar, and so scored on a guess: {unfamiliar} of {counted(count, 'image')}.")
    if evaluation.excluded:
        excluded = f"{counted(evaluation.excluded, 'tile')} {was_or_were(evaluation.excluded)} excluded"
        notes.append(f"{excluded} for poor quality, as in an analysis.")
    if len(np.unique(evaluation.tiles.rows.label[evaluation.fold >= 0])) < 2:
        notes.append("Only one class was tested, so no figure but accuracy means anything.")
    return notes


def _answers(calls: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    return {
        "named": float((calls >= 0).mean()),
        "named_wrongly": float(((calls >= 0) & (calls != labels)).mean()),
        "unfamiliar": float((calls == UNFAMILIAR).mean()),
    }


def _disagreements(evaluation: Evaluation, cases: Outcome) -> list[dict[str, Any]]:
    """The cases whose diagnosis the held-out model believed least."""
    tiles, probabilities = evaluation.tiles, cases.probabilities[ENSEMBLE]
    belief = probabilities[np.arange(len(cases.labels)), cases.labels]
    wrong = np.flatnonzero(probabilities.argmax(1) != cases.labels)
    found = []
    for n in wrong[np.argsort(belief[wrong], kind="stable")][:MOST_DISAGREEMENTS]:
        slides = np.unique(tiles.sample[evaluation.cases == evaluation.cases[cases.rows[n]]])
        found.append(
            {
                "case": tiles.samples[slides[0]].case,
                "slides": [tiles.samples[slide].name for slide in slides],
                "diagnosis": tiles.classes[cases.labels[n]],
                "probability": float(belief[n]),
                "leaning": tiles.classes[probabilities[n].argmax()],
            }
        )
    return found


def _of_archive(evaluation: Evaluation) -> dict[str, Any] | None:
    if (archive := evaluation.archive) is None:
        return None
    return {
        "learners": Counter(LEARNERS[learner] for learner in archive.choices),
        "was_chosen": bool(archive.rivals),
        "learning_curve": [point.model_dump() for point in archive.curve],
        "confounds": [
            each.model_dump() | {"found": each.is_found, "text": str(each)} for each in archive.confounds
        ],
    }


def summarise(evaluation: Evaluation) -> dict[str, Any]:
    """The content of metrics.json."""
    levels = outcomes(evaluation)
    tiles, images = levels["tile"], levels["image"]
    figures = {
        level: {name: figures_with_intervals(outcome, p) for name, p in outcome.probabilities.items()}
        for level, outcome in levels.items()
    }
    # The level of a model's card, so that the two agree.
    by_case = levels.get("case") if evaluation.split in KEEP_CASES_WHOLE else None
    unit = "tile" if evaluation.tiles.is_annotated else "case" if evaluation.archive and by_case else "image"
    headline = figures[unit][ENSEMBLE]
    resampled = (
        "cases" if "case" in levels else "images" if evaluation.archive else "runs of neighbouring files"
    )
    return {
        "format_version": FORMAT_VERSION,
        "warnings": evaluation.warnings,
        "caution": _caution(evaluation, headline),
        "chance": chance_accuracy(np.array(headline["confusion"])),
        "split": evaluation.split,
        "split_description": SPLIT_TEXT[evaluation.split],
        "subject": evaluation.subject,
        "classes": list(evaluation.tiles.classes),
        "folds": len(np.unique(evaluation.fold[tiles.rows])),
        "counts": {level: len(outcome.labels) for level, outcome in levels.items()},
        "intervals": f"95%, from resampling {'sites' if evaluation.split == 'site' else resampled}",
        "excluded_tiles": evaluation.excluded,
        "levels": figures,
        "answers": {
            "tile": _answers(evaluation.calls[tiles.rows], tiles.labels),
            "image": _answers(evaluation.image_calls[images.rows], images.labels),
            **({"case": _answers(evaluation.case_calls[by_case.rows], by_case.labels)} if by_case else {}),
        },
        "disagreements": _disagreements(evaluation, by_case) if by_case else [],
        "archive": _of_archive(evaluation),
        "comparisons": _comparisons(evaluation, levels),
        "losses": evaluation.losses,
        "notes": _notes(evaluation, images),
        "versions": versions(),
    }
