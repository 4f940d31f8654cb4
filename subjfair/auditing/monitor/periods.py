"""The verdict "within": a bound on the latest batches, taken together.

Each period that is ever looked at has its own part of alpha, so the bounds all hold at once.
If a period breaks the promise, some one pair of groups does, and that pair's bound must fail for
it to be cleared. So alpha is not divided among pairs.

Pooling can hide a gap that every batch has, if the rates and the groups' shares both drift
(Simpson's paradox). So a period must also keep the promise with each pair compared batch by batch.
Both bounds must hold, so they need not share alpha either.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from subjfair.auditing.monitor.bets import allowance
from subjfair.base.types import BoolArray, FloatArray, IntArray
from subjfair.promises.intervals import Interval, exact_limits, least_distance, most_distance
from subjfair.promises.promise import Parity

_ANGLES = np.linspace(0, np.pi / 2, 5)
_TINY = 1e-100
_ROUNDING = 1e-12

# These only withhold a "within", so they spend none of its alpha.
SUSPICION = 0.2  # shared by the pairs
ENOUGH = 0.01


class Period(NamedTuple):
    """The latest `length` batches, and the most that the distance between groups is in them."""

    length: int
    bound: float
    cleared: bool
    worsened: bool = False  # A longer period keeps the promise, but this one seems not to.
    #: A rate and two groups that keep the promise when pooled, but not surely batch by batch.
    pair: tuple[int, ...] | None = None


def bound_period(
    hits: FloatArray,
    misses: FloatArray,
    promise: Parity,
    alpha: float,
    varied: BoolArray,
    effects: Any = 1.0,
    returns: Any = 0.0,
) -> Period:
    """Return the shortest period that keeps the promise, or else the one that comes nearest.

    The counts are ``[batch, rate, group]``, and `effects` say how many of them are one draw.
    `returns` are the mean number of earlier batches that a batch's people were in.
    `varied` says whether the decisions differ among the latest 1, 2, 3, … batches, since any rows
    look fair once the refused are dropped.
    """
    lengths, alphas = list_periods(len(hits), alpha)
    pooled = _pool(hits, misses, effects, returns, lengths)
    bounds = most_apart(*pooled, promise, alphas[:, None, None])
    usable = varied[lengths - 1] & (np.add(*pooled) > 0).all(axis=(1, 2))
    bounds[~usable] = 1
    blocked = []
    for at in np.flatnonzero(usable & (bounds <= promise.limit)):
        if at and (broken := _looks_broken(pooled[0][:at], pooled[1][:at], promise)).any():
            at = np.flatnonzero(broken)[-1]
            return Period(int(lengths[at]), float(bounds[at]), False, worsened=True)
        overlap = overlap_effect((hits + misses) * effects, returns, lengths[[at]])
        k, m = ((counts / effects / overlap)[-lengths[at] :] for counts in (hits, misses))
        bound, pair = _batch_by_batch(k, m, promise, alphas[at])
        bounds[at] = max(bounds[at], bound)
        if promise.bound(np.nan, 0, bound).verdict(promise.allowed) == "within":
            return Period(int(lengths[at]), float(bounds[at]), True)
        blocked.append(Period(int(lengths[at]), bound, False, pair=pair))
    if blocked:
        return min(blocked, key=lambda period: period.bound)
    at = np.flatnonzero(bounds == bounds.min())[-1]
    return Period(int(lengths[at]), float(bounds[at]), False)


def surely_broken(
    hits: FloatArray, misses: FloatArray, promise: Parity, alpha: float, effects: Any, returns: Any
) -> bool:
    """Say whether the rows of some period, taken together, are past the limit."""
    _, n_rates, n_groups = hits.shape
    lengths, alphas = list_periods(len(hits), alpha)
    limited = promise.pairs(n_groups)
    each = alphas[:, None, None] / (n_rates * limited.sum())
    pairs = _pairs(*_pool(hits, misses, effects, returns, lengths), each)
    return bool((least_distance(promise, *pairs)[..., limited] > promise.limit).any())


def most_apart(hits: FloatArray, misses: FloatArray, promise: Parity, alpha: Any) -> FloatArray:
    """Bound the widest distance in each ``hits[period, rate, group]`` from above.

    Alpha's normal score is shared between a pair's exact limits in each of several ways, and the
    worst is taken. Squaring and adding the limits, as an audit does, fails at risks this small.
    """
    return _widest(*_shared_limits(hits, misses, alpha), promise)


def _shared_limits(
    hits: FloatArray, misses: FloatArray, alpha: Any
) -> tuple[FloatArray, FloatArray]:
    """Return the least and the most of each rate, as ``[way, period, rate, group]``."""
    radius = ndtri(alpha) / np.cos(_ANGLES[1] / 2)  # The polygon then holds the whole circle.
    return exact_limits(hits, misses, ndtr(np.cos(_ANGLES)[:, None, None, None] * radius))


def _widest(least: FloatArray, most: FloatArray, promise: Parity) -> FloatArray:
    limited = promise.pairs(least.shape[-1])
    distances = promise.distance(most[..., None], least[::-1, ..., None, :])
    return np.asarray(distances[..., limited].max(axis=(0, 2, 3)).clip(0, 1))


def list_periods(n: int, alpha: float) -> tuple[IntArray, FloatArray]:
    """Return the lengths of the periods that end with batch `n`, and the alpha of each."""
    lengths = np.append(2 ** np.arange((n - 1).bit_length()), n)
    parts = np.where(lengths == n, 1, 1 / max(len(lengths) - 1, 1)) / min(n, 2)
    return lengths, alpha * allowance(n) * parts


def _pool(
    hits: FloatArray, misses: FloatArray, effects: Any, returns: Any, lengths: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return the independent draws in each period, at the rates of its rows.

    The rows are summed before they are divided. Otherwise the batches that hold people with many
    rows would count for less, and those people may be unusual.
    """

    def total(counts: FloatArray) -> FloatArray:
        return np.asarray(counts[::-1].cumsum(axis=0)[lengths - 1])

    rows = hits + misses
    k = total(hits)
    m = total(misses)
    spread = total(rows * effects)
    n = (k + m).clip(_TINY)
    # A small batch cannot show how unusual its largest cluster is, but the other batches can.
    apart = m**2 * total(hits**2) - 2 * k * m * total(hits * misses) + k**2 * total(misses**2)
    between = np.where(np.isclose(spread, n), 0, apart / (k * m).clip(_TINY))
    effect = np.maximum(spread, between) / n
    effect = np.maximum(effect, effect[-1]).clip(_TINY)  # A short period may have missed them all.
    effect = effect * overlap_effect(rows * effects, returns, lengths)
    return k / effect, m / effect


