"""How often audits of strata and of incomplete data err, and how wide their intervals are.

Run: python -m benchmarks.incomplete {widths,verdicts} [--samples N] [--only TEXT]

A real table stands for the population. Each sample hides part of what the table knows.
"""

import argparse
import warnings
from functools import cache

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import subjfair as sf
from benchmarks.promise_populations import adult, compas, read

TWO_RACES = ("African-American", "Caucasian")
PARITY, RATIO = sf.Gap("demographic_parity", 1), sf.Ratio(at_least=0)
OPPORTUNITY, ODDS = sf.Gap("equal_opportunity", 1), sf.Gap("equalized_odds", 1)


@cache
def population(name):
    """Return outcomes, decisions, groups, scores and two kinds of strata, and then a proxy."""
    if name == "Adult":
        table, people = read("adult"), adult()
        X = people.encoded()
        score = LogisticRegression(max_iter=1000).fit(X, people.outcome).decision_function(X)
        columns = {"y": people.outcome, "d": score > -1, "z": table["sex"], "score": score}
        wide, thin = table["occupation"], table[["occupation", "age", "education_num"]]
    else:
        races = TWO_RACES if name == "COMPAS" else (*TWO_RACES, "Hispanic", "Other")
        table, people = read("compas").query("race in @races"), compas(races)
        X, score = people.encoded(), table["decile_score"]
        columns = {"y": 1 - people.outcome, "d": score <= 4, "z": table["race"], "score": score}
        wide, thin = table["age_cat"], table[["age", "priors_count", "sex"]]
    cases = pd.DataFrame({**columns, "wide": wide, "thin": thin.groupby([*thin]).ngroup()})
    proxy = LogisticRegression(max_iter=1000).fit(X, cases["z"])
    chances = pd.DataFrame(proxy.predict_proba(X), columns=proxy.classes_)
    return cases.astype({"d": int}).reset_index(drop=True), chances


def some(rows, n, rng):
    return np.isin(np.arange(len(rows)), rng.choice(np.flatnonzero(rows), n, replace=False))


def complete(cases, chances, rng):
    return {"y_true": cases.y, "sensitive_features": cases.z}


def outcomes(assumed, followed=0):
    def hide(cases, chances, rng):
        known = (cases.d == 1) | some(cases.d == 0, followed, rng)
        given = sf.Extrapolated(cases.score, assumed) if isinstance(assumed, int) else assumed
        return {
            "y_true": cases.y.where(known),
            "sensitive_features": cases.z,
            "missing_outcomes": given,
        }

    return hide


def groups(asked):
    def hide(cases, chances, rng):
        z = cases.z.where(some(cases.d >= 0, asked, rng)) if asked else None
        proxy = {
            "group_probabilities": chances,
            "proxy_assumption": None if asked else "calibrated",
        }
        return {"y_true": cases.y, "sensitive_features": z, **proxy}

    return hide


def surveyed(cases, chances, rng):
    asked = some(cases.d >= 0, 600, rng)
    return {
        "y_true": cases.y.where(asked | (cases.d == 1)),
        "sensitive_features": cases.z.where(asked),
        "group_probabilities": chances,
        "missing_outcomes": "at_random",
    }


def neither(cases, chances, rng):
    y = cases.y.where(cases.d == 1)
    proxy = {"group_probabilities": chances, "proxy_assumption": "calibrated"}
    return {"y_true": y, **proxy, "missing_outcomes": "unknown"}


def within(strata):
    return lambda cases, *_: {**complete(cases, *_), "strata": cases[strata]}


def repeated(hide):
    """Give each person one to five rows."""

    def with_copies(cases, chances, rng):
        people = cases.index.repeat(rng.integers(1, 6, len(cases)))
        given = {"decisions": cases.d, **hide(cases, chances, rng)}
        copied = {k: v[people].to_numpy() for k, v in given.items() if isinstance(v, pd.Series)}
        return given | copied | {"clusters": people.to_numpy()}

    return with_copies


