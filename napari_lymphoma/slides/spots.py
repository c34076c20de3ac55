"""Pixels -> light and dark spots that are found again after turning, resizing or cropping.

Spots are peaks of a difference of Gaussians. Only blurring and resizing come from OpenCV,
because its own detectors and descriptors may change between versions.
"""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import map_coordinates

# In pixels; `size` is the spot's Gaussian sigma.
SPOT = np.dtype([("x", float), ("y", float), ("size", float), ("code", np.uint64)])
CODE_BITS = 64

# An octave is the image at the area of a square with one of these sides.
SIDES = (44, 88, 176, 352, 704)
MOST_ZOOM = 1.6
LAYERS_PER_OCTAVE = 3
# Spots are sought in an octave's upper layers; the lower ones give the texture around them.
BLURS = 0.8 * 2 ** (np.arange(2 * LAYERS_PER_OCTAVE + 2) / LAYERS_PER_OCTAVE)
MOST_ELONGATION = 8
LEAST_TEXTURE_TO_CONTRAST = 0.08
BATCH = 64

# In grey levels. Anything fainter does not survive JPEG.
LEAST_CONTRAST = 0.4
LEAST_TEXTURE = 0.25

# In spot sizes.
MARGIN = 4
RINGS = 1.5 + 0.65 * np.arange(8)
SURROUND = np.array([3.0, 8.0])

ANGLES = np.linspace(0, 2 * np.pi, 40, endpoint=False)
WAVES = (5, 7, 8, 10, 11, 11, 12)  # For each pair of neighbouring rings; `CODE_BITS` in all.


