"""Outlines as a centre with a radius in each of 32 directions. They are small, and never cross themselves."""

from typing import NamedTuple

import cv2
import numpy as np

RAYS = 32
ANGLES = np.arange(RAYS) * 2 * np.pi / RAYS
DIRECTIONS = np.stack([np.cos(ANGLES), np.sin(ANGLES)], axis=1).astype(np.float32)
WEDGE = np.sin(2 * np.pi / RAYS) / 2
"""The area between two neighbouring rays, over the product of their lengths."""
LONGEST_RAY = 60
"""In pixels, when an outline is traced from labels."""


class Stars(NamedTuple):
    centres: np.ndarray
    """(x, y), counted from the corner of the first pixel."""
    radii: np.ndarray

    def chosen(self, rows: np.ndarray) -> "Stars":
        return Stars(self.centres[rows], self.radii[rows])

    def corners(self) -> np.ndarray:
        """Nucleus x ray x (x, y)."""
        return np.asarray(self.centres[:, None] + self.radii[..., None] * DIRECTIONS)

    def areas(self) -> np.ndarray:
        return np.asarray(WEDGE * (self.radii * np.roll(self.radii, 1, axis=1)).sum(1))

    def reach(self, rows: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """How far each offset goes from that row's centre: under 1 is inside its outline."""
        rays = np.rint(np.arctan2(offsets[:, 1], offsets[:, 0]) * RAYS / (2 * np.pi)).astype(int) % RAYS
        return np.asarray(np.hypot(*offsets.T) / self.radii[rows, rays])

    def labels(self, shape: tuple[int, ...]) -> np.ndarray:
        """A number for each nucleus, from 1. A pixel that two claim goes to the one that it is deeper in."""
        labels, depth = np.zeros(shape, np.int32), np.ones(shape)
        for row, corners in enumerate(self.corners()):
            (left, top), (right, bottom) = np.clip(
                [corners.min(0), corners.max(0) + 1], 0, shape[::-1]
            ).astype(int)
            y, x = np.mgrid[top:bottom, left:right].reshape(2, -1)
            reach = self.reach(np.full(len(x), row), np.c_[x, y] + 0.5 - self.centres[row])
            wins = reach < depth[y, x]
            labels[y[wins], x[wins]], depth[y[wins], x[wins]] = row + 1, reach[wins]
        return labels


def traced(labels: np.ndarray) -> Stars:
    """The outline of each labelled object, as it is seen from its deepest pixel."""
    from scipy import ndimage

    numbers = np.unique(labels[labels > 0])
    if not len(numbers):
        return Stars(np.zeros((0, 2), np.float32), np.zeros((0, RAYS), np.float32))
    within = (ndimage.maximum_filter(labels, 3) == ndimage.minimum_filter(labels, 3)) & (labels > 0)
    depth = cv2.GaussianBlur(
        cv2.distanceTransform(np.pad(within, 1).astype(np.uint8), cv2.DIST_L2, 5), (0, 0), 1
    )
    centres = np.array(ndimage.maximum_position(depth[1:-1, 1:-1], labels, numbers))[:, ::-1] + 0.5
    steps = np.arange(0.25, LONGEST_RAY, 0.5)
    x, y = ((centres[:, None, None] + DIRECTIONS[:, None] * steps[:, None] + LONGEST_RAY).astype(int)).T
    is_inside = np.pad(labels, LONGEST_RAY)[y, x] == numbers
    radii = np.logical_and.accumulate(is_inside).sum(0).T / 2
    return Stars(centres.astype(np.float32), radii.astype(np.float32))
