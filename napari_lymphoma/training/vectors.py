"""The labelled tiles' vectors. An encoder that learns is fitted anew for each set of training rows."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np

from napari_lymphoma.base.errors import LymphomaError
from napari_lymphoma.base.progress import Progress, Step
from napari_lymphoma.base.text import counted, was_or_were
from napari_lymphoma.base.threads import map_ahead
from napari_lymphoma.features import cache
from napari_lymphoma.features.extractor import Extractor, Features, Preparation
from napari_lymphoma.features.measures import Measures
from napari_lymphoma.features.quality import QualityLimits, Reference, is_fat
from napari_lymphoma.features.specs import is_learned
from napari_lymphoma.models.calibration import rows_by_unit
from napari_lymphoma.models.recipe import Recipe
from napari_lymphoma.training.encoders import pretrained
from napari_lymphoma.training.tiles import TileSet

CHUNK = 64


@dataclass(frozen=True, eq=False)
class Encoded:
    extractor: Extractor
    vectors: np.ndarray
    widths: list[int]
    losses: tuple[tuple[float, float], ...] = ()

    def take(self, rows: np.ndarray) -> "Encoded":
        return replace(self, vectors=self.vectors[rows])


def _chunks(tiles: TileSet, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Runs of rows that are all from one sample."""
    for run in np.split(rows, np.flatnonzero(np.diff(tiles.sample[rows])) + 1):
        yield from np.array_split(run, math.ceil(len(run) / CHUNK))


