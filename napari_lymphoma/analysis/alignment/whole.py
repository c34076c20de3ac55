"""The whole-section step: guesses are settled by block matching, and the best supported is kept."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_lymphoma.analysis.alignment.affine import fit_affine, inverted, stretch_of, transformed, zoom_of
from napari_lymphoma.analysis.alignment.blocks import Matches, match_blocks
from napari_lymphoma.analysis.alignment.search import gap, search
from napari_lymphoma.analysis.alignment.section import SMALLEST_TISSUE, Section
from napari_lymphoma.base.progress import Progress, Step

LEAST_SUPPORT = 6.5
"""Enough by itself. docs/alignment.md gives what unrelated sections reach."""
MODEST_SUPPORT, CLEAR_MARGIN = 4.5, 2.5
"""Enough for a whole section, if it is this many times its rival's."""
PLAIN_SUPPORT = 10.0
"""With this much, no wider search is made."""
SETTLING_SIZES = (72, 128)
"""The smaller section's size in each pass, in pixels."""
TOLERANCE = 2.5
"""In those pixels."""
CLEAR_LEAD = 0.15
"""No block counts for more, since a few lone nuclei or fragments can match well by chance."""
USUAL_BLOCKS = 150
MOST_STRETCH = 1.5
ANOTHER_PLACE = 0.25
TRIALS = 200
GUESSES = 8
ZOOM_STEP = 1.1


class Fit(NamedTuple):
    matrix: np.ndarray
    support: float = 0
    """The summed, capped leads of the blocks that agree with the matrix."""
    by_edges: bool = False
    rival: float = math.inf
    """The support for the best guess at another place, which shows what chance gives on this tissue."""

    @property
    def is_supported(self) -> bool:
        return self.support >= LEAST_SUPPORT

    @property
    def is_convincing(self) -> bool:
        return self.is_supported or self.support >= max(MODEST_SUPPORT, CLEAR_MARGIN * self.rival)


def fit_whole(fixed: Section, moving: Section, stated_zoom: float | None, progress: Progress) -> Fit:
    best = Fit(np.eye(3))
    for one, other, zooms in _attempts(fixed, moving, stated_zoom):
        fit = best_of(one, other, search(one, other, zooms, GUESSES, progress), progress)
        best = max(best, fit, key=lambda each: (each.is_convincing, each.support))
        if best.support >= PLAIN_SUPPORT:
            break
    return best


def _attempts(
    fixed: Section, moving: Section, stated_zoom: float | None
) -> Iterator[tuple[Section, Section, list[float]]]:
    """What to search, the likeliest first."""

    def around(zoom: float, steps: int) -> list[float]:
        return [zoom * ZOOM_STEP**n for n in range(-steps, steps + 1)]

    if stated_zoom:
        yield fixed, moving, around(stated_zoom, 2)
    # The pixel sizes may be wrong, and one scan may show a small part of the other.
    yield fixed, moving, around(moving.size / fixed.size, 11)
    # Pieces that have all moved apart fit no one map, so one of them leads.
    for piece in fixed.pieces[:2] if len(fixed.pieces) > 1 else ():
        zoom = stated_zoom or moving.pieces[0].size / fixed.pieces[0].size
        yield piece, moving, around(zoom, 2)
    # A T-cell stain is dark just where the H&E is pale.
    zooms = around(stated_zoom, 1) if stated_zoom else around(moving.size / fixed.size, 3)
    yield replace(fixed, by_edges=True), replace(moving, by_edges=True), zooms


def best_of(fixed: Section, moving: Section, guesses: Iterable[np.ndarray], progress: Progress) -> Fit:
    fits = [Fit(np.eye(3))]
    for guess in guesses:
        progress(Step("Turning the section"))
        fits.append(settle(fixed, moving, guess))
    best = max(fits, key=lambda each: each.support)
    # A guess that was far off has not come to rest yet.
    best = max(
        best, settle(fixed, moving, best.matrix) if best.support else best, key=lambda each: each.support
    )
    rivals = (each.support for each in fits if gap(fixed, best.matrix, each.matrix) > ANOTHER_PLACE)
    return best._replace(rival=max(rivals, default=0))


def shared_size(fixed: Section, moving: Section, matrix: np.ndarray) -> float:
    """The smaller section's size, in FIXED's level-0 pixels."""
    return min(fixed.size, moving.size / zoom_of(matrix))


def finest_pixel(fixed: Section, moving: Section, matrix: np.ndarray) -> float:
    """That both sections were read at, in FIXED's level-0 pixels."""
    return max(fixed.step, moving.step / zoom_of(matrix))


def settle(fixed: Section, moving: Section, guess: np.ndarray) -> Fit:
    """A better matrix near the guess."""
    size, matrix = shared_size(fixed, moving, guess), guess
    if size < SMALLEST_TISSUE * finest_pixel(fixed, moving, guess):
        return Fit(guess)
    for pixel in size / np.array(SETTLING_SIZES):
        places = fixed.places(pixel, within=transformed(inverted(matrix), moving.corners))
        if not places.size:
            return Fit(guess)
        other = moving.sample(transformed(matrix, places), pixel * zoom_of(matrix))
        matches = match_blocks(fixed, other, places, pixel)
        agreeing = _consensus(matches[matches.leads > 0], TOLERANCE * pixel)
        if len(agreeing) < 4:
            return Fit(guess)
        matrix = matrix @ _fitted(agreeing)
    if stretch_of(matrix) > MOST_STRETCH:
        return Fit(guess)
    # Lacy tissue spreads over more blocks, of which more agree by chance.
    support = np.minimum(agreeing.leads, CLEAR_LEAD).sum() * min(1, (USUAL_BLOCKS / len(matches)) ** 0.5)
    return Fit(matrix, float(support), fixed.by_edges)


def _fitted(matches: Matches) -> np.ndarray:
    return fit_affine(matches.points, matches.points + matches.shifts, stiffness=0.02)


def _consensus(matches: Matches, tolerance: float) -> Matches:
    """RANSAC for a turn, zoom and shift, whose inliers then grow under an affine map."""
    if len(matches) < 4:
        return matches
    points, shifts = matches.points @ [1, 1j], matches.shifts @ [1, 1j]
    one, other = np.random.default_rng(0).integers(len(matches), size=(2, TRIALS, 1))
    slope = (shifts[one] - shifts[other]) / np.where(one == other, 1, points[one] - points[other])
    agrees = np.abs(shifts[one] + slope * (points - points[one]) - shifts) < tolerance
    agreeing = matches[agrees[np.argmax(agrees @ np.sqrt(matches.leads))]]
    for _ in range(3):
        if len(agreeing) < 4:
            break
        misses = transformed(_fitted(agreeing), matches.points) - matches.points - matches.shifts
        agreeing = matches[np.linalg.norm(misses, axis=1) < tolerance]
    return agreeing
