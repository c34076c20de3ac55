"""The learning curve: would more cases help?"""

import numpy as np

from napari_lymphoma.models.card import CurvePoint
from napari_lymphoma.models.intervals import balanced_interval
from napari_lymphoma.training.archive.heads import Validation

SHARES = (1 / 8, 1 / 4, 1 / 2, 1.0)
FEWEST_CASES = 2
"""In each of two classes, for a point to be worth its time."""


def learning_curve(validation: Validation) -> tuple[CurvePoint, ...]:
    """Each fold's learner is taught a part of its training cases, and tested on the same cases as ever."""
    trials, labels = validation.trials, validation.trials.bags.cases.label
    folds = trials.others(validation.outer)
    second_largest = np.sort(np.bincount(labels))[-2] * (1 - 1 / len(folds))
    shares = [share for share in SHARES if share * second_largest >= FEWEST_CASES]
    plans = {
        share: [
            trials.plans(validation.picks[trials.fold_of_bag == f][0], validation.outer, share)[f]
            for f in folds
        ]
        for share in shares
    }
    trials.prepare([plan for each in plans.values() for plan in each], "Drawing the learning curve")
    points = []
    for own in plans.values():
        leanings, taught = np.full(len(labels), -1), []
        for fold, plan in zip(folds, own, strict=True):
            if trial := trials[plan]:
                scored = (
                    (trials.fold_of_bag == fold) & trial.is_taught[labels] & ~np.isnan(trial.logits[:, 0])
                )
                leanings[scored] = trial.logits[scored].argmax(1)
                taught.append(trial.cases)
        if (scored := leanings >= 0).any():
            sites = trials.bags.case_sites[scored] if validation.by_site else None
            accuracy, interval = balanced_interval((leanings == labels)[scored], labels[scored], sites)
            points.append(
                CurvePoint(cases=round(np.mean(taught)), balanced_accuracy=accuracy, interval=interval)
            )
    return tuple(points)
