"""Do the ensemble and its members differ? Every model met the same folds, so the tests are paired."""

from itertools import combinations
from typing import Any

import numpy as np

Scores = dict[str, np.ndarray]
NO_SPREAD = 1e-9
CORRECTED_TESTS = "Paired t-tests, corrected for the training data that folds share."


def paired_p(differences: np.ndarray, by_fold: bool) -> float | None:
    """A paired t-test. Folds share training data, so their variance is enlarged (Nadeau and Bengio)."""
    from scipy import stats

    count = len(differences)
    if np.ptp(differences) < NO_SPREAD:
        return None
    test_to_training = 1 / (count - 1) if by_fold else 0
    variance = differences.var(ddof=1) * (1 / count + test_to_training)
    t = abs(differences.mean()) / np.sqrt(variance)
    return float(2 * stats.t.sf(t, df=count - 1))


def holm(p_values: list[float | None]) -> list[float | None]:
    """The p-values, raised to allow for there being several."""
    known = np.array([1 if p is None else p for p in p_values], float)
    order, raised = np.argsort(known), np.empty(len(known))
    raised[order] = np.maximum.accumulate(known[order] * np.arange(len(known), 0, -1)).clip(max=1)
    return [None if p is None else float(value) for p, value in zip(p_values, raised, strict=True)]


def _papers_test(precision: Scores) -> dict[str, Any] | None:
    """ANOVA and Tukey's test on average precision, as in the autoencoder paper. They ignore the pairing."""
    from scipy import stats

    if all(np.ptp(values) < NO_SPREAD for values in precision.values()):
        return None
    anova, tukey = stats.f_oneway(*precision.values()), stats.tukey_hsd(*precision.values()).pvalue
    return {
        "anova_f": max(float(anova.statistic), 0),
        "anova_p": float(np.nan_to_num(anova.pvalue, nan=1)),
        "tukey_p": [float(tukey[pair]) for pair in combinations(range(len(precision)), 2)],
    }


def compare(accuracy: Scores, precision: Scores, by_fold: bool) -> dict[str, Any] | None:
    """Each model's accuracy and average precision in each fold, or in each case -> the tests."""
    if len(next(iter(accuracy.values()))) < 3:
        return None
    pairs = list(combinations(accuracy, 2))
    differences = [accuracy[one] - accuracy[other] for one, other in pairs]
    p_values = [paired_p(each, by_fold) for each in differences]
    return {
        "paired_by": "fold" if by_fold else "case",
        "method": CORRECTED_TESTS if by_fold else "Paired t-tests.",
        "pairs": [
            {"models": list(pair), "difference": float(each.mean()), "paired_t_p": p, "holm_p": raised}
            for pair, each, p, raised in zip(pairs, differences, p_values, holm(p_values), strict=True)
        ],
        "paper": _papers_test(precision) if by_fold else None,
    }
