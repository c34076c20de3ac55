import csv
import json
import os
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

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
from napari_lymphoma.reports.result_files import ALWAYS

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
    assert page.count("src=") == page.count('src="data:') == 2
    content = b"".join(path.read_bytes() for path in exported[1].iterdir())
    assert not [word for word in (b"U0VDUkVU", b"leica", str(exported[1].parent).encode()) if word in content]


@pytest.mark.parametrize("word", [r"\bcall", r"\btwin", r"\bP\("])
def test_the_report_has_no_jargon(exported, word):
    text = re.sub(r"<[^>]*>", " ", (exported[1] / "report.html").read_text("utf-8"))
    assert not re.search(word, text, re.IGNORECASE)


@pytest.fixture(scope="module")
def two(drawn_model):
    """The first three arguments of `write_result`, for two different slides."""
    slides = [nl.Slide.from_array(patchwork(rows)) for rows in ("F", "PP")]
    return [(slide, drawn_model, nl.analyse(slide, drawn_model)) for slide in slides]


LABELS = [nl.Annotation(shapely.box(0, 0, 9, 9), "Follicle")]
PLAIN = {*ALWAYS, "summary.json"}


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("is_from_0_1_0", [False, True])
def test_our_earlier_files_go_and_hers_stay(two, tmp_path, is_from_0_1_0):
    summary = nl.write_result(*two[0], tmp_path, annotations=LABELS, tile_objects=True, report=True)
    if is_from_0_1_0:
        summary.pop("files", None)
        (tmp_path / "summary.json").write_text(json.dumps(summary))
        (tmp_path / f".{'a' * 32}.part").touch()
    (tmp_path / "notes.txt").write_text("hers")
    (tmp_path / "photos").mkdir()
    nl.write_result(*two[1], tmp_path)
    assert set(contents(tmp_path)) == PLAIN | {"notes.txt", "photos"}


def test_her_files_survive_though_they_have_our_names(two, tmp_path):
    for name in ("annotations.geojson", "report.html", "overview.png"):
        (tmp_path / name).write_text("hers")
    for each in two:
        nl.write_result(*each, tmp_path)
    hers = {name for name, content in contents(tmp_path).items() if content == b"hers"}
    assert hers == {"annotations.geojson", "report.html", "overview (kept).png"}


def test_a_full_disk_keeps_the_earlier_result(two, tmp_path, monkeypatch):
    nl.write_result(*two[0], tmp_path)
    before = contents(tmp_path)

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(nl.LymphomaError, match=re.escape(f"{tmp_path / 'tiles.csv'}: No space left")):
        nl.write_result(*two[1], tmp_path)
    assert contents(tmp_path) == before


def test_a_table_that_is_open_in_excel_keeps_the_earlier_result(two, tmp_path, monkeypatch):
    nl.write_result(*two[0], tmp_path)
    before, move, table = contents(tmp_path), Path.replace, tmp_path / "tiles.csv"

    def as_windows_moves(source, target):
        if table in (source, target):
            raise PermissionError(13, "It is in use", str(source))
        return move(source, target)

    monkeypatch.setattr(Path, "replace", as_windows_moves)
    with pytest.raises(nl.LymphomaError, match="tiles.csv: It is in use"):
        nl.write_result(*two[1], tmp_path)
    assert contents(tmp_path) == before


def test_a_kill_at_any_moment_leaves_one_whole_result(two, tmp_path, monkeypatch):
    """A copy of the folder, taken before each change to it, is what a kill would leave then."""
    folder, kills, copying = tmp_path / "out", [], threading.Lock()
    nl.write_result(*two[0], folder, annotations=LABELS)
    (folder / "notes.txt").write_text("hers")
    old = contents(folder)

    def copy_before(change):
        def changing(*given, **options):
            if not copying.locked():
                with copying:
                    kills.append(shutil.copytree(folder, tmp_path / str(len(kills))))
            return change(*given, **options)

        return changing

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink", "rmdir", "mkdir"):
            patch.setattr(os, name, copy_before(getattr(os, name)))
        nl.write_result(*two[1], folder, tile_objects=True)
        new = contents(folder)
        # Restoring can be killed too. Start it from a swap that lacks only its last step.
        unfinished = [kill for kill in kills if not (kill / "summary.json").exists()]
        folder = unfinished[-1]
        results.recover_result(folder)
    assert contents(folder) == old
    for kill in kills:
        visible = {name: content for name, content in contents(kill).items() if not name.startswith(".")}
        assert "summary.json" not in visible or visible in (old, new)
        results.recover_result(kill)
        assert contents(kill) in (old, new)


def test_two_writers_take_turns(two, tmp_path, monkeypatch):
    nl.write_result(*two[1], tmp_path / "alone")
    folder, write, second, is_waiting = tmp_path / "shared", maps.write_class_map, [], threading.Event()

    def note(step):
        if step.stage.startswith("Waiting"):
            is_waiting.set()

    def start_second_writer_half_way(result, path):
        if result is two[0][2]:
            second.append(pool.submit(nl.write_result, *two[1], folder, progress=note))
            second[0].add_done_callback(lambda _: is_waiting.set())
            assert is_waiting.wait(60)
        write(result, path)

    monkeypatch.setattr(maps, "write_class_map", start_second_writer_half_way)
    with ThreadPoolExecutor(1) as pool:
        nl.write_result(*two[0], folder, annotations=LABELS)
        second[0].result(60)
    found, expected = contents(folder), contents(tmp_path / "alone")
    assert set(found) == PLAIN
    assert (found["summary.json"], found["tiles.csv"]) == (expected["summary.json"], expected["tiles.csv"])
