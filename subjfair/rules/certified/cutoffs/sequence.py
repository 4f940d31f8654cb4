"""The theorem for any cut-offs: exact tests, in an order fixed beforehand, until one fails.

If any rule that passes breaks a promise, so does the first in the order that breaks one, and it
passed. That rule does not depend on the cases that test it, so it passes with the tests' own risk.
It breaks some limit, so each limit may be tested at the whole of that risk.
"""

import numpy as np
from scipy.special import bdtr, ndtri

from subjfair.base.types import BoolArray, FloatArray
from subjfair.promises.intervals import exact_limits
from subjfair.rules.certified.limits import Limits

# The part of the risk that each of four far tails gets: two of a rate, and one of each score.
_FAR = 0.002
_STEPS = 1, 16  # in a standard error. The first settles the plain cases quickly.


def passes_exactly(hits: FloatArray, sizes: FloatArray, limits: Limits, alpha: float) -> bool:
    """Test that binomial rates keep all of the limits, from ``hits[rate]`` in ``sizes[rate]``."""
    alone = limits.high == limits.low
    least, most = exact_limits(hits, sizes - hits, alpha)
    worst = limits.up * most[limits.high] - limits.down * least[limits.low]
    if (worst > limits.most)[alone].any():
        return False
    unsettled = ~alone
    for steps in _STEPS:
        own = Limits(*(each[unsettled] for each in limits))
        unsettled[unsettled] = ~_pairs_pass(hits, sizes, own, alpha, steps)
    return not unsettled.any()


def _pairs_pass(
    hits: FloatArray, sizes: FloatArray, limits: Limits, alpha: float, steps: int
) -> BoolArray:
    """Reject every pair of rates that breaks a limit, by Stouffer's sum of two exact tests.

    The higher rate's wide exact interval is cut into steps, in each of which both scores are taken
    at their lowest. The steps and their weights lie on a lattice that the hits do not move.
    """
    k = hits[limits.high, None]
    n = sizes[limits.high, None].astype(int)
    low_k = hits[limits.low, None]
    low_n = sizes[limits.low, None].astype(int)
    up = limits.up[:, None]
    down = limits.down[:, None]
    most = limits.most[:, None]
    error = 0.5 / np.sqrt(n + 1)  # of the arcsine of a rate's root, whatever the rate
    first, last = np.arcsin(np.sqrt(exact_limits(k, n - k, _FAR * alpha))) / error * steps
    lattice = np.floor(first) + np.arange((last - first).max(initial=0) + 2)

    def rate(at: FloatArray) -> FloatArray:
        return np.asarray(np.sin((at * error).clip(0, np.pi / 2)) ** 2)

    def broken_below(high: FloatArray) -> FloatArray:
        return np.asarray(((up * high - most) / down).clip(0, 1))

    low = broken_below(rate((lattice + 1) / steps))
    # The probabilities of so few hits at the higher rate, and of so few misses at the lower one.
    tails = bdtr(k, n, rate(lattice / steps)), bdtr(low_n - low_k, low_n, 1 - low)
    scores = [(-ndtri(tail)).clip(ndtri(_FAR * alpha), 40) for tail in tails]
    usual = rate(lattice // steps + 0.5)
    weights = [
        factor * np.sqrt((p * (1 - p) + 1 / (size + 1)) / (size + 1))
        for factor, p, size in ((up, usual, n), (down, broken_below(usual), low_n))
    ]
    combined = (weights[0] * scores[0] + weights[1] * scores[1]) / np.hypot(*weights)
    rejected = combined >= -ndtri(alpha * (1 - 4 * _FAR))
    return np.asarray((rejected | (low == 0) | (lattice > last)).all(axis=1))
