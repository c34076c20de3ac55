"""How much of each cell the tissue mask covers."""

import cv2
import numpy as np

from napari_lymphoma.base.progress import Progress
from napari_lymphoma.slides.grid import Grid
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.tissue import Tissue, check_brightfield, extended, find_tissue


def slide_tissue(slide: Slide, painted: Tissue | None, progress: Progress) -> Tissue:
    """Her mask, or else ours. It is refused unless it is colour brightfield."""
    check_brightfield(slide, progress)
    return extended(painted, slide) if painted else find_tissue(slide, progress)


def tissue_cover(slide: Slide, grid: Grid, painted: Tissue | None, progress: Progress) -> np.ndarray:
    """Row x column, from 0 to 1. It is smooth, so that an outline at a half has no steps."""
    tissue = slide_tissue(slide, painted, progress)
    across, down = np.divide(grid.step, tissue.step)
    mask = cv2.GaussianBlur((tissue.mask > 0).astype(np.float32), (0, 0), max(0.6, 0.4 * across))
    left, top = np.divide((grid.x, grid.y), tissue.step) + (across / 2 - 0.5, down / 2 - 0.5)
    to_mask, flags = np.array([[across, 0, left], [0, down, top]]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(
        mask, to_mask, (grid.columns, grid.rows), flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
