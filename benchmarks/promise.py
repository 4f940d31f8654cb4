"""How often is "gap at most 0.05, with 95% credibility" true, and at what accuracy?

Each sample draws rows with replacement from a population, fits on them, and measures the rule's
true gap and accuracy on the whole population. SUBJFAIR_DATA names the folder of real tables.

    python -m benchmarks.promise main        # COMPAS and Adult, beside fairlearn
    python -m benchmarks.promise unlabelled  # with rows that have no outcome
    python -m benchmarks.promise further     # other populations and criteria
    python -m benchmarks.promise cells       # certified_rule on a sparse table
"""

import argparse
import warnings
from functools import cache, partial

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import subjfair as sf
from benchmarks.promise_populations import POPULATIONS

TOLERANCE = 0.05
SIZES = (500, 2000, 8000)
ODDS = "equalized_odds"


def learner():
    return LogisticRegression(max_iter=1000)


@cache
def load(name):
    population = POPULATIONS[name]()
    return population, population.encoded()


def classifier(name, rows, criterion, seed, aware, unlabelled=0):
    (_, y, z), X = load(name)
    model = sf.FairClassifier(learner(), criterion, group_aware=aware, random_state=seed)
    outcomes = y[rows]
    if unlabelled:
        model.set_params(missing_outcomes="at_random")
        rows = np.append(rows, np.random.default_rng([seed, 1]).integers(len(y), size=unlabelled))
        outcomes = np.append(outcomes, np.full(unlabelled, np.nan))
    # In these tables no two people are alike by chance, so two draws of a row look like copies.
    alike = name.startswith(("compas", "adult")) and not unlabelled
    clusters = None if alike else np.arange(len(rows))
    model.fit(X[rows], outcomes, sensitive_features=z[rows], clusters=clusters)
    return model.predict_proba(X, z)[:, 1]


def table_rule(name, rows, criterion, seed, aware):
    (features, y, z), _ = load(name)
    x = features.assign(group=z) if aware else features
    belief = sf.DirichletNetwork().fit(x.iloc[rows], y[rows], z[rows])
    rule = sf.certified_rule(belief, criterion=criterion, rng=seed)
    # A value that the sample lacks would be refused. Here those people get the fallback too.
    chance = rule.table[1].reindex(pd.MultiIndex.from_frame(x))
    return chance.fillna(rule.fallback[1]).to_numpy()


def threshold_optimizer(name, rows, criterion, seed):
    from fairlearn.postprocessing import ThresholdOptimizer

    (_, y, z), X = load(name)
    model = ThresholdOptimizer(
        estimator=learner(), constraints=criterion, predict_method="predict_proba"
    )
    model.fit(X[rows], y[rows], sensitive_features=z[rows])
    return model._pmf_predict(X, sensitive_features=z)[:, 1]


def exponentiated_gradient(name, rows, criterion, seed):
    from fairlearn.reductions import EqualizedOdds, ExponentiatedGradient

    (_, y, z), X = load(name)
    # Its bound is on each group's distance from the overall rate, so half the tolerance.
    model = ExponentiatedGradient(learner(), EqualizedOdds(difference_bound=TOLERANCE / 2))
    model.fit(X[rows], y[rows], sensitive_features=z[rows])
    return np.asarray(model._pmf_predict(X))[:, 1]


def oxonfair(name, rows, criterion, seed):
    from oxonfair import DataDict, FairPredictor, group_metrics

    (_, y, z), X = load(name)
    model = FairPredictor(learner().fit(X[rows], y[rows]), DataDict(y[rows], X[rows], z[rows]))
    model.fit(group_metrics.accuracy, group_metrics.equalized_odds_max, TOLERANCE)
    return np.asarray(model.predict(DataDict(y, X, z)), dtype=float)


OURS = {
    "FairClassifier, aware": partial(classifier, aware=True),
    "FairClassifier, blind": partial(classifier, aware=False),
}
PEERS = {
    "ThresholdOptimizer, aware": threshold_optimizer,
    "ExponentiatedGradient, blind": exponentiated_gradient,
}
TABLES = {
    "certified_rule, aware": partial(table_rule, aware=True),
    "certified_rule, blind": partial(table_rule, aware=False),
}
UNLABELLED = {
    "Aware, with 20,000 more": partial(classifier, aware=True, unlabelled=20_000),
    "Blind, with 20,000 more": partial(classifier, aware=False, unlabelled=20_000),
    "ThresholdOptimizer": threshold_optimizer,
    "oxonfair": oxonfair,
}
SUITES = {
    "main": (OURS | PEERS, [(name, n, ODDS) for name in ("compas", "adult") for n in SIZES]),
    "further": (
        OURS,
        [
            ("compas-3-races", 2000, ODDS),
            ("german", 1000, ODDS),
            ("minority", 2000, ODDS),
            ("rare", 2000, ODDS),
            ("rare-minority", 2000, ODDS),
            ("compas", 2000, "demographic_parity"),
            ("compas", 2000, "equal_opportunity"),
            ("adult", 2000, "demographic_parity"),
            ("adult", 2000, "equal_opportunity"),
        ],
    ),
    "unlabelled": (UNLABELLED, [(name, 2000, ODDS) for name in ("compas", "adult")]),
    "cells": (TABLES, [("compas-cells", n, ODDS) for n in SIZES]),
}


def measure(method, name, n, criterion, samples, seed):
    """Return the mean true accuracy, and the share of samples that kept the promise."""
    population, _ = load(name)
    results = []
    for sample in range(samples):
        rng = np.random.default_rng([seed, n, sample])
        rows = rng.integers(len(population.outcome), size=n)
        chance = method(name, rows, criterion, int(rng.integers(2**31)))
        results.append(population.truth(chance, criterion))
    accuracy, gap = np.transpose(results)
    return accuracy.mean(), (gap <= TOLERANCE).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--samples", type=int, default=200)
    parser.add_argument("--peer-samples", type=int, default=10, help="for fairlearn's methods")
    parser.add_argument("--only", default="", help="a part of the names of the methods to run")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", sf.SubjfairWarning)

    methods, settings = SUITES[arguments.suite]
    methods = {label: each for label, each in methods.items() if arguments.only in label}
    print("| Population | Rows | Criterion | Constant |", " | ".join(methods), "|")
    print("|---" * (4 + len(methods)) + "|")
    for name, n, criterion in settings:
        share = load(name)[0].outcome.mean()
        row = [name, f"{n:,}", criterion, f"{max(share, 1 - share):.3f}"]
        for label, method in methods.items():
            samples = arguments.peer_samples if label in PEERS else arguments.samples
            accuracy, kept = measure(method, name, n, criterion, samples, arguments.seed)
            row.append(f"{accuracy:.4f} / {kept:.1%}")
        print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
