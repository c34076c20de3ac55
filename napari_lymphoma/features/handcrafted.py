"""The 244 texture and colour features of the fusion recipes."""

import itertools

import cv2
import numpy as np
from skimage.feature import graycomatrix, local_binary_pattern

from napari_lymphoma.base.extras import from_extra

LEVELS = 32
LBP_POINTS = 15
LBP_BINS = 203
# The corners of the RGB cube, and eight colours between them where stained tissue lies.
COLOUR_CENTRES = np.array(
    [*itertools.product((0, 1), repeat=3), *itertools.product((0.3, 0.7), repeat=3)], np.float32
)


def _entropy(p: np.ndarray) -> float:
    return float(-(p[p > 0] * np.log(p[p > 0])).sum())


def haralick(grey: np.ndarray) -> np.ndarray:
    """Haralick's 13 measures of the co-occurrence matrix, pooled over four directions."""
    angles = np.arange(4) * np.pi / 4
    counts = graycomatrix(grey // (256 // LEVELS), [1], angles, LEVELS, symmetric=True).sum((2, 3))
    p = counts / counts.sum()
    i, j = np.indices(p.shape)
    mean = (i * p).sum()
    variance = ((i - mean) ** 2 * p).sum()
    sum_mean, gap_mean = ((i + j) * p).sum(), (abs(i - j) * p).sum()
    joint, marginal = _entropy(p), _entropy(p.sum(0))
    shared = max(2 * marginal - joint, 0)
    return np.array([
        (p**2).sum(),
        ((i - j) ** 2 * p).sum(),
        ((i - mean) * (j - mean) * p).sum() / (variance + 1e-9),
        variance,
        (p / (1 + (i - j) ** 2)).sum(),
        sum_mean,
        ((i + j - sum_mean) ** 2 * p).sum(),
        _entropy(np.bincount((i + j).ravel(), p.ravel())),
        joint,
        ((abs(i - j) - gap_mean) ** 2 * p).sum(),
        _entropy(np.bincount(abs(i - j).ravel(), p.ravel())),
        -shared / (marginal + 1e-9),
        np.sqrt(1 - np.exp(-2 * shared)),
    ])  # fmt: skip


def fuzzy_colour_histogram(tile: np.ndarray) -> np.ndarray:
    colours = tile[::2, ::2].reshape(-1, 1, 3) / np.float32(255)
    closeness = 1 / (((colours - COLOUR_CENTRES) ** 2).sum(-1) + 1e-6)
    return np.asarray((closeness / closeness.sum(1, keepdims=True)).mean(0))


def wavelet_statistics(grey: np.ndarray) -> np.ndarray:
    pywt = from_extra("pywt", "fusion", "A model with handcrafted features")
    approximation, details = pywt.dwt2(grey / 255, "haar")
    return np.ravel([(band.mean(), band.std(), band.var()) for band in (approximation, *details)])


def binary_patterns(grey: np.ndarray) -> np.ndarray:
    """The 213 uniform patterns of 15 points on a 7 x 7 ring, with the last eleven in one bin."""
    codes = local_binary_pattern(grey, LBP_POINTS, 3, "nri_uniform").astype(int).ravel()
    return np.asarray(np.bincount(np.minimum(codes, LBP_BINS - 1), minlength=LBP_BINS) / codes.size)


def handcrafted(tile: np.ndarray) -> np.ndarray:
    grey = cv2.cvtColor(tile, cv2.COLOR_RGB2GRAY)
    parts = haralick(grey), fuzzy_colour_histogram(tile), wavelet_statistics(grey), binary_patterns(grey)
    return np.concatenate(parts).astype(np.float32)
