"""Which prior keeps a real disparity visible in a sparse table, and which rule is fairer?

COMPAS stands for the population. Run: SUBJFAIR_DATA=... python -m benchmarks.prior
"""

import warnings

import numpy as np
import pandas as pd

import subjfair as sf
from benchmarks.compas_table import compas_population, sample_counts
from subjfair.base.progress import track

SAMPLES = 200
SIZES = (100, 500, 2000)
PAIR = ["African-American / Male", "Caucasian / Male"]


def false_positive_gap(counts, prior, policy, rng):
    """Return posterior draws of the signed gap between the pair, under a fixed policy."""
    alpha = (counts + prior / counts.size).sel(outcome=0, group=PAIR).values
    flagged = policy @ alpha
    rates = rng.beta(flagged, alpha.sum(axis=0) - flagged, size=(2000, 2))
    return rates[:, 0] - rates[:, 1]


def main():
    warnings.simplefilter("ignore", sf.SubjfairWarning)
    population = compas_population()
    truth = sf.SampledBelief(population.expand_dims("draw"))
    best = sf.bayes_rule(truth)
    rates = sf.evaluate(best, truth).by_group["mean"].xs("false_positive_rate", level="metric")
    true_gap = rates[PAIR[0]] - rates[PAIR[1]]
    n_rates = population.sizes["outcome"] * population.sizes["group"]
    priors = {
        "1 in all": 1,
        "1 a rate (default)": n_rates,
        "4 a rate": 4 * n_rates,
        "1/2 an entry": population.size / 2,
        "1 an entry": population.size,
    }

    rng, rows = np.random.default_rng(0), []
    for n in track([n for n in SIZES for _ in range(SAMPLES)], "Sampling"):
        counts = sample_counts(population, n, rng)
        for name, prior in priors.items():
            gaps = false_positive_gap(counts, prior, best.table[1].to_numpy(), rng)
            lower, upper = np.quantile(gaps, [0.025, 0.975])
            row = {"gap kept": gaps.mean() / true_gap, "covered": lower <= true_gap <= upper}
            belief = sf.DirichletNetwork(prior=prior).fit_counts(counts)
            for choose in (sf.credible_rule, sf.marginal_rule):
                rule = choose(belief, fairness_weight=0.99)
                true = rule.scores_in(truth.space, population.values)
                row[f"{rule.method} U"] = float(true["utility"])
                row[f"{rule.method} C×1000"] = 1000 * float(true["dependence"])
            rows.append({"rows": n, "prior": name, **row})

    print(f"True false positive gap, {PAIR[0]} less {PAIR[1]}: {true_gap:.3f}")
    print(f"Means over {SAMPLES} samples. U and C are true values at a fairness weight of 0.99.")
    print(pd.DataFrame(rows).groupby(["rows", "prior"], sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    main()
