"""Figure 4 of "Subjective Fairness", averaged over many worlds and samples.

Each seed draws a true y → x → z network with four values a variable, and 100 cases from it. The
sampling rule climbs on k = 10 posterior draws, and the marginal rule on the posterior mean. The
paper does not give its true model, so the shape is comparable and the numbers are not.

Run: python -m benchmarks.figure4 [--seeds 100] [--out docs/images/figure4.png]
"""

import argparse
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import subjfair as sf
from subjfair.base.progress import track
from subjfair.presenting.charts.style import COLOURS

SIZE, CASES, K = 4, 100, 10
WEIGHTS = (0, 0.25, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99, 1)


def true_world(rng):
    outcome = rng.dirichlet(np.full(SIZE, 5))
    cell_given_outcome, group_given_cell = rng.dirichlet(np.full(SIZE, 0.5), size=(2, SIZE))
    return np.einsum("y,yx,xz->xyz", outcome, cell_given_outcome, group_given_cell)


def one_seed(seed):
    rng = np.random.default_rng(seed)
    world = true_world(rng)
    truth = sf.SampledBelief(world[None])
    counts = rng.multinomial(CASES, world.ravel()).reshape(world.shape)
    belief = sf.DirichletNetwork("y->x->z").fit_counts(counts)
    ascent = {"method": "projected", "steps": 200}
    for weight in WEIGHTS:
        rules = {
            "sampling": sf.credible_rule(belief, None, weight, draws=K, rng=seed, **ascent),
            "marginal": sf.marginal_rule(belief, None, weight, **ascent),
        }
        for name, rule in rules.items():
            views = {"estimated": rule.trace.iloc[-1], "true": sf.evaluate(rule, truth)}
            for view, found in views.items():
                yield view, name, weight, found.utility, found.dependence


def run(seeds):
    """Return the mean and its standard error, by view, rule and weight."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sf.SubjfairWarning)
        rows = [row for seed in track(range(seeds), "Seeds") for row in one_seed(seed)]
    table = pd.DataFrame(rows, columns=["view", "rule", "weight", "utility", "dependence"])
    return table.groupby(["view", "rule", "weight"]).agg(["mean", "sem"])


def draw(table):
    figure, axes = plt.subplots(
        2, 2, figsize=(9, 6), sharex=True, sharey="row", layout="constrained"
    )
    for row, quantity in zip(axes, ["utility", "dependence"], strict=True):
        for ax, view in zip(row, ["estimated", "true"], strict=True):
            for name, style, colour in zip(
                ["sampling", "marginal"], ["o-", "s--"], COLOURS, strict=False
            ):
                curve = table.loc[view, name][quantity]
                errors = 2 * curve["sem"]
                options = {"fmt": style, "color": colour, "capsize": 3, "markersize": 4}
                ax.errorbar(curve.index, curve["mean"], errors, label=f"{name} rule", **options)
            ax.set_title(f"{view.capitalize()} {quantity}")
        row[0].set_ylabel(f"{quantity.capitalize()} (± 2 standard errors)")
    for ax in axes[-1]:
        ax.set_xlabel("Fairness weight λ")
    axes[0, 0].legend(frameon=False)
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--out", default="docs/images/figure4.png")
    arguments = parser.parse_args()
    table = run(arguments.seeds)
    print(table.round(4).to_string())
    draw(table).savefig(arguments.out, dpi=100)


if __name__ == "__main__":
    main()
