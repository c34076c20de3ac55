"""What stands in for the pixels of a slide when there is only its feature file: a grey square a tile."""

import math

import numpy as np

from napari_lymphoma.slides.feature_file import FeatureFile
from napari_lymphoma.slides.source import GLASS, Box, Description, Patch

FORMAT = "features"
GREY = 205
LEVEL_STEP = 4
SMALLEST_LEVEL = 1024
NO_PIXELS = "holds features and no pixels, so choose a model that was trained on feature files"
NO_SLIDE = "Only this slide's features are here, so its tiles are drawn in grey."
NO_COORDS = "The file has no coords, so its tiles are drawn in rows, and not where they lie."


class FootprintSource:
    def __init__(self, features: FeatureFile) -> None:
        self._grid, positions = features.on_grid()
        grid = self._grid
        # With a border of one cell, which everything outside the grid is clipped to.
        self._is_tile = np.zeros((grid.rows + 2, grid.columns + 2), bool)
        for offset in np.argwhere(np.ones((grid.span, grid.span))):
            self._is_tile[tuple((positions + offset + 1).T)] = True
        sizes = [(max(grid.end[0], 1), max(grid.end[1], 1))]
        while max(sizes[-1]) > SMALLEST_LEVEL:
            sizes.append((math.ceil(sizes[-1][0] / LEVEL_STEP), math.ceil(sizes[-1][1] / LEVEL_STEP)))
        self.description = Description(
            FORMAT,
            tuple(sizes),
            objective=features.objective,
            problem=NO_PIXELS,
            notes=(NO_COORDS if features.corners is None else NO_SLIDE,),
        )

    def read(self, level: int, box: Box) -> Patch:
        grid, zoom = self._grid, LEVEL_STEP**level
        columns = ((box.x + np.arange(box.width)) * zoom - grid.x) // grid.step[0]
        rows = ((box.y + np.arange(box.height)) * zoom - grid.y) // grid.step[1]
        is_tile = self._is_tile[np.ix_(rows.clip(-1, grid.rows) + 1, columns.clip(-1, grid.columns) + 1)]
        return Patch(np.where(is_tile, GREY, GLASS).astype(np.uint8)[..., None].repeat(3, -1))

    def close(self) -> None:
        """The file is not held open."""
