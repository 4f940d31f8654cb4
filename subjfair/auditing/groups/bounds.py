"""Bounds on the gap between groups' rates that a tiny group cannot bend.

The posterior of max − min under independent priors makes a poor test: a group of one is spread
over [0, 1], so the gap looks surely large when nothing is known. The bounds here let the prior be
as unfavourable as one case can make it (Walley's imprecise beta model). A rate with k hits and m
misses then lies between Beta(k, m + 1) and Beta(k + 1, m), whose quantiles are also Clopper and
Pearson's exact confidence limits. A tiny group can widen the bounds, and cannot move them.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from subjfair.auditing.groups.rates import Rate, summing_matrices
from subjfair.base.limits import batch_sizes
from subjfair.base.progress import track
from subjfair.base.types import BoolArray, FloatArray
from subjfair.measures.tables import normalised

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


def observed_rates(hits: FloatArray, misses: FloatArray) -> FloatArray:
    """Return the plain shares, NaN where there is no data."""
    return normalised(np.stack([hits, misses]), axis=0, empty=np.nan)[0]


def flat_summary(hits: FloatArray, misses: FloatArray, credibility: float) -> FloatArray:
    """Return the mean and equal-tailed interval of Beta(hits + 1, misses + 1) on a last axis."""
    a, b, tail = hits + 1, misses + 1, (1 - credibility) / 2
    return np.stack([a / (a + b), betaincinv(a, b, tail), betaincinv(a, b, 1 - tail)], axis=-1)


def distance(high: FloatArray, low: FloatArray, ratio: bool) -> FloatArray:
    """Return high − low, or 1 − low / high if `ratio`, so that either grows with unfairness."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return 1 - low / high if ratio else high - low


def largest_gap(rates: FloatArray, ratio: bool) -> FloatArray:
    """Return the largest gap in ``rates[rate, group, ...]``, among the groups with data."""
    gaps = distance(np.fmax.reduce(rates, axis=1), np.fmin.reduce(rates, axis=1), ratio)
    compared = (~np.isnan(rates)).sum(axis=1) >= 2
    return np.asarray(np.fmax.reduce(np.where(compared, gaps, np.nan), axis=0))


def proven_gap(hits: FloatArray, misses: FloatArray, ratio: bool, credibility: float) -> Proof:
    """Return a lower bound on the largest gap, from ``hits[rate, group]`` and the misses.

    Each ordered pair of groups gets an equal share of the risk (Bonferroni), so looking at many
    pairs does not find a gap by chance. A pair's exact limits are combined by squaring and
    adding (Newcombe's method, and Donner and Zou's form of it for a ratio).
    """
    best = Proof(0.0, 0, 0, 0)
    for rate, (k, m) in enumerate(zip(hits, misses, strict=True)):
        seen = np.flatnonzero(k + m > 0)
        if len(seen) < 2:
            continue
        k, m = k[seen], m[seen]
        risk = (1 - credibility) / (len(hits) * len(seen) * (len(seen) - 1))
        share = k / (k + m)
        below = share - np.where(k > 0, betaincinv(k, m + 1, risk), 0)
        above = 1 - share - np.where(m > 0, betaincinv(m, k + 1, risk), 0)
        bounds = _pair_bounds(share[:, None], below[:, None], share, above, ratio)
        higher, lower = np.unravel_index(bounds.argmax(), bounds.shape)
        if bounds[higher, lower] > best.bound:
            best = Proof(float(bounds[higher, lower]), rate, int(seen[higher]), int(seen[lower]))
    return best


def _pair_bounds(
    high: FloatArray, below: FloatArray, low: FloatArray, above: FloatArray, ratio: bool
) -> FloatArray:
    difference = high - low - np.sqrt(below**2 + above**2)
    if not ratio:
        return difference
    # The larger root r of (r · high − low)² = (r · below)² + above².
    square = high**2 - below**2
    with np.errstate(divide="ignore", invalid="ignore"):
        root = (high * low + np.sqrt((low * below) ** 2 + square * above**2)) / square
    return np.where((difference > 0) & (square > 0), 1 - root, 0.0)


def draw_gaps(
    table: FloatArray,
    criteria: Mapping[str, tuple[Sequence[Rate], bool]],
    draws: int,
    rng: np.random.Generator,
) -> dict[str, GapDraws]:
    """Draw each criterion's gap, given its rates and whether it is a ratio.

    Each entry of ``table[action, outcome, group]`` gets a Gamma(count) mass, and each rate one
    Gamma(1) mass for its prior hit and one for its prior miss. So rates that share cases move
    together, and each is exactly Beta. Memory is bounded, whatever the number of draws.
    """
    flat_table = table.reshape(-1, table.shape[-1])
    sums = {name: summing_matrices(rates, len(flat_table)) for name, (rates, _) in criteria.items()}
    seen = {name: (hits + misses) @ flat_table > 0 for name, (hits, misses) in sums.items()}
    found: dict[str, list[FloatArray]] = {name: [] for name in criteria}
    sizes = list(batch_sizes(draws, 4 * table.size))
    for size in track(sizes, "Bounding the gaps", show=len(sizes) > _QUICK_BATCHES):
        masses = rng.standard_gamma(flat_table.repeat(size, axis=1))
        for name, (_, ratio) in criteria.items():
            hits, misses = ((each @ masses).reshape(*seen[name].shape, size) for each in sums[name])
            found[name].append(_batch_gaps(hits, misses, seen[name], ratio, rng))
    return {name: GapDraws(*np.hstack(batches)) for name, batches in found.items()}


def _batch_gaps(
    hits: FloatArray, misses: FloatArray, seen: BoolArray, ratio: bool, rng: np.random.Generator
) -> FloatArray:
    """Turn masses, as ``hits[rate, group, draw]``, into the flat and the worst gap of each draw."""
    prior_hit, prior_miss = rng.standard_exponential((2, *hits.shape))
    more_hits, more_misses = hits + prior_hit, misses + prior_miss
    rates = more_hits / (more_hits + more_misses)
    rates[~seen] = np.nan
    high, low = more_hits / (more_hits + misses), hits / (hits + more_misses)
    # One prior cannot both raise a group and lower it, so compare it with the lowest other.
    lowest = low.min(axis=1, keepdims=True)
    alone = low == lowest
    alone &= alone.sum(axis=1, keepdims=True) == 1
    second = np.where(alone, np.inf, low).min(axis=1, keepdims=True)
    worst = distance(high, np.where(alone, second, lowest), ratio).max(axis=(0, 1))
    return np.stack([largest_gap(rates, ratio), worst])
