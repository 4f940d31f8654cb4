"""Bounds on the gap between groups' rates that a tiny group cannot bend.

The posterior of max − min under independent priors makes a poor test: a group of one is spread
over [0, 1], so the gap looks surely large when nothing is known. The bounds here let the prior be
as unfavourable as one case can make it (Walley's imprecise beta model). A rate with k hits and m
misses then lies between Beta(k, m + 1) and Beta(k + 1, m), whose quantiles are also Clopper and
Pearson's exact confidence limits. A tiny group can widen the bounds, and cannot move them.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from subjfair.base.limits import batch_sizes
from subjfair.base.progress import track
from subjfair.base.types import BoolArray, FloatArray, IntArray
from subjfair.promises.intervals import Interval, least_distance
from subjfair.promises.promise import Parity
from subjfair.promises.rates import FEW_EVENTS, Rates

_QUICK_BATCHES = 10  # about a second


class Proof(NamedTuple):
    """How far apart two groups surely are, and where."""

    bound: float
    rate: int
    higher: int
    lower: int


class GapDraws(NamedTuple):
    """A gap in each draw: under the flat prior, and under the least favourable one."""

    flat: FloatArray
    worst: FloatArray


def proven_gap(hits: FloatArray, misses: FloatArray, promise: Parity, credibility: float) -> Proof:
    """Return a lower bound on the largest gap, from ``hits[condition, event, group]``.

    Each ordered pair that is limited gets an equal share of alpha (Bonferroni), so looking at
    many pairs does not find a gap by chance. A pair's exact limits are combined by squaring and
    adding (Newcombe's method, and Donner and Zou's form of it for a ratio).
    """
    best = Proof(0.0, 0, 0, 0)
    n_conditions, n_events, _ = hits.shape
    for condition, sizes in enumerate((hits + misses)[:, 0]):
        seen = np.flatnonzero(sizes > 0)
        pairs = promise.pairs(len(sizes))[np.ix_(seen, seen)]
        if not pairs.any():
            continue
        shares = hits[condition][:, seen] / sizes[seen]
        for events, part in _sets_of_events(shares, pairs):
            alpha = (1 - credibility) * part / (n_conditions * pairs.sum())
            share = shares[events].sum(axis=0).clip(0, 1)
            limits = Interval.exact(share * sizes[seen], (1 - share) * sizes[seen], alpha)
            highs: IntArray = np.arange(len(seen))
            lows = highs
            if promise.reference is None:
                highs = _unbeaten(share, limits.below)
                lows = _unbeaten(-share, limits.above)
            bounds = least_distance(promise, limits.at(highs, None), limits.at(lows))
            bounds = np.where(pairs[np.ix_(highs, lows)], bounds, 0)
            if bounds.max() > best.bound:
                row, column = np.unravel_index(bounds.argmax(), bounds.shape)
                higher = highs[row]
                lower = lows[column]
                event = np.where(events, shares[:, higher] - shares[:, lower], -1).argmax()
                where = map(int, (condition * n_events + event, seen[higher], seen[lower]))
                best = Proof(float(bounds.max()), *where)
    return best


def _sets_of_events(shares: FloatArray, pairs: BoolArray) -> list[tuple[BoolArray, float]]:
    """Return sets in which groups may differ, given ``shares[event, group]``, and each one's alpha.

    With many events, a third of alpha goes to single ones, a third to the runs that a cut-off
    would select, and a third to every set there is, of which only the most promising is tried.
    """
    n = len(shares)
    if n <= FEW_EVENTS:
        return [(single, 1 / n) for single in np.eye(n, dtype=bool)]
    from scipy.spatial.distance import cdist

    simple = np.vstack([np.eye(n, dtype=bool), np.tri(n - 1, n, dtype=bool)])
    apart = cdist(shares.T, shares.T, "cityblock") * pairs
    first, second = np.divmod(apart.argmax(), shares.shape[1])
    widest = shares[:, first] > shares[:, second]
    return [*((events, 1 / (3 * n)) for events in simple), (widest, 1 / (3 * 2.0 ** (n - 1)))]


def _unbeaten(share: FloatArray, margin: FloatArray) -> IntArray:
    """Return the groups than which none is both higher and surer. Only they can prove the most."""
    order = np.lexsort([margin, -share])
    return np.sort(order[margin[order] <= np.minimum.accumulate(margin[order])])


def draw_gaps(
    table: FloatArray, promises: Mapping[Parity, Rates], draws: int, rng: np.random.Generator
) -> dict[Parity, GapDraws]:
    """Draw the distance that each promise limits, given its rates.

    Each entry of ``table[action, outcome, group]`` gets a Gamma(count) mass, and each rate one
    Gamma(1) mass for its prior hit and one for its prior miss. So rates that share cases move
    together, and each is exactly Beta. Memory is bounded, whatever the number of draws.
    """
    seen = {promise: np.add(*rates.split(table)) > 0 for promise, rates in promises.items()}
    found: dict[Parity, list[FloatArray]] = {promise: [] for promise in promises}
    sizes = list(batch_sizes(draws, 4 * table.size))
    for size in track(sizes, "Bounding the gaps", show=len(sizes) > _QUICK_BATCHES):
        masses = rng.standard_gamma(table[..., None].repeat(size, axis=-1))
        for promise, rates in promises.items():
            found[promise].append(_batch_gaps(*rates.split(masses), seen[promise], promise, rng))
    return {promise: GapDraws(*np.hstack(batches)) for promise, batches in found.items()}


def _batch_gaps(
    hits: FloatArray, misses: FloatArray, seen: BoolArray, promise: Parity, rng: np.random.Generator
) -> FloatArray:
    """Turn masses, as ``hits[condition, event, group, draw]``, into the flat and the worst gap."""
    if hits.shape[1] > FEW_EVENTS:
        # The flat prior's two cases are spread over the events. The worst case has its own event.
        flat = hits + rng.standard_gamma(2 / hits.shape[1], hits.shape)
        rates = np.where(seen[..., None], flat / flat.sum(axis=1, keepdims=True), np.nan)
        worst = hits / (hits.sum(axis=1) + rng.standard_exponential(hits[:, 0].shape))[:, None]
        return np.stack([promise.widest(rates), promise.widest(worst)])
    prior_hit, prior_miss = rng.standard_exponential((2, *hits.shape))
    more_hits = hits + prior_hit
    more_misses = misses + prior_miss
    rates = more_hits / (more_hits + more_misses)
    rates[~seen] = np.nan
    high = more_hits / (more_hits + misses)
    low = hits / (hits + more_misses)
    return np.stack([promise.widest(rates), _worst_distance(high, low, promise)])


def _worst_distance(high: FloatArray, low: FloatArray, promise: Parity) -> FloatArray:
    """Return the widest distance from one group's `high` rate down to another's `low` one."""
    if promise.reference is not None:
        limited = promise.pairs(high.shape[2])
        below = promise.distance(high[:, :, :1], low[:, :, limited[0]])
        above = promise.distance(high[:, :, limited[:, 0]], low[:, :, :1])
        return np.asarray(np.concatenate([below, above], axis=2).max(axis=(0, 1, 2)).clip(0))
    # One prior cannot both raise a group and lower it, so compare it with the lowest other.
    at = low.argmin(axis=2, keepdims=True)
    its_high, lowest = (np.take_along_axis(each, at, axis=2)[:, :, 0] for each in (high, low))
    np.put_along_axis(high, at, 0, axis=2)
    np.put_along_axis(low, at, 1, axis=2)
    pairs = promise.distance(high.max(axis=2), lowest), promise.distance(its_high, low.min(axis=2))
    return np.asarray(np.maximum(*pairs).max(axis=(0, 1)))
