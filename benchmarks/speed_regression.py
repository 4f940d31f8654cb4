"""Time a Thompson rule on 100,000 new rows under 2,000 draws, beside plain NumPy."""

import tracemalloc
import warnings

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import expit

import subjfair as sf
from benchmarks.timing import seconds

COLUMNS = [f"x{at}" for at in range(10)]
NAMES = {"outcome": "y", "sensitive_features": "z"}


def people(n, rng):
    x = pd.DataFrame(rng.normal(size=(n, len(COLUMNS))), columns=COLUMNS)
    return x.assign(y=1 * (rng.random(n) < expit(x.sum(axis=1) / 2)), z=rng.integers(2, size=n))


def main():
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    cases, new = people(500, rng), people(100_000, rng)
    formula = bmb.Model(f"y ~ 0 + {' + '.join(COLUMNS)}", cases, family="bernoulli")
    fit = formula.fit(1000, 200, chains=2, cores=1, random_seed=0, progressbar=False)
    slopes = np.column_stack([fit.posterior[name].to_numpy().ravel() for name in COLUMNS])
    with pm.Model() as model:
        logits = pm.Data("x", cases[COLUMNS]) @ pm.Normal("slopes", shape=len(COLUMNS))
        pm.Bernoulli("y", logit_p=logits, observed=cases["y"])

    def function(rows):
        return expit(slopes @ rows[COLUMNS].to_numpy().T)

    def plain():
        parts = np.array_split(new[COLUMNS].to_numpy(), 100)
        return np.concatenate([(expit(slopes @ x.T) > 0.5).mean(axis=0) for x in parts])

    beliefs = {
        "A function": sf.from_regression(function, data=cases, **NAMES),
        "PyMC": sf.from_regression(model, data=cases, **NAMES, tune=200, rng=0, progress=False),
        "Bambi": sf.from_regression(formula, fit, **NAMES),
    }
    print(f"NumPy: {(least := seconds(plain)):.2f} s")
    for name, belief in beliefs.items():
        rule = sf.thompson_rule(belief)
        taken = seconds(lambda rule=rule: rule.probabilities(new))
        tracemalloc.start()
        rule.probabilities(new)
        peak = tracemalloc.get_traced_memory()[1] / 1e9
        tracemalloc.stop()
        print(f"{name}: {taken:.2f} s, {taken / least:.1f}× the time, {peak:.2f} GB")


if __name__ == "__main__":
    main()
