"""Paired bounds on how a figure changes from one model to another.

A gap is the largest of many contrasts, each a rate and an ordered pair of groups, so it is not
smooth. But the change is the largest, over the new model's contrasts, of the least, over the old
one's, of their difference, and each such difference is smooth. Only the truly largest new contrast
can make the upper bound fail, so alpha is divided among the old ones alone.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from subjfair.base.types import FloatArray, IntArray
from subjfair.promises.promise import Parity, Ratio

_RIVALS = 30  # Any of the old contrasts bound the old gap from below, and the largest do it best.


class Means(NamedTuple):
    """Weighted means of the same people's rows, and how they vary together."""

    values: FloatArray  # NaN where there is no case
    covariance: FloatArray
    step: FloatArray  # how far one person can move each mean of values from 0 to 1


def estimate_means(
    values: FloatArray,
    weights: FloatArray,
    group: IntArray,
    n_groups: int,
    cluster: IntArray | None,
) -> Means:
    """Average each of ``values[quantity, row]`` in each group, and flatten ``[quantity, group]``.

    Each quantity has its own ``weights[quantity, row]``, which count people unless `cluster` says
    whose each row is.
    """
    size = len(values) * n_groups
    rows = np.broadcast_to(np.arange(len(group)), values.shape).ravel()
    cells = (np.arange(len(values))[:, None] * n_groups + group).ravel()
    totals = np.bincount(cells, weights.ravel(), size)
    means = np.bincount(cells, (weights * values).ravel(), size) / totals.clip(1e-300)
    shares = weights.ravel() / totals[cells].clip(1e-300)
    errors = values.ravel() - means[cells]
    units = rows if cluster is None else cluster[rows]
    if cluster is None:
        step = 1 / totals.clip(1e-100)
        errors = errors * np.sqrt(shares * step[cells])
    else:
        errors = errors * shares
        step = sparse.csr_array((shares, (cells, units))).power(2).sum(axis=1)
        step = np.pad(step, (0, size - len(step)))
    influence = sparse.csr_array((errors, (cells, units)), shape=(size, units.max() + 1))
    return Means(np.where(totals > 0, means, np.nan), (influence @ influence.T).toarray(), step)


def margin(variance: FloatArray, step: FloatArray, alpha: float) -> FloatArray:
    """Return how far an estimate may be out, on one side.

    It is the score limit of a count of rare events, each of which moves the estimate by `step`.
    So it is the normal limit for large samples, and stays wide where few people show no variance.
    """
    z = -ndtri(alpha)
    half = z**2 * step / 2
    return np.asarray(half + np.sqrt(half**2 + z**2 * variance.clip(0)))


def most_change(means: Means, old: IntArray, new: IntArray, promise: Parity, alpha: float) -> float:
    """Bound the rise in a promise's distance. `old` and `new` index `means` by rate and group."""
    if np.isnan(means.values[[old, new]]).any():  # That rate could be anything.
        return 1.0
    (old_at, before, old_slopes), (new_at, after, new_slopes) = (
        _contrasts(means.values, each, promise) for each in (old, new)
    )
    if np.isnan(after).any() or np.isnan(before).all():  # So could a ratio over a rate of 0.
        return 1.0
    rivals = np.argsort(-before)[: min(_RIVALS, np.isfinite(before).sum())]
    at = np.dstack(np.broadcast_arrays(new_at[:, None], old_at[rivals]))
    slopes = np.dstack(np.broadcast_arrays(new_slopes[:, None], -old_slopes[rivals]))
    covariance = means.covariance[at[..., None], at[..., None, :]]
    variance = np.einsum("...i,...ij,...j->...", slopes, covariance, slopes)
    # A person counts twice if their group is the higher in one model and the lower in the other.
    steps = np.abs(slopes) * means.step[at]
    groups = at % old.shape[1]
    step = (steps + steps[..., ::-1] * (groups == groups[..., ::-1])).max(axis=-1)
    reach = margin(variance, step, alpha / len(before))
    if not isinstance(promise, Ratio):  # No rate varies more than a fair coin's does.
        most = np.sqrt(steps).sum(axis=-1) ** 2 / 4
        reach = np.minimum(reach, margin(most, 0 * step, alpha / len(before)) + step / 2)
    bounds = after[:, None] - before[rivals] + reach
    return float(bounds.min(axis=1).max().clip(-1, 1))


def _contrasts(
    values: FloatArray, at: IntArray, promise: Parity
) -> tuple[IntArray, FloatArray, FloatArray]:
    """Return each contrast's higher and lower rate, its distance, and its slope in both."""
    limited = promise.pairs(at.shape[1])
    if isinstance(promise, Ratio) and promise.reference is not None:
        limited[0, 0] = True  # The reference may be the lowest, and then the distance is 0.
    higher, lower = np.nonzero(limited)
    pairs = np.stack([at[:, higher].ravel(), at[:, lower].ravel()], axis=1)
    high, low = values[pairs].T
    if not isinstance(promise, Ratio):
        return pairs, high - low, np.tile([1.0, -1.0], (len(pairs), 1))
    high = np.where(high > 0, high, np.nan)
    slopes = np.stack([low / high**2, -1 / high], axis=1)
    slopes[pairs[:, 0] == pairs[:, 1]] = 0
    return pairs, 1 - low / high, slopes
