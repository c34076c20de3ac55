import cv2
import numpy as np
import pytest
from helpers import patchwork, texture

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.slides.grid import Tiling, plan_grid
from napari_lymphoma.slides.opening import open_slide
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.tissue import check_brightfield, find_tissue


@pytest.fixture(scope="module")
def section():
    return patchwork(".....", ".PS..", ".FP..", ".....")


def tissue_tiles(pixels):
    slide = Slide.from_array(np.clip(pixels, 0, 255).astype(np.uint8))
    check_brightfield(slide)
    grid = plan_grid(slide, Tiling())[0]
    return np.flatnonzero(find_tissue(slide).coverage(grid.boxes(grid.positions())) > 0.3).tolist()


def vignetted(pixels):
    y, x = np.indices(pixels.shape[:2])
    return pixels * (1 - 0.2 * (np.hypot(x - 560, y - 448) / 717) ** 2)[..., None]


def filled_at_the_right(pixels, value):
    return np.where(np.arange(pixels.shape[1])[:, None] >= 896, value, pixels)


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda p: p * (1, 0.95, 0.75), id="yellow"),
        pytest.param(lambda p: p * (0.78, 0.88, 1), id="blue"),
        pytest.param(lambda p: p * 0.55, id="dim"),
        pytest.param(lambda p: p * 1.1, id="overexposed"),
        pytest.param(lambda p: 243 * (p / 243) ** 0.1, id="pale"),
        pytest.param(lambda p: 256 * (p / 243) ** 0.1, id="pale and overexposed"),
        pytest.param(lambda p: p + np.random.default_rng(0).normal(0, 4, p.shape), id="noisy"),
        pytest.param(vignetted, id="vignetted"),
        pytest.param(lambda p: filled_at_the_right(p * (0.95, 0.9, 0.8), 255), id="filled with white"),
        pytest.param(lambda p: filled_at_the_right(p, 0), id="filled with black"),
    ],
)
def test_glass_is_judged_against_the_slides_own(section, change):
    assert tissue_tiles(change(section)) == [6, 7, 11, 12]


def test_dusty_glass_is_not_tissue():
    pixels = patchwork("....", "....", "....")
    for x, y in np.random.default_rng(0).integers(0, 896, (40, 2)).tolist():
        cv2.circle(pixels, (x, y), 3, (120, 120, 120), -1)
    assert tissue_tiles(pixels) == []


def test_glowing_cells_on_a_dim_ground_are_not_an_eyepiece():
    pixels = np.full((900, 900, 3), 20, np.uint8)
    for x, y in np.random.default_rng(0).integers(50, 850, (150, 2)).tolist():
        cv2.circle(pixels, (x, y), 14, (60, 110, 220), -1)
    with pytest.raises(LymphomaError, match="fluorescence"):
        check_brightfield(Slide.from_array(pixels))


@pytest.mark.parametrize(("channels", "cause"), [((0, 1, 0), "fluorescence"), ((1, 1, 1), "grey")])
def test_an_eyepiece_does_not_excuse_what_is_seen_through_it(channels, cause):
    pixels = texture("Paracortex", 900, 900)[..., 1:2] * np.array(channels, np.uint8)
    pixels[np.hypot(*(np.indices((900, 900)) - 450)) > 330] = 20
    with pytest.raises(LymphomaError, match=cause):
        check_brightfield(Slide.from_array(pixels))


@pytest.mark.parametrize("pattern", ["nia/*/*.jpg", "tokai/*/*", "nuclei/monuseg/*.jpg"])
def test_a_field_that_is_all_tissue_stays_so(real, pattern):
    paths = sorted(real.glob(pattern))
    assert min(find_tissue(open_slide(path)).mask.mean() for path in paths[:: len(paths) // 14]) > 0.99


@pytest.mark.parametrize("mpp", [12, 24])
def test_fat_is_tissue_even_in_the_overview_of_a_large_slide(real, mpp):
    with open_slide(real / "lymph-nodes/node-he.tif") as slide:
        overview = slide.overview()  # 4 µm/px
    shrunk = cv2.resize(overview, None, fx=4 / mpp, fy=4 / mpp, interpolation=cv2.INTER_AREA)
    # The mask is at an eighth of the size, which undoes this.
    tissue = find_tissue(
        Slide.from_array(shrunk[:, : 1400 * 4 // mpp].repeat(8, 0).repeat(8, 1)).with_mpp(mpp / 8)
    )
    fat, slit = tissue.coverage(np.array([[880, 200, 250, 600], [1295, 650, 25, 100]]) * 32 // mpp)
    assert fat > 0.99
    assert slit < 0.1
