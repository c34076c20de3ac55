import csv

import cv2
import numpy as np
import pytest
from skimage.data import immunohistochemistry

import napari_lymphoma as nl
from napari_lymphoma.models.calibration import UNCERTAIN
from napari_lymphoma.slides.samples import sample_file
from napari_lymphoma.training.tiles import find_tiles


def judged_share(model, slides):
    return np.concatenate([nl.analyse(slide, model).calls >= UNCERTAIN for slide in slides]).mean()


def test_the_card(bundled):
    assert bundled.classes == ("CLL", "FL", "MCL")
    assert (bundled.card.score.split, bundled.card.score.groups) == ("case", 29)
    assert not bundled.card.validated
    assert "no better than chance on new patients" in bundled.card.headline
    assert round(bundled.card.gradcam_agreement, 2) == 0.94  # As docs/trust.md says.
    assert "Orlov" in bundled.card.credit


def test_an_immunostain_is_unfamiliar(bundled):
    result = nl.analyse(nl.Slide.from_array(immunohistochemistry()), bundled)
    assert result.call == "unfamiliar"
    assert "Retrain" in result.headline


@pytest.mark.parametrize("pattern", ["breakhis/*/*.jpg", "blood-cells/neutrophil/*.jpg", "tokai/*/*.jpg"])
@pytest.mark.slow
def test_other_tissue_is_not_judged(bundled, real, pattern):
    paths = sorted(real.glob(pattern))
    assert judged_share(bundled, map(nl.open_slide, paths[:: len(paths) // 12])) == 0


def test_the_wrong_magnification_is_not_judged(bundled, real):
    fields = (cv2.imread(str(path))[..., ::-1] for path in sorted(real.glob("nia/*/*.jpg"))[::15])
    small = (cv2.resize(field, (210, 210), interpolation=cv2.INTER_AREA) for field in fields)
    assert judged_share(bundled, map(nl.Slide.from_array, small)) == 0


def test_the_sample_fields_are_familiar_but_were_not_trained_on(bundled, real):
    with sample_file("nia-fields.csv").open() as table:
        samples = [nl.Sample(real / "nia" / row["file"], row["label"]) for row in csv.DictReader(table)]
    assert not np.isin(find_tiles(samples, bundled.recipe).rows.source, bundled.memory.met).any()
    assert {nl.analyse(nl.open_slide(sample.source), bundled).call for sample in samples} == {"uncertain"}
