import os
from dataclasses import replace

import cv2
import numpy as np
import pytest
import shapely
from helpers import damage_tile, write_tiff
from hypothesis import given, settings
from hypothesis import strategies as st
from made_nuclei import BROWN, GLASS, drawn, hot_spot, ki67, lattice
from scipy.spatial import KDTree

import napari_lymphoma as nl
from napari_lymphoma.analysis.nuclei import maps
from napari_lymphoma.analysis.nuclei.correcting import ADD, FLIP, REMOVE, correction_at
from napari_lymphoma.analysis.nuclei.result import percent_text
from napari_lymphoma.features.nuclei import instanseg
from napari_lymphoma.features.nuclei.measures import measured
from napari_lymphoma.features.nuclei.stains import Palette
from napari_lymphoma.features.nuclei.stars import ANGLES, Stars, traced
from napari_lymphoma.slides.scale import Scale
from napari_lymphoma.slides.tissue import Tissue


def centres_of(table):
    return np.c_[table["x"], table["y"]]


@pytest.fixture(scope="module")
def hot():
    made = hot_spot()
    return made, nl.find_nuclei(made.slide)


def test_each_nucleus_is_found_once_across_the_borders_of_blocks(hot):
    made, nuclei = hot
    distances, rows = KDTree(made.centres).query(centres_of(table := nuclei.table()))
    assert len(nuclei.places) == 4 and (abs(made.centres - 512) < 4).any()
    assert sorted(rows) == list(range(len(made.centres))) and distances.max() < 3
    assert np.array_equal(table["is_positive"], made.is_positive[rows])
    assert (nuclei.count, nuclei.positive) == (len(made.centres), made.is_positive.sum())
    assert nuclei.area_mm2 == pytest.approx(0.45 * 0.4)


@pytest.mark.parametrize("pixel", [(0.25, 0.25), (0.46, 0.46), (1, 1), (0.25, 0.5)])
def test_sizes_and_places_are_true_at_any_pixel_size(pixel):
    made = drawn((640, 128), lattice(640, 128, 32), "he", radii=8)
    zoom = 0.5 / np.array(pixel)
    slide = nl.Slide.from_array(cv2.resize(made.pixels, None, fx=zoom[0], fy=zoom[1]))
    nuclei = nl.find_nuclei(replace(slide, user_scale=Scale(*pixel, "user")))
    assert (nuclei.count, nuclei.stain, nuclei.positive) == (80, "he", None)
    assert nuclei.median_area_um2 == pytest.approx(np.pi * 4**2, rel=0.15)
    assert nuclei.density_per_mm2 == pytest.approx(1e6 / 16**2, rel=0.01)
    assert KDTree(made.centres).query(centres_of(nuclei.table()) / zoom)[0].max() < 3.5


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.floats(-50, 950), st.floats(-50, 850)), min_size=3, max_size=7), st.integers(0, 150)
)
def test_a_region_has_the_nuclei_and_the_area_that_are_in_it(hot, points, hole):
    made, whole = hot
    region = shapely.MultiPoint(points).convex_hull.buffer(3).difference(shapely.Point(512, 512).buffer(hole))
    part, table = replace(whole, region=region), whole.table()
    inside = table[shapely.intersects_xy(region, table["x"], table["y"])]
    assert (part.count, part.positive) == (len(inside), inside["is_positive"].sum())
    assert part.area_mm2 == pytest.approx(region.intersection(made.slide.bounds.polygon).area / 4e6, abs=1e-9)
    if len(inside):
        assert part.median_area_um2 == pytest.approx(np.median(inside["area_um2"]), abs=1e-4)
        assert part.tally.largest["area_um2"][0] == inside["area_um2"].max()


@pytest.mark.parametrize("threshold", [0, 0.15, 0.57, 0.58, 0.59, 1.5])
def test_the_figures_and_the_outlines_agree_at_any_threshold(hot, threshold):
    moved = hot[1].rescored(threshold=threshold)
    assert moved.positive == moved.table()["is_positive"].sum()


def test_the_hottest_field_is_the_hot_spot_and_holds_what_it_says(hot):
    field, table = hot[1].hottest, hot[1].table()
    inside = table[shapely.intersects_xy(field.outline.buffer(0.02), table["x"], table["y"])]
    assert field.outline.centroid.distance(shapely.Point(600, 520)) < 16 and field.percent > 90
    assert 500 <= field.nuclei < 510 and (field.nuclei, field.positive) == (
        len(inside),
        inside["is_positive"].sum(),
    )
    assert replace(hot[1], region=shapely.box(0, 0, 280, 280)).hottest is None


def test_the_interval_holds_the_true_share_in_samples_of_a_slide(hot):
    """The tally of each sample is drawn, and the interval is the product's."""
    rng, held = np.random.default_rng(0), []
    for share in rng.uniform(0.02, 0.98, 1000):
        sample, positive = replace(hot[1]), rng.binomial(200, share)
        flipped, none = np.array([200 - positive, positive]), 0 * hot[1].tally.dabs
        vars(sample)["tally"] = replace(hot[1].tally, dabs=none, flipped=flipped)
        low, high = sample.positive_interval
        held.append(low <= 100 * share <= high)
    assert 0.94 < np.mean(held) < 0.99


