"""Results are kept by slide and model."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from helpers import patchwork, released_store, write_tiff

import napari_lymphoma as nl
from napari_lymphoma.features import devices
from napari_lymphoma.formats.table import write_tiles


def model_shown(state):
    return state.result and state.result.about.card.identity


def test_choosing_a_model_on_one_slide_leaves_the_others_map(desk, small, bundled, drawn_model):
    first, second = desk.analysed(small[0]), desk.analysed(small[1])
    before = first.result
    desk.models.choose(bundled.card.identity, second)
    desk.settle()
    assert (first.result, model_shown(second)) == (before, bundled.card.identity)
    desk.slides.activate(first)
    desk.settle()
    assert (first.result, desk.models.model.card) == (before, drawn_model.card)
    assert set(desk.project.entry(second.slide).answers) == {bundled.card.identity, drawn_model.card.identity}
    assert (desk.open(small[2]).result, desk.models.model, desk.errors) == (None, bundled, [])


def test_a_part_does_not_overwrite_the_whole(desk, small):
    state = desk.analysed(small[2])
    desk.plugin.analyse.analysing.analyse(shapely.box(0, 0, 100, 100))
    desk.settle()
    assert len(state.result) == 1
    desk.slides.close(state)
    assert len(desk.open(small[2]).result) == 4


def test_analysing_one_slide_does_not_stop_another(desk, small):
    states = [desk.open(path) for path in small[:2]]
    for state in states:
        desk.slides.activate(state)
        desk.plugin.analyse.analysing.analyse()
    desk.settle()
    assert [state.result.leading.tolist() for state in states] == [[0] * 4, [1] * 4]


def test_one_slides_colours_never_lie_on_another(desk, small):
    analysed, plain = desk.analysed(small[0]), desk.open(small[1])
    for state, is_coloured in ((analysed, True), (plain, False)):
        desk.slides.activate(state)
        assert not desk.viewer.layers["Map"].data.any()
        desk.settle()
        assert desk.viewer.layers["Map"].data.any() == is_coloured


def test_a_replaced_slide_shows_no_stale_result(desk, small):
    desk.slides.close(desk.analysed(small[0]))
    assert desk.open(write_tiff(small[0], patchwork("PP"))).result is None


def test_a_dropped_result_finds_its_slide_in_either_order(desk, small, bundled, tmp_path):
    for path, result_first in zip(small, (True, False), strict=False):
        with nl.open_slide(path) as slide:
            nl.write_result(slide, bundled, result := nl.analyse(slide, bundled), tmp_path / path.stem)
        for each in (tmp_path / path.stem, path)[:: 1 if result_first else -1]:
            desk.open(each)
        assert np.array_equal(desk.slides.active.result.probabilities, result.probabilities)
    assert (desk.names(), desk.errors) == (["a.tif", "b.tif", "Map"], [])


def test_what_0_1_0_stored_is_on_the_slide(home, new_desk):
    old, desk = released_store(home), new_desk()
    state = desk.open(old.labelled)
    assert (state.entry.case, state.slide.scale.x, len(state.result)) == ("patient-1", 0.4, 28)
    assert (len(state.labels), len(desk.viewer.layers["Labels"].data)) == (6, 6)
    # Its map is by a bundled model that is no longer bundled.
    state = desk.open(old.analysed)
    assert (len(state.result), desk.models.model) == (2, None)
    desk.plugin.analyse.analysing.analyse()
    desk.settle()
    assert (state.result.about.card.name, len(state.entry.answers), desk.errors) == ("fixture", 2, [])


@pytest.mark.slow
def test_two_slides_of_one_name_are_exported_side_by_side(desk, small, tmp_path):
    for path in (small[0], small[1].rename(tmp_path / "a.tif"), small[0]):
        desk.analysed(path)
        desk.plugin.analyse.exporting.export(tmp_path / "out")
        desk.settle()
    exported = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert (exported, desk.errors) == (["a.tif results", "a.tif results (2)"], [])


def test_a_damaged_list_of_classes_is_named_and_left_alone(project, new_desk, small):
    (project.folder / "classes.json").write_text("{")
    desk = new_desk()
    assert desk.analysed(small[0]).result is None
    assert "classes.json is damaged" in desk.errors[-1]
    assert (project.folder / "classes.json").read_text() == "{"


def test_an_estimate_is_neither_stored_nor_recoloured_as_a_part(desk, small, bundled, drawn_model):
    state = desk.open(small[2])
    whole = nl.analyse(state.slide, drawn_model)
    estimate = replace(whole, drawn=np.arange(4), unseen=np.array([[0, 0]]))
    estimate = replace(estimate, about=whole.about.model_copy(update={"complete": False}))
    assert desk.plugin.analyse.analysing.adopt(estimate)
    desk.settle()
    assert "An estimate" in desk.viewer.canvas.overlays.text.text
    desk.models.choose(bundled.card.identity, state)
    desk.settle()
    assert (state.result, list(desk.project.folder.rglob("*.tilemap")), desk.errors) == (None, [], [])


def test_a_dropped_table_does_not_lie_on_the_next_slide(desk, small, tmp_path):
    write_tiles(desk.analysed(small[0]).result, tmp_path / "tiles.csv")
    desk.drop(tmp_path / "tiles.csv")
    dropped = [layer for layer in desk.viewer.layers if layer.name.startswith("Probability")]
    assert any(layer.visible for layer in dropped)
    desk.open(small[1])
    assert not any(layer.visible for layer in dropped)


def test_the_window_says_that_a_card_was_passed_over(desk, small, monkeypatch):
    told = []
    desk.workspace.messages.told.connect(lambda message, is_error: told.append(message))
    for name, value in {
        "gpus": lambda: ["cuda:0"],
        "_faults": {"cuda:0": "too old"},
        "_noted": set(),
    }.items():
        monkeypatch.setattr(devices, name, value)
    assert desk.analysed(small[0]).result
    assert "The graphics card cuda:0 cannot run (too old). The processor is used instead." in told
