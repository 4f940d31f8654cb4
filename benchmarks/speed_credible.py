"""The credible rule beside the paper's projected gradient ascent, at p = q = 2 and λ = 0.9.

The ascent is tuned in its own favour. It gets the fewest draws with which it comes within 1e-4 of
the optimum for each of five seeds, and the best step size for each, and it is stopped at the very
step that gets there. Tuning and checking are not timed.

Run: SUBJFAIR_DATA=... python -m benchmarks.speed_credible
"""

import itertools
import sys

import numpy as np

import subjfair as sf
from benchmarks.timing import in_new_process, peak_gigabytes, seconds
from subjfair.measures.dependence import imbalance
from subjfair.measures.quadratic import dirichlet_dependence
from subjfair.rules.balanced.solvers.simplex import project

WEIGHT, NEAR = 0.9, 1e-4
DRAWS = (3, 10, 20, 30, 50, 100, 200, 500)
SEEDS, MOST_STEPS = 5, 100


def compas_belief():
    table = sf.datasets.load_compas()
    table["priors"] = table["priors_count"].clip(upper=13)
    table["juvenile"] = table.filter(like="juv_").any(axis="columns")
    features = ["age_cat", "priors", "c_charge_degree", "juvenile"]
    return sf.DirichletNetwork().fit(features, "two_year_recid", ["race", "sex"], table)


def generated_belief(n_cells):
    """Return 12 groups whose cells differ, with 50 cases a cell, as COMPAS has."""
    rng = np.random.default_rng(0)
    merit, proxy = rng.normal(size=(2, n_cells, 1, 1))
    outcome, group = np.array([[-0.6], [0.6]]), np.linspace(-0.5, 0.5, 12)
    shares = np.exp(merit * (outcome + group) + 0.5 * proxy * np.cos(np.arange(12)))
    shares *= rng.dirichlet(np.full(12, 2))
    return sf.DirichletNetwork().fit_counts(rng.poisson(50 * n_cells * shares / shares.sum()))


def drawn_problem(belief, k, seed):
    """Let k worlds stand for the belief in both terms, as the paper does."""
    alpha = belief.concentration
    worlds = np.random.default_rng(seed).dirichlet(alpha.ravel(), k).reshape(k, *alpha.shape)
    imbalances = np.moveaxis(imbalance(worlds), 1, 0).reshape(len(alpha), -1) / np.sqrt(k)
    return worlds.mean(axis=0).sum(axis=2), imbalances


def ascent(gains, d, step, steps):
    policy = np.full(gains.shape, 0.5)
    for _ in range(steps):
        policy = project(policy + step * ((1 - WEIGHT) * gains - 2 * WEIGHT * (d @ (d.T @ policy))))
        yield policy


def time_ascent(belief, best_policy, k, seed):
    """Return the seconds that the best step size takes to get near the optimum, if any does."""
    gains, penalty = belief.mean_joint().sum(axis=2), dirichlet_dependence(belief.concentration)

    def value(policy):
        return (1 - WEIGHT) * np.vdot(gains, policy) - WEIGHT * penalty(policy)

    goal, problem = value(best_policy) - NEAR, drawn_problem(belief, k, seed)
    best, most = None, MOST_STEPS
    for step in len(gains) * 2.0 ** np.arange(6, -1, -1):
        values = map(value, ascent(*problem, step, most))
        if steps := next((n for n, found in enumerate(values, 1) if found >= goal), None):
            best, most = (step, steps), steps - 1
    return best and seconds(lambda: list(ascent(*drawn_problem(belief, k, seed), *best)), 3)


def tuned_ascent(belief, best_policy):
    """Return the fewest draws that work for every seed, and the median seconds with them."""
    for k in DRAWS:
        runs = (time_ascent(belief, best_policy, k, seed) for seed in range(SEEDS))
        if len(times := list(itertools.takewhile(bool, runs))) == SEEDS:
            return k, np.median(times)
    raise RuntimeError("The ascent never came near the optimum.")


def time_ours(belief):
    def work():
        vars(belief).pop("_mean", None)  # Both methods start from the posterior's parameters alone.
        return sf.credible_rule(belief, None, WEIGHT)

    return seconds(work, 21), work()


def main():
    if sys.argv[1:] == ["--memory"]:
        sf.credible_rule(generated_belief(100_000), None, WEIGHT)
        print(peak_gigabytes())
        return
    memory = float(in_new_process(__spec__.name, "--memory"))
    for belief in (compas_belief(), generated_belief(10_000)):
        ours, rule = time_ours(belief)
        k, theirs = tuned_ascent(belief, rule.table.to_numpy())
        print(
            f"{belief.space}: {1e3 * ours:.2f} ms, gap {rule.settings['optimality_gap']:.0e}; "
            f"ascent {1e3 * theirs:.1f} ms ({k} draws); {theirs / ours:.1f}× faster"
        )
    larger, rule = time_ours(generated_belief(100_000))
    print(
        f"100,000 cells: {1e3 * larger:.0f} ms, gap {rule.settings['optimality_gap']:.0e}; "
        f"{larger / ours:.1f}× the time of 10,000; peak {memory:.2f} GB"
    )


if __name__ == "__main__":
    main()
