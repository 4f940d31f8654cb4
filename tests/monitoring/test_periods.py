"""The shortcuts that keep a long history quick give what the plain calculation gives."""

from itertools import combinations

import numpy as np
import pytest

import subjfair as sf
from subjfair.auditing.monitor.periods import bound_period, list_periods, most_apart


@pytest.mark.parametrize(
    "promise", [sf.Gap("demographic_parity", 0.1), sf.Ratio(), sf.Ratio(by="z", reference="a")]
)
def test_the_bound_is_that_of_the_widest_pair_compared_batch_by_batch(promise):
    rng = np.random.default_rng(0)
    # Rates and shares both drift, so that each pair weighs the batches in its own way.
    sizes = rng.integers(200, 2000, size=(12, 1, 6)).repeat(2, axis=0)
    is_easy = np.arange(24)[:, None] % 2 == 0
    rates = np.where(is_easy, 0.75, 0.6)[..., None].repeat(6, axis=2)
    # The last group fares worse in every batch, and hides that by coming in the easy ones.
    sizes[..., -1] = np.where(is_easy, 2000, 400)
    rates[..., -1] -= 0.05
    hits = np.round(sizes * rates)
    misses = sizes - hits
    only_the_whole = np.arange(24) == 23
    period = bound_period(hits, misses, promise, 0.05, only_the_whole)

    alpha = list_periods(24, 0.05)[1][-1]
    bounds = [most_apart(hits.sum(axis=0)[None], misses.sum(axis=0)[None], promise, alpha)]
    for pair in combinations(range(6), 2):
        if promise.pairs(6)[pair]:
            n = sizes[..., pair]
            weights = n[..., ::-1] / n.sum(axis=-1, keepdims=True)
            scale = (weights * n).sum(axis=0) / (weights**2 * n).sum(axis=0)
            own = [scale * (weights * each[..., pair]).sum(axis=0) for each in (hits, misses)]
            bounds.append(most_apart(own[0][None], own[1][None], promise, alpha))
    assert period.cleared
    assert np.max(bounds[1:]) > bounds[0]
    assert period.bound == pytest.approx(np.max(bounds), abs=1e-12)
