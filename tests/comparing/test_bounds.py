"""The paired bounds, against closed forms and populations whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta, binom, norm

import subjfair as sf
from subjfair.auditing.compare.changes import estimate_means, most_change

PARITY = sf.Gap("demographic_parity")
OLD, NEW = np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1])
PAIRS = {"a": [0.5, 0.15, 0.05, 0.3], "b": [0.3, 0.02, 0.08, 0.6]}  # shares of those four kinds


def compare(n, promises=PARITY, models=("old", "new")):
    kinds = {"old": OLD, "new": NEW, "twin": NEW, "y": [0, 1, 1, 1]}
    parts = [pd.DataFrame(kinds).assign(z=z, n=np.round(n * np.array(p))) for z, p in PAIRS.items()]
    given = {"sensitive_features": "z", "counts": "n", "promises": promises}
    return sf.compare("y", list(models), data=pd.concat(parts), **given)


def variance(values, shares):
    return shares @ values**2 - (shares @ values) ** 2


@pytest.mark.parametrize(
    ("promises", "models", "tail"),
    [
        (PARITY, ["old", "new"], 0.025),
        (PARITY, ["old", "new", "twin"], 0.0125),
        ([PARITY, sf.Ratio()], ["old", "new"], 0.0125),
    ],
)
def test_a_large_sample_gets_mcnemars_interval(promises, models, tail):
    found = compare(1e6, promises, models).changes.iloc[0]
    half = norm.isf(tail) * np.sqrt(sum(variance(NEW - OLD, p) for p in PAIRS.values()) / 1e6)
    assert found["change"] == pytest.approx(-0.16)
    assert [-0.16 - found["lower"], found["upper"] + 0.16] == pytest.approx([half] * 2, rel=0.01)


def test_a_ratios_bounds_are_those_of_its_sampling_distribution():
    rng, found = np.random.default_rng(0), compare(1e5, sf.Ratio()).changes.iloc[0]
    a, b = (rng.multinomial(100_000, shares, 100_000) for shares in PAIRS.values())
    changes = (a @ NEW) / (b @ NEW) - (a @ OLD) / (b @ OLD)
    ends = np.quantile(changes, [0.025, 0.975])
    assert [*found[["lower", "upper"]]] == pytest.approx(ends, abs=0.06 * changes.std())


def test_the_costs_get_paired_intervals_that_allow_for_the_models():
    shares = np.mean([*PAIRS.values()], axis=0)
    found = compare(1e6, models=["old", "new", "twin"]).costs.loc["new", "share_selected"]
    half = norm.isf(0.0125) * np.sqrt(variance(NEW - OLD, shares) / 2e6)
    assert found["upper"] - 0.02 == pytest.approx(half, rel=0.01)


def test_pairing_is_narrower_than_two_audits():
    result = compare(2000)
    apart = sum((own.gaps["upper"] - own.gaps["lower"]).item() for own in result.audits.values())
    assert (result.changes["upper"] - result.changes["lower"]).item() < 0.6 * apart


@pytest.mark.slow
@pytest.mark.parametrize("promise", [PARITY, sf.Ratio()])
@pytest.mark.parametrize(
    ("sizes", "shares"),
    [
        ([500] * 6, [[0.25] * 4] * 6),  # No true gap, so each observed one is all noise.
        ([2000, 2000, 3], [PAIRS["a"], PAIRS["b"], [0.1, 0.1, 0.6, 0.2]]),
        ([2000, 2000, 8], [[0.5, 0, 0, 0.5], [0.5, 0, 0, 0.5], [0.05, 0.05, 0.8, 0.1]]),
        # The widest new gap is a tiny group's, which often looks like the others.
        ([2000, 2000, 2], [[0.7, 0, 0, 0.3], [0.3, 0, 0.15, 0.55], [0.5, 0, 0.3, 0.2]]),
        ([200, 200], [[0.6, 0, 0.008, 0.392], [0.4, 0, 0, 0.6]]),  # Few change, and often none.
        ([300, 60], [[0.85, 0.03, 0.02, 0.1], [0.8, 0.12, 0.03, 0.05]]),
    ],
)
def test_neither_bound_misses_often(promise, sizes, shares):
    rng, runs, n = np.random.default_rng(0), 200, len(sizes)
    before, after = (promise.widest((np.array(shares) @ d)[None, None]) for d in (OLD, NEW))
    values, group = np.tile([OLD, NEW], n), np.arange(n).repeat(4)
    (old, new), missed = np.arange(2 * n).reshape(2, 1, n), np.zeros(2)
    for _ in range(runs):
        weights = np.tile(rng.multinomial(sizes, shares).ravel(), (2, 1))
        means = estimate_means(values, weights, group, n, None)
        most, least = (most_change(means, *way, promise, 0.05) for way in [(old, new), (new, old)])
        missed += most < after - before, -least > after - before
    assert missed.max() <= binom.isf(1e-4, runs, 0.05)


@pytest.mark.parametrize(("hits", "n"), [(0, 10), (6, 12), (15, 30), (50, 60)])
def test_a_small_group_gets_about_its_exact_binomial_limit(hits, n):
    # Two huge groups fix the old gap at 1 and now select nobody, so the third's rate is the gap.
    weights = np.tile([1e9, 0, 0, 0, 0, 0, 1e9, 0, n - hits, hits, 0, 0], (2, 1))
    means = estimate_means(np.tile([OLD, NEW], 3), weights, np.arange(3).repeat(4), 3, None)
    most = most_change(means, *np.arange(6).reshape(2, 1, 3), PARITY, 0.05)
    assert 1 + most >= beta.isf(0.05 / 6, hits + 1, n - hits) - 0.01
