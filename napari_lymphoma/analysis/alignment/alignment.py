"""The map from one section to its neighbour."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import shapely
from numpy.typing import ArrayLike

from napari_lymphoma.analysis.alignment.affine import inverted, transformed, zoom_of
from napari_lymphoma.analysis.alignment.warp import Warp

MOST_ADDED_VERTICES = 100_000


def _as_points(points: ArrayLike) -> np.ndarray:
    return np.asarray(points, float).reshape(-1, 2)


@dataclass(frozen=True, eq=False)
class Alignment:
    """Where each place on a FIXED slide lies on a MOVING one, in level-0 pixels, x first.

    Make one with `align` or `load_alignment`. It never changes, and any thread may use it.

    Attributes
    ----------
    aligned : bool
        False if the sections could not be matched. Points then stay where they are.
    matrix : ndarray
        3 x 3: the whole-section step, from FIXED's (x, y, 1) to MOVING's.
    reason : str
        If not aligned, why, in one sentence.
    pairs : ndarray
        N x 2 x 2: the user's points, ``[i, 0]`` on FIXED and ``[i, 1]`` on MOVING.
    warp : Warp or None
        The local step, which is applied on FIXED, before `matrix`.
    is_inverse : bool
        Whether `warp` lies on MOVING instead, and is undone after `matrix`.

    Examples
    --------
    >>> import numpy as np
    >>> import napari_lymphoma as nl
    >>> halved = nl.Alignment(True, np.diag([0.5, 0.5, 1]))
    >>> halved.forward([[100, 40]]).tolist()
    [[50.0, 20.0]]
    >>> halved.inverse().forward([[50, 20]]).tolist()
    [[100.0, 40.0]]
    """

    aligned: bool
    matrix: np.ndarray = field(default_factory=lambda: np.eye(3))
    reason: str = ""
    pairs: np.ndarray = field(default_factory=lambda: np.empty((0, 2, 2)))
    warp: Warp | None = None
    is_inverse: bool = False

    @cached_property
    def _inverse_matrix(self) -> np.ndarray:
        return inverted(self.matrix)

    def forward(self, points: ArrayLike) -> np.ndarray:
        """N x 2 points on FIXED, as they lie on MOVING."""
        return self._mapped(_as_points(points), self.matrix, undoes=self.is_inverse)

    def backward(self, points: ArrayLike) -> np.ndarray:
        """N x 2 points on MOVING, as they lie on FIXED."""
        return self._mapped(_as_points(points), self._inverse_matrix, undoes=not self.is_inverse)

    def inverse(self) -> Self:
        """The same alignment with FIXED and MOVING exchanged."""
        return replace(
            self, matrix=self._inverse_matrix, pairs=self.pairs[:, ::-1], is_inverse=not self.is_inverse
        )

    def is_matched(self, points: ArrayLike) -> np.ndarray:
        """For N x 2 points on FIXED: whether matched tissue, or one of the user's points, is near."""
        places = _as_points(points)
        if self.warp is None:
            return np.full(len(places), self.aligned)
        return self.warp.is_matched(self.forward(places) if self.is_inverse else places)

    def carry(self, geometry: shapely.Geometry) -> shapely.Geometry:
        """A shapely geometry on FIXED, as it lies on MOVING. Its edges bend, and polygons come out valid."""
        if self.warp is not None and shapely.length(geometry) > 0:
            cell = self.warp.step / (zoom_of(self.matrix) if self.is_inverse else 1)
            longest = max(cell / 2, shapely.length(geometry) / MOST_ADDED_VERTICES)
            geometry = shapely.segmentize(_valid(geometry), longest)
        return _valid(shapely.transform(geometry, self.forward))

    def _mapped(self, points: np.ndarray, matrix: np.ndarray, undoes: bool) -> np.ndarray:
        if self.warp is None:
            return transformed(matrix, points)
        if undoes:
            return self.warp.undo(transformed(matrix, points))
        return transformed(matrix, self.warp.apply(points))


def _valid(geometry: shapely.Geometry) -> shapely.Geometry:
    if shapely.is_valid(geometry):
        return geometry
    return shapely.make_valid(geometry, method="structure", keep_collapsed=False)
