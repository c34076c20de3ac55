import numpy as np
import pytest
from promise import fit_and_test, overconfident, site_trial, tcga_trial
from scipy.stats import binom

from napari_lymphoma.evaluation.metrics import BINS, weighted_metrics
from napari_lymphoma.models.calibration import (
    EXCLUDED,
    UNCERTAIN,
    UNFAMILIAR,
    Calibration,
    Level,
    temperature_scaled,
)
from napari_lymphoma.models.naming import RISK, Evidence, naming_thresholds
from napari_lymphoma.models.verdict import SlideTiles, judge_slide
from napari_lymphoma.training.calibrating import HeldOut, temper


def test_probabilities_and_thresholds_hold_on_new_cases():
    rng = np.random.default_rng(0)
    level = temper(overconfident(rng, 900, 2)).naming([0, 1, 2]).tile
    new = overconfident(rng, 3000, 2)
    raw, labels = new.raw, new.labels
    shown, weights = temperature_scaled(raw, level.inverse_temperature), np.ones((1, len(raw)))
    errors = [weighted_metrics(labels, each, weights)["calibration_error"] for each in (raw, shown)]
    # A share of n cases has a standard error of at most 0.5 / sqrt(n). Even true probabilities show that
    # of the 3,000 new cases, divided among the bins, and that of the 900 which set the temperature.
    noise = 0.5 * np.sqrt(BINS / 3000 + 1 / 900)
    assert errors[1] < noise < errors[0]
    calls = level.calls(shown)
    assert set(calls[calls >= 0]) == {0, 1, 2}
    assert (calls == labels)[calls >= 0].mean() > 0.85


@pytest.mark.parametrize(
    ("cases_a_class", "accuracy", "ranked"),
    [(10, 0.7, True), (40, 0.84, False), (150, 0.84, False), (80, 0.75, True)],
)
@pytest.mark.slow
def test_a_named_class_is_right_85_percent_of_the_time(cases_a_class, accuracy, ranked):
    """The hardest model to refuse is just short of 85%, however sure it is."""
    rng = np.random.default_rng(0)
    trials = [fit_and_test(rng, cases_a_class, accuracy, ranked) for _ in range(100)]
    for level in ("tile", "slide"):
        broken = sum(min(trial[level], default=1) < 0.85 for trial in trials)
        assert broken <= binom.ppf(0.99, 100, RISK)


def test_the_simulation_catches_a_rule_that_trusts_the_observed_share(monkeypatch):
    monkeypatch.setattr(
        "napari_lymphoma.models.naming.lower_bound", lambda right, wrong, risk: right / (right + wrong or 1)
    )
    rng = np.random.default_rng(0)
    broken = sum(min(fit_and_test(rng, 40, 0.84, False)["slide"], default=1) < 0.85 for _ in range(20))
    assert broken > binom.ppf(0.99, 20, RISK)


@pytest.mark.slow
def test_the_promise_holds_for_new_sites_only_because_sites_are_counted():
    """Three sites are often all better than the mean, which is 82%."""

    def broken(counts_sites):
        rng = np.random.default_rng(0)
        return sum(bool(site_trial(rng, 3, 0.82, 0.15, counts_sites)["slide"]) for _ in range(60))

    assert broken(True) <= binom.ppf(0.99, 60, RISK) < broken(False)


def test_a_good_model_with_enough_cases_does_name():
    rng = np.random.default_rng(0)
    assert all(len(fit_and_test(rng, 150, 0.97, True)["slide"]) == 3 for _ in range(10))


@pytest.mark.slow
def test_the_promise_on_real_cases(real):
    trials = [tcga_trial(real, 400, seed) for seed in range(4)]
    named = [share for trial in trials for share in trial["slide"]]
    assert named
    assert min(named) >= 0.85


@pytest.mark.parametrize(("classes", "enough"), [(2, 27), (3, 30)])
def test_the_fewest_cases_that_can_name_a_class_however_many_tiles_they_have(classes, enough):
    def thresholds(count):
        cases = np.arange(count * classes).repeat(50)
        labels = cases % classes
        return naming_thresholds(np.eye(classes)[labels], labels, cases, list(range(classes)))

    assert (len(thresholds(enough - 1)), len(thresholds(enough))) == (0, classes)


def test_the_evidence_counts_cases_and_not_their_slides():
    cases = np.arange(20).repeat(3)
    leaning, truth = (cases >= 15).astype(int), (cases >= 12).astype(int)
    evidence = Evidence.count(np.eye(3)[leaning], truth, cases, np.ones(60, bool))
    assert evidence.sentence(0, "FL") == "Of 15 unseen cases that leaned to FL, 12 were FL (52-96%)."
    assert evidence.sentence(2, "MCL").startswith("None of 20 unseen cases leaned to MCL")
    assert Evidence.count(np.eye(3)[leaning], truth * 0, cases, np.ones(60, bool)) is None


def test_slides_are_pooled_whole_and_not_by_their_true_labels():
    """Each slide is 60% one class and 40% the other. Pooled by label, it would look pure."""
    slides = np.arange(100).repeat(10)
    labels = (slides + (np.arange(1000) % 10 >= 6)) % 2
    yes = np.ones(1000, bool)
    calibration = temper(HeldOut(np.eye(2)[labels], labels, slides, slides, yes, ~yes, yes)).naming([0, 1])
    assert (calibration.usual_tiles, calibration.evidence.leaned) == (10, (50, 50))
    assert (list(calibration.tile.thresholds), calibration.slide.thresholds) == ([0, 1], {})


def test_labelled_regions_alone_cannot_earn_the_naming_of_whole_slides():
    held = overconfident(np.random.default_rng(0), 300, 6)
    assert len(temper(held).naming([0, 1, 2]).slide.thresholds) == 3
    partial = temper(held._replace(is_whole=~held.is_whole)).naming([0, 1, 2])
    assert partial.slide.thresholds == {}
    assert "whose labelled regions leaned to FL" in partial.evidence.sentence(0, "FL")


def verdict(calibration, probabilities, calls):
    no = np.zeros(len(calls), bool)
    return judge_slide(calibration, SlideTiles(probabilities, calls, no, no, np.ones(len(calls))))


def test_more_tiles_of_one_patient_add_no_certainty():
    calibration = Calibration(slide=Level(inverse_temperature=2), usual_tiles=9)
    few, many = (
        verdict(calibration, np.tile([0.6, 0.4], (count, 1)), np.full(count, UNCERTAIN)).probabilities
        for count in (9, 9000)
    )
    assert np.allclose(few, many)


def test_unfamiliar_and_excluded_tiles_are_left_out_of_the_slide():
    calibration, tiles = Calibration(slide=Level(thresholds={0: 0.8})), np.array([[0.9, 0.1], [0, 1], [0, 1]])
    call, probabilities, *_ = verdict(calibration, tiles, np.array([UNCERTAIN, EXCLUDED, UNFAMILIAR]))
    assert (call, probabilities.round(2).tolist()) == (0, [0.9, 0.1])
    assert verdict(calibration, tiles, np.array([0, UNFAMILIAR, UNFAMILIAR]))[:2] == (UNFAMILIAR, None)
    assert verdict(calibration, tiles, np.full(3, EXCLUDED))[:2] == (EXCLUDED, None)
