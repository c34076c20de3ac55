"""Boxes on a slide -> quality measures and vectors, the same way for training and for analysis."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress
from napari_lymphoma.features import cells, colour
from napari_lymphoma.features.cache import FeatureCache
from napari_lymphoma.features.encoder import Encoder
from napari_lymphoma.features.measures import MEASURES, Measures, measure, measure_cells
from napari_lymphoma.features.specs import NOT_NUMBERS, Colour
from napari_lymphoma.slides.grid import Grid, Tiling
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.squares import read_squares
from napari_lymphoma.slides.tissue import Tissue, find_tissue

LEAST_TISSUE = 0.3


class Features(NamedTuple):
    measures: np.ndarray
    vectors: np.ndarray


def find_foreground(slide: Slide, grid: Grid, progress: Progress) -> Tissue:
    """The tissue; or, for a grid that is laid out for cells, the white cells."""
    return cells.find_cells(slide, grid, progress) if grid.span > 1 else find_tissue(slide, progress)


def tile_positions(grid: Grid, foreground: Tissue) -> np.ndarray:
    if grid.span > 1:
        return cells.cell_positions(foreground, grid)
    positions = grid.positions()
    return positions[foreground.coverage(grid.boxes(positions)) >= LEAST_TISSUE]


@dataclass(frozen=True)
class Preparation:
    """Everything that happens to a tile before an encoder sees it."""

    tiling: Tiling
    colour: Colour = "none"
    augmentation: str = "turns"

    def read(
        self, slide: Slide, boxes: np.ndarray, copies: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """(quality measures, prepared tiles)."""
        # A tile's copies come one after another.
        is_new = np.r_[True, (boxes[1:] != boxes[:-1]).any(1)]
        tiles, damaged = read_squares(slide, boxes[is_new], self.tiling.size)
        measures = (measure_cells if self.tiling.cells else measure)(tiles, damaged)
        for tile in tiles:
            if self.tiling.cells:
                tile[:] = cells.isolate(tile)
            if self.colour == "clahe":
                tile[:] = colour.enhance(tile)
        original = np.cumsum(is_new) - 1
        tiles = tiles if is_new.all() else tiles[original]
        for n, copy in enumerate([] if copies is None else copies.tolist()):
            if copy:
                tiles[n] = colour.augmented(tiles[n], self.augmentation, copy)
        return measures[original], tiles


@dataclass(frozen=True)
class Extractor:
    preparation: Preparation
    encoders: tuple[Encoder, ...]

    @cached_property
    def identity(self) -> str:
        steps = self.preparation
        parts = (steps.tiling.size, steps.tiling.cells, steps.colour, steps.augmentation)
        return "-".join([*map(str, parts), *(encoder.identity for encoder in self.encoders)])

    def encode(self, tiles: np.ndarray, device: str, workload: int = 0) -> list[np.ndarray]:
        """Each encoder's vectors for prepared tiles."""
        return [encoder.runner(device, workload)(tiles) for encoder in self.encoders]

    def cache(
        self, revision: str, tile_width: int, tile_height: int, folder: Path | None = None
    ) -> FeatureCache:
        return FeatureCache(revision, int(tile_width), int(tile_height), self.identity, folder=folder)

    def features(
        self,
        slide: Callable[[], Slide],
        cache: FeatureCache,
        boxes: np.ndarray,
        device: str,
        workload: int,
        copies: np.ndarray | None = None,
    ) -> Features:
        """`slide` is called only if some tile is not in the cache."""
        copies = np.zeros(len(boxes), int) if copies is None else copies
        keys = [(x, y, copy) for x, y, copy in np.c_[boxes[:, :2], copies].tolist()]
        table, is_known = cache.get_table(keys)
        if len(missing := np.flatnonzero(~is_known)):
            measures, tiles = self.preparation.read(slide(), boxes[missing], copies[missing])
            fresh = np.hstack([measures, *self.encode(tiles, device, workload)]).astype(np.float32)
            if not np.isfinite(fresh).all():
                raise LymphomaError(NOT_NUMBERS)
            # A tile that could not be read may be readable next time, on a network drive say.
            sound = np.flatnonzero(Measures(*measures.T).damaged == 0)
            cache.put([keys[n] for n in missing[sound]], fresh[sound])
            table = table if is_known.any() else np.empty_like(fresh)
            table[missing] = fresh
        return Features(measures=table[:, : len(MEASURES)], vectors=table[:, len(MEASURES) :])
