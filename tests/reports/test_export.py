import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import shapely
import tifffile
from helpers import patchwork, write_scn
from shapely.geometry import shape

import napari_lymphoma as nl
from napari_lymphoma.formats import maps
from napari_lymphoma.formats.table import read_tiles
from napari_lymphoma.formats.tilemap_file import load_tilemap
from napari_lymphoma.reports import result_folder as results

AWKWARD = ("=1+1", "<b>a/b: $3$")
OFFSET = (300, 700)


@pytest.fixture(scope="module")
def exported(naming_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    model = replace(naming_model, card=naming_model.card.model_copy(update={"classes": AWKWARD}))
    with nl.open_slide(write_scn(folder / "a.scn", patchwork("PPP.", "PFP.", "PPP."), OFFSET)) as slide:
        result = nl.analyse(slide, model)
        label = nl.Annotation(shapely.box(300, 700, 400, 800), AWKWARD[1])
        nl.write_result(
            slide,
            model,
            result,
            folder / "out",
            gradcam=True,
            report=True,
            tile_objects=True,
            annotations=[label],
        )
    return result, folder / "out"


def test_the_table(exported):
    result, folder = exported
    with (folder / "tiles.csv").open(encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ["minx", "miny", "width", "height", "prob_=1+1", "prob_<b>a/b: $3$", "call"]
    assert (len(rows), rows[4][:4], rows[4][-1]) == (9, ["524", "924", "224", "224"], "'=1+1")
    names, values, origin, step = read_tiles(folder / "tiles.csv")
    assert (tuple(names), tuple(origin), step) == (AWKWARD, OFFSET, [224, 224])
    assert values[:, 1, 1] == pytest.approx(result.probabilities[4], abs=1e-5)


def test_the_summary(exported):
    summary = results.read_summary(exported[1])
    assert (summary["mpp"], summary["mpp_source"]) == (0.5, "metadata")
    assert sum(summary["area_mm2"].values()) == pytest.approx(9 * 0.112**2)
    assert sum(summary["probabilities"].values()) == pytest.approx(1)


@pytest.mark.parametrize(("name", "area"), [("regions", 672**2), ("tiles", 672**2), ("annotations", 100**2)])
def test_geojson_meets_qupaths_rules_and_counts_from_the_bounds(exported, name, area):
    features = json.loads((exported[1] / f"{name}.geojson").read_text())["features"]
    shapes = [shape(feature["geometry"]) for feature in features]
    assert all(each.is_valid for each in shapes)
    assert (shapely.total_bounds(shapes)[:2].tolist(), shapely.area(shapes).sum()) == ([0, 0], area)
    for properties in (feature["properties"] for feature in features):
        assert properties["objectType"] == ("tile" if name == "tiles" else "annotation")
        assert len(properties["classification"]["color"]) == 3
        assert ":" not in properties["classification"]["name"]
        assert None not in properties.values()


def test_a_models_regions_never_come_back_as_labels(exported):
    assert all(a.predicted for a in nl.read_annotations(exported[1] / "regions.geojson"))
    assert not any(a.predicted for a in nl.read_annotations(exported[1] / "annotations.geojson"))


def test_maps_carry_their_scale_and_origin(exported):
    result, folder = exported
    heat, probabilities = (maps.read_map(folder / f"{name}.ome.tif") for name in ("gradcam", "probabilities"))
    assert (heat.values.shape, heat.origin, np.round(heat.step, 9).tolist()) == (
        (2, 60, 80),
        [150, 350],
        [5.6, 5.6],
    )
    assert heat.values[0, 20:40, 20:40].mean() > 5 * heat.values[0, :20].mean()
    assert np.array_equal(probabilities.values[:, 1, 1], result.probabilities[4])
    assert np.isnan(probabilities.values[:, :, 3]).all()
    with tifffile.TiffFile(folder / "gradcam.ome.tif") as tiff:
        assert (tiff.series[0].axes, f'PhysicalSizeX="{heat.step[0]}"' in tiff.ome_metadata) == ("CYX", True)


def test_the_whole_result_round_trips(exported):
    result, back = exported[0], load_tilemap(exported[1] / "result.tilemap")
    assert (back.about, back.headline) == (result.about, result.headline)
    assert np.array_equal(back.votes, result.votes)


def test_the_report_is_self_contained_text_and_nothing_leaks(exported):
    page = (exported[1] / "report.html").read_text("utf-8")
    assert ("<b>" in page, "&lt;b&gt;" in page, "research use only" in page) == (False, True, True)
    assert page.count("src=") == page.count('src="data:') == 3
    content = b"".join(path.read_bytes() for path in exported[1].iterdir())
    assert not [word for word in (b"U0VDUkVU", b"leica", str(exported[1].parent).encode()) if word in content]


def test_a_full_disk_leaves_no_result_that_looks_finished(drawn_model, field, tmp_path, monkeypatch):
    slide = nl.Slide.from_array(field)
    result = nl.analyse(slide, drawn_model)
    nl.write_result(slide, drawn_model, result, tmp_path)
    table = (tmp_path / "tiles.csv").read_bytes()

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(nl.LymphomaError, match="tiles.csv: No space left on device"):
        nl.write_result(slide, drawn_model, result, tmp_path)
    assert (results.read_summary(tmp_path), list(tmp_path.glob(".*"))) == ({}, [])
    assert (tmp_path / "tiles.csv").read_bytes() == table
