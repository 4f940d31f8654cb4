"""`subjfair decide` with the default learner, against pandas reading and writing as much.

    python -m benchmarks.speed_decide [--rows 1000000] [--most 10000000] [--repeats 1] [--aware]

The rule is what `subjfair fit --model learner` makes of generated applicants, and `decide` runs
with its default options, so it explains each decision. pandas reads the same CSV file, and writes
the very table that `decide` wrote, which it is handed as a Parquet file. The time to open that is
not counted. Each program runs in a new process, and its imports are counted.

The times are for `--rows`, and the second peak of memory is for `--most`. Ten million rows need
about 5 GB in the temporary folder.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from pathlib import Path

from benchmarks.timing import in_new_process

SUBJFAIR = "from subjfair.cli import main; main()"
FIT = (
    "fit past.csv --outcome repaid --sensitive race --model learner --tolerance 0.05 "
    "--features income,debt_ratio,late_payments,years_of_credit,housing --out rule.json"
)
PANDAS = """
import time, pandas as pd
pd.read_csv("rows.csv")
wall, cpu = time.perf_counter(), time.process_time()
decided = pd.read_parquet("decided.parquet")
print(time.perf_counter() - wall, time.process_time() - cpu)
decided.to_csv("pandas.csv", index=False)
"""
WAYS = {"with --id": "--id id", "without": ""}
IN_A_PART = 1_000_000  # rows


def write(folder, n_rows, n_most):
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv

    from subjfair.datasets import make_applicants

    make_applicants(rng=0).to_csv(folder / "past.csv", index=False)
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    for name, size in {"rows": n_rows, "most": n_most}.items():
        with (folder / f"{name}.csv").open("wb") as file:
            for start in range(0, size, IN_A_PART):
                rows = make_applicants(min(IN_A_PART, size - start), rng=start + 1)
                rows.insert(0, "id", 10**8 + start + np.arange(len(rows)))
                file.write(b"" if start else f"{','.join(rows)}\n".encode())
                pyarrow.csv.write_csv(pa.Table.from_pandas(rows), file, options)


def measure(program, arguments=""):
    """Return a program's wall seconds, CPU seconds and peak megabytes, and what it printed."""
    command = [sys.executable, "-c", program, *arguments.split()]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as child:
        printed = child.stdout.read().decode()
        _, status, used = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{command} failed: {printed}")
    peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return time.perf_counter() - start, used.ru_utime + used.ru_stime, peak, printed


def decide(name, way, out="decided.csv"):
    return measure(SUBJFAIR, f"decide rule.json {name}.csv --out {out} {WAYS[way]}")[:3]


def pandas():
    wall, cpu, peak, printed = measure(PANDAS)
    wall_to_open, cpu_to_open = map(float, printed.split())
    return wall - wall_to_open, cpu - cpu_to_open, peak


def compare(way, repeats):
    decide("rows", way, out="decided.parquet")
    runs = [(decide("rows", way), pandas()) for _ in range(repeats)]
    medians = [
        [*map(statistics.median, zip(*each, strict=True))] for each in zip(*runs, strict=True)
    ]
    for name, (wall, cpu, peak) in zip((f"decide, {way}", "pandas"), medians, strict=True):
        print(f"{name:18} {wall:6.2f} s  {cpu:6.2f} s of CPU  {peak:5.0f} MB")
    wall, cpu, _ = (ours / theirs for ours, theirs in zip(*medians, strict=True))
    print(f"{'ratio':18} {wall:6.2f}    {cpu:6.2f}")


def report_memory(n_rows):
    """Run both ways side by side, since neither is timed."""
    with ThreadPoolExecutor() as pool:
        runs = {way: pool.submit(decide, "most", way, f"{at}.csv") for at, way in enumerate(WAYS)}
    for way, run in runs.items():
        print(f"{n_rows:,} rows, {way}: {run.result()[2]:.0f} MB at most")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--most", type=int, default=10_000_000, help="0 leaves that run out")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--aware", action="store_true", help="fit a rule that reads the group")
    parser.add_argument("--write", type=Path, help="only write the files, to this folder")
    options = parser.parse_args()
    if options.write:
        write(options.write, options.rows, options.most)
        return
    with tempfile.TemporaryDirectory() as folder:
        # Installed packages come compiled, so both programs get somewhere to keep their bytecode.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ.setdefault("PYTHONPYCACHEPREFIX", str(Path(folder) / "bytecode"))
        # A child's peak memory starts from its parent's, so the parent stays small.
        sizes = "--rows", options.rows, "--most", options.most
        in_new_process("benchmarks.speed_decide", *sizes, "--write", folder)
        with chdir(folder):
            measure(SUBJFAIR, FIT + " --group-aware" * options.aware)
            print(f"{options.rows:,} rows, {Path('rows.csv').stat().st_size / 1e6:,.0f} MB")
            for way in WAYS:
                compare(way, options.repeats)
            if options.most:
                report_memory(options.most)


if __name__ == "__main__":
    main()
