import numpy as np
import pytest
from helpers import damage_tile, write_tiff
from hypothesis import given
from hypothesis import strategies as st

import napari_lymphoma as nl
from napari_lymphoma.features.measures import measure
from napari_lymphoma.slides.source import Box
from napari_lymphoma.slides.squares import read_squares

PIXELS = np.random.default_rng(0).integers(0, 256, (200, 260, 3), np.uint8)


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    path = write_tiff(tmp_path_factory.mktemp("squares") / "a.tif", PIXELS, tile=(32, 32), compression="zlib")
    damage_tile(path, 12)
    with nl.open_slide(path) as opened:
        yield opened


@given(st.integers(0, 999), st.sampled_from([24, 40, 50]), st.floats(0.5, 1))
def test_tiles_read_together_are_those_read_alone(slide, seed, side, share):
    corners = np.argwhere(np.random.default_rng(seed).random((6, 7)) <= share)[:, ::-1] * side + seed % 9
    boxes = np.c_[corners, np.full_like(corners, side)]
    tiles, damaged = read_squares(slide, boxes, 40)
    alone = [slide.read(Box(*box), (40, 40)) for box in boxes.tolist()]
    assert np.array_equal(tiles, [patch.pixels for patch in alone])
    assert damaged.tolist() == [patch.damaged for patch in alone]


@pytest.mark.parametrize("size", [224, 128])
def test_a_tiles_measures_do_not_depend_on_its_neighbours_in_the_batch(field, size):
    tissue = field[:size, :size]
    holed = tissue.copy()
    holed[size // 3 :] = 240
    tiles = np.array([holed, tissue, np.full_like(tissue, 240), holed[::-1], np.zeros_like(tissue)])
    alone = np.concatenate([measure(tile[None], [False]) for tile in tiles])
    assert measure(tiles, [False] * 5) == pytest.approx(alone, abs=1e-6)
