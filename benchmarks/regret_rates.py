"""How regret grows with the horizon: linearly under fairness across time, and slower in hindsight.

It fails if a slope is not where theory puts it.

Run: python -m benchmarks.regret_rates
"""

import numpy as np
import pandas as pd

import subjfair as sf
from subjfair.online import FairAcrossTime, problems

HORIZONS = 10 ** np.arange(2, 7)
INSTANCES = {"coin": problems.coin(), **{f"M = {m}": problems.slow_learning(m) for m in (1, 2)}}
# The slope of CAFE's exact regret under A. A factor of log T lifts it above M / (M + 1).
CAFE_SLOPES = {"coin": 0.10, "M = 1": 0.62, "M = 2": 0.81}


def regret_under_a(kind, problem, horizon):
    result = sf.simulate(kind(problem, int(horizon)), runs=400, rng=0)
    return result.to_pandas().regret["A"]


def main():
    rows = {
        (name, kind.__name__): [regret_under_a(kind, problem, horizon) for horizon in HORIZONS]
        for name, problem in INSTANCES.items()
        for kind in (FairAcrossTime, sf.Cafe, sf.Ratchet)
    }
    table = pd.DataFrame(rows, index=HORIZONS).T
    slopes = pd.Series(np.polyfit(np.log(HORIZONS), np.log(table.T), 1)[0], table.index)
    print("Regret under A, by horizon, and its slope on logarithmic axes")
    print(table.round(1).assign(slope=slopes.round(2)).to_string())
    for name, slope in CAFE_SLOPES.items():
        assert abs(slopes[name, "FairAcrossTime"] - 1) < 0.001, name
        assert abs(slopes[name, "Cafe"] - slope) < 0.02, name


if __name__ == "__main__":
    main()
