"""The regression ratchet's promise, its posterior and its input."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import subjfair as sf
from subjfair.measures.logistic import Laplace
from tests.online.helpers import MAY_BE_STUCK, SIGMAS
from tests.online.lending import COEFFICIENTS, applicants, draws_near, lend

METRICS = ["euclidean", "cityblock", "chebyshev"]


def lender(**options):
    return sf.RegressionRatchet(**{"gain": 1, "horizon": 1000} | options)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The feature")
@pytest.mark.parametrize("metric", METRICS)
@settings(max_examples=8)
@given(
    seed=st.integers(0, 2**32),
    k=st.sampled_from([0, 0.1, 1, 30]),
    fade=st.sampled_from([0, 0, 0.001, 0.1]),
)
def test_no_outcomes_make_it_break_a_precedent(metric, seed, k, fade):
    rng, t = np.random.default_rng(seed), np.arange(100)
    X = rng.normal(size=(100, 3)).round(rng.integers(3)) * 10.0 ** rng.integers(-2, 3, 3)
    policy = lender(horizon=100, distance=metric, lipschitz=k, fade=fade)
    made = lend(policy, X, (t < 40) ^ (rng.random(100) < 0.1))  # A boom, and then a bust.
    floors = made - k * cdist(X, X, metric) - fade * (t[:, None] - t)
    assert not np.tril(made[:, None] < floors, -1).any()
    assert ((made >= 0) & (made <= 1)).all()
    assert sf.audit_hindsight(X, made, distance=metric, lipschitz=k, fade=fade).passed


@pytest.mark.slow
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("past", [10, 2000])
def test_at_any_one_time_it_treats_similar_people_alike(metric, past):
    rng, policy = np.random.default_rng(0), lender(distance=metric, lipschitz=0.3)
    policy.learn(*applicants(past, rng))
    people = 2 * rng.normal(size=(60, 2))
    offers = [[policy.restarted().decide(person).value] for person in people]
    steepness = (pdist(offers) / pdist(people, metric)).max()
    assert (0.2 if past > 10 else 0) <= steepness <= 0.3 + 1e-9


def test_it_earns_most_of_what_a_lender_who_knew_the_market_would():
    X, good = applicants(3000, np.random.default_rng(0))
    odds = COEFFICIENTS[0] + X @ COEFFICIENTS[1:]
    known = (0.5 + odds / np.linalg.norm(COEFFICIENTS[1:])).clip(0, 1)
    worth = 2 * expit(odds) - 1
    assert lend(lender(horizon=3000), X, good) @ worth > 0.75 * known @ worth


@pytest.mark.slow
@MAY_BE_STUCK
def test_only_a_fade_lets_it_follow_a_market_down():
    rng = np.random.default_rng(0)
    boom, bust = applicants(300, rng, 2), applicants(1500, rng, -3)
    ends = {}
    for fade in (0, 0.01):
        lend(policy := lender(fade=fade), *boom)
        ends[fade] = lend(policy, *bust)[-300:].mean()
    assert ends[0] > 0.6 > 0.3 > ends[0.01]


@pytest.mark.slow
@pytest.mark.pymc
@pytest.mark.parametrize("fade", [0, 0.001])
def test_the_fast_posterior_agrees_with_nuts(fade):
    import pymc as pm

    from subjfair.mcmc.sampling import without_noise

    X, good = applicants(900, np.random.default_rng(0))
    policy = lender(fade=fade)
    lend(policy, X * [1, 3] + [0, 2], good)
    options = {"progressbar": False, "compute_convergence_checks": False}
    with policy.to_pymc(), without_noise():
        fit = pm.sample(1500, tune=300, chains=1, random_seed=0, **options).posterior
    draws, fast = np.column_stack([fit["intercept"][0], fit["slopes"][0]]), policy.posterior
    # At least 400 effective draws, and the mode lies under 0.15 deviations from the mean.
    assert (abs(draws.mean(axis=0) - fast["mean"]) < (0.15 + SIGMAS / 20) * fast["sd"]).all()
    assert draws.std(axis=0) == pytest.approx(fast["sd"], rel=SIGMAS / 800**0.5)


def test_its_intervals_hold_a_real_tables_slopes(compas):
    X = np.column_stack([compas["age"], np.log1p(compas["priors_count"])])
    good, rng, held = 1 - compas["two_year_recid"].to_numpy(), np.random.default_rng(0), []
    truth = LogisticRegression(C=1e6).fit(X, good).coef_[0]
    for rows in rng.integers(len(X), size=(200, 400)):
        (policy := lender()).learn(X[rows], good[rows])
        slopes = policy.posterior.iloc[1:]
        held.append(abs(slopes["mean"] - truth) < 1.96 * slopes["sd"])
    assert np.mean(held) > 0.95 - SIGMAS * (0.95 * 0.05 / 400) ** 0.5


@pytest.mark.pymc
def test_one_policys_draws_are_anothers_prior():
    X, good = applicants(300, np.random.default_rng(0))
    (first := lender()).learn(pd.DataFrame(X, columns=["income", "debt"]), good)
    second = lender(prior=first.to_arviz(rng=0))
    assert second.posterior.index.tolist() == ["intercept", "income", "debt"]
    error = (second.posterior - first.posterior).abs().div(first.posterior["sd"], axis=0)
    assert error.max(axis=None) < SIGMAS / 4000**0.5
    with pytest.raises(sf.InputError, match="by name"):
        second.decide([0, 0])


def test_a_prior_is_updated_as_a_grid_says():
    rng = np.random.default_rng(0)
    prior, (X, good) = draws_near([0, 0], 0.3, rng), applicants(200, rng)
    (policy := lender(prior=prior)).learn(X[:, :1], good)
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 2, 121)] * 2), axis=-1).reshape(-1, 2)
    precision = np.linalg.inv(np.cov(prior["intercept"], prior["slopes"][:, 0]))
    odds = (grid[:, :1] + grid[:, 1:] * X[:, 0]) * (2 * good - 1)
    weight = np.exp(np.log(expit(odds)).sum(axis=1) - (grid @ precision * grid).sum(axis=1) / 2)
    mean, covariance = np.average(grid, 0, weight), np.cov(grid.T, aweights=weight, ddof=0)
    assert policy.posterior["mean"].tolist() == pytest.approx(mean, abs=0.015)
    assert policy.posterior["sd"].tolist() == pytest.approx(covariance.diagonal() ** 0.5, rel=0.02)


def lend_with_delays(policy, X, good, delays):
    due = {}
    for row, outcome, delay in zip(X, good, delays, strict=True):
        if (decision := policy.decide(row)).value:
            due.setdefault(decision.id + delay, []).append((decision.id, outcome))
        for report in due.pop(decision.id, []):
            policy.observe(*report)
    return policy.history()


@MAY_BE_STUCK
@pytest.mark.filterwarnings("ignore:Learning has waited")
@pytest.mark.parametrize("patience", [None, 300])
def test_defaults_that_come_early_are_not_learned_from_early(patience):
    X, good = applicants(400, np.random.default_rng(0))
    history = lend_with_delays(lender(patience=patience), X, good, np.where(good, 300, 2))
    assert history.outcome.mean() < 0.4  # What has been reported misleads.
    learned = history.learned.to_numpy()
    assert learned[:100].tolist() == (history.decision[:100] > 0).tolist()
    assert not learned[100 + good[100:].argmax() + 10 :].any()


@pytest.mark.parametrize("patience", [None, 20])
def test_a_missing_outcome_holds_learning_up_for_a_while_and_counts_if_it_comes(patience):
    X, good = applicants(200, np.random.default_rng(0))
    policy = lender(patience=patience)
    history = lend_with_delays(policy, X, good, np.r_[np.inf, np.zeros(199)])
    assert history.index[history.pending].tolist() == [1]
    assert history.learned.tolist() == history.outcome.notna().tolist()
    policy.observe(1, 1)
    assert policy.history().learned.sum() == history.learned.sum() + 1


@pytest.mark.filterwarnings("ignore:Learning has waited")
def test_a_slow_rare_outcome_is_not_written_off():
    rng = np.random.default_rng(0)
    good = 1 * (np.arange(600) % 14 > 0)
    delays = np.where(good | (np.arange(600) == 14), 5, 3000)
    history = lend_with_delays(lender(), rng.normal(size=(600, 1)), good, delays)
    assert not history.learned.any()


@pytest.mark.parametrize("code", [999, 999_999, 1e10])
@pytest.mark.parametrize("row", [5, 2500])
def test_a_code_for_a_missing_value_is_named_and_moves_no_slope(code, row):
    X, good = applicants(3000, np.random.default_rng(0))
    (clean := lender()).learn(np.delete(X, row, 0), np.delete(good, row))
    X[row] = code
    (policy := lender()).learn(X, good)
    assert policy.to_pandas().to_numpy() == pytest.approx(clean.posterior.to_numpy(), abs=1e-4)
    with pytest.warns(sf.SubjfairWarning, match="code for a missing value"):
        assert policy.decide([2, -2]).value == 1


def test_a_column_that_varies_only_by_rounding_is_constant():
    X, good = applicants(500, np.random.default_rng(0))
    (policy := lender()).learn(np.c_[X, np.where(X[:, 0] > 0, 0.3, 0.1 + 0.2)], good)
    assert policy.posterior["mean"].iloc[-1] == pytest.approx(0, abs=1e-6)
    assert not policy.caveats


def test_the_fit_reaches_the_mode_past_an_extreme_row():
    X, good = applicants(500, np.random.default_rng(0))
    X[0, 0], good[0] = 5000, 1
    fit = Laplace.of(X, good, np.ones(500), np.ones(2))
    peer = LogisticRegression(fit_intercept=False, solver="newton-cg", tol=1e-10).fit(X, good)
    assert fit.slopes == pytest.approx(peer.coef_[0], abs=1e-4)


def test_names_after_unnamed_rows_and_overlapping_tables_are_refused():
    X, good = applicants(200, np.random.default_rng(0))
    (policy := lender()).learn(X[:100], good[:100])
    with pytest.raises(sf.InputError, match="have no names"):
        policy.decide({"debt": -2, "income": 2})
    for call in (policy.learn, lambda *rows: sf.replay(policy, *rows)):
        with pytest.raises(sf.InputError, match="past cases already"):
            call(X[67:], good[67:])


def test_a_lottery_approves_as_often_as_it_says_and_awaits_only_the_approved():
    X, _ = applicants(1000, rng := np.random.default_rng(0))
    policy = lender(lottery=True, rng=0, prior=draws_near(COEFFICIENTS, 0.05, rng), patience=0)
    for row in X:
        policy.decide(row)
    history = policy.history()
    assert history.pending.equals(history.approved)
    error = (history.decision * (1 - history.decision)).sum() ** 0.5
    assert history.approved.sum() == pytest.approx(history.decision.sum(), abs=SIGMAS * error)


def test_applying_again_buys_no_new_draw():
    prior, results = draws_near([0, 1], 0.05, np.random.default_rng(0)), []
    for _ in range(2):
        policy = lender(lottery=True, rng=1, prior=prior)
        results.append([policy.decide([0], applicant=f"a{i % 40}") for i in range(80)])
    assert results[0] == results[1]
    luck = pd.DataFrame(results[0]).assign(who=np.arange(80) % 40)
    assert luck.approved.nunique() == 2
    first, again = luck[:40], luck[40:].reset_index()
    assert (first.approved == again.approved)[first.value == again.value].all()
    assert (first.approved <= again.approved).all()


def test_named_features_are_matched_in_any_order():
    X, good = applicants(100, np.random.default_rng(0))
    table, by_position, by_name = pd.DataFrame(X, columns=["a", "b"]), lender(), lender()
    by_position.learn(X, good)
    by_name.learn(table[:50], good[:50])
    by_name.learn(table[50:][["b", "a"]], good[50:])
    assert by_name.decide({"b": -1, "a": 0.2}) == by_position.decide([0.2, -1])
    with pytest.warns(sf.SubjfairWarning, match="learned already"):
        by_position.learn(X, good)
    assert "from 100 cases" in by_position.describe()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: p.decide({"a": 1, "c": 2}), "'c'"),
        (lambda p: p.decide([1, 2, 3]), "3"),
        (lambda p: p.decide([1, np.nan]), "finite"),
        (lambda p: p.decide([1, 1e300]), "missing value"),
        (lambda p: p.decide([1, 2], applicant=7), "lottery=True"),
        (lambda p: p.observe(2, 1), "unknown"),
        (lambda p: p.observe(1, 2), "outcome"),
        (lambda p: p.learn([[1, 2]], ["yes"]), "1 for the good outcome"),
        (lambda p: p.learn(pd.DataFrame({"a": [1], "b": ["x"]}), [1]), "'b'"),
        (lambda p: p.learn(pd.DataFrame({"a": [1]}), [1]), "needs one each"),
        (lambda p: p.learn([[1, 2]], [[1, 0]]), "one column"),
        (lambda p: lender(gain=0), "above 0"),
        (lambda p: lender(prior={"slopes": np.ones((99, 2))}), "intercept"),
        (lambda p: lender(on_misfit="stop"), "hold"),
        (lambda p: lender().decide(np.zeros(5000)), "limit"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, message):
    (policy := lender()).decide({"a": 1, "b": 2})
    before = policy.history()
    with pytest.raises(sf.InputError, match=message):
        call(policy)
    assert policy.history().equals(before)
