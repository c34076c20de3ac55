from dataclasses import replace

import pytest
import shapely
from helpers import patchwork, write_cases

import napari_lymphoma as nl
from napari_lymphoma.training.tiles import find_tiles

SLIDE = nl.Slide.from_array(patchwork("FFFPPPSSS", "FFFPPPSSS", seed=11))


def outline(label, left, right, bottom=2):
    return nl.Annotation(shapely.box(224 * left, 0, 224 * right, 224 * bottom), label)


OUTLINES = outline("F", 0, 3), outline("P", 3, 6), outline("S", 6, 9)


def tiles(model):
    return dict(zip(model.classes, model.card.tiles, strict=True))


@pytest.fixture(scope="module")
def outlined(linear_start):
    return nl.train([nl.Sample(SLIDE, annotations=OUTLINES)], linear_start, keep_old_data=False)


def test_labelling_a_whole_image_again_replaces_what_was_remembered(drawn_model, cases):
    corrected = replace(nl.read_data(cases)[0], label="paracortex")
    previews = []
    model = nl.train([corrected], drawn_model, on_preview=previews.append)
    assert model.card.tiles == (20, 28)
    assert model.card.before is None  # The parent has met that case, so it cannot be tested on it.
    assert [preview.is_preview for preview in (*previews, model)] == [True, False]


@pytest.mark.slow
def test_correcting_one_tile_keeps_the_others_of_its_slide(drawn_model, outlined, cases):
    corrected = replace(nl.read_data(cases)[0], annotations=(outline("Paracortex", 0, 1, 1),))
    assert nl.train([corrected], drawn_model).card.tiles == (23, 25)
    one_tile = nl.Sample(SLIDE, annotations=(outline("P", 0, 1, 1),))
    assert tiles(nl.train([one_tile], outlined)) == {"F": 5, "P": 7, "S": 6}


def test_an_outline_deleted_from_the_annotations_is_forgotten(outlined):
    model = nl.train([nl.Sample(SLIDE, annotations=(outline("F", 0, 2), OUTLINES[1]))], outlined)
    assert (tiles(model), len(model.memory.vectors)) == ({"F": 4, "P": 6}, 10)


@pytest.mark.slow
def test_a_label_store_takes_back_its_own_labels_and_no_others(drawn_model, cases):
    mine = nl.Sample(SLIDE, annotations=OUTLINES[2:], label_store="mine")
    taught = nl.train([mine], drawn_model, label_store="mine")
    other = nl.read_data(cases)[:1]
    assert tiles(nl.train(other, taught, label_store="mine")) == {"Follicle": 24, "Paracortex": 24}
    assert tiles(nl.train(other, taught, label_store="a colleague's"))["S"] == 6


@pytest.mark.slow
def test_old_data_lends_the_new_laboratory_no_evidence(naming_model, tmp_path):
    model = nl.train(nl.read_data(write_cases(tmp_path, 3, ["Sinus", "Follicle"])), naming_model)
    calibration = model.head.calibration
    assert (calibration.tile.thresholds, calibration.slide.thresholds) == ({}, {})
    assert sum(calibration.evidence.leaned) <= 6
    inherited = nl.analyse(nl.Slide.from_array(patchwork("PPP")), model)
    assert "There is no count of unseen cases behind this answer." in inherited.headline


@pytest.mark.parametrize("order", [1, -1])
def test_the_inner_of_nested_outlines_wins(bundled, order):
    nested = (outline("node", 0, 9), outline("follicle", 1, 2, 1))[::order]
    found = find_tiles([nl.Sample(SLIDE, annotations=nested)], bundled.recipe)
    assert (found.boxes[found.rows.label == 0].tolist(), len(found.rows)) == ([[224, 0, 224, 224]], 18)


def test_the_pixel_size_of_a_sample_holds_for_an_open_slide(bundled):
    assert set(find_tiles([nl.Sample(SLIDE, "F", mpp=0.25)], bundled.recipe).boxes[:, 2]) == {448}
