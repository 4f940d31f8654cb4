"""Made-up people, and how many misses chance allows."""

import numpy as np
import pandas as pd
from scipy.stats import binom


def people(n=600, seed=0):
    """Return people whose score is their chance of the outcome, and lower in the group "b"."""
    rng = np.random.default_rng(seed)
    z = rng.choice([*"abc"], n, p=[0.5, 0.3, 0.2])
    x = rng.random(n) ** np.where(z == "b", 3, 1)
    y = (rng.random(n) < x).astype(int)
    return pd.DataFrame({"y": y, "x": x, "z": z, "w": rng.integers(1, 4, n)})


def assert_rare(missed, risk):
    """Fail if there are more misses than that risk gives once in 10,000 runs."""
    assert np.sum(missed) <= binom.isf(1e-4, len(missed), risk), np.mean(missed)
