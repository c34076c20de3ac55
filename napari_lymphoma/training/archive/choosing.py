"""Which learner suits an archive, judged on its training cases alone."""

import numpy as np

from napari_lymphoma.models.mlp import softmax
from napari_lymphoma.models.recipe import LEARNERS, Learner
from napari_lymphoma.training.archive.trials import Plan, Trials
from napari_lymphoma.training.calibrating import fit_inverse_temperature

FEWEST_TO_CHOOSE = 8
"""Cases in each of two classes. With fewer, a choice would follow luck, and the tile ensemble stays."""
LARGE_ARCHIVE = 100


def candidates(trials: Trials, outer: frozenset[int]) -> list[Learner]:
    """In the order in which they are preferred."""
    if (learner := trials.bags.recipe.learner) != "auto":
        return [learner]
    is_training = np.isin(trials.fold_of_bag, trials.others(outer))
    counts = np.bincount(trials.bags.cases.label[is_training])
    return list(LEARNERS) if (counts >= FEWEST_TO_CHOOSE).sum() >= 2 else ["tiles"]


def plans_to_choose(trials: Trials, outer: frozenset[int]) -> list[Plan]:
    learners = candidates(trials, outer)
    return [plan for each in learners for plan in trials.plans(each, outer).values()] * (len(learners) > 1)


def _losses(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each case's Brier score, at the best temperature. Unlike log loss, one wrong label cannot rule it."""
    scaled = softmax(fit_inverse_temperature(logits, labels, np.arange(len(labels))) * logits)
    return np.asarray(((scaled - np.eye(logits.shape[1])[labels]) ** 2).sum(1))


def choose(trials: Trials, outer: frozenset[int]) -> Learner:
    """The best on the folds other than `outer`; in a small archive, the first within a standard error."""
    learners = candidates(trials, outer)
    if len(learners) == 1:
        return learners[0]
    trials.prepare(plans_to_choose(trials, outer), "Choosing a learner")
    logits = np.array([trials.held_out_logits(learner, outer) for learner in learners])
    is_scored = ~np.isnan(logits).any((0, 2))
    labels = trials.bags.cases.label[is_scored]
    if len(np.unique(labels)) < 2:
        return learners[0]
    weights = 1 / np.bincount(labels)[labels] / len(np.unique(labels))  # Each diagnosis counts the same.
    losses = np.array([_losses(each[is_scored], labels) for each in logits])
    behind = losses - losses[(losses @ weights).argmin()]
    gaps = behind @ weights
    errors = np.sqrt((behind - gaps[:, None]) ** 2 @ weights**2) * (len(labels) < LARGE_ARCHIVE)
    return learners[int(np.flatnonzero(gaps <= errors)[0])]
