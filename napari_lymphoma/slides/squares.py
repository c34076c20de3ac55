"""Read many tiles at once."""

import numpy as np

from napari_lymphoma.slides.slide import Slide, resized
from napari_lymphoma.slides.source import Box

WIDEST_RUN = 8192
"""Level-0 pixels that are read together, at most."""


def _runs(slide: Slide, boxes: np.ndarray, size: int) -> list[np.ndarray]:
    """Rows of boxes that lie side by side. Only at level 0 is a part of a read the same as a read of it."""
    x, y, width, height = boxes.T
    is_full_size = slide.best_level(min(boxes[:, 2:].max(0)) / size) == 0
    follows = (x[1:] == x[:-1] + width[:-1]) & (boxes[1:, 1:] == boxes[:-1, 1:]).all(1) & is_full_size
    follows &= x[1:] // WIDEST_RUN == x[:-1] // WIDEST_RUN
    return np.split(np.arange(len(boxes)), np.flatnonzero(~follows) + 1)


def read_squares(slide: Slide, boxes: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Box x `size` x `size` x 3, and whether each is damaged: the same as `Slide.read` gives for each."""
    tiles, damaged = np.empty((len(boxes), size, size, 3), np.uint8), np.zeros(len(boxes), bool)
    for run in _runs(slide, boxes, size):
        x, y, width, height = boxes[run[0]].tolist()
        strip = slide.read(Box(x, y, width * len(run), height)) if len(run) > 1 else None
        if strip is None or strip.damaged:  # Damage must count only against the tiles that it is in.
            for n in run:
                tiles[n], damaged[n] = slide.read(Box(*boxes[n].tolist()), (size, size))
            continue
        parts = strip.pixels.reshape(height, len(run), width, 3).swapaxes(0, 1)
        is_as_wanted = (width, height) == (size, size)
        tiles[run[0] : run[-1] + 1] = parts if is_as_wanted else [resized(part, size, size) for part in parts]
    return tiles, damaged
