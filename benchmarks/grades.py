"""Certified rules on a Gaussian regression of first-year grades: what they earn, and how often they
keep four fifths.

    python -m benchmarks.grades [--samples 200] [--only "two cut-offs"]

The law school table is the population. Each sample has 2,000 rows to fit and 2,000 to check, drawn
with replacement. The posterior is exact, under the reference prior, so that no sample needs MCMC.
"""

import argparse
import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm

import subjfair as sf
from subjfair.mcmc.containers import container

FEATURES = ["lsat", "ugpa", "fam_inc", "tier"]
ROWS = 2000
DRAWS = 1000


def admission(y, rows):
    return {"refuse": 0, "admit": y}


def offers(y, rows):
    """A scholarship doubles the stake, and costs more the poorer the family is."""
    return {"refuse": 0, "admit": y, "scholarship": 2 * y - (0.6 - 0.08 * rows["fam_inc"])}


# For each way: the utility, whether the rule reads the group, whether rows are held out, options.
WAYS = {
    "two cut-offs": (admission, True, True, {"randomized": False}),
    "two cut-offs, exact=False": (admission, True, True, {"randomized": False, "exact": False}),
    "two cut-offs, leave-one-out": (admission, True, False, {"randomized": False}),
    "two lottery": (admission, True, True, {}),
    "two lottery, blind": (admission, False, True, {}),
    "three cut-offs": (offers, True, True, {"randomized": False}),
    "three cut-offs, leave-one-out": (offers, True, False, {"randomized": False}),
    "three cut-offs, blind": (offers, False, True, {"randomized": False}),
    "three lottery, monotone": (offers, True, True, {"monotone": True}),
}


def exact_fit(cases, rng):
    x = np.column_stack([np.ones(len(cases)), cases[FEATURES]])
    fitted, (squares,), *_ = np.linalg.lstsq(x, cases["zfygpa"])
    sigma = np.sqrt(squares / rng.chisquare(len(x) - x.shape[1], (2, DRAWS // 2)))
    noise = rng.multivariate_normal(0 * fitted, np.linalg.inv(x.T @ x), sigma.shape)
    posterior = {"slopes": fitted + sigma[..., None] * noise, "sigma": sigma}
    return container({"posterior": posterior}, coords={}, dims={})


def belief_from(cases, fit, aware):
    with pm.Model() as model:
        x = pm.Data("x", np.column_stack([np.ones(len(cases)), cases[FEATURES]]))
        pm.Normal(
            "zfygpa", x @ pm.Flat("slopes", shape=5), pm.HalfFlat("sigma"), observed=cases["zfygpa"]
        )
    names = {"outcome": "zfygpa", "sensitive_features": "race", "group_aware": aware}
    return sf.from_regression(model, fit, data=cases, **names)


def truth(rule, utility, population, distinct, back):
    """Return the utility, and the impact ratio at each level."""
    policy = rule.probabilities(distinct).to_numpy()[back]
    worth = np.broadcast_arrays(*utility(population["zfygpa"], population).values())
    reached = pd.DataFrame(policy[:, :0:-1].cumsum(axis=1)[:, ::-1])
    rates = reached.groupby(population["race"]).mean()
    return (policy * np.transpose(worth)).sum(axis=1).mean(), *(rates.min() / rates.max())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=200)
    parser.add_argument("--only", nargs="*", default=WAYS, choices=WAYS)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    population = pd.read_csv(Path(os.environ["SUBJFAIR_DATA"]) / "law_school.csv")
    population = population[[*FEATURES, "race", "zfygpa"]]
    kinds = population.groupby([*FEATURES, "race"], sort=False)
    distinct, back = kinds.head(1), kinds.ngroup().to_numpy()

    found = {name: [] for name in options.only}
    for seed in range(options.samples):
        rng = np.random.default_rng(seed)
        rows = population.sample(2 * ROWS, replace=True, random_state=rng, ignore_index=True)
        cases, others = rows[:ROWS], rows[ROWS:]
        fit = exact_fit(cases, rng)
        beliefs = {aware: belief_from(cases, fit, aware) for aware in {WAYS[n][1] for n in found}}
        for name, results in found.items():
            utility, aware, holds_out, more = WAYS[name]
            held_out = others if holds_out else None
            try:
                rule = sf.certified_rule(
                    beliefs[aware], utility, promises=sf.Ratio(), held_out=held_out, **more
                )
            except sf.InputError as error:
                print(f"Sample {seed}, {name}: {error}")
                continue
            results.append(truth(rule, utility, population, distinct, back))

    for name, results in found.items():
        earned, *ratios = np.transpose(results)
        # A level that nobody reaches has no ratio, and is left out of that level's share.
        levels = [
            f"{(r[~np.isnan(r)] >= 0.8).mean():.1%} of {(~np.isnan(r)).sum()}" for r in ratios
        ]
        together = 1 - np.less(ratios, 0.8).any(axis=0).mean()
        error = earned.std() / np.sqrt(len(earned))
        print(f"{name}: {earned.mean():.4f} ± {error:.4f}, kept {together:.1%}; by level {levels}")


if __name__ == "__main__":
    main()
