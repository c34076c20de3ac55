"""A region's nuclei and tissue, a block at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import shapely

from napari_lymphoma.analysis.nuclei.blocks import CELLS, Place
from napari_lymphoma.analysis.nuclei.scoring import Scoring, by_block, scored
from napari_lymphoma.analysis.nuclei.search import Search


@dataclass(frozen=True, eq=False)
class Part:
    """What a region has of one block."""

    search: Search
    place: Place
    area: shapely.Geometry | None
    """None for the whole block."""
    everywhere: np.ndarray
    """The nuclei of the whole block."""
    faults: np.ndarray

    def _holds(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        inside = np.ones(np.broadcast(x, y).shape, bool)
        if self.area is not None:
            inside &= shapely.intersects_xy(self.area, x, y)
        return inside & self.search.is_masked(x, y) if self.search.is_painted else inside

    def holds_point(self, x: float, y: float) -> bool:
        is_in_block = shapely.intersects_xy(self.search.blocks.box(self.place).polygon, x, y)
        return bool(is_in_block and self._holds(np.array([x]), np.array([y]))[0])

    @cached_property
    def nuclei(self) -> np.ndarray:
        return self.everywhere[self._holds(self.everywhere["x"], self.everywhere["y"])]

    @cached_property
    def tissue_mm2(self) -> np.ndarray:
        """In each cell. The region's own area is exact, and the cells say how much of it is tissue."""
        search, box = self.search, self.search.blocks.box(self.place)
        x, y = search.blocks.cell_middles(self.place)
        inside = (x < box.x + box.width) & (y < box.y + box.height)
        if self.area is not None:
            inside &= shapely.intersects_xy(self.area, x, y)
        is_tissue = search.is_masked(x, y)
        if not search.is_painted:
            has_nuclei = np.zeros((CELLS, CELLS), np.uint8)
            has_nuclei[search.blocks.cells_of(self.everywhere, self.place)] = 1
            is_tissue = is_tissue | (cv2.dilate(has_nuclei, None) > 0)
        area = box.polygon if self.area is None else self.area
        if not inside.any() and area.area:  # It lies between the cells' middles.
            point = area.representative_point()
            inside[abs(y - point.y).argmin(), abs(x - point.x).argmin()] = True
        return np.asarray(
            (inside & is_tissue) * area.area * search.scale.x * search.scale.y / 1e6 / max(inside.sum(), 1)
        )


def read_parts(
    search: Search, scoring: Scoring, region: shapely.Geometry | None, places: Iterable[Place]
) -> Iterator[Part]:
    """Blocks that have not been searched are passed over."""
    stain = scoring.stain or search.palette.stain
    corrections = by_block(scoring.corrections, search.blocks)
    for place, (found, faults) in search.store.read(places):
        square, area = search.blocks.box(place).polygon, None
        if region is not None:
            # Its own piece, which is also all that is prepared: a prepared outline is not for two threads.
            area = shapely.clip_by_rect(region, *square.bounds)
            shapely.prepare(area)
        is_whole = area is None or area.area >= square.area * (1 - 1e-9)
        nuclei = scored(found, stain, scoring.threshold, corrections.get(place, ()), search.scale)
        yield Part(search, place, None if is_whole else area, nuclei, faults)
