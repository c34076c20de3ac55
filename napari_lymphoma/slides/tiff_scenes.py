"""Open a TIFF as one slide, however many images it holds."""

from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import tifffile

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.slides import tiff_metadata
from napari_lymphoma.slides.canvas_source import CanvasSource
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.source import Box, Source
from napari_lymphoma.slides.tiff_metadata import Series
from napari_lymphoma.slides.tiff_source import SharedFile, TiffSource
from napari_lymphoma.slides.turned_source import upright

MPP_TOLERANCE = 0.01
LEAST_REDUCTION = 1.4
SHAPE_TOLERANCE = 0.02
# Two images are compared at 5 x 5 spots, each 16 px wide in the smaller image.
SPOT_CENTRES = (0.1, 0.3, 0.5, 0.7, 0.9)
SPOT_SIDE = 16
COMPRESSION_NOISE = 2


def _open_scene(file: SharedFile, levels: list[Series]) -> Slide:
    source = upright(TiffSource(file, levels), tiff_metadata.orientation(levels[0].keyframe))
    return Slide(source, levels[0].name, identity="", revision="")


def _spots(scene: Slide, side: int) -> np.ndarray:
    width, height = scene.size
    boxes = [
        Box(round(across * width - side / 2), round(down * height - side / 2), side, side)
        for across, down in product(SPOT_CENTRES, SPOT_CENTRES)
    ]
    return np.array([scene.read(box, (4, 4)).pixels for box in boxes], float)


def _is_reduced_copy(small: Slide, large: Slide) -> bool:
    """Converters write a pyramid's levels as separate images, often all with one pixel size."""
    across, down = np.divide(large.size, small.size)
    if across < LEAST_REDUCTION or abs(across / down - 1) > SHAPE_TOLERANCE:
        return False
    seen, expected = _spots(small, SPOT_SIDE), _spots(large, round(SPOT_SIDE * across))
    from_flat_colour = np.abs(expected - expected.mean(axis=(0, 1, 2))).mean()
    if from_flat_colour < COMPRESSION_NOISE:  # Every spot fell on glass, so only the sizes can tell.
        return bool(np.allclose(np.divide(large.size, round(across)), small.size, rtol=0, atol=1))
    # A copy is far closer to its original than one flat colour is. Other tissue is no closer.
    return bool(np.abs(seen - expected).mean() < from_flat_colour / 2 + COMPRESSION_NOISE)


def _why_apart(scene: Slide, first: Slide, is_ome: bool, stored_alike: bool) -> str | None:
    """Why a scene cannot share a canvas with the first, worded to follow "it"."""
    mpp, first_mpp = scene.description.mpp, first.description.mpp
    if scene.description.problem:
        return scene.description.problem
    if mpp and first_mpp:
        if not np.allclose(mpp, first_mpp, rtol=MPP_TOLERANCE, atol=0):
            return f"is at {mpp[0]:.4g} µm/px and the largest image at {first_mpp[0]:.4g}"
        # Writers repeat a resolution tag on every page, but OME gives each image its own.
        is_tissue = is_ome or stored_alike
    else:
        is_tissue = is_ome and stored_alike and mpp == first_mpp
    return None if is_tissue else "may be a label, or at another scale"


def _combine(file: SharedFile, images: list[list[Series]]) -> Source:
    first = _open_scene(file, images[0])
    scenes, notes = [first], []
    # Largest first, and with the copies, so that a copy is compared with the next size up.
    opened = [first]
    for levels in images[1:]:
        try:
            scene = _open_scene(file, levels)
        except LymphomaError as error:
            notes.append(_left_out(levels[0], str(error)))
            continue
        is_copy = any(_is_reduced_copy(scene, larger) for larger in reversed(opened))
        opened.append(scene)
        if is_copy:
            continue
        stored_alike = levels[0].keyframe.is_tiled == images[0][0].keyframe.is_tiled
        if reason := _why_apart(scene, first, file.tiff.is_ome, stored_alike):
            notes.append(_left_out(levels[0], f"it {reason}"))
        else:
            scenes.append(scene)
    source = CanvasSource(scenes) if len(scenes) > 1 else first.source
    source.description = replace(source.description, notes=tuple(notes))
    return source


def _left_out(image: Series, cause: str) -> str:
    # By its size, since its name can hold the patient's.
    width, height = tiff_metadata.size_of(image)
    return (
        f"Another image in this file ({width} x {height} px) was left out: {cause}. "
        "To analyse it, save it as a file of its own."
    )


def open_tiff(path: Path) -> Source:
    tiff = tifffile.TiffFile(path)
    try:
        if not tiff.pages:
            raise LymphomaError("it is cut short, so its image directory is missing")
        images = tiff_metadata.images(tiff)
        file = SharedFile(tiff, images[0][0])
        first_is_usable = tiff_metadata.planes(tiff, images[0][0])[1] is None
        return _combine(file, images if first_is_usable else images[:1])
    except BaseException:
        tiff.close()
        raise