def test_maps_are_in_real_units():
    small, large = lattice(512, 512, 16), lattice(512, 512, 32) + (512, 0)
    made = drawn((1024, 512), np.r_[small, large], "he", np.r_[[5] * len(small), [10] * len(large)])
    nuclei = nl.find_nuclei(made.slide)
    table = nuclei.table()
    medians = [np.median(table["area_um2"][half]) for half in (table["x"] < 512, table["x"] >= 512)]
    expected = {maps.DENSITY: (1e6 / 8**2, 1e6 / 16**2), maps.MEDIAN_AREA: medians, maps.LARGE: (0, 100)}
    for kind, pair in expected.items():
        found = maps.nuclear_map(nuclei, kind)
        assert found.values[4, [1, 14]] == pytest.approx(pair, rel=0.1, abs=0.1), kind
        assert found.limits[0] <= np.nanmin(found.values) and np.nanmedian(found.values) <= found.limits[1]


@pytest.mark.parametrize(
    ("stain", "density"),
    [
        ("dab", (2.2, 2.2, 2.15)),  # Soot.
        ("dab", (2.0, 0.6, 1.0)),  # Green ink.
        ("he", (2.2, 2.2, 2.15)),
        ("he", (0.9, 1.0, 0.95)),  # Thin black ink.
        ("he", BROWN),  # Haemosiderin.
        ("he", (0.45, 1.3, 0.9)),  # Red cells.
    ],
)
def test_pigment_ink_and_blood_are_not_counted(stain, density):
    others = [(x + 16, y + 16, 6, density) for x, y in lattice(224, 224, 32)]
    nuclei = nl.find_nuclei(drawn((256, 256), lattice(256, 256, 32), stain, others=others).slide, stain=stain)
    assert (nuclei.count, nuclei.positive or 0) == (64, 0)


def test_the_strongest_dab_is_counted_though_it_scans_as_black():
    others = [(x + 16, y + 16, 7, 5 * np.array(BROWN)) for x, y in lattice(224, 224, 32)]
    nuclei = nl.find_nuclei(drawn((256, 256), lattice(256, 256, 32), others=others).slide)
    assert (nuclei.count, nuclei.positive) == (64 + 49, 49)


def test_tissue_under_a_pen_mark_is_left_out_and_she_is_told():
    pixels = drawn((512, 256), lattice(512, 256, 32), "he").pixels
    pixels[:, 256:] = pixels[:, 256:] * (0.25, 0.7, 0.5)
    nuclei = nl.find_nuclei(nl.Slide.from_array(pixels).with_mpp(0.5), stain="he")
    assert nuclei.table()["x"].max() < 256 and "is under ink" in " ".join(nuclei.cautions)
    assert nuclei.density_per_mm2 == pytest.approx(1e6 / 16**2, rel=0.1)


def test_a_sheet_that_cannot_be_resolved_is_not_called_empty():
    made = drawn((512, 256), lattice(256, 256, 32), others=[(400, 128, 110, (0.75, 0.68, 0.36))])
    nuclei = nl.find_nuclei(made.slide)
    assert "too thick or blurred" in " ".join(nuclei.cautions)
    assert np.isnan(maps.nuclear_map(nuclei, maps.DENSITY).values[2, 6])


def test_what_cannot_be_decoded_is_left_out_and_she_is_told(tmp_path):
    path = write_tiff(
        tmp_path / "a.tif", drawn((1024, 256), lattice(1024, 256, 32)).pixels, compression="zlib"
    )
    damage_tile(path, 3)
    with nl.open_slide(path) as slide:
        nuclei = nl.find_nuclei(slide)
    assert nuclei.count == 128 and "could not be decoded" in " ".join(nuclei.cautions)


def test_glass_has_no_nuclei():
    pixels = np.random.default_rng(0).normal(GLASS, 2.5, (400, 400, 3)).astype(np.uint8)
    nuclei = nl.find_nuclei(nl.Slide.from_array(pixels).with_mpp(0.5), stain="dab")
    assert (nuclei.count, nuclei.positive_percent, nuclei.median_area_um2) == (0, None, None)


def test_her_mask_is_obeyed():
    mask = np.zeros((32, 32), np.uint8)
    mask[:, :16] = 1
    nuclei = nl.find_nuclei(ki67().slide, tissue=Tissue(mask, 8))
    assert (nuclei.count, nuclei.area_mm2) == (32, pytest.approx(0.128 * 0.064))


