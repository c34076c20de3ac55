"""Results by slide and model, and the models themselves."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import shapely
from helpers import patchwork, write_tiff

import napari_lymphoma as nl
from napari_lymphoma.base.files import cache_folder
from napari_lymphoma.slides.tissue import Tissue

FIRST_TILE = shapely.box(0, 0, 100, 100)


@pytest.fixture
def slide(project, tmp_path):
    (entry,) = project.add([write_tiff(tmp_path / "a.tif", patchwork("FF"))])
    with project.open(entry) as opened:
        yield opened


@pytest.fixture
def model(drawn_model):
    return drawn_model.card.identity


def test_results_are_kept_by_slide_and_model_and_a_part_leaves_the_whole(
    project, slide, drawn_model, model, make
):
    project.analyse(slide)
    project.analyse(slide, drawn_model)
    project.analyse(slide, drawn_model, region=FIRST_TILE)
    again = nl.open_project(project.folder)
    assert again.result(slide).classes == ("CLL", "FL", "MCL")
    assert (len(again.result(slide, model)), len(again.result(slide, model, whole=False))) == (2, 1)
    assert again.result(slide, whole=False) is None
    assert "Follicle" in again.entry(slide).answer(model).text
    with again.open(again.add([make("b.tif")])[0]) as other:
        assert again.result(other, model) is None
    assert list(project.feature_folder(slide).iterdir())
    assert not list(cache_folder().glob("features/*"))


def test_an_answer_is_out_of_date_once_the_pixel_size_or_mask_changes(project, slide, drawn_model, model):
    project.analyse(slide, drawn_model)
    project.describe(slide, mpp=0.52)
    assert (project.entry(slide).answer(model), project.result(project.take(slide), model)) == (None, None)
    project.describe(slide, mpp=None)
    assert project.entry(slide).answer(model)
    project.save_mask(slide, Tissue(np.array([[1, 0]], np.uint8), 224))
    assert project.entry(slide).answer(model) is None
    project.save_result(project.result(slide, model))  # As when she includes a tile by hand.
    assert project.entry(slide).answer(model) is None
    assert len(project.analyse(slide, drawn_model)) == 1
    assert project.entry(slide).answer(model)


def test_a_new_name_reaches_every_result(project, slide, drawn_model, model):
    project.analyse(slide, drawn_model, region=FIRST_TILE)
    project.rename_model(model, " ../my  model ")
    assert project.result(slide, model, whole=False).about.card.name == "../my model"
    project.analyse(slide, drawn_model)  # It was loaded under its old name.
    assert project.entry(slide).answer(model).model_name == "../my model"
    project.rename_model(model, "other")
    names = project.entry(slide).answer(model).model_name, project.result(slide, model).about.card.name
    assert (*names, project.models.load(model).card.name) == ("other",) * 3


def test_deleting_a_model_takes_only_its_own_results(project, slide, drawn_model, model, bundled):
    project.analyse(slide)
    project.analyse(slide, drawn_model)
    project.models.choose(model)
    project.describe(slide, model=model, waiting_for=model)
    project.delete_model(model)
    entry = project.entry(slide)
    assert (list(entry.answers), entry.model, entry.waiting_for) == ([bundled.card.identity], None, None)
    assert (project.models.current, project.result(slide, model)) == (bundled.card.identity, None)
    assert project.result(slide) is not None
    with pytest.raises(nl.LymphomaError, match="bundled model cannot"):
        project.delete_model(bundled.card.identity)


def test_a_model_is_found_by_its_name_or_code(project, drawn_model, model):
    source = project.models.source(project.models.add(drawn_model))
    assert [project.models.find(given) for given in ("DRAWN", model[:8], source)] == [source] * 3
    with pytest.raises(nl.LymphomaError, match="neither a model file nor .*drawn"):
        project.models.find("other")
    project.models.add(replace(drawn_model, card=drawn_model.card.model_copy(update={"identity": "a" * 32})))
    with pytest.raises(nl.LymphomaError, match=r"2 models are called 'drawn'.*\(aaaaaaaa\)"):
        project.models.find("drawn")


def test_stray_and_damaged_files_among_the_models_are_passed_over(project, drawn_model_file, bundled, caplog):
    (folder := project.folder / "models").mkdir()
    shutil.copy(drawn_model_file, folder / "mine.lymphoma")
    (folder / f"{'a' * 32}.lymphoma").write_text("cut")
    (folder / "current.json").write_text("{")
    assert list(project.models.cards()) == [project.models.current] == [bundled.card.identity]
    assert len(caplog.messages) == 3
    with pytest.raises(nl.LymphomaError, match="not filed under its own identity"):
        project.models.load("mine")
