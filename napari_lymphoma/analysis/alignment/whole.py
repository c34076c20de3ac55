"""The whole-section step: guesses are settled by block matching, and the best supported is kept."""

from functools import partial

import numpy as np

from napari_lymphoma.analysis.alignment.affine import fit_affine, transformed, zoom_of
from napari_lymphoma.analysis.alignment.blocks import Blocks, Matches, match_blocks
from napari_lymphoma.analysis.alignment.section import Section

SETTLING = Blocks(side=25, stride=12, reach=8, coarsest=4)
SETTLING_SIZES = (72, 128)
TOLERANCE = 2.5
TRIALS = 200


def shared_size(fixed: Section, moving: Section, matrix: np.ndarray) -> float:
    """The smaller section's size, in FIXED's level-0 pixels."""
    return min(fixed.size, moving.size / zoom_of(matrix))


def settle(fixed: Section, moving: Section, matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """A better matrix near this one, and how strongly blocks support it."""
    support = 0.0
    for size in SETTLING_SIZES:
        pixel = shared_size(fixed, moving, matrix) / size
        matches = match_blocks(fixed, moving, partial(transformed, matrix), zoom_of(matrix), pixel, SETTLING)
        agreeing = _consensus(matches[matches.leads > 0], TOLERANCE * pixel)
        if len(agreeing) < 4:
            return matrix, 0
        matrix = matrix @ fit_affine(agreeing.points, agreeing.points + agreeing.shifts, stiffness=0.02)
        support = float(agreeing.leads.sum())
    return matrix, support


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
        fitted = fit_affine(agreeing.points, agreeing.points + agreeing.shifts, stiffness=0.02)
        misses = transformed(fitted, matches.points) - matches.points - matches.shifts
        agreeing = matches[np.linalg.norm(misses, axis=1) < tolerance]
    return agreeing
