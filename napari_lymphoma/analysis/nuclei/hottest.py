"""The round field of 500 nuclei with the most positive ones."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from shapely import affinity

from napari_lymphoma.analysis.nuclei.parts import Part
from napari_lymphoma.analysis.nuclei.raster import Raster
from napari_lymphoma.slides.background import disc
from napari_lymphoma.slides.scale import Scale

FIELD_NUCLEI = 500
RADII = (2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 31)
"""In squares of the raster. The last is 1 mm; nuclei that are sparser than that make no field."""
CANDIDATES = 12
SHIFTS = np.mgrid[-3:4, -3:4].reshape(2, -1).T / 2
"""The centres that are tried about a candidate, in squares."""


class HottestField(NamedTuple):
    outline: shapely.Polygon
    """A circle, in level-0 pixels. Only the nuclei of the region are counted in it."""
    nuclei: int
    positive: int
    diameter_um: float

    @property
    def percent(self) -> float:
        return 100 * self.positive / self.nuclei


def _candidates(raster: Raster, parts: Iterable[Part]) -> Iterator[tuple[np.ndarray, int]]:
    """The (x, y) and the radius of the best few fields that whole squares make."""
    counts = np.zeros((*raster.shape, 2), np.float32)
    for part in parts:
        counts[raster.slices(part)] = raster.counts(part, part.nuclei["is_positive"], 2)
    shares, radii = np.full(raster.shape, -1, np.float32), np.zeros(raster.shape, np.uint8)
    for radius in RADII:
        within = np.rint(
            cv2.filter2D(counts, -1, disc(radius).astype(np.float32), borderType=cv2.BORDER_CONSTANT)
        )
        # A field is centred on nuclei, and so is no crescent at the edge of the tissue.
        is_new = (radii == 0) & counts.any(-1) & (within.sum(-1) >= FIELD_NUCLEI)
        shares[is_new], radii[is_new] = within[is_new, 1] / within[is_new].sum(-1), radius
    for _ in range(CANDIDATES):
        row, column = np.unravel_index(shares.argmax(), shares.shape)
        if shares[row, column] >= 0:
            yield raster.origin + raster.step * (column + 0.5, row + 0.5), int(radii[row, column])
        shares[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2] = -1


def _best_near(centres: np.ndarray, nuclei: np.ndarray, scale: Scale) -> HottestField:
    from scipy.spatial import KDTree

    microns = np.array([scale.x, scale.y])
    tree = KDTree(np.c_[nuclei["x"], nuclei["y"]] * microns)
    radii = tree.query(centres * microns, [FIELD_NUCLEI])[0][:, 0] + 1e-3
    members = tree.query_ball_point(centres * microns, radii)
    best = int(np.argmax([nuclei["is_positive"][rows].mean() for rows in members]))
    circle = affinity.scale(shapely.Point(centres[best]).buffer(1, 64), *(radii[best] / microns))
    positive = int(nuclei["is_positive"][members[best]].sum())
    return HottestField(circle, len(members[best]), positive, float(2 * radii[best]))


def hottest_field(
    raster: Raster,
    parts: Iterable[Part],
    nuclei_under: Callable[[shapely.Geometry], np.ndarray],
    scale: Scale,
) -> HottestField | None:
    fields = []
    for centre, radius in _candidates(raster, parts):
        # Far enough that the farthest shift still has all of the candidate's own field within its circle.
        reach = raster.step * (radius + 6)
        nuclei = nuclei_under(shapely.box(*(centre - reach), *(centre + reach)))
        fields.append(_best_near(centre + SHIFTS * raster.step, nuclei, scale))
    return max(fields, key=lambda field: field.percent, default=None)
