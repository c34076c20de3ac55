"""Stream a slide's blocks through a tissue map's model."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing

import numpy as np
import shapely

from napari_lymphoma.analysis.focus import Focus, blocks_in_order
from napari_lymphoma.analysis.tissue_map import cells
from napari_lymphoma.analysis.tissue_map.patches import PATCH, is_patch, middles
from napari_lymphoma.analysis.tissue_map.result import TissueMap, TissueProvenance
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress, Step, silent
from napari_lymphoma.base.threads import map_ahead, one_blas_thread
from napari_lymphoma.features import cache
from napari_lymphoma.features.dense.cover import tissue_cover
from napari_lymphoma.features.dense.extractor import DenseExtractor, SlideFeatures
from napari_lymphoma.features.dense.layout import BLOCK, Place, blocks_with, cells_of, raster_under
from napari_lymphoma.models.tissue_map.head import EMBEDDING_WIDTH, Reading, familiar_within
from napari_lymphoma.models.tissue_map.model import TissueModel
from napari_lymphoma.models.tissue_map.taught import slide_key
from napari_lymphoma.slides.grid import Grid
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.source import Box
from napari_lymphoma.slides.tissue import Tissue

UPDATE_SECONDS = 0.6
MOST_TIME_ON_UPDATES = 0.2
"""The share of the run. A snapshot of a large slide is slow."""


def _places(wanted: np.ndarray, grid: Grid, focus: Focus) -> tuple[Iterator[Place], int]:
    """The blocks that have a wanted cell, and their number."""
    places = blocks_with(wanted)
    in_order = blocks_in_order(grid, np.array(places) * BLOCK, BLOCK, focus) if places else ()
    return (places[n] for (n,) in in_order), len(places)


def _is_in_view(place: Place, grid: Grid, view: Box | None) -> bool:
    if view is None:
        return False
    x, y, _, _ = grid.boxes(np.array([place]) * BLOCK)[0].tolist()
    return all(Box(x - view.x, y - view.y, BLOCK * grid.step[0], BLOCK * grid.step[1]).clipped(*view[2:])[2:])


class _Sheet:
    """The head's readings of a slide's cells, as they come in."""

    def __init__(self, cover: np.ndarray, wanted: np.ndarray, off_mask: np.ndarray, is_met: bool) -> None:
        self._limit, self._as_a_blend = familiar_within(is_met), np.zeros(cover.shape, np.uint8)
        self._is_masked, self._wanted, self._off_mask = cover >= 0.5, wanted, off_mask
        self._from_edge = cells.as_levels(abs(2 * cover - 1))
        self._leading, self._runner_up, self._lead, self._strangeness = np.zeros((4, *cover.shape), np.uint8)
        self._is_read, self._is_unreadable = np.zeros((2, *cover.shape), bool)
        self._embedding = np.zeros((*middles(cover).shape, EMBEDDING_WIDTH), np.float16)

    def enter(
        self, place: Place, grid: Grid, reading: Reading, embedding: np.ndarray, unreadable: np.ndarray
    ) -> None:
        box = cells_of(place, grid)

        def inside(values: np.ndarray) -> np.ndarray:
            return values.reshape(BLOCK, BLOCK, *values.shape[1:])[: box.height, : box.width]

        here = box.slices()
        self._leading[here], self._runner_up[here] = inside(reading.leading), inside(reading.runner_up)
        self._lead[here] = cells.as_levels(inside(reading.lead))
        self._strangeness[here] = cells.as_levels(inside(reading.distance / self._limit))
        self._as_a_blend[here] = cells.as_levels(inside(reading.blend_distance / self._limit))
        self._is_read[here], self._is_unreadable[here] = self._wanted[here], inside(unreadable.ravel())
        patches, top, left = middles(inside(embedding)), box.y // PATCH, box.x // PATCH
        self._embedding[top : top + len(patches), left : left + patches.shape[1]] = patches

    def as_map(self, about: TissueProvenance) -> TissueMap:
        # Off the mask, only a class that she taught there is painted, and only where it is familiar.
        is_added = self._off_mask[self._leading] & (self._strangeness <= cells.FULL) & ~self._is_masked
        is_tissue = (self._is_masked | is_added) & self._is_read
        strangeness = cells.without_seams(self._strangeness, self._as_a_blend, is_tissue)
        is_strange = strangeness > cells.FULL

        found = np.where(is_strange, np.uint8(cells.UNFAMILIAR), self._leading + cells.FIRST_CLASS)
        found[~is_tissue] = cells.GLASS
        found[self._is_masked & ~self._is_read] = cells.PENDING
        found[self._is_unreadable & self._is_read] = cells.UNREADABLE

        # A cell's clearance is from whichever borders it is on.
        clearance = np.where(is_strange | ~is_tissue, np.uint8(cells.FULL), self._lead)
        from_strange = abs(strangeness.astype(np.int16) - cells.FULL).astype(np.uint8)
        for is_border, distance in (
            (cells.is_on_border(is_strange & is_tissue) & is_tissue, from_strange),
            (cells.is_on_border(is_tissue), self._from_edge),
        ):
            clearance = np.where(is_border, np.minimum(clearance, distance), clearance)
        embedding = self._embedding[is_patch(found)]
        clearance = clearance.clip(1, cells.FULL)
        return TissueMap(about, found, clearance, self._runner_up.copy(), self._lead.copy(), embedding)


def prepare_slide(
    slide: Slide,
    extractor: DenseExtractor,
    tissue: Tissue | None,
    device: str,
    progress: Progress,
    focus: Focus,
) -> None:
    """Compute a slide's features while she is still drawing, so that the first map comes at once."""
    with SlideFeatures(slide, extractor, device) as features:
        places, total = _places(
            tissue_cover(slide, features.grid, tissue, progress) >= 0.5, features.grid, focus
        )
        with closing(map_ahead(features.block, places)) as blocks:
            for done, _ in enumerate(blocks, 1):
                progress(Step("Getting the slide ready", done, total))
    cache.prune()


