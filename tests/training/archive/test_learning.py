"""Learning from cases, on feature files whose make-up is known."""

import re
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from made_archives import is_carrier, made_up_archive, made_up_bag, tcga_archive, write_features

import napari_lymphoma as nl
from napari_lymphoma.evaluation.metrics import summarise
from napari_lymphoma.training.archive import inspection

pytestmark = pytest.mark.slow


def by_case(evaluation):
    found = summarise(evaluation)["levels"]["case"]
    return {name: figures["balanced_accuracy"]["value"] for name, figures in found.items()}


def analysed(path, model):
    with nl.open_slide(path) as slide:
        return nl.analyse(slide, model)


@pytest.fixture(scope="module")
def new_cases(tmp_path_factory):
    return nl.read_data(made_up_archive(tmp_path_factory.mktemp("new"), 40, 50, 16, seed=2))


@pytest.fixture(scope="module")
def pooled():
    return nl.make_recipe("quick", base="pooled", folds=3)


def test_attention_finds_the_tenth_that_carries_the_class_and_beats_the_tiles(
    mosaics, mosaic_model, quick_choice, new_cases
):
    tiles = nl.train(nl.read_data(mosaics), quick_choice.model_copy(update={"learner": "tiles"}))
    assert (mosaic_model.card.learner, tiles.card.learner) == ("attention", "tiles")
    scores = [by_case(nl.evaluate_model(new_cases, model))["ensemble"] for model in (mosaic_model, tiles)]
    assert scores[0] > scores[1]
    for sample in new_cases[:4]:
        result, label = analysed(sample.source, mosaic_model), mosaic_model.classes.index(sample.label)
        assert result.say[is_carrier(50)].sum() > 0.5
        assert result.probabilities[is_carrier(50)].mean(0).argmax() == label


def test_the_card_has_both_scores_and_a_learning_curve(mosaic_model):
    card = mosaic_model.card
    assert [(each.split, each.groups) for each in (card.score, card.site_score)] == [
        ("case", 80),
        ("site", 2),
    ]
    assert "unseen cases" in card.headline
    assert "By site: " in card.headline
    assert [point.cases for point in card.curve] == [6, 13, 27, 53]
    assert [(each.factor, each.is_found) for each in card.confounds] == [("site", False)]


def test_a_saved_model_is_the_same_and_names_no_case_or_site(mosaic_model, new_cases, tmp_path):
    nl.save_model(mosaic_model, tmp_path / "a.lymphoma")
    again = nl.load_model(tmp_path / "a.lymphoma")
    before, after = (analysed(new_cases[0].source, model) for model in (mosaic_model, again))
    assert np.allclose(before.attention, after.attention)
    assert (before.headline, again.card) == (after.headline, mosaic_model.card)
    with zipfile.ZipFile(tmp_path / "a.lymphoma") as file:
        stored = b"".join(map(file.read, file.namelist()))
    assert not re.search(rb"H01-00|Site [01]", stored)


def test_a_site_that_it_has_not_met_gets_the_thresholds_found_by_site(mosaic_model, new_cases):
    """Two sites can say little of a third, however well they went."""
    result = analysed(new_cases[0].source, mosaic_model)
    assert [result.at_site(site).call for site in ("site-0", "Elsewhere", None)] == ["FL", *["uncertain"] * 2]
    assert "has not met the site Elsewhere" in result.at_site("Elsewhere").headline
    assert "from unseen sites" in result.at_site("Elsewhere").headline


def test_nothing_is_named_on_another_stain(mosaic_model, new_cases):
    model = replace(mosaic_model, card=mosaic_model.card.model_copy(update={"stain": "H&E"}))
    result = analysed(new_cases[0].source, model).at_site("Site 0")
    assert [result.of_stain(stain).call for stain in (None, "HE", "CD20")] == ["FL", "FL", "uncertain"]
    assert "The model is for H&E, and this slide is CD20" in result.of_stain("CD20").headline


def test_a_diagnosis_of_one_patient_is_scored_in_neither_the_card_nor_the_report(pooled, new_cases):
    samples = [replace(new_cases[0], label="CLL"), *new_cases[1:13]]
    metrics = summarise(nl.evaluate_recipe(samples, pooled, folds=3))
    assert metrics["counts"]["case"] == nl.train(samples, pooled).card.score.groups == 12
    assert "Too few cases to score: CLL." in metrics["notes"]


