"""The figures of an evaluation, with intervals from resampling cases."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from napari_lymphoma.base.versions import versions
from napari_lymphoma.models.calibration import UNFAMILIAR, pooled, resample_groups
from napari_lymphoma.training.evaluation import SPLIT_TEXT, Evaluation

FORMAT_VERSION = 1
ENSEMBLE = "ensemble"
DRAWS = 300
BINS = 10


@dataclass(frozen=True, eq=False)
class Outcome:
    """Predictions at one level: tiles, images or cases."""

    labels: np.ndarray
    groups: np.ndarray
    probabilities: dict[str, np.ndarray]
    rows: np.ndarray
    """A tile of each, as a row of the evaluation."""


def outcomes(evaluation: Evaluation) -> dict[str, Outcome]:
    tested = np.flatnonzero(evaluation.fold >= 0)
    rows = evaluation.tiles.rows.take(tested)
    groups = np.unique(rows.group, return_inverse=True)[1]
    votes = {spec.name: evaluation.votes[tested, n] for n, spec in enumerate(evaluation.recipe.classifiers)}
    levels = {"tile": np.arange(len(rows)), "image": rows.unit}
    if rows.has_case.all():
        levels["case"] = groups * len(evaluation.tiles.classes) + rows.label
    found = {}
    for level, units in levels.items():
        ensemble = evaluation.probabilities if level == "tile" else evaluation.image_probabilities
        means = {name: pooled(p, units)[0] for name, p in ({ENSEMBLE: ensemble[tested]} | votes).items()}
        first = np.unique(units, return_index=True)[1]
        found[level] = Outcome(rows.label[first], groups[first], means, tested[first])
    return found


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.asarray(top / np.maximum(bottom, 1e-12))


def _ranking(positive: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """AUC and average precision for each row of weights. Tied scores form one step."""
    order = np.argsort(-scores, kind="stable")
    steps = np.r_[np.flatnonzero(np.diff(scores[order])), len(order) - 1]
    hits, false = ((weights[:, order] * kind[order]).cumsum(1)[:, steps] for kind in (positive, ~positive))
    gained, lost = np.diff(hits, prepend=0), np.diff(false, prepend=0)
    auc = _ratio((lost * (hits - gained / 2)).sum(1), hits[:, -1] * false[:, -1])
    return np.where(false[:, -1] > 0, auc, 0.5), _ratio(
        (gained * _ratio(hits, hits + false)).sum(1), hits[:, -1]
    )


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
    confidence, right = probabilities.max(1), (truth & called).any(1)
    bins = np.minimum(confidence * BINS, BINS - 1).astype(int)[:, None] == np.arange(BINS)
    return {
        "accuracy": hits.sum(1) / total[:, 0],
        **{name: (values * (actual > 0)).sum(1) / (actual > 0).sum(1) for name, values in by_class.items()},
        "calibration_error": abs(weights @ (bins * (right - confidence)[:, None])).sum(1) / total[:, 0],
    }


def _figures(outcome: Outcome, probabilities: np.ndarray) -> dict[str, Any]:
    picks = resample_groups(outcome.groups, DRAWS)
    picks = np.vstack([np.ones(picks.shape[1]), picks])
    parts = [
        weighted_metrics(outcome.labels, probabilities, some[:, outcome.groups])
        for some in np.array_split(picks, 1 + len(outcome.labels) // 10_000)
    ]
    figures: dict[str, Any] = {}
    for name in parts[0]:
        value, *resampled = np.concatenate([part[name] for part in parts])
        figures[name] = {"value": value, "interval": np.quantile(resampled, [0.025, 0.975]).tolist()}
    count = probabilities.shape[1]
    cells = np.bincount(outcome.labels * count + probabilities.argmax(1), minlength=count**2)
    return figures | {"confusion": cells.reshape(count, count).tolist()}


def _comparisons(outcome: Outcome) -> dict[str, Any] | None:
    """Tests between the models, on each group's accuracy: tiles of a case are not independent."""
    from scipy import stats

    sizes = np.bincount(outcome.groups)
    scores = {
        name: np.bincount(outcome.groups, probabilities.argmax(1) == outcome.labels) / sizes
        for name, probabilities in outcome.probabilities.items()
    }
    if len(sizes) < 3 or not any(np.ptp(values) for values in scores.values()):
        return None
    tukey, names, pairs = stats.tukey_hsd(*scores.values()).pvalue, list(scores), []
    for i, j in combinations(range(len(names)), 2):
        gap = scores[names[i]] - scores[names[j]]
        paired = float(stats.ttest_1samp(gap, 0).pvalue) if np.ptp(gap) > 1e-9 else None
        pairs.append(
            {
                "models": [names[i], names[j]],
                "difference": gap.mean(),
                "tukey_p": tukey[i, j],
                "paired_t_p": paired,
            }
        )
    anova = stats.f_oneway(*scores.values())
    return {
        "anova": {"f": max(float(anova.statistic), 0), "p": float(np.nan_to_num(anova.pvalue, nan=1))},
        "pairs": pairs,
    }


def _answers(calls: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    return {
        "named": float((calls >= 0).mean()),
        "named_wrongly": float(((calls >= 0) & (calls != labels)).mean()),
        "unfamiliar": float((calls == UNFAMILIAR).mean()),
    }


def summarise(evaluation: Evaluation) -> dict[str, Any]:
    """The content of metrics.json."""
    levels = outcomes(evaluation)
    tiles, images = levels["tile"], levels["image"]
    return {
        "format_version": FORMAT_VERSION,
        "warnings": evaluation.warnings,
        "split": evaluation.split,
        "split_description": SPLIT_TEXT[evaluation.split],
        "subject": evaluation.subject,
        "classes": list(evaluation.tiles.classes),
        "folds": len(np.unique(evaluation.fold[tiles.rows])),
        "counts": {level: len(outcome.labels) for level, outcome in levels.items()},
        "intervals": f"95%, from resampling {'cases' if 'case' in levels else 'runs of neighbouring files'}",
        "levels": {
            level: {name: _figures(outcome, p) for name, p in outcome.probabilities.items()}
            for level, outcome in levels.items()
        },
        "answers": {
            "tile": _answers(evaluation.calls[tiles.rows], tiles.labels),
            "image": _answers(evaluation.image_calls[images.rows], images.labels),
        },
        "comparisons": _comparisons(tiles),
        "losses": evaluation.losses,
        "notes": list(evaluation.tiles.notes),
        "versions": versions(),
    }
