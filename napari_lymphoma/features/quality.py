"""Blur, pen marks, folds and near-empty tiles."""

from typing import NamedTuple, Self

import cv2
import numpy as np

from napari_lymphoma.base.schema import Record
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.tissue import Tissue, channel_range, is_bright_glass

FAULTS = ("", "unreadable", "nearly empty", "pen mark", "blurred", "fold", "tissue edge")
EDGE = FAULTS.index("tissue edge")
PALEST_FOLD = 0.9
MEASURES = ("damaged", "empty", "ink", "sharpness", "density")


def _density(pixels: np.ndarray) -> np.ndarray:
    return np.asarray(-np.log((pixels.mean(-1) + 1) / 256))


def measure(tile: np.ndarray, damaged: bool) -> np.ndarray:
    """The `MEASURES` of one tile."""
    grey = cv2.cvtColor(tile, cv2.COLOR_RGB2GRAY).astype(np.float32)
    # Halved, since the finest detail is sensor and JPEG noise, which is there in focus or not.
    grey = cv2.resize(grey, (112, 112), interpolation=cv2.INTER_AREA)
    soft = cv2.GaussianBlur(grey, (3, 3), 0)
    bands = grey, grey - soft, soft - cv2.blur(soft, (5, 5))
    spread, fine, broad = (cv2.meanStdDev(band)[1].item() for band in bands)
    # At a quarter of the size a nucleus is a pixel or two, so only broad marks keep their colour.
    small = cv2.resize(tile, (56, 56), interpolation=cv2.INTER_AREA)
    darkest, brightest = channel_range(small)
    empty = 1.0 if spread < 3 and darkest.mean() > 128 else is_bright_glass(darkest, brightest).mean()
    coarse = cv2.resize(small, (14, 14), interpolation=cv2.INTER_AREA)
    red, green, blue = coarse.reshape(-1, 3).T.astype(int)
    ink = (green > red + 25) | ((blue > red + 70) & (green > red - 5)) | (coarse.max(-1).ravel() < 28)
    ink |= (red > green + 110) & (red > blue + 100)
    dense = np.sort(_density(coarse), axis=None)[-40]
    return np.array([damaged, empty, ink.mean(), fine / (broad + 0.1), dense], np.float32)


class Reference(NamedTuple):
    """What is usual on one slide, which its tiles are judged against."""

    density: float


def slide_reference(slide: Slide, tissue: Tissue) -> Reference:
    overview = slide.overview()
    # Averaged over patches as large as those that `measure` uses: single nuclei are darker than any fold.
    shrink = max(1, 16 / tissue.step, max(tissue.mask.shape) / 400)
    size = tuple(max(1, round(side / shrink)) for side in tissue.mask.shape[::-1])
    mask = cv2.resize(tissue.mask, size, interpolation=cv2.INTER_NEAREST)
    inside = cv2.resize(overview, size, interpolation=cv2.INTER_AREA)[mask > 0]
    return Reference(float(np.quantile(_density(inside), 0.75)) if len(inside) else 1.0)


def is_fat(measures: np.ndarray, reference: Reference) -> np.ndarray:
    """Tiles that are mostly adipose tissue."""
    return np.zeros(len(measures), bool)


class QualityLimits(Record):
    empty: float = 0.7
    ink: float = 0.15
    sharpness: float = 0.42
    fold: float = 1.5

    def admitting(self, measures: np.ndarray) -> Self:
        """Widened so that tiles like these are kept: what a model is taught, it may judge."""
        (*_, sharpness, _), (_, empty, ink, *_) = np.quantile(measures, [0.1, 0.9], axis=0)
        return self.model_copy(
            update={
                "empty": max(self.empty, float(empty)),
                "ink": max(self.ink, float(ink)),
                "sharpness": min(self.sharpness, 0.85 * float(sharpness)),
            }
        )

    def faults(self, measures: np.ndarray, reference: Reference) -> np.ndarray:
        """For each tile, an index into `FAULTS`; 0 is a good tile."""
        damaged, empty, ink, sharpness, density = measures.T
        found = [
            damaged > 0,
            empty > self.empty,
            ink > self.ink,
            sharpness < self.sharpness,
            density > max(self.fold * reference.density, PALEST_FOLD),
        ]
        return np.select(found, list(range(1, EDGE)), 0).astype(np.uint8)