@pytest.mark.parametrize(
    ("scale", "problem"),
    [
        (None, "does not say how large"),
        (Scale(0.5, 0.5, "objective"), "only its objective"),
        (Scale(2, 2, "user"), "too coarse"),
        (Scale(0.025, 0.025, "user"), "finer than a light microscope"),
    ],
)
def test_a_pixel_size_that_cannot_be_trusted_is_refused(scale, problem):
    with pytest.raises(nl.LymphomaError, match=problem):
        nl.find_nuclei(replace(ki67().slide, user_scale=scale))


def corrected(nuclei, *clicks):
    for click in clicks:
        nuclei = nuclei.rescored(corrections=(*nuclei.scoring.corrections, correction_at(nuclei, *click)))
    return nuclei


def test_corrections_change_the_count_and_outlive_a_new_search():
    nuclei = nl.find_nuclei(ki67().slide)
    clicks = (REMOVE, 17, 15), (FLIP, 48, 16), (ADD, 64, 64), (FLIP, 64, 64), (FLIP, 80, 16), (FLIP, 80, 16)
    hers = corrected(nuclei, *clicks)
    assert (nuclei.count, nuclei.positive, hers.count, hers.positive) == (64, 16, 64, 17)
    assert hers.rescored(threshold=1.5).positive == 2 and hers.tally.areas.sum() == 63
    again = replace(nl.find_nuclei(ki67().slide.with_mpp(0.46)), scoring=hers.scoring)
    assert (again.count, again.positive) == (64, 17)
    assert corrected(hers, (ADD, 16, 16)).positive == 17 + 1  # The one that she removed, put back.


@pytest.mark.parametrize(
    ("click", "problem"),
    [
        ((ADD, 16, 16), "already"),
        ((ADD, 200, 32), "not been counted"),
        ((REMOVE, 32, 32), "No counted nucleus"),
    ],
)
def test_a_click_that_does_nothing_says_why(click, problem):
    with pytest.raises(nl.LymphomaError, match=problem):
        correction_at(nl.find_nuclei(ki67().slide, region=shapely.box(0, 0, 128, 256)), *click)


def test_shape_is_measured_apart_from_size():
    ellipse, lobed = 6 / np.hypot(np.cos(ANGLES - 1) / 2, np.sin(ANGLES - 1)), 8 + 2 * np.cos(4 * ANGLES)
    stars = Stars(np.full((3, 2), 32, np.float32), np.float32([np.full(32, 8), ellipse, lobed]))
    pixels = np.full((64, 64, 3), (90, 60, 150), np.uint8)
    found = measured(pixels, stars, 0.5, Palette.of(pixels, (255, 255, 255)))
    assert found["area_um2"][:2] == pytest.approx([np.pi * 16, np.pi * 18], rel=0.02)
    assert found["elongation"] == pytest.approx([1, 2, 1], abs=0.05)
    assert found["irregularity"][:2].max() < 0.02 < 0.15 < found["irregularity"][2]


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.floats(5, 14), st.floats(1, 2), st.floats(0, 3))
def test_an_outline_survives_a_trip_through_labels(radius, long, turn):
    radii = radius / np.hypot(np.cos(ANGLES - turn) / long, np.sin(ANGLES - turn))
    labels = Stars(np.array([[40.0, 37.0]]), radii[None]).labels((80, 80))
    again = traced(labels).labels((80, 80))
    assert (labels & again).sum() / (labels | again).sum() > 0.88


def test_a_few_are_never_rounded_to_none():
    assert [percent_text(n) for n in (0, 0.01, 3.14, 42.4, 99.7, 99.99, 100)] == [
        "0%", "<0.1%", "3.1%", "42%", "99.7%", ">99.9%", "100%",
    ]  # fmt: skip


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*(CUDA|cuda)")
def test_instanseg_is_driven_through_its_own_library(monkeypatch):
    """Its weights are on GitHub, so a module that labels dark pixels stands in for them."""
    import torch
    from instanseg.utils import utils

    class DarkBlobs(torch.nn.Module):
        pixel_size, cells_and_nuclei, graph = 0.5, False, ""

        def forward(self, image, target_segmentation=None):
            labels = cv2.connectedComponents((image[0, 0] < 0.5).numpy().astype(np.uint8))[1]
            return torch.from_numpy(labels).float()[None, None]

    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setenv(instanseg.FOLDER, os.devnull)
    monkeypatch.setattr(utils, "download_model", lambda *_, **__: DarkBlobs())
    nuclei = nl.find_nuclei(ki67().slide, detector="instanseg", device="cpu")
    assert (nuclei.count, nuclei.positive) == (64, 16)
    assert nuclei.median_area_um2 == pytest.approx(np.pi * 9, rel=0.2)
    monkeypatch.setattr(utils, "download_model", offline)
    with pytest.raises(nl.LymphomaError, match="Cannot get InstanSeg's model"):
        nl.find_nuclei(ki67().slide, detector="instanseg", device="cpu")
    monkeypatch.setattr(instanseg, "is_installed", lambda: False)
    with pytest.raises(nl.LymphomaError, match="`instanseg` extra"):
        nl.find_nuclei(ki67().slide, detector="instanseg")
