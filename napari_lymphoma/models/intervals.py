"""Confidence intervals that count cases, since the tiles and images of one patient err together."""

import numpy as np

TAIL = 0.025
DRAWS = 4000


def lower_bound(right: float, wrong: float, risk: float) -> float:
    """Clopper and Pearson's exact bound on a share: the truth is below it with chance `risk` at most."""
    from scipy.special import betaincinv

    return float(betaincinv(right, wrong + 1, risk)) if right > 0 else 0.0


def exact_interval(right: float, wrong: float) -> tuple[float, float]:
    """The exact 95% interval of a share of independent cases."""
    return lower_bound(right, wrong, TAIL), 1 - lower_bound(wrong, right, TAIL)


def case_weights(count: int, draws: int) -> np.ndarray:
    """Draw x case: random weights for `count` cases, and in the last column for one imagined case.

    Resampling alone finds no doubt in a sample that happens to be all right. So a lower limit is
    found with one more case that is wholly wrong, and an upper limit with one that is wholly right.
    For cases that are simply right or wrong, that gives the exact interval.
    """
    return np.random.default_rng(0).exponential(size=(draws, count + 1))


def imagined_size(sizes: np.ndarray) -> float:
    """The rows of the imagined case: as many as the case of a typical row has."""
    return float((sizes**2).sum() / sizes.sum())


def share_interval(hits: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """The 95% interval of the share of rows that are hits, where rows come in groups (cases)."""
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if sizes.max() == 1:
        return exact_interval(int(hits.sum()), int((~hits).sum()))
    weights, extra = case_weights(len(sizes), DRAWS), imagined_size(sizes)
    right, total = np.bincount(groups, hits), weights @ np.append(sizes, extra)
    low = np.quantile(weights @ np.append(right, 0) / total, TAIL)
    high = np.quantile(weights @ np.append(right, extra) / total, 1 - TAIL)
    return float(low), float(high)


def chance_accuracy(confusion: np.ndarray) -> float:
    """The better of two blind tactics: dealing the same answers out at random, or any class equally often."""
    dealt = confusion.sum(0) @ confusion.sum(1) / confusion.sum() ** 2
    return float(max(dealt, 1 / np.count_nonzero(confusion.sum(1))))
