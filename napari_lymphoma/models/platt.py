"""An SVM's probabilities: a sigmoid fitted to its scores on cases that it has not seen."""

from typing import Any

import numpy as np

PLATT_FOLDS = 3
FAINTEST_SLOPE = 0.01
"""Log-odds for each unit of score. It keeps the order of the scores, and claims no confidence."""


def _spread(groups: np.ndarray) -> np.ndarray:
    """Folds for one class's rows: its groups in turn, or runs of neighbouring tiles if it has only one."""
    names, group = np.unique(groups, return_inverse=True)
    if len(names) > 1:
        return group % PLATT_FOLDS
    return np.arange(len(groups)) * PLATT_FOLDS // len(groups)


def platt_folds(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """A fold for each row. Groups stay whole, unless holding one fold out would remove a class."""
    from sklearn.model_selection import StratifiedGroupKFold

    folds = np.zeros(len(labels), int)
    count = min(PLATT_FOLDS, len(np.unique(groups)))
    if count > 1:
        for fold, (_, held_out) in enumerate(StratifiedGroupKFold(count).split(labels, labels, groups)):
            folds[held_out] = fold
    for label in np.unique(labels):
        own = labels == label
        if len(np.unique(folds[own])) == 1:
            folds[own] = _spread(groups[own])
    return folds


def _flatten_reversed_sigmoids(fitted: Any, labels: np.ndarray, weights: np.ndarray) -> None:
    """Where unseen cases score the wrong way round, answer with the class's share.

    That happens by chance among a few cases, and the fitted sigmoid would then confidently
    contradict the very labels that the SVM was taught.
    """
    shares = np.bincount(labels, weights) / weights.sum()
    sigmoids = fitted.calibrated_classifiers_[0].calibrators
    # Two classes have one sigmoid, which is the second's. Each is 1 / (1 + exp(a * score + b)).
    for sigmoid, share in zip(sigmoids, shares[-len(sigmoids) :], strict=True):
        if sigmoid.a_ > -FAINTEST_SLOPE:
            sigmoid.a_, sigmoid.b_ = np.float64(-FAINTEST_SLOPE), np.log((1 - share) / share)


def fit_with_platt_scaling(
    svm: Any, inputs: np.ndarray, labels: np.ndarray, weights: np.ndarray, groups: np.ndarray
) -> Any:
    """Fit `svm` on every row. Tiles of one case are alike, so folds of tiles would overrate it."""
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.model_selection import PredefinedSplit

    folds = PredefinedSplit(platt_folds(labels, groups))
    fitted = CalibratedClassifierCV(svm, cv=folds, ensemble=False).fit(inputs, labels, sample_weight=weights)
    _flatten_reversed_sigmoids(fitted, labels, weights)
    return fitted
