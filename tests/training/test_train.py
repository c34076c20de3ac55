from dataclasses import replace

import numpy as np
import pytest
from helpers import LINEAR, patchwork, texture, write_cases

import napari_lymphoma as nl
from napari_lymphoma.base.errors import CancelledError
from napari_lymphoma.features import learning
from napari_lymphoma.models.intervals import share_interval
from napari_lymphoma.models.projection import Projection
from napari_lymphoma.training.stacking import tile_weights

TINY_AUTOENCODER = {"kind": "autoencoder", "components": 8, "schedule": {"epochs": 1, "max_steps": 2}}


def test_a_dozen_cases_beat_chance_but_only_lean(drawn_model):
    card = drawn_model.card
    assert (card.validated, card.score.split, card.score.groups, card.score.accuracy) == (True, "case", 12, 1)
    assert card.credit == ""  # It started from the bundled model, but kept none of that one's data.
    assert card.score.interval[0] == pytest.approx(0.025 ** (1 / 12))
    result = nl.analyse(nl.Slide.from_array(patchwork("FFP", "FFS")), drawn_model)
    assert result.leading[:5].tolist() == [0, 0, 1, 0, 0]
    assert result.describe_tile(5).startswith("Unfamiliar")
    assert (result.calls < 0).all()
    assert "Of 6 unseen cases that leaned to Follicle, 6 were Follicle (54-100%)." in result.headline


@pytest.mark.slow
def test_enough_cases_name_classes(naming_model):
    result = nl.analyse(nl.Slide.from_array(patchwork("FFF", "FFF")), naming_model)
    assert (result.call, result.counts()["Follicle"] > 0, naming_model.card.caution) == ("Follicle", True, "")


@pytest.mark.slow
def test_too_few_cases_colour_the_slide_but_name_nothing(cases, linear_start, field):
    model = nl.train(nl.read_data(cases)[4:8], linear_start, keep_old_data=False)
    result = nl.analyse(nl.Slide.from_array(field), model)
    assert (model.card.score.accuracy, model.card.validated) == (1, False)
    assert "no better than chance on new patients" in result.headline
    assert (result.leading == 1).all()
    assert (result.calls < 0).all()


@pytest.mark.slow
def test_a_class_from_a_round_of_its_own_is_never_named(drawn_model, tmp_path):
    """Its held-out cases could all be recognised by their scanner."""
    model = nl.train(nl.read_data(write_cases(tmp_path, 6, ["Sinus"])), drawn_model)
    assert model.classes == ("Follicle", "Paracortex", "Sinus")
    assert (model.card.before.accuracy, model.card.after.accuracy, model.card.inherited_score.accuracy) == (
        0,
        1,
        1,
    )
    assert not model.card.validated
    assert nl.analyse(nl.Slide.from_array(patchwork("FPS")), model).leading.tolist() == [0, 1, 2]


def test_corrections_are_not_drowned(bundled):
    old = bundled.memory.rows
    new = replace(old.take(np.flatnonzero(old.label == 1)[:30]), training_round=np.ones(30, int))
    weights, rows = tile_weights(new.joined(old)), new.joined(old)
    assert weights[:30].sum() == pytest.approx(weights[rows.label == 1].sum() / 2)


def test_data_that_cannot_teach(cases, linear_start):
    samples = nl.read_data(cases)
    single = nl.Sample(nl.Slide.from_array(texture("Sinus", 224, 224)), "Sinus")
    for data, sentence in [
        (samples[:2], "Only 'Follicle' has labelled tiles; label a second class"),
        ([*samples[:2], single], "'Sinus' has a single tile; label at least one more"),
        ([samples[0], replace(single, label="Uncertain")], "'Uncertain' cannot be a class"),
    ]:
        with pytest.raises(nl.LymphomaError, match=sentence):
            nl.train(data, linear_start, keep_old_data=False)


