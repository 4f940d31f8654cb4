"""The commands that count a file's rows, against pandas' read_csv and value_counts.

    python -m benchmarks.speed_files [--scale 1] [--repeats 3] [--only WORD] [--folder PATH]

The files are made up, and written to a temporary folder: a long one, some wide ones, and a folder
of small ones. Each program runs in a new process, and its imports are counted. A first run of each
is not timed, so that the file is cached and the modules are compiled, as installing them does.
Each figure is the median of the other runs.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.timing import in_new_process

LONG_ROWS = 4_000_000
WIDE_ROWS = 300_000
WIDE_COLUMNS = 200
SMALL_FILES = 1_000
SMALL_ROWS = 500

SUBJFAIR = "from subjfair.cli import main; main()"
PANDAS = """
import sys, pathlib, pandas as pd
path, *columns = sys.argv[1:]
if path.endswith(".csv"):
    table = pd.read_csv(path, usecols=columns)
else:
    table = pd.concat(map(pd.read_csv, sorted(pathlib.Path(path).iterdir())))
print(table.value_counts(columns))
"""


class Job(NamedTuple):
    title: str
    path: str
    command: str
    column: str  # that is read beside the group


AUDIT = "audit {path} --decision hired --sensitive race"
MONITOR = "monitor {monitor} {path} --decision hired --sensitive race"
JOBS = [
    Job("audit, long file", "long.csv", AUDIT, "hired"),
    Job(
        "audit at a cut-off, long file",
        "long.csv",
        "audit {path} --decision score --cutoff 0.4 --sensitive race",
        "score",
    ),
    Job("audit, wide file", "wide.csv", AUDIT, "hired"),
    Job("audit, wide file with no id", "anonymous.csv", AUDIT, "hired"),
    Job("audit, wide file of decimals", "decimals.csv", AUDIT, "hired"),
    Job("monitor, wide file", "wide.csv", MONITOR, "hired"),
    # A batch of up to 200,000 rows is also sketched by its first 24 columns.
    Job("monitor, wide and short file", "short.csv", MONITOR, "hired"),
    Job(
        "audit-scores, wide file",
        "wide.csv",
        "audit-scores {path} --score score --sensitive race",
        "score",
    ),
    Job("audit, folder of small files", "small", AUDIT, "hired"),
]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def applicants(start, n_rows, n_columns, rng, decimals=0):
    """Return a table of 13 columns, with further measurements up to `n_columns`."""
    import numpy as np
    import pyarrow as pa

    def labels(*names):
        return pa.array(names).take(rng.integers(len(names), size=n_rows))

    score = rng.random(n_rows)
    columns = {
        "id": start + np.arange(n_rows),
        "sex": labels("Female", "Male"),
        "race": labels("Asian", "Black", "Hispanic", "White", "Other"),
        "age": rng.integers(18, 70, n_rows),
        "region": labels("North", "South", "East", "West"),
        "degree": labels("None", "High school", "Bachelor", "Master", "Doctorate"),
        "job": labels("Sales", "Engineering", "Support", "Finance"),
        "years": rng.poisson(6, n_rows),
        "salary": rng.integers(200, 1500, n_rows) * 100,
        "referred": rng.integers(2, size=n_rows),
        "score": score.round(14),
        "hired": (score >= 0.4).astype(int),
        "stayed": (rng.random(n_rows) < score).astype(int),
    }
    for at in range(len(columns), n_columns):
        if decimals:
            columns[f"x{at}"] = rng.normal(size=n_rows).round(decimals)
        else:
            columns[f"x{at}"] = rng.integers(1000, size=n_rows)
    return pa.table(columns)


def write(path, tables):
    import pyarrow.csv

    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    with path.open("wb") as file:
        for table in tables:
            if not file.tell():
                file.write(f"{','.join(table.column_names)}\n".encode())
            pyarrow.csv.write_csv(table, file, options)


def write_files(folder, scale):
    import numpy as np

    rng = np.random.default_rng(0)

    def tables(n_rows, n_columns, decimals=0):
        each = int(n_rows * scale) // 10
        return (applicants(at * each, each, n_columns, rng, decimals) for at in range(10))

    write(folder / "long.csv", tables(LONG_ROWS, 13))
    write(folder / "wide.csv", tables(WIDE_ROWS, WIDE_COLUMNS))
    # With no column that tells rows apart, the search for repeated people has more to do.
    anonymous = (table.drop(["id", "score"]) for table in tables(WIDE_ROWS, WIDE_COLUMNS + 2))
    write(folder / "anonymous.csv", anonymous)
    write(folder / "decimals.csv", tables(WIDE_ROWS, WIDE_COLUMNS, decimals=6))
    write(folder / "short.csv", tables(WIDE_ROWS // 3, WIDE_COLUMNS))
    (folder / "small").mkdir()
    for at in range(int(SMALL_FILES * scale)):
        table = applicants(at * SMALL_ROWS, SMALL_ROWS, 13, rng)
        write(folder / "small" / f"part-{at}.csv", [table])


def measure(*program):
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-c", *program], stdout=subprocess.DEVNULL) as child:
        _, status, used = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{program} failed.")
    peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return Cost(time.perf_counter() - start, used.ru_utime + used.ru_stime, peak)


def median(costs):
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def compare(job, folder, repeats):
    path = folder / job.path
    monitor = folder / "monitor.json"
    arguments = [word.format(path=path, monitor=monitor) for word in job.command.split()]
    our_runs = []
    their_runs = []
    for _ in range(1 + repeats):
        monitor.unlink(missing_ok=True)
        our_runs.append(measure(SUBJFAIR, *arguments))
        their_runs.append(measure(PANDAS, path, "race", job.column))
    ours = median(our_runs[1:])
    theirs = median(their_runs[1:])
    print(
        f"{job.title:30}"
        f"{ours.seconds:6.2f} s {ours.seconds / theirs.seconds:5.2f}×"
        f"{ours.cpu_seconds:8.2f} s {ours.cpu_seconds / theirs.cpu_seconds:5.2f}×"
        f"{ours.megabytes:8,.0f} MB {theirs.megabytes:6,.0f} MB",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=float, default=1, help="multiplies the files' sizes")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="run the jobs whose title has this word")
    parser.add_argument("--folder", type=Path, help="keep the files here, and use them again")
    parser.add_argument("--write", action="store_true", help="only write the files to --folder")
    options = parser.parse_args()
    if options.write:
        options.folder.mkdir(parents=True)
        write_files(options.folder, options.scale)
        return
    with tempfile.TemporaryDirectory() as temporary:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ.setdefault("PYTHONPYCACHEPREFIX", str(Path(temporary) / "compiled"))
        folder = options.folder or Path(temporary) / "files"
        if not folder.exists():
            # A child's peak memory starts from its parent's, so the parent stays small.
            writing = ["--write", "--folder", folder, "--scale", options.scale]
            in_new_process("benchmarks.speed_files", *writing)
        print(f"{'':30}{'by the clock':>15}{'CPU time':>17}{'peak memory':>12}{'pandas':>9}")
        for job in JOBS:
            if options.only in job.title:
                compare(job, folder, options.repeats)


if __name__ == "__main__":
    main()
