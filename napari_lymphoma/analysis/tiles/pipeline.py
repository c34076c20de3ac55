"""Stream a slide through a model.

Each worker thread reads, encodes and classifies a block of tiles. On a CPU that keeps every core
busy; on a GPU the threads decode and classify while another's batch is on the device.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing

import numpy as np
import shapely

from napari_lymphoma.analysis.tiles.tilemap import Provenance, TileMap
from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress, Step, silent
from napari_lymphoma.base.threads import core_count, map_ahead
from napari_lymphoma.features import cache
from napari_lymphoma.features.devices import choose_device
from napari_lymphoma.features.extractor import find_foreground, tile_positions
from napari_lymphoma.features.quality import is_fat, slide_reference
from napari_lymphoma.models.model import Model
from napari_lymphoma.slides.grid import Grid, covered, plan_grid
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.source import Box
from napari_lymphoma.slides.tissue import Tissue, check_brightfield, extended

SMALL_BLOCK, LARGE_BLOCK = 4, 12
UPDATE_SECONDS = 0.5
# A tile with less tissue than this is at the edge.
INLAND = 0.9
Focus = Callable[[], Box | None]


def _blocks(grid: Grid, positions: np.ndarray, side: int, focus: Focus) -> Iterator[np.ndarray]:
    """Rows of each square block, row by row; but those in focus first, whenever it moves."""
    side *= grid.span
    numbers = positions[:, 0] // side * grid.columns + positions[:, 1] // side
    order = np.argsort(numbers, kind="stable")
    starts = np.r_[0, np.flatnonzero(np.diff(numbers[order])) + 1, len(order)]
    x, y = grid.boxes(positions[order[starts[:-1]]] // side * side)[:, :2].T
    width, height = side * grid.step[0], side * grid.step[1]
    waiting, view = np.ones(len(x), bool), None
    queue = list(range(len(x)))[::-1]
    while queue:
        if (now := focus()) and now != view:
            view = now
            seen = (
                (x < now.x + now.width)
                & (x + width > now.x)
                & (y < now.y + now.height)
                & (y + height > now.y)
            )
            queue = np.r_[np.flatnonzero(waiting & seen), np.flatnonzero(waiting & ~seen)][::-1].tolist()
        block = queue.pop()
        waiting[block] = False
        yield order[starts[block] : starts[block + 1]]


def _block_side(total: int, device: str, cached: bool) -> int:
    if device != "cpu" or cached:
        return LARGE_BLOCK
    # A camera field is one block at the usual size, which would leave all cores but one idle.
    return min(SMALL_BLOCK, max(1, math.isqrt(total // (2 * core_count()))))


def analyse(
    slide: Slide,
    model: Model,
    *,
    region: shapely.Geometry | None = None,
    tissue: Tissue | None = None,
    device: str = "auto",
    progress: Progress = silent,
    focus: Focus = lambda: None,
    on_update: Callable[[TileMap], None] | None = None,
) -> TileMap:
    """Classify every tile of tissue on a slide.

    Parameters
    ----------
    slide : Slide
        Brightfield, and of known pixel size unless it is a camera image.
    model : Model
        It decides the size and scale of the tiles.
    region : shapely.Geometry, optional
        In level-0 pixels. Only the tiles that it reaches into are analysed.
    tissue : Tissue, optional
        A mask that the user has corrected, in place of the automatic one.
    device : str, optional
        ``auto`` (a GPU if there is one), ``cpu``, ``cuda``, ``cuda:N`` or ``mps``.
    progress : callable, optional
        Is given each step, and may raise to cancel.
    focus : callable, optional
        Returns the box that the user is looking at, or None. Those tiles are done first.
    on_update : callable, optional
        Is given the `TileMap` so far, about twice a second.

    Returns
    -------
    TileMap

    Raises
    ------
    LymphomaError
        If the slide has no tissue or no pixel size, is too coarse, or is not brightfield.

    Examples
    --------
    >>> import napari_lymphoma as nl
    >>> with nl.open_slide("slide.tif") as slide:
    ...     result = nl.analyse(slide, nl.load_model("mine.lymphoma"))
    >>> len(result), result.classes[result.leading[0]]
    (6, 'Follicle')
    """
    device = choose_device(device)
    if slide.description.problem:  # Said before its size or scale, which mending would not help.
        check_brightfield(slide)
    grid, scale = plan_grid(slide, model.recipe.tiling)
    check_brightfield(slide, progress)
    tissue = extended(tissue, slide) if tissue else find_foreground(slide, grid, progress)
    positions = tile_positions(grid, tissue)
    if region is not None:
        positions = positions[covered(grid.boxes(positions), region) > 0]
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
    with store, closing(map_ahead(work, _blocks(grid, positions, side, focus))) as results:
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
    about = about.model_copy(update={"complete": region is None, "is_met": model.memory.knows(slide)})
    return TileMap(about, **columns)
