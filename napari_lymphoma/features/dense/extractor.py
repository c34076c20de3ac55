"""A slide's blocks of features, each computed once and then read from the cache."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Self
from weakref import WeakValueDictionary

import cv2
import numpy as np
from safetensors import SafetensorError

from napari_lymphoma.features.cache import FeatureCache
from napari_lymphoma.features.dense.block import SMOOTHING, Block, Plane
from napari_lymphoma.features.dense.encoding import STRIDE, dense_runner
from napari_lymphoma.features.dense.layout import (
    BLOCK,
    CELL_UM,
    FINEST_MPP,
    MARGIN,
    SPAN,
    Place,
    plan_cells,
    read_block,
)
from napari_lymphoma.features.dense.stain import stain_measures
from napari_lymphoma.features.devices import choose_device
from napari_lymphoma.features.encoder import Encoder
from napari_lymphoma.slides.slide import Slide, resized
from napari_lymphoma.slides.source import Patch, undecodable
from napari_lymphoma.slides.tissue import check_brightfield

# Part of every key. Raise it when the same pixels would give other features.
VERSION = 1
CONTEXT_PIXELS = 32
"""What the encoder is shown beyond a block, at least."""
MOST_RECENT = 100
# A new stroke leaves the cells under the others as they were.
_RECENT: dict[object, tuple[np.ndarray, ...]] = {}
_LOADING = threading.Lock()
# A cancelled job finishes its blocks while the next one starts, and they must not both compute one.
_COMPUTING: "WeakValueDictionary[object, threading.Lock]" = WeakValueDictionary()


@dataclass(frozen=True)
class DenseExtractor:
    encoder: Encoder
    magnifications: tuple[float, ...]
    """In µm/px."""

    @cached_property
    def identity(self) -> str:
        components = self.encoder.spec.components if self.encoder.spec.kind == "foundation" else None
        return f"{VERSION}-{self.encoder.identity}-{components}-{self.magnifications}"


def _unreadable(patch: Patch, margin: int) -> np.ndarray:
    """The block's cells that are, or lie beside, the grey that stands for damage."""
    if not patch.damaged:
        return np.zeros((BLOCK, BLOCK), bool)
    side = BLOCK + 2 * margin
    is_grey = (patch.pixels == undecodable(1, 1)).all(-1).astype(np.float32)
    cells = cv2.resize(is_grey, (side, side), interpolation=cv2.INTER_AREA) > 0.5
    beside = cv2.dilate(cells.astype(np.uint8), np.ones((5, 5), np.uint8))
    return np.asarray(beside[margin:-margin, margin:-margin] > 0)


class SlideFeatures:
    """For a ``with`` block. Any thread may ask for a block."""

    def __init__(self, slide: Slide, extractor: DenseExtractor, device: str = "auto") -> None:
        if slide.description.problem:  # Said before its size or scale, which mending would not help.
            check_brightfield(slide)
        self.grid, self.scale = plan_cells(slide)
        self._slide, self._extractor, self._device = slide, extractor, choose_device(device)
        self._key = slide.revision, self.grid, extractor.identity
        # Never in the project: at 1.3 MB a mm², an archive's would fill the disk. The cache has a limit.
        self._cache = FeatureCache(*self._key)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._cache.__exit__()

    def block(self, place: Place) -> Block:
        with _LOADING:
            lock = _COMPUTING.setdefault((self._key, place), threading.Lock())
        with lock:
            if stored := self._cache.get_bytes((*place, 0)):
                with suppress(SafetensorError):  # It is made again.
                    return Block.unpacked(stored)
            block = self._computed(place)
            if not block.unreadable.any():  # It may be readable next time, on a network drive say.
                self._cache.put_bytes((*place, 0), block.packed())
            return block

    def vectors(self, place: Place, cells: np.ndarray) -> tuple[np.ndarray, ...]:
        """For each (row, column) within a block: (vector, smoothed vector, whether it could be read)."""
        key = self._key, place, cells.tobytes()
        if (known := _RECENT.get(key)) is None:
            block, (rows, columns) = self.block(place), cells.T
            own, smoothed = (
                block.vectors(rows, columns, sigma).astype(np.float16) for sigma in (0, SMOOTHING)
            )
            known = own, smoothed, ~block.unreadable[rows, columns]
            if len(_RECENT) >= MOST_RECENT:
                _RECENT.clear()
            if not block.unreadable.any():
                _RECENT[key] = known
        return known

    def _computed(self, place: Place) -> Block:
        with _LOADING:
            encode = dense_runner(self._extractor.encoder, self._device)
        fine = read_block(self._slide, self.grid, place, MARGIN, round(CELL_UM / FINEST_MPP))
        planes, unreadable = (
            [Plane.of(stain_measures(fine.pixels, SPAN), np.uint16)],
            _unreadable(fine, MARGIN),
        )
        for mpp in self._extractor.magnifications:
            density = round(CELL_UM / mpp)
            margin = max(MARGIN, CONTEXT_PIXELS // density)
            if margin == MARGIN and mpp >= FINEST_MPP:
                pixels = resized(fine.pixels, SPAN * density, SPAN * density)
            else:
                patch = read_block(self._slide, self.grid, place, margin, density)
                pixels, unreadable = patch.pixels, unreadable | _unreadable(patch, margin)
            planes.append(Plane.of(_over_the_span(encode(pixels), margin, density), np.uint8))
        return Block(tuple(planes), unreadable)


def _over_the_span(vectors: np.ndarray, margin: int, density: int) -> np.ndarray:
    """Without any wider margin, and no finer than the cells."""
    excess = (margin - MARGIN) * density // STRIDE
    vectors = vectors[excess : len(vectors) - excess, excess : len(vectors) - excess]
    if (each := len(vectors) // SPAN) > 1:
        return np.asarray(vectors.reshape(SPAN, each, SPAN, each, -1).mean((1, 3)))
    return vectors
