"""Time a group-blind FairClassifier beside fairlearn's ExponentiatedGradient.

Both fit the same learner to the same 8,000 Adult rows. SUBJFAIR_DATA names the folder of tables.
"""

import time

import numpy as np
from fairlearn.reductions import EqualizedOdds, ExponentiatedGradient

import subjfair as sf
from benchmarks.promise import TOLERANCE, learner, load

ROWS = 8000
REPEATS = 3


def cpu_seconds(model, X, y, z):
    start = time.process_time()
    model.fit(X, y, sensitive_features=z)
    return time.process_time() - start


def main():
    (_, y, z), X = load("adult")
    times = []
    for seed in range(REPEATS):
        rows = np.random.default_rng(seed).integers(len(y), size=ROWS)
        models = (
            sf.FairClassifier(learner(), tolerance=TOLERANCE, random_state=seed),
            ExponentiatedGradient(learner(), EqualizedOdds(difference_bound=TOLERANCE / 2)),
        )
        times.append([cpu_seconds(model, X[rows], y[rows], z[rows]) for model in models])
    ours, theirs = np.median(times, axis=0)
    print(f"FairClassifier {ours:.2f} s, ExponentiatedGradient {theirs:.2f} s of CPU time")
    print(f"{theirs / ours:.1f}× faster")


if __name__ == "__main__":
    main()
