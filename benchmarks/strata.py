"""How often are cut-offs' promises kept within strata, and promises of equal accuracy?

The tables and their frozen scores are those of `benchmarks.cutoffs`.

    python -m benchmarks.strata
"""

import argparse
import warnings

import numpy as np
import pandas as pd

import subjfair as sf
from benchmarks.cutoffs import classifier, load
from benchmarks.promise_populations import POPULATIONS

WITHIN = [
    ("compas", "c_charge_degree", sf.Ratio()),
    ("compas", "priors_count", sf.Ratio()),
    ("compas", "priors_count", sf.Gap("equal_opportunity", 0.15)),
    ("adult", "occupation", sf.Ratio()),
]
ACCURACY = [("compas", sf.Gap("accuracy_parity", 0.08)), ("adult", sf.Gap("accuracy_parity", 0.08))]


def keeps_within(promise, selected, data, stratum):
    """Judge a rule on the whole population, by the weights of Mantel and Haenszel."""
    among = data.y == 1 if promise.criterion == "equal_opportunity" else data.y >= 0
    cells = pd.Series(selected[among]).groupby([stratum[among], data.z[among]])
    rates, sizes = cells.mean().unstack().dropna(), cells.size().unstack().dropna()
    weights = sizes.prod(axis=1) / sizes.sum(axis=1)
    low, high = sorted(np.average(rates, axis=0, weights=weights))
    if isinstance(promise, sf.Gap):
        return high - low <= promise.at_most
    return low >= promise.at_least * high


def keeps_accuracy(promise, selected, data, _):
    right = np.where(data.y == 1, selected, 1 - selected)
    return np.ptp(pd.Series(right).groupby(data.z).mean()) <= promise.at_most


def cutoffs(aware, stratum=None, **options):
    def method(data, rows, promises, seed):
        rule = sf.cutoff_rule(
            data.score[rows],
            data.y[rows],
            sensitive_features=data.z[rows],
            strata=None if stratum is None else stratum[rows],
            promises=promises,
            group_aware=aware,
            rng=seed,
            **options,
        )
        return rule.probabilities(data.score, data.z)[1].to_numpy()

    return method


def measure(label, method, name, promise, keeps, stratum, arguments):
    data, found = load(name), []
    for sample in range(arguments.samples):
        rng = np.random.default_rng([arguments.seed, sample])
        rows = rng.integers(len(data.y), size=arguments.rows)
        try:
            selected = method(data, rows, [promise], int(rng.integers(2**31)))
        except sf.NoRuleError:
            continue
        accuracy = np.where(data.y == 1, selected, 1 - selected).mean()
        found.append((accuracy, keeps(promise, selected, data, stratum)))
    accuracy, kept = np.mean(found or [(np.nan, np.nan)], axis=0)
    no_rule = 1 - len(found) / arguments.samples
    print(
        f"| {name} | {promise} | {label} | {accuracy:.3f} | {kept:.1%} | {no_rule:.1%} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--samples", type=int, default=200)
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Table | Promise | Rule | Accuracy | Kept | No rule |", "|---" * 6 + "|", sep="\n")
    for name, column, promise in WITHIN:
        stratum = POPULATIONS[name]().features[column].to_numpy()[1::2]
        for aware in (False, True):
            label = f"{'Aware' if aware else 'One cut-off'}, within {column}"
            measure(label, cutoffs(aware, stratum), name, promise, keeps_within, stratum, arguments)
    methods = {
        "Aware": cutoffs(aware=True),
        "Aware, `exact=False`": cutoffs(aware=True, exact=False),
        "Blind lottery": classifier,
    }
    for name, promise in ACCURACY:
        for label, method in methods.items():
            measure(label, method, name, promise, keeps_accuracy, None, arguments)


if __name__ == "__main__":
    main()
