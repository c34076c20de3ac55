"""Find the coherent regions of a slide that lean to another class than the rest of it."""

import cv2
import numpy as np

# The chance that scattered mistakes on a slide pass for a region.
BY_CHANCE = 0.05
SQUARE_SIDES = range(2, 9)


def coherent_regions(disagrees: np.ndarray, judged: int) -> np.ndarray:
    """A number from 1 up for each region of a mask with a pixel for each tile; 0 elsewhere.

    A patch is a region if it holds a solid square too large to arise from the mistakes that are
    scattered over the rest of the slide's `judged` tiles.
    """
    mask = disagrees.astype(np.uint8)
    count, patches = cv2.connectedComponents(mask, connectivity=4)
    sizes, square = np.bincount(patches.ravel(), minlength=count), np.zeros(count)
    for side in SQUARE_SIDES:
        cores = cv2.erode(
            mask, np.ones((side, side), np.uint8), borderType=cv2.BORDER_CONSTANT, borderValue=0
        )
        square[np.unique(patches[cores > 0])] = side**2
    sizes[0] = 0
    scattered = (mask.sum() - sizes + 1) / (judged - sizes + 2)
    return np.where((judged * scattered**square < BY_CHANCE)[patches], patches, 0)
