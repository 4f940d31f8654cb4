"""Checks on draws that a sound sampler fails about once in ten thousand runs."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats

from subjfair.mcmc.containers import az

LUCK = 1e-4

# A short, sound run fails one of the fit's own checks now and then.
ignore_caveats = pytest.mark.filterwarnings("ignore:The MCMC", "ignore:.* MCMC draws diverged")


def assert_mean(draws, expected, spread=0):
    """Every entry of draws[chain, draw, ...] has this mean, within its Monte Carlo error.

    Give the true `spread` of a skewed quantity: a short chain that misses the tail understates it.
    """
    entries = draws.reshape(*draws.shape[:2], -1)
    size = az.ess(xr.Dataset({"v": (("chain", "draw", "entry"), entries)}), method="mean")["v"].data
    error = np.maximum(entries.std(axis=(0, 1)), np.ravel(spread)) / np.sqrt(size)
    # The error is itself an estimate, about as good as one from a fifth as many batch means.
    limit = stats.t.isf(LUCK / 2 / len(size), size / 5)
    np.testing.assert_array_less(abs(entries.mean(axis=(0, 1)) - np.ravel(expected)) / error, limit)


def assert_mixed(belief):
    """The chains agree and seldom diverge, by more than luck can undo."""
    checks = belief.diagnostics
    assert checks.table["r_hat"].max() < 1.1
    assert checks.divergences < 0.05 * checks.chains * checks.draws


def normal_scores(truth, draws):
    """Return ``scores[1 + draw, entry]``: the ranks of the truth and then the draws, as normals."""
    together = np.concatenate([[truth], draws]).reshape(len(draws) + 1, -1)
    return stats.norm.ppf((stats.rankdata(together, axis=0) - 0.5) / len(together))


def assert_calibrated(fits):
    """Over independent fits, the truth's `normal_scores` have the place and spread of a draw's.

    The entries of one fit are correlated, so its draws say how far each sum may stray.
    """

    def summed(power):
        sums = [(scores**power).sum(axis=1) for scores in fits]
        return np.sum([(each[0], each[1:].mean(), each[1:].var()) for each in sums], axis=0)

    found, mean, variance = summed(1)
    assert abs(found - mean) < stats.norm.isf(LUCK / 8) * np.sqrt(variance)
    found, mean, variance = summed(2)
    squares = stats.gamma(mean**2 / variance, scale=variance / mean)
    assert squares.ppf(LUCK / 8) < found < squares.isf(LUCK / 8)
