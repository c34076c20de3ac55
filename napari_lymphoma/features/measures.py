"""What is measured on each tile to judge its quality.

Only the tile's own pixels are used, so a cached row holds whatever the mask or the limits are.
Sizes in µm are those of the usual tile, 112 µm wide.

Many tiles are measured in each call to OpenCV and NumPy. Threads take turns at Python's lock between
calls, and with a call for each tile sixteen of them are no quicker than one.
"""

import math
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
AT_ONCE = 72
"""Tiles. OpenCV takes at most 128 channels."""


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


def measure(tiles: np.ndarray, damaged: np.ndarray) -> np.ndarray:
    """Tile x Y x X x 3 -> tile x `MEASURES`."""
    parts = np.array_split(tiles, math.ceil(len(tiles) / AT_ONCE))
    return np.c_[damaged, np.concatenate([_of_pixels(part) for part in parts])].astype(np.float32)


def measure_cells(tiles: np.ndarray, damaged: np.ndarray) -> np.ndarray:
    """The `MEASURES` of tiles that are each around one blood cell, so cannot be empty, fat or folded."""
    measures = measure(tiles, damaged)
    for name in ("space", "membranes", "dense_red", "dense_green", "dense_blue"):
        measures[:, MEASURES.index(name)] = 0
    return measures


def _column(tiles: np.ndarray) -> np.ndarray:
    """One tall image, for steps in which no pixel looks at its neighbours."""
    return tiles.reshape(-1, *tiles.shape[2:])


def _as_channels(column: np.ndarray) -> np.ndarray:
    """A tall image of one channel -> Y x X x tile, so that a filter never reaches into another tile."""
    side = column.shape[1]
    return np.asarray(cv2.transpose(column.reshape(-1, side * side))).reshape(side, side, -1)


def _as_rows(channels: np.ndarray) -> np.ndarray:
    """Back again, to tile x pixel."""
    return np.asarray(cv2.transpose(channels.reshape(len(channels) ** 2, -1)))


def _shrunk(tiles: np.ndarray, side: int) -> np.ndarray:
    if tiles.shape[1] % side:  # In a tall image, rounding would depend on a tile's place.
        return np.stack([cv2.resize(tile, (side, side), interpolation=cv2.INTER_AREA) for tile in tiles])
    column = cv2.resize(_column(tiles), (side, side * len(tiles)), interpolation=cv2.INTER_AREA)
    return column.reshape(-1, side, side, 3)


def _of_pixels(tiles: np.ndarray) -> np.ndarray:
    # Full size is not used, since its finest detail is sensor and JPEG noise, in focus or not.
    half = _shrunk(tiles, 2 * SIDE)
    small = _shrunk(half, SIDE)
    densities = optical_density(_shrunk(small, PATCHES).reshape(len(tiles), -1, 3))
    half_grey, grey = (cv2.cvtColor(_column(each), cv2.COLOR_RGB2GRAY) for each in (half, small))
    brightest = _as_channels(channel_range(_column(small))[1])
    return np.column_stack(
        [
            *_spaces(small, grey),
            _densest(densities),
            *_coloured_ink(densities),
            _solid_ink(small),
            _as_rows(unlit(brightest)).mean(1),
            # Heavy blur leaves only noise at the finer size, which passes for detail.
            np.minimum(_sharpness(half_grey), _sharpness(grey)),
        ]
    )


def _spaces(small: np.ndarray, grey_column: np.ndarray) -> tuple[np.ndarray, ...]:
    """(space, membranes, widest, the three of light)."""
    grey, rows = _as_channels(grey_column), grey_column.reshape(len(small), -1)
    ordered = np.sort(rows, kind="stable")
    dark, light = (ordered[:, rank].astype(int) for rank in (SIDE**2 // 50, -(SIDE**2) // 10))
    # An immunostain leaves membranes barely visible, so the faintest that counts follows the contrast.
    faintest = np.ceil(np.clip(0.25 * (light - dark), 3, 14)).astype(np.uint8)
    depth = cv2.morphologyEx(grey, cv2.MORPH_BLACKHAT, np.ones((11, 11), np.uint8)).reshape(grey.shape)
    clear = (depth < faintest) & (grey >= np.ceil(0.9 * light).astype(np.uint8))
    spaces = cv2.morphologyEx(clear.view(np.uint8), cv2.MORPH_OPEN, NARROWEST_SPACE)
    walls = _as_rows(cv2.morphologyEx(spaces, cv2.MORPH_BLACKHAT, THICKEST_MEMBRANE))
    spaces = _as_rows(spaces)
    is_lightest = (rows >= light.astype(np.uint8)[:, None]).astype(np.float32)
    sums = is_lightest[:, None] @ small.reshape(len(small), -1, 3).astype(np.float32)
    colour = sums[:, 0] / is_lightest.sum(1, keepdims=True)
    return spaces.mean(1), walls.mean(1), _widest(spaces), optical_density(colour)


def _widest(spaces: np.ndarray) -> np.ndarray:
    """Tile x pixel -> the diameter of each tile's largest circle, as a share of its width."""
    radii, has_any = np.zeros(len(spaces), np.float32), spaces.any(1)
    if has_any.any():
        # Space is put between the tiles, more than the largest radius that is told apart.
        apart = np.ones((has_any.sum(), SIDE + SIDE * 2 // 3, SIDE), np.uint8)
        apart[:, :SIDE] = spaces[has_any].reshape(-1, SIDE, SIDE)
        distances = cv2.distanceTransform(_column(apart), cv2.DIST_L2, 3).reshape(apart.shape)
        radii[has_any] = distances[:, :SIDE].max((1, 2))
    return np.asarray(2 * np.minimum(radii, SIDE / 2) / SIDE)


def _densest(densities: np.ndarray) -> np.ndarray:
    densest = np.argsort(densities.sum(2))[:, -(PATCHES**2) // 5 :, None]
    return np.asarray(np.take_along_axis(densities, densest, 1).mean(1))


def _coloured_ink(densities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(share, mean tint). Eosin, DAB, blood and pigment all pass more red light than green."""
    tints = densities[..., 0] - densities[..., 1]
    is_inked = tints > INK_TINT
    return is_inked.mean(1), (tints * is_inked).sum(1) / is_inked.sum(1).clip(1)


def _solid_ink(small: np.ndarray) -> np.ndarray:
    """Pigment and blood have these colours too, but light passes between their grains and cells."""
    side = SIDE // PATCHES
    lightest = cv2.dilate(_column(small), np.ones((side, side), np.uint8), anchor=(0, 0))[::side, ::side]
    darkest, brightest = channel_range(lightest)
    is_black = (brightest < 60) & (brightest - darkest < 20)
    red, green, blue = cv2.split(optical_density(lightest))
    is_red = np.minimum(green, blue) - red > 0.9
    return np.asarray((is_black | is_red).reshape(len(small), -1).mean(1))


def _sharpness(grey_column: np.ndarray) -> np.ndarray:
    grey = _as_channels(grey_column).astype(np.float32)
    soft = cv2.GaussianBlur(grey, (3, 3), 0).reshape(grey.shape)
    softer = cv2.blur(soft, (5, 5)).reshape(grey.shape)
    fine, broad = (cv2.meanStdDev(band)[1].ravel() for band in (grey - soft, soft - softer))
    return np.asarray(fine / (broad + 0.1))
