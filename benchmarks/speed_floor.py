"""Speed of the floor beside a scan of every precedent, and of the audit of a long log.

Run: python -m benchmarks.speed_floor [--rows N] [--features 5 10] [--logs learner noisy] ...
Times are of the processor. Every floor is checked against the scan's.
"""

import argparse
import math
import time
from itertools import product

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit, ndtri

import subjfair as sf
from benchmarks.timing import peak_gigabytes
from subjfair.online.precedents.distances import METRICS, MetricSpace
from subjfair.online.precedents.floor import Allowance, Precedents

SCANS = 100


def learner(points, rng):
    """A cautious bound of a logistic regression that is refitted as outcomes come, at slope K."""
    count, width = points.shape
    design = np.c_[np.ones(count), points]
    repaid = rng.random(count) < expit(0.5 + points @ rng.normal(0, 0.5, width))
    mean, precision, values = np.zeros(width + 1), np.eye(width + 1), []
    for start in range(0, count, 100):
        rows, covariance = design[start : start + 100], np.linalg.inv(precision)
        z = -ndtri(min(0.5, (start + 100) / count))
        bound = rows @ mean - z * np.sqrt(((rows @ covariance) * rows).sum(axis=1))
        slope = np.linalg.norm(mean[1:]) + z * np.linalg.norm(covariance[1:, 1:], 2) ** 0.5
        values.append(np.clip(0.5 + bound / slope, 0.01, 1))
        chances = expit(rows @ mean)
        precision += rows.T * (chances * (1 - chances)) @ rows
        mean += np.linalg.solve(precision, rows.T @ (repaid[start : start + 100] - chances))
    return np.concatenate(values)


def noisy(points, rng):
    """A score that is not smooth, as a forest's is not, so that precedent often lifts it."""
    return np.clip(0.5 + 0.9 * points[:, 0] + rng.normal(0, 0.1, len(points)), 0.01, 1)


def ramp(points, rng):
    """Hard on purpose: a slope of exactly K with no cap, so that all those uphill nearly bind."""
    return points.sum(axis=1) / math.sqrt(points.shape[1])


def bowl(points, rng):
    """Harder still: as steep as K in every direction, so that no plane bounds it either."""
    return np.linalg.norm(points, axis=1)


LOGS = {log.__name__: log for log in (learner, noisy, ramp, bowl)}


def timed(work, *arguments, **options):
    start = time.process_time()
    return work(*arguments, **options), time.process_time() - start


def scan(points, values, metric, faded, query):
    """The plain floor, with nothing allocated or worked out that need not be."""
    floors = cdist([query], points, metric)[0]
    np.subtract(values, floors, out=floors)
    if faded is not None:
        floors -= faded
    return floors.max()


def floor(points, values, metric, fade, count):
    """Time the decisions after `count`, one at a time, so that rebuilding the tree counts too."""
    precedents = Precedents(MetricSpace(metric), Allowance(1.0, fade))
    for point, value in zip(points[:count], values[:count].tolist(), strict=True):
        precedents.add(tuple(point.tolist()), value)

    def decide(t):
        key = tuple(points[t].tolist())
        limit = precedents.limit(key).value
        precedents.add(key, values.item(t))
        return limit

    ours, scans = [], []
    for t in range(count, len(values)):
        found, spent = timed(decide, t)
        ours.append(spent)
        if t % ((len(values) - count) // SCANS) == 0:
            faded = fade * np.arange(t, 0, -1) if fade else None
            plain, spent = timed(scan, points[:t], values[:t], metric, faded, points[t])
            scans.append(spent)
            assert found == plain
    return (
        f"floor {1e6 * np.mean(ours):,.0f} µs, scan {1e6 * np.mean(scans):,.0f} µs, "
        f"{np.mean(scans) / np.mean(ours):.1f}×, longest {max(ours):.1f} s"
    )


def measure(count, log, width, metric, fade, audit):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(count, width))
    values = LOGS[log](points, rng)
    audits = ""
    if audit:
        options = {"distance": metric, "fade": fade}
        result, first = timed(sf.audit_hindsight, points, values, **options)
        # By the triangle inequality, a guard would have lifted them to just these limits.
        values[result.violations.index] = result.violations.limit
        lifted, second = timed(sf.audit_hindsight, points, values, **options)
        assert lifted.passed
        audits = f"; audit {first:.0f} s with {len(result.violations):,} violations, {second:.0f} s with none"
    # The last decisions span one whole period between two builds of the tree.
    floors = floor(points, values, metric, fade, count - 16 * math.isqrt(count) + 200)
    print(f"{log}, {width} features, {metric}, fade {fade:g}: {floors}{audits}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--rows", type=int, default=10**6)
    parser.add_argument("--logs", nargs="+", choices=LOGS, default=list(LOGS))
    parser.add_argument("--features", nargs="+", type=int, default=[5, 10])
    parser.add_argument("--metrics", nargs="+", choices=METRICS, default=["euclidean"])
    parser.add_argument("--fades", nargs="+", type=float, default=[0.0, 0.001])
    parser.add_argument("--no-audit", action="store_true")
    asked = parser.parse_args()
    for case in product(asked.logs, asked.features, asked.metrics, asked.fades):
        measure(asked.rows, *case, audit=not asked.no_audit)
    print(f"peak memory {peak_gigabytes():.1f} GB")