def overlap_effect(variances: FloatArray, returns: Any, lengths: IntArray) -> FloatArray:
    """Return each period's design effect of people in several batches: at most its length."""
    if not np.any(returns):
        return np.ones((len(lengths), *variances.shape[1:]))
    alone, shared = (x[::-1].cumsum(axis=0)[lengths - 1] for x in (variances, variances * returns))
    return np.asarray(np.minimum(1 + 2 * shared / alone.clip(_TINY), lengths[:, None, None]))


def period_alpha(n: int, length: int, alpha: float) -> float:
    """Return the alpha of the shortest period that holds the latest `length` of `n` batches."""
    lengths, alphas = list_periods(n, alpha)
    return float(alphas[np.searchsorted(lengths, length)])


def _batch_by_batch(
    hits: FloatArray, misses: FloatArray, promise: Parity, alpha: float
) -> tuple[float, Any]:
    """Bound the widest distance, with the same weight on a batch for both groups of a pair.

    Also return the rate and the groups with that bound.
    """
    limited = promise.pairs(hits.shape[-1])
    # Any reference is then the first of each pair, as the promise expects.
    pairs = np.argwhere(np.triu(limited))
    compared = limited | limited.T
    k, m = _weighted_counts(hits, misses, compared)

    # Exact limits are slow, so most pairs are ruled out by limits that hold against any partner.
    fewest = [each.min(axis=2, where=compared, initial=np.inf) for each in (k, m)]
    largest = [each.max(axis=2, where=compared, initial=0) for each in (k, m)]
    least = _shared_limits(fewest[0], largest[1], alpha)[0]
    most = _shared_limits(largest[0], fewest[1], alpha)[1]
    least, most = (each[..., pairs].reshape(len(_ANGLES), -1, 1, 2) for each in (least, most))
    ceilings = _widest(least, most, promise)

    k, m = (each[:, pairs, pairs[:, ::-1]].reshape(-1, 1, 2) for each in (k, m))
    likeliest = [ceilings.argmax()]
    floor = most_apart(k[likeliest], m[likeliest], promise, alpha)
    candidates = np.flatnonzero(ceilings >= floor - _ROUNDING)
    bounds = most_apart(k[candidates], m[candidates], promise, alpha)
    widest = candidates[bounds >= bounds.max() - _ROUNDING]
    rate, pair = divmod(int(widest[0]), len(pairs))
    return float(bounds.max()), (rate, *pairs[pair])


def _weighted_counts(hits: FloatArray, misses: FloatArray, compared: BoolArray) -> FloatArray:
    """Return the effective counts, as ``[hits or misses, rate, group, partner]``.

    A batch's weight is Mantel and Haenszel's, n n' / (n + n'), so a row's is the partner's share of
    the pair.
    """
    counts = np.ascontiguousarray(np.stack([hits, misses]).transpose(3, 2, 1, 0))
    sizes = counts[..., 0] + counts[..., 1]  # [group, rate, batch]
    weighted = np.zeros((2, hits.shape[1], *compared.shape))
    for group, partners in enumerate(compared):
        other = sizes[partners].swapaxes(0, 1)
        shares = other / np.maximum(other + sizes[group, :, None], _TINY)
        sums = shares @ counts[group]  # [rate, partner, hits or misses]
        squares = shares**2 @ sizes[group, ..., None]
        effective = sums * sums.sum(axis=-1, keepdims=True) / np.maximum(squares, _TINY)
        weighted[:, :, group, partners] = effective.transpose(2, 0, 1)
    return weighted


def _looks_broken(hits: FloatArray, misses: FloatArray, promise: Parity) -> BoolArray:
    """Say whether each of these periods seems past the limit, which a longer one could hide."""
    _, n_rates, n_groups = hits.shape
    limited = promise.pairs(n_groups)
    alpha = SUSPICION / (n_rates * limited.sum())
    suspect = least_distance(promise, *_pairs(hits, misses, alpha)) > promise.limit
    # With cases enough to clear equal rates, it need only be observed past the limit.
    high, low = _pairs(hits, misses, ENOUGH)
    enough = (
        most_distance(promise, high, low._replace(low=high.low, high=high.high)) <= promise.limit
    )
    observed = promise.distance(high.estimate, low.estimate) > promise.limit
    return np.asarray((suspect | (enough & observed))[..., limited].any(axis=(1, 2)))


def _pairs(hits: FloatArray, misses: FloatArray, alpha: Any) -> tuple[Interval, Interval]:
    """Return the groups' exact limits along each of two last axes."""
    return Interval.exact(hits, misses, alpha).pairs()
