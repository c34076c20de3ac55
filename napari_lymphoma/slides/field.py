"""A field of view: a rectangle of a slide, at any magnification and any turn."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import shapely
from numpy.typing import ArrayLike

from napari_lymphoma.slides.scale import Scale
from napari_lymphoma.slides.slide import MPP_AT_1X
from napari_lymphoma.slides.source import Box


def nearest_turn(matrix: np.ndarray) -> np.ndarray:
    """A 2 x 2 matrix without its scale and shear. A flip is kept."""
    left, _, right = np.linalg.svd(matrix)
    return np.asarray(left @ right)


class Turn(NamedTuple):
    degrees: float = 0
    """Clockwise, after any flip."""
    is_flipped: bool = False
    """Left for right."""

    @classmethod
    def of(cls, matrix: np.ndarray) -> Self:
        (_, right), (_, down) = turn = nearest_turn(matrix)
        return cls(round(math.degrees(math.atan2(-right, down)), 3) % 360, bool(np.linalg.det(turn) < 0))

    @property
    def matrix(self) -> np.ndarray:
        """For (x, y), with y down."""
        cos, sin = math.cos(math.radians(self.degrees)), math.sin(math.radians(self.degrees))
        return np.array([[cos, -sin], [sin, cos]]).round(15) * (-1 if self.is_flipped else 1, 1)

    @property
    def words(self) -> list[str]:
        """For a caption; none if it is as scanned."""
        degrees = round(self.degrees) % 360
        return [f"{degrees}°"] * bool(degrees) + ["flipped"] * self.is_flipped


@dataclass(frozen=True)
class FieldOfView:
    """Points of the picture count from its top left corner, and those of the slide are in level-0 pixels."""

    centre: tuple[float, float]
    across: tuple[float, float]
    """How far on the slide one pixel to the right in the picture goes."""
    down: tuple[float, float]
    size: tuple[int, int]
    """The picture's width and height."""

    def __post_init__(self) -> None:
        if not (min(self.size) > 0 and 0 < self.step < math.inf):
            raise ValueError("a field of view has no area")

    @classmethod
    def at(cls, centre: ArrayLike, axes: np.ndarray, size: tuple[int, int]) -> Self:
        (x, y), ((a, b), (c, d)) = np.asarray(centre, float).tolist(), axes.tolist()
        return cls((x, y), (a, c), (b, d), (max(int(size[0]), 1), max(int(size[1]), 1)))

    @classmethod
    def around(cls, box: Box, longest: int, scale: Scale | None = None) -> Self:
        """Upright, and just holding the box."""
        pixel = np.array([scale.x, scale.y] if scale else [1, 1])
        sides = np.multiply(box[2:], pixel)
        step = sides.max() / longest
        width, height = np.rint(sides / step).astype(int).tolist()
        return cls.at(np.add(box[:2], np.divide(box[2:], 2)), np.diag(step / pixel), (width, height))

    @property
    def axes(self) -> np.ndarray:
        """An offset in the picture -> one on the slide."""
        return np.column_stack([self.across, self.down])

    @property
    def turn(self) -> Turn:
        return Turn.of(np.linalg.inv(self.axes))

    @property
    def step(self) -> float:
        """Level-0 pixels to one of the picture's."""
        return math.sqrt(abs(self.across[0] * self.down[1] - self.across[1] * self.down[0]))

    def to_slide(self, points: ArrayLike) -> np.ndarray:
        return np.asarray(np.subtract(points, np.divide(self.size, 2)) @ self.axes.T + self.centre)

    def to_picture(self, points: ArrayLike) -> np.ndarray:
        offsets = np.subtract(points, self.centre) @ np.linalg.inv(self.axes).T
        return np.asarray(offsets + np.divide(self.size, 2))

    @property
    def footprint(self) -> shapely.Polygon:
        return shapely.Polygon(self.to_slide(np.multiply([(0, 0), (1, 0), (1, 1), (0, 1)], self.size)))

    @property
    def box(self) -> Box:
        """The upright box that holds it."""
        size = np.abs(self.axes) @ self.size
        return Box(*np.r_[self.centre - size / 2, size].round(6).astype(int).tolist())

    def microns(self, scale: Scale) -> float:
        """To one of the picture's pixels."""
        return self.step * math.sqrt(scale.x * scale.y)

    def magnification(self, scale: Scale | None) -> float | None:
        """Of the objective whose scan has pixels as large as the picture's: 0.5 µm is 20x."""
        return MPP_AT_1X / self.microns(scale) if scale else None

    def centred_on(self, point: ArrayLike) -> Self:
        return self.at(point, self.axes, self.size)

    def zoomed(self, factor: float, about: ArrayLike | None = None) -> Self:
        """`about` is the point of the picture that stays where it is; by default its middle."""
        fixed = np.array(self.centre) if about is None else self.to_slide(about)
        return self.at(fixed + (self.centre - fixed) / factor, self.axes / factor, self.size)

    def resized(self, size: tuple[int, int]) -> Self:
        """More or less of the slide, at the same magnification."""
        return self.at(self.centre, self.axes, size)

    def with_width(self, width: int) -> Self:
        """The same part of the slide, in more or fewer pixels."""
        factor = width / self.size[0]
        return replace(self.zoomed(factor), size=(width, max(round(self.size[1] * factor), 1)))

    def fitted(self, area: shapely.Geometry, share: float) -> Self:
        """Centred on an area, which then fills that share of the picture."""
        points = self.to_picture(shapely.get_coordinates(area))
        low, high = points.min(0), points.max(0)
        spans = np.maximum(high - low, 1 / self.step)
        return self.centred_on(self.to_slide((low + high) / 2)).zoomed(share * (self.size / spans).min())

    def is_near(self, other: "FieldOfView", pixels: float = 0.5) -> bool:
        """Whether the two would look the same."""
        corners = np.multiply([(0, 0), (1, 0), (0, 1)], self.size)
        return bool(
            np.abs(self.to_picture(other.resized(self.size).to_slide(corners)) - corners).max() < pixels
        )


def magnification_text(power: float | None) -> str:
    if power is None:
        return "no pixel size"
    return f"{power:.0f}x" if power >= 9.95 else f"{power:.2g}x"
