import shutil

import numpy as np
import pytest
import shapely
from helpers import patchwork
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import napari_lymphoma as nl
from napari_lymphoma.training.samples import case_from_name
from napari_lymphoma.training.splits import assign_folds, make_folds
from napari_lymphoma.training.tiles import find_tiles, spread_evenly

RECIPE = nl.load_recipe("default")


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 15)), min_size=1), st.integers(2, 6))
def test_a_group_is_never_split(rows, count):
    label, group = np.array(rows).T
    fold = assign_folds(label, group, count)
    assert all(len(set(fold[group == value])) == 1 for value in group)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(1, 50)), min_size=1), st.integers(2, 6))
def test_each_classs_cases_go_evenly_round_the_folds_whatever_their_size(cases, count):
    label, size = np.array(cases).T
    group = np.arange(len(cases)).repeat(size)
    fold = assign_folds(label[group], group, count)[np.cumsum(size) - 1]
    for value in label:
        assert np.ptp(np.bincount(fold[label == value], minlength=count)) <= 1


def test_the_seed_decides_the_deal():
    label, group = np.arange(30) % 3, np.arange(30)
    first, again, other = (assign_folds(label, group, 5, seed).tolist() for seed in (0, 0, 1))
    assert first == again != other


@given(st.lists(st.integers(0, 5), min_size=1), st.integers(6, 30))
def test_an_even_sample_leaves_no_group_out(groups, limit):
    kept = spread_evenly(np.array(groups), limit)
    assert len(set(kept)) == min(limit, len(groups))
    assert set(np.array(groups)[kept]) == set(groups)


def test_cases_from_names():
    names = ["sj-05-6124-R3_001.jpg", "sj-05-6124-R4_002.tif", "SOB_B_A-14-22549AB-100-001.png", "FL_001.jpg"]
    assert list(map(case_from_name, names)) == ["sj-05-6124", "sj-05-6124", "14-22549", None]


def test_one_image_in_two_files_counts_once_and_joins_its_cases(cases, tmp_path):
    samples = nl.read_data(cases)
    with Image.open(samples[0].source) as image:
        image.save(tmp_path / "copy.bmp")
    copy = nl.Sample(tmp_path / "copy.bmp", samples[0].label, samples[1].case)
    rows = find_tiles([*samples, copy], RECIPE).rows
    assert (len(rows), len(set(rows.group))) == (48, 11)


def test_the_same_tile_under_two_labels(cases, tmp_path):
    first = nl.read_data(cases)[0]
    copy = nl.Sample(shutil.copy(first.source, tmp_path / "copy.png"), "Other")
    with pytest.raises(
        nl.LymphomaError, match="copy.png is labelled both 'Follicle' and 'Other'; remove one"
    ):
        find_tiles([first, copy], RECIPE)


def test_held_out_regions_touch_no_training_tile():
    slide = nl.Slide.from_array(patchwork(*["FFFFFFPPPPPP"] * 3))
    halves = (nl.Annotation(shapely.box(x, 0, x + 1344, 672), name) for x, name in ((0, "F"), (1344, "P")))
    tiles = find_tiles([nl.Sample(slide, annotations=tuple(halves))], RECIPE)
    folds = make_folds(tiles.rows, tiles.boxes, 5)
    assert not folds.by_case
    for fold in folds:
        test, training = (
            tiles.boxes[folds.members(fold), :2],
            tiles.boxes[folds.training(frozenset([fold])), :2],
        )
        assert abs(test[:, None] - training).max(2).min() > 224
