"""Warnings that outcomes do not fit, and that learning is stuck."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binom, norm

import subjfair as sf
from subjfair.online import QuantileRatchet, problems
from subjfair.online.models.misfit import HypothesisTest, has_changed
from subjfair.online.regression.gaussian import Gaussian, weak_prior, with_intercept
from subjfair.online.regression.survey import Survey
from tests.online.helpers import FAIR_POLICIES, feed, one_context
from tests.online.lending import applicants, draws_near, lend


def most_alarms(runs):
    return binom.isf(1e-5, runs, 0.05)


@pytest.mark.slow
def test_a_true_hypothesis_is_seldom_refuted_however_often_it_is_tested():
    rng, chances, alarms = np.random.default_rng(0), np.array([[[0.8, 0.2]], [[0.4, 0.6]]]), 0
    for contexts in rng.integers(2, size=(150, 200)):
        test = HypothesisTest(np.ones(1), 2, 2)
        for context, bad in zip(contexts, rng.random(200) < chances[contexts, 0, 1], strict=True):
            test.add(context, chances[context], int(bad))
        alarms += test.fired
    assert alarms <= most_alarms(150)


@pytest.mark.slow
def test_a_steady_real_market_is_seldom_said_to_drift(compas):
    X = np.column_stack([compas["age"], np.log1p(compas["priors_count"])])
    good, alarms = 1.0 - compas["two_year_recid"].to_numpy(), 0
    for rows in np.random.default_rng(0).integers(len(X), size=(150, 1000)):
        design = with_intercept(X[rows])
        prior = weak_prior(Survey.of(X[rows]), np.zeros(design.shape[1]), width=10)
        looks = ((design[:n], good[rows][:n]) for n in (30, 60, 120, 250, 500, 750, 1000))
        alarms += any(has_changed(*seen, *prior.given(*seen)) for seen in looks)
    assert alarms <= most_alarms(150)


def test_drift_is_declared_where_the_bayes_factor_by_quadrature_passes_twenty():
    rng, n, grid = np.random.default_rng(0), 400, np.linspace(-3, 3, 241)
    prior, design, at = Gaussian(np.zeros(1), np.eye(1)), np.ones((n, 1)), np.arange(n)
    stakes = np.r_[1, 500 / ((at[1:] + 499) * (at[1:] + 500))] / 2
    steps = sum(norm.pdf(grid[:, None], grid, sd) for sd in (0.3, 1)) / 2 * (grid[1] - grid[0])
    verdicts = []
    for shift in np.linspace(0, 0.7, 200):
        good = 1.0 * (rng.random(n) < expit(np.where(at < n / 2, -shift, shift)))
        each = 2 * expit(np.outer(2 * good - 1, grid))
        after = each[::-1].cumprod(axis=0)[::-1]
        before = each.cumprod(axis=0) / each * norm.pdf(grid)
        factors = (before @ steps * after).sum(axis=1) / (before[0] @ after[0])
        # With no slope, the half of the stake that is on steepness is simply returned.
        verdicts.append(
            [stakes @ (factors + 1) / 2, has_changed(design, good, *prior.given(design, good))]
        )
    factor, declared = np.transpose(verdicts)
    assert (declared[factor < 12].max(), declared[factor > 35].min()) == (0, 1)


@pytest.mark.parametrize("kind", FAIR_POLICIES)
def test_every_policy_warns_once_when_all_its_hypotheses_are_wrong(kind):
    policy = kind(one_context([[0.9, 0.1], [0.1, 0.9]]), 1000)
    with pytest.warns(sf.SubjfairWarning, match="fit none of the hypotheses") as caught:
        feed(policy, [0, 1] * 50)
    assert len(caught) == 1
    assert policy.misfit_at < 30
    assert policy.caveats[0] in policy.describe()


@pytest.mark.parametrize("kind", FAIR_POLICIES[:4])
def test_holding_stops_the_rise_that_a_wrong_hypothesis_would_bring(kind):
    problem, ends = one_context([[0.9, 0.1], [0.1, 0.9]]), {}
    for answer in ("warn", "hold"):
        policy = kind(problem, 1000, on_misfit=answer)
        ends[answer] = feed(policy, [1, 0] * 30 + [0] * 10).decide(0).value
    assert ends["warn"] == 1
    assert ends["hold"] < 0.01


@pytest.mark.slow
def test_a_market_that_drifts_is_noticed_and_holding_stops_the_rise():
    rng, ends = np.random.default_rng(0), {}
    steady, better = applicants(500, rng, -1), applicants(1000, rng, 3)
    for answer in ("warn", "hold"):
        lend(policy := sf.RegressionRatchet(1, horizon=1500, on_misfit=answer), *steady)
        ends[answer] = lend(policy, *better)[-300:].mean()
        assert policy.misfit_at < 650
        assert "drifted" in policy.caveats[0]
    assert ends["warn"] > ends["hold"] + 0.1


def test_a_confident_wrong_prior_is_noticed():
    rng = np.random.default_rng(0)
    policy = sf.RegressionRatchet(1, horizon=1000, prior=draws_near([3, 1, -0.7], 0.05, rng))
    with pytest.warns(sf.SubjfairWarning, match="drifted from the model"):
        lend(policy, *applicants(100, rng))


def test_cafe_on_many_close_draws_says_at_once_that_it_will_not_lend():
    problem = sf.UtilityModel.from_posterior(
        {"odds": np.random.default_rng(0).normal(2, 0.5, 200)},
        probabilities=lambda x, _, draw: expit([draw["odds"], -draw["odds"]]),
        payoffs=lambda x, _: [0.25 * x, -x],
        contexts=[0],
        distance=[[0]],
        draws=200,
    )
    with pytest.warns(sf.SubjfairWarning) as caught:
        sf.BayesianCafe(problem, 1000).decide(0)
    assert any("unlikely ever to leave exploration" in str(each.message) for each in caught)
    assert not QuantileRatchet(problem, 1000).caveats
    assert not sf.BayesianCafe(problems.coin(), 1000).caveats


def test_a_market_that_does_not_pay_is_said_to_be_stuck():
    policy = sf.RegressionRatchet(0.2, horizon=2000)
    with pytest.warns(sf.SubjfairWarning, match="unlikely ever to leave exploration"):
        lend(policy, np.random.default_rng(0).integers(3, size=(600, 2)), [0, 0, 1] * 200)


def test_a_long_wait_for_outcomes_is_named():
    policy = sf.RegressionRatchet(1, horizon=1000)
    for _ in range(201):
        policy.decide([0])
    assert "for the outcome of decision 1. " in policy.caveats[0]
