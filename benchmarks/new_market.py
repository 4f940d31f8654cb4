"""How often a hierarchical prior for a new market holds that market, on mortgages by state.

Each Bambi fit sees 150 loans from each of a few states. The truth for each other state is the log
odds of the average applicant, in a regression on all of its loans. Only states with 250 loans are
used. SUBJFAIR_DATA names the table's folder.
"""

import argparse
import logging
import warnings

import bambi as bmb
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import subjfair as sf
from benchmarks.promise_populations import read

FEATURES = ["ltv", "dti", "amount"]


def mortgages():
    table = read("mortgages").dropna(subset=[*FEATURES, "state", "sex"])
    table = table[table.groupby("state")["state"].transform("size") >= 250].copy()
    table["amount"] = np.log(table["amount"])
    table[FEATURES] = (table[FEATURES] - table[FEATURES].mean()) / table[FEATURES].std()
    return table[[*FEATURES, "state", "sex", "low_priced"]]


def run(table, truth, n_states, seed):
    """Yield, for each state left out, whether each prior's 95% interval holds it."""
    rng = np.random.default_rng(seed)
    states = rng.choice(truth.index, n_states, replace=False)
    cases = table[table["state"].isin(states)].groupby("state").sample(150, random_state=seed)
    model = bmb.Model("low_priced ~ ltv + dti + amount + (1 | state)", cases, family="bernoulli")
    fit = model.fit(400, 400, chains=2, cores=1, random_seed=seed, progressbar=False)
    belief = sf.from_regression(model, fit, outcome="low_priced", sensitive_features="sex")
    policy = sf.RegressionRatchet(0.2, horizon=1000, prior=belief, market="state")
    common = fit.posterior["Intercept"].to_numpy()
    priors = {
        "New market": policy.posterior.loc["intercept"],
        "Common intercept alone": (common.mean(), common.std()),
    }
    for prior, (mean, sd) in priors.items():
        for value in truth.drop(states):
            yield n_states, prior, abs(value - mean) < 1.96 * sd, sd


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=5)
    seeds = range(parser.parse_args().seeds)
    warnings.simplefilter("ignore", sf.SubjfairWarning)
    logging.disable(logging.ERROR)
    table = mortgages()
    fits = {
        state: LogisticRegression(C=1e6).fit(rows[FEATURES], rows["low_priced"])
        for state, rows in table.groupby("state")
    }
    truth = pd.Series({state: fit.intercept_[0] for state, fit in fits.items()})
    found = [each for n in (4, 10) for seed in seeds for each in run(table, truth, n, seed)]
    found = pd.DataFrame(found, columns=["states", "prior", "held", "sd"])
    print(f"{len(truth)} states, whose log odds have a standard deviation of {truth.std():.2f}")
    print(found.groupby(["states", "prior"]).agg(["mean", "size"]).round(3))


if __name__ == "__main__":
    main()
