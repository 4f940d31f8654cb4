"""How often do the promise and the audit's bounds hold when rows are not each another person?

Each sample draws people with replacement from Adult, and repeats or oversamples their rows.
SUBJFAIR_DATA names the folder of real tables.

    python -m benchmarks.promise_broken certificates
    python -m benchmarks.promise_broken audits
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

import subjfair as sf
from benchmarks.promise import ODDS, TOLERANCE, learner, load


def five_times(y, rng):
    people = np.arange(300).repeat(5)
    return rng.integers(len(y), size=300)[people], people


def oversampled(y, rng):
    rows = rng.integers(len(y), size=1000)
    positives = np.flatnonzero(y[rows])
    people = np.r_[: len(rows), rng.choice(positives, len(rows) - 2 * len(positives))]
    return rows[people], people


def unevenly(y, rng):
    """Return rows of people who come one to about twenty times each."""
    people = np.arange(1000).repeat(rng.geometric(0.3, 1000))
    return rng.integers(len(y), size=1000)[people], people


def once(y, rng):
    return rng.integers(len(y), size=2000), None


def certificates(samples, seed):
    population, X = load("adult")
    y, tree, linear = population.outcome, DecisionTreeClassifier(), learner()
    # The frozen models are fitted to the even rows, and the odd ones are their population.
    frozen = learner().fit(X[::2], y[::2])
    odd = type(population)(*(part[1::2] for part in population))
    print("| Rows | Learner | `clusters` | Rule | Claimed accuracy | True accuracy | Kept |")
    print("|---" * 7 + "|")
    for name, draw, estimator, told, aware in [
        ("300 people, five times each", five_times, tree, True, True),
        ("300 people, five times each", five_times, tree, True, False),
        ("300 people, five times each", five_times, tree, False, True),
        ("300 people, five times each", five_times, linear, True, True),
        ("1,000 people, positives oversampled", oversampled, tree, False, True),
        ("1,000 people, one to twenty times each", unevenly, tree, True, True),
        ("1,000 people, one to twenty times each", unevenly, linear, True, True),
        ("2,000 fresh rows", once, frozen, False, False),
    ]:
        prefit, results = estimator is frozen, []
        truth, x = (odd, X[1::2]) if prefit else (population, X)
        for sample in range(samples):
            rng = np.random.default_rng([seed, sample])
            rows, people = draw(truth.outcome, rng)
            model = sf.FairClassifier(estimator, group_aware=aware, prefit=prefit, random_state=rng)
            given = {"sensitive_features": truth.group[rows], "clusters": people if told else None}
            model.fit(x[rows], truth.outcome[rows], **given)
            accuracy, gap = truth.truth(model.predict_proba(x, truth.group)[:, 1], ODDS)
            results.append([model.certificate_.utility, accuracy, gap <= TOLERANCE])
        claimed, accuracy, kept = np.mean(results, axis=0)
        kind = {tree: "Deep tree", linear: "Logistic", frozen: "Frozen logistic"}[estimator]
        print(
            f"| {name} | {kind} | {'given' if told else 'none'} | {'aware' if aware else 'blind'} "
            f"| {claimed:.3f} | {accuracy:.3f} | {kept:.1%} |",
            flush=True,
        )


def audits(samples, seed):
    """Count the bounds that miss the true figure, each of which could give a false verdict."""
    population, X = load("adult")
    y, z = population.outcome, population.group
    score = learner().fit(X, y).predict_proba(X)[:, 1]
    print("| Rows | Promise | Lower bound too high | Upper bound too low |\n|---|---|---|---|")
    usual = [sf.Gap(ODDS, 1), sf.Gap("false_positive_rate", 1), sf.Ratio(at_least=0), sf.Share()]
    for name, draw, decisions, promises in [
        ("2,000 people", once, score > 0.5, usual),
        ("300 people, five times each", five_times, score > 0.5, usual),
        ("1,000 people, one to twenty times each", unevenly, score > 0.5, usual),
        ("2,000 people, ten grades", once, pd.qcut(score, 10, False), [sf.Gap(ODDS, 1)]),
    ]:
        truth = sf.audit(y, decisions, sensitive_features=z, promises=promises).gaps["observed"]
        wrong = 0
        for sample in range(samples):
            rng = np.random.default_rng([seed, sample])
            rows, people = draw(y, rng)
            given = {"sensitive_features": z[rows], "clusters": people, "promises": promises}
            gaps = sf.audit(y[rows], decisions[rows], rng=rng, **given).gaps
            wrong += pd.concat([gaps["lower"] > truth, gaps["upper"] < truth], axis=1) / samples
        for promise, high, low in wrong.itertuples():
            print(f"| {name} | {promise.replace('_', ' ')} | {high:.1%} | {low:.1%} |", flush=True)


def main():
    suites = {"certificates": certificates, "audits": audits}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suite", choices=suites)
    parser.add_argument("--samples", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", sf.SubjfairWarning)
    suites[arguments.suite](arguments.samples, arguments.seed)


if __name__ == "__main__":
    main()
