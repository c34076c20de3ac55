"""A file with several images is one slide, and only its tissue is on it."""

import cv2
import numpy as np
import pytest
import tifffile
from helpers import difference, patchwork, texture

import napari_lymphoma as nl
from napari_lymphoma.slides.source import Box

HALF_MICRON = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}


def shrunk(pixels, step):
    return cv2.resize(pixels, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)


def write_images(path, *images, pyramid=False):
    """Each image is (pixels, OME metadata)."""
    with tifffile.TiffWriter(path) as tiff:
        for pixels, metadata in images:
            tiff.write(pixels, tile=(128, 128), metadata=metadata, subifds=int(pyramid))
            if pyramid:
                tiff.write(shrunk(pixels, 4), tile=(128, 128), subfiletype=1)
    return path


@pytest.fixture(scope="module")
def large():
    return texture("Follicle", 600, 400)


@pytest.fixture(scope="module")
def small():
    return texture("Sinus", 300, 200)


def test_every_scene_is_analysed(tmp_path, bundled):
    scenes = patchwork("FF.", "F.."), patchwork("P...", "...P")
    path = write_images(tmp_path / "a.ome.tif", *((scene, HALF_MICRON) for scene in scenes))
    with nl.open_slide(path) as slide:
        corners = nl.analyse(slide, bundled).boxes[:, :2]
        assert slide.description.notes == ()
    assert sorted(corners.tolist()) == [[0, 0], [672, 224], [2016, 0], [2016, 224], [2240, 0]]


@pytest.mark.parametrize("metadata", [HALF_MICRON, {}], ids=["with a scale", "without"])
def test_the_largest_scene_keeps_its_coordinates_and_glass_lies_between(tmp_path, large, small, metadata):
    images = [(pixels, metadata) for pixels in (small, large, small[::-1])]
    with nl.open_slide(write_images(tmp_path / "a.ome.tif", *images, pyramid=True)) as slide:
        places = slide.description.scenes
        assert places == ((0, 0, 600, 400), (1792, 0, 300, 200), (0, 1568, 300, 200))
        assert slide.description.sizes == ((2092, 1768), (523, 442))
        assert slide.revision != slide.identity  # What was worked out from one scene no longer holds.
        canvas = slide.read(Box(0, 0, *slide.size)).pixels
        coarse = slide.read(Box(1800, 40, 200, 100), (50, 25)).pixels
    expected = np.full_like(canvas, 255)
    for place, pixels in zip(places, (large, small, small[::-1]), strict=True):
        expected[place.slices()] = pixels
    assert difference(canvas, expected) == 0
    assert difference(coarse, shrunk(small[40:140, 8:208], 4)) == 0


@pytest.mark.parametrize("name", ["label", "Macro image", "case.vsi - overview", "case.czi [thumbnail]"])
def test_a_label_is_no_scene_even_if_it_is_the_largest(tmp_path, large, small, name):
    images = (large, HALF_MICRON | {"Name": name}), (small, HALF_MICRON | {"Name": "macrophages"})
    with nl.open_slide(write_images(tmp_path / "a.ome.tif", *images, pyramid=True)) as slide:
        assert (slide.size, slide.description.notes) == ((300, 200), ())


def test_levels_stored_as_images_are_no_scenes(tmp_path, large):
    images = [(shrunk(large, step), HALF_MICRON) for step in (1, 2, 8)]
    with nl.open_slide(write_images(tmp_path / "a.ome.tif", *images)) as slide:
        assert (slide.size, slide.description.notes) == ((600, 400), ())


@pytest.mark.parametrize(
    ("channels", "metadata", "cause"),
    [
        (slice(3), {"PhysicalSizeX": 0.25}, "it is at 0.25 µm/px and the largest image at 0.5"),
        (slice(3), {}, "it may be a label, or at another scale"),
        (0, HALF_MICRON, "it is a grey image"),
    ],
)
def test_a_scene_that_cannot_join_is_reported(tmp_path, large, channels, metadata, cause):
    as_wide = large[:100, :, channels]
    path = write_images(tmp_path / "a.ome.tif", (as_wide, metadata), (large, HALF_MICRON))
    with nl.open_slide(path) as slide:
        assert (slide.size, slide.scale.x) == ((600, 400), 0.5)
        (note,) = slide.description.notes
    assert f"(600 x 100 px) was left out: {cause}" in note


@pytest.mark.parametrize(("tile", "scenes", "notes"), [((128, 128), 2, 0), (None, 0, 1)])
def test_a_page_of_a_plain_tiff_is_a_scene_if_stored_like_the_first(tmp_path, large, tile, scenes, notes):
    scale = {"resolution": (2e4, 2e4), "resolutionunit": "CENTIMETER", "metadata": None}
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(large, tile=(128, 128), **scale)
        tiff.write(large[:300, :250], tile=tile, **scale)
    with nl.open_slide(tmp_path / "a.tif") as slide:
        assert (len(slide.description.scenes), len(slide.description.notes)) == (scenes, notes)
