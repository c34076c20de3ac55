"""The classical detector that the network has to beat: colour deconvolution, a threshold and a watershed."""

import cv2
import numpy as np
from scipy import ndimage
from skimage.color import hdx_from_rgb, hed_from_rgb, separate_stains
from skimage.feature import peak_local_max
from skimage.filters import threshold_otsu
from skimage.segmentation import watershed

from napari_lymphoma.features.nuclei.stars import Stars, traced

NEAREST_PEAKS = 4
"""Pixels."""


def watershed_detector(pixels: np.ndarray, is_dab: bool = False) -> Stars:
    amounts = separate_stains(pixels, hdx_from_rgb if is_dab else hed_from_rgb)
    nuclear = cv2.GaussianBlur(amounts[..., :2].sum(-1) if is_dab else amounts[..., 0], (0, 0), 1)
    if is_dab:  # Or the threshold would fall between the brown nuclei and the pale blue ones.
        nuclear = np.minimum(nuclear, np.quantile(nuclear, 0.8))
    inside = ndimage.binary_opening(
        ndimage.binary_fill_holes(nuclear > threshold_otsu(nuclear)), iterations=2
    )
    depth = cv2.GaussianBlur(ndimage.distance_transform_edt(inside), (0, 0), 1)
    peaks = peak_local_max(depth, NEAREST_PEAKS, threshold_abs=1, exclude_border=False)
    seeds = np.zeros(inside.shape, np.int32)
    seeds[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
    return traced(watershed(-depth, seeds, mask=inside))
