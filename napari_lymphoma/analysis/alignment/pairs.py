"""The user's pairs of points: checking them, and bending a map so that it passes through them."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from napari_lymphoma.analysis.alignment.affine import (
    fit_affine,
    fit_similarity,
    inverted,
    is_flipped,
    stretch_of,
    transformed,
)
from napari_lymphoma.analysis.alignment.warp import Warp
from napari_lymphoma.base.errors import LymphomaError

CONTRADICTION = (
    "The pairs of points contradict each other, so that the section would have to fold over; "
    "remove or move the one that is wrong."
)
IN_A_LINE, NARROW = 0.02, 0.2
"""The points' width as a share of their length."""
MOST_STRETCH = 10
MOST_MISS = 0.5
"""Level-0 pixels."""
NEAR = 0.12
"""How far a pair vouches for the map, as a share of the section's size."""
DRAGGED = 0.05
"""Tissue that pairs move by this share no longer lies where it was matched."""


def checked_pairs(pairs: ArrayLike | None) -> np.ndarray:
    problem = "Pairs of points must be N x 2 x 2 numbers: x and y on one slide, then on the other."
    try:
        checked = np.array([] if pairs is None else pairs, float)
    except (TypeError, ValueError) as error:
        raise LymphomaError(problem) from error
    if checked.size and (checked.shape[1:] != (2, 2) or not np.isfinite(checked).all()):
        raise LymphomaError(problem)
    return checked.reshape(-1, 2, 2)


def _breadth(points: np.ndarray) -> float:
    length, width = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
    return float(width / length) if length else 0


def are_enough(pairs: np.ndarray) -> bool:
    """Whether they give an alignment by themselves."""
    return len(pairs) >= 3 and min(_breadth(pairs[:, 0]), _breadth(pairs[:, 1])) > IN_A_LINE


def matrix_through(pairs: np.ndarray) -> np.ndarray:
    matrix = fit_affine(pairs[:, 0], pairs[:, 1])
    if stretch_of(matrix) > MOST_STRETCH:
        raise LymphomaError(CONTRADICTION)
    # Across a narrow core, a slip of the hand would pass for a stretch.
    if _breadth(pairs[:, 0]) < NARROW:
        return fit_similarity(pairs[:, 0], pairs[:, 1], is_flipped(matrix))
    return matrix


def pinned(warp: Warp, matrix: np.ndarray, pairs: np.ndarray, reach: float, size: float) -> Warp:
    """The warp, bent to pass through the pairs: within `reach` of them, or further if it would fold."""
    points, targets = pairs[:, 0], transformed(inverted(matrix), pairs[:, 1])
    moves = warp.undo(targets) - points
    # A bump is steepest at 2.1 times its height over its radius, so one alone cannot fold.
    least = max(reach, 3 * np.linalg.norm(moves, axis=1).max(), 4 * warp.step)
    for radius in (least, 2 * least):
        bumps = _bumps(warp, points, radius)
        # Measured through the grid, so that the pairs are met exactly and not only nearly.
        heights = np.linalg.pinv(_at(warp, bumps, points), rcond=1e-9)
        bent = warp.after(bumps @ (heights @ moves))
        bent = replace(bent, shifts=bent.shifts + bumps @ (heights @ (targets - bent.apply(points))))
        miss = np.abs(transformed(matrix, bent.apply(points)) - pairs[:, 1]).max()
        if miss <= MOST_MISS and not bent.folds:
            is_near = bent.distances(points) <= max(NEAR * size, bent.step)
            is_dragged = np.linalg.norm(bent.shifts - warp.shifts, axis=-1) > DRAGGED * size
            return replace(bent, matched=is_near | (warp.matched & ~is_dragged))
    raise LymphomaError(CONTRADICTION)


def _bumps(warp: Warp, points: np.ndarray, radius: float) -> np.ndarray:
    """Rows x columns x N: Wendland's function, which is 1 at each point and 0 from `radius` on."""
    share = np.minimum(np.linalg.norm(warp.nodes[:, :, None] - points, axis=-1) / radius, 1)
    return np.asarray((1 - share) ** 4 * (4 * share + 1))


def _at(warp: Warp, values: np.ndarray, points: np.ndarray) -> np.ndarray:
    from scipy.interpolate import RegularGridInterpolator

    return np.asarray(
        RegularGridInterpolator((warp.nodes[:, 0, 1], warp.nodes[0, :, 0]), values)(points[:, ::-1])
    )
