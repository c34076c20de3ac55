"""Each patient has a stain of their own and a label that means nothing, so any skill is a leak."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import texture
from PIL import Image

import napari_lymphoma as nl
from napari_lymphoma.evaluation.metrics import summarise
from napari_lymphoma.training.splits import make_folds
from napari_lymphoma.training.tiles import find_tiles

FOREST = {"kind": "extra_trees", "params": {"n_estimators": 30}}
COLOUR = nl.make_recipe(
    "colour", tiling={"size": 112}, encoders=[{"kind": "handcrafted"}], classifiers=[FOREST]
)
CHANCE = "no better than chance on new patients"


def patient(case, image=0):
    stain = np.random.default_rng(case).uniform(0.6, 1, 3) ** [0.6, 1, 0.6]
    return (texture("Paracortex", 224, 224, 10 * case + image) * stain).astype(np.uint8)


def sample(pixels, case, name):
    return nl.Sample(nl.Slide.from_array(pixels), "AB"[case % 2], name)


def resaved(pixels):
    return cv2.imdecode(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 85])[1], cv2.IMREAD_COLOR)


@pytest.fixture(scope="module")
def patients():
    return [sample(patient(case), case, str(case)) for case in range(16)]


@pytest.fixture(scope="module")
def honest(patients):
    return nl.train(patients, COLOUR)


@pytest.mark.parametrize("blank", [None, " "])
def test_a_blank_case_puts_no_patient_on_both_sides(patients, honest, blank):
    unnamed = [sample(patient(case, 1), case, blank) for case in range(16)]
    card = nl.train(patients + unnamed, COLOUR).card
    assert (card.score, card.tiles) == (honest.card.score, (64, 64))
    assert CHANCE in card.headline
    with pytest.raises(nl.LymphomaError, match="and 15 more have no case, though other images do"):
        nl.evaluate_recipe(patients + unnamed, COLOUR)


@pytest.mark.slow
def test_remembered_images_with_no_case_do_not_leak_either(patients):
    parent = nl.train([sample(patient(case, 1), case, None) for case in range(16)], COLOUR)
    assert nl.train(patients, parent).card.score == nl.train(patients, parent, keep_old_data=False).card.score


@pytest.mark.parametrize("copied", [resaved, np.rot90, lambda pixels: resaved(pixels[::-1].copy())])
@pytest.mark.slow
def test_a_copy_under_another_case_name_joins_its_original(patients, honest, copied):
    copies = [sample(copied(patient(case)), case, f"copy {case}") for case in range(16)]
    card = nl.train(patients + copies, COLOUR).card
    assert (card.score.groups, card.validated) == (16, False)
    assert "16 of the 32 images repeat the tissue of another" in " ".join(card.notes)
    assert nl.train(copies, honest).card.score.groups == 16
    assert not nl.train(copies, honest).card.validated
    assert "not a test" in nl.evaluate_model(copies, honest).warnings[0]


def test_copies_with_no_case_are_never_trained_on_while_their_original_is_tested(patients):
    both = [replace(each, case=None) for each in patients]
    both += [sample(np.rot90(patient(case)), case, None) for case in range(16)]
    tiles = find_tiles(both, COLOUR)
    folds = make_folds(tiles.rows, tiles.boxes, 5)
    for fold in folds:
        tested, taught = tiles.sample[folds.members(fold)], tiles.sample[folds.training(frozenset([fold]))]
        assert len(taught)
        assert set(tested % 16).isdisjoint(taught % 16)


def test_the_bundled_model_recognises_its_training_fields_when_saved_again(bundled, real, tmp_path):
    samples = []
    for label in bundled.classes:
        with Image.open(sorted((real / "nia" / label).iterdir())[3]) as image:
            image.transpose(Image.Transpose.ROTATE_90).save(tmp_path / f"{label}.jpg", quality=80)
        samples.append(nl.Sample(tmp_path / f"{label}.jpg", label, f"new {label}"))
    assert "not a test" in nl.evaluate_model(samples, bundled).warnings[0]


def test_an_evaluation_at_chance_says_so(patients):
    metrics = summarise(nl.evaluate_recipe(patients, COLOUR.model_copy(update={"folds": 2})))
    assert CHANCE in metrics["caution"]
    assert (metrics["comparisons"]["paired_by"], metrics["chance"]) == ("fold", 0.5)
