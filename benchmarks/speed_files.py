"""`subjfair audit` on a large CSV file, against pandas' read_csv and value_counts.

    python -m benchmarks.speed_files [--rows 5000000] [--repeats 3] [--alone] [--scores]

The file is COMPAS resampled, with an id, a continuous score and a decision: 79 bytes a row. It is
written to a temporary folder. Each program runs in a new process, and its imports are counted.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.timing import in_new_process

AUDIT = "audit --decision flagged --outcome two_year_recid --sensitive race --json"
PROGRAMS = {
    "subjfair audit": ["from subjfair.cli import main; main()", *AUDIT.split()],
    "pandas": [
        "import sys, pandas as pd\n"
        "print(pd.read_csv(sys.argv[1]).value_counts(['race', 'two_year_recid', 'flagged']))"
    ],
}


def write(path, n_rows):
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv

    from subjfair.datasets import load_compas

    compas, rng = load_compas(), np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, n_rows, 500_000):
            rows = compas.sample(min(500_000, n_rows - start), replace=True, random_state=rng)
            rows.insert(0, "id", start + np.arange(len(rows)))
            rows["score"] = ((rows["decile_score"] - rng.random(len(rows))) / 10).round(14)
            rows["flagged"] = (rows["decile_score"] > 4).astype(int)
            file.write(b"" if start else f"{','.join(rows)}\n".encode())
            options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
            pyarrow.csv.write_csv(pa.Table.from_pandas(rows, preserve_index=False), file, options)


def measure(program, path):
    """Return the wall seconds, the CPU seconds and the peak gigabytes of a program."""
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-c", *program, path], stdout=subprocess.DEVNULL
    ) as child:
        _, status, used = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{program} failed.")
    peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return time.perf_counter() - start, used.ru_utime + used.ru_stime, peak


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--alone", action="store_true", help="leave pandas out")
    parser.add_argument("--scores", action="store_true", help="audit the score at a cut-off")
    parser.add_argument("--write", type=Path, help="only write the file, to this path")
    options = parser.parse_args()
    if options.write:
        write(options.write, options.rows)
        return
    if options.scores:
        ours = PROGRAMS["subjfair audit"]
        ours[ours.index("flagged")] = "score"
        ours += ["--cutoff", "0.4"]
    runs = {name: [] for name in list(PROGRAMS)[: 1 if options.alone else 2]}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "cases.csv"
        # A child's peak memory starts from its parent's, so the parent stays small.
        in_new_process("benchmarks.speed_files", "--rows", options.rows, "--write", path)
        print(f"{options.rows:,} rows, {path.stat().st_size / 1e6:,.0f} MB")
        for _ in range(options.repeats):
            for name in runs:
                runs[name].append(measure(PROGRAMS[name], path))
    medians = [[*map(statistics.median, zip(*each, strict=True))] for each in runs.values()]
    for name, (wall, cpu, peak) in zip(runs, medians, strict=True):
        print(f"{name:15} {wall:6.2f} s  {cpu:6.2f} s of CPU  {peak:5.2f} GB")
    if not options.alone:
        wall, cpu, _ = (ours / theirs for ours, theirs in zip(*medians, strict=True))
        print(f"{'ratio':15} {wall:6.2f}    {cpu:6.2f}")


if __name__ == "__main__":
    main()