def audited(name, rows, hide, promises, seed):
    cases, chances = population(name)
    rng = np.random.default_rng(seed)
    drawn = rng.integers(len(cases), size=rows) if rows else np.arange(len(cases))
    cases, chances = (table.iloc[drawn].reset_index(drop=True) for table in (cases, chances))
    given = {"decisions": cases.d, **hide(cases, chances, rng)}
    return sf.audit(**given, promises=promises, reference=population(name)[0].z[0], rng=rng)


def widths(samples, seed, only):
    print("| Gap | What is known | Coverage | Width |\n|---|---|---|---|")
    for metric, known, hide in [
        ("true_positive_rate", "The approved's outcomes", outcomes("unknown")),
        ("true_positive_rate", "The same, extrapolated with Γ = 2", outcomes(2)),
        ("true_positive_rate", "Also a random 300 of the refused", outcomes("at_random", 300)),
        ("selection_rate", "A proxy", groups(0)),
        ("selection_rate", "Also the groups of a random 300", groups(300)),
    ]:
        if only not in known:
            continue

        def gap(result, metric=metric):
            return (
                result.against_reference.xs(metric, level="metric").drop(result.reference).iloc[0]
            )

        truth = gap(audited("COMPAS", 0, complete, [PARITY], 0))["difference"]
        runs = [gap(audited("COMPAS", 5000, hide, [PARITY], [seed, i])) for i in range(samples)]
        lower, upper = pd.DataFrame(runs)[["difference_lower", "difference_upper"]].to_numpy().T
        covered, width = np.mean((lower <= truth) & (truth <= upper)), np.mean(upper - lower)
        print(f"| {metric.replace('_', ' ')} | {known} | {covered:.1%} | {width:.3f} |", flush=True)


def verdicts(samples, seed, only):
    """With the limit at the true figure, a bound that misses it is a false verdict."""
    on_outcomes, on_all = (
        [OPPORTUNITY, ODDS, sf.Ratio("equal_opportunity", 0)],
        [PARITY, RATIO, ODDS],
    )
    names = ["COMPAS", "Adult", "COMPAS, four races"]
    print(f"| Method | {' | '.join(names)} |\n|---|---|---|---|")
    for method, rows, hide, promises, strata in [
        ("Complete rows", 2000, complete, on_all, None),
        ("Outcomes unknown", 5000, outcomes("unknown"), on_outcomes, None),
        ("Outcomes extrapolated, Γ = 2", 5000, outcomes(2), on_outcomes, None),
        ("Outcomes of a random 300", 5000, outcomes("at_random", 300), on_outcomes, None),
        ("The same, with clusters", 2000, repeated(outcomes("at_random", 300)), on_outcomes, None),
        ("A proxy", 5000, groups(0), on_all, None),
        ("Groups of a random 300", 5000, groups(300), on_all, None),
        ("A proxy, and outcomes unknown", 5000, neither, on_all, None),
        ("Both of a random 600", 5000, surveyed, on_all, None),
        ("A few large strata", 2000, within("wide"), on_all, "wide"),
        ("The same, with clusters", 1000, repeated(within("wide")), on_all, "wide"),
        ("Many thin strata", 2000, within("thin"), on_all, "thin"),
    ]:
        if only not in method:
            continue
        cells = []
        for name in names:
            whole = within(strata) if strata else complete
            truth = audited(name, 0, whole, promises, 0).gaps["observed"]
            wrong = np.zeros((2, len(promises)))
            ratio = np.array([isinstance(promise, sf.Ratio) for promise in promises])
            for i in range(samples):
                gaps = audited(name, rows, hide, promises, [seed, i]).gaps
                high, low = gaps["lower"] > truth, gaps["upper"] < truth
                wrong += np.where(ratio, [high, low], [low, high])
            cells.append("{:.1%} / {:.1%}".format(*wrong.max(axis=1) / samples))
        print(f"| {method} | {' | '.join(cells)} |", flush=True)


def main():
    suites = {"widths": widths, "verdicts": verdicts}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suite", choices=suites)
    parser.add_argument("--samples", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", sf.SubjfairWarning)
    suites[arguments.suite](arguments.samples, arguments.seed, arguments.only)


if __name__ == "__main__":
    main()
