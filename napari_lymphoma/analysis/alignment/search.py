"""Guesses at the whole-section map: every turn, flip and zoom of a thumbnail, at every shift at once."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from napari_lymphoma.analysis.alignment.affine import affine, inverted, rotation, transformed, zoom_of
from napari_lymphoma.analysis.alignment.section import Section
from napari_lymphoma.analysis.alignment.structure import structure
from napari_lymphoma.base.progress import Progress, Step

THUMBNAIL = 48
"""The smaller section's size, in pixels."""
LARGEST_CANVAS = 320
TURNS = 60
COARSEST = 3.0


class Guess(NamedTuple):
    score: float
    matrix: np.ndarray


def search(
    fixed: Section,
    moving: Section,
    zooms: Sequence[float],
    count: int,
    progress: Progress,
    flips: Sequence[bool] = (False, True),
) -> list[np.ndarray]:
    """Up to `count` different matrices, the best first."""
    guesses: list[Guess] = []
    for done, zoom in enumerate(zooms):
        progress(Step("Turning the section", done, len(zooms)))
        if fixed.extent.prod() * zoom**2 <= moving.extent.prod():
            guesses += _placings(fixed, moving, zoom, flips)
        else:
            guesses += [Guess(s, inverted(m)) for s, m in _placings(moving, fixed, 1 / zoom, flips)]
    probes = fixed.middle + fixed.size / 2 * np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
    kept: list[np.ndarray] = []
    for _, matrix in sorted(guesses, key=lambda guess: -guess.score):
        gaps = (np.linalg.norm(transformed(matrix - other, probes), axis=1).max() for other in kept)
        if all(gap > 0.12 * fixed.size * zoom_of(matrix) for gap in gaps):
            kept.append(matrix)
        if len(kept) == count:
            break
    return kept


def _placings(small: Section, large: Section, zoom: float, flips: Sequence[bool]) -> Iterator[Guess]:
    """The best place on `large` for each turn of `small`."""
    span = max(large.extent.max() / zoom, float(np.hypot(*small.extent)))
    pixel = max(small.size / THUMBNAIL, span / LARGEST_CANVAS)
    template = structure(small.sample(small.places(pixel), pixel), COARSEST)
    places = large.places(pixel * zoom)
    scene = structure(large.sample(places, pixel * zoom), COARSEST)
    rows, columns = scene.shape
    # The margin keeps most of what overhangs one edge from wrapping round onto the other.
    diagonal = math.hypot(*template.shape)
    height, width = (cv2.getOptimalDFTSize(int(max(n + diagonal / 4, diagonal))) for n in scene.shape)
    energy = float((template**2).sum()) + 1e-6
    window = (max(round(math.sqrt(template.size)), 1),) * 2
    under = cv2.boxFilter(scene**2, -1, window, normalize=False, borderType=cv2.BORDER_CONSTANT)
    norm = 1 / np.sqrt(np.maximum(under, energy))
    middle, canvas_middle = (np.array(template.shape[::-1]) - 1) / 2, np.array([width // 2, height // 2])
    # Moves the scene so that a correlation's index is where the template's middle falls on it.
    shifted = np.roll(np.pad(scene, ((0, height - rows), (0, width - columns))), canvas_middle[::-1], (0, 1))
    spectrum = cv2.dft(shifted)
    for flipped in flips:
        for angle in np.arange(TURNS) * 2 * math.pi / TURNS:
            turn = rotation(angle, flipped)
            placing = affine(turn, middle, canvas_middle)
            turned = cv2.dft(cv2.warpAffine(template, placing[:2], (width, height)))
            product = cv2.mulSpectrums(spectrum, turned, 0, conjB=True)
            sums = cv2.idft(product, flags=cv2.DFT_REAL_OUTPUT | cv2.DFT_SCALE)
            _, score, _, (x, y) = cv2.minMaxLoc(sums[:rows, :columns] * norm)
            yield Guess(score, affine(zoom * turn, small.middle, places[y, x]))
