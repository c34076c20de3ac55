"""Affine maps as 3 x 3 matrices, on (..., 2) arrays of points."""

import math

import numpy as np

from napari_lymphoma.slides.field import Turn


def transformed(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.asarray(points @ matrix[:2, :2].T + matrix[:2, 2])


def affine(linear: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The map with this 2 x 2 part that takes the point `source` to `target`."""
    matrix = np.eye(3)
    matrix[:2, :2], matrix[:2, 2] = linear, target - linear @ source
    return matrix


def inverted(matrix: np.ndarray) -> np.ndarray:
    return affine(np.linalg.inv(matrix[:2, :2]), matrix[:2, 2], np.zeros(2))


def rotation(radians: float, flipped: bool = False) -> np.ndarray:
    return Turn(math.degrees(radians), flipped).matrix


def zoom_of(matrix: np.ndarray) -> float:
    return math.sqrt(abs(np.linalg.det(matrix[:2, :2])))


def is_flipped(matrix: np.ndarray) -> bool:
    return bool(np.linalg.det(matrix[:2, :2]) < 0)


def stretch_of(matrix: np.ndarray) -> float:
    """The ratio of the axes of the ellipse that it makes of a circle."""
    most, least = np.linalg.svd(matrix[:2, :2], compute_uv=False)
    return float(most / least) if least else math.inf


def fit_affine(source: np.ndarray, target: np.ndarray, stiffness: float = 0) -> np.ndarray:
    """Least squares. `stiffness` holds it to the identity along a direction that the points hardly span."""
    middle, aim = source.mean(axis=0), target.mean(axis=0)
    spread, cross = (source - middle).T @ (source - middle), (target - aim).T @ (source - middle)
    prior = stiffness * np.trace(spread) * np.eye(2)
    return affine((cross + prior) @ np.linalg.pinv(spread + prior), middle, aim)


def fit_similarity(source: np.ndarray, target: np.ndarray, flipped: bool = False) -> np.ndarray:
    """The least-squares turn, zoom and shift. A single point gives only a shift."""
    middle, aim = source.mean(axis=0), target.mean(axis=0)
    before, after = (source - middle) @ [-1 if flipped else 1, 1j], (target - aim) @ [1, 1j]
    spread = np.vdot(before, before).real
    factor = np.vdot(before, after) / spread if spread else 1
    return affine(abs(factor) * rotation(float(np.angle(factor)), flipped), middle, aim)
