"""Pixel sizes, and which of those found in files can be believed."""

import math
from dataclasses import dataclass
from typing import Literal

from napari_lymphoma.base.errors import LymphomaError

MICRONS = {
    "nm": 1e-3, "µm": 1.0, "μm": 1.0, "um": 1.0, "micron": 1.0, "microns": 1.0, "\\u00b5m": 1.0,
    "mm": 1e3, "cm": 1e4, "m": 1e6, "in": 25_400.0, "inch": 25_400.0,
}  # fmt: skip
# 1,200 dpi. No microscope is this coarse; the defaults of drawing programs all are.
COARSEST_BELIEVED = 21.0

ScaleSource = Literal["metadata", "objective", "user", "assumed"]
SOURCE_TEXT: dict[str, str] = {
    "metadata": "from the file",
    "objective": "estimated from the objective power",
    "user": "set by you",
    "assumed": "assumed: the file has none, so it is taken at the model's scale",
}


@dataclass(frozen=True)
class Scale:
    x: float
    y: float
    source: ScaleSource

    def __post_init__(self) -> None:
        if not all(math.isfinite(size) and size > 0 for size in (self.x, self.y)):
            raise LymphomaError(f"The pixel size must be a positive number, not {self.x:g}.")

    def __str__(self) -> str:
        size = f"{self.x:.4g}" if math.isclose(self.x, self.y) else f"{self.x:.4g} x {self.y:.4g}"
        return f"{size} µm/px ({SOURCE_TEXT[self.source]})"


def believable(x: float, y: float) -> tuple[float, float] | None:
    return (x, y) if all(1e-3 < size < COARSEST_BELIEVED for size in (x, y)) else None


def from_resolution(x: float, y: float, unit: str) -> tuple[float, float] | None:
    """µm/px from pixels per unit."""
    microns = MICRONS.get(unit.lower())
    return believable(microns / x, microns / y) if microns and x and y else None
