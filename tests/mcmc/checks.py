import numpy as np
import xarray as xr
from scipy import stats

from subjfair.mcmc.containers import az


def assert_mean(draws, expected):
    """Every entry of draws[chain, draw, ...] has this mean, to 4.5 Monte Carlo errors."""
    entries = draws.reshape(*draws.shape[:2], -1)
    size = az.ess(xr.Dataset({"v": (("chain", "draw", "entry"), entries)}), method="mean")["v"]
    error = entries.std(axis=(0, 1)) / np.sqrt(size.to_numpy())
    assert np.abs((entries.mean(axis=(0, 1)) - np.ravel(expected)) / error).max() < 4.5


def assert_calibrated(ranks):
    """The truth's posterior quantiles are uniform in place and in spread, at the 0.1% level."""
    scores = stats.norm.ppf(np.ravel(ranks))
    assert stats.kstest(scores, "norm").pvalue > 1e-3
    assert 5e-4 < stats.chi2.cdf((scores**2).sum(), len(scores)) < 1 - 5e-4


def quantile_of(truth, draws):
    return ((draws < truth).sum(axis=0) + 0.5) / (len(draws) + 1)
