"""Pieces of tissue that have shifted or turned by themselves, further than the local step reaches."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_lymphoma.analysis.alignment.affine import inverted, is_flipped, rotation, transformed, zoom_of
from napari_lymphoma.analysis.alignment.search import search
from napari_lymphoma.analysis.alignment.section import Section
from napari_lymphoma.analysis.alignment.warp import Warp
from napari_lymphoma.analysis.alignment.whole import PLAIN_SUPPORT, best_of, settle
from napari_lymphoma.base.progress import Progress, Step

GUESSES = 4
WITHIN_REACH = 0.02
"""As a share of the section's size. The local step finds a piece that has moved less."""
STAGES = 10


@dataclass(frozen=True, eq=False)
class Placing:
    piece: Section
    matrix: np.ndarray


def place_pieces(fixed: Section, moving: Section, matrix: np.ndarray, progress: Progress) -> list[Placing]:
    """A matrix for each piece that is found on MOVING."""
    if len(fixed.pieces) == 1:
        return [Placing(fixed.pieces[0], matrix)]
    placings: list[Placing] = []
    for piece in fixed.pieces:
        progress(Step("Turning the section"))
        fit = settle(piece, moving, matrix)
        if fit.support < PLAIN_SUPPORT:
            guesses = search(piece, moving, [zoom_of(matrix)], GUESSES, progress, [is_flipped(matrix)])
            fit = max(fit, best_of(piece, moving, guesses, progress), key=lambda each: each.support)
        if fit.is_supported:
            placings.append(Placing(piece, fit.matrix))
    return placings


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
