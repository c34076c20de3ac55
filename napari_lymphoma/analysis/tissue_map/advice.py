"""Where another stroke would help most."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from napari_lymphoma.analysis.tissue_map.cells import FIRST_CLASS, FULL, UNFAMILIAR
from napari_lymphoma.analysis.tissue_map.patches import BORDERLINE
from napari_lymphoma.analysis.tissue_map.result import TissueMap
from napari_lymphoma.features.dense.layout import raster_under
from napari_lymphoma.slides.annotations import Annotation
from napari_lymphoma.slides.source import Box

STROKE_CELLS = 4
"""The radius of a stroke. A border between two classes is narrower, so it is not taken for doubt."""
APART_CELLS = 25
LEAST_NEED = 0.2
SAME_DOUBT_AGAIN = 0.6


class Advice(NamedTuple):
    box: Box
    text: str


def _doubts(found: TissueMap) -> tuple[np.ndarray, np.ndarray]:
    """For each cell: how much it needs a stroke, and a number for what the doubt is. 0 is unfamiliar."""
    is_class, count = found.found >= FIRST_CLASS, len(found.classes)
    hesitation = np.maximum(1 - found.lead.astype(np.float32) / (2 * BORDERLINE * FULL), 0)
    leading = np.where(is_class, found.found - FIRST_CLASS, 0).astype(np.int16)
    pair = np.minimum(leading, found.runner_up) * count + np.maximum(leading, found.runner_up)
    return np.where(is_class, hesitation, found.found == UNFAMILIAR).astype(np.float32), pair * is_class


def advise(found: TissueMap, strokes: Iterable[Annotation], count: int = 8) -> list[Advice]:
    """Broad areas that are unfamiliar or between two classes, worst first, and unlike each other."""
    grid, (own_need, doubt) = found.grid, _doubts(found)
    need = cv2.GaussianBlur(own_need, (0, 0), STROKE_CELLS, borderType=cv2.BORDER_CONSTANT)
    drawn = raster_under((stroke.geometry for stroke in strokes), grid).view(np.uint8)
    need[(own_need == 0) | (cv2.dilate(drawn, np.ones((STROKE_CELLS + 1,) * 2, np.uint8)) > 0)] = 0
    rank, advice = need.copy(), list[Advice]()
    rank[need < LEAST_NEED] = 0
    while len(advice) < count and rank.any():
        row, column = (int(n) for n in np.unravel_index(rank.argmax(), rank.shape))
        one, other = (found.classes[n] for n in divmod(doubt[row, column], len(found.classes)))
        text = f"The map hesitates here between {one} and {other}."
        x, y, width, height = grid.boxes(np.array([[row, column]]))[0].tolist()
        reach_x, reach_y = (STROKE_CELLS * step for step in grid.step)
        box = Box(x - reach_x, y - reach_y, width + 2 * reach_x, height + 2 * reach_y)
        advice.append(Advice(box, text if doubt[row, column] else "This is unlike anything taught so far."))
        rank[doubt == doubt[row, column]] *= SAME_DOUBT_AGAIN
        cv2.circle(rank, (column, row), APART_CELLS, (0,), -1)
    return advice
