"""What lies around the tissue: glass of the slide's own colour, and perhaps a dark border."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from napari_lymphoma.base.progress import Progress, silent
from napari_lymphoma.slides.slide import Slide, from_overview

Rgb = tuple[float, float, float]

FINEST_STEP = 8
USUAL_MPP = 0.5
BLACK = 12
BRIGHTEST_BORDER = 60
DIMMEST_GLASS = 90
STRONGEST_CAST = 0.7
"""The least that glass's darkest channel may be, as a share of its brightest."""


@dataclass(frozen=True, eq=False)
class Survey:
    """The slide at a size where single nuclei have merged into tissue."""

    pixels: np.ndarray
    step: int
    """Level-0 pixels to one of these."""
    mpp: float
    """µm to one of these."""
    glass: Rgb | None
    """The colour of bare glass; None for a field that shows none."""
    border: np.ndarray
    """True on an eyepiece's dark surround, or on what a scanner filled with black."""

    def disc(self, diameter_um: float) -> np.ndarray:
        # The cap bounds the cost on an image whose pixels are very small.
        return disc(min(round(diameter_um / self.mpp / 2), 32))


def disc(radius: int) -> np.ndarray:
    y, x = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    return np.asarray(np.hypot(x, y) < radius + 0.5, np.uint8)


def channel_range(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The darkest and the brightest channel of each pixel."""
    red, green, blue = cv2.split(pixels)
    return cv2.min(cv2.min(red, green), blue), cv2.max(cv2.max(red, green), blue)


def roughness(channel: np.ndarray) -> np.ndarray:
    """The range of the values within two pixels of each."""
    return np.asarray(cv2.morphologyEx(channel, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)))


def unlit(brightest: np.ndarray) -> np.ndarray:
    """1 where the image is dark and featureless. The darkest tissue still has a texture."""
    middles = (brightest < BRIGHTEST_BORDER) & (roughness(brightest).reshape(brightest.shape) <= 5)
    return np.asarray(cv2.dilate(middles.astype(np.uint8), np.ones((5, 5), np.uint8)))


def survey(slide: Slide, progress: Progress = silent) -> Survey:
    return from_overview(slide, "survey", lambda: _surveyed(slide, progress))


def _surveyed(slide: Slide, progress: Progress) -> Survey:
    overview = slide.overview(progress)
    factor = math.ceil(FINEST_STEP / slide.overview_step)
    pad_y, pad_x = (-side % factor for side in overview.shape[:2])
    padded = cv2.copyMakeBorder(overview, 0, pad_y, 0, pad_x, cv2.BORDER_REPLICATE)
    size = padded.shape[1] // factor, padded.shape[0] // factor
    pixels = cv2.resize(padded, size, interpolation=cv2.INTER_AREA)
    step = factor * slide.overview_step
    mpp = step * (slide.scale.x if slide.scale else USUAL_MPP)
    return Survey(pixels, step, mpp, _glass_colour(pixels), _dark_border(pixels))


def _dark_border(pixels: np.ndarray) -> np.ndarray:
    """The unlit areas that reach a corner, which a black pen mark seldom does."""
    count, parts, stats, _ = cv2.connectedComponentsWithStats(unlit(channel_range(pixels)[1]))
    is_border = np.zeros(count, bool)
    # Looked for a little way in, since the overview's last row and column may be padded with white.
    for rows in (slice(3), slice(-3, None)):
        for columns in (slice(3), slice(-3, None)):
            is_border[parts[rows, columns]] = True
    is_border &= stats[:, cv2.CC_STAT_AREA] >= 0.01 * parts.size
    is_border[0] = False
    return np.asarray(is_border[parts])


def _glass_colour(pixels: np.ndarray) -> Rgb | None:
    """Glass is featureless, nearly colourless, and as bright as anything on the slide.

    A threshold fitted to the image (Otsu's) would find "glass" in a field that is all tissue.
    """
    darkest, brightest = channel_range(pixels)
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    rough = roughness(grey)
    white = darkest >= 254
    has_white = (white & (rough <= 1)).mean() > 0.005
    # Pure white is either glass or a scanner's filling. Other glass beside it has to be beyond doubt.
    roughest, least_share = (2, 0.02) if has_white else (5, 0.003)
    possible = ~white & (rough <= roughest) & (darkest >= STRONGEST_CAST * brightest)
    if possible.any():
        possible &= grey >= max(DIMMEST_GLASS, 0.9 * float(np.quantile(grey[~white], 0.99)))
    if possible.sum() <= least_share * (~white).sum():
        return (255.0, 255.0, 255.0) if has_white else None
    # Only the brightest count, since pale tissue can be featureless at this size too.
    clearest = possible & (grey >= np.quantile(grey[possible], 0.95) - 6)
    red, green, blue = np.median(pixels[clearest], axis=0).tolist()
    return red, green, blue
