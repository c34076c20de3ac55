"""What two stains share: where tissue is darker or paler than its surroundings, and its edges."""

import cv2
import numpy as np

from napari_lymphoma.analysis.alignment.section import DARKNESS, SEEN, TISSUE

FAINTEST_CONTRAST = 0.002


def _blurred(values: np.ndarray, sigma: float) -> np.ndarray:
    return np.asarray(cv2.GaussianBlur(values, (0, 0), sigma, borderType=cv2.BORDER_CONSTANT))


def shading(picture: np.ndarray, coarsest: float) -> np.ndarray:
    """Darkness, band-passed up to `coarsest` pixels, at about the same contrast all over the tissue.

    The image's own edge leaves no trace.
    """
    darkness, seen, tissue = (np.ascontiguousarray(picture[..., n]) for n in (DARKNESS, SEEN, TISSUE))
    weight = (seen > 0.9).astype(np.float32)
    darkness = darkness / np.maximum(seen, 0.5) * weight
    fine, coarse = (_blurred(darkness, s) / (_blurred(weight, s) + 1e-6) for s in (0.7, coarsest))
    band = (fine - coarse) * weight
    energy = band * band
    usual = float((energy * tissue).sum() / max((weight * tissue).sum(), 1))
    side = 2 * round(2 * coarsest) + 1
    nearby = cv2.blur(cv2.blur(energy, (side, side)), (side, side))
    return np.asarray(band / np.sqrt(nearby + 0.1 * usual + FAINTEST_CONTRAST**2))


def edges(band: np.ndarray, tissue: np.ndarray) -> np.ndarray:
    """Two layers for the direction of the shading's edges, which holds where a stain swaps dark for pale."""
    along_x, along_y = cv2.Sobel(band, -1, 1, 0), cv2.Sobel(band, -1, 0, 1)
    energy = along_x**2 + along_y**2
    usual = float((energy * tissue).sum() / max(tissue.sum(), 1)) + 1e-6
    norm = np.sqrt((_blurred(energy, 1) + 0.3 * usual) * usual)
    # Doubling the gradient's angle gives both senses of an edge the same value.
    cos, sin = _blurred(along_x**2 - along_y**2, 0.8), _blurred(2 * along_x * along_y, 0.8)
    return np.asarray(cv2.merge([cos / norm, sin / norm]))
