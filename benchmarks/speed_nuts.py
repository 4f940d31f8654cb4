"""Compare PyMC's NUTS with nutpie's on the models that subjfair samples.

    python -m benchmarks.speed_nuts [hierarchical] [logistic]

It needs the nutpie extra. Each sampler fits each model twice: the first fit pays for compiling,
unless an earlier run left it in the cache. CPU time counts every thread and the compiler.
"""

import os
import sys
import time

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from subjfair.mcmc.diagnostics import diagnose
from subjfair.mcmc.hierarchical import collapsed_model
from subjfair.mcmc.logistic import logistic_model
from subjfair.mcmc.sampling import sample


def hierarchical(rng):
    """A table of the size of COMPAS's, with uneven cells and groups."""
    shares = rng.normal(0, 1.5, (141, 2, 1)) + rng.normal(0, 1.5, 12)
    counts = rng.multinomial(7000, softmax(shares.ravel())).reshape(shares.shape)
    coords = {"cell": range(141), "outcome": range(2), "group": range(12)}
    return collapsed_model(counts, coords), ["tilt", "pooling"]


def logistic(rng):
    """5,000 rows of ten continuous features."""
    design = np.column_stack([np.ones(5000), rng.normal(size=(5000, 10))])
    y, z = rng.binomial(1, expit(design @ rng.normal(0, 0.5, (11, 2)))).T
    counts = np.eye(2)[y][:, :, None] * np.eye(2)[z][:, None]
    coords = {"term": range(11), "outcome": range(2), "group": range(2)}
    return logistic_model(design, counts, 1.5, coords), ["outcome_slopes", "group_slopes"]


def measure(build, sampler):
    model, names = build(np.random.default_rng(0))
    cpu, wall = sum(os.times()[:4]), time.perf_counter()
    chains = sample(model, nuts_sampler=sampler, var_names=names, rng=0, progress=False)
    cpu, wall = sum(os.times()[:4]) - cpu, time.perf_counter() - wall
    least = diagnose({name: chains.posterior[name] for name in names}).table["ess_bulk"].min()
    return {"cpu_s": cpu, "wall_s": wall, "least_ess": least, "divergences": chains.divergences}


if __name__ == "__main__":
    models = {"hierarchical": hierarchical, "logistic": logistic}
    for name in sys.argv[1:] or models:
        runs = [(fit, sampler) for fit in ("first", "second") for sampler in ("pymc", "nutpie")]
        table = pd.DataFrame({run: measure(models[name], run[1]) for run in runs}).T
        ratio = table.loc["second", "cpu_s"]["pymc"] / table.loc["second", "cpu_s"]["nutpie"]
        print(f"{name}: PyMC takes {ratio:.1f} times nutpie's CPU time on a second fit")
        print(table.round(1), flush=True)