def read_tiles(
    tiles: TileSet, rows: np.ndarray, preparation: Preparation, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """(quality measures, prepared tiles)."""

    def work(chunk: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with tiles.samples[tiles.sample[chunk[0]]].opened() as slide:
            return preparation.read(slide, tiles.boxes[chunk], tiles.rows.copy[chunk])

    size, done, measures = preparation.tiling.size, 0, []
    pixels = np.empty((len(rows), size, size, 3), np.uint8)
    for measured, part in map_ahead(work, _chunks(tiles, rows)):
        pixels[done : done + len(part)] = part
        measures.append(measured)
        done += len(part)
        progress(Step("Reading tiles", done, len(rows)))
    return np.concatenate(measures), pixels


def encoder_widths(extractor: Extractor, device: str) -> list[int]:
    size = extractor.preparation.tiling.size
    return [part.shape[1] for part in extractor.encode(np.zeros((1, size, size, 3), np.uint8), device)]


def cached_features(
    tiles: TileSet, extractor: Extractor, device: str, progress: Progress, workload: int = 0
) -> Features:
    """`workload` is the tiles of the whole job, if these are a part of it."""
    total = len(tiles.rows)

    def work(chunk: np.ndarray) -> Features:
        sample, boxes = tiles.sample[chunk[0]], tiles.boxes[chunk]
        width, height = boxes[0, 2:]
        folder = tiles.samples[sample].feature_folder
        with ExitStack() as stack:
            store = stack.enter_context(extractor.cache(tiles.found[sample].revision, width, height, folder))
            return extractor.features(
                lambda: stack.enter_context(tiles.samples[sample].opened()),
                store, boxes, device, workload or total, tiles.rows.copy[chunk],
            )  # fmt: skip

    found, done = None, 0
    for part in map_ahead(work, _chunks(tiles, np.arange(total))):
        found = found or Features(*(np.empty((total, column.shape[1]), np.float32) for column in part))
        for whole, column in zip(found, part, strict=True):
            whole[done : done + len(column)] = column
        done += len(part.vectors)
        progress(Step("Encoding tiles", done, total))
    cache.prune()
    assert found
    return found


class Vectors:
    def __init__(
        self, tiles: TileSet, recipe: Recipe, kept: Extractor | None, device: str, progress: Progress
    ) -> None:
        """`kept` is an existing model's extractor, to be used as it is.

        Use `self.tiles` from here on: it lacks the fat that came under a diagnosis's label.
        """
        self.tiles, self._recipe, self._device, self._progress = tiles, recipe, device, progress
        self.learns = recipe.learns_encoder and kept is None
        self._pretrained = {
            spec: pretrained(spec, recipe.tiling.size, progress)
            for spec in recipe.encoders
            if kept is None and not is_learned(spec)
        }
        if self.learns:
            self.measures, self._pixels = read_tiles(
                tiles, np.arange(len(tiles.rows)), recipe.preparation, progress
            )
        else:
            extractor = kept or Extractor(
                recipe.preparation, tuple(self._pretrained[spec] for spec in recipe.encoders)
            )
            self.measures, vectors = cached_features(tiles, extractor, device, progress)
            self.fixed = Encoded(extractor, vectors, self._widths(extractor, vectors))
        damaged = np.flatnonzero(Measures(*self.measures.T).damaged)
        if len(damaged):
            row = damaged[0]
            x, y = tiles.boxes[row, :2]
            raise LymphomaError(
                f"The labelled tile at x={x}, y={y} of {tiles.samples[tiles.sample[row]].name} "
                "cannot be decoded; leave it out of the labels, or replace the file."
            )
        if not recipe.tiling.cells:
            self._drop_stray_fat()

    def _by_slide(self, judge: Callable[[np.ndarray, Reference], np.ndarray]) -> np.ndarray:
        flags = np.zeros(len(self.measures), bool)
        for rows in rows_by_unit(self.tiles.sample):
            flags[rows] = judge(self.measures[rows], self.tiles.found[self.tiles.sample[rows[0]]].reference)
        return flags

    def is_spoilt(self, limits: QualityLimits) -> np.ndarray:
        """The rows that analysis would exclude."""
        return self._by_slide(limits.faults)

    def _drop_stray_fat(self) -> None:
        """Fat is taught as a class of its own or not at all: it says nothing about a diagnosis."""
        rows = replace(self.tiles.rows, is_fat=self._by_slide(is_fat))
        self.tiles = replace(self.tiles, rows=rows)
        stray = self.tiles.is_stray_fat
        if not stray.any():
            return
        count = int((stray & (rows.copy == 0)).sum())
        note = f"{counted(count, 'tile')} of fat within other classes {was_or_were(count)} left out."
        self.tiles = replace(self.tiles.take(~stray), notes=(*self.tiles.notes, note))
        self.measures = self.measures[~stray]
        if self.learns:
            self._pixels = self._pixels[~stray]
        else:
            self.fixed = self.fixed.take(~stray)

    def _widths(self, extractor: Extractor, vectors: np.ndarray) -> list[int]:
        """The last is not run for this, since all of its vectors may have been in the cache."""
        widths = encoder_widths(replace(extractor, encoders=extractor.encoders[:-1]), self._device)
        return [*widths, vectors.shape[1] - sum(widths)]

    def learned_from(self, training: np.ndarray) -> Encoded:
        """Vectors for every tile, from encoders that have seen the `training` rows at most."""
        if not self.learns:
            return self.fixed
        from napari_lymphoma.features.learning import learn_encoder

        rows, pixels, encoders = self.tiles.rows.take(training), self._pixels, []
        losses: tuple[tuple[float, float], ...] = ()
        for spec in self._recipe.encoders:
            if is_learned(spec):
                encoder, losses = learn_encoder(
                    spec, pixels, training, rows.label, rows.group, self._device, self._progress
                )
            else:
                encoder = self._pretrained[spec]
            encoders.append(encoder)
        extractor, parts = Extractor(self._recipe.preparation, tuple(encoders)), []
        for start in range(0, len(pixels), CHUNK):
            self._progress(Step("Encoding tiles", start, len(pixels)))
            parts.append(np.hstack(extractor.encode(pixels[start : start + CHUNK], self._device)))
        vectors = np.concatenate(parts)
        return Encoded(extractor, vectors, self._widths(extractor, vectors), losses)
