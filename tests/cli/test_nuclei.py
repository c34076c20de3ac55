import csv
import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import shapely
from helpers import write_scn, write_strokes, write_tiff
from made_nuclei import drawn, ki67, lattice
from shapely.geometry import shape

import napari_lymphoma as nl
from napari_lymphoma.analysis.nuclei.scoring import Correction
from napari_lymphoma.cli.main import main
from napari_lymphoma.project import nuclei_work
from napari_lymphoma.project.nuclei import Region
from napari_lymphoma.slides.marks import OUTLINE, Mark


@pytest.fixture(autouse=True)
def _beside_a_slide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tiff(tmp_path / "ki67.tif", ki67().pixels)


@pytest.fixture
def run(capsys):
    """Returns the exit status, what was printed, and the errors."""
    return lambda *arguments: (main(["nuclei", *arguments, "--out", "out"]), *capsys.readouterr())


def read(path):
    text = Path("out", path).read_text("utf-8")
    return list(csv.DictReader(text.splitlines())) if path.endswith(".csv") else json.loads(text)


def test_the_files_agree_with_each_other(run):
    status, printed, _ = run("ki67.tif", "--outlines")
    summary, rows, outlines = (read(f"ki67.tif/nuclei.{kind}") for kind in ("json", "csv", "geojson"))
    assert status == 0 and "25% positive: 16 of 64" in printed and "not tumour nuclei alone" in printed
    assert (summary["count"], summary["positive_percent"], summary["stain"]) == (64, 25, "dab")
    assert summary["density_per_mm2"] == pytest.approx(64 / summary["area_mm2"])
    assert list(rows[0])[:3] == ["x", "y", "area_um2"] and sum(int(row["positive"]) for row in rows) == 16
    assert np.median([float(row["area_um2"]) for row in rows]) == pytest.approx(summary["median_area_um2"])
    for row, feature in zip(rows, outlines["features"], strict=True):
        outline, properties = shape(feature["geometry"]), feature["properties"]
        assert outline.is_valid and outline.contains(shapely.Point(float(row["x"]), float(row["y"])))
        assert outline.area / 4 == pytest.approx(float(row["area_um2"]), abs=0.1)
        assert properties["objectType"] == "detection"
        assert properties["classification"]["name"] == ("Negative", "Positive")[int(row["positive"])]


def test_a_second_run_leaves_nothing_of_the_first_and_keeps_her_own_files(run):
    Path("out/ki67.tif").mkdir(parents=True)
    Path("out/ki67.tif/nuclei.csv").write_text("hers")
    run("ki67.tif", "--outlines")
    write_tiff(Path("ki67.tif"), drawn((256, 256), lattice(256, 128, 32), "he").pixels)
    run("ki67.tif")
    files = {path.name for path in Path("out/ki67.tif").iterdir()}
    assert files == {"nuclei.csv", "nuclei.json", "nuclei (kept).csv"}
    assert (
        "positive_percent" not in read("ki67.tif/nuclei.json")
        and "positive" not in read("ki67.tif/nuclei.csv")[0]
    )


def test_one_failure_stops_no_other_slide_and_namesakes_are_kept_apart(run):
    Path("other").mkdir()
    write_tiff(Path("other/ki67.tif"), ki67().pixels[:128])
    write_tiff(Path("photo.tif"), ki67().pixels, mpp=None)
    status, _, errors = run("photo.tif", "ki67.tif", "other")
    assert status == 1 and "--mpp" in errors and not Path("out/photo.tif").exists()
    assert [(row["slide"], row["count"]) for row in read("nuclei-counts.csv")] == [
        ("photo.tif", ""), ("ki67.tif", "64"), ("ki67.tif (2)", "32"),
    ]  # fmt: skip
    assert run("photo.tif", "--mpp", "0.5")[0] == 0


