"""Guesses at the whole-section map: every turn, flip and zoom of a thumbnail, at every shift at once."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from napari_lymphoma.analysis.alignment.affine import affine, inverted, rotation, transformed, zoom_of
from napari_lymphoma.analysis.alignment.section import TISSUE, Section
from napari_lymphoma.analysis.alignment.structure import edges, shading
from napari_lymphoma.base.progress import Progress, Step

THUMBNAIL = 48
"""The smaller section's size, in pixels."""
LARGEST_CANVAS = 320
TURNS = 60
COARSEST = 3.0
SAME_GUESS = 0.12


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
            guesses += _best_shifts(fixed, moving, zoom, flips)
        else:
            guesses += [Guess(s, inverted(m)) for s, m in _best_shifts(moving, fixed, 1 / zoom, flips)]
    kept: list[np.ndarray] = []
    for _, matrix in sorted(guesses, key=lambda guess: -guess.score):
        if all(gap(fixed, matrix, other) > SAME_GUESS for other in kept):
            kept.append(matrix)
        if len(kept) == count:
            break
    return kept


def gap(fixed: Section, one: np.ndarray, other: np.ndarray) -> float:
    """How far apart two matrices put the section, as a share of its size."""
    probes = fixed.middle + fixed.size / 2 * np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
    return float(np.linalg.norm(transformed(one - other, probes), axis=1).max() / (fixed.size * zoom_of(one)))


def _thumbnail(section: Section, places: np.ndarray, pixel: float) -> np.ndarray:
    """Y x X x 1 of shading, or Y x X x 2 of edges, which OpenCV's transforms take as complex numbers."""
    picture = section.sample(places, pixel)
    band = shading(picture, COARSEST)
    return edges(band, picture[..., TISSUE]) if section.by_edges else band[..., None]


def _best_shifts(small: Section, large: Section, zoom: float, flips: Sequence[bool]) -> Iterator[Guess]:
    """The best place on `large` for each turn of `small`."""
    span = max(large.extent.max() / zoom, float(np.hypot(*small.extent)))
    pixel = max(small.size / THUMBNAIL, span / LARGEST_CANVAS)
    places = large.places(pixel * zoom)
    template, scene = _thumbnail(small, small.places(pixel), pixel), _thumbnail(large, places, pixel * zoom)
    rows, columns, _ = scene.shape
    # The margin keeps most of what overhangs one edge from wrapping round onto the other.
    diagonal = math.hypot(*template.shape[:2])
    height, width = (cv2.getOptimalDFTSize(int(max(n + diagonal / 4, diagonal, 2))) for n in (rows, columns))
    middle, canvas_middle = (np.array(template.shape[1::-1]) - 1) / 2, np.array([width // 2, height // 2])
    canvas = np.pad(scene, ((0, height - rows), (0, width - columns), (0, 0)))
    # Rolled so that a correlation's index is where the template's middle falls on the scene.
    spectrum = cv2.dft(np.roll(canvas, canvas_middle[::-1], (0, 1)))
    norm = _norm(template, scene)
    for flipped in flips:
        for angle in np.arange(TURNS) * 2 * math.pi / TURNS:
            turn = rotation(angle, flipped)
            layers = template
            if small.by_edges:  # Directions turn with the picture, and their doubled angles twice as far.
                layers = cv2.transform(template, rotation(2 * angle) * [1, -1 if flipped else 1])
            turned = cv2.warpAffine(layers, affine(turn, middle, canvas_middle)[:2], (width, height))
            product = cv2.mulSpectrums(spectrum, cv2.dft(turned), 0, conjB=True)
            sums = np.atleast_3d(cv2.idft(product, flags=cv2.DFT_SCALE))[:rows, :columns, 0]
            _, score, _, (x, y) = cv2.minMaxLoc(sums * norm)
            yield Guess(score, affine(zoom * turn, small.middle, places[y, x]))


def _norm(template: np.ndarray, scene: np.ndarray) -> np.ndarray:
    """Turns sums of products into scores, which a small overlap or a busy scene cannot make high."""
    window = (max(round(math.sqrt(template[..., 0].size)), 1),) * 2
    under = cv2.boxFilter((scene**2).sum(axis=2), -1, window, normalize=False, borderType=cv2.BORDER_CONSTANT)
    return np.asarray(1 / np.sqrt(np.maximum(under, (template**2).sum() + 1e-6)))
