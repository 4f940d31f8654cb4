"""Speed of the floor beside a scan of every precedent, and of the audit of a long log.

Run: python -m benchmarks.speed_floor [decisions]
"""

import sys
import time
from functools import partial
from itertools import product

import numpy as np
from scipy.spatial.distance import cdist

import subjfair as sf
from benchmarks.timing import peak_gigabytes, seconds
from subjfair.online.precedents.distances import MetricSpace
from subjfair.online.precedents.floor import Allowance, Precedents

# The slope of a linear score as a share of K, and the noise that is added to it.
SCORES = {"steep": (1.0, 0.0), "gentle": (0.2, 0.0), "noisy": (0.9, 0.1)}
QUERIES = 300


def proposals(score, count, width):
    """Return Gaussian features, and a score of them that is clipped to between .01 and 1."""
    rng = np.random.default_rng(0)
    slope, noise = SCORES[score]
    points, weights = rng.normal(size=(count, width)), rng.normal(size=width)
    values = 0.5 + slope * points @ weights / np.linalg.norm(weights)
    return points, np.clip(values + rng.normal(0, noise, count), 0.01, 1)


def guarded(points, values, fade):
    """Lift each proposal to its floor, as the guard does, and return the precedents too."""
    precedents, made = Precedents(MetricSpace("euclidean"), Allowance(1.0, fade)), []
    for point, value in zip(points, values.tolist(), strict=True):
        key = tuple(point.tolist())
        made.append(max(value, precedents.limit(key).value))
        precedents.add(key, made[-1])
    return precedents, np.array(made)


def scan(points, values, fade, queries):
    """Return each query's floor and precedent. The fading is worked out once for them all."""
    found, faded = [], fade * np.arange(len(values), 0, -1)
    for query in queries:
        floors = cdist([query], points)[0]
        np.subtract(values, floors, out=floors)
        if fade:
            floors -= faded
        best = floors.argmax()
        found.append((floors[best], best + 1))
    return found


def long_logs(count):
    print(f"{count:,} guarded decisions under the Euclidean distance, with K = 1")
    for width, score, fade in product((5, 10), SCORES, (0.0, 0.001)):
        points, proposed = proposals(score, count + QUERIES, width)
        queries = [tuple(point) for point in points[count:].tolist()]
        points, proposed = points[:count], proposed[:count]
        start = time.perf_counter()
        precedents, values = guarded(points, proposed, fade)
        each = (time.perf_counter() - start) / count

        def fast(precedents=precedents, queries=queries):
            return [precedents.limit(query) for query in queries]

        slow = partial(scan, points, values, fade, queries)
        assert fast() == slow()
        quick, plain = seconds(fast, 3) / QUERIES, seconds(slow, 1) / QUERIES
        audit = partial(sf.audit_hindsight, points, distance="euclidean", fade=fade)
        print(
            f"  {width} features, {score}, fade {fade:g}: floor {1e6 * quick:,.0f} µs, "
            f"scan {1e6 * plain:,.0f} µs, {plain / quick:.0f}×; {1e6 * each:,.0f} µs a decision "
            f"from the first; audit {seconds(partial(audit, values), 1):.0f} s, "
            f"unguarded {seconds(partial(audit, proposed), 1):.0f} s",
            flush=True,
        )
    print(f"  peak memory {peak_gigabytes():.1f} GB")


def short_logs():
    print("10,000 guarded decisions, floor and record together")
    for width, fade in product((5, 10), (0.0, 0.001)):
        work = partial(guarded, *proposals("noisy", 10_000, width), fade)
        print(f"  {width} features, fade {fade:g}: {100 * seconds(work, 3):.0f} µs a decision")


if __name__ == "__main__":
    short_logs()
    long_logs(int(sys.argv[1]) if sys.argv[1:] else 10**6)
