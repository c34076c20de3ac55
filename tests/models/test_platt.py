import numpy as np
import pytest

from napari_lymphoma.base.progress import silent
from napari_lymphoma.features.learning import validation_split
from napari_lymphoma.models.classifiers import Examples, fit_classifier
from napari_lymphoma.models.intervals import exact_interval
from napari_lymphoma.models.platt import FAINTEST_SLOPE, platt_folds
from napari_lymphoma.models.recipe import ClassifierSpec

WIDTH = 30


def stained_cases(case_counts, signal=0.0, seed=0, tiles=12):
    """Each case has a stain of its own. `signal` is all that the label has to do with the vectors."""
    random = np.random.default_rng(seed)
    case_labels = np.repeat(np.arange(len(case_counts)), case_counts)
    groups = random.permutation(np.repeat(np.arange(len(case_labels)), tiles))
    labels = case_labels[groups]
    stains = random.normal(size=(len(case_labels), WIDTH))
    inputs = stains[groups] + random.normal(0, 0.3, (len(groups), WIDTH)) + signal * np.eye(WIDTH)[labels]
    return Examples(inputs.astype(np.float32), labels, np.ones(len(labels)), groups)


def fit_svm(examples):
    return fit_classifier(ClassifierSpec(kind="svm"), examples, examples.labels.max() + 1, silent)


@pytest.mark.parametrize("class_count", [2, 3])
def test_labels_that_mean_nothing_get_no_confidence(class_count):
    by_case, by_tile = [], []
    for seed in range(10):
        taught = stained_cases([10] * class_count, seed=seed)
        as_if_unrelated = taught._replace(groups=np.arange(len(taught.groups)))
        unseen = stained_cases([30] * class_count, seed=100 + seed, tiles=1)
        by_case.append(fit_svm(taught).predict_proba(unseen.inputs).max(1).mean())
        by_tile.append(fit_svm(as_if_unrelated).predict_proba(unseen.inputs).max(1).mean())
    # Luck moves the share of cases that are right by its standard error, and confidence may follow that far.
    chance = 1 / class_count
    luck = np.sqrt(chance * (1 - chance) / (10 * class_count))
    assert np.mean(by_case) < chance + luck < np.mean(by_tile)


def test_a_real_difference_keeps_its_confidence():
    svm, unseen = fit_svm(stained_cases([10] * 3, signal=8)), stained_cases([30] * 3, signal=8, seed=1)
    for_the_truth = svm.predict_proba(unseen.inputs)[np.arange(len(unseen.labels)), unseen.labels]
    # No less than 30 cases that were all right have shown.
    assert for_the_truth.mean() > exact_interval(right=30, wrong=0)[0]


@pytest.mark.parametrize("seed", range(10))
def test_a_few_cases_never_reverse_what_was_taught(seed):
    taught = stained_cases([3, 3], seed=seed)
    second = fit_svm(taught).predict_proba(taught.inputs)[:, 1]
    assert second[taught.labels == 1].min() > second[taught.labels == 0].max()


@pytest.mark.parametrize(
    "taught",
    [
        stained_cases([1, 1], signal=8),
        stained_cases([2, 2], signal=8),
        stained_cases([1, 2, 6], signal=8),
        stained_cases([1, 1], signal=8, tiles=1),
        stained_cases([1, 1, 1], signal=8)._replace(groups=np.zeros(36, int)),
    ],
    ids=["one case each", "two each", "mixed", "one tile each", "one case in all"],
)
def test_few_cases_fit_and_export(taught):
    svm = fit_svm(taught)
    probabilities = svm.predict_proba(taught.inputs)
    assert (probabilities.argmax(1) == taught.labels).all()
    assert svm.as_onnx().predict_proba(taught.inputs) == pytest.approx(probabilities, abs=1e-4)


def test_a_flattened_sigmoid_is_exported():
    taught = stained_cases([2, 2])
    # The classes lie crosswise, so that each unseen case is nearest to the other class.
    corners = np.array([[0, 0], [5, 5], [0, 5], [5, 0]], np.float32)
    taught = taught._replace(inputs=corners[taught.groups])
    assert fit_svm(taught).as_onnx().predict_proba(taught.inputs) == pytest.approx(0.5, abs=FAINTEST_SLOPE)


@pytest.mark.parametrize("case_counts", [(2, 2), (2, 3, 9), (1, 5, 5)])
def test_only_a_classs_sole_case_is_ever_divided(case_counts):
    _, labels, _, groups = stained_cases(case_counts)
    folds = platt_folds(labels, groups)
    divided = [group for group in np.unique(groups) if len(set(folds[groups == group])) > 1]
    assert divided == ([0] if case_counts[0] == 1 else [])
    assert all(set(labels[folds != fold]) == set(labels) for fold in folds)


def test_early_stopping_holds_back_whole_cases():
    _, labels, _, groups = stained_cases([4, 12])
    fit, check = validation_split(groups, labels)
    assert set(labels[check]) == {0, 1}
    assert not set(groups[fit]) & set(groups[check])
