"""Leave-one-out predictions by Pareto smoothed importance sampling (Vehtari et al., 2024)."""

import numpy as np
from scipy import sparse
from scipy.special import softmax

from subjfair.base.types import BoolArray, FloatArray, IntArray
from subjfair.mcmc.containers import USES_DATATREE, az

_EVEN = 0.1  # Log weights within this of each other have no tail to fit, and need no smoothing.


def leave_one_out(
    values: FloatArray,
    log_likelihood: FloatArray,
    cluster: IntArray | None = None,
    power: FloatArray | None = None,
) -> tuple[FloatArray, BoolArray]:
    """Average ``values[draw, row, value]`` so as to forget each cluster, and flag failures.

    By default each row is a cluster, and its ``log_likelihood[draw, row]`` had a `power` of 1.
    """
    n_draws, n_rows = log_likelihood.shape
    row = np.arange(n_rows)
    cluster = row if cluster is None else np.unique(cluster, return_inverse=True)[1]
    by_cluster = sparse.csr_array((np.ones(n_rows) if power is None else power, (cluster, row)))
    likelihood = by_cluster @ log_likelihood.T.clip(-1e300)
    log_weights = -likelihood
    shape = np.zeros(len(likelihood))
    n_tail = int(min(n_draws / 5, 3 * np.sqrt(n_draws)))
    n_tied = max(n_tail // 4, 2)
    tied = _has_ties(log_weights, n_tail, n_tied)
    smoothed = ~tied & (np.ptp(likelihood, axis=1) > _EVEN)
    if smoothed.any():
        with np.errstate(all="ignore"):
            log_weights[smoothed], shape[smoothed] = _smoothed(likelihood[smoothed])
    weights = softmax(log_weights, axis=1)
    light_tail = shape <= min(1 - 1 / np.log10(max(n_draws, 2)), 0.7)
    reliable = np.where(tied, weights.max(axis=1) <= 1 / n_tied, light_tail)
    return np.einsum("cd,dcy->cy", weights[cluster], values), ~reliable[cluster]


def _has_ties(log_weights: FloatArray, n_tail: int, n_tied: int) -> BoolArray:
    """Whether many draws share either end of the tail, as they do if probabilities are clipped.

    No Pareto law fits such a tail, so those weights are used as they are, if none is large.
    """
    start = np.partition(log_weights, -n_tail, axis=1)[:, -n_tail]
    ends = start, log_weights.max(axis=1)
    ties = [(log_weights == end[:, None]).sum(axis=1) for end in ends]
    return np.asarray(np.max(ties, axis=0) >= n_tied)


def _smoothed(log_likelihood: FloatArray) -> tuple[FloatArray, FloatArray]:
    if USES_DATATREE:
        from arviz_stats.base import array_stats

        return tuple(array_stats.psislw(log_likelihood))
    return tuple(az.psislw(-log_likelihood))
