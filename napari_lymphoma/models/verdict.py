"""The one rule that turns a slide's tiles into its answer, in an analysis and in an evaluation."""

from typing import NamedTuple

import numpy as np

from napari_lymphoma.models.calibration import DISAGREEING, UNCERTAIN, Calibration, Verdict, rows_by_unit
from napari_lymphoma.models.disagreement import coherent_regions

# Regions that disagree make a slide mixed once they are this share of the area that was judged.
MIXING_REGIONS = 0.05


class SlideTiles(NamedTuple):
    """A row for each tile of one slide."""

    probabilities: np.ndarray
    calls: np.ndarray
    is_fat: np.ndarray
    is_inherited: np.ndarray
    """Familiar from an earlier round of training only."""
    areas: np.ndarray
    """A whole tile's is 1."""
    positions: np.ndarray | None
    """(row, column) on the grid. None for the cells of a smear, which form no regions."""


class TileRegion(NamedTuple):
    """Touching tiles that lean to another class than their slide does."""

    label: int
    rows: np.ndarray


class SlideAnswer(NamedTuple):
    verdict: Verdict
    regions: tuple[TileRegion, ...] = ()
    has_evidence: bool = True
    """False if the tissue is unlike the newest cases, on which the thresholds and evidence were found."""


def _disagreeing_regions(tiles: SlideTiles, is_voting: np.ndarray, leading: int) -> tuple[TileRegion, ...]:
    if tiles.positions is None:
        return ()
    places = tuple(tiles.positions.T)
    regions = []
    for label in range(tiles.probabilities.shape[1]):
        if label == leading:
            continue
        disagrees = np.zeros(tiles.positions.max(0) + 1, bool)
        disagrees[places] = is_voting & (tiles.probabilities[:, label] >= DISAGREEING)
        region_of_tile = coherent_regions(disagrees, int(is_voting.sum()))[places]
        inside = np.flatnonzero(region_of_tile)
        regions += [TileRegion(label, inside[own]) for own in rows_by_unit(region_of_tile[inside])]
    return tuple(regions)


def judge_slide(calibration: Calibration, tiles: SlideTiles) -> SlideAnswer:
    """Pool the tiles other than fat, then take back a class's name where it has not been earned."""
    is_tissue = ~tiles.is_fat
    verdict = calibration.pool(tiles.probabilities[is_tissue], tiles.calls[is_tissue], tiles.areas[is_tissue])
    if verdict.probabilities is None:
        return SlideAnswer(verdict)

    is_voting = is_tissue & (tiles.calls >= UNCERTAIN)
    regions = _disagreeing_regions(tiles, is_voting, int(verdict.probabilities.argmax()))
    area_of_regions = sum(tiles.areas[region.rows].sum() for region in regions)
    if area_of_regions >= MIXING_REGIONS * tiles.areas[is_voting].sum():
        verdict = verdict._replace(call=UNCERTAIN, is_mixed=True)

    if tiles.is_inherited[is_voting].mean() > 0.5:
        return SlideAnswer(verdict._replace(call=UNCERTAIN), regions, has_evidence=False)
    return SlideAnswer(verdict, regions)
