"""Leave-one-out predictions by Pareto smoothed importance sampling (Vehtari et al., 2024)."""

import numpy as np
from scipy.special import softmax

from subjfair.base.types import BoolArray, FloatArray, IntArray
from subjfair.mcmc.containers import USES_DATATREE, az

_EVEN = 0.1  # Log weights within this of each other have no tail to fit, and need no smoothing.


def leave_one_out(chances: FloatArray, outcome: IntArray) -> tuple[FloatArray, BoolArray]:
    """Reweight ``chances[draw, case, outcome]`` to forget each case, and flag where that fails."""
    likelihood = np.log(chances[:, np.arange(len(outcome)), outcome].T.clip(1e-300))
    weights, shape = -likelihood, np.zeros(len(outcome))
    if (uneven := np.ptp(likelihood, axis=1) > _EVEN).any():
        with np.errstate(all="ignore"):
            weights[uneven], shape[uneven] = _smoothed(likelihood[uneven])
    reliable = shape <= min(1 - 1 / np.log10(max(len(chances), 2)), 0.7)
    return np.einsum("cd,dcy->cy", softmax(weights, axis=1), chances), ~reliable


def _smoothed(log_likelihood: FloatArray) -> tuple[FloatArray, FloatArray]:
    if USES_DATATREE:
        from arviz_stats.base import array_stats

        return tuple(array_stats.psislw(log_likelihood))
    return tuple(az.psislw(-log_likelihood))