@pytest.mark.slow
def test_two_tiles_a_class_are_enough_for_the_whole_stack(bundled):
    samples = [nl.Sample(nl.Slide.from_array(patchwork(letter * 2)), letter) for letter in "FP"]
    model = nl.train(samples, bundled, keep_old_data=False)
    assert model.card.headline == (
        "This model has not been tested on new patients. There were too few labels to hold any out."
    )
    assert nl.analyse(nl.Slide.from_array(patchwork("PF", seed=5)), model).leading.tolist() == [1, 0]


def test_cancelling(cases, linear_start):
    def stop(step):
        if step.stage == "Fitting classifiers":
            raise CancelledError

    with pytest.raises(CancelledError):
        nl.train(nl.read_data(cases), linear_start, progress=stop)


@pytest.mark.slow
def test_nothing_that_learns_sees_a_test_case(cases, monkeypatch):
    recipe = nl.make_recipe(
        "tiny",
        tiling={"size": 32, "mpp": 3.5},
        encoders=[TINY_AUTOENCODER],
        classifiers=LINEAR,
        combiner=LINEAR[0],
        folds=3,
    )
    samples = [replace(sample, mpp=0.5) for sample in nl.read_data(cases)]
    encoder_rows, projection_sizes = [], []
    learn, fit = learning.learn_encoder, Projection.fit
    monkeypatch.setattr(
        learning, "learn_encoder", lambda *given: encoder_rows.append(given[2]) or learn(*given)
    )
    monkeypatch.setattr(
        Projection, "fit", lambda *given: projection_sizes.append(len(given[0])) or fit(*given)
    )
    evaluation = nl.evaluate_recipe(samples, recipe, folds=3)
    groups = evaluation.tiles.rows.group
    # For each outer fold: an encoder for each of three inner folds, then one on all its training rows.
    assert len(encoder_rows) == 3 * 4
    for fold, (*inner, final) in enumerate(zip(*[iter(encoder_rows)] * 4, strict=True)):
        assert set(groups[final]).isdisjoint(groups[evaluation.fold == fold])
        calibrated_on = [set(groups[final]) - set(groups[seen]) for seen in inner]
        assert all(set(seen) < set(final) for seen in inner)
        assert sorted(case for cases in calibrated_on for case in cases) == sorted(set(groups[final]))
    assert max(projection_sizes) == 32

    encoder_rows.clear()
    model = nl.train(samples, recipe)
    assert list(map(len, encoder_rows)) == [32, 32, 32, 48]
    assert model.head.ensemble.combiner is not None


@pytest.mark.slow
def test_labels_that_only_name_the_case_score_at_chance_by_case(linear_start):
    """The fault in the papers: split by image, a model that recognises patients looks perfect."""
    rng, samples = np.random.default_rng(0), []
    for case in range(16):
        stain = rng.uniform(0.5, 1, 3)
        for n in range(4):
            pixels = (texture("Paracortex", 64, 64, 10 * case + n) * stain).astype(np.uint8)
            samples.append(nl.Sample(nl.Slide.from_array(pixels), "AB"[case % 2], str(case)))
    forest = {"kind": "extra_trees", "params": {"n_estimators": 30}}
    recipe = nl.make_recipe(
        "colour",
        tiling={"size": 64},
        encoders=[{"kind": "handcrafted"}],
        classifiers=[forest],
        folds=2,
    )
    intervals = {}
    for split in ("case", "image"):
        evaluation = nl.evaluate_recipe(samples, recipe, split)
        rows = evaluation.tiles.rows
        intervals[split] = share_interval(evaluation.probabilities.argmax(1) == rows.label, rows.group)
    assert intervals["case"][0] < 0.5 < intervals["image"][0]


@pytest.mark.slow
def test_teaching_the_bundled_model_another_laboratory(bundled, real):
    model = nl.train(nl.read_data(real / "tokai"), bundled)
    assert model.classes == ("CLL", "FL", "MCL", "REACTIVE")
    assert (model.card.score.split, model.card.validated) == ("region", False)
    assert model.card.score.interval[0] > model.card.score.chance
    assert model.card.credit == bundled.card.credit
    low, high = bundled.card.score.interval
    assert (model.card.inherited_score.groups, low < model.card.inherited_score.accuracy < high) == (29, True)
