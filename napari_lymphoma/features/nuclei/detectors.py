"""What finds the outlines of nuclei in a picture at 0.5 µm a pixel."""

from collections.abc import Callable
from functools import cache
from importlib.resources import files

import cv2
import numpy as np

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.features.colour import DENSITY
from napari_lymphoma.features.graphs import Graph
from napari_lymphoma.features.nuclei.instanseg import InstanSegDetector
from napari_lymphoma.features.nuclei.stars import Stars

Detector = Callable[[np.ndarray], Stars]
MPP = 0.5
BUILT_IN, INSTANSEG = DETECTORS = ("built-in", "instanseg")
LEAST_SCORE = 0.55
"""Chosen on the organs that training held out."""
LARGE_PIXELS, LEAST_SCORE_IF_LARGE = 180, 0.6
"""Below this, most large objects in a lymph node are pale cells or gaps."""
POOLED = 8
"""The network needs sides that are a multiple of this."""
FARTHEST_RIVAL = 20
"""Pixels."""


def _logit(share: float) -> float:
    return float(np.log(share / (1 - share)))


class StarDetector:
    """A network scores every second pixel as the middle of a nucleus, and gives its radii from there."""

    def __init__(self, graph: bytes, least_score: float = LEAST_SCORE) -> None:
        self._graph, self._least_logit = Graph(graph), _logit(least_score)

    def __call__(self, pixels: np.ndarray) -> Stars:
        height, width = pixels.shape[:2]
        padded = cv2.copyMakeBorder(pixels, 0, -height % POOLED, 0, -width % POOLED, cv2.BORDER_REFLECT)
        maps = self._graph(np.stack([cv2.LUT(channel, DENSITY) for channel in cv2.split(padded)])[None])[0]
        scores = maps[0, : height // 2, : width // 2]
        is_peak = (scores > self._least_logit) & (
            scores >= cv2.dilate(maps[0], None)[: height // 2, : width // 2]
        )
        rows, columns = np.nonzero(is_peak)
        strongest = np.argsort(-scores[rows, columns], kind="stable")
        rows, columns = rows[strongest], columns[strongest]
        centres = 2 * np.c_[columns, rows].astype(np.float32) + 1
        stars = Stars(centres, np.exp(maps[1:, rows, columns].T))
        is_sure = (stars.areas() < LARGE_PIXELS) | (scores[rows, columns] > _logit(LEAST_SCORE_IF_LARGE))
        return _without_repeats(stars.chosen(is_sure))


def _without_repeats(stars: Stars) -> Stars:
    """A long nucleus can have two peaks. They come strongest first, and the later one goes.

    Each pair is settled by itself, so the outcome does not depend on where a block ends.
    """
    from scipy.spatial import KDTree

    first, second = KDTree(stars.centres).query_pairs(FARTHEST_RIVAL, output_type="ndarray").T
    offsets = stars.centres[second] - stars.centres[first]
    is_kept = np.ones(len(stars.centres), bool)
    is_kept[second[np.minimum(stars.reach(first, offsets), stars.reach(second, -offsets)) < 1]] = False
    return stars.chosen(is_kept)


@cache
def _built_in() -> Detector:
    return StarDetector(files("napari_lymphoma").joinpath("weights", "nuclei.onnx").read_bytes())


def load_detector(name: str = BUILT_IN, device: str = "auto") -> Detector:
    """Any thread may call it. The built-in one runs on the processor, whatever the `device`."""
    if name not in DETECTORS:
        raise LymphomaError(f"There is no nucleus detector '{name}'; choose {' or '.join(DETECTORS)}.")
    return _built_in() if name == BUILT_IN else InstanSegDetector(device)
