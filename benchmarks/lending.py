"""The regression ratchet on real applicants: its regret, its violations and its warnings.

Each run draws 10,000 people from a table, with replacement. SUBJFAIR_DATA names the tables' folder.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import subjfair as sf
from benchmarks.lending_markets import MARKETS, market
from subjfair.replaying.markets import FeatureMarket

PEOPLE = 10_000
# Past cases, fade, and whether the market worsens halfway.
SETTINGS = {
    "cold": (0, 0.0, False),
    "past": (100, 0.0, False),
    "fade": (0, 0.001, False),
    "worsening-fade": (0, 0.001, True),
    "worsening": (0, 0.0, True),
    "logistic": (100, 0.0, False),  # The outcomes are drawn from the table's regression.
}


def reference(X, good, gain):
    """Return the decisions of a lender who knows the whole table, by another library's fit."""
    fit = LogisticRegression(C=1e6).fit(X, good)
    return (0.5 + (fit.decision_function(X) + np.log(gain)) / np.linalg.norm(fit.coef_)).clip(0, 1)


def runs(name, setting, seeds):
    X, good, gain = table = market(name)
    (past, fade, worsening), best = SETTINGS[setting], reference(*table)
    chance = LogisticRegression(C=1e6).fit(X, good).predict_proba(X)[:, 1]
    for seed in seeds:
        rng = np.random.default_rng(seed)
        rows, known = table.arrivals(PEOPLE, rng, worsening), rng.integers(len(good), size=past)
        earlier, later = good[known], good[rows]
        if setting == "logistic":
            earlier, later = (rng.random(len(some)) < chance[some] for some in (known, rows))
        policy = sf.RegressionRatchet(gain, horizon=PEOPLE, fade=fade)
        if past:
            policy.learn(X[known], earlier)
        faced = FeatureMarket(policy, X[rows], later, rng)
        made, start = faced.run(policy, delay=0), PEOPLE // 2 * worsening
        yield {
            "profit": faced.profits(made)[start:].sum(),
            "reference": faced.profits(best[rows])[start:].sum(),
            "violations": len(faced.audit(made).violations),
            "warned": np.inf if policy.misfit_at is None else policy.misfit_at - start,
            "stuck": any("exploration" in caveat for caveat in policy.caveats),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=[*SETTINGS])
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--first-seed", type=int, default=0)
    given = parser.parse_args()
    warnings.simplefilter("ignore", sf.SubjfairWarning)
    print(
        "| Setting | Table | Profit | Regret | Violations | Drift warnings | Median delay | Stuck |"
    )
    print("|---" * 8 + "|")
    for setting in given.settings:
        for name in MARKETS:
            found = pd.DataFrame(runs(name, setting, given.first_seed + np.arange(given.seeds)))
            lost = (found.reference - found.profit) / found.reference.mean()
            cells = [
                f"{found.profit.mean():.0f} ± {found.profit.sem():.0f}",
                "" if SETTINGS[setting][2] else f"{lost.mean():.1%} ± {100 * lost.sem():.1f}",
                found.violations.sum(),
                np.isfinite(found.warned).sum(),
                f"{found.warned.median():.0f}",
                found.stuck.sum(),
            ]
            print("|", " | ".join(map(str, [setting, name, *cells])), "|", flush=True)


if __name__ == "__main__":
    main()
