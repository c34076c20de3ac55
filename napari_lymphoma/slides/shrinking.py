"""Reading a large area small. It goes in parts, since a slide with no pyramid would not fit in memory."""

from collections.abc import Callable

import numpy as np

from napari_lymphoma.base.progress import Progress, Step
from napari_lymphoma.base.threads import map_ahead
from napari_lymphoma.slides.source import Box, Patch, glass


def read_shrunk(
    read: Callable[[Box, tuple[int, int]], Patch],
    corner: tuple[int, int],
    step: int,
    size: tuple[int, int],
    part_size: tuple[int, int],
    stage: str,
    progress: Progress,
) -> np.ndarray:
    """`corner` and `step` are in level-0 pixels, and the sizes in those of the picture."""
    parts = [
        Box(x, y, *part_size).clipped(*size)
        for y in range(0, size[1], part_size[1])
        for x in range(0, size[0], part_size[0])
    ]

    def read_part(part: Box) -> np.ndarray:
        x, y, width, height = (n * step for n in part)
        return read(Box(corner[0] + x, corner[1] + y, width, height), (part.width, part.height)).pixels

    pixels = glass(*size)
    for done, (part, found) in enumerate(zip(parts, map_ahead(read_part, parts), strict=True)):
        pixels[part.slices()] = found
        progress(Step(stage, done + 1, len(parts)))
    return pixels
