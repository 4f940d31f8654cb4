"""Certificates from a user's regression: how often are they kept, and at what accuracy?

The populations and the promise are those of `benchmarks.promise`.

    python -m benchmarks.regressions left-out   # a PyMC logistic regression, by leave-one-out
    python -m benchmarks.regressions wrong      # three wrong models, with held-out cases
"""

import argparse
import warnings
from functools import cache, partial

import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import expit

import subjfair as sf
from benchmarks.promise import ODDS, OURS, load, measure
from subjfair.measures.logistic import Laplace

NAMES = {"outcome": "y", "sensitive_features": "z"}
FITTED_ROWS = 2000


@cache
def table(name):
    (_, y, z), X = load(name)
    return pd.DataFrame(X).add_prefix("x").assign(y=y, z=z)


def terms(rows, columns):
    return np.column_stack([np.ones(len(rows)), rows[columns]])


def laplace(cases, columns):
    x, y = terms(cases, columns), cases["y"].to_numpy()
    return Laplace.of(x, y, np.ones(len(y)), np.ones(x.shape[1]))


@cache
def regression(name):
    """Return one model and its sampler for all samples of a table, so that they compile once."""
    x = terms(table(name), table(name).columns[:-2])
    # Standard normal slopes, sampled along axes on which their posterior is about round.
    with pm.Model() as model:
        slopes = pm.Data("axes", np.eye(x.shape[1])) @ pm.Flat("steps", shape=x.shape[1])
        pm.Potential("prior", -(slopes**2).sum() / 2)
        seen = pm.Data("seen", table(name)["y"].to_numpy())
        pm.Bernoulli("y", logit_p=pm.Data("x", x) @ slopes, observed=seen)
        return model, pm.NUTS()


FITS = {}


def left_out(name, rows, criterion, seed, aware):
    cases, (model, step) = table(name).iloc[rows], regression(name)
    columns = [*cases.columns[:-2]]
    axes = np.linalg.inv(np.linalg.cholesky(laplace(cases, columns).curvature)).T
    pm.set_data({"axes": axes, "x": terms(cases, columns), "seen": cases["y"].to_numpy()}, model)
    if (name, seed) not in FITS:  # The aware rule and the blind one share it.
        how = {"chains": 2, "cores": 1, "quiet": True, "compute_convergence_checks": False}
        FITS[name, seed] = pm.sample(500, tune=150, model=model, step=step, random_seed=seed, **how)
    belief = sf.from_regression(
        model,
        FITS[name, seed],
        data=cases,
        features=lambda some: {"x": terms(some, columns)},
        group_aware=aware,
        **NAMES,
    )
    try:
        rule = sf.certified_rule(belief, criterion=criterion, rng=seed)
    except sf.InputError as error:
        print(f"Refused, and counted as a constant rule: {error}")
        return np.full(len(table(name)), cases["y"].mean().round())
    return rule.probabilities(table(name))[1].to_numpy()


def held_out(name, rows, criterion, seed, fault):
    rng, everyone = np.random.default_rng(seed), table(name)
    cases, columns = everyone.sample(FITTED_ROWS, replace=True, random_state=rng), [*everyone][:-2]
    if fault == "missing the main feature":
        columns.pop(np.abs(laplace(cases, columns).slopes[1:] * cases[columns].std()).argmax())
    slopes = laplace(cases, columns).draws(50, rng) * (8 if fault == "overconfident" else 1)
    if fault == "insisting on fairness":
        # Its prior allows only slopes that give both groups one mean score at each outcome.
        means = cases.groupby(["y", "z"])[columns].mean().to_numpy().reshape(2, 2, -1)
        apart = np.pad(means[:, 0] - means[:, 1], [(0, 0), (1, 0)])
        reach = np.linalg.solve(laplace(cases, columns).curvature, apart.T)
        slopes -= slopes @ apart.T @ np.linalg.solve(apart @ reach, reach.T)

    def model(some):
        return expit(slopes @ terms(some, columns).T)

    belief = sf.from_regression(model, data=cases, features=columns, group_aware=True, **NAMES)
    rule = sf.certified_rule(belief, criterion=criterion, held_out=everyone.iloc[rows], rng=seed)
    return rule.probabilities(everyone)[1].to_numpy()


FAULTS = ("overconfident", "missing the main feature", "insisting on fairness")
SUITES = {
    "left-out": {
        "Leave-one-out, aware": partial(left_out, aware=True),
        "Leave-one-out, blind": partial(left_out, aware=False),
        **OURS,
    },
    "wrong": {fault.capitalize(): partial(held_out, fault=fault) for fault in FAULTS},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--samples", type=int, default=100)
    parser.add_argument("--rows", type=int, nargs="+", default=[500, 2000])
    parser.add_argument("--tables", nargs="+", default=["compas", "adult"])
    parser.add_argument("--only", default="", help="a part of the names of the methods to run")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    methods = {label: each for label, each in SUITES[given.suite].items() if given.only in label}
    print("| Population | Rows |", " | ".join(methods), "|\n" + "|---" * (2 + len(methods)) + "|")
    for name in given.tables:
        for n in given.rows:
            found = (measure(each, name, n, ODDS, given.samples, 0) for each in methods.values())
            cells = (f"{accuracy:.4f} / {kept:.1%}" for accuracy, kept in found)
            print(f"| {name} | {n:,} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
