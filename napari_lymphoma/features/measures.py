"""What is measured on each tile to judge its quality.

Only the tile's own pixels are used, so a cached row holds whatever the mask or the limits are.
Sizes in µm are those of the usual tile, 112 µm wide.
"""

from typing import NamedTuple

import cv2
import numpy as np

from napari_lymphoma.slides.background import channel_range, disc, unlit

SIDE = 56
"""Most measures are taken at this size, 2 µm a pixel."""
PATCHES = 7
"""Patches across a tile. At 16 µm each is larger than a nucleus, and narrower than a fold."""
INK_TINT = 0.3
"""How much more red light than green an ink absorbs, in optical density. Haematoxylin's is near 0."""
NARROWEST_SPACE = disc(4)
THICKEST_MEMBRANE = disc(4)


class Measures(NamedTuple):
    """The columns of a table of measures, by name."""

    damaged: np.ndarray
    space: np.ndarray
    """The share of the tile that is wide and featureless: glass, a lumen, or the inside of fat cells."""
    membranes: np.ndarray
    """The share that is thin walls between such spaces."""
    widest: np.ndarray
    """The diameter of the largest circle in that space, as a share of the tile's width."""
    light_red: np.ndarray
    """The optical density of the tile's lightest part, which tells glass from smooth tissue."""
    light_green: np.ndarray
    light_blue: np.ndarray
    dense_red: np.ndarray
    """The optical density of its densest fifth."""
    dense_green: np.ndarray
    dense_blue: np.ndarray
    ink: np.ndarray
    """The share that has the colour of a green or blue pen."""
    ink_tint: np.ndarray
    """The mean tint of that share; see `INK_TINT`."""
    solid_ink: np.ndarray
    """The share that is black or red without a gap."""
    unlit: np.ndarray
    """The share that is dark and featureless, as an eyepiece's border is."""
    sharpness: np.ndarray
    """The contrast of fine detail, over that of broad detail."""

    @property
    def light(self) -> np.ndarray:
        return np.c_[self.light_red, self.light_green, self.light_blue]

    @property
    def dense(self) -> np.ndarray:
        return np.c_[self.dense_red, self.dense_green, self.dense_blue]


MEASURES = Measures._fields


def optical_density(colours: np.ndarray) -> np.ndarray:
    # The offset keeps the noise in a channel that is nearly black from counting as a large change.
    return np.asarray(np.log(263 / (colours.astype(np.float32) + 8)))


def measure(tile: np.ndarray, damaged: bool) -> np.ndarray:
    """The `MEASURES` of one tile."""
    # Full size is not used, since its finest detail is sensor and JPEG noise, in focus or not.
    half = cv2.resize(tile, (2 * SIDE, 2 * SIDE), interpolation=cv2.INTER_AREA)
    small = cv2.resize(half, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    patches = cv2.resize(small, (PATCHES, PATCHES), interpolation=cv2.INTER_AREA)
    densities = optical_density(patches.reshape(-1, 3))
    return np.array(
        [
            damaged,
            *_spaces(small),
            *_densest(densities),
            *_coloured_ink(densities),
            _solid_ink(small),
            cv2.countNonZero(unlit(channel_range(small)[1])) / SIDE**2,
            # Heavy blur leaves only noise at the finer size, which passes for detail.
            min(_sharpness(half), _sharpness(small)),
        ],
        np.float32,
    )


def measure_cell(tile: np.ndarray, damaged: bool) -> np.ndarray:
    """The `MEASURES` of a tile around one blood cell, which cannot be empty, fat or folded."""
    measures = measure(tile, damaged)
    for name in ("space", "membranes", "dense_red", "dense_green", "dense_blue"):
        measures[MEASURES.index(name)] = 0
    return measures


def _spaces(small: np.ndarray) -> tuple[float, ...]:
    """(space, membranes, widest, light red, light green, light blue)."""
    grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
    ordered = np.sort(grey, axis=None, kind="stable")
    dark, light = int(ordered[grey.size // 50]), int(ordered[-grey.size // 10])
    # An immunostain leaves membranes barely visible, so the faintest that counts follows the contrast.
    faintest = min(max(3, 0.25 * (light - dark)), 14)
    depth = cv2.morphologyEx(grey, cv2.MORPH_BLACKHAT, np.ones((11, 11), np.uint8))
    clear = ((depth < faintest) & (grey >= 0.9 * light)).astype(np.uint8)
    spaces = cv2.morphologyEx(clear, cv2.MORPH_OPEN, NARROWEST_SPACE)
    walls = cv2.morphologyEx(spaces, cv2.MORPH_BLACKHAT, THICKEST_MEMBRANE)
    colour = cv2.mean(small, (grey >= light).astype(np.uint8))[:3]
    space, membranes = (cv2.countNonZero(part) / grey.size for part in (spaces, walls))
    radius = min(float(cv2.distanceTransform(spaces, cv2.DIST_L2, 3).max()), SIDE / 2)
    return space, membranes, 2 * radius / SIDE, *optical_density(np.array(colour))


def _densest(densities: np.ndarray) -> np.ndarray:
    order = np.argsort(densities.sum(1))
    return np.asarray(densities[order[-len(order) // 5 :]].mean(0))


def _coloured_ink(densities: np.ndarray) -> tuple[float, float]:
    """(share, mean tint). Eosin, DAB, blood and pigment all pass more red light than green."""
    tints = densities[:, 0] - densities[:, 1]
    inked = tints[tints > INK_TINT]
    return len(inked) / len(tints), float(inked.mean()) if len(inked) else 0.0


def _solid_ink(small: np.ndarray) -> float:
    """Pigment and blood have these colours too, but light passes between their grains and cells."""
    side = SIDE // PATCHES
    lightest = cv2.dilate(small, np.ones((side, side), np.uint8), anchor=(0, 0))[::side, ::side]
    darkest, brightest = channel_range(lightest)
    is_black = (brightest < 60) & (brightest - darkest < 20)
    red, green, blue = cv2.split(optical_density(lightest))
    is_red = np.minimum(green, blue) - red > 0.9
    return float((is_black | is_red).mean())


def _sharpness(pixels: np.ndarray) -> float:
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    soft = cv2.GaussianBlur(grey, (3, 3), 0)
    fine, broad = (cv2.meanStdDev(band)[1].item() for band in (grey - soft, soft - cv2.blur(soft, (5, 5))))
    return float(fine / (broad + 0.1))
