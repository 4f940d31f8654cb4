"""Populations and files that are the worst case for a certificate of cut-offs."""

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import subjfair as sf
from subjfair.rules.certified.folds import split
from tests.cutoffs.scores import fit, most_misses

pytestmark = pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")
REPAY = np.array([0.1, 0.45, 0.9])


def three_kinds(n, rng, shares=((0.15, 0.25, 0.6), (0.25, 0.55, 0.2))):
    group = rng.integers(2, size=n)
    kind = (rng.random((n, 1)) > np.cumsum(shares, axis=1)[group]).sum(axis=1)
    return kind, (rng.random(n) < REPAY[kind]).astype(int), group


def test_one_seed_does_not_take_the_same_ranks_from_every_sorted_table():
    scores = np.sort(np.random.default_rng(0).random((300, 500)))
    aside = [split(np.ones(500), None, 0.2, np.random.default_rng(0), [each]) for each in scores]
    np.testing.assert_allclose(np.mean(aside, axis=0), 0.2, atol=6 * 0.4 / np.sqrt(300))


def test_the_last_digit_of_a_score_decides_nobody():
    rng, levels = np.random.default_rng(0), np.array([0.1, 0.7, 0.9])
    kind, repaid, group = three_kinds(3000, rng)
    rule = fit(levels[kind] * (1 + 1e-15 * rng.normal(size=3000)), repaid | (kind == 1), group)
    assert rule.cutoffs.tolist() == [0.4, 0.4]
    assert rule.decide(levels.astype(np.float32)).tolist() == [0, 1, 1]


@pytest.mark.slow
def test_the_blind_rule_that_is_used_is_one_that_was_checked():
    rng, kinds = np.random.default_rng(0), pd.DataFrame({"kind": [0.0, 1, 2]})
    kind, repaid, _ = three_kinds(30_000, rng)
    frozen = DecisionTreeClassifier().fit(kinds.iloc[kind], repaid)
    for seed in range(10):
        kind, repaid, group = three_kinds(3000, rng)
        options = {"promises": sf.Ratio(at_least=0.6), "randomized": False, "random_state": seed}
        model = sf.FairClassifier(frozen, prefit="unseen", **options)
        model.fit(kinds.iloc[kind], repaid, sensitive_features=group)
        rates = pd.Series(model.predict(kinds)[kind]).groupby(group).mean()
        np.testing.assert_allclose(model.certificate_.effects.by_group["after"], rates)
        assert rates.min() >= 0.6 * rates.max()


@pytest.mark.slow
def test_luck_does_not_pass_one_of_many_cutoffs_that_just_fail():
    runs, misses = 100, 0
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        score, group = rng.random(3000), rng.integers(2, size=3000)
        score[(group == 1) & (rng.random(3000) < 0.202)] *= -1  # Above 0, the ratio is 0.798.
        repaid = rng.random(3000) < 0.8 * score
        misses += fit(score, repaid, group, exact=False, rng=seed).cutoffs[0] > -0.01
    assert misses <= most_misses(runs, 0.05)


def few_known(known, seed):
    rng = np.random.default_rng(seed)
    score, group = rng.random(2500), np.repeat([0, 1], [1000, 1500])
    repaid = np.where(np.arange(2500) < 1000 + known, rng.random(2500) < score, np.nan)
    options = {"promises": sf.Gap("equal_opportunity"), "missing_outcomes": "at_random"}
    return fit(score, repaid, group, group_aware=True, rng=seed, **options)


@pytest.mark.slow
def test_a_few_outcomes_are_not_taken_to_fix_the_rest():
    with pytest.raises(sf.InputError, match="Too few outcomes stand for the rest: 3 of 1,500"):
        few_known(3, 0)
    gaps = [np.ptp(few_known(30, seed).cutoffs.to_numpy().clip(0, 1) ** 2) for seed in range(40)]
    assert np.sum(np.array(gaps) > 0.05) <= most_misses(40, 0.02)
