"""Audits of scores and amounts under weights, panels and copies, and on honest tables.

The populations, and the ways to sample them, are those of `benchmarks.assumptions`.

    python -m benchmarks.numeric repeats   # false "within"
    python -m benchmarks.numeric honest    # honest audits that a sign withholds, widens or refuses
"""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score

import subjfair as sf
from benchmarks.assumptions import SAMPLES, Population, print_signs
from benchmarks.promise_populations import POPULATIONS, read

ROUNDING = 1e-9


def true_gaps(table, cutoff):
    """Return the gaps in the whole population."""
    groups = [own for _, own in table.groupby("group")]
    each = {
        "cut-off": [(own["score"] >= cutoff).mean() for own in groups],
        "AUC": [roc_auc_score(own["good"], own["score"]) for own in groups],
        "mean": [own["score"].mean() for own in groups],
        "median": [own["score"].median() for own in groups],
    }
    return {name: np.ptp(figures) for name, figures in each.items()}


def false_withins(rows, cutoff, truth):
    """Say which upper bounds are under the true gap, so that some tolerance is falsely met."""
    given = {"sensitive_features": "group", "data": rows}
    given["sample_weight"] = "weight" if "weight" in rows else None
    scores = sf.audit_scores("good", "score", **given)
    amounts = sf.audit_amounts(None, "score", **given).gaps
    upper = {
        "cut-off": scores.at(cutoff).loc["demographic_parity", "upper"].item(),
        "AUC": scores.gaps.loc["auc", "upper"],
        "mean": amounts.loc["mean", "upper"],
        "median": amounts.loc["median", "upper"],
    }
    return {name: bound < truth[name] - ROUNDING for name, bound in upper.items()}


def repeats(options):
    population = Population(options.table)
    cutoff = population.table["score"].median()
    truth = true_gaps(population.table, cutoff)
    print("| 500 people |", " | ".join(truth), "|")
    for name, sample in SAMPLES.items():
        if options.only in name:
            seeds = (np.random.default_rng([options.seed, n]) for n in range(options.samples))
            found = [false_withins(sample(population, rng), cutoff, truth) for rng in seeds]
            cells = pd.DataFrame(found).mean().map("{:.1%}".format)
            print(f"| {name} |", " | ".join(cells), "|", flush=True)


def _scored(table, features, outcome, model):
    """Fit a model to the even rows, and score the odd ones."""
    model.fit(features[::2], outcome[::2])
    if hasattr(model, "predict_proba"):
        return table[1::2].assign(y=outcome[1::2], x=model.predict_proba(features[1::2])[:, 1])
    return table[1::2].assign(y=outcome[1::2], x=model.predict(features[1::2]))


def honest_audits():
    """Yield each real table, with the audit to run on its samples."""

    def scores(y, x, z, **options):
        return partial(sf.audit_scores, y, x, sensitive_features=z, **options)

    def amounts(y, x, z, tolerance, **options):
        return partial(sf.audit_amounts, y, x, sensitive_features=z, tolerance=tolerance, **options)

    compas = read("compas")
    deciles = scores("two_year_recid", "decile_score", "race", positive=0, lower_is_better=True)
    yield "Scores: COMPAS deciles", compas, deciles
    adult = read("adult")
    people = POPULATIONS["adult"]()
    boosted = HistGradientBoostingClassifier(max_iter=50, random_state=0)
    rich = _scored(adult, people.encoded(), people.outcome, boosted)
    yield "Scores: Adult, boosted", rich, scores("y", "x", "sex")
    people = POPULATIONS["german"]()
    german = read("german_credit").assign(young=people.group)
    good = _scored(german, people.encoded(), people.outcome, LogisticRegression(max_iter=1000))
    yield "Scores: German credit", good, scores("y", "x", "young")
    law = read("law_school")
    yield "Scores: LSAT", law, scores("pass_bar", "lsat", "race")
    boston = read("boston_mortgages").eval("granted = deny == 'no'")
    yield (
        "Scores: Boston's debt ratio",
        boston,
        scores("granted", "pirat", "afam", lower_is_better=True),
    )
    loans = read("mortgages")
    yield (
        "Scores: loan-to-value, by sex",
        loans,
        scores("low_priced", "ltv", "sex", lower_is_better=True),
    )
    for column in ("race", "sex", "age"):
        yield f"Amounts: interest, by {column}", loans, amounts(None, "interest_rate", column, 0.25)
    yield (
        "Amounts: hours, in occupations",
        adult,
        amounts(None, "hours_per_week", "sex", 10, strata="occupation"),
    )
    grades = _scored(law, law[["lsat", "ugpa"]].to_numpy(), law["zfygpa"], LinearRegression())
    yield "Amounts: predicted grades", grades, amounts("y", "x", "male", 0.2, strata="tier")
    yield "Amounts: German credit", german, amounts(None, "credit_amount", "young", 1500)


def honest(options):
    print_signs((each for each in honest_audits() if options.only in each[0]), options)


def main():
    suites = {"repeats": repeats, "honest": honest}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suite", choices=suites)
    parser.add_argument("--table", choices=["compas", "adult"], default="compas")
    parser.add_argument("--only", default="", help="Run the rows whose name has this.")
    parser.add_argument("--samples", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore", sf.SubjfairWarning)
    suites[options.suite](options)


if __name__ == "__main__":
    main()
