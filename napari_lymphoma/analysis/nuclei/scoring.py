"""What is the user's to decide: the stain, what is positive or large, and her corrections."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

import numpy as np
from pydantic import Field

from napari_lymphoma.analysis.nuclei.blocks import Blocks, Place
from napari_lymphoma.base.schema import Record
from napari_lymphoma.features.nuclei.measures import LARGE_UM2, NUCLEUS, RADIUS_UNIT, outlines_um
from napari_lymphoma.features.nuclei.stains import HE
from napari_lymphoma.slides.scale import Scale

Stain = Literal["he", "dab"]
THRESHOLD, HIGHEST_THRESHOLD = 0.15, 1.5
DAB_STEPS = 100
"""To one unit of density. A nucleus's DAB and the threshold are whole numbers of steps."""
ADDED_RADIUS_UM = 2.5


class Correction(Record):
    """It is kept as a place, so that it outlives a new search at another pixel size."""

    action: Literal["add", "remove", "positive", "negative"]
    x: float
    y: float
    dab: float = 0
    """Measured where a nucleus is added, so that it follows the threshold as the others do."""


class Scoring(Record):
    stain: Stain | None = None
    """None leaves it to the slide's colours."""
    threshold: float = Field(THRESHOLD, ge=0, le=HIGHEST_THRESHOLD)
    large_um2: float = Field(LARGE_UM2, ge=5, le=400)
    corrections: tuple[Correction, ...] = ()


def dab_steps(density: np.ndarray | float) -> np.ndarray:
    return np.asarray(np.rint(np.multiply(density, DAB_STEPS)), int)


def by_block(corrections: Iterable[Correction], blocks: Blocks) -> dict[Place, list[Correction]]:
    grouped = defaultdict(list)
    for correction in corrections:
        grouped[blocks.place_at(correction.x, correction.y)].append(correction)
    return dict(grouped)


def row_at(nuclei: np.ndarray, x: float, y: float, scale: Scale, slack: float = 1) -> int | None:
    """The nucleus that a point is deepest in, were each outline `slack` times as wide."""
    offsets = np.c_[x - nuclei["x"], y - nuclei["y"]] * (scale.x, scale.y)
    near = np.flatnonzero(abs(offsets).max(1) < 255 * RADIUS_UNIT)
    reach = outlines_um(nuclei[near]).reach(np.arange(len(near)), offsets[near])
    return int(near[reach.argmin()]) if (reach < slack).any() else None


def _added(correction: Correction) -> np.ndarray:
    """It is counted, but has no outline of its own to measure."""
    nucleus = np.zeros(1, NUCLEUS)
    for measure in ("area_um2", "elongation", "irregularity", "darkness", "texture"):
        nucleus[measure] = np.nan
    nucleus["x"], nucleus["y"], nucleus["dab"] = correction.x, correction.y, correction.dab
    nucleus["radii"], nucleus["is_added"] = ADDED_RADIUS_UM / RADIUS_UNIT, True
    return nucleus


def scored(
    found: np.ndarray, stain: str, threshold: float, corrections: Iterable[Correction], scale: Scale
) -> np.ndarray:
    """One block's nuclei, as she would have them. On H&E, any other colour is blood, pigment or ink."""
    nuclei = found[found["is_haematoxylin"]] if stain == HE else found.copy()
    for correction in corrections:
        row = row_at(nuclei, correction.x, correction.y, scale)
        if row is None:
            nuclei = np.r_[nuclei, _added(correction)] if correction.action == "add" else nuclei
        elif correction.action == "remove":
            nuclei = np.delete(nuclei, row)
        elif correction.action != "add":
            nuclei["is_flipped"][row], nuclei["is_positive"][row] = True, correction.action == "positive"
    is_above = dab_steps(nuclei["dab"]) >= dab_steps(threshold)
    nuclei["is_positive"] = np.where(nuclei["is_flipped"], nuclei["is_positive"], is_above) & (stain != HE)
    return nuclei
