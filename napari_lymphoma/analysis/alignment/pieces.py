"""Pieces of tissue that have shifted or turned by themselves, further than the local step reaches."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_lymphoma.analysis.alignment.affine import inverted, is_flipped, rotation, transformed, zoom_of
from napari_lymphoma.analysis.alignment.search import search
from napari_lymphoma.analysis.alignment.section import SMALLEST_TISSUE, Section
from napari_lymphoma.analysis.alignment.warp import Warp
from napari_lymphoma.analysis.alignment.whole import Fit, best_of, finest_pixel, settle
from napari_lymphoma.base.progress import Progress, Step

GUESSES = 4
FAINT_SUPPORT = 3.0
LEAST_OVERLAP = 0.6
WITHIN_REACH = 0.02
"""As a share of the section's size. The local step finds a piece that has moved less."""
STAGES = 10


@dataclass(frozen=True, eq=False)
class Placing:
    piece: Section
    matrix: np.ndarray
    is_sure: bool = True
    """False if little but its shape, or the user's pairs, put it there."""


def place_pieces(fixed: Section, moving: Section, matrix: np.ndarray, progress: Progress) -> list[Placing]:
    """A matrix for each piece that is found on MOVING, the largest first."""
    if len(fixed.pieces) == 1:
        return [Placing(fixed.pieces[0], matrix)]
    fits = {piece: _best_fit(piece, moving, matrix, progress) for piece in fixed.pieces}
    placings = [Placing(piece, fit.matrix) for piece, fit in fits.items() if fit.is_supported]
    for piece, fit in fits.items():
        if fit.is_supported:
            continue
        # Few pieces have its size and no partner, so less evidence will do than for a whole section.
        is_likely = fit.support >= FAINT_SUPPORT and _fills_a_piece(piece, moving, fit.matrix)
        for choice in (matrix, fit.matrix) if is_likely else (matrix,):
            if _lands_on_free_tissue(piece, moving, choice, placings):
                placings.append(Placing(piece, choice, is_sure=False))
                break
    return sorted(placings, key=lambda each: -each.piece.size)


def _best_fit(piece: Section, moving: Section, matrix: np.ndarray, progress: Progress) -> Fit:
    progress(Step("Turning the section"))
    fit = settle(piece, moving, matrix)
    # A slide may hold the same piece twice, so one that matches where it should be is not looked for.
    if fit.is_supported or piece.size < SMALLEST_TISSUE * finest_pixel(piece, moving, matrix):
        return fit
    guesses = search(piece, moving, [zoom_of(matrix)], GUESSES, progress, [is_flipped(matrix)])
    return max(fit, best_of(piece, moving, guesses, progress), key=lambda each: each.support)


def _fills_a_piece(piece: Section, moving: Section, matrix: np.ndarray) -> bool:
    landed = transformed(matrix, piece.tissue_points(12))
    partner = max(moving.pieces, key=lambda other: other.is_tissue(landed).sum())
    return _is_mostly(piece.is_tissue(transformed(inverted(matrix), partner.tissue_points(12))))


def _lands_on_free_tissue(
    piece: Section, moving: Section, matrix: np.ndarray, taken: Sequence[Placing]
) -> bool:
    landed = transformed(matrix, piece.tissue_points(12))
    is_free = moving.is_tissue(landed)
    for other in taken:
        is_free &= ~other.piece.is_tissue(transformed(inverted(other.matrix), landed))
    return _is_mostly(is_free)


def _is_mostly(flags: np.ndarray) -> bool:
    return bool(flags.sum() > LEAST_OVERLAP * len(flags))


def with_pieces(
    warp: Warp, matrix: np.ndarray, placings: Sequence[Placing], size: float, progress: Progress
) -> Warp:
    """A warp that takes the pieces to their places. One that would have to cross another is left out."""
    paths = [_path(each.piece.tissue_points(6), inverted(matrix) @ each.matrix) for each in placings]
    travels = [np.linalg.norm(path[-1] - path[0], axis=1).max(initial=0) for path in paths]
    still = [path for path, far in zip(paths, travels, strict=True) if far <= WITHIN_REACH * size]
    strays = [path for path, far in zip(paths, travels, strict=True) if far > WITHIN_REACH * size]
    if not strays:
        return warp
    if not (moved := _flowed(warp, still + strays, progress)).folds:
        return moved
    best = warp
    for stray in strays:
        if not (moved := _flowed(warp, [*still, stray], progress)).folds:
            best, still = moved, [*still, stray]
    return best


def _path(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Stages x N x 2. The piece turns as it goes, since points that went straight would shrink it."""
    middle, ends = points.mean(axis=0), transformed(matrix, points)
    angle = math.atan2(matrix[1, 0] - matrix[0, 1], matrix[0, 0] + matrix[1, 1])
    shares = np.linspace(0, 1, STAGES + 1)
    turning = np.array([middle + (points - middle) @ rotation(share * angle).T for share in shares])
    return np.asarray(turning + shares[:, None, None] * (ends - turning[-1]))


def _flowed(warp: Warp, paths: Sequence[np.ndarray], progress: Progress) -> Warp:
    """The glass is carried along in small stages, each a thin-plate spline; one large one would fold."""
    from scipy.interpolate import RBFInterpolator

    stages, nodes = np.concatenate(paths, axis=1), warp.nodes.reshape(-1, 2)
    # A distant ring stays put, so that one piece's turn is not extrapolated without end.
    radius = np.linalg.norm(np.ptp(np.r_[nodes, stages[-1]], axis=0))
    ring = nodes.mean(axis=0) + radius * np.array([rotation(n * math.pi / 6)[0] for n in range(12)])
    for before, after in zip(stages[:-1], stages[1:], strict=True):
        progress(Step("Matching the tissue"))
        places, moves = np.r_[before, ring] / radius, np.r_[after - before, 0 * ring]
        nodes = nodes + RBFInterpolator(places, moves, smoothing=1e-7)(nodes / radius)
    return replace(warp, shifts=nodes.reshape(warp.nodes.shape) - warp.nodes)
