"""The figures of a report, their intervals, and the tests between models."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom
from sklearn import metrics

from napari_lymphoma.evaluation.comparisons import compare, holm
from napari_lymphoma.evaluation.metrics import Outcome, figures_with_intervals, weighted_metrics
from napari_lymphoma.models.mlp import softmax


def most_misses(samples, rate=0.05):
    """A method that truly misses at this rate exceeds this count once in a hundred runs."""
    return binom.ppf(0.99, samples, rate)


@given(st.integers(0, 100))
def test_metrics_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    labels, weights = np.arange(40) % 3, rng.integers(1, 4, 40)
    scores = rng.dirichlet(np.ones(3), 40).round(1)
    ours, called, truth = weighted_metrics(labels, scores, weights[None]), scores.argmax(1), np.eye(3)[labels]
    macro = {"sample_weight": weights, "average": "macro"}
    expected = {
        "accuracy": metrics.accuracy_score(labels, called, sample_weight=weights),
        "precision": metrics.precision_score(labels, called, **macro),
        "sensitivity": metrics.recall_score(labels, called, **macro),
        "f1": metrics.f1_score(labels, called, **macro),
        "jaccard": metrics.jaccard_score(labels, called, **macro),
        "auc": metrics.roc_auc_score(truth, scores, **macro),
        "average_precision": metrics.average_precision_score(truth, scores, **macro),
    }
    assert {name: ours[name][0] for name in expected} == pytest.approx(expected)


def predictions(rng, cases, skill):
    groups = np.arange(cases).repeat(4)
    noise = rng.normal(size=(cases, 3))[groups] + rng.normal(0, 0.4, (len(groups), 3))
    return Outcome(groups % 3, groups, {}, groups), softmax(skill * (skill * np.eye(3)[groups % 3] + noise))


@pytest.mark.parametrize("skill", [1, 3])
def test_every_figure_of_a_report_is_covered(skill):
    rng = np.random.default_rng(0)
    everyone, probabilities = predictions(rng, 60_000, skill)
    truth = weighted_metrics(everyone.labels, probabilities, np.ones((1, len(probabilities))))
    samples = [figures_with_intervals(*predictions(rng, 15, skill)) for _ in range(80)]
    for name, (value,) in truth.items():
        misses = sum(not s[name]["interval"][0] <= value <= s[name]["interval"][1] for s in samples)
        assert misses <= most_misses(80), name
        assert min(np.ptp(s[name]["interval"]) for s in samples) > 0, name  # No sample shows no doubt.


def test_pairing_finds_a_steady_gain_that_the_papers_anova_misses():
    folds = np.array([0.3, 0.45, 0.6, 0.75, 0.9])
    scores = {"better": folds + [0.05, 0.04, 0.06, 0.05, 0.045], "worse": folds}
    found = compare(scores, scores, by_fold=True)
    assert found["pairs"][0]["holm_p"] < 0.05 < found["paper"]["anova_p"]


def test_equal_models_are_seldom_called_different():
    """Folds share training data, so part of each difference is common to all of them."""
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(300):
        scores = {name: 0.7 + 0.03 * (2 * rng.normal(size=5) + rng.normal()) for name in "abc"}
        found = compare(scores, dict.fromkeys(scores, np.ones(5)), by_fold=True)
        alarms += min(pair["holm_p"] for pair in found["pairs"]) < 0.05
    assert alarms <= most_misses(300)
    assert holm([0.01, None, 0.04]) == pytest.approx([0.03, None, 0.08])
