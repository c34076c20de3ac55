"""Does the diagnosis go with something that is not the disease? If so, a model may learn that instead."""

from typing import Literal

import numpy as np

from napari_lymphoma.models.calibration import pooled
from napari_lymphoma.models.card import Confound
from napari_lymphoma.models.intervals import balanced_interval
from napari_lymphoma.training.archive.slides import ArchiveSlides
from napari_lymphoma.training.splits import assign_folds, has_enough_cases

FOLDS = 5
Factor = Literal["site", "scanner", "colour"]


def _one_hot(values: np.ndarray) -> np.ndarray:
    found, numbers = np.unique(values, return_inverse=True)
    return np.asarray(numbers[:, None] == np.arange(len(found)), float)


def _scored(factor: Factor, values: np.ndarray, labels: np.ndarray, patients: np.ndarray) -> Confound:
    """By a linear model that is given nothing else, with whole patients held out."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    folds, leanings = assign_folds(labels, patients, FOLDS), np.full(len(labels), -1)
    for fold in np.unique(folds):
        training = folds != fold
        if len(np.unique(labels[training])) > 1:
            scaler = StandardScaler(with_std=factor == "colour")
            model = make_pipeline(scaler, LogisticRegression(C=10, class_weight="balanced", max_iter=5000))
            leanings[~training] = model.fit(values[training], labels[training]).predict(values[~training])
    accuracy, interval = balanced_interval(leanings == labels, labels)
    return Confound(
        factor=factor, balanced_accuracy=accuracy, interval=interval, chance=1 / len(np.unique(labels))
    )


def find_confounds(slides: ArchiveSlides) -> tuple[Confound, ...]:
    """For each factor that is known, and is not the same for all."""
    rows, inspected = slides.rows, slides.inspected
    if not has_enough_cases(rows):
        return ()
    factors: dict[Factor, np.ndarray] = {
        "site": _one_hot(slides.sites),
        "scanner": _one_hot(np.array([each.scanner for each in inspected])),
    }
    if all(each.found.colour is not None for each in inspected):
        factors["colour"] = np.array([each.found.colour for each in inspected])
    # A diagnosis of one patient can never be right when that patient is held out.
    scored = rows.has_case & (rows.case_counts(len(slides.classes))[rows.label] > 1)
    rows, found = rows.take(scored), []
    for factor, values in factors.items():
        by_case, first = pooled(values[scored], rows.group * len(slides.classes) + rows.label)
        if np.ptp(by_case, axis=0).any() and len(np.unique(rows.label)) > 1:
            found.append(_scored(factor, by_case, rows.label[first], rows.group[first]))
    return tuple(found)
