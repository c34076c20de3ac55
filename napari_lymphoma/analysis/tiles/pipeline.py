"""Stream a slide through a model.

Each worker thread reads, encodes and classifies a block of tiles. On a CPU that keeps every core
busy; on a GPU the threads decode and classify while another's batch is on the device.
"""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import shapely

from napari_lymphoma.analysis.focus import Focus
from napari_lymphoma.analysis.tiles.gathering import Gathered
from napari_lymphoma.analysis.tiles.order import Order
from napari_lymphoma.analysis.tiles.tilemap import Provenance, TileMap
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress, Step, silent
from napari_lymphoma.base.threads import core_count, map_ahead, one_blas_thread
from napari_lymphoma.features import cache
from napari_lymphoma.features.devices import choose_device
from napari_lymphoma.features.extractor import LEAST_TISSUE, find_foreground, tile_positions
from napari_lymphoma.features.imported import check_features, imported_spec, required_features
from napari_lymphoma.features.quality import is_fat, slide_reference
from napari_lymphoma.models.memory import hashed_number
from napari_lymphoma.models.model import Model
from napari_lymphoma.slides.grid import Grid, covered, plan_grid
from napari_lymphoma.slides.scale import Scale
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.tissue import Tissue, check_brightfield, extended

SLOW_BLOCK, SMALL_BLOCK, LARGE_BLOCK, CACHED_BLOCK = 4, 6, 12, 24
"""Tiles a side. A block is read and classified at once, and Cancel waits for it."""
MOST_READERS = 8
"""For a GPU. More threads than this mostly wait for Python's lock."""
LARGEST_PREVIEW = 1024
"""Tiles, of the sample that is shown before the map is refined."""
CHECKED_EVERY = 32
"""Tiles, between the times that a quick run asks whether it may stop."""
UPDATE_SECONDS = 0.5
CACHED_UPDATE_SECONDS = 5.0
"""Recolouring takes seconds at most, and drawing the map would be much of them."""
# A tile with less tissue than this is at the edge.
INLAND = 0.9
LEAST_WITHIN = 0.5
ROWS_OF_A_FILE = 2048
Choose = Callable[[np.ndarray], np.ndarray]
"""Boxes -> the rows of those that are to be analysed."""


class Within(NamedTuple):
    """Some classes of a tissue map, and where they are."""

    classes: tuple[str, ...]
    outline: shapely.Geometry
    edition: str = ""
    """Differs whenever the map would."""


