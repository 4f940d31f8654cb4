"""Picking a limit after seeing the rules, and the intervals of `evaluate` on rows.

The population and its frozen score are those of `benchmarks.cutoffs`.

    python -m benchmarks.picking pick        # an adversary picks any rule that breaks its promise
    python -m benchmarks.picking intervals   # how often 95% intervals on later rows hold the truth
"""

import argparse
import warnings

import numpy as np
import pandas as pd

import subjfair as sf
from benchmarks.cutoffs import keeps, load

LIMITS = [0.75, 0.8, 0.85, 0.9]


def one_at_a_time(*rows, **options):
    return lambda limit: sf.cutoff_rule(*rows, promises=sf.Ratio(at_least=limit), **options)


def together(*rows, **options):
    return sf.certified_frontier(sf.cutoff_rule, *rows, limits=LIMITS, **options).pick


def pick(data, samples, seed):
    """Yield whether every rule on offer keeps its promise, and the true accuracy at four fifths."""
    for sample in range(samples):
        rng = np.random.default_rng([seed, sample])
        rows = rng.integers(len(data.y), size=2000)
        options = {"sensitive_features": data.z[rows], "group_aware": True}
        options["rng"] = int(rng.integers(2**31))
        for exact in (True, False):
            for way in (one_at_a_time, together):
                rule_at = way(data.score[rows], data.y[rows], exact=exact, **options)
                chosen = {x: rule_at(x).decide(data.score, data.z).to_numpy() for x in LIMITS}
                kept = [keeps(sf.Ratio(at_least=x), c, data.y, data.z) for x, c in chosen.items()]
                found = {"all kept": all(kept), "accuracy": (chosen[0.8] == data.y).mean()}
                yield {"case": f"exact={exact}, {way.__name__}", **found}


def true_figures(chance, y, z):
    rates, *given = (pd.Series(chance[r]).groupby(z[r]).mean() for r in (y >= 0, y == 0, y == 1))
    return {
        "utility": np.where(y == 1, chance, 1 - chance).mean(),
        "impact_ratio": rates.min() / rates.max(),
        "share_selected": chance.mean(),
        "demographic_parity": np.ptp(rates),
        "equalized_odds": max(map(np.ptp, given)),
        "group's rate": rates.iloc[0],
    }


def intervals(data, samples, seed):
    """Yield whether each interval holds the truth, for cut-offs and for a lottery."""
    rng = np.random.default_rng(seed)
    rows = rng.integers(len(data.y), size=2000)
    for name, randomized in (("cut-offs", False), ("lottery", True)):
        options = {"promises": sf.Ratio(), "group_aware": True, "randomized": randomized}
        model = sf.FairClassifier(data.model, prefit="unseen", random_state=seed, **options)
        model.fit(data.X[rows], data.y[rows], sensitive_features=data.z[rows])
        truth = pd.Series(true_figures(model.predict_proba(data.X, data.z)[:, 1], data.y, data.z))
        for n in (200, 2000):
            for _ in range(samples):
                later = rng.integers(len(data.y), size=n)
                given = {"y_true": data.y[later], "sensitive_features": data.z[later]}
                found = sf.evaluate(model, data.X[later], **given, criteria=sf.Share(), rng=rng)
                table = found.to_pandas()
                table.loc["group's rate"] = found.by_group.iloc[0]
                held = truth.between(*(table.loc[truth.index, end] for end in ("lower", "upper")))
                yield {"case": f"{name}, {n:,} rows", **held, "denied": bool(found.caveats)}


def main():
    suites = {"pick": pick, "intervals": intervals}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suite", choices=suites)
    parser.add_argument("--samples", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    found = suites[arguments.suite](load("compas"), arguments.samples, arguments.seed)
    print(pd.DataFrame(found).groupby("case", sort=False).mean().round(4).to_string())


if __name__ == "__main__":
    main()
