"""A belief and each kind of audit from 50 million Parquet rows, beside each engine's own group-by.

Run: python -m benchmarks.speed_engines [rows]
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import subjfair as sf
from benchmarks.timing import in_new_process, peak_gigabytes

FEATURES = ["income", "history", "district"]
KEYS = {
    "belief": [*FEATURES, "repaid", "group"],
    "audit": ["repaid", "approved", "group"],
    "strata": ["repaid", "approved", "group", "history"],
    "missing outcomes": ["seen", "approved", "group"],
    "cut-off": ["repaid", "score >= 0.5", "group"],
    "compare": ["repaid", "approved", "score >= 0.5", "group"],
    "monitor": ["repaid", "approved", "group"],
}
ROWS_A_FILE = 5_000_000


def write_cases(folder, n_rows):
    cases = sf.datasets.make_lending(ROWS_A_FILE, rng=0)
    cases["approved"] = (cases["income"] != "low").astype(int)
    cases["seen"] = cases["repaid"].where(cases["approved"] == 1)
    for part in range(n_rows // ROWS_A_FILE):
        # Each file has scores of its own, or its people would be found to be copies.
        rng = np.random.default_rng(part)
        people = cases.take(rng.permutation(ROWS_A_FILE)).assign(score=rng.random(ROWS_A_FILE))
        people.to_parquet(folder / f"{part}.parquet", index=False)


def open_with(engine, folder):
    """Return the engine's lazy table, and its own way to count it."""
    files = f"{folder}/*.parquet"
    if engine == "polars":
        import polars as pl

        table = pl.scan_parquet(files)
        return (
            table,
            lambda keys: (
                table.group_by(*pl.sql_expr(_quoted(keys))).len().collect(engine="streaming")
            ),
        )
    import duckdb

    table = duckdb.read_parquet(files)
    return table, lambda keys: table.aggregate(", ".join([*_quoted(keys), "count(*)"])).fetchall()


def _quoted(keys):
    return [f'"{key}"' if key.isidentifier() else key for key in keys]


def measure(engine, folder):
    table, count = open_with(engine, folder)
    given = {"sensitive_features": "group", "data": table}
    models = {"now": "approved", "new": "score"}
    ours = {
        "belief": lambda: sf.DirichletNetwork().fit(FEATURES, "repaid", "group", data=table),
        "audit": lambda: sf.audit("repaid", "approved", **given),
        "strata": lambda: sf.audit("repaid", "approved", strata="history", **given),
        "missing outcomes": lambda: sf.audit(
            "seen", "approved", missing_outcomes="unknown", **given
        ),
        "cut-off": lambda: sf.audit("repaid", "score", cutoff=0.5, **given),
        "compare": lambda: sf.compare("repaid", models, cutoff={"new": 0.5}, **given),
        "monitor": lambda: sf.Monitor(sf.Gap()).update("repaid", "approved", **given),
    }
    times = {}
    for job, keys in KEYS.items():
        # The two take turns, so that a change in the machine's load falls on both.
        pairs = [[_timed(ours[job]), _timed(count, keys)] for _ in range(3)]
        times[job] = np.median(pairs, axis=0).tolist()
    print(json.dumps([times, peak_gigabytes()]))


def _timed(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def main():
    match sys.argv[1:]:
        case ["--write", folder, n_rows]:
            return write_cases(Path(folder), int(n_rows))
        case [engine, folder]:
            return measure(engine, folder)
    n_rows = int(sys.argv[1]) if sys.argv[1:] else 50_000_000
    with tempfile.TemporaryDirectory() as folder:
        in_new_process(__spec__.name, "--write", folder, n_rows)
        for engine in ("duckdb", "polars"):
            times, memory = json.loads(in_new_process(__spec__.name, engine, folder))
            for job, (ours, theirs) in times.items():
                print(f"{engine}, {job}: {ours:.2f} s against {theirs:.2f} s, {ours / theirs:.2f}×")
            print(f"{engine}: peak {memory:.2f} GB for {n_rows:,} rows")
    return None


if __name__ == "__main__":
    main()
