"""Tiles worth a look. Each function returns rows of the result, best first."""

import cv2
import numpy as np

from napari_lymphoma.analysis.tiles.judged import JudgedTiles
from napari_lymphoma.models.calibration import EXCLUDED, UNFAMILIAR

CANDIDATES = 2000


def _highest(scores: np.ndarray, eligible: np.ndarray, count: int) -> np.ndarray:
    rows = np.flatnonzero(eligible)
    return rows[np.argsort(-scores[rows], kind="stable")[:count]]


def _doubt(result: JudgedTiles) -> np.ndarray:
    ranked = np.sort(result.support, axis=1)
    return np.asarray(1 - (ranked[:, -1] - ranked[:, -2]))


def typical(result: JudgedTiles, label: int, count: int) -> np.ndarray:
    return _highest(result.support[:, label], result.is_judged & (result.leading == label), count)


def doubtful(result: JudgedTiles, count: int) -> np.ndarray:
    return _highest(_doubt(result), result.is_judged, count)


def dissenting(result: JudgedTiles, count: int) -> np.ndarray:
    """Tiles whose leading class is not that of the eight around them."""
    usable = result.is_judged
    ring = np.ones((3, 3), np.float32)
    ring[1, 1] = 0
    sums = [
        cv2.filter2D(result.rasterised(column * usable, 0), -1, ring, borderType=cv2.BORDER_CONSTANT)
        for column in result.support.T
    ]
    around = np.stack(sums, axis=-1)[tuple(result.positions.T)]
    neighbours = around.sum(1)
    gap = abs(result.support - around / np.maximum(neighbours, 1)[:, None]).sum(1)
    return _highest(gap, usable & (neighbours > 2.5) & (around.argmax(1) != result.leading), count)


def to_label_next(result: JudgedTiles, labelled: np.ndarray, count: int) -> np.ndarray:
    """Doubtful or unfamiliar tiles that are unlike each other."""
    need = np.where(result.calls == UNFAMILIAR, 1, _doubt(result))
    need = need + np.random.default_rng(0).uniform(0, 1e-3, len(need))  # Ties would all come from one corner.
    eligible = (result.calls != EXCLUDED) & ~labelled
    rows = _highest(need, eligible, int(np.clip(eligible.sum() // 3, count, CANDIDATES)))
    vectors, gaps = result.embedding[rows].astype(np.float32), np.full(len(rows), np.inf)
    chosen: list[int] = []
    for _ in range(min(count, len(rows))):
        chosen.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, ((vectors - vectors[chosen[-1]]) ** 2).sum(1))
        gaps[chosen[-1]] = -1
    return rows[chosen]
