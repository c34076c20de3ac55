"""A slide as alignment sees it: how dark the tissue is, whatever its stain."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from napari_lymphoma.analysis.alignment.warp import grid_points

DARKNESS, SEEN, TISSUE = range(3)
"""The layers of a picture. Nothing is seen beyond the image, or on what a program filled in."""
SMALLEST_TISSUE = 64
"""Pixels a side. Less than this cannot show that two sections are neighbours."""
MOST_PIECES = 12
SMALLEST_PIECE = 0.01
"""As a share of the largest one's area. Anything smaller is taken for dust."""
NECK = 0.1
"""The widest link between two pieces, as a share of the section's size."""
MARGIN = 0.1
"""The glass that is kept around tissue, as a share of its size."""


@dataclass(frozen=True, eq=False)
class Section:
    picture: np.ndarray
    """Y x X x 3 layers: an optical density, and two masks."""
    corner: np.ndarray
    """Of the first pixel, in level-0 pixels."""
    step: float
    """Level-0 pixels to one of the picture's."""
    by_edges: bool = False
    """Whether it is matched by its edges alone, as when a stain is dark where the other is pale."""

    @cached_property
    def size(self) -> float:
        """The side of a square with the tissue's area, in level-0 pixels."""
        return math.sqrt(self.picture[..., TISSUE].sum()) * self.step

    @property
    def extent(self) -> np.ndarray:
        """(width, height) in level-0 pixels."""
        return np.array(self.picture.shape[1::-1]) * self.step

    @property
    def middle(self) -> np.ndarray:
        return np.asarray(self.corner + self.extent / 2)

    @property
    def corners(self) -> np.ndarray:
        return np.asarray(self.corner + self.extent * [[0, 0], [1, 0], [1, 1], [0, 1]])

    @cached_property
    def _pyramid(self) -> list[np.ndarray]:
        levels = [self.picture]
        while min(levels[-1].shape[:2]) > 8:
            levels.append(cv2.pyrDown(levels[-1]))
        return levels

    @cached_property
    def pieces(self) -> list["Section"]:
        """The largest separate pieces of tissue, the largest first, each with the others unseen."""
        parts = _split(self.picture[..., TISSUE] > 0, NECK * self.size / self.step)
        areas = np.bincount(parts.ravel())[1:]
        largest = np.argsort(-areas, kind="stable")[:MOST_PIECES]
        return [self._part(parts == n + 1) for n in largest if areas[n] >= SMALLEST_PIECE * areas.max()]

    def places(self, pixel: float, within: np.ndarray | None = None) -> np.ndarray:
        """Y x X x 2: the middles of pixels of this size, all over it, or only in the box around `within`."""
        start, end = self.corner, self.corner + self.extent
        if within is not None:
            start, end = np.maximum(start, within.min(axis=0)), np.minimum(end, within.max(axis=0))
        counts = np.maximum(np.ceil((end - start) / pixel), 0).astype(int)
        return grid_points((start + end - (counts - 1) * pixel) / 2, pixel, counts[1], counts[0])

    def tissue_points(self, across: int) -> np.ndarray:
        """N x 2, evenly over the tissue, with about `across` to its size."""
        places = self.places(self.size / across).reshape(-1, 2)
        return np.asarray(places[self.is_tissue(places)])

    def is_tissue(self, points: np.ndarray) -> np.ndarray:
        pixels = np.floor((points - self.corner) / self.step)
        is_inside = ((pixels >= 0) & (pixels < self.picture.shape[1::-1])).all(axis=1)
        columns, rows = np.where(is_inside[:, None], pixels, 0).astype(int).T
        return np.asarray(is_inside & (self.picture[rows, columns, TISSUE] > 0))

    def sample(self, places: np.ndarray, pixel: float) -> np.ndarray:
        """The picture at Y x X x 2 level-0 places, which are about `pixel` apart."""
        level = int(np.clip(math.log2(pixel / self.step) + 0.3, 0, len(self._pyramid) - 1))
        scale = 0.5**level / self.step
        first = self.corner + self.step / 2
        where = cv2.transform(places, np.c_[np.eye(2), -first] * scale).astype(np.float32)
        return np.asarray(cv2.remap(self._pyramid[level], where, None, cv2.INTER_LINEAR))

    def _part(self, mask: np.ndarray) -> "Section":
        rows, columns = padded_box(mask)
        picture = self.picture[rows, columns].copy()
        picture[(picture[..., TISSUE] > 0) & ~mask[rows, columns]] = 0
        return replace(
            self, picture=picture, corner=self.corner + self.step * np.array([columns.start, rows.start])
        )


def padded_box(mask: np.ndarray) -> tuple[slice, slice]:
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    margin = math.ceil(MARGIN * math.sqrt(np.count_nonzero(mask)))
    return (
        slice(max(y - margin, 0), min(y + height + margin, mask.shape[0])),
        slice(max(x - margin, 0), min(x + width + margin, mask.shape[1])),
    )


def _split(tissue: np.ndarray, neck: float) -> np.ndarray:
    """A number from 1 for each piece. A narrow neck divides two, since it hardly holds them together."""
    from scipy.ndimage import binary_fill_holes
    from skimage.segmentation import watershed

    shrink = max(int(neck / 6), 1)
    solid = binary_fill_holes(tissue[::shrink, ::shrink])
    depth = cv2.distanceTransform(solid.astype(np.uint8), cv2.DIST_L2, 5)
    count, cores = cv2.connectedComponents((depth > neck / shrink / 2).astype(np.uint8))
    parts = watershed(-depth, cores, mask=solid)
    _, thin = cv2.connectedComponents((solid & (parts == 0)).astype(np.uint8))
    parts = np.where(thin > 0, thin + count, parts).repeat(shrink, axis=0).repeat(shrink, axis=1)
    return np.asarray(parts[: tissue.shape[0], : tissue.shape[1]] * tissue)
