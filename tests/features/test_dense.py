import cv2
import numpy as np
import pytest
import threadpoolctl
import torch
from helpers import patchwork, texture, write_tiff
from hypothesis import given
from hypothesis import strategies as st

import napari_lymphoma as nl
from napari_lymphoma.base.threads import one_blas_thread
from napari_lymphoma.features.dense import extractor
from napari_lymphoma.features.dense.block import SMOOTHING
from napari_lymphoma.features.dense.encoding import _tile_by_tile, dense_runner, torch_runner
from napari_lymphoma.features.dense.extractor import SlideFeatures
from napari_lymphoma.features.dense.layout import BLOCK, plan_cells
from napari_lymphoma.features.dense.stain import STAIN_WIDTH, stain_measures

EVERY_CELL = np.indices((BLOCK, BLOCK)).reshape(2, -1)


@given(st.floats(0.1, 2.1), st.integers(700, 1500))
def test_cells_are_16_microns_or_finer_and_end_with_the_slide(mpp, width):
    grid, _ = plan_cells(nl.Slide.from_array(np.zeros((650, width, 3), np.uint8)).with_mpp(mpp))
    assert 16 - mpp < grid.tile_width * mpp <= 16 + 1e-5
    assert grid.end == (width, 650)


@pytest.mark.parametrize(("mpp", "cause"), [(4, "too coarse for a tissue map"), (0.05, "too small to map")])
def test_a_slide_that_cannot_be_mapped_says_why(field, mpp, cause):
    with pytest.raises(nl.LymphomaError, match=cause):
        plan_cells(nl.Slide.from_array(field).with_mpp(mpp))


def test_stain_measures_are_what_they_say():
    pixels = np.full((32, 32, 3), 255, np.uint8)
    pixels[:16, :8] = 31
    measures = stain_measures(pixels, 2)
    assert measures.shape == (2, 2, STAIN_WIDTH)
    assert measures[0, 0, :3] == pytest.approx([np.log(8) / 2] * 3)
    assert measures[0, 0, 9:27] == pytest.approx([0.5] * 18, abs=1e-5)
    assert not measures[1, 1, :27].any()


@pytest.mark.parametrize("device", ["cpu", "cuda", "mps"])
def test_the_graph_and_torch_give_the_same_map(bundled, field, device):
    if device != "cpu" and not getattr(torch, device).is_available():
        pytest.skip(f"needs a {device} device")
    (encoder,) = bundled.extractor.encoders
    graph, plain = dense_runner(encoder, "cpu")(field), torch_runner(encoder, device)(field)
    # The bounds of test_fast_paths_agree_with_plain_float32.
    rounding = 3 * 3 * 128 * np.finfo("f4").eps if device == "cpu" else 3 * 10 * np.finfo("f2").eps / 2
    assert graph.shape == (56, 56, 128)
    assert np.linalg.norm(graph - plain) <= rounding * np.linalg.norm(plain)


@pytest.mark.parametrize("side", [64, 304, 328])
def test_a_transformers_tiles_are_put_back_in_place(side):
    def means(tiles):
        return tiles.reshape(len(tiles), 28, 8, 28, 8, 3).mean((2, 4))

    pixels = np.random.default_rng(0).integers(256, size=(side, side, 3)).astype(np.float32)
    expected = cv2.resize(pixels, (side // 8,) * 2, interpolation=cv2.INTER_AREA)
    assert _tile_by_tile(means, pixels) == pytest.approx(expected, abs=1e-3)


def test_every_magnification_is_centred_on_the_cell(tissue_model):
    pixels = np.full((960, 960, 3), 240, np.uint8)
    pixels[384:448, 512:576] = 40  # Cells 24 to 27 down, and 32 to 35 across.
    with SlideFeatures(nl.Slide.from_array(pixels).with_mpp(1), tissue_model.extractor) as features:
        vectors = features.block((0, 0)).vectors(*EVERY_CELL, 0)
    for part in np.split(vectors, [STAIN_WIDTH, STAIN_WIDTH + 128], axis=1):
        change = ((part - np.median(part, axis=0)) ** 2).sum(1) ** 2
        # Within half of the coarsest vector, which is four cells wide.
        assert np.average(EVERY_CELL, axis=1, weights=change) == pytest.approx((25.5, 33.5), abs=2)


def test_a_block_is_read_as_its_vectors_would_be(tissue_model, two):
    with nl.open_slide(two) as slide, SlideFeatures(slide, tissue_model.extractor) as features:
        block = features.block((0, 0))
    vectors = block.vectors(*EVERY_CELL, SMOOTHING)
    (quick, embedding), plain = tissue_model.head.read_block(block), tissue_model.head.read(vectors)
    assert quick.lead == pytest.approx(plain.lead, abs=1e-3)
    assert quick.distance == pytest.approx(plain.distance, abs=1e-2)
    assert np.allclose(embedding, tissue_model.head.embed(vectors), rtol=2e-3, atol=1e-2)


def test_features_are_computed_once(tissue_model, tmp_path, monkeypatch):
    with nl.open_slide(write_tiff(tmp_path / "a.tif", patchwork("FP" * 5))) as slide:
        first = nl.analyse(slide, tissue_model)
        monkeypatch.setattr(extractor, "read_block", None)
        assert np.array_equal(nl.analyse(slide, tissue_model).clearance, first.clearance)


def test_neither_a_blocks_edge_nor_the_slides_shows_in_the_map(tissue_model):
    slide = nl.Slide.from_array(texture("Paracortex", 2100, 300, seed=5)).with_mpp(0.5)
    assert nl.analyse(slide, tissue_model).shares()["Paracortex"] == 1


def test_blas_gets_its_threads_back_when_overlapping_jobs_have_ended():
    def threads():
        return [each["num_threads"] for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"]

    before, first, second = threads(), one_blas_thread(), one_blas_thread()
    first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
    assert min(threads()) == 1
    second.__exit__(None, None, None)
    assert threads() == before
