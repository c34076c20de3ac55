"""A slide's answer from an even sample of its tiles, and how far the whole slide's could lie from it."""

from typing import NamedTuple

import numpy as np

from napari_lymphoma.models.calibration import EXCLUDED, UNCERTAIN, UNFAMILIAR, Calibration
from napari_lymphoma.models.pooling import DISAGREEING, Pool, tile_shares
from napari_lymphoma.models.verdict import MIXING_REGIONS, SlideTiles, Verdict, judge_case, pool_slide

TOLERANCE = 0.03
"""A sample is settled once the whole slide's probabilities lie this near to its own."""
# In standard errors. Stopping takes more than the 95% that is shown, since it is tried many times.
SHOWN, TO_STOP = 1.96, 2.8
TO_TAKE_SIDES = 4.0
"""On whether most of the tissue is unfamiliar, where a mistake changes the whole answer."""
FEWEST_TO_STOP, FEWEST_VOTING = 320, 64
NUDGE = 1e-4


class Sampled(NamedTuple):
    """What an answer rests on, where that is not all of the tissue. Limits are at 95%."""

    tiles: int
    out_of: int
    unfamiliar: tuple[float, float] = (0, 1)
    """Limits of the share that decides whether the slide is unfamiliar, which it is above a half."""
    intervals: np.ndarray | None = None
    """Class x 2: limits of the probabilities that all of the tiles would give."""
    is_settled: bool = False
    is_withheld: bool = False
    """The whole slide might be named, but a sample is not enough for that."""

    @property
    def share(self) -> float:
        return self.tiles / self.out_of


def _standard_errors(terms: np.ndarray, seen: float) -> np.ndarray:
    """Of the sum of some terms, one from each stretch of a path through the tissue.

    Differences between neighbours on the path leave out the variation from region to region, which an
    even sample does not suffer from (Wolter 2007, the successive-difference estimator).
    """
    count = len(terms)
    return np.asarray(np.sqrt((1 - seen) * count / (count - 1) * (np.diff(terms, axis=0) ** 2).sum(0) / 2))


def _mean_and_error(values: np.ndarray, shares: np.ndarray, seen: float) -> tuple[float, float]:
    """Of a share of the tissue. One more tile is imagined that differs, since the sample may have none."""
    mean = float(shares @ values)
    return mean, float(np.hypot(_standard_errors(shares * (values - mean), seen), shares.max()))


def _slopes(calibration: Calibration, pool: Pool) -> np.ndarray:
    """How each of the slide's probabilities (columns) moves with each of the pool's means (rows)."""
    nudged = [
        pool.model_copy(update={"means": tuple(m)}) for m in pool.means + NUDGE * np.eye(len(pool.means))
    ]
    before, *after = (calibration.probabilities(each, calibration.slide) for each in (pool, *nudged))
    return np.asarray((np.array(after) - before) / NUDGE)


def _probability_errors(
    calibration: Calibration, pool: Pool, tiles: SlideTiles, shares: np.ndarray, seen: float
) -> np.ndarray:
    slopes = _slopes(calibration, pool)
    values = tiles.probabilities if tiles.logits is None else tiles.logits
    pulls = (values - pool.means) @ slopes
    # As for a share, one more tile is imagined: the one that would pull the hardest.
    extremes = (np.eye(len(slopes)) - pool.means) @ slopes if tiles.logits is None else pulls[shares > 0]
    imagined = abs(extremes).max(0) / (np.count_nonzero(shares) + 1)
    return np.asarray(np.hypot(_standard_errors(shares[:, None] * pulls, seen), imagined))


def judge_sample(
    calibration: Calibration, tiles: SlideTiles, out_of: int, in_regions: float
) -> tuple[Verdict, Sampled]:
    """`tiles` are in the order of their path, and the slide has `out_of` in all.

    `in_regions` is as in `Pool`, as far as the sample shows. A class is named only if the whole slide
    would be given that name, wherever in the intervals it lay.
    """
    seen = len(tiles.calls) / out_of
    is_voting = ~tiles.is_fat & (tiles.calls >= UNCERTAIN)
    is_unfamiliar = ~tiles.is_fat & (tiles.calls == UNFAMILIAR)
    if not (is_voting | is_unfamiliar).any():
        return Verdict(EXCLUDED), Sampled(len(tiles.calls), out_of)
    counting = tiles.areas * (is_voting | is_unfamiliar)
    unfamiliar, doubt = _mean_and_error(is_unfamiliar, counting / counting.sum(), seen)
    is_enough = len(is_voting) >= FEWEST_TO_STOP and np.count_nonzero(counting) >= FEWEST_VOTING
    is_settled = bool(is_enough and abs(unfamiliar - 0.5) > TO_TAKE_SIDES * doubt)
    limits = max(unfamiliar - SHOWN * doubt, 0), min(unfamiliar + SHOWN * doubt, 1)
    sampled = Sampled(len(tiles.calls), out_of, limits, is_settled=is_settled)
    found = pool_slide(tiles._replace(areas=tiles.areas / seen, positions=None))
    if isinstance(found, int):
        return Verdict(found), sampled

    pool = found[0].model_copy(update={"in_regions": in_regions})
    verdict, voting, shares = judge_case(calibration, [pool]), tiles.take(is_voting), np.zeros(len(is_voting))
    assert verdict.probabilities is not None
    shares[is_voting] = tile_shares(voting.areas, voting.attention)
    errors = _probability_errors(calibration, pool, tiles, shares, seen)
    intervals = (verdict.probabilities[:, None] + np.outer(errors, (-SHOWN, SHOWN))).clip(0, 1)
    is_withheld = False
    if verdict.call >= 0:
        disagrees = np.delete(tiles.probabilities, verdict.call, axis=1).max(1) >= DISAGREEING
        disagreeing, doubt = _mean_and_error(disagrees, shares, seen)
        # A sample cannot tell scattered mistakes from the small regions that make a slide mixed.
        could_be_mixed = disagreeing + SHOWN * doubt >= MIXING_REGIONS
        is_sure = intervals[verdict.call, 0] >= calibration.slide.thresholds[verdict.call]
        is_withheld = bool(could_be_mixed or not is_sure or tiles.attention is not None)
    # Attention can rest on one small focus, so no sample settles it.
    is_settled &= tiles.attention is None and bool(TO_STOP * errors.max() <= TOLERANCE)
    verdict = verdict._replace(call=UNCERTAIN) if is_withheld else verdict
    return verdict, sampled._replace(intervals=intervals, is_settled=is_settled, is_withheld=is_withheld)
