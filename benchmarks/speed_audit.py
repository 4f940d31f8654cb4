"""The audit of COMPAS by race × sex beside fairlearn's bootstrap, then the audit at its limits.

fairlearn gives intervals for three metrics; 100 bootstraps are timed and scaled to 1,000. The audit
gives them for seven, with the six verdicts.

Run: SUBJFAIR_DATA=... python -m benchmarks.speed_audit
"""

import contextlib
import tracemalloc
import warnings
from functools import partial

import numpy as np
import pandas as pd
from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate, true_positive_rate

import subjfair as sf
from benchmarks.timing import seconds

TIMED, BOOTSTRAPS = 100, 1000
METRICS = {f.__name__: f for f in (selection_rate, true_positive_rate, false_positive_rate)}


def beside_fairlearn():
    table = sf.datasets.load_compas()
    y, flagged = table["two_year_recid"], (table["decile_score"] > 4).astype(int)
    groups = table[["race", "sex"]]
    ours = partial(sf.audit, y, flagged, sensitive_features=groups, rng=0)
    theirs = partial(
        MetricFrame, metrics=METRICS, y_true=y, y_pred=flagged, sensitive_features=groups
    )
    observed = ours().by_group["observed"].unstack()[list(METRICS)]
    np.testing.assert_allclose(observed, theirs().by_group)

    bootstrap = partial(theirs, n_boot=TIMED, ci_quantiles=[0.025, 0.975], random_state=0)
    with warnings.catch_warnings(action="ignore"):  # Resamples often lose a tiny group.
        slow = seconds(bootstrap, repeats=1) * BOOTSTRAPS / TIMED
    fast = seconds(ours, repeats=11)
    print(f"COMPAS: fairlearn {slow:.0f} s, subjfair {1000 * fast:.0f} ms, {slow / fast:,.0f}×")


def many_groups():
    rng = np.random.default_rng(0)
    y, decisions = rng.integers(2, size=(2, 200_000))
    for n_groups in (10, 100, 1000):
        groups = rng.integers(n_groups, size=len(y))
        work = partial(sf.audit, y, decisions, sensitive_features=groups, rng=0)
        took = seconds(work, repeats=1)
        tracemalloc.start()
        work()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"{n_groups:,} groups, {len(y):,} rows: {took:.2f} s, {peak / 1e6:.0f} MB at most")


def id_column():
    rows = np.arange(1_000_000)
    table = pd.DataFrame({"y": rows % 2, "d": rows % 3 == 0, "id": rows.astype(str)})

    def refused():
        with contextlib.suppress(sf.InputError):
            sf.audit("y", "d", sensitive_features="id", data=table)
            raise AssertionError("The id column was audited.")

    print(f"An id column of {len(rows):,} rows is refused in {1000 * seconds(refused):.0f} ms")


if __name__ == "__main__":
    beside_fairlearn()
    many_groups()
    id_column()
