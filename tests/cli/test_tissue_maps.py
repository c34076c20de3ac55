import csv
import json
import shutil
from dataclasses import replace

import pytest
import shapely
import tifffile
from helpers import TWO, TWO_STROKES, patchwork, write_strokes, write_tiff
from shapely.geometry import shape

import napari_lymphoma as nl
from napari_lymphoma.batch.inputs import find_inputs
from napari_lymphoma.cli.main import main

NAMES = {"Follicle": "=Keimzentrum <b>$ä$", "Paracortex": "T zone*"}


def run(*arguments):
    return main(list(map(str, arguments)))


def read(path):
    return json.loads(path.read_text("utf-8"))


def rows(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


@pytest.fixture
def data(tmp_path, two):
    (folder := tmp_path / "data").mkdir()
    shutil.copy(two, folder)
    write_strokes(folder / "two.geojson", TWO_STROKES)
    (folder / "manifest.csv").write_text("file,annotations\ntwo.tif,two.geojson")
    return folder


def test_train_then_predict(data, tmp_path, capsys):
    write_strokes(data / "two.geojson", [replace(each, label=NAMES[each.label]) for each in TWO_STROKES])
    model, out = tmp_path / "m.lymphoma", tmp_path / "out"
    assert run("train", data, "--recipe", "tissue-map", "--out", model) == run("info", model) == 0
    assert capsys.readouterr().out.count("100% right on 4 held-out strokes") == 2
    assert run("predict", data / "two.tif", "--model", model, "--out", out, "--gradcam") == 0

    summary = read(out / "two.tif/summary.json")
    assert (summary["call"], summary["probabilities"]) == (None, None)
    halves = dict.fromkeys(NAMES.values(), 0.1)
    assert summary["area_mm2"] == pytest.approx(halves | {"unfamiliar": 0}, abs=0.004)
    features = read(out / "two.tif/regions.geojson")["features"]
    assert [feature["properties"]["classification"]["name"] for feature in features] == list(halves)
    for feature, name in zip(features, halves, strict=True):
        outline, area = shape(feature["geometry"]), feature["properties"]["measurements"]["Area mm^2"]
        assert (outline.is_valid, outline.area / 4e6, area) == (
            True,
            *[pytest.approx(summary["area_mm2"][name])] * 2,
        )
    assert [row["class"] for row in rows(out / "two.tif/regions.csv")] == ["'=Keimzentrum <b>$ä$", "T zone*"]
    (row,) = rows(out / "cohort.csv")
    assert (row["call"], row["regions_T zone*"], round(float(row["share_T zone*"]), 1)) == ("", "1", 0.5)
    assert tifffile.imread(out / "two.tif/classes.ome.tif")[0, [0, -1]].tolist() == [1, 2]
    assert tifffile.imread(out / "two.tif/gradcam.ome.tif").shape == (2, 14, 56)
    assert all(region.predicted for region in nl.read_annotations(out / "two.tif/regions.geojson"))
    assert find_inputs([tmp_path]) == [data / "two.tif"]


def test_a_rerun_is_skipped_unless_the_smallest_region_differs(two, tissue_model_file, tmp_path):
    def status(**options):
        return nl.predict([two], tmp_path, tissue_model_file, **options)[0].status

    assert [status(), status(), status(smallest_um=900)] == ["analysed", "skipped", "analysed"]
    assert read(tmp_path / "two.tif/summary.json")["regions"]["Follicle"]["count"] == 0


def test_one_kind_of_result_does_not_replace_the_other(two, tissue_model_file, drawn_model_file, tmp_path):
    models = {"a diagnosis": drawn_model_file, "a tissue map": tissue_model_file}
    for (kind, first), second in zip(models.items(), reversed(models.values()), strict=True):
        (outcome,) = nl.predict([two], tmp_path / kind, first)
        with pytest.raises(nl.LymphomaError, match=f"holds {kind}, which would be lost"):
            nl.predict([two], tmp_path / kind, second)
        assert {path.name for path in outcome.job.folder.glob("[!.]*")} == set(outcome.summary["files"])


def test_the_report_keeps_her_names_as_text(data, tmp_path):
    strokes = tuple(replace(each, label=NAMES[each.label]) for each in TWO_STROKES)
    with nl.open_slide(data / "two.tif") as slide:
        model = nl.train([nl.Sample(slide, annotations=strokes)], nl.load_recipe("tissue-map"))
        nl.write_result(slide, model, nl.analyse(slide, model), tmp_path / "out", report=True)
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert ("&lt;b&gt;" in page, "<b>" in page, "held-out strokes" in page) == (True, False, True)


def test_diagnosing_within_a_class(two, tissue_model_file, drawn_model_file, tmp_path, capsys):
    start = "predict", two, "--out", tmp_path, "--model", drawn_model_file
    assert run(*start) == run(*start, "--within", tissue_model_file, "paracortex") == 0
    summary = read(tmp_path / "two.tif/summary.json")
    assert (summary["within"], sum(summary["tiles"].values())) == (["Paracortex"], 8)
    assert run(*start, "--within", tissue_model_file, "Fat") == 1
    assert "halves has no class 'Fat', only Follicle, Paracortex" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--model", "MAP", "--guesses"], "is a tissue map"),
        (["--model", "MAP", "--smallest", "nan"], "must be 0 to 5000"),
        (["--smallest", "50"], "is for a tissue map"),
        (["--within", "MAP"], "at least one of its classes"),
        (["--within", "default", "FL"], "not a tissue map"),
    ],
)
def test_options_that_do_not_go_together(two, tissue_model_file, tmp_path, capsys, options, cause):
    given = [tissue_model_file if each == "MAP" else each for each in options]
    assert (run("predict", two, "--out", tmp_path, *given), cause in capsys.readouterr().err) == (1, True)


