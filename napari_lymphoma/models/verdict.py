"""The one rule that turns tiles into the answer for a slide or a case, wherever one is given."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from napari_lymphoma.models.calibration import (
    EXCLUDED,
    UNCERTAIN,
    UNFAMILIAR,
    Calibration,
    Level,
    rows_by_unit,
)
from napari_lymphoma.models.disagreement import coherent_regions
from napari_lymphoma.models.naming import Evidence
from napari_lymphoma.models.pooling import DISAGREEING, Pool, tile_shares

# A slide is mixed once this share of it disagrees, or this smaller share lies in regions that do.
MIXED_SHARE, MIXING_REGIONS = 0.25, 0.05


class SlideTiles(NamedTuple):
    """A row for each tile of one slide."""

    probabilities: np.ndarray
    calls: np.ndarray
    is_fat: np.ndarray
    is_inherited: np.ndarray
    """Familiar from an earlier round of training only."""
    areas: np.ndarray
    """A whole tile's is 1."""
    positions: np.ndarray | None = None
    """(row, column) on the grid. None for the cells of a smear, or a draw of tiles: they form no regions."""
    logits: np.ndarray | None = None
    attention: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "SlideTiles":
        return SlideTiles._make(None if column is None else column[rows] for column in self)

    def pooled(self) -> Pool:
        return Pool.of(self.probabilities, self.areas, self.logits, self.attention)


class TileRegion(NamedTuple):
    """Touching tiles that lean to another class than their slide does."""

    label: int
    rows: np.ndarray


class Verdict(NamedTuple):
    """The answer for a slide or a case."""

    call: int
    probabilities: np.ndarray | None = None
    """None if the model has nothing to say."""
    is_mixed: bool = False
    evidence: Evidence | None = None
    pool: Pool | None = None
    regions: tuple[TileRegion, ...] = ()
    nameable: tuple[int, ...] = ()
    """The classes that could have been named here."""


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


def _judge(calibration: Calibration, level: Level, evidence: Evidence | None, pool: Pool) -> Verdict:
    """A class is named only where that has been earned."""
    probabilities = calibration.probabilities(pool, level)
    disagreeing = np.delete(pool.sure, probabilities.argmax()).sum()
    is_mixed = bool(disagreeing >= MIXED_SHARE - 1e-9 or pool.in_regions >= MIXING_REGIONS - 1e-9)
    if pool.inherited > 0.5:  # The thresholds and the evidence were found on the newest cases alone.
        return Verdict(UNCERTAIN, probabilities, is_mixed, None, pool)
    call = UNCERTAIN if is_mixed else int(level.calls(probabilities))
    return Verdict(call, probabilities, is_mixed, evidence, pool, nameable=tuple(level.thresholds))


def pool_slide(tiles: SlideTiles) -> tuple[Pool, tuple[TileRegion, ...]] | int:
    """Of the familiar tiles other than fat, with its regions; or the call that says why there is none."""
    is_voting = ~tiles.is_fat & (tiles.calls >= UNCERTAIN)
    if tiles.areas[~tiles.is_fat & (tiles.calls == UNFAMILIAR)].sum() > tiles.areas[is_voting].sum():
        return UNFAMILIAR
    if not is_voting.any():
        return EXCLUDED
    voting = tiles.take(is_voting)
    pool, shares = voting.pooled(), np.zeros(len(is_voting))
    shares[is_voting] = tile_shares(voting.areas, voting.attention)
    regions = _disagreeing_regions(tiles, is_voting, int(pool.logits.argmax()))
    in_regions = float(sum(shares[region.rows].sum() for region in regions))
    return pool.model_copy(
        update={"in_regions": in_regions, "inherited": float(voting.is_inherited.mean())}
    ), regions


def judge_slide(calibration: Calibration, tiles: SlideTiles) -> Verdict:
    found = pool_slide(tiles)
    if isinstance(found, int):
        return Verdict(found)
    pool, regions = found
    return judge_case(calibration, [pool])._replace(regions=regions)


def judge_case(calibration: Calibration, pools: Sequence[Pool]) -> Verdict:
    """From the pools of its slides that have one. A single slide gets the answer that it has alone."""
    if len(pools) == 1 or calibration.case is None:
        return _judge(calibration, calibration.slide, calibration.evidence, Pool.joined(pools))
    return _judge(calibration, calibration.case, calibration.case_evidence, Pool.joined(pools))
