"""Speed of the floor beside a scan of every precedent, and of the audit of a long log.

Run: python -m benchmarks.speed_floor [--audit] [--rows N] [--logs learner noisy] ...
Features are Gaussian and K is 1. Times are the processor's, and each scan checks the floor.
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

FLOORS, SCANS = 1000, 100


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


def floor(points, values, metric, fade):
    """Time decisions spread over the last period between two builds, and share out one build."""
    precedents = Precedents(MetricSpace(metric), Allowance(1.0, fade))
    period = 16 * math.isqrt(len(values) - 16 * math.isqrt(len(values)))
    start, ours, scans = len(values) - period, [], []
    for t, value in enumerate(values.tolist()):
        key = tuple(points[t].tolist())
        if t < start or (t - start) % (period // FLOORS):
            precedents.add(key, value)
            continue
        limit, finding = timed(precedents.limit, key)
        ours.append(finding + timed(precedents.add, key, value)[1])
        if len(ours) % (FLOORS // SCANS) == 0:
            faded = fade * np.arange(t, 0, -1) if fade else None
            plain, spent = timed(scan, points[:t], values[:t], metric, faded, key)
            scans.append(spent)
            assert limit.value == plain
    each, plain = np.mean(ours[1:]) + ours[0] / period, np.mean(scans)
    return (
        f"floor {1e3 * each:.2f} ms, scan {1e3 * plain:.1f} ms, {plain / each:.1f}×, "
        f"a build {ours[0]:.1f} s"
    )


def audit(points, values, metric, fade):
    """Time the audit, and again after lifting `values` in place as a guard would have."""
    options = {"distance": metric, "fade": fade}
    result, spent = timed(sf.audit_hindsight, points, values, **options)
    report = f"; audit {spent:.0f} s, with {len(result.violations):,} violations"
    if result.passed:
        return report
    # By the triangle inequality, a lifted decision raises no later floor.
    values[result.violations.index] = result.violations.limit
    result, spent = timed(sf.audit_hindsight, points, values, **options)
    assert result.passed
    return f"{report}, and {spent:.0f} s once guarded"


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--rows", type=int, default=10**6)
    parser.add_argument("--logs", nargs="+", choices=LOGS, default=list(LOGS))
    parser.add_argument("--features", nargs="+", type=int, default=[5, 10])
    parser.add_argument("--metrics", nargs="+", choices=METRICS, default=["euclidean"])
    parser.add_argument("--fades", nargs="+", type=float, default=[0.0, 0.001])
    parser.add_argument("--audit", action="store_true", help="which takes minutes for each log")
    asked = parser.parse_args()
    for log, width, metric, fade in product(asked.logs, asked.features, asked.metrics, asked.fades):
        rng = np.random.default_rng(0)
        points = rng.normal(size=(asked.rows, width))
        case = points, LOGS[log](points, rng), metric, fade
        audits = audit(*case) if asked.audit else ""
        print(
            f"{log}, {width} features, {metric}, fade {fade:g}: {floor(*case)}{audits}", flush=True
        )
    print(f"peak memory {peak_gigabytes():.1f} GB")