def test_evaluate(data, tissue_model_file, tmp_path):
    assert run("evaluate", data, "--recipe", "tissue-map", "--out", tmp_path / "own") == 0
    write_tiff(data / "two.tif", patchwork(*TWO, seed=7))
    assert run("evaluate", data, "--model", tissue_model_file, "--out", tmp_path / "new") == 0
    scores = [read(tmp_path / name / "metrics.json")["scores"][0] for name in ("own", "new")]
    assert [(score["split"], score["accuracy"]) for score in scores] == [("strokes", 1), ("slides", 1)]


def test_a_project_is_taught_from_its_table_and_mapped_whole(data, tmp_path, capsys):
    study, model = tmp_path / "study", tmp_path / "mine.lymphoma"
    other = write_tiff(tmp_path / "other.tif", patchwork("SS", "SS")[..., ::-1])
    assert run("project", study, "--add", other, "--table", data / "manifest.csv") == 0
    assert run("train", study, "--recipe", "tissue-map", "--out", model) == 0
    assert "its labelled regions are used" in capsys.readouterr().err
    assert run("predict", study, "--model", model) == 0
    project = nl.open_project(study)
    assert [outcome.status for outcome in nl.predict([study], model="mine")] == ["skipped"] * 2
    assert run("predict", study, "--model", model, "--out", tmp_path / "out") == run("info", study) == 0
    assert "Current tissue map: mine: Follicle, Paracortex" in capsys.readouterr().out
    assert [float(row["share_unfamiliar"]) for row in rows(tmp_path / "out/cohort.csv")] == [1, 0]
    assert (len(project.tissue_maps.listed()), [entry.answers for entry in project.slides()]) == (1, [{}, {}])


def test_a_projects_strokes_come_before_its_labels(two, tmp_path):
    project = nl.open_project(tmp_path / "study", create=True)
    (entry,) = project.add([two])
    project.labels.edit(entry.identity, [nl.Annotation(shapely.box(0, 0, 99, 99), "FL")])
    project.tissue_maps[project.tissue_maps.create()].strokes.edit(entry.identity, TWO_STROKES)
    assert run("train", project.folder, "--recipe", "tissue-map", "--out", tmp_path / "m") == 0
    assert run("predict", project.folder, "--model", tmp_path / "m") == 0
    assert (nl.load_model(tmp_path / "m").classes, len(project.tissue_maps.listed())) == (tuple(NAMES), 1)
