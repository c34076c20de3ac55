"""A slide as lazy levels, each half the size of the last, which is how a viewer draws it."""

import math
from typing import Any

import cv2
import numpy as np

from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.source import Box, glass

COARSEST_SIDE = 1024
# Reading more stored pixels than this for each one shown would make panning slow.
MOST_SHRUNK = 4.1


class Level:
    dtype = np.dtype(np.uint8)
    ndim = 3
    chunks = 128, 128, 3
    """napari reads out to their edges, so that a short pan needs no read."""

    def __init__(self, slide: Slide, step: int) -> None:
        self._slide, self._step = slide, step
        width, height = (math.ceil(side / step) for side in slide.size)
        self.shape = height, width, 3
        self.size = math.prod(self.shape)
        self._stored = step / min(slide.downsample(slide.best_level(step))) <= MOST_SHRUNK

    def _read(self, box: Box) -> np.ndarray:
        slide, step, overview = self._slide, self._step, self._slide.overview_if_ready
        if not (box.width and box.height) or (overview is None and not self._stored):
            return glass(box.width, box.height)  # The layer is refreshed when the overview is ready.
        if overview is None or (self._stored and step < slide.overview_step) or step == 1:
            return slide.read(Box(*(n * step for n in box)), (box.width, box.height)).pixels
        ratio = step / slide.overview_step
        place = np.array([[ratio, 0, (box.x + 0.5) * ratio - 0.5], [0, ratio, (box.y + 0.5) * ratio - 0.5]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(
            overview, place, (box.width, box.height), flags=flags, borderMode=cv2.BORDER_REPLICATE
        )

    def __getitem__(self, key: Any) -> np.ndarray:
        key = tuple(part for part in (key if isinstance(key, tuple) else (key,)) if part is not Ellipsis)
        key += (slice(None),) * (3 - len(key))
        spans, within = [], []
        for part, size in zip(key[:2], self.shape, strict=False):
            picked = range(size)[part]
            whole = isinstance(picked, range)
            spans.append((picked.start, max(picked.stop - picked.start, 0)) if whole else (picked, 1))
            within.append(slice(None, None, picked.step) if whole else 0)
        (y, height), (x, width) = spans
        return self._read(Box(x, y, width, height))[within[0], within[1], key[2]]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)


def levels(slide: Slide) -> list[Level]:
    """Halving each time, down to one that napari can read whole."""
    count = max(0, math.ceil(math.log2(max(slide.size) / COARSEST_SIDE)))
    return [Level(slide, 2**n) for n in range(count + 1)]
