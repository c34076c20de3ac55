"""An evaluation judges each image as an analysis would."""

from dataclasses import replace

import cv2
import pytest
from helpers import LINEAR, patchwork

import napari_lymphoma as nl
from napari_lymphoma.evaluation.metrics import summarise
from napari_lymphoma.models.calibration import Level, call_name


def test_a_model_is_not_tested_on_cases_it_has_met(drawn_model, cases):
    old = nl.read_data(cases)
    new = nl.Sample(nl.Slide.from_array(patchwork("FF")), "Follicle", "another")
    mixed = nl.evaluate_model([*old, new], drawn_model)
    assert (mixed.split, (mixed.fold >= 0).sum()) == ("external", 2)
    assert "not a test" in nl.evaluate_model(old, drawn_model).warnings[0]


def test_an_evaluation_says_when_it_scores_guesses(drawn_model):
    other = nl.Sample(nl.Slide.from_array(patchwork("SS")), "Follicle", "other")
    notes = " ".join(summarise(nl.evaluate_model([other], drawn_model))["notes"])
    assert ("scored on a guess: 1 of 1 image." in notes, "Only one class" in notes) == (True, True)


def test_evaluation_excludes_what_analysis_does(drawn_model, cases):
    pixels = patchwork("FFFF", seed=3)
    pixels[:, :224] = cv2.GaussianBlur(pixels[:, :224], (0, 0), 8)
    spoilt = nl.Sample(nl.Slide.from_array(pixels), "Follicle", "spoilt")
    result, evaluation = nl.analyse(spoilt.source, drawn_model), nl.evaluate_model([spoilt], drawn_model)
    assert (evaluation.fold >= 0).tolist() == (result.faults == 0).tolist() == [False, True, True, True]
    assert evaluation.image_probabilities[1] == pytest.approx(result.findings.verdict.probabilities, abs=1e-5)
    recipe = nl.make_recipe("quick", encoders=[{"kind": "handcrafted"}], classifiers=LINEAR, folds=2)
    assert nl.evaluate_recipe([*nl.read_data(cases), spoilt], recipe, folds=2).excluded == 1


@pytest.mark.parametrize(
    ("last_rows", "expected"),
    [(["FFFFFF"] * 2, "Follicle"), (["FFFFPP"] * 2, "uncertain"), (["PFFFFP", "FPFFPF"], "Follicle")],
    ids=["pure", "a region disagrees", "as many tiles disagree, but scattered"],
)
def test_evaluation_and_analysis_give_the_same_answer(drawn_model, last_rows, expected):
    calibration = drawn_model.head.calibration.model_copy(update={"slide": Level(thresholds={0: 0.5})})
    naming = replace(drawn_model, head=replace(drawn_model.head, calibration=calibration))
    slide = nl.Slide.from_array(patchwork("FFFFFF", "FFFFFF", *last_rows))
    evaluation = nl.evaluate_model([nl.Sample(slide, "Follicle", "new")], naming)
    assert nl.analyse(slide, naming).call == call_name(evaluation.image_calls[0], naming.classes) == expected
