"""The answer that comes before all tiles have been seen."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import quick
import shapely
import tifffile
from helpers import patchwork, write_tiff
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

import napari_lymphoma as nl
from napari_lymphoma.analysis.tiles.case_answer import CaseAnswer
from napari_lymphoma.analysis.tiles.order import LARGEST_FIELD, Order
from napari_lymphoma.analysis.tiles.overlay import map_legend, overlay_density, overlay_image, refined
from napari_lymphoma.analysis.tiles.sampling import along_the_path, drawing_order, nearest
from napari_lymphoma.cli.main import main
from napari_lymphoma.features.encoder import Encoder
from napari_lymphoma.formats.tilemap_file import load_tilemap
from napari_lymphoma.slides.grid import Grid
from napari_lymphoma.slides.source import Box

SIDE = 28
SQUARE = np.argwhere(np.ones((32, 32)))


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """784 tiles, of which the 7 columns on the left are Follicle."""
    follicle, paracortex = np.hsplit(patchwork("FP"), 2)
    pixels = np.tile(np.hstack([follicle] * 7 + [paracortex] * (SIDE - 7)), (SIDE, 1, 1))
    return write_tiff(tmp_path_factory.mktemp("large") / "large.tif", pixels)


@pytest.fixture
def encoded(monkeypatch):
    """How many tiles the encoder has been given. Tiles that are the same are really encoded only once."""
    counts, known, runner = [], {}, Encoder.runner

    def run(encoder, tiles):
        counts.append(len(tiles))
        keys = [tile[:4].tobytes() for tile in tiles]
        for key, tile in zip(keys, tiles, strict=True):
            if key not in known:
                known[key] = runner(encoder, "cpu")(tile[None])[0]
        return np.array([known[key] for key in keys])

    monkeypatch.setattr(Encoder, "runner", lambda encoder, *rest: lambda tiles: run(encoder, tiles))
    return counts


def test_the_path_never_jumps():
    assert (abs(np.diff(SQUARE[along_the_path(SQUARE)], axis=0)).sum(1) == 1).all()


@given(st.integers(1, 3000), st.integers(0, 99))
def test_each_stretch_of_the_path_gives_one_tile(count, seed):
    order = drawing_order(count, seed)
    assert sorted(order) == list(range(count))
    for halvings in range(count.bit_length()):
        assert sorted((order[: 2**halvings] << halvings) // count) == list(range(2**halvings))


@given(st.integers(0, 999))
def test_an_estimate_is_from_about_the_nearest_tile(seed):
    known = np.random.default_rng(seed).permutation(SQUARE)[:20] + 5
    distances = np.linalg.norm(SQUARE[:, None] - known, axis=2)
    assert (distances[np.arange(len(SQUARE)), nearest(known, SQUARE)] <= 1.1 * distances.min(1)).all()


@pytest.mark.parametrize("view_side", [3, 32])
def test_the_field_then_the_whole_coarsely_then_where_neighbours_disagree(view_side):
    order, is_done = Order(Grid(0, 0, 10, 10, 32, 32), SQUARE, 4, 256), np.zeros(len(SQUARE), bool)
    is_right, blocks = SQUARE[:, 1] >= 22, []
    view = Box(0, 0, 10 * view_side, 10 * view_side)
    for rows in order.blocks(lambda: view, lambda: (np.flatnonzero(is_done), is_right[is_done])):
        assert not is_done[rows].any()
        is_done[rows] = True
        blocks.append(rows)
    assert is_done.all()
    in_turn, field = SQUARE[np.concatenate(blocks)], view_side**2 * (view_side**2 <= LARGEST_FIELD)
    assert (in_turn[:field] < view_side).all()
    assert len(np.unique(in_turn[field : field + 16] // 8, axis=0)) >= 15
    first_refined = in_turn[field + 256 + 16 :][:64]
    assert (abs(first_refined[:, 1] - 22) <= 6).all()


def test_an_early_answer_is_marked_and_the_finished_one_is_the_same(large, drawn_model, encoded):
    updates = []
    with nl.open_slide(large) as slide:
        watched = nl.analyse(slide, drawn_model, on_update=updates.append, focus=lambda: Box(0, 0, 900, 900))
        nl.features.cache.prune(0)
        plain = nl.analyse(slide, drawn_model)
    assert sum(encoded) == 2 * SIDE**2
    assert (watched.unseen, watched.headline, watched.about) == (None, plain.headline, plain.about)
    assert np.array_equal(watched.positions, plain.positions)
    assert watched.probabilities == pytest.approx(plain.probabilities, abs=1e-6)

    early = next(each for each in updates if each.findings.sample)
    assert len(early) <= 25 + 40 and len(early) + len(early.unseen) == SIDE**2
    assert early.answer.startswith("Estimate from 4% of the tissue. ")
    assert "(95% sampling interval)" in early.headline
    assert "the estimate leaves out what was chosen for being in view" in early.headline
    # The 25 tiles in view are all Follicle. Had they counted, it would be half of the slide.
    assert early.findings.shares["Follicle"] == pytest.approx(0.25, abs=0.07)
    is_coloured, density = overlay_image(early)[..., 3] > 0, overlay_density(early)
    is_seen = refined(early.raster >= 0, early.grid, density, False)
    assert (is_coloured[is_seen].mean(), is_coloured[~is_seen].mean()) == pytest.approx((1, 0.5), abs=0.03)
    assert map_legend(early)[-1].caption == "not analysed (stripes: estimate)"
    assert sum(entry.mm2 for entry in map_legend(early)) == pytest.approx(plain.mm2.sum())


def test_a_sample_of_a_region_says_both(large, drawn_model, encoded):
    with nl.open_slide(large) as slide:
        result = nl.analyse(slide, drawn_model, region=shapely.box(0, 0, 6272, 5500), quick=True)
    assert result.answer.startswith("Part of the slide only. Estimate from ")


def test_predict_quick(large, drawn_model_file, encoded, tmp_path, capsys):
    def predicted(*options):
        assert (
            main(["predict", str(large), "--out", str(tmp_path), "--model", str(drawn_model_file), *options])
            == 0
        )
        with (tmp_path / "cohort.csv").open() as table:
            return json.loads((folder / "summary.json").read_text()), next(csv.DictReader(table))

    folder = tmp_path / "large.tif"
    summary, row = predicted("--quick")
    seen = summary["sample"]["tiles_seen"]
    assert 320 <= seen <= sum(encoded) < SIDE**2 * 0.6
    assert (summary["whole_slide"], summary["sample"]["tiles_in_all"]) == (False, SIDE**2)
    assert (float(row["share_seen"]), row["mm2_uncertain"]) == (pytest.approx(seen / SIDE**2, abs=1e-6), "")
    assert summary["pool"]["area"] == pytest.approx(SIDE**2)
    # Only what was measured is in the files.
    assert len((folder / "tiles.csv").read_text().splitlines()) - 1 == seen
    assert np.isfinite(tifffile.imread(folder / "probabilities.ome.tif")[0]).sum() == seen
    regions = json.loads((folder / "regions.geojson").read_text())["features"]
    assert sum(shapely.geometry.shape(each["geometry"]).area for each in regions) == seen * 224**2
    assert "only a sample" in (folder / "regions.geojson").read_text()
    assert b"only a sample" in (folder / "classes.ome.tif").read_bytes()
    assert load_tilemap(folder / "result.tilemap").headline == summary["message"]

    capsys.readouterr()
    predicted("--quick")
    assert "Finished earlier" in capsys.readouterr().out
    full, _ = predicted()
    assert (full["whole_slide"], full["sample"], full["mixed"]) == (True, None, summary["mixed"])
    assert summary["probabilities"] == pytest.approx(full["probabilities"], abs=0.03)
    assert predicted("--quick")[1]["share_seen"] == predicted("--quick", "--guesses")[1]["share_seen"] == "1"


def test_a_project_keeps_no_sample_as_its_answer(
    large, drawn_model_file, tissue_model_file, encoded, tmp_path
):
    project = nl.open_project(tmp_path / "study", create=True)
    project.add([large])
    with pytest.raises(nl.LymphomaError, match="--quick.*need --out"):
        nl.predict([project], model=drawn_model_file, quick=True)
    (outcome,) = nl.predict([project], tmp_path / "out", drawn_model_file, quick=True)
    assert (bool(outcome.summary["sample"]), project.slides()[0].answers) == (True, {})
    with project.open(project.slides()[0]) as slide:
        model = nl.load_model(drawn_model_file)
        assert project.analyse(slide, model, quick=True).unseen is not None
        assert project.result(slide, model.card.identity, whole=False) is None
        project.analyse(slide, model)
    assert nl.predict([project], tmp_path / "again", drawn_model_file, quick=True)[0].summary["whole_slide"]
    with (tmp_path / "again/cohort.csv").open() as table:
        assert next(csv.DictReader(table))["share_seen"] == "1"
    with pytest.raises(nl.LymphomaError, match="is a tissue map"):
        nl.predict([large], tmp_path / "out", tissue_model_file, quick=True)


@pytest.fixture(scope="module")
def like(bundled, field):
    return nl.analyse(nl.Slide.from_array(field), bundled)


def test_the_promises_of_a_sample(like):
    replays = [
        quick.replay(quick.made_up(like, kind, n), n) for kind in quick.KINDS for n in range(1000, 1015)
    ]
    within = sum(each.gap <= 0.03 for each in replays)
    assert binomtest(within, len(replays), 0.99, "less").pvalue > 0.01
    covered = [each.is_covered[0] for each in replays if len(each.is_covered)]
    assert binomtest(sum(covered), len(covered), 0.95, "less").pvalue > 0.01
    assert not any(each.is_misnamed for each in replays)
    assert np.median([each.seen for each in replays]) < quick.SIDE**2 / 8


def test_a_sample_names_a_plain_slide_but_not_one_that_could_be_mixed_or_that_rests_on_attention(like):
    def sampled(stray, attention=None):
        full = quick.made_up(like, "alike", 0)
        is_stray = np.random.default_rng(0).random(len(full)) < stray
        full = replace(full, probabilities=np.where(is_stray[:, None], (0.1, 0.8, 0.1), (0.9, 0.05, 0.05)))
        assert full.call == "CLL"
        drawn = along_the_path(full.positions)[np.sort(drawing_order(len(full))[:1024])]
        return replace(full, drawn=drawn, unseen=np.zeros((0, 2), int), attention=attention)

    assert sampled(0).call == "CLL"
    for result in (sampled(0.1), by_attention := sampled(0, np.zeros(quick.SIDE**2))):
        assert (result.call, "To name it, all of the slide" in result.headline) == ("uncertain", True)
    assert not by_attention.findings.sample.is_settled
    for result in (sampled(0), sampled(0.1)):
        case = CaseAnswer.of(
            like.about.card, result.calibration, [None], [result.findings.verdict.pool], False
        )
        assert case.call == "CLL"
        assert case.from_samples([result.call]).call == result.call


@pytest.mark.parametrize(
    ("unfamiliar", "fat", "said"),
    [(1, 0, "This tissue is unfamiliar"), (0.55, 0, "too little to say"), (1, 1, "too little to say")],
)
def test_a_small_sample_does_not_hurry_to_call_a_slide_unfamiliar(like, unfamiliar, fat, said):
    full, luck = quick.made_up(like, "alike", 0), np.arange(quick.SIDE**2) * 0.618 % 1
    full = replace(full, model_calls=np.where(luck < unfamiliar, -2, -1), is_fat=luck < fat)
    result = replace(full, drawn=np.arange(32), unseen=np.zeros((0, 2), int))
    assert (said in result.answer, result.findings.sample.is_settled) == (True, False)
