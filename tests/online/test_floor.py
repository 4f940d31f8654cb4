"""The tree behind the floor and the audit, against a scan of every precedent."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import subjfair as sf
from subjfair.auditing.hindsight import audit, scan, search
from subjfair.online.precedents import floor, tree
from subjfair.online.precedents.distances import METRICS, MetricSpace
from subjfair.online.precedents.floor import Allowance, Precedents

KINDS = ["noisy", "linear", "line", "grid", "far", "steepening"]


def made_up(kind, count, rng):
    """Return features and decisions. Most kinds are full of ties, exact or but for rounding."""
    points = rng.normal(size=(count, 1 if kind in ("line", "steepening") else 3))
    values = 0.7 * points[:, 0]
    if kind == "noisy":
        return points, np.clip(values + rng.normal(0, 0.2, count), 0.01, 1)
    if kind == "grid":
        return points.round(), rng.integers(0, 4, count) + np.arange(count) // 100
    if kind == "steepening":
        return points, values * np.linspace(0, 2, count) * (np.arange(count) > count / 2)
    return (points + 1e9, values - 1e6) if kind == "far" else (points, values)


@pytest.fixture
def small_trees(monkeypatch):
    monkeypatch.setattr(floor, "_SCANNED", 20)
    monkeypatch.setattr(floor, "_LEAF", 2)
    monkeypatch.setattr(tree, "_FAN", 4)
    monkeypatch.setattr(tree, "_BEAM", 2)
    monkeypatch.setattr(search, "_LEAF", 16)
    monkeypatch.setattr(search, "_ROWS", 100)
    monkeypatch.setattr(search, "_PAIRS", 300)


@pytest.mark.slow
@pytest.mark.parametrize("fade", [0, 1e-17, 0.001, 0.25])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("metric", METRICS)
def test_the_floor_is_the_scans(metric, kind, fade, small_trees):
    rng = np.random.default_rng([METRICS.index(metric), KINDS.index(kind), int(1000 * fade)])
    points, values = made_up(kind, 300, rng)
    sign, rate, lifted = rng.choice([1, -1]), 0.5 if kind == "grid" else 0.7, rng.random(300) < 0.7
    values, keys = values.astype(float), [tuple(point) for point in points.tolist()]
    precedents = Precedents(MetricSpace(metric), Allowance(rate, fade), sign)
    for t, key in enumerate(keys):
        if t:
            floors = values[:t] - rate * cdist([key], points[:t], metric)[0]
            floors -= fade * np.arange(t, 0, -1)
            limit = precedents.limit(key)
            assert sign * limit.value == floors.max() == floors[limit.precedent - 1]
            tied = np.flatnonzero(floors == floors.max())
            if not fade:  # A tie goes to the context that was seen first.
                assert limit.precedent - 1 == min(tied, key=lambda s: keys.index(keys[s]))
            elif fade > 1e-9:
                assert limit.precedent - 1 == tied[0]
            values[t] = max(values[t], floors.max()) if lifted[t] else values[t]
        precedents.add(key, sign * values[t])


def test_a_deep_tree_and_its_copies_give_the_scans_floor():
    points, values = made_up("noisy", 45_050, np.random.default_rng(0))
    precedents = Precedents(MetricSpace("euclidean"), Allowance(1.0))
    for point, value in zip(points[50:].tolist(), values[50:], strict=True):
        precedents.add(tuple(point), value)
    floors = values[50:] - cdist(points[:50], points[50:])
    expected = list(zip(floors.max(axis=1), floors.argmax(axis=1) + 1, strict=True))
    assert [precedents.limit(tuple(point)) for point in points[:50]] == expected
    for twin in (copy.deepcopy(precedents), pickle.loads(pickle.dumps(precedents))):
        assert [twin.limit(tuple(point)) for point in points[:50]] == expected
        twin.add(tuple(points[50]), 99.0)
        assert twin.limit(tuple(points[0])).precedent == 45_001
    assert precedents.limit(tuple(points[0])) == expected[0]


@pytest.mark.slow
@pytest.mark.parametrize("fade", [0, 0.001])
@pytest.mark.parametrize("kind", [*KINDS, "guarded"])
@pytest.mark.parametrize("metric", METRICS)
def test_the_audit_is_that_of_all_pairs(metric, kind, fade, monkeypatch, small_trees):
    rng = np.random.default_rng([METRICS.index(metric), len(kind), bool(fade)])
    points, values = made_up("noisy" if kind == "guarded" else kind, 400, rng)
    if kind == "guarded":
        guard = sf.HindsightGuard(metric, 0.7, fade=fade)
        values = [guard.decide(*pair).value for pair in zip(points, values, strict=True)]
    monkeypatch.setattr(audit, "MAX_TABLE_CONTEXTS", 0)

    def all_pairs(log, space, allowance, tolerance, signs):
        distances = cdist(points, points, metric)

        def blocks():
            return scan.all_earlier(400, lambda these, those: distances[these][:, those])

        return [scan.scan(sign * log.values, blocks(), allowance, tolerance) for sign in signs]

    for options in (
        {"lipschitz": 0.7},
        {"lipschitz": 0.5, "criterion": "across_time", "tolerance": 0.01},
        {"lipschitz": 0, "higher_is_better": False},
    ):
        found = sf.audit_hindsight(points, values, distance=metric, fade=fade, **options)
        with monkeypatch.context() as patch:
            patch.setattr(audit, "search", all_pairs)
            plain = sf.audit_hindsight(points, values, distance=metric, fade=fade, **options)
        pd.testing.assert_frame_equal(found.violations, plain.violations, check_exact=True)
        assert found.smallest_lipschitz == pytest.approx(plain.smallest_lipschitz, rel=1e-6)


def test_the_least_violations_are_found_in_a_log_past_the_limit_for_all_pairs():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(51_000, 2))
    values = 0.7 * points[:, 0]  # Fair, with nothing to spare.
    late = np.sort(rng.choice(np.arange(30_000, 51_000), 20, replace=False))
    floors = [(values[:t] - 0.7 * cdist(points[[t]], points[:t])[0]).max() for t in late]
    values[late] = np.array(floors) - 1e-9
    found = sf.audit_hindsight(points, values, distance="euclidean", lipschitz=0.7)
    assert found.violations.shortfall.to_dict() == pytest.approx(dict.fromkeys(late, 1e-9), 1e-3)


def test_a_feature_that_overflows_hides_no_violation(small_trees):
    points = np.r_[1e200, np.arange(1100.0)]
    found = sf.audit_hindsight(points, np.r_[np.full(1100, 5), 3], distance="euclidean")
    assert found.violations.shortfall.to_dict() == {1100: 1}
