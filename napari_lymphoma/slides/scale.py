"""Pixel sizes, and which of those found in files can be believed."""

import math
from dataclasses import dataclass
from typing import Literal

from napari_lymphoma.base.errors import LymphomaError

SI_POWERS = {
    "Y": 24, "Z": 21, "E": 18, "P": 15, "T": 12, "G": 9, "M": 6, "k": 3, "h": 2, "da": 1, "": 0,
    "d": -1, "c": -2, "m": -3, "µ": -6, "n": -9, "p": -12, "f": -15, "a": -18, "z": -21, "y": -24,
}  # fmt: skip
INCH = 25_400.0
# Every length of the OME schema, where letter case matters: pm is not Pm.
MICRONS = {f"{prefix}m": 10.0 ** (power + 6) for prefix, power in SI_POWERS.items()} | {
    "Å": 1e-4, "thou": INCH / 1000, "pt": INCH / 72, "li": INCH / 12, "in": INCH, "ft": 12 * INCH,
    "yd": 36 * INCH, "mi": 63_360 * INCH, "ua": 1.495978707e17, "ly": 9.4607304725808e21,
    "pc": 3.0856775814913673e22,
    # Other spellings: Greek mu, the angstrom sign, and ImageJ's.
    "\N{GREEK SMALL LETTER MU}m": 1.0, "\N{ANGSTROM SIGN}": 1e-4, "um": 1.0, "micron": 1.0,
    "microns": 1.0, "\\u00b5m": 1.0, "inch": INCH,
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
