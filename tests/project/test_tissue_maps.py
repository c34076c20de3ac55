import shutil

import numpy as np
import pytest
import shapely
from helpers import TWO, TWO_STROKES, patchwork, stroke, write_tiff

import napari_lymphoma as nl
from napari_lymphoma.base.progress import silent
from napari_lymphoma.batch.tissue_runs import map_project
from napari_lymphoma.project import tissue_work
from napari_lymphoma.project.opening import copy_project
from napari_lymphoma.slides.tissue import Tissue


@pytest.fixture
def study(tmp_path, two):
    """A project of two like slides, with strokes on the first."""
    project = nl.open_project(tmp_path / "study", create=True)
    slides = shutil.copy(two, tmp_path), write_tiff(tmp_path / "other.tif", patchwork(*TWO, seed=4))
    first, _ = project.add(slides)
    project.tissue_maps[project.tissue_maps.create("Halves")].strokes.edit(first.identity, TWO_STROKES)
    return project


def current(project):
    return project.tissue_maps[project.tissue_maps.current]


def were_stored(project):
    model = tissue_work.teach(project, current(project))
    return [done.was_stored for done in map_project(project, current(project), model, "cpu", silent)]


def test_maps_and_diagnoses_share_no_class(study):
    study.labels.edit(study.slides()[0].identity, [stroke("FL", 1, 0)])
    assert tissue_work.teach(study, current(study)).classes == ("Follicle", "Paracortex")
    assert list(study.labels.classes()) == ["FL"]
    assert {a.label for sample in nl.read_data(study) for a in sample.annotations} == {"FL"}
    second = study.tissue_maps[study.tissue_maps.create("halves")]
    assert (second.settings().name, second.strokes.classes()) == ("halves 2", {})


def test_a_slide_is_mapped_again_only_when_something_it_depends_on_has_changed(study):
    first, other = study.slides()
    assert (were_stored(study), were_stored(study)) == ([False, False], [True, True])
    current(study).rename("Renamed"), current(study).set_smallest(80)
    current(study).strokes.recolour_class("Follicle", "#123456")
    assert were_stored(study) == [True, True]
    study.describe(other, mpp=0.55)
    assert were_stored(study) == [True, False]
    study.save_mask(other, Tissue(np.ones((56, 224), np.uint8), 8))
    assert were_stored(study) == [True, False]
    current(study).strokes.edit(first.identity, [stroke("Follicle", 2, 0)])
    assert were_stored(study) == [False, False]


def test_a_slide_that_has_moved_goes_on_teaching_until_its_strokes_change(study, tmp_path):
    tissue_work.teach(study, current(study))
    (tmp_path / "two.tif").unlink()
    current(study).rename_class("Follicle", "Nodule")
    assert tissue_work.teach(study, current(study)).classes == ("Nodule", "Paracortex")
    current(study).strokes.edit(study.slides()[0].identity, [stroke("Nodule", 2, 0)])
    with pytest.raises(
        nl.LymphomaError, match="The strokes on two.tif are left out: two.tif is no longer at"
    ):
        tissue_work.teach(study, current(study))


@pytest.mark.parametrize("name", ["taught.safetensors", "result.tissuemap", "areas.json"])
def test_what_can_be_made_again_is_when_it_is_damaged(study, name):
    were_stored(study)
    (path := current(study).slide_folder(study.slides()[0].identity) / name).write_bytes(b"?")
    were_stored(study)
    assert (were_stored(study), path.stat().st_size > 1) == ([True, True], True)


def test_a_loaded_map_is_extended_and_keeps_its_classes(study, tissue_model):
    stored = study.tissue_maps[study.tissue_maps.create("Theirs", tissue_model)]
    assert tissue_work.teach(study, stored).card.identity == tissue_model.card.identity
    stored.strokes.edit(study.slides()[1].identity, [stroke("Follicle", 1, 0)])
    assert tissue_work.teach(study, stored).card.strokes == (3, 2)
    with pytest.raises(nl.LymphomaError, match="came with the loaded map"):
        stored.rename_class("Follicle", None)


def test_strokes_go_with_a_copy_of_the_project_and_with_a_removed_slide(study, tmp_path):
    copy, first = copy_project(study, tmp_path / "copy"), study.slides()[0]
    study.remove(first)
    current(study).strokes.undo(first.identity)
    assert (current(study).strokes.labelled(), len(current(copy).strokes.read(first.identity))) == ([], 4)


def test_a_change_to_either_mask_is_noticed(study):
    entry, digests = study.slides()[0], []
    for value, cells in ((1, True), (1, False), (0, False), (1, True)):
        study.save_mask(entry, Tissue(np.full((4, 4), value, np.uint8), 8), cells)
        digests.append(study.entry(entry).mask_digest)
    assert (len(set(digests[:3])), digests[3]) == (3, digests[2])


def test_going_over_a_stroke_by_hand_leaves_no_shaving_of_it(study):
    strokes, identity = current(study).strokes, study.slides()[1].identity
    first, second = (shapely.LineString([(100, y), (600, y)]).buffer(30) for y in (200, 210))
    strokes.edit(identity, [nl.Annotation(first, "Follicle")])
    strokes.edit(identity, [nl.Annotation(second, "Paracortex")])
    assert [each.label for each in strokes.read(identity)] == ["Paracortex"]
    strokes.edit(identity, erase=shapely.box(300, 0, 360, 400))
    assert len(strokes.read(identity)) == 2


def test_a_project_that_names_a_foundation_model_starts_no_download(study, monkeypatch):
    monkeypatch.setattr("napari_lymphoma.features.foundation.fetch", None)
    current(study).set_recipe(nl.load_recipe("tissue-map:owkin/phikon"))
    with pytest.raises(nl.LymphomaError, match="run `napari-lymphoma fetch owkin/phikon`"):
        tissue_work.teach(study, current(study))
