"""Do the same analysis, Grad-CAM and training on a device as on the CPU, and time them."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_lymphoma.analysis.analyse import analyse
from napari_lymphoma.analysis.tiles.heatmap import tile_heatmaps
from napari_lymphoma.base.progress import silent
from napari_lymphoma.features.specs import Schedule
from napari_lymphoma.models.model_file import bundled_model
from napari_lymphoma.slides.opening import open_slide
from napari_lymphoma.slides.samples import synthetic_slide
from napari_lymphoma.slides.slide import Slide
from napari_lymphoma.slides.source import Box
from napari_lymphoma.slides.tissue import Tissue

TILE, SIDE = 224, 4
"""The work is done on a square of this many tiles, from the middle of the synthetic slide."""
REPEATS_FOR_SPEED = {"cpu": 3, "gpu": 12}
TRAINING = Schedule(epochs=3, batch_size=8, learning_rate=1e-4)


class Outcome(NamedTuple):
    values: np.ndarray
    tiles_a_second: float


class Check(NamedTuple):
    name: str
    run: Callable[[np.ndarray, str], Outcome]
    compared: str
    tolerance: float
    """The most that any value may differ from the CPU's."""


def check_pixels() -> np.ndarray:
    with open_slide(synthetic_slide()[0]) as slide:
        left, top = (side // 2 - SIDE * TILE // 2 for side in slide.size)
        return slide.read(Box(left, top, SIDE * TILE, SIDE * TILE)).pixels


def _tiles(pixels: np.ndarray) -> np.ndarray:
    return pixels.reshape(SIDE, TILE, SIDE, TILE, 3).swapaxes(1, 2).reshape(-1, TILE, TILE, 3)


def _timed(work: Callable[[], np.ndarray], tiles: int) -> Outcome:
    work()  # The first time loads the network, and a GPU's libraries.
    start = time.perf_counter()
    values = work()
    return Outcome(values, tiles / (time.perf_counter() - start))


def _analysis(pixels: np.ndarray, device: str) -> Outcome:
    repeats = REPEATS_FOR_SPEED["cpu" if device == "cpu" else "gpu"]
    slide = Slide.from_array(np.tile(pixels, (repeats, repeats, 1))).with_mpp(0.5)
    everywhere = Tissue(np.ones((SIDE * repeats,) * 2, np.uint8), TILE)

    def work() -> np.ndarray:
        with tempfile.TemporaryDirectory() as empty:  # So that no stored feature stands in for the device.
            result = analyse(
                replace(slide, feature_folder=Path(empty)), bundled_model(), tissue=everywhere, device=device
            )
        return result.probabilities[(result.positions < SIDE).all(1)]

    return _timed(work, (SIDE * repeats) ** 2)


def _gradcam(pixels: np.ndarray, device: str) -> Outcome:
    boxes = np.array([(x * TILE, y * TILE, TILE, TILE) for y, x in np.ndindex(SIDE, SIDE)])
    slide = Slide.from_array(pixels)
    return _timed(lambda: tile_heatmaps(slide, bundled_model(), boxes, device, unfamiliar=True), len(boxes))


def _training(pixels: np.ndarray, device: str) -> Outcome:
    """The bundled encoder learns to tell tiles from their negatives, which it does within a few steps."""
    from napari_lymphoma.features.learning import train_network
    from napari_lymphoma.features.seeding import seeded_torch

    some = _tiles(pixels)[:8]
    tiles, labels, rows = np.r_[some, 255 - some], np.arange(2).repeat(len(some)), np.arange(2 * len(some))
    (encoder,) = bundled_model().extractor.encoders

    def work() -> np.ndarray:
        with seeded_torch(device):
            losses = train_network(encoder.network(), tiles, rows, labels, labels, TRAINING, device, silent)
        return np.array([training for training, _ in losses])

    return _timed(work, TRAINING.epochs * len(tiles))


CHECKS = (
    Check("Analysis", _analysis, "probabilities", 0.02),
    # 1 is strong evidence, and a tenth of that is hard to see in the colours.
    Check("Grad-CAM", _gradcam, "heat", 0.1),
    Check("Training", _training, "losses", 0.02),
)
