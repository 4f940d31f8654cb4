"""Picking a limit after seeing the rules.

The population and its frozen score are those of `benchmarks.cutoffs`.

    python -m benchmarks.picking pick   # an adversary picks any rule that breaks its promise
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


def main():
    suites = {"pick": pick}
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
