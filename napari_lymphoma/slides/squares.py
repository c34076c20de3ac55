"""Read many tiles at once. With a read for each, threads would mostly wait for Python's lock."""

import numpy as np

from napari_lymphoma.slides.slide import Slide, resized
from napari_lymphoma.slides.source import Box

LONGEST_SIDE = 4096
"""Of what is read together, in level-0 pixels, give or take a tile."""


def _rectangles(boxes: np.ndarray) -> list[list[np.ndarray]]:
    """Each is some lines of boxes, and each line the numbers of boxes that lie side by side."""
    x, _, width, _ = boxes.T
    follows = (x[1:] == x[:-1] + width[:-1]) & (boxes[1:, 1:] == boxes[:-1, 1:]).all(1)
    follows &= (x[1:] - x.min()) // LONGEST_SIDE == (x[:-1] - x.min()) // LONGEST_SIDE
    rectangles: list[list[np.ndarray]] = []
    growing: dict[tuple[int, ...], list[np.ndarray]] = {}
    """By the line that would go on below each."""
    for line in np.split(np.arange(len(boxes)), np.flatnonzero(~follows) + 1):
        left, top, across, down = boxes[line[0]].tolist()
        if (lines := growing.pop((left, top, across, down, len(line)), None)) is None:
            rectangles.append(lines := [])
        lines.append(line)
        if len(lines) * down < LONGEST_SIDE:
            growing[left, top + down, across, down, len(line)] = lines
    return rectangles


def read_squares(slide: Slide, boxes: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Box x `size` x `size` x 3, and whether each is damaged: the same as `Slide.read` gives for each."""
    boxes = np.rint(boxes).astype(np.int64)
    tiles, damaged = np.empty((len(boxes), size, size, 3), np.uint8), np.zeros(len(boxes), bool)
    for numbers in map(np.array, _rectangles(boxes)):
        (rows, columns), (x, y, width, height) = numbers.shape, boxes[numbers[0, 0]].tolist()
        # Only at level 0 is a part of a read the same as a read of that part.
        is_joined = numbers.size > 1 and slide.best_level(min(width, height) / size) == 0
        joined = slide.read(Box(x, y, columns * width, rows * height)) if is_joined else None
        if joined is None or joined.damaged:  # Damage must count only against the tiles that it is in.
            for n in numbers.flat:
                tiles[n], damaged[n] = slide.read(Box(*boxes[n].tolist()), (size, size))
            continue
        parts = joined.pixels.reshape(rows, height, columns, width, 3).swapaxes(1, 2)
        if (width, height) == (size, size):
            tiles[numbers] = parts
            continue
        for place, n in np.ndenumerate(numbers):
            tiles[n] = resized(parts[place], size, size)
    return tiles, damaged
