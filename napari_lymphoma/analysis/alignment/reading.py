"""Slide -> Section: find the tissue, and read it as finely as alignment needs."""

import math

import cv2
import numpy as np

from napari_lymphoma.analysis.alignment.section import (
    SMALLEST_PIECE,
    SMALLEST_TISSUE,
    TISSUE,
    Section,
    padded_box,
)
from napari_lymphoma.base.progress import Progress
from napari_lymphoma.slides.background import BLACK, DIMMEST_GLASS, channel_range, disc, roughness, survey
from napari_lymphoma.slides.shrinking import read_shrunk
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.source import Box

LONGEST_SIDE = 2048
FAINTEST_TISSUE = 0.025
MASK_SIDE = 512
STRAY_LIGHT = 20
"""Grey levels. It keeps ink and folds from outweighing the tissue."""


def read_section(slide: Slide, progress: Progress) -> Section | None:
    """None if the slide shows too little tissue."""
    step, bounds = slide.overview_step, slide.bounds
    scanned = Box(*(n // step for n in bounds))
    overview = slide.overview(progress)[scanned.slices()]
    if min(overview.shape[:2]) < 8:
        return None
    colour = survey(slide).glass
    bright = float(np.mean(colour) if colour else np.quantile(overview[::4, ::4].mean(axis=2), 0.995))
    bright = max(bright, DIMMEST_GLASS)
    picture = _picture(overview, bright)
    if not picture[..., TISSUE].any():
        return None
    rows, columns = padded_box(picture[..., TISSUE] > 0)
    picture = picture[rows, columns].copy()
    x, y = (scanned.x + columns.start) * step, (scanned.y + rows.start) * step
    box = Box(x, y, picture.shape[1] * step, picture.shape[0] * step).clipped(*slide.size)
    finer = math.ceil(max(box.width, box.height) / LONGEST_SIDE)
    if 1.5 * finer <= step:
        picture, step = _picture(_read(slide, box, finer, progress), bright), finer
    section = Section(picture, np.array([x, y], float), step)
    return section if section.size >= SMALLEST_TISSUE * step else None


def _read(slide: Slide, box: Box, step: int, progress: Progress) -> np.ndarray:
    width, height = max(box.width // step, 1), max(box.height // step, 1)
    side = max(int(2048 * slide.downsample(slide.best_level(step))[0] / step), 1)
    return read_shrunk(
        slide.read, (box.x, box.y), step, (width, height), (side, side), "Reading the section", progress
    )


def _picture(pixels: np.ndarray, bright: float) -> np.ndarray:
    grey = cv2.transform(pixels, np.full((1, 3), 1 / 3))
    seen = 1 - _filling(pixels, grey, bright)
    tissue = _tissue((1 - grey.astype(np.float32) / bright) * seen) * seen
    # Red light is absorbed by haematoxylin, which every stain has, and hardly by eosin.
    darkness = -np.log((pixels[..., 0].astype(np.float32) + STRAY_LIGHT) / (bright + STRAY_LIGHT))
    return np.asarray(cv2.merge([darkness * seen, seen.astype(np.float32), tissue]))


def _filling(pixels: np.ndarray, grey: np.ndarray, bright: float) -> np.ndarray:
    """1 on flat areas darker than glass that reach the edge or are black, as turning an image leaves."""
    is_flat = (roughness(grey) <= 2) & (grey < bright - 10)
    count, parts, stats, _ = cv2.connectedComponentsWithStats(is_flat.astype(np.uint8))
    is_filling = np.zeros(count, bool)
    for edge in (parts[:3], parts[-3:], parts[:, :3], parts[:, -3:]):
        is_filling[edge] = True
    is_filling[parts[channel_range(pixels)[1] < BLACK]] = True
    is_filling &= stats[:, cv2.CC_STAT_AREA] >= 50
    is_filling[0] = False
    return np.asarray(cv2.dilate(is_filling[parts].astype(np.uint8), disc(6)))


def _tissue(darkness: np.ndarray) -> np.ndarray:
    """Stained tissue with its gaps closed. Fat is mostly left out, since an immunostain hardly shows it."""
    shrink = math.ceil(max(darkness.shape) / MASK_SIDE)
    size = [max(side // shrink, 1) for side in darkness.shape[::-1]]
    smooth = cv2.GaussianBlur(cv2.resize(darkness, size, interpolation=cv2.INTER_AREA), (0, 0), 1.5)
    stained = smooth[smooth > FAINTEST_TISSUE]
    if not stained.size:
        return np.zeros_like(darkness)
    mask = (smooth > max(FAINTEST_TISSUE, 0.2 * np.quantile(stained, 0.8))).astype(np.uint8)
    _, parts, stats, _ = cv2.connectedComponentsWithStats(cv2.morphologyEx(mask, cv2.MORPH_CLOSE, disc(3)))
    areas = np.r_[0, stats[1:, cv2.CC_STAT_AREA]]
    kept = (areas > SMALLEST_PIECE * areas.max())[parts].astype(np.float32)
    return np.asarray(cv2.resize(kept, darkness.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT))
