"""The verdict "within": a bound on the latest batches, taken together.

Each period that is ever looked at has its own part of the risk, so the bounds all hold at once.
If a period breaks the promise, some one pair of groups does, and that pair's bound must fail for
it to be cleared. So the risk is not divided among pairs.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from subjfair.auditing.monitoring.bets import allowance
from subjfair.base.types import BoolArray, FloatArray
from subjfair.promises.bounds import Doubt, exact_limits, least_distance, most_distance
from subjfair.promises.promise import Parity

_ANGLES = np.linspace(0, np.pi / 2, 5)

# These only withhold a "within", so they spend none of its risk.
_SUSPICION = 0.2  # shared by the pairs
_ENOUGH = 0.01


class Period(NamedTuple):
    """The latest `length` batches, and the most that the distance between groups is in them."""

    length: int
    bound: float
    cleared: bool
    worsened: bool = False  # A longer period keeps the promise, but this one seems not to.


def bound_period(
    hits: FloatArray, misses: FloatArray, promise: Parity, risk: float, varied: BoolArray
) -> Period:
    """Return the shortest period that keeps the promise, or else the one that comes nearest.

    The counts are ``[batch, rate, group]``. `varied` says whether the decisions differ among the
    latest 1, 2, 3, … batches, since any rows look fair once the refused are dropped.
    """
    n = len(hits)
    lengths = np.append(2 ** np.arange((n - 1).bit_length()), n)
    hits, misses = (counts[::-1].cumsum(axis=0)[lengths - 1] for counts in (hits, misses))
    parts = np.where(lengths == n, 1, 1 / max(len(lengths) - 1, 1)) / min(n, 2)
    bounds = most_apart(hits, misses, promise, risk * allowance(n) * parts[:, None, None])
    usable = varied[lengths - 1] & (hits + misses > 0).all(axis=(1, 2))
    bounds[~usable] = 1
    if (kept := usable & (bounds <= promise.limit)).any():
        at = int(kept.argmax())
        if not at or not (broken := _looks_broken(hits[:at], misses[:at], promise)).any():
            return Period(int(lengths[at]), float(bounds[at]), True)
        at = np.flatnonzero(broken)[-1]
        return Period(int(lengths[at]), float(bounds[at]), False, worsened=True)
    at = np.flatnonzero(bounds == bounds.min())[-1]
    return Period(int(lengths[at]), float(bounds[at]), False)


def most_apart(hits: FloatArray, misses: FloatArray, promise: Parity, risk: Any) -> FloatArray:
    """Bound the widest distance in each ``hits[period, rate, group]`` from above.

    The risk's normal score is shared between a pair's exact limits in each of several ways, and the
    worst is taken. Squaring and adding the limits, as an audit does, fails at risks this small.
    """
    radius = ndtri(risk) / np.cos(_ANGLES[1] / 2)  # The polygon then holds the whole circle.
    least, most = exact_limits(hits, misses, ndtr(np.cos(_ANGLES)[:, None, None, None] * radius))
    others = ~np.eye(hits.shape[-1], dtype=bool)
    bounds = [
        promise.distance(high[..., None], low[..., None, :])[..., others].max(axis=(1, 2))
        for high, low in zip(most, least[::-1], strict=True)
    ]
    return np.asarray(np.max(bounds, axis=0).clip(0, 1))


def _looks_broken(hits: FloatArray, misses: FloatArray, promise: Parity) -> BoolArray:
    """Say whether each of these periods seems past the limit, which a longer one could hide."""
    _, n_rates, n_groups = hits.shape
    risk = _SUSPICION / (n_rates * n_groups * (n_groups - 1))
    suspect = least_distance(promise, *_pairs(hits, misses, risk)) > promise.limit
    # With cases enough to clear equal rates, it need only be observed past the limit.
    high, low = _pairs(hits, misses, _ENOUGH)
    enough = most_distance(promise, high, low._replace(rate=high.rate)) <= promise.limit
    observed = promise.distance(high.rate, low.rate) > promise.limit
    return np.asarray((suspect | (enough & observed)).any(axis=(1, 2, 3)))


def _pairs(hits: FloatArray, misses: FloatArray, risk: Any) -> tuple[Doubt, Doubt]:
    """Return the groups' exact limits along each of two last axes."""
    doubt = Doubt.exact(hits, misses, risk)
    return Doubt(*(x[..., None] for x in doubt)), Doubt(*(x[..., None, :] for x in doubt))
