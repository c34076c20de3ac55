"""What two stains share: where tissue is darker or paler than its surroundings."""

import cv2
import numpy as np

from napari_lymphoma.analysis.alignment.section import DARKNESS, SEEN, TISSUE

FAINTEST_CONTRAST = 0.002


def _blurred(values: np.ndarray, sigma: float) -> np.ndarray:
    return np.asarray(cv2.GaussianBlur(values, (0, 0), sigma, borderType=cv2.BORDER_CONSTANT))


def structure(picture: np.ndarray, coarsest: float, outline: bool = True) -> np.ndarray:
    """Darkness, band-passed up to `coarsest` pixels, at about the same contrast all over the tissue.

    The image's own edge leaves no trace. With `outline` false, neither does the tissue's.
    """
    darkness, seen, tissue = (np.ascontiguousarray(picture[..., n]) for n in (DARKNESS, SEEN, TISSUE))
    counts = seen > 0.9 if outline else cv2.erode(tissue, np.ones((5, 5), np.uint8)) > 0.9
    weight = counts.astype(np.float32)
    darkness = darkness / np.maximum(seen, 0.5) * weight
    fine, coarse = (_blurred(darkness, s) / (_blurred(weight, s) + 1e-6) for s in (0.7, coarsest))
    band = (fine - coarse) * weight
    energy = band * band
    usual = float((energy * tissue).sum() / max((weight * tissue).sum(), 1))
    side = 2 * round(2 * coarsest) + 1
    nearby = cv2.blur(cv2.blur(energy, (side, side)), (side, side))
    return np.asarray(band / np.sqrt(nearby + 0.1 * usual + FAINTEST_CONTRAST**2))
