"""The `nuclear` encoder: a tile as sixteen measurements of its nuclei, which can be put into words."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from napari_lymphoma.features.nuclei.detectors import MPP, load_detector
from napari_lymphoma.features.nuclei.measures import LARGE_UM2, measured
from napari_lymphoma.features.nuclei.stains import PALEST, Palette

SMALL_UM2 = 15
FEWEST = 3
"""A tile with fewer nuclei has 0 for each measurement."""


class Trait(NamedTuple):
    """Measurements that rise and fall together. The first decides which word is said."""

    less: str
    more: str
    measures: tuple[Callable[[np.ndarray, float], float], ...]
    """Each is given a tile's nuclei, and its area in µm²."""


def _quantile(name: str, share: float) -> Callable[[np.ndarray, float], float]:
    return lambda nuclei, _: np.quantile(nuclei[name], share)


def _spread(values: np.ndarray) -> float:
    """The interquartile range of the logarithm, which neither scale nor strength of stain changes."""
    return float(np.ptp(np.quantile(np.log(values), [0.25, 0.75])))


def _gaps(nuclei: np.ndarray) -> np.ndarray:
    from scipy.spatial import KDTree

    centres = np.c_[nuclei["x"], nuclei["y"]]
    return np.asarray(KDTree(centres).query(centres, [2])[0][:, 0] * MPP)


TRAITS = (
    Trait(
        "smaller",
        "larger",
        (
            _quantile("area_um2", 0.5),
            _quantile("area_um2", 0.9),
            lambda nuclei, _: (nuclei["area_um2"] >= LARGE_UM2).mean(),
            lambda nuclei, _: (nuclei["area_um2"] >= SMALL_UM2).mean(),
        ),
    ),
    Trait("more evenly sized", "more variably sized", (lambda nuclei, _: _spread(nuclei["area_um2"]),)),
    Trait("rounder", "more elongated", (_quantile("elongation", 0.5), _quantile("elongation", 0.9))),
    Trait("smoother", "more irregular", (_quantile("irregularity", 0.5), _quantile("irregularity", 0.9))),
    Trait("finer-grained", "coarser-grained", (_quantile("texture", 0.5), _quantile("texture", 0.9))),
    Trait(
        "more evenly stained",
        "more variably stained",
        (lambda nuclei, _: _spread(np.maximum(nuclei["darkness"], PALEST)),),
    ),
    Trait(
        "sparser",
        "more crowded",
        (
            lambda nuclei, um2: 1e3 * len(nuclei) / um2,
            lambda nuclei, um2: nuclei["area_um2"].sum() / um2,
            lambda nuclei, _: 1 / np.median(_gaps(nuclei)),
        ),
    ),
    Trait("more evenly spaced", "more clustered", (lambda nuclei, _: _spread(_gaps(nuclei)),)),
)
MEASURES = [measure for trait in TRAITS for measure in trait.measures]


def nuclear_measures(tile: np.ndarray) -> np.ndarray:
    """Of a tile of H&E at 0.5 µm a pixel."""
    nuclei = measured(tile, load_detector()(tile), MPP, Palette.of(tile[::2, ::2]))
    nuclei = nuclei[nuclei["is_haematoxylin"]]
    if len(nuclei) < FEWEST:
        return np.zeros(len(MEASURES), np.float32)
    return np.array([measure(nuclei, tile[..., 0].size * MPP**2) for measure in MEASURES], np.float32)
