import csv
import json

import numpy as np
import pytest
import tifffile
from helpers import patchwork, write_tiff
from made_archives import is_carrier, made_up_archive, made_up_bag, write_features

import napari_lymphoma as nl
from napari_lymphoma.cli.main import main

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _in_a_folder_with_the_model(tmp_path, monkeypatch, mosaic_model):
    monkeypatch.chdir(tmp_path)
    nl.save_model(mosaic_model, "mine.lymphoma")


def table(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def bag(seed, label=0):
    return made_up_bag(np.random.default_rng(seed), label, 50, 16)


def test_train_and_evaluate_from_a_folder_and_its_spreadsheet(tmp_path, capsys):
    folder = made_up_archive(tmp_path / "archive", 12, 10, 8, seed=5, sites=3)
    (folder / "cases.csv").write_text((folder / "cases.csv").read_text().replace("MCL", "<b>MCL"))
    assert main(["train", "archive", "--recipe", "pooled", "--out", "new.lymphoma"]) == 0
    said = capsys.readouterr()
    assert "matched 12 cases to 12 slides" in said.err
    assert "3 unseen sites" in " ".join(said.out.split())
    assert main(["evaluate", "archive", "--recipe", "pooled", "--split", "site", "--out", "report"]) == 0
    metrics = json.loads((tmp_path / "report/metrics.json").read_text())
    assert (metrics["split"], metrics["counts"]["case"], metrics["folds"]) == ("site", 12, 3)
    assert "<b>MCL" not in (tmp_path / "report/report.html").read_text()


def test_a_case_with_several_slides_gets_one_answer(tmp_path, capsys):
    """Its second slide has no tumour, so attention gives that little say."""
    write_features(tmp_path / "new/H25-0001 A1.h5", bag(1), across=10)
    write_features(tmp_path / "new/H25-0001 A2.h5", bag(2)[~is_carrier(50)])
    write_features(tmp_path / "new/H25-0002.h5", bag(3, label=1))
    (tmp_path / "new/cases.csv").write_text("Case,Site\nH25-0001,Site 0\nH25-0002,Elsewhere")
    assert main(["predict", "new", "--model", "mine.lymphoma", "--out", "out"]) == 0
    assert "Case H25-0001, from 2 slides" in capsys.readouterr().out
    first, second = table(tmp_path / "out/case-answers.csv")
    assert (first["case"], first["slides"], float(first["prob_FL"]) > 0.5) == ("H25-0001", "2", True)
    assert (second["call"], "has not met the site Elsewhere" in second["message"]) == ("uncertain", True)
    # With no coords there is nothing to draw.
    assert not (tmp_path / "out/H25-0002.h5/overview.png").exists()
    assert len(table(tmp_path / "out/H25-0002.h5/tiles.csv")) == 50


def test_the_map_is_drawn_on_the_slide_that_the_features_came_from(tmp_path):
    write_features(tmp_path / "new/features/a.h5", bag(1), across=10)
    write_tiff(tmp_path / "new/a.tif", np.tile(patchwork("F"), (5, 10, 1)))
    assert main(["predict", "new", "--model", "mine.lymphoma", "--site", "Site 1", "--out", "out"]) == 0
    (summary,) = (tmp_path / "out").glob("*/summary.json")
    found = json.loads(summary.read_text())
    assert (found["slide"], found["call"], found["new_site"]) == ("a.tif", "FL", False)
    attention = tifffile.imread(summary.with_name("attention.ome.tif"))
    assert np.nansum(attention, 0).argmax() == 3  # The column that the carriers lie in.
    assert table(summary.with_name("tiles.csv"))[13]["minx"] == "672"
