"""Coverage by simulation: a 95% interval must hold the truth in about 95% of samples, or more."""

import numpy as np
import pytest
from scipy.stats import binom, norm

from napari_lymphoma.evaluation.comparisons import compare, holm
from napari_lymphoma.evaluation.metrics import Outcome, figures_with_intervals, weighted_metrics
from napari_lymphoma.models.intervals import exact_interval, share_interval
from napari_lymphoma.models.mlp import softmax


def most_misses(samples, rate=0.05):
    """A method that truly misses at this rate exceeds this count once in a hundred runs."""
    return binom.ppf(0.99, samples, rate)


def test_the_exact_interval():
    assert np.round(exact_interval(12, 3), 3).tolist() == [0.519, 0.957]
    assert exact_interval(10, 0) == pytest.approx((0.025**0.1, 1))
    assert exact_interval(0, 0) == (0, 1)


@pytest.mark.parametrize("cases", [6, 30])
@pytest.mark.parametrize(
    ("truth", "alike"), [(0.5, 2), (0.9, 0.3), (0.97, 0.3), (0.97, 5), (0.995, 1), (0.9, 200)]
)
def test_a_share_of_tiles_is_covered_near_100_percent_too(cases, truth, alike):
    """With a low `alike`, most patients are wholly right and a few wholly wrong."""
    rng, misses = np.random.default_rng(0), 0
    for _ in range(150):
        groups = np.arange(cases).repeat(rng.integers(1, 30, cases))
        own = rng.beta(alike * truth, alike * (1 - truth), cases)
        low, high = share_interval(rng.random(len(groups)) < own[groups], groups)
        misses += not low <= truth <= high
    assert misses <= most_misses(150)


def test_an_interval_narrows_with_cases_and_not_with_tiles():
    def width(cases, tiles):
        groups = np.arange(cases).repeat(tiles)
        return np.ptp(share_interval(groups % 2 == 0, groups))

    assert width(20, 500) == pytest.approx(np.ptp(exact_interval(10, 10)), abs=0.02)
    assert width(400, 2) == pytest.approx(2 * norm.ppf(0.975) * 0.5 / 20, abs=0.01)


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
        assert min(np.ptp(s[name]["interval"]) for s in samples) > 0.02, name


def test_pairing_finds_a_steady_gain_that_the_papers_anova_misses():
    folds = np.array([0.3, 0.45, 0.6, 0.75, 0.9])
    scores = {"better": folds + [0.05, 0.04, 0.06, 0.05, 0.045], "worse": folds}
    found = compare(scores, scores, by_fold=True)
    assert found["pairs"][0]["holm_p"] < 0.01
    assert found["paper"]["anova_p"] > 0.5


def test_equal_models_are_seldom_called_different():
    """Folds share training data, so part of each difference is common to all of them."""
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(300):
        scores = {name: 0.7 + 0.03 * (2 * rng.normal(size=5) + rng.normal()) for name in "abc"}
        found = compare(scores, dict.fromkeys(scores, np.ones(5)), by_fold=True)
        alarms += min(pair["holm_p"] for pair in found["pairs"]) < 0.05
    assert alarms <= most_misses(300)
    assert holm([0.01, None, 0.04]) == pytest.approx([0.03, None, 0.08])
