"""How a slide is cut up for finding nuclei. Each belongs to the one block that holds its centre."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import shapely

from napari_lymphoma.base.errors import LymphomaError, ScaleUnknownError
from napari_lymphoma.features.nuclei import stains
from napari_lymphoma.features.nuclei.detectors import MPP, Detector
from napari_lymphoma.features.nuclei.measures import NUCLEUS, measured
from napari_lymphoma.features.nuclei.stars import Stars
from napari_lymphoma.slides.scale import Scale
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.source import Box

Place = tuple[int, int]
"""(row, column)."""
SIDE, MARGIN = 512, 32
"""In the detector's pixels. With the margin, a nucleus on a border looks the same from both sides."""
CELLS = SIDE // stains.INK_CELL
"""Across a block. Areas of tissue and of ink are measured in these."""
FINEST_MPP, COARSEST_MPP = 0.05, 1.1
CLEAR, INKED, UNRESOLVED, UNREADABLE = range(4)


def trusted_scale(slide: Slide) -> Scale:
    """Every figure depends on the square of the pixel size, so it is never guessed."""
    scale = slide.scale
    if scale is None or scale.source not in ("metadata", "user"):
        known = f"gives only its objective, which suggests {scale.x:.2g} µm/px" if scale else ""
        raise ScaleUnknownError(
            f"{slide.name} {known or 'does not say how large its pixels are'}. Nuclei need the true size "
            "(type it in the dock, or give --mpp): about 0.5 µm for a 20x scan, and 0.25 for 40x."
        )
    if max(scale.x, scale.y) > COARSEST_MPP:
        raise LymphomaError(
            f"At {scale}, {slide.name} is too coarse to show nuclei: they need {COARSEST_MPP} µm/px or "
            "finer, which is a 10x scan."
        )
    if min(scale.x, scale.y) < FINEST_MPP:
        raise LymphomaError(
            f"{scale} is finer than a light microscope; check the pixel size of {slide.name}."
        )
    return scale


class Block(NamedTuple):
    nuclei: np.ndarray
    """A table of `NUCLEUS`, in level-0 pixels. It is the same for either stain."""
    faults: np.ndarray
    """`CELLS` x `CELLS`."""


@dataclass(frozen=True)
class Blocks:
    bounds: Box
    margin: tuple[int, int]
    """In level-0 pixels. A block is a whole number of margins, so that neighbours are resampled alike."""

    @classmethod
    def of(cls, bounds: Box, scale: Scale) -> Self:
        return cls(bounds, (round(MARGIN * MPP / scale.x), round(MARGIN * MPP / scale.y)))

    @property
    def step(self) -> np.ndarray:
        return np.multiply(self.margin, SIDE // MARGIN)

    def corner(self, place: Place) -> np.ndarray:
        return np.asarray(self.bounds[:2] + self.step * place[::-1])

    def box(self, place: Place) -> Box:
        """Cut short where the slide ends."""
        corner = self.corner(place)
        size = np.minimum(self.step, np.add(self.bounds[:2], self.bounds[2:]) - corner)
        return Box(*corner.tolist(), *size.tolist())

    def place_at(self, x: float, y: float) -> Place:
        column, row = (np.subtract((x, y), self.bounds[:2]) // self.step).astype(int).tolist()
        return row, column

    def places_under(self, area: shapely.Geometry) -> list[Place]:
        """Those that its upright box touches, row by row."""
        if area.is_empty:
            return []
        last = (np.subtract(self.bounds[2:], 1) // self.step)[::-1]
        top, left = np.maximum(self.place_at(*area.bounds[:2]), 0)
        bottom, right = np.minimum(self.place_at(*area.bounds[2:]), last)
        return [(row, column) for row in range(top, bottom + 1) for column in range(left, right + 1)]

    def cells_of(
        self, nuclei: np.ndarray, place: Place, across: int = CELLS
    ) -> tuple[np.ndarray, np.ndarray]:
        """(rows, columns), were the block cut into `across` x `across`."""
        shares = (np.c_[nuclei["x"], nuclei["y"]] - self.corner(place)) / self.step
        columns, rows = (shares * across).astype(int).clip(0, across - 1).T
        return rows, columns

    def cell_middles(self, place: Place) -> tuple[np.ndarray, np.ndarray]:
        """Their x as a row and their y as a column, which broadcast to `CELLS` x `CELLS`."""
        x, y = (self.corner(place) + self.step * (np.arange(CELLS)[:, None] + 0.5) / CELLS).T
        return x[None], y[:, None]


def _faults(pixels: np.ndarray, stars: Stars, palette: stains.Palette) -> np.ndarray:
    """Of each cell of the picture, margin and all."""
    is_inked = stains.under_ink(pixels, palette.white)
    outlined = np.zeros(is_inked.shape, np.float32)
    columns, rows = (stars.centres // stains.INK_CELL).astype(int).T
    np.add.at(outlined, (rows, columns), stars.areas() / stains.INK_CELL**2)
    return np.select([is_inked, stains.is_unresolved(pixels, outlined, palette)], [INKED, UNRESOLVED], CLEAR)


def find_block(
    slide: Slide, blocks: Blocks, place: Place, palette: stains.Palette, detect: Detector
) -> Block:
    assert slide.scale
    own, (x, y, width, height) = blocks.box(place), blocks.bounds
    # Nothing beyond the slide is shown to the detector: a white border would be a false edge.
    start = np.maximum(np.subtract(own[:2], blocks.margin), (x, y))
    end = np.minimum(np.add(own[:2], own[2:]) + blocks.margin, (x + width, y + height))
    size = np.maximum(np.rint((end - start) * MARGIN / blocks.margin), 1).astype(int)
    pixels, is_damaged = slide.read(Box(*start.tolist(), *(end - start).tolist()), tuple(size.tolist()))
    faults = np.full((CELLS, CELLS), UNREADABLE if is_damaged else CLEAR, np.uint8)
    if is_damaged:
        return Block(np.zeros(0, NUCLEUS), faults)

    stars, pixel = detect(stains.without_black(pixels)), (end - start) / size
    left, top = (own[:2] > start) * (MARGIN // stains.INK_CELL)
    seen = _faults(pixels, stars, palette)[top : top + CELLS, left : left + CELLS]
    faults[: seen.shape[0], : seen.shape[1]] = seen

    centres = (start + stars.centres * pixel).astype(np.float32)
    is_own = ((centres >= own[:2]) & (centres < np.add(own[:2], own[2:]))).all(1)
    nuclei = measured(pixels, stars.chosen(is_own), pixel * (slide.scale.x, slide.scale.y), palette)
    nuclei["x"], nuclei["y"] = (start + np.c_[nuclei["x"], nuclei["y"]] * pixel).T
    return Block(nuclei[faults[blocks.cells_of(nuclei, place)] == CLEAR], faults)
