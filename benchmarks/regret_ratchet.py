"""Each policy's regret at T = 10,000 beside CAFE's, and the hypothesis under which it does worst.

It fails if the ratchet misses a target.

Run: python -m benchmarks.regret_ratchet
"""

import numpy as np
import pandas as pd

import subjfair as sf
from subjfair.online import FairAcrossTime, QuantileRatchet, UnconstrainedLearner, problems

HORIZON = 10_000
# Each problem, its runs under each hypothesis, and the most that the ratchet's share may be.
CASES = {
    "coin": (problems.coin(), 20_000, 1.0),
    "M = 1": (problems.slow_learning(1), 5000, 0.52),
    "M = 2": (problems.slow_learning(2), 5000, 0.42),
    "flat loans": (problems.loans("flat"), 1000, 0.75),
    "scaled loans": (problems.loans("scaled"), 600, 0.37),
}
KINDS = [
    sf.Cafe,
    sf.BayesianCafe,
    sf.Ratchet,
    QuantileRatchet,
    UnconstrainedLearner,
    FairAcrossTime,
]


def compare(result, cafe):
    (mean, error), (base, base_error) = result.mean.iloc[-1], cafe.mean.iloc[-1]
    ratios = result.to_pandas().regret / cafe.to_pandas().regret
    return {
        "regret": mean,
        "error": error,
        "share": mean / base,
        "share_error": 0 if result is cafe else np.hypot(error, mean / base * base_error) / base,
        "worst_under": ratios.idxmax(),
        "its_regret": result.to_pandas().regret[ratios.idxmax()],
        "cafes_regret": cafe.to_pandas().regret[ratios.idxmax()],
    }


def main():
    for name, (problem, runs, target) in CASES.items():
        results = [
            sf.simulate(kind(problem, HORIZON), runs=runs, rng=seed)
            for seed, kind in enumerate(KINDS)
        ]
        table = pd.DataFrame([compare(r, results[0]) for r in results], [r.policy for r in results])
        print(f"\n{name} ({runs:,} runs under each hypothesis; the ratchet's target is {target})")
        print(table.round(3).to_string(), flush=True)
        assert table.share["Ratchet"] <= target, name


if __name__ == "__main__":
    main()
