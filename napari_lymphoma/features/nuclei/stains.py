"""Telling haematoxylin, eosin and DAB from each other, and from pigment and ink.

Densities are decimal, as QuPath's are, and are taken against the slide's own glass.
"""

from typing import NamedTuple, Self

import cv2
import numpy as np

from napari_lymphoma.slides.background import channel_range

HE, DAB = STAINS = ("he", "dab")
STAIN_NAMES = {HE: "H&E", DAB: "DAB"}
COUNTERSTAIN, BROWN = (0.65, 0.65, 0.39), (0.27, 0.57, 0.78)
"""Of red, green and blue light, what each absorbs."""
UNMIXING = np.linalg.pinv(np.array([COUNTERSTAIN, BROWN], np.float32))
DIMMEST_WHITE = 128
PALEST = 0.08
"""Less than this is not stain."""
GREYEST = 0.82
"""Haematoxylin absorbs less blue than this, as a share of the green."""
BLACK_LIFT = (np.clip(1 - np.arange(256) / 50, 0, 1)[None, :, None] * (60, 30, 15)).astype(np.uint8)
"""What is added to a pixel, by its lightest channel."""
INK_CELL = 16
"""Pixels: 8 µm."""


class Palette(NamedTuple):
    """One slide's colours."""

    white: np.ndarray
    haematoxylin: np.ndarray
    stain: str
    """That it seems to have."""

    @classmethod
    def of(cls, pixels: np.ndarray, glass: tuple[float, ...] | None = None) -> Self:
        """A picture with no glass is lightest between its cells."""
        white = np.array(glass or np.maximum(lightest(pixels), DIMMEST_WHITE), np.float32)
        return cls(white, haematoxylin_of(pixels, white), stain_by_colour(pixels, white))


def densities(colours: np.ndarray, white: np.ndarray) -> np.ndarray:
    return np.asarray(np.log10((white + 1) / (colours + np.float32(1))), np.float32)


def lightest(pixels: np.ndarray) -> np.ndarray:
    """The colour of the lightest hundredth, which stands in for glass."""
    grey = cv2.cvtColor(np.ascontiguousarray(pixels), cv2.COLOR_RGB2GRAY)
    return np.asarray(pixels[grey >= np.quantile(grey, 0.99)].mean(0), np.float32)


def dab_density(density: np.ndarray) -> np.ndarray:
    """Colour deconvolution (Ruifrok and Johnston 2001). It is below 0 for a clear blue."""
    return np.asarray(density @ UNMIXING[:, 1])


def haematoxylin_of(pixels: np.ndarray, white: np.ndarray) -> np.ndarray:
    """The density of a picture's own nuclei, from its darkest blue or purple pixels."""
    density = densities(pixels.reshape(-1, 3), white)
    density = density[(density[:, 1] > PALEST) & (density[:, 2] < GREYEST * density[:, 1])]
    if not len(density):
        return PALEST * np.array(COUNTERSTAIN, np.float32)
    return np.asarray(np.median(density[density[:, 0] >= np.quantile(density[:, 0], 0.95)], axis=0))


def is_haematoxylin(density: np.ndarray, own: np.ndarray) -> np.ndarray:
    """On H&E, of objects' mean densities. The detector is shown every colour, and so is loose about it.

    Each is judged against the slide's `own` nuclei, since one laboratory's are as red as another's blood.
    """
    (red, green, blue), (own_red, own_green, own_blue) = density.T, own
    is_grey_or_brown = blue > max(GREYEST, own_blue / own_green + 0.15) * green
    reddest = min((own_red - own_blue) / own_green - 0.22, 0)
    is_blood = (red - blue < reddest * green) & (blue > 0.58 * green)
    is_a_shred = red < 0.18 * own_red
    return np.asarray(~(is_grey_or_brown | is_blood | is_a_shred))


def is_foreign(colours: np.ndarray, rims: np.ndarray, white: np.ndarray) -> np.ndarray:
    """Of objects' mean colours: soot or black ink, which has no hue, and specks of green or blue ink."""
    balanced = colours * 255 / white
    is_black = (np.ptp(balanced, axis=1) < 10) & (balanced.mean(1) < 100)
    rim_red, _, rim_blue = densities(rims, white).T
    is_black &= rim_blue - rim_red < 0.02  # Black DAB fades through brown, and soot through grey.
    red, green, blue = densities(colours, white).T
    return np.asarray(is_black | (red - green > 0.35) | ((red - green > 0.12) & (blue - green > 0.04)))


def under_ink(pixels: np.ndarray, white: np.ndarray) -> np.ndarray:
    """For each `INK_CELL`. Stain leaves gaps between the nuclei, but ink colours even the lightest pixel."""
    square = np.ones((INK_CELL, INK_CELL), np.uint8)
    lightest = cv2.dilate(pixels, square, anchor=(0, 0))[::INK_CELL, ::INK_CELL]
    red, green, blue = np.moveaxis(densities(lightest, white), -1, 0)
    is_black = (lightest.max(-1) < 90) & (np.ptp(lightest, axis=-1) < 14)
    is_red = (blue - red > 0.45) & (green - red > 0.45) & (green > 0.9 * blue)
    is_inked = (red - green > 0.13) | is_black | is_red
    # A nucleus may fill one cell, but not a square of nine.
    nine = np.ones((3, 3), np.uint8)
    return np.asarray(cv2.dilate(cv2.erode(is_inked.astype(np.uint8), nine), np.ones((5, 5), np.uint8)) > 0)


def is_unresolved(pixels: np.ndarray, outlined: np.ndarray, palette: Palette) -> np.ndarray:
    """For each `INK_CELL`: as blue as nuclei all around, yet with few outlines. It is too thick or blurred.

    `outlined` is the share of each cell that outlines cover.
    """
    colours = cv2.resize(pixels, outlined.shape[::-1], interpolation=cv2.INTER_AREA)
    red, green, blue = cv2.split(cv2.blur(densities(colours, palette.white), (5, 5)))
    is_nuclear = (red > max(0.7 * palette.haematoxylin[0], 0.2)) & (red - blue > 0.15 * green)
    is_bare = (is_nuclear & (cv2.blur(outlined, (5, 5)) < 0.15)).astype(np.uint8)
    return np.asarray(cv2.morphologyEx(is_bare, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)) > 0)


def stain_by_colour(overview: np.ndarray, white: np.ndarray) -> str:
    """H&E is purple or pink nearly throughout, or else has some eosin and no brown."""

    def stained(background: np.ndarray) -> np.ndarray:
        density = densities(overview.reshape(-1, 3), background)
        return np.asarray(density[density.mean(1) > PALEST].T)

    # Against its own white, which undoes a camera's tint; and against grey, as that white may be eosin.
    for red, green, blue in (stained(white.max()), stained(white)):
        if (green > 1.12 * np.maximum(red, blue)).sum() >= 0.8 * len(green):
            return HE
    eosin = ((green > 1.45 * red) & (green > 1.1 * blue)).mean()
    brown = ((blue > 1.05 * green) & (green > 1.15 * red) & (green > 0.2)).mean()
    return HE if eosin >= 0.02 and brown < 0.001 else DAB


def without_black(pixels: np.ndarray) -> np.ndarray:
    """Black as dark brown. The strongest DAB scans as black, and the detector would take it for ink."""
    lightest_channel = channel_range(pixels)[1]
    return np.asarray(cv2.add(pixels, cv2.LUT(cv2.merge([lightest_channel] * 3), BLACK_LIFT)))
