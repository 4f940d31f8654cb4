"""What the speed benchmarks share."""

import resource
import statistics
import subprocess
import sys
import time


def seconds(work, repeats=5):
    """Return the median wall time of `work()`."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def peak_gigabytes():
    """Return this process's peak resident memory."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def in_new_process(module, *arguments):
    """Run a benchmark module afresh, so that its memory is its own, and return what it prints."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout
