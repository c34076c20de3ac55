"""Grad-CAM of a tissue map, from the features that are kept."""

from contextlib import closing

import cv2
import numpy as np

from napari_lymphoma.analysis.tiles.heatmap import Heatmap
from napari_lymphoma.analysis.tissue_map.cells import FIRST_CLASS
from napari_lymphoma.analysis.tissue_map.result import TissueMap
from napari_lymphoma.base.progress import Progress, Step, silent
from napari_lymphoma.base.threads import map_ahead, one_blas_thread
from napari_lymphoma.features.dense.extractor import SlideFeatures
from napari_lymphoma.features.dense.layout import blocks_with, cells_of
from napari_lymphoma.models.tissue_map.model import TissueModel
from napari_lymphoma.slides.slide import Slide

STRONGEST = 1.25
"""The lead that is shown as 1, so that a class's own tissue still shows where it is most typical."""


def paint_heat(
    heatmap: Heatmap,
    slide: Slide,
    model: TissueModel,
    found: TissueMap,
    wanted: np.ndarray,
    device: str = "auto",
    progress: Progress = silent,
) -> None:
    """Fill in the `wanted` cells that have a class. The heatmap must reach to all of them."""
    wanted, (top, left) = wanted & (found.labels >= FIRST_CLASS), heatmap.corner
    places = blocks_with(wanted)
    with (
        one_blas_thread(),
        SlideFeatures(slide, model.extractor, device) as features,
        closing(map_ahead(lambda place: model.head.gradcam(features.block(place)), places)) as maps,
    ):
        for done, (place, heat) in enumerate(zip(places, maps, strict=True), 1):
            box = cells_of(place, found.grid)
            rows, columns = np.nonzero(wanted[box.slices()])
            heatmap.values[:, rows + box.y - top, columns + box.x - left] = heat[:, rows, columns] / STRONGEST
            progress(Step("Grad-CAM", done, len(places)))


def tissue_heatmap(
    slide: Slide,
    model: TissueModel,
    found: TissueMap,
    wanted: np.ndarray,
    device: str = "auto",
    progress: Progress = silent,
) -> Heatmap | None:
    """Cut to the extent of the `wanted` cells that have a class; None if there are none."""
    left, top, width, height = cv2.boundingRect((wanted & (found.labels >= FIRST_CLASS)).view(np.uint8))
    if not width:
        return None
    values = np.zeros((len(model.classes), height, width), np.float32)
    heatmap = Heatmap(values, found.grid, np.array([top, left]), density=1)
    paint_heat(heatmap, slide, model, found, wanted, device, progress)
    return heatmap


def cells_in(boxes: np.ndarray, found: TissueMap) -> np.ndarray:
    """A raster of the cells that some (x, y, width, height) boxes reach into."""
    grid, inside = found.grid, np.zeros(found.grid.shape, bool)
    starts = (boxes[:, :2] - (grid.x, grid.y)) // grid.step
    ends = -(-(boxes[:, :2] + boxes[:, 2:] - (grid.x, grid.y)) // grid.step)
    for (left, top), (right, bottom) in zip(starts.clip(0).tolist(), ends.clip(0).tolist(), strict=True):
        inside[top:bottom, left:right] = True
    return inside


def heat_in(
    slide: Slide, model: TissueModel, found: TissueMap, box: np.ndarray, label: int, device: str
) -> np.ndarray:
    """One class's heat in a box of whole cells, which may reach beyond the slide."""
    columns, rows = (box[2:] // found.grid.step).tolist()
    heatmap = tissue_heatmap(slide, model, found, cells_in(box[None], found), device)
    if heatmap is None:
        return np.zeros((rows, columns), np.float32)
    left, top = (heatmap.origin - box[:2]) / found.grid.step
    return cv2.warpAffine(heatmap.values[label], np.array([[1, 0, left], [0, 1, top]]), (columns, rows))
