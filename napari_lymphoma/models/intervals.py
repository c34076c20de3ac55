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


def _worth_across_sites(right: np.ndarray, total: np.ndarray, risk: float) -> float:
    """What one case is worth, from 0 to 1, as evidence about a new site (Korn and Graubard 1998).

    The arrays count each site's cases. Sites that differ, or that are few, make their cases worth less.
    """
    from scipy.special import stdtrit

    right, total = right[total > 0], total[total > 0]
    sites, cases = len(total), total.sum()
    if sites < 2:
        return 0.0
    share = right.sum() / cases
    variance = sites / (sites - 1) * ((right - share * total) ** 2).sum() / cases**2
    independent = share * (1 - share) / cases
    few_sites = (stdtrit(max(cases, sites) - 1, risk) / stdtrit(sites - 1, risk)) ** 2
    return float(few_sites * (min(1, independent / variance) if variance > 1e-12 else 1))


def case_worth(right: np.ndarray, total: np.ndarray, sites: np.ndarray | None, risk: float) -> float:
    """Less than 1 if whole `sites` were held out, since the cases of one err together."""
    if sites is None:
        return 1.0
    _, sites = np.unique(sites, return_inverse=True)
    return _worth_across_sites(np.bincount(sites, right), np.bincount(sites, total), risk)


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


def balanced_interval(
    hits: np.ndarray, labels: np.ndarray, sites: np.ndarray | None = None
) -> tuple[float, tuple[float, float]]:
    """The mean of the classes' accuracies over cases, and its 95% interval.

    The imagined case is of the rarest class, where one more matters most.
    Give each case's site, if whole `sites` were held out.
    """
    worth = case_worth(hits, np.ones(len(hits)), sites, TAIL)
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    right, imagined = np.bincount(labels, hits), np.arange(len(sizes)) == sizes.argmin()
    rng, limits = np.random.default_rng(0), []
    for is_right, tail in ((False, TAIL), (True, 1 - TAIL)):
        counts = worth * right + imagined * is_right, worth * (sizes - right) + imagined * (not is_right)
        for_it, against = rng.gamma(np.array(counts)[:, None], size=(2, DRAWS, len(sizes)))
        total = for_it + against  # 0 if a class's cases are worth nothing: it could then be anything.
        shares = np.divide(for_it, total, out=np.full(total.shape, float(is_right)), where=total > 0)
        limits.append(float(np.quantile(shares.mean(1), tail)))
    return float((right / sizes).mean()), (limits[0], limits[1])


def chance_accuracy(confusion: np.ndarray) -> float:
    """The better of two blind tactics: dealing the same answers out at random, or any class equally often."""
    dealt = confusion.sum(0) @ confusion.sum(1) / confusion.sum() ** 2
    return float(max(dealt, 1 / np.count_nonzero(confusion.sum(1))))
