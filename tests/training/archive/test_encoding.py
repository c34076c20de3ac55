"""An archive of slides: what is encoded, by whom, and where it is kept."""

import shutil

import numpy as np
import pytest
from helpers import QUICK_ATTENTION, local_cluster, patchwork, write_tiff

import napari_lymphoma as nl
from napari_lymphoma.features import cache
from napari_lymphoma.features.extractor import Preparation
from napari_lymphoma.training.archive import encoding

pytestmark = pytest.mark.slow


class Stop(Exception):
    pass


@pytest.fixture(scope="module")
def quick():
    return nl.make_recipe("quick", base="pooled", encoders=[{"kind": "handcrafted"}], folds=2)


@pytest.fixture
def project(drawn_archive, tmp_path):
    made = nl.open_project(tmp_path / "study", create=True)
    made.add_archive(shutil.copytree(drawn_archive, tmp_path / "archive"))
    return made


@pytest.fixture
def encoded(monkeypatch):
    """The name of the slide, for each tile that this process reads to encode it."""
    names, read = [], Preparation.read

    def counting(self, slide, boxes, *others):
        names.extend([slide.name] * len(boxes))
        return read(self, slide, boxes, *others)

    monkeypatch.setattr(Preparation, "read", counting)
    return names


def test_a_run_goes_on_after_a_stop_and_a_new_case_costs_one_case(project, quick, encoded, tmp_path):
    def stop(step):
        if step.stage == "Encoding tiles":
            raise Stop

    with pytest.raises(Stop):
        nl.train(nl.read_data(project), quick, progress=stop)
    assert 0 < len(encoded) < 18
    assert nl.train(nl.read_data(project), quick).card.cases == (4, 3)
    assert len(encoded) == 18

    cache.prune(0)  # The project has them, and not the cache.
    write_tiff(tmp_path / "archive/H25-0001.tif", patchwork("PP", seed=40))
    with (tmp_path / "archive/cases.csv").open("a") as table:
        table.write("\nH25-0001,MCL")
    project.add_archive(tmp_path / "archive")
    assert nl.train(nl.read_data(project), quick).card.cases == (4, 4)
    assert encoded[18:] == ["H25-0001.tif"] * 2


def test_several_devices_share_the_encoding(project, quick, encoded, monkeypatch):
    monkeypatch.setattr(encoding, "matching_devices", lambda name: ("cpu", "cpu"))
    assert nl.train(nl.read_data(project), quick).card.tiles == (10, 8)
    assert encoded == []


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_cluster_shares_the_encoding(project, quick, encoded):
    with local_cluster(n_workers=1, threads_per_worker=1) as cluster:
        model = nl.train(nl.read_data(project), quick, scheduler=cluster.scheduler_address)
    assert (model.card.tiles, encoded) == ((10, 8), [])


def test_a_model_with_attention_has_one_stain_and_grad_cam(drawn_archive):
    model = nl.train(
        nl.read_data(drawn_archive), nl.make_recipe("quick", base="attention", **QUICK_ATTENTION)
    )
    assert (model.card.stain, model.card.tiles) == ("H&E", (10, 8))
    assert "Only H&E is used, so not 1 slide of CD20." in model.card.notes
    assert [each.factor for each in model.card.confounds] == ["colour"]
    slide = nl.Slide.from_array(patchwork("FP", seed=50))
    result = nl.analyse(slide, model)
    assert result.probabilities.argmax(1).tolist() == [0, 1]
    heat = nl.tile_heatmaps(slide, model, result.boxes, unfamiliar=True)
    assert np.array_equal(heat.mean((2, 3)).argmax(1), [0, 1])


def test_every_slide_that_cannot_be_used_is_named_before_any_is_encoded(project, quick, encoded, tmp_path):
    for name in ("H24_0002 B", "H24_0004 B"):
        (tmp_path / f"archive/{name}.tif").write_text("not a slide")
    with pytest.raises(nl.LymphomaError, match="(?s)2 slides cannot be used.*0002 B.*0004 B"):
        nl.train(nl.read_data(tmp_path / "archive"), quick)
    assert encoded == []
