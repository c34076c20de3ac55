"""Recognise an image that was re-saved, resized, turned or flipped."""

import cv2
import numpy as np
from scipy.fft import dctn

from napari_lymphoma.slides.slide import Slide

SIDE = 96
BAND = np.arange(16, 40)
FINGERPRINT_BYTES = len(BAND) ** 2 // 8
LEAST_AGREEMENT = 0.6


def fingerprint(slide: Slide) -> np.ndarray:
    """The signs of some middle frequencies. Low ones hold the layout, which images share."""
    grey = cv2.cvtColor(slide.overview(), cv2.COLOR_RGB2GRAY).astype(np.float32)
    waves = dctn(cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA), norm="ortho")
    return np.packbits(waves[np.ix_(BAND, BAND)] > 0.01)


def _signs(prints: np.ndarray) -> np.ndarray:
    bits = np.unpackbits(prints.reshape(-1, FINGERPRINT_BYTES), axis=1)
    signs = bits.astype(np.float32) * 2 - 1
    signs[bits.mean(axis=1) < 0.3] = 0  # A blank image matches nothing.
    return signs


def copies_between(new: np.ndarray, known: np.ndarray) -> np.ndarray:
    """(row of new, row of known) for each pair that shows the same tissue."""
    ours, theirs = _signs(new), _signs(known)
    squares = ours.reshape(-1, len(BAND), len(BAND))
    flip = np.where(BAND % 2, -1, 1).astype(np.float32)
    same = np.zeros((len(ours), len(theirs)), bool)
    for square in (squares, squares.transpose(0, 2, 1)):
        for turned in (square, square * flip, square * flip[:, None], square * flip * flip[:, None]):
            same |= turned.reshape(ours.shape) @ theirs.T >= LEAST_AGREEMENT * ours.shape[1]
    return np.argwhere(same)


def copies_among(prints: np.ndarray) -> np.ndarray:
    """Rows i < j that show the same tissue."""
    pairs = copies_between(prints, prints)
    return pairs[pairs[:, 0] < pairs[:, 1]]