def map_tissue(
    slide: Slide,
    model: TissueModel,
    *,
    region: shapely.Geometry | None = None,
    tissue: Tissue | None = None,
    device: str = "auto",
    progress: Progress = silent,
    focus: Focus = lambda: None,
    on_update: Callable[[TissueMap], None] | None = None,
) -> TissueMap:
    """What `analyse` does for a tissue map."""
    with SlideFeatures(slide, model.extractor, device) as features:
        grid = features.grid
        cover = tissue_cover(slide, grid, tissue, progress)
        wanted = np.ones(grid.shape, bool) if region is None else raster_under([region], grid)
        places, total = _places(wanted & ((cover >= 0.5) | model.off_mask.any()), grid, focus)
        if not total:
            raise LymphomaError(
                f"No tissue was found in {'' if region is None else 'that part of '}{slide.name}."
            )
        about = TissueProvenance(
            slide=slide.name,
            identity=slide.identity,
            revision=slide.revision,
            origin=slide.bounds[:2],
            grid=grid,
            scale=features.scale,
            card=model.card,
            smallest_um=model.recipe.smallest_um,
            complete=False,
            is_met=slide_key(slide.identity) in model.taught.slide,
            notes=slide.description.notes,
        )

        def work(place: Place) -> tuple[Place, Grid, Reading, np.ndarray, np.ndarray]:
            block = features.block(place)
            return place, grid, *model.head.read_block(block), block.unreadable

        sheet, due = _Sheet(cover, wanted, model.off_mask, about.is_met), time.monotonic() + UPDATE_SECONDS
        was_in_view = False
        with one_blas_thread(), closing(map_ahead(work, places)) as results:
            for done, read in enumerate(results, 1):
                sheet.enter(*read)
                progress(Step("Mapping", done, total))
                now, is_in_view = time.monotonic(), _is_in_view(read[0], grid, focus())
                has_left_view, was_in_view = was_in_view and not is_in_view, is_in_view
                if on_update and done < total and (has_left_view or now >= due):
                    on_update(sheet.as_map(about))
                    due = now + max(UPDATE_SECONDS, (time.monotonic() - now) / MOST_TIME_ON_UPDATES)
    cache.prune()
    return sheet.as_map(about.model_copy(update={"complete": region is None}))
