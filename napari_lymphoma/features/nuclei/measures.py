"""What is measured of each nucleus."""

import numpy as np

from napari_lymphoma.features.nuclei import stains
from napari_lymphoma.features.nuclei.stars import DIRECTIONS, RAYS, Stars

RADIUS_UNIT = 0.125
"""µm. A radius is one byte."""
SMALLEST_UM2 = 4
FAINTEST = 0.025
"""Anything with less stain than this is a gap between nuclei."""
LARGE_UM2 = 50
"""8 µm across: well over twice the area of a small lymphocyte's nucleus in a section."""
DEPTHS = 0.9 * np.sqrt((np.arange(4, dtype=np.float32) + 0.5) / 4)
"""How far along its rays a nucleus's colour is sampled: rings of equal area, short of the edge."""
RIM = np.array([1.0], np.float32)
NUCLEUS = np.dtype(
    [
        ("x", "<f4"),
        ("y", "<f4"),
        ("area_um2", "<f4"),
        ("elongation", "<f4"),
        ("irregularity", "<f4"),
        ("darkness", "<f4"),
        ("texture", "<f4"),
        ("dab", "<f4"),
        ("is_haematoxylin", "?"),
        ("is_positive", "?"),
        ("is_added", "?"),
        ("is_flipped", "?"),
        ("radii", "u1", RAYS),
    ]
)
"""A row of a table of nuclei, as it is stored. docs/nuclei.md says what the measurements mean."""


def outlines_um(nuclei: np.ndarray) -> Stars:
    """About each one's own centre."""
    return Stars(np.zeros((len(nuclei), 2), np.float32), nuclei["radii"] * np.float32(RADIUS_UNIT))


def _shapes(outlines: Stars) -> tuple[np.ndarray, np.ndarray]:
    """(length over width, departure from an ellipse), from the ellipse with each outline's moments."""
    corners = outlines.corners()
    following = np.roll(corners, 1, axis=1)
    wedges = outlines.radii * np.roll(outlines.radii, 1, axis=1)
    wedges = (wedges / wedges.sum(1, keepdims=True))[..., None]
    middle = (wedges * (corners + following)).sum(1) / 3
    # A triangle with a corner at the origin has the second moment (aa + bb + (a + b)(a + b)) / 12.
    moments = sum((wedges * side).mT @ side for side in (corners, following, corners + following)) / 12
    spreads, axes = np.linalg.eigh(moments - middle[:, :, None] * middle[:, None])
    rounded = np.linalg.norm((corners - middle[:, None]) @ axes / np.sqrt(spreads[:, None]), axis=2)
    return np.sqrt(spreads[:, 1] / spreads[:, 0]), rounded.std(1) / rounded.mean(1)


def _colours_at(pixels: np.ndarray, stars: Stars, depths: np.ndarray) -> np.ndarray:
    """Nucleus x sample x RGB."""
    spokes = (stars.radii[:, ::2, None] * DIRECTIONS[::2])[:, None] * depths[:, None, None]
    points = (stars.centres[:, None] + spokes.reshape(-1, len(depths) * RAYS // 2, 2)).astype(np.int32)
    height, width = pixels.shape[:2]
    places = points[..., 1].clip(0, height - 1) * width + points[..., 0].clip(0, width - 1)
    return np.take(pixels.reshape(-1, 3), places, axis=0).astype(np.float32)


def measured(
    pixels: np.ndarray, stars: Stars, mpp: np.ndarray | float, palette: stains.Palette
) -> np.ndarray:
    """A table of `NUCLEUS`, placed in the picture's pixels. Specks, gaps, soot and ink are left out."""
    nuclei = np.zeros(len(stars.centres), NUCLEUS)
    nuclei["x"], nuclei["y"] = stars.centres.T
    microns = stars.radii * np.linalg.norm(DIRECTIONS * mpp, axis=1)
    nuclei["radii"] = np.clip(np.rint(microns / RADIUS_UNIT), 1, 255)
    outlines = outlines_um(nuclei)
    nuclei["area_um2"] = outlines.areas().round(1)
    nuclei["elongation"], nuclei["irregularity"] = _shapes(outlines)

    colours, rims = (_colours_at(pixels, stars, depths) for depths in (DEPTHS, RIM))
    samples = stains.densities(colours, palette.white)
    density, darkness = samples.mean(1), samples @ np.full(3, 1 / 3, np.float32)
    nuclei["darkness"] = darkness.mean(1)
    nuclei["texture"] = darkness.std(1) / np.maximum(nuclei["darkness"], stains.PALEST)
    nuclei["dab"] = stains.dab_density(density).round(2)
    nuclei["is_haematoxylin"] = stains.is_haematoxylin(density, palette.haematoxylin)
    is_solid = (nuclei["area_um2"] >= SMALLEST_UM2) & (nuclei["darkness"] >= FAINTEST)
    return nuclei[is_solid & ~stains.is_foreign(colours.mean(1), rims.mean(1), palette.white)]