def find_spots(pixels: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` spots, from the largest. That picks the same ones at any resolution."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    height, width = grey.shape
    spots = np.empty(0, SPOT)
    for octave in _octaves(grey):
        found = _spots_in(octave, count - len(spots))
        step_x, step_y = width / octave.shape[1], height / octave.shape[0]
        found["x"] = (found["x"] + 0.5) * step_x
        found["y"] = (found["y"] + 0.5) * step_y
        found["size"] *= np.sqrt(step_x * step_y)
        spots = np.concatenate([spots, found])
        if len(spots) == count:
            break
    return spots


def _octaves(grey: np.ndarray) -> Iterator[np.ndarray]:
    """From the coarsest. The finest is seldom needed, so the others do not wait for it."""
    middle = _at_side(grey, SIDES[-2]) if grey.size > SIDES[-2] ** 2 else grey
    for side in SIDES:
        if side <= MOST_ZOOM * np.sqrt(grey.size):
            yield _at_side(grey if side == SIDES[-1] else middle, side)


def _at_side(grey: np.ndarray, side: int) -> np.ndarray:
    zoom = side / np.sqrt(grey.size)
    height, width = (max(round(length * zoom), 1) for length in grey.shape)
    method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    return cv2.resize(grey, (width, height), interpolation=method)


def _spots_in(octave: np.ndarray, count: int) -> np.ndarray:
    layers = _layers(octave)
    places = _refined(layers, _peaks(layers))
    layer, y, x = places[np.argsort(-places[:, 0], kind="stable")].T
    spots = np.zeros(len(places), SPOT)
    spots["x"], spots["y"], spots["size"] = x, y, BLURS[0] * 2 ** (layer / LAYERS_PER_OCTAVE)
    height, width = octave.shape
    to_edge = np.min([x, y, width - 1 - x, height - 1 - y], axis=0)
    spots = spots[to_edge >= MARGIN * spots["size"]]

    # Looking around a spot is the slow step, so it stops when there are enough.
    kept = spots[:0]
    for start in range(0, len(spots), BATCH):
        batch = spots[start : start + BATCH]
        kept = np.concatenate([kept, batch[_is_amid_texture(batch, layers)]])[:count]
        if len(kept) == count:
            break
    kept["code"] = _codes(_texture_around(kept, layers, RINGS))
    return kept


def _is_amid_texture(spots: np.ndarray, layers: np.ndarray) -> np.ndarray:
    """Lettering, scale bars and the corners of a section stand on a plain ground; tissue does not."""
    contrast = np.abs(map_coordinates(layers, [_layer_of(spots["size"]), spots["y"], spots["x"]], order=1))
    on_each_ring = np.median(np.abs(_texture_around(spots, layers, SURROUND)), axis=2)
    return on_each_ring.min(axis=1) >= np.maximum(LEAST_TEXTURE, LEAST_TEXTURE_TO_CONTRAST * contrast)


def _layer_of(size: np.ndarray) -> np.ndarray:
    return np.clip(LAYERS_PER_OCTAVE * np.log2(size / BLURS[0]), 0, len(BLURS) - 2)


def _layers(octave: np.ndarray) -> np.ndarray:
    """(layer, y, x): what each blur holds that the next has lost."""
    layers = np.empty((len(BLURS) - 1, *octave.shape), np.float32)
    sharper = cv2.GaussianBlur(octave, (0, 0), BLURS[0])
    for layer, blur in zip(layers, BLURS[1:], strict=True):
        softer = cv2.GaussianBlur(octave, (0, 0), blur)
        np.subtract(sharper, softer, out=layer)
        sharper = softer
    return layers


def _peaks(layers: np.ndarray) -> np.ndarray:
    """(layer, y, x) where the contrast is stronger than at all 26 neighbours."""
    contrast = np.abs(layers[LAYERS_PER_OCTAVE - 1 :])
    nearby = [cv2.dilate(layer, np.ones((3, 3), np.uint8)) for layer in contrast]
    is_peak = np.zeros(layers.shape, bool)
    for n in range(LAYERS_PER_OCTAVE):
        below, beside, above = nearby[n : n + 3]
        to_reach = np.maximum(np.maximum(below, above), np.maximum(beside, LEAST_CONTRAST))
        is_peak[LAYERS_PER_OCTAVE + n, 1:-1, 1:-1] = (contrast[n + 1] >= to_reach)[1:-1, 1:-1]
    return np.stack(np.unravel_index(np.flatnonzero(is_peak), layers.shape), axis=1)


def _refined(layers: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """Each peak moved to the top of a parabola through its neighbours. Ridges have no top, and go."""
    if not len(peaks):
        return np.empty((0, 3))
    layer, y, x = peaks.T
    cubes = sliding_window_view(layers, (3, 3, 3))[layer - 1, y - 1, x - 1]

    def at(offset: np.ndarray) -> np.ndarray:
        return cubes[:, *(1 + offset)]

    axes = np.eye(3, dtype=int)
    slope = np.stack([(at(axis) - at(-axis)) / 2 for axis in axes], axis=1)
    curvature = np.empty((len(peaks), 3, 3))
    for i, one in enumerate(axes):
        curvature[:, i, i] = at(one) + at(-one) - 2 * cubes[:, 1, 1, 1]
        for j, other in enumerate(axes[:i]):
            mixed = at(one + other) + at(-one - other) - at(one - other) - at(other - one)
            curvature[:, i, j] = curvature[:, j, i] = mixed / 4

    # Lowe's test for the ratio of the two curvatures in the plane.
    yy, xx, xy = curvature[:, 1, 1], curvature[:, 2, 2], curvature[:, 1, 2]
    is_round = (yy + xx) ** 2 * MOST_ELONGATION < (yy * xx - xy**2) * (MOST_ELONGATION + 1) ** 2
    has_top = is_round & (np.abs(np.linalg.det(curvature)) > 1e-12)
    shift = -np.linalg.solve(curvature[has_top], slope[has_top, :, None])[..., 0]
    stays_near = np.abs(shift).max(axis=1) < 1.5
    return (peaks[has_top] + shift)[stays_near]


def _texture_around(spots: np.ndarray, layers: np.ndarray, rings: np.ndarray) -> np.ndarray:
    """(spot, ring, angle), from the layer that is an octave finer than the spot."""
    x, y, size = (spots[name][:, None, None] for name in ("x", "y", "size"))
    radius = size * rings[:, None]
    layer = _layer_of(size / 2)
    places = np.broadcast_arrays(layer, y + radius * np.sin(ANGLES), x + radius * np.cos(ANGLES))
    return map_coordinates(layers, places, order=1, mode="mirror")


def _codes(texture: np.ndarray) -> np.ndarray:
    """A bit for each wave around each ring: whether it leads or lags the same wave on the next.

    Turning changes no bit and mirroring inverts them all. Where a wave peaks, how strong it is,
    and whether the spot is light or dark are all left out.
    """
    # Levelled, so that one sharp edge does not outweigh the texture beside it.
    strength = np.abs(texture)
    typical = np.median(strength.reshape(-1, len(RINGS) * len(ANGLES)), axis=1)
    levelled = texture / (strength + typical.clip(min=LEAST_TEXTURE)[:, None, None])
    waves = np.fft.rfft(levelled, axis=2)
    leads = (waves[:, :-1] * waves[:, 1:].conj()).imag > 0
    bits = np.hstack([leads[:, ring, 1 : 1 + count] for ring, count in enumerate(WAVES)])
    return np.packbits(bits, axis=1, bitorder="little").view("<u8")[:, 0]