def _block_side(model: Model, total: int, device: str, cached: bool) -> int:
    if cached:
        return CACHED_BLOCK
    if device != "cpu":
        return LARGE_BLOCK
    # A camera field is one block at the usual size, which would leave all cores but one idle.
    is_quick = all(encoder.is_small for encoder in model.extractor.encoders)
    return min(SMALL_BLOCK if is_quick else SLOW_BLOCK, max(1, math.isqrt(total // (2 * core_count()))))


class _Plan(NamedTuple):
    """The tiles to classify, and how to get their vectors."""

    grid: Grid
    scale: Scale
    positions: np.ndarray
    columns: dict[str, np.ndarray]
    """Those of a `TileMap` that are known from the start."""
    side: int | None
    """Of a block of tiles. None for a feature file, which is read in its own order."""
    read: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]
    """Rows -> their vectors, their faults, and whether each looks like fat."""
    is_met: Callable[[], bool]
    has_places: bool = True


def _chosen(
    boxes: np.ndarray, slide: Slide, model: Model, region: shapely.Geometry | None, within: Within | None
) -> np.ndarray:
    rows = np.arange(len(boxes))
    if region is not None:
        rows = rows[covered(boxes, region) > 0]
    if within is not None:
        rows = rows[covered(boxes[rows], within.outline) >= LEAST_WITHIN]
        if not len(rows):
            raise LymphomaError(f"No tile of {slide.name} lies mostly within {', '.join(within.classes)}.")
    if not len(rows):
        what = "white cell" if model.recipe.tiling.cells else "tissue"
        where = slide.name if region is None else f"that part of {slide.name}"
        raise LymphomaError(f"No {what} was found in {where}.")
    return rows


@contextmanager
def _from_pixels(
    slide: Slide,
    model: Model,
    choose: Choose,
    tissue: Tissue | None,
    device: str,
    progress: Progress,
) -> Iterator[_Plan]:
    if slide.description.problem:  # Said before its size or scale, which mending would not help.
        check_brightfield(slide)
    grid, scale = plan_grid(slide, model.recipe.tiling)
    check_brightfield(slide, progress)
    tissue = extended(tissue, slide) if tissue else find_foreground(slide, grid, progress)
    positions = tile_positions(grid, tissue)
    positions = positions[choose(grid.boxes(positions))]
    windows, total, reference = (
        grid.windows(grid.boxes(positions)),
        len(positions),
        slide_reference(slide, tissue),
    )
    columns = {"is_edge": (tissue.coverage(windows) < INLAND) & (grid.span == 1)}

    def read(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        measures, vectors = model.extractor.features(lambda: slide, store, windows[rows], device, total)
        faults = model.quality.faults(measures, reference)
        return vectors, faults, is_fat(measures, reference) & (faults == 0) & (grid.span == 1)

    with model.extractor.cache(
        slide.revision, grid.tile_width, grid.tile_height, slide.feature_folder
    ) as store:
        side = _block_side(model, total, device, store.count() >= total)
        yield _Plan(grid, scale, positions, columns, side, read, partial(model.memory.knows, slide))
    cache.prune()


def _from_feature_file(slide: Slide, model: Model, choose: Choose, tissue: Tissue | None) -> _Plan:
    """Its tiles are as the other program cut them. Their quality is not judged, as it was not in training."""
    assert model.imported
    features = required_features(slide)
    check_features(imported_spec(features), features.name, model.imported, "the model needs")
    grid, positions = features.on_grid()
    kept = choose(features.boxes)
    if tissue and features.corners is not None:
        kept = kept[extended(tissue, slide).coverage(features.boxes[kept]) >= LEAST_TISSUE]
        if not len(kept):
            raise LymphomaError(f"The tissue mask of {slide.name} leaves none of its tiles.")

    def read(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return features.vectors(kept[rows]), np.zeros(len(rows), np.uint8), np.zeros(len(rows), bool)

    columns = {"is_edge": np.zeros(len(kept), bool), "corners": features.boxes[kept, :2]}
    scale = slide.scale or Scale(model.recipe.tiling.mpp, model.recipe.tiling.mpp, "assumed")
    is_met = hashed_number(features.signature()) in model.memory.met
    return _Plan(
        grid, scale, positions[kept], columns, None, read, lambda: is_met, features.corners is not None
    )


def _classified(model: Model, plan: _Plan, rows: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The rows, and their part of each of a `TileMap`'s columns."""
    vectors, faults, looks_fat = plan.read(rows)
    judged = model.head.judge(vectors)
    calls, fat = model.with_fat(judged, looks_fat)
    pooled = {"logits": judged.logits, "attention": judged.attention}
    return rows, {
        "positions": plan.positions[rows],
        "probabilities": judged.probabilities.astype(np.float32),
        "model_calls": calls.astype(np.int16),
        "votes": judged.votes.astype(np.float16),
        "embedding": judged.embedding,
        "is_inherited": judged.is_inherited,
        "is_fat": fat,
        "faults": faults,
        "overruled": np.zeros(len(rows), bool),
        **{name: column[rows] for name, column in plan.columns.items()},
        **{name: column.astype(np.float32) for name, column in pooled.items() if column is not None},
    }


def _sample_size(total: int, quick: bool, is_watched: bool) -> int:
    """Scattered tiles take longer to read than blocks, so a sample is drawn only where it is of use."""
    return total // 2 if quick else min(total // 4, LARGEST_PREVIEW) * is_watched


def classify_tiles(
    slide: Slide,
    model: Model,
    *,
    region: shapely.Geometry | None = None,
    within: Within | None = None,
    tissue: Tissue | None = None,
    quick: bool = False,
    device: str = "auto",
    progress: Progress = silent,
    focus: Focus = lambda: None,
    on_update: Callable[[TileMap], None] | None = None,
) -> TileMap:
    """What `analyse` does for a model that diagnoses."""
    device = choose_device(device)
    choose = partial(_chosen, slide=slide, model=model, region=region, within=within)
    with ExitStack() as stack:
        if model.imported:
            plan = _from_feature_file(slide, model, choose, tissue)
        else:
            plan = stack.enter_context(_from_pixels(slide, model, choose, tissue, device, progress))
        about = Provenance(
            slide=slide.name,
            identity=slide.identity,
            revision=slide.revision,
            origin=slide.bounds[:2],
            grid=plan.grid,
            scale=plan.scale,
            card=model.card,
            calibration=model.head.calibration,
            voters=model.voters,
            complete=False,
            is_region=region is not None,
            within=within.classes if within else (),
            within_edition=within.edition if within else "",
            notes=slide.description.notes,
            has_places=plan.has_places,
        )
        total, gathered = len(plan.positions), Gathered(about, plan.positions)
        quick = quick and model.card.learner != "attention"  # No sample settles its answer.
        sample_size = _sample_size(total, quick, on_update is not None) if plan.side else 0
        order = Order(plan.grid, plan.positions, plan.side or 1, sample_size)
        blocks: Iterable[np.ndarray] = np.array_split(np.arange(total), 1 + total // ROWS_OF_A_FILE)
        if plan.side:
            blocks = order.blocks(focus, gathered.kinds)

        stack.enter_context(one_blas_thread())
        threads = None if device == "cpu" else min(core_count(), MOST_READERS)
        classified = stack.enter_context(
            closing(map_ahead(partial(_classified, model, plan), blocks, threads))
        )
        due, has_answered, checked = 0.0, False, 0
        pause = CACHED_UPDATE_SECONDS if plan.side == CACHED_BLOCK else UPDATE_SECONDS
        for rows, parts in classified:
            gathered.add(rows, parts)
            is_first_answer = not has_answered and order.drawn(gathered.is_done) is not None
            if on_update and (is_first_answer or time.monotonic() >= due):
                on_update(gathered.so_far(order.drawn(gathered.is_done)))
                due = time.monotonic() + pause
            has_answered |= is_first_answer
            progress(Step("Analysing", gathered.count, total))
            if quick and checked + CHECKED_EVERY <= gathered.count <= sample_size:
                checked, sample = gathered.count, gathered.so_far(order.drawn(gathered.is_done))
                if sample.findings.sample and sample.findings.sample.is_settled:
                    return replace(sample, about=about.model_copy(update={"is_met": plan.is_met()}))
    finished = {"complete": region is None and within is None, "is_met": plan.is_met()}
    return TileMap(about.model_copy(update=finished), **gathered.columns)
