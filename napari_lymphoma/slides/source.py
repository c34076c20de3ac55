"""What a reader provides: upright 8-bit sRGB pixels at one or more levels."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import shapely

GLASS = 255
MAX_SIDE = 1_000_000


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    def clipped(self, width: int, height: int) -> "Box":
        x, y = max(self.x, 0), max(self.y, 0)
        right, bottom = min(self.x + self.width, width), min(self.y + self.height, height)
        return Box(x, y, max(right - x, 0), max(bottom - y, 0))

    @property
    def polygon(self) -> shapely.Polygon:
        return shapely.box(self.x, self.y, self.x + self.width, self.y + self.height)

    def slices(self, x: int = 0, y: int = 0) -> tuple[slice, slice]:
        """Where this box lies in an array whose corner is at (x, y)."""
        top, left = self.y - y, self.x - x
        return slice(top, top + self.height), slice(left, left + self.width)


class Patch(NamedTuple):
    pixels: np.ndarray
    damaged: bool = False
    """Part of it could not be decoded, and is grey."""


@dataclass(frozen=True)
class Description:
    format: str
    sizes: tuple[tuple[int, int], ...]
    """(width, height) of each level, largest first."""
    mpp: tuple[float, float] | None = None
    objective: float | None = None
    bounds: Box | None = None
    scanned: bool = False
    problem: str | None = None
    """Why it cannot be analysed, worded to follow the file's name."""
    identity: str | None = None
    """For slides in many files, where one file's content does not identify the slide."""
    scenes: tuple[Box, ...] = ()
    """Where each scene lies, if the file holds several."""
    notes: tuple[str, ...] = ()
    """Sentences for the user on what the file holds that is not shown or analysed."""
    scanner: str = ""
    """Its make, model or serial number, as far as the file says."""
    reading: str = ""
    """Names a way of reading that changes the pixels, so that work on other pixels is not reused."""


class Source(Protocol):
    description: Description

    def read(self, level: int, box: Box) -> Patch:
        """Pixels of a box that lies within the level, in that level's coordinates."""

    def close(self) -> None: ...


def glass(width: int, height: int) -> np.ndarray:
    return np.full((height, width, 3), GLASS, np.uint8)


def undecodable(width: int, height: int) -> np.ndarray:
    """Grey, so that it is seen and counted. Glass would be passed over in silence."""
    return np.full((height, width, 3), 128, np.uint8)


class ArraySource:
    """Levels that slice like arrays and already hold 8-bit RGB."""

    def __init__(self, levels: list[Any], description: Description) -> None:
        self._levels = levels
        self.description = description

    def read(self, level: int, box: Box) -> Patch:
        return Patch(np.asarray(self._levels[level][box.slices()]))

    def close(self) -> None:
        """There is no file to release."""
