"""Stream a slide through a model.

Each worker thread reads, encodes and classifies a block of tiles. On a CPU that keeps every core
busy; on a GPU the threads decode and classify while another's batch is on the device.
"""

import math
import time
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import numpy as np
import shapely

from napari_lymphoma.analysis.focus import Focus, blocks_in_order
from napari_lymphoma.analysis.tiles.tilemap import Provenance, TileMap
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress, Step, silent
from napari_lymphoma.base.threads import core_count, map_ahead
from napari_lymphoma.features import cache
from napari_lymphoma.features.devices import choose_device
from napari_lymphoma.features.extractor import find_foreground, tile_positions
from napari_lymphoma.features.quality import is_fat, slide_reference
from napari_lymphoma.models.model import Model
from napari_lymphoma.slides.grid import covered, plan_grid
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.tissue import Tissue, check_brightfield, extended

SMALL_BLOCK, LARGE_BLOCK = 4, 12
UPDATE_SECONDS = 0.5
# A tile with less tissue than this is at the edge.
INLAND = 0.9
LEAST_WITHIN = 0.5


class Within(NamedTuple):
    """Some classes of a tissue map, and where they are."""

    classes: tuple[str, ...]
    outline: shapely.Geometry
    edition: str = ""
    """Differs whenever the map would."""


def _block_side(total: int, device: str, cached: bool) -> int:
    if device != "cpu" or cached:
        return LARGE_BLOCK
    # A camera field is one block at the usual size, which would leave all cores but one idle.
    return min(SMALL_BLOCK, max(1, math.isqrt(total // (2 * core_count()))))


def classify_tiles(
    slide: Slide,
    model: Model,
    *,
    region: shapely.Geometry | None = None,
    within: Within | None = None,
    tissue: Tissue | None = None,
    device: str = "auto",
    progress: Progress = silent,
    focus: Focus = lambda: None,
    on_update: Callable[[TileMap], None] | None = None,
) -> TileMap:
    """What `analyse` does for a model that diagnoses."""
    device = choose_device(device)
    if slide.description.problem:  # Said before its size or scale, which mending would not help.
        check_brightfield(slide)
    grid, scale = plan_grid(slide, model.recipe.tiling)
    check_brightfield(slide, progress)
    tissue = extended(tissue, slide) if tissue else find_foreground(slide, grid, progress)
    positions = tile_positions(grid, tissue)
    if region is not None:
        positions = positions[covered(grid.boxes(positions), region) > 0]
    if within is not None:
        positions = positions[covered(grid.boxes(positions), within.outline) >= LEAST_WITHIN]
        if not len(positions):
            raise LymphomaError(f"No tile of {slide.name} lies mostly within {', '.join(within.classes)}.")
    if not len(positions):
        what = "white cell" if model.recipe.tiling.cells else "tissue"
        where = slide.name if region is None else f"that part of {slide.name}"
        raise LymphomaError(f"No {what} was found in {where}.")

    windows, total = grid.windows(grid.boxes(positions)), len(positions)
    is_edge = (tissue.coverage(windows) < INLAND) & (grid.span == 1)
    reference = slide_reference(slide, tissue)
    about = Provenance(
        slide=slide.name,
        identity=slide.identity,
        revision=slide.revision,
        origin=slide.bounds[:2],
        grid=grid,
        scale=scale,
        card=model.card,
        calibration=model.head.calibration,
        voters=tuple(spec.name for spec in model.recipe.classifiers),
        complete=False,
        within=within.classes if within else (),
        within_edition=within.edition if within else "",
        notes=slide.description.notes,
    )
    store = model.extractor.cache(slide.revision, grid.tile_width, grid.tile_height, slide.feature_folder)

    def work(rows: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The rows, and their part of each of a `TileMap`'s columns."""
        measures, vectors = model.extractor.features(lambda: slide, store, windows[rows], device, total)
        judged = model.head.judge(vectors)
        faults = model.quality.faults(measures, reference)
        looks_fat = is_fat(measures, reference) & (faults == 0) & (grid.span == 1)
        calls, fat = model.with_fat(judged, looks_fat)
        return rows, {
            "positions": positions[rows],
            "probabilities": judged.probabilities.astype(np.float32),
            "model_calls": calls.astype(np.int16),
            "votes": judged.votes.astype(np.float16),
            "embedding": judged.embedding,
            "is_inherited": judged.is_inherited,
            "is_fat": fat,
            "is_edge": is_edge[rows],
            "faults": faults,
            "overruled": np.zeros(len(rows), bool),
        }

    columns: dict[str, np.ndarray] = {}
    done = np.zeros(total, bool)
    count, due = 0, 0.0
    side = _block_side(total, device, cached=store.count() >= total)
    with store, closing(map_ahead(work, blocks_in_order(grid, positions, side, focus))) as results:
        for rows, parts in results:
            for name, part in parts.items():
                if name not in columns:
                    columns[name] = np.empty((total, *part.shape[1:]), part.dtype)
                columns[name][rows] = part
            done[rows] = True
            count += len(rows)
            if on_update and time.monotonic() >= due:
                on_update(TileMap(about, **{name: column[done] for name, column in columns.items()}))
                due = time.monotonic() + UPDATE_SECONDS
            progress(Step("Analysing", count, total))
    cache.prune()
    about = about.model_copy(
        update={"complete": region is None and within is None, "is_met": model.memory.knows(slide)}
    )
    return TileMap(about, **columns)