def test_neither_the_choice_nor_the_thresholds_see_a_test_case(quick_choice, tmp_path):
    """With other features for all but one of a fold's cases, that one gets the very same answer."""
    samples = nl.read_data(made_up_archive(tmp_path, 30, 20, 16, seed=3))
    first = nl.evaluate_recipe(samples, quick_choice, folds=3, only_first=1)
    kept, *others = np.unique(first.tiles.sample[first.fold == 0])
    for n in others:
        write_features(samples[n].source, 9 * made_up_bag(np.random.default_rng(n), 2, 20, 16), across=10)
    second = nl.evaluate_recipe(samples, quick_choice, folds=3, only_first=1)
    own = first.tiles.sample == kept
    assert first.archive.choices == second.archive.choices
    assert np.array_equal(first.case_probabilities[own], second.case_probabilities[own])
    assert not np.array_equal(first.case_probabilities, second.case_probabilities)


def test_a_diagnosis_that_goes_with_the_site_is_told_first_and_fails_by_site(pooled, tmp_path):
    """The features show the site alone. Nine in ten of a site's cases have its usual diagnosis."""
    rng, samples, said = np.random.default_rng(0), [], []
    looks = 3 * np.eye(8)
    for n in range(80):
        site, is_unusual = n // 10, n % 10 == 0
        path = write_features(tmp_path / f"{n}.h5", rng.normal(size=(8, 8)) + looks[site])
        samples.append(nl.Sample(path, ("FL", "MCL")[(site + is_unusual) % 2], str(n), site=f"Lab {site}"))
    card = nl.train(samples, pooled, progress=lambda step: said.append(step.stage)).card
    warning = next(n for n, stage in enumerate(said) if stage.startswith("Diagnosis goes with site"))
    assert warning < said.index("Reading feature files")
    assert card.headline.endswith("diagnosis went with site, so it may have learned that.")
    assert (card.score.beats_chance, card.site_score.beats_chance) == (True, False)

    found = nl.evaluate_recipe(samples, pooled, "site", folds=3)
    sites = [found.tiles.samples[n].site for n in found.tiles.sample]
    assert len(set(zip(sites, found.fold, strict=True))) == 8
    assert summarise(found)["answers"]["case"]["named"] == 0
    with pytest.raises(nl.LymphomaError, match="0.h5 has no site"):
        nl.evaluate_recipe([replace(samples[0], site=None), *samples[1:]], pooled, "site")


def test_a_small_archive_keeps_the_tile_ensemble(quick_choice, new_cases):
    card = nl.train(new_cases[:14], quick_choice).card
    assert (card.learner, card.choices) == ("tiles", {})


def test_the_tiles_in_memory_do_not_grow_with_the_archive(pooled, new_cases, monkeypatch):
    monkeypatch.setattr(inspection, "MOST_TILES", 200)
    assert [sum(nl.train(new_cases[:count], pooled).card.tiles) for count in (10, 40)] == [200, 200]


@pytest.mark.parametrize(("width", "encoder"), [(17, "made-up"), (16, "conch")])
def test_features_of_another_width_or_encoder_are_refused(mosaic_model, new_cases, tmp_path, width, encoder):
    path = write_features(tmp_path / "other.h5", np.ones((5, width)), encoder)
    said = f"other.h5 has {width} features a tile from {encoder}"
    with pytest.raises(
        nl.LymphomaError, match=f"{said}, and the model needs 16 features a tile from made-up"
    ):
        analysed(path, mosaic_model)
    with pytest.raises(nl.LymphomaError, match=said):
        nl.train([*new_cases[:4], nl.Sample(path, "FL", "other")])


def test_pixels_and_features_cannot_stand_in_for_each_other(mosaic_model, bundled, new_cases, two):
    with pytest.raises(nl.LymphomaError, match="two.tif has no feature file"):
        analysed(two, mosaic_model)
    with pytest.raises(nl.LymphomaError, match="features"):
        analysed(new_cases[0].source, bundled)


def test_the_kidney_cases(real, tmp_path):
    """With the learner that the default chooses there. The benchmark has the choice too."""
    samples = nl.read_data(tcga_archive(real, tmp_path))
    # Asking for so many folds spares it the learning curve.
    found = nl.evaluate_recipe(samples, nl.make_recipe("x", base="attention", folds=2), folds=3, only_first=3)
    answers = summarise(found)["answers"]["case"]
    assert by_case(found)["ensemble"] >= 0.9
    assert answers["named"] >= 1 / 3
    assert answers["named_wrongly"] <= 0.15 * answers["named"]
