"""Drawn nuclei at known places, at 0.5 µm a pixel."""

from typing import NamedTuple

import cv2
import numpy as np

import napari_lymphoma as nl

GLASS = 244
# Natural-log optical densities.
GROUND = {"he": (0.1, 0.35, 0.15), "dab": (0.12, 0.11, 0.07)}
NUCLEUS = {"he": (1.1, 1.3, 0.55), "dab": (0.75, 0.68, 0.36)}
BROWN = (0.65, 1.1, 1.45)


class Drawn(NamedTuple):
    pixels: np.ndarray
    centres: np.ndarray
    is_positive: np.ndarray

    @property
    def slide(self):
        return nl.Slide.from_array(self.pixels).with_mpp(0.5)


def lattice(width, height, spacing):
    x, y = np.meshgrid(*(np.arange(spacing / 2, side - spacing / 2 + 1, spacing) for side in (width, height)))
    return np.c_[x.ravel(), y.ravel()]


def drawn(size, centres, stain="dab", radii=6, is_positive=False, others=()):
    """`others` are more discs, as (x, y, radius, density)."""
    density = np.full((*size[::-1], 3), GROUND[stain], np.float32)
    is_positive = np.broadcast_to(is_positive, len(centres))
    colours = np.where(is_positive[:, None], BROWN, NUCLEUS[stain])
    for x, y, radius, colour in (
        *zip(*centres.T, np.broadcast_to(radii, len(centres)), colours, strict=True),
        *others,
    ):
        centre = round(16 * (x - 0.5)), round(16 * (y - 0.5))
        cv2.circle(density, centre, round(16 * (radius - 0.4)), np.array(colour, float).tolist(), -1, shift=4)
    grain = 1 + 0.1 * np.random.default_rng(0).standard_normal((*size[::-1], 1), np.float32)
    pixels = GLASS * np.exp(-cv2.GaussianBlur(density * grain, (0, 0), 0.7))
    pixels[:3] = GLASS  # A gap, by which white is known.
    return Drawn(pixels.astype(np.uint8), centres, is_positive)


def ki67():
    """64 nuclei, 32 pixels apart, of which every fourth is positive."""
    return drawn((256, 256), lattice(256, 256, 32), is_positive=np.arange(64) % 4 == 0)


def hot_spot():
    """Four blocks, with every tenth nucleus positive, and all of those within 170 pixels of (600, 520)."""
    centres = lattice(900, 800, 14)
    is_hot = np.hypot(*(centres - (600, 520)).T) < 170
    return drawn((900, 800), centres, radii=4.5, is_positive=is_hot | (np.arange(len(centres)) % 10 == 0))
