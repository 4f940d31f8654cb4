"""How often does a pooled audit clear a gap that is past its limit, and how often would its model?

A table stands for the population. The limit is just under its true gap, so every "within" is false.

    python -m benchmarks.pooling
"""

import argparse
import warnings

import numpy as np
import pandas as pd

import subjfair as sf
from benchmarks.promise_populations import read

# The table, who is selected, the columns, and the rows in a sample.
SETTINGS = [
    ("mortgages", "low_priced == 1", ["race", "sex"], 2000),
    ("compas", "decile_score >= 5", ["sex"], 12_000),
]


def population(name, selected, columns):
    table = read(name).dropna(subset=columns)
    return table[columns].assign(selected=table.eval(selected).astype(int))


def sample_options(people, rows, rng):
    """Return the arguments of one sample's audit, and each group's true rate."""
    columns = [*people.columns.drop("selected")]
    truth = people.groupby(columns)["selected"].mean()
    limit = np.ptp(truth) - 1e-6
    cases = people.sample(rows, replace=True, random_state=rng)
    # A group that the sample lacks is no part of what is audited.
    while cases.groupby(columns).ngroups < len(truth):
        cases = people.sample(rows, replace=True, random_state=rng)
    options = {
        "sensitive_features": columns,
        "data": cases,
        "promises": sf.Gap("demographic_parity", limit),
        "assume": ["independent_rows", "groups_alike"],
        "rng": int(rng.integers(2**31)),
    }
    return options, truth


def verdict_without_pooling(options):
    return sf.audit(None, "selected", **options).gaps["verdict"].item()


def audit_sample(options, truth, pooling):
    result = sf.audit(None, "selected", pooling=pooling, **options)
    gap = result.gaps.iloc[0]
    errors = result.by_group[["observed", "mean"]].sub(truth.to_numpy(), axis=0).abs().mean()
    return {
        "false within": gap["verdict"] == "within",
        "verdict changed": gap["verdict"] != verdict_without_pooling(options),
        "model would clear": gap["model_upper"] <= options["promises"].at_most,
        "error of observed": errors["observed"],
        "error of pooled": errors["mean"],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=20)
    parser.add_argument("--unpooled-samples", type=int, default=400)
    parser.add_argument("--scales", type=float, nargs="+", default=[0.001, 1])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", sf.SubjfairWarning)
    for name, selected, columns, rows in SETTINGS:
        people = population(name, selected, columns)
        rng = np.random.default_rng(arguments.seed)
        n_samples = max(arguments.samples, arguments.unpooled_samples)
        samples = [sample_options(people, rows, rng) for _ in range(n_samples)]
        cleared = np.mean([verdict_without_pooling(options) == "within" for options, _ in samples])
        print(f"{name} by {columns}, unpooled: false within {cleared:.1%}", flush=True)
        for scale in arguments.scales:
            pooling = sf.Pooling(prior_scale=scale)
            found = [audit_sample(*each, pooling) for each in samples[: arguments.samples]]
            means = pd.DataFrame(found).mean()
            figures = ", ".join(f"{what} {value:.1%}" for what, value in means.items())
            print(f"{name} by {columns}, prior_scale {scale:g}: {figures}", flush=True)


if __name__ == "__main__":
    main()