def test_regions_count_from_the_corner_of_the_scanned_area_as_qupath_does(run):
    write_scn(Path("a.scn"), ki67().pixels, (300, 200))
    boxes = {"=left": shapely.box(0, 0, 128, 256), "top": shapely.box(0, 0, 256, 64)}
    write_strokes(Path("r.geojson"), [nl.Annotation(box, name) for name, box in boxes.items()])
    assert run("a.scn", "--regions", "r.geojson", "--outlines")[0] == 0
    summary = read("a.scn/nuclei.json")
    assert [(each["name"], each["count"]) for each in summary["regions"]] == [("=left", 32), ("top", 16)]
    assert [(row["region"], row["count"]) for row in read("nuclei-counts.csv")] == [
        ("'=left", "32"),
        ("top", "16"),
    ]
    assert Counter(row["region"] for row in read("a.scn/nuclei.csv")) == {
        "'=left": 24,
        "'=left; top": 8,
        "top": 8,
    }
    assert summary["count"] == 40 and min(float(row["x"]) for row in read("a.scn/nuclei.csv")) > 300
    assert max(shape(each["geometry"]).bounds[2] for each in read("a.scn/nuclei.geojson")["features"]) < 256


def test_regions_that_may_be_another_slides_are_refused(run):
    write_strokes(Path("r.geojson"), [nl.Annotation(shapely.box(900, 0, 999, 99), "far")])
    shutil.copy("ki67.tif", "b.tif")
    assert "outside ki67.tif" in run("ki67.tif", "--regions", "r.geojson")[2]
    assert "there are 2 slides" in run("ki67.tif", "b.tif", "--regions", "r.geojson")[2]


def test_a_setting_that_would_lose_nuclei_is_not_taken_in_silence(run):
    assert "a density of DAB" in run("ki67.tif", "--threshold", "20")[2]
    assert "is for DAB" in run("ki67.tif", "--stain", "he", "--threshold", "0.2")[2]
    assert "brown nuclei are left out" in run("ki67.tif", "--stain", "HE")[1]


@pytest.fixture
def study():
    """Its slide's left half is counted, in an outline, with one positive nucleus removed."""
    project = nl.open_project("study", create=True)
    (entry,) = project.add(["ki67.tif"])
    project.describe(entry, case="H24-0173", stain="Ki-67")
    project.marks.edit(entry.identity, [mark := Mark(OUTLINE, "H24-0173 left", shapely.box(0, 0, 128, 256))])
    removed = {"corrections": (Correction(action="remove", x=16, y=16),)}
    project.nuclei.edit_scoring(entry.identity, lambda scoring: scoring.model_copy(update=removed))
    with project.open(entry) as slide:
        nuclei_work.count_regions(project, slide, [Region(mark.key, mark.name, mark.geometry, True)])
    return project


def test_a_project_is_counted_with_her_corrections_and_lists_the_result(run, study, capsys):
    assert run("study")[0] == 0
    summary = read("ki67.tif/nuclei.json")
    assert (summary["count"], summary["positive"], summary["regions"][0]["count"]) == (63, 15, 31)
    main(["project", "study"])
    assert "H24-0173 left: 23% of 31 nuclei positive (1 more region)" in capsys.readouterr().out
    study.describe(study.slides()[0], mpp=0.4)
    assert study.slides()[0].nuclei_text == "Nuclei out of date"
    assert "leave out --mpp" in run("study", "--mpp", "0.5")[2]


def test_the_report_has_the_index_and_never_a_stale_one(study):
    nl.write_case_report(study, "H24-0173", "r.html", anonymous=True)
    page = Path("r.html").read_text("utf-8")
    assert (
        "23% positive: 7 of 31 nuclei" in page
        and "not on lymphoma" in page
        and "1 correction by hand" in page
    )
    assert "H24-0173" not in page and 'alt="Maps of the nuclei"' in page
    study.describe(study.slides()[0], mpp=0.4)
    nl.write_case_report(study, "H24-0173", "r.html")
    page = Path("r.html").read_text("utf-8")
    assert "% positive" not in page and "Out of date, and so not shown: H24-0173 left" in page


@pytest.mark.parametrize("name", ["*.sqlite", "scoring.json", "regions.json"])
def test_a_damaged_file_is_named_and_left_as_it_is(run, study, name):
    (path,) = Path("study").glob(f"slides/*/nuclei/{name}")
    path.write_text("not what it was" * 100)
    status, _, errors = run("study")
    assert status == 1 and f"{path.name} is damaged" in errors and path.read_text().startswith("not what")
