"""Drawn neighbouring sections, whose true alignment is known."""

import cv2
import numpy as np

from napari_lymphoma.analysis.alignment.affine import rotation
from napari_lymphoma.analysis.alignment.alignment import Alignment
from napari_lymphoma.analysis.alignment.warp import Warp

WIDTH, HEIGHT = 700, 500
GLASS = 245
HE, HAEMATOXYLIN = (0.75, 1.35, 0.55), (0.62, 0.52, 0.2)
"""Optical density in red, green and blue."""
PIECES = ((235, 250, 185), (570, 230, 88))
"""The x and y of each piece's middle, and its radius."""


def _noise(random, sigma, shape=(HEIGHT, WIDTH)):
    values = cv2.GaussianBlur(random.standard_normal(shape, np.float32), (0, 0), sigma)
    return values / values.std()


def _stained(density, stain):
    return np.rint(GLASS * np.exp(-np.maximum(density, 0)[..., None] * stain)).astype(np.uint8)


def section(seed=0):
    """An H&E of a large and a small roundish node, 700 x 500. Each seed has them in the same places."""
    random = np.random.default_rng(seed)
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    depth = np.max([1 - np.hypot(x - cx, y - cy) / radius for cx, cy, radius in PIECES], axis=0)
    tissue = (depth + 0.04 * _noise(random, 20) > 0).astype(np.float32)
    density = 0.8 + 0.12 * _noise(random, 10) + 0.12 * _noise(random, 4) + 0.12 * _noise(random, 1.5)
    sinuses = np.abs(_noise(random, 12)) < 0.08
    return _stained(cv2.GaussianBlur(density * tissue * (1 - 0.6 * sinuses), (0, 0), 0.7), HE)


def placed(pixels, degrees=0, flipped=False, zoom=1, fill=(GLASS,) * 3):
    """The picture flipped left to right, turned clockwise and zoomed, on a canvas that holds it all.

    Returns it with the 3 x 3 matrix from the old level-0 (x, y, 1) to the new.
    """
    height, width = pixels.shape[:2]
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    matrix = np.eye(3)
    matrix[:2, :2] = zoom * np.array([[cos, -sin], [sin, cos]]) * [-1 if flipped else 1, 1]
    corners = np.array([[0, 0], [width, 0], [0, height], [width, height]]) @ matrix[:2, :2].T
    matrix[:2, 2] = -corners.min(axis=0)
    if zoom < 1:
        pixels = cv2.GaussianBlur(pixels, (0, 0), 0.4 / zoom)
    # OpenCV counts from a pixel's middle, and a slide from its corner.
    between_middles = matrix[:2].copy()
    between_middles[:, 2] += matrix[:2, :2].sum(axis=1) / 2 - 0.5
    size = np.rint(np.ptp(corners, axis=0)).astype(int).tolist()
    return cv2.warpAffine(pixels, between_middles, size, borderValue=fill), matrix


def restained(pixels, degrees=0, flipped=False, zoom=1):
    """The next section, pale blue and with cells of its own, and the true matrix from `pixels` to it."""
    density = np.log(GLASS / np.maximum(pixels[..., 1], 1).astype(np.float32)) / HE[1]
    cells = 1 + 0.15 * _noise(np.random.default_rng(1000), 1.2, density.shape)
    return placed(_stained(np.maximum(density, 0) ** 1.3 * cells, HAEMATOXYLIN), degrees, flipped, zoom)


def made_alignment(seed):
    """Any turn, flip and zoom after a rough local step over 0 to 1,000, with no pictures behind it."""
    random = np.random.default_rng(seed)
    matrix = np.eye(3)
    matrix[:2, :2] = random.uniform(0.3, 3) * rotation(random.uniform(0, 7), random.random() < 0.5)
    matrix[:2, 2] = random.uniform(-2000, 2000, 2)
    # Shifts under a quarter of a cell cannot fold it.
    warp = Warp(np.zeros(2), 100.0, random.uniform(-20, 20, (9, 11, 2)), random.random((9, 11)) < 0.5)
    return Alignment(True, matrix, pairs=random.uniform(0, 1000, (seed % 3, 2, 2)), warp=warp)
