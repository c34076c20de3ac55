"""Maps of the density, the size and the staining of nuclei."""

from typing import NamedTuple

import cv2
import numpy as np

from napari_lymphoma.analysis.nuclei.raster import Raster
from napari_lymphoma.analysis.nuclei.result import Nuclei

DENSITY, MEDIAN_AREA, LARGE, POSITIVE = KINDS = ("Density", "Median area", "Large nuclei", "Positive nuclei")
SMOOTHING = {DENSITY: 0.7, MEDIAN_AREA: 1.0, LARGE: 1.5, POSITIVE: 1.2}
"""The Gaussian's sigma, in squares. A rare kind of nucleus needs a wider window."""
FEWEST_NUCLEI = 15
"""In that window, for a median or a share."""
LEAST_TISSUE = 0.25
"""Of a square, for it to be coloured."""
AREA_EDGES = np.geomspace(4, 200, 24)
LEAST_TOP = {DENSITY: 1000, MEDIAN_AREA: 4, LARGE: 5}
"""Or the noise of a slide with next to none would fill the colour bar."""


class NuclearMap(NamedTuple):
    values: np.ndarray
    """NaN where there is no tissue, or too few nuclei."""
    origin: np.ndarray
    step: np.ndarray
    title: str
    """With the unit."""
    limits: tuple[float, float]
    is_sparse: np.ndarray
    """Next to no nuclei are there, as in fat, and so it is only tinted."""


def _round_up(value: float) -> float:
    """To a number whose quarters are round too."""
    decade = 10 ** np.floor(np.log10(value))
    return float(
        next(n * decade for n in (1, 1.2, 1.6, 2, 2.4, 3.2, 4, 4.8, 6, 8, 10) if n * decade >= value)
    )


def _limits(kind: str, values: np.ndarray, nuclei: np.ndarray) -> tuple[float, float]:
    """Each square counts for its `nuclei`, or debris in fat would set the scale for the node."""
    if kind == POSITIVE:
        return 0, 100
    shown = np.isfinite(values) & (nuclei > 0)
    low, high = 0, 0
    if shown.any():
        low, high = np.quantile(values[shown], [0.01, 0.99], weights=nuclei[shown], method="inverted_cdf")
    bottom = float(np.floor(low / 2) * 2) if kind == MEDIAN_AREA else 0
    span = _round_up(max(high - bottom, LEAST_TOP[kind]))
    return bottom, min(bottom + span, 100) if kind == LARGE else bottom + span


def _kinds(nuclei: np.ndarray, kind: str, large_um2: float) -> np.ndarray:
    """A bin for each. 0 is for those that the map passes over: an added nucleus has no size."""
    if kind in (DENSITY, POSITIVE):
        return np.asarray(1 + nuclei["is_positive"])
    edges = AREA_EDGES[1:-1] if kind == MEDIAN_AREA else np.array([large_um2], np.float32)
    return np.where(nuclei["is_added"], 0, 1 + np.digitize(nuclei["area_um2"], edges))


def _median(counts: np.ndarray, total: np.ndarray, sigma: float) -> np.ndarray:
    """From the histogram about each square, a bin at a time."""
    bins, below = np.zeros_like(total), np.zeros_like(total)
    for count in np.moveaxis(counts, -1, 0):
        within = _smoothed(count, sigma)
        bins += np.clip((total / 2 - below) / np.maximum(within, 1e-6), 0, 1)
        below += within
    return np.asarray(AREA_EDGES[0] * (AREA_EDGES[1] / AREA_EDGES[0]) ** bins, np.float32)


def _smoothed(values: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(values.astype(np.float32), (0, 0), sigma, borderType=cv2.BORDER_CONSTANT)


def nuclear_map(nuclei: Nuclei, kind: str) -> NuclearMap:
    large_um2, sigma, scale = nuclei.scoring.large_um2, SMOOTHING[kind], nuclei.search.scale
    raster, bins = (
        Raster(nuclei.search.blocks, nuclei.places or [(0, 0)]),
        len(AREA_EDGES) if kind == MEDIAN_AREA else 3,
    )
    counts, mm2 = np.zeros((*raster.shape, bins - 1), np.uint8), np.zeros(raster.shape, np.float32)
    for part in nuclei.parts():
        found = raster.counts(part, _kinds(part.nuclei, kind, large_um2), bins)
        counts[raster.slices(part)], mm2[raster.slices(part)] = (
            found[..., 1:].clip(0, 255),
            raster.tissue_mm2(part),
        )

    total = _smoothed(counts.sum(-1, np.uint16), sigma)
    is_shown = mm2 >= LEAST_TISSUE * raster.step.prod() * scale.x * scale.y / 1e6
    if kind == DENSITY:
        values = total / np.maximum(_smoothed(mm2, sigma), 1e-12)
    else:
        is_shown &= total * 4 * np.pi * sigma**2 >= FEWEST_NUCLEI
        share = 100 * _smoothed(counts[..., -1], sigma) / np.maximum(total, 1e-12)
        values = _median(counts, total, sigma) if kind == MEDIAN_AREA else share
    values = np.where(is_shown, values, np.float32(np.nan))
    titles = {
        DENSITY: "Nuclei per mm²",
        MEDIAN_AREA: "Median nuclear area, µm²",
        LARGE: f"Nuclei of {large_um2:g} µm² or more, %",
        POSITIVE: "Positive nuclei, %",
    }
    return NuclearMap(
        values,
        raster.origin,
        raster.step,
        titles[kind],
        _limits(kind, values, total.astype(float)),
        total < 1,
    )
