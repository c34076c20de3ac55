"""Coverage by simulation: a 95% interval must hold the truth in about 95% of samples, or more."""

import numpy as np
import pytest
from scipy.stats import binom, norm

from napari_lymphoma.models.intervals import DRAWS, TAIL, balanced_interval, exact_interval, share_interval


def most_misses(samples, rate=0.05):
    """A method that truly misses at this rate exceeds this count once in a hundred runs."""
    return binom.ppf(0.99, samples, rate)


def test_the_exact_interval():
    assert np.round(exact_interval(12, 3), 3).tolist() == [0.519, 0.957]
    assert exact_interval(10, 0) == pytest.approx((0.025**0.1, 1))
    assert exact_interval(0, 0) == (0, 1)


@pytest.mark.parametrize("cases", [6, 30])
@pytest.mark.parametrize(
    ("truth", "alike"), [(0.5, 2), (0.9, 0.3), (0.97, 0.3), (0.97, 5), (0.995, 1), (0.9, 200)]
)
def test_a_share_of_tiles_is_covered_near_100_percent_too(cases, truth, alike):
    """With a low `alike`, most patients are wholly right and a few wholly wrong."""
    rng, misses = np.random.default_rng(0), 0
    for _ in range(150):
        groups = np.arange(cases).repeat(rng.integers(1, 30, cases))
        own = rng.beta(alike * truth, alike * (1 - truth), cases)
        low, high = share_interval(rng.random(len(groups)) < own[groups], groups)
        misses += not low <= truth <= high
    assert misses <= most_misses(150)


def test_an_interval_narrows_with_cases_and_not_with_tiles():
    def width(cases, tiles):
        groups = np.arange(cases).repeat(tiles)
        return np.ptp(share_interval(groups % 2 == 0, groups))

    # Each limit is a quantile of random draws. This is the standard error that they give the width.
    z = norm.ppf(1 - TAIL)
    limit_error = np.sqrt(TAIL * (1 - TAIL) / DRAWS) / norm.pdf(z)
    relative_error = np.sqrt(2) * limit_error / (2 * z)
    assert width(20, 500) == pytest.approx(np.ptp(exact_interval(10, 10)), rel=3 * relative_error)
    assert width(400, 2) == pytest.approx(np.ptp(exact_interval(200, 200)), rel=3 * relative_error)


def test_a_balanced_interval_is_wider_when_sites_err_together():
    cases = np.arange(200)
    hits, labels = cases >= 40, cases % 2
    alone, by_site = (balanced_interval(hits, labels, sites) for sites in (None, cases // 40))
    assert alone[0] == by_site[0] == 0.8
    # Four sites of five were right, which does not rule out a half.
    assert by_site[1][0] < 0.5 < alone[1][0]
