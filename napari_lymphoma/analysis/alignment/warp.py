"""The local step: a shift at each node of a square grid."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

NODES = 16_000
MARGIN = 0.2
LEAST_AREA = 0.02
"""A cell that keeps less of its area is as good as folded."""
NEWTON_STEPS = 40
CLOSE_ENOUGH = 1e-3
"""Level-0 pixels."""


def grid_points(origin: np.ndarray, step: float, rows: int, columns: int) -> np.ndarray:
    """Rows x columns x 2, x first."""
    return np.asarray(origin + step * np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), axis=-1))


@dataclass(frozen=True, eq=False)
class Warp:
    """Shifts are bilinear between the nodes, and beyond the grid are those of its edge."""

    origin: np.ndarray
    """The first node, in level-0 pixels."""
    step: float
    shifts: np.ndarray
    """Rows x columns x 2, in level-0 pixels, x first."""
    matched: np.ndarray
    """Rows x columns: whether the shift was measured near a node, and not only extrapolated."""

    @classmethod
    def at_rest(cls, around: np.ndarray) -> Self:
        """No shift yet, on a grid with room around these points."""
        span = np.ptp(around, axis=0)
        margin = MARGIN * span.max()
        step = math.sqrt((span + 2 * margin).prod() / NODES)
        columns, rows = np.ceil((span + 2 * margin) / step).astype(int) + 1
        shifts, matched = np.zeros((rows, columns, 2)), np.zeros((rows, columns), bool)
        return cls(around.min(axis=0) - margin, step, shifts, matched)

    @cached_property
    def nodes(self) -> np.ndarray:
        return grid_points(self.origin, self.step, *self.matched.shape)

    @cached_property
    def _last_node(self) -> np.ndarray:
        return np.array(self.matched.shape[::-1]) - 1

    @cached_property
    def _shifted_nodes(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree((self.nodes + self.shifts).reshape(-1, 2), compact_nodes=False, balanced_tree=False)

    def apply(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(points + self._sample(points)[0])

    def undo(self, points: np.ndarray) -> np.ndarray:
        """The points that `apply` takes to these: Newton's method, from the node that lands nearest."""
        found = np.full_like(points, np.nan)
        left = np.flatnonzero(np.isfinite(points).all(axis=1))
        # An exact search is slow far from the nodes, where any near one will do.
        _, nearest = self._shifted_nodes.query(points[left], eps=0.5)
        is_beyond = np.abs(points[left] - self._shifted_nodes.data[nearest]).max(axis=1) > 4 * self.step
        trial = np.where(
            is_beyond[:, None],
            points[left] - self.shifts.reshape(-1, 2)[nearest],
            self.nodes.reshape(-1, 2)[nearest],
        )
        least = np.full(len(points), np.inf)
        for _ in range(NEWTON_STEPS):
            shift, along_x, along_y = self._sample(trial)
            miss_x, miss_y = (trial + shift - points[left]).T
            error = np.hypot(miss_x, miss_y)
            is_better = error < least[left]
            found[left[is_better]], least[left[is_better]] = trial[is_better], error[is_better]
            goes_on = error > CLOSE_ENOUGH
            if not goes_on.any():
                break
            xx, yx, xy, yy = 1 + along_x[:, 0], along_x[:, 1], along_y[:, 0], 1 + along_y[:, 1]
            move = np.stack([yy * miss_x - xy * miss_y, xx * miss_y - yx * miss_x], axis=1)
            move /= np.maximum(xx * yy - xy * yx, 1e-6)[:, None]
            # A step that made things worse is halved.
            trial = np.where(is_better[:, None], trial - move, (trial + found[left]) / 2)[goes_on]
            left = left[goes_on]
        return found

    def is_matched(self, points: np.ndarray) -> np.ndarray:
        place = np.rint((points - self.origin) / self.step)
        is_inside = ((place >= 0) & (place <= self._last_node)).all(axis=1)
        columns, rows = np.where(is_inside[:, None], place, 0).astype(int).T
        return np.asarray(is_inside & self.matched[rows, columns])

    def after(self, shifts: np.ndarray) -> Self:
        """This warp, applied after other shifts at the same nodes."""
        moved = self.apply((self.nodes + shifts).reshape(-1, 2)).reshape(self.nodes.shape)
        return replace(self, shifts=moved - self.nodes)

    def distances(self, points: np.ndarray) -> np.ndarray:
        """From each node to the nearest of the points."""
        from scipy.spatial import KDTree

        return np.asarray(KDTree(points).query(self.nodes)[0])

    @property
    def folds(self) -> bool:
        return not self.area_ratios().min() >= LEAST_AREA

    def area_ratios(self) -> np.ndarray:
        """At each node, the least that a cell around it keeps of its area. Below 0 the map folds."""
        shifts = np.pad(self.shifts, ((1, 1), (1, 1), (0, 0)), mode="edge") / self.step
        across, down = np.diff(shifts[1:-1], axis=1) + [1, 0], np.diff(shifts[:, 1:-1], axis=0) + [0, 1]
        corners = [
            x[..., 0] * y[..., 1] - x[..., 1] * y[..., 0]
            for x in (across[:, :-1], across[:, 1:])
            for y in (down[:-1], down[1:])
        ]
        return np.asarray(np.min(corners, axis=0))

    def _sample(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The shift, and its slopes along x and along y."""
        place = (points - self.origin) / self.step
        inside = np.fmin(np.fmax(place, 0), self._last_node)
        cell = np.minimum(inside.astype(int), self._last_node - 1)
        within, slope = inside - cell, (inside == place) / self.step
        columns = self.shifts.shape[1]
        corners = cell[:, 1] * columns + cell[:, 0] + np.array([[0], [1], [columns], [columns + 1]])
        first, right, below, last = self.shifts.reshape(-1, 2).take(corners, axis=0)
        twist = first - right - below + last
        along_x = right - first + twist * within[:, 1:]
        along_y = below - first + twist * within[:, :1]
        shift = first + (right - first) * within[:, :1] + along_y * within[:, 1:]
        return shift, along_x * slope[:, :1], along_y * slope[:, 1:]
