"""One slide as it is searched for nuclei: its blocks, its tissue and its colours."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np
import shapely

from napari_lymphoma.analysis.focus import Focus, blocks_in_order
from napari_lymphoma.analysis.nuclei.blocks import Block, Blocks, Place, find_block, trusted_scale
from napari_lymphoma.analysis.nuclei.store import BlockStore
from napari_lymphoma.base.progress import Progress, Step, silent
from napari_lymphoma.base.threads import map_ahead, one_blas_thread
from napari_lymphoma.features.dense.cover import slide_tissue
from napari_lymphoma.features.nuclei import stains
from napari_lymphoma.features.nuclei.detectors import BUILT_IN, load_detector
from napari_lymphoma.slides.background import survey
from napari_lymphoma.slides.grid import Grid
from napari_lymphoma.slides.scale import Scale
from napari_lymphoma.slides.slide import Slide, from_overview
from napari_lymphoma.slides.source import Box
from napari_lymphoma.slides.tissue import Tissue, check_brightfield

STAGE = "Finding nuclei"
SAVE_SECONDS = 1.0


def _palette(slide: Slide) -> stains.Palette:
    step = max(min(slide.overview().shape[:2]) // 400, 1)
    pixels = slide.overview()[::step, ::step]
    return from_overview(slide, "palette", lambda: stains.Palette.of(pixels, survey(slide).glass))


def get_ready(slide: Slide, progress: Progress) -> None:
    """Do what a first count would wait for: find the tissue, and load the detector and its libraries."""
    search = Search.of(slide, None, BUILT_IN, BlockStore.temporary(), progress)
    find_block(slide, search.blocks, (0, 0), search.palette, load_detector())


@dataclass(frozen=True, eq=False)
class Search:
    slide: Slide
    scale: Scale
    tissue: Tissue
    is_painted: bool
    """Her own mask is obeyed. Ours can miss a pale stain, so whatever has nuclei is tissue as well."""
    palette: stains.Palette
    detector: str
    store: BlockStore

    @classmethod
    def of(
        cls,
        slide: Slide,
        painted: Tissue | None,
        detector: str,
        store: BlockStore,
        progress: Progress = silent,
    ) -> Self:
        if slide.description.problem:  # No pixel size would help it.
            check_brightfield(slide)
        scale, tissue = trusted_scale(slide), slide_tissue(slide, painted, progress)
        return cls(slide, scale, tissue, painted is not None, _palette(slide), detector, store)

    @cached_property
    def blocks(self) -> Blocks:
        return Blocks.of(self.slide.bounds, self.scale)

    def is_masked(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        mask, step = self.tissue.mask, self.tissue.step
        rows, columns = (
            (each // step).astype(int).clip(0, n - 1) for each, n in zip((y, x), mask.shape, strict=True)
        )
        return np.asarray(mask[rows, columns] > 0)

    def places(self, region: shapely.Geometry | None) -> list[Place]:
        """The blocks that a count of the region needs."""
        places = self.blocks.places_under(self.slide.bounds.polygon if region is None else region)
        boxes = np.array([self.blocks.box(place) for place in places]).reshape(-1, 4)
        is_single_field = self.slide.is_camera_image and not self.is_painted
        is_needed = (self.tissue.coverage(boxes) > 0) | is_single_field
        if region is not None:
            is_needed &= shapely.intersects(region, shapely.box(*boxes.T[:2], *(boxes.T[:2] + boxes.T[2:])))
        return [place for place, needed in zip(places, is_needed, strict=True) if needed]

    def _in_order(self, places: Sequence[Place], focus: Focus) -> Iterator[Place]:
        rows, columns = (np.max(places, axis=0) + 1).tolist()
        width, height = self.blocks.step.tolist()
        grid = Grid(*self.slide.bounds[:2], width, height, rows, columns)
        return (places[n] for (n,) in blocks_in_order(grid, np.array(places), 1, focus))

    def cover(
        self,
        region: shapely.Geometry | None,
        device: str = "auto",
        progress: Progress = silent,
        focus: Focus = lambda: None,
        on_update: Callable[[], object] = int,
    ) -> None:
        """Search the blocks that the store lacks. What is done is kept, even if this is stopped."""
        known = self.store.places(read_only=True)
        if not (places := [place for place in self.places(region) if place not in known]):
            return
        progress(Step(STAGE, 0, len(places)))
        detect = load_detector(self.detector, device)

        def work(place: Place) -> tuple[Place, Block]:
            return place, find_block(self.slide, self.blocks, place, self.palette, detect)

        waiting, due = [], time.monotonic() + SAVE_SECONDS
        with one_blas_thread(), closing(map_ahead(work, self._in_order(places, focus))) as results:
            for done, found in enumerate(results, 1):
                waiting.append(found)
                if done == len(places) or time.monotonic() >= due:
                    self.store.put(waiting)
                    waiting, due = [], time.monotonic() + SAVE_SECONDS
                    on_update()
                progress(Step(STAGE, done, len(places)))

    def dab_at(self, x: float, y: float, radius_um: float) -> float:
        half = max(round(0.7 * radius_um / self.scale.x), 1)
        pixels = self.slide.read(Box(round(x) - half, round(y) - half, 2 * half, 2 * half)).pixels
        density = cv2.mean(stains.densities(pixels, self.palette.white))[:3]
        return round(float(stains.dab_density(np.array(density))), 2)
