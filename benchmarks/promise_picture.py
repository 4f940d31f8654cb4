"""The README's picture: the true gap of rules that are fair on the sample, and of certified ones.

Run: python -m benchmarks.promise_picture
"""

import warnings

import numpy as np

import subjfair as sf
from subjfair.base.progress import track
from subjfair.presenting.charts.style import COLOURS, GUIDE, axes_or_new

FEATURES = ["income", "history", "district"]
SAMPLES, ROWS, TOLERANCE = 200, 2000, 0.05


def true_gaps(seed, truth):
    cases = sf.datasets.make_lending(ROWS, rng=seed)
    belief = sf.DirichletNetwork().fit(FEATURES, "repaid", "group", data=cases)
    sample = sf.SampledBelief((belief.counts / ROWS).expand_dims("draw"))
    rules = (
        sf.certified_rule(sample, tolerance=TOLERANCE, trust_model=True),
        sf.certified_rule(belief, tolerance=TOLERANCE),
    )
    return [sf.evaluate(rule, truth).gaps.loc["equalized_odds", "mean"] for rule in rules]


def main():
    warnings.simplefilter("ignore", sf.SubjfairWarning)
    truth = sf.datasets.lending_population(FEATURES)
    gaps = np.array([true_gaps(seed, truth) for seed in track(range(SAMPLES), "Sampling")]).T
    ax, jitter = axes_or_new(None, height=2.6), np.random.default_rng(0).uniform(-0.3, 0.3, SAMPLES)
    names = []
    for row, (name, found) in enumerate(
        zip(["Fair on the sample", "Certified"], gaps, strict=True)
    ):
        colours = np.where(found <= TOLERANCE, COLOURS[0], COLOURS[1])
        ax.scatter(100 * found, row + jitter, s=12, c=colours, alpha=0.8, linewidths=0)
        names.append(f"{name}\n{np.mean(found <= TOLERANCE):.0%} within")
    ax.axvline(100 * TOLERANCE, color=GUIDE, linestyle="--")
    ax.set_yticks([0, 1], names)
    ax.set(ylim=(1.5, -0.5), xlabel="True gap between groups, in points (5 were allowed)")
    ax.set_title(f"Each dot is a rule fitted to its own {ROWS:,} generated loans", fontsize=10)
    ax.figure.savefig("docs/images/promise.png", dpi=110)
    print(*names, sep="\n")


if __name__ == "__main__":
    main()
