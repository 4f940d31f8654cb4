import numpy as np
import pytest
from scipy import stats
from scipy.optimize import approx_fprime

import subjfair as sf
from subjfair.evidence.posterior import Mass, Posterior, draw_rates, extremes, rate_moments
from subjfair.measures.thresholds import soft_policy
from subjfair.rules.certified.families.counted import smoothed
from subjfair.rules.certified.families.soft import SoftThresholds
from subjfair.rules.certified.families.tuning import planning_loss, stacked, union_bound
from subjfair.rules.certified.folds import deal
from subjfair.rules.certified.limits import Limits
from subjfair.rules.certified.points import Points
from subjfair.rules.utility import Utility
from tests.certified.populations import population, sample
from tests.certified.terms import ACCURACY, terms_of

GAP = sf.Gap()
TERMS = terms_of(GAP, 3)


def scored_rows(n, rng, aware=False):
    scores = rng.dirichlet(np.ones(6), n)
    counts = rng.multinomial(1, scores).reshape(n, 2, 3).astype(float)
    return Points(scores.T, counts, counts.any(axis=1).T if aware else np.ones((1, n), bool))


def rates_of(values, counts):
    policy, mass = np.array([values], float), Mass(np.array([[counts]], float))
    moments = rate_moments(policy, mass, extremes(policy, np.ones((1, len(values)), bool)))
    return draw_rates(moments, 100_000, np.random.default_rng(0)).ravel()


def test_a_hard_rule_gets_jeffreys_posterior():
    assert stats.kstest(rates_of([0, 1], [0, 5]), stats.beta(5.5, 0.5).cdf).pvalue > 1e-4


@pytest.mark.parametrize("n", [5, 20, 200])
def test_the_beta_matches_the_dirichlet_for_a_soft_rule(n):
    rng = np.random.default_rng(n)
    values = [0, 0.8, *0.8 * stats.beta(0.5, 0.3).ppf((np.arange(n) + 0.5) / n)]
    exact = rng.dirichlet([0.5, 0.5, *[1] * n], 30_000) @ values
    found, levels = rates_of(values, [0, 0, *[1] * n]), [0.025, 0.5, 0.975]
    # The tails are drawn to within 0.02 standard deviations; the rest is the approximation's.
    np.testing.assert_allclose(
        np.quantile(found, levels), np.quantile(exact, levels), atol=0.15 * exact.std()
    )


def test_the_union_bound_of_one_pair_is_the_folded_normal_quantile():
    terms = terms_of(sf.Gap("demographic_parity", 0.001))
    mean, variance = np.array([0.7, 0.71, 0.3, 0.29]), np.tile([3e-4, 1e-4], 2)
    bound, *_ = union_bound(mean, variance, Limits.of(terms, terms.promises), 0.95)
    assert 0.001 * (1 + bound) == pytest.approx(stats.foldnorm(0.5, scale=0.02).ppf(0.95))


@pytest.mark.parametrize(("actions", "aware"), [(2, False), (2, True), (3, False)])
@pytest.mark.parametrize("promises", [[GAP], [sf.Ratio(), sf.Share(0.1, 0.12), GAP]])
@pytest.mark.parametrize("estimated", [False, True])
def test_the_gradient_matches_finite_differences(actions, aware, promises, estimated):
    rng = np.random.default_rng(0)
    cases, start = scored_rows(60, rng, aware), rng.normal(size=(actions, 6))
    if estimated:
        counts = cases.counts * rng.uniform(0.2, 2, cases.counts.shape)
        cases = cases._replace(counts=counts, products=counts[:, None] * counts[:, :, None])
    payoffs = Utility.of(rng.normal(size=(2, actions)), ACCURACY.outcomes)
    terms = terms_of(promises, 3, payoffs=payoffs, selected=1)
    loss = planning_loss(cases, stacked(cases, terms).cases.sum(axis=-1), terms)
    limits = Limits.of(terms, promises)
    slopes = approx_fprime(start.ravel(), lambda p: loss(p.reshape(start.shape), limits)[0], 1e-7)
    found = loss(start, limits)[1].ravel()
    np.testing.assert_allclose(found, slopes, rtol=1e-3, atol=1e-3 * np.abs(slopes).max())


def test_given_the_scores_a_folds_tuning_ignores_that_folds_outcomes():
    rng = np.random.default_rng(0)
    folds = [scored_rows(100, rng) for _ in range(5)]
    changed = [folds[0]._replace(counts=folds[0].counts[::-1]), *folds[1:]]
    one, other = (next(SoftThresholds(f, TERMS).propose())[1][0].policy for f in (folds, changed))
    np.testing.assert_array_equal(one[:, :100], other[:, :100])
    assert np.abs(one - other).max() > 0.001


@pytest.mark.parametrize("aware", [False, True])
def test_a_summary_has_the_rates_of_the_rows(aware):
    rng = np.random.default_rng(0)
    rows, parameters = scored_rows(6000, rng, aware), rng.normal(size=(2, 6))
    few = rows.summary()
    selected = [
        c.mass(TERMS, GAP).cases @ soft_policy(parameters, c.scores)[1] for c in (rows, few)
    ]
    assert len(few.counts) < 1500
    # Each merged case moves by about 0.05, so a thousand of them sum to within 10 or so.
    np.testing.assert_allclose(
        *selected, atol=0.02 * rows.mass(TERMS, GAP).cases.sum(axis=-1).max()
    )
    assert (few.support >= few.counts.any(axis=1).T).all()


def test_dealing_loses_no_case():
    counts = sample(population(), 1000) * 0.37
    dealt = deal(counts, np.random.default_rng(0))
    np.testing.assert_allclose(dealt.sum(axis=0), counts)
    assert stats.chisquare(dealt.sum(axis=(1, 2, 3))).pvalue > 1e-4


def test_smoothing_discounts_noise_and_keeps_signal():
    noise = sample(np.full((200, 2, 2), 1 / 800), 600)
    assert smoothed(noise).std() < 0.08  # The cells' own shares scatter by about 0.28.
    crossed = 1000 * np.array([np.eye(2), 1 - np.eye(2)])
    np.testing.assert_allclose(smoothed(crossed)[:2], crossed / 2000, atol=0.001)


def test_only_a_monte_carlo_bound_errs_upwards():
    rates = np.outer([0, 1], np.arange(1, 1001) / 1000)[None, None]
    weights = np.full(1000, 0.001)
    assert Posterior(rates, weights, exact=True).bound(GAP, 0.95).upper == 0.95
    assert Posterior(rates, weights, exact=False).bound(GAP, 0.95).upper == 0.962
