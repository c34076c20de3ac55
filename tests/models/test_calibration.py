import numpy as np

from napari_lymphoma.models.calibration import EXCLUDED, UNCERTAIN, UNFAMILIAR, Calibration, Level, sharpened
from napari_lymphoma.models.mlp import softmax
from napari_lymphoma.training.metrics import weighted_metrics


def overconfident(seed, cases, skill):
    """Tiles that share their case's error, scored far too surely."""
    rng = np.random.default_rng(seed)
    groups = np.arange(cases).repeat(10)
    logits = (
        skill * np.eye(3)[groups % 3]
        + rng.normal(size=(cases, 3))[groups]
        + rng.normal(0, 0.3, (len(groups), 3))
    )
    return softmax(3 * logits), groups % 3, groups


def test_probabilities_and_thresholds_hold_on_new_cases():
    level = Level.fit(*overconfident(0, 300, 1.5), nameable=[0, 1, 2])
    raw, labels, _ = overconfident(1, 900, 1.5)
    shown, weights = sharpened(raw, level.power), np.ones((1, len(raw)))
    assert weighted_metrics(labels, raw, weights)["calibration_error"] > 0.08
    assert weighted_metrics(labels, shown, weights)["calibration_error"] < 0.05
    calls = level.calls(shown)
    assert (calls >= 0).mean() > 0.3
    assert (calls == labels)[calls >= 0].mean() > 0.85


def test_a_model_with_no_skill_names_nothing():
    assert [Level.fit(*overconfident(seed, 24, 0), nameable=[0, 1, 2]).thresholds for seed in range(20)] == [
        {}
    ] * 20


def test_more_tiles_of_one_patient_add_no_certainty():
    calibration = Calibration(slide=Level(power=2), usual_tiles=9)
    few, many = (calibration.slide_probabilities(np.tile([0.6, 0.4], (count, 1))) for count in (9, 9000))
    assert np.allclose(few, many)


def test_unfamiliar_and_excluded_tiles_are_left_out_of_the_slide():
    calibration, tiles = Calibration(slide=Level(thresholds={0: 0.8})), np.array([[0.9, 0.1], [0, 1], [0, 1]])
    call, probabilities = calibration.verdict(tiles, np.array([UNCERTAIN, EXCLUDED, UNFAMILIAR]))
    assert (call, probabilities.round(2).tolist()) == (0, [0.9, 0.1])
    assert calibration.verdict(tiles, np.array([0, UNFAMILIAR, UNFAMILIAR]))[0] == UNFAMILIAR
