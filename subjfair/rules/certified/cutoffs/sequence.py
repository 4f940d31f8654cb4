"""The theorem for any cut-offs: exact tests, in an order fixed beforehand, until one fails.

If any rule that passes breaks a promise, so does the first in the order that breaks one, and it
passed. That rule does not depend on the cases that test it, so it passes with the tests' own risk.
It breaks some limit, so each limit may be tested at the whole of that risk.
"""

import numpy as np
from scipy.special import bdtr, ndtr, ndtri

from subjfair.base.types import BoolArray, FloatArray
from subjfair.promises.bounds import exact_limits
from subjfair.rules.certified.limits import Limits

_LEAST_SCORE = -4.0  # Raising two scores to this adds twice its tail to the risk.
_GRIDS = np.linspace(-9, 9, 10), np.linspace(-9, 9, 226)  # The first settles the plain cases.


def passes_exactly(hits: FloatArray, sizes: FloatArray, limits: Limits, risk: float) -> bool:
    """Test that binomial rates keep all of the limits, from ``hits[rate]`` in ``sizes[rate]``."""
    alone = limits.high == limits.low
    least, most = exact_limits(hits, sizes - hits, risk)
    worst = limits.up * most[limits.high] - limits.down * least[limits.low]
    if (worst > limits.most)[alone].any():
        return False
    unsettled = ~alone
    for grid in _GRIDS:
        own = Limits(*(each[unsettled] for each in limits))
        unsettled[unsettled] = ~_pairs_pass(hits, sizes, own, risk, grid)
    return not unsettled.any()


def _pairs_pass(
    hits: FloatArray, sizes: FloatArray, limits: Limits, risk: float, grid: FloatArray
) -> BoolArray:
    """Reject every pair of rates that breaks a limit, by Stouffer's sum of two exact tests.

    The higher rate's range is cut into steps. In each, both scores are taken at their lowest.
    """
    k, n, low_k, low_n = (
        each[at, None] for at in (limits.high, limits.low) for each in (hits, sizes)
    )
    up, down, most = limits.up[:, None], limits.down[:, None], limits.most[:, None]
    angles = np.arcsin(np.sqrt((k + 0.5) / (n + 1))) + grid / (2 * np.sqrt(n + 1))
    edges = np.pad(
        np.sin(angles.clip(0, np.pi / 2)) ** 2, [(0, 0), (1, 1)], constant_values=[(0, 0), (0, 1)]
    )
    broken_below = (up * edges[:, 1:] - most) / down
    # The chances of so few hits at the higher rate, and of so few misses at the lower one.
    tails = (
        bdtr(k, n.astype(int), edges[:, :-1]),
        bdtr(low_n - low_k, low_n.astype(int), 1 - broken_below.clip(0, 1)),
    )
    scores = [(-ndtri(tail)).clip(_LEAST_SCORE, 40) for tail in tails]
    weights = up / np.sqrt(n + 1), down / np.sqrt(low_n + 1)
    combined = (weights[0] * scores[0] + weights[1] * scores[1]) / np.hypot(*weights)
    needed = -ndtri(risk - 2 * ndtr(_LEAST_SCORE))
    return np.asarray(((combined >= needed) | (broken_below <= 0)).all(axis=1))
