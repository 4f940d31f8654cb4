"""A belief and each kind of audit from 50 million Parquet rows, beside each engine's own group-by.

The second command times decisions, beside each engine's own scan of the same columns.

    python -m benchmarks.speed_engines [rows]
    python -m benchmarks.speed_engines decide
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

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
# Lotteries are drawn in pandas, and get fewer rows so that the run stays short.
ROWS_DECIDED = {"cut-offs": 20_000_000, "table": 200_000, "learner": 200_000}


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


def fit_rules(cases):
    """Return each rule, with the columns that it reads."""
    columns = [*FEATURES, "score"]
    given = {"sensitive_features": "group", "data": cases}
    belief = sf.DirichletNetwork().fit(FEATURES, "repaid", "group", data=cases)
    learner = sf.FairClassifier(random_state=0)
    learner.fit(cases[columns], cases["repaid"], sensitive_features=cases["group"])
    cutoffs = sf.cutoff_rule("score", "repaid", group_aware=True, **given)
    return {
        "cut-offs": (cutoffs, ["score", "group"]),
        "table": (sf.thompson_rule(belief, rng=0), FEATURES),
        "learner": (learner.rule_, columns),
    }


def scanners():
    """Return each engine's way to open Parquet, and to go through every row and keep none."""
    import dask.dataframe as dd
    import duckdb
    import polars as pl

    return {
        "duckdb": (duckdb.read_parquet, lambda table: sum(map(len, table.to_arrow_reader()))),
        "polars": (pl.scan_parquet, lambda table: sum(map(len, table.collect_batches()))),
        "dask": (
            dd.read_parquet,
            lambda table: table.map_partitions(_size, meta=(None, int)).compute(),
        ),
    }


def _size(part):
    return pd.Series([len(part)])  # Dask would answer `len` itself from the files' metadata.


def measure_decisions(folder):
    rng = np.random.default_rng(0)
    cases = sf.datasets.make_lending(20_000, rng=0)
    cases["score"] = rng.normal(cases["repaid"])
    for job, (rule, columns) in fit_rules(cases).items():
        n_rows = ROWS_DECIDED[job]
        for part, ids in enumerate(np.array_split(np.arange(n_rows), 10)):
            people = cases.sample(len(ids), replace=True, random_state=rng)
            people = people.assign(id=ids, score=rng.normal(people["repaid"]))
            people[["id", *columns]].to_parquet(folder / f"{job} {part}.parquet", index=False)
        for engine, (read, scan) in scanners().items():
            table = read(f"{folder}/{job} *.parquet")
            pairs = [[_timed(_decide, rule, table, scan), _timed(scan, table)] for _ in range(3)]
            ours, theirs = np.median(pairs, axis=0)
            times = f"{ours:.2f} s against {theirs:.2f} s, {ours / theirs:.2f}×"
            print(f"{engine}, {job}, {n_rows:,} rows: {times}", flush=True)


def _decide(rule, table, scan):
    scan(rule.with_decisions(table, ids="id"))


def main():
    match sys.argv[1:]:
        case ["decide"]:
            with tempfile.TemporaryDirectory() as folder:
                return measure_decisions(Path(folder))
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
