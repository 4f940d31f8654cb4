"""Hypotheses in PyMC and ArviZ, and posterior draws as hypotheses."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from scipy.special import expit

import subjfair as sf
from subjfair.online import QuantileRatchet, problems
from tests.online.helpers import SIGMAS, feed, lend_without_luck, play, unfair_decisions


def lender(fit, **options):
    """A loan x defaults with probability risk × x, so the best loan is 0.1 / risk."""
    arguments = {
        "probabilities": lambda x, c, draw: [1 - draw["risk"] * x, draw["risk"] * x],
        "payoffs": lambda x, c: [0.25 * x, -x],
        "contexts": [0],
        "distance": [[0]],
    }
    return sf.UtilityModel.from_posterior(fit, **arguments | options)


def beta_draws(a, b, count=100):
    return {"risk": stats.beta(a, b).ppf((np.arange(count) + 0.5) / count)}


def test_the_quantile_ratchet_plays_the_posterior_quantile():
    problem = lender(beta_draws(6, 14, 200))
    policy = QuantileRatchet(problem, 100, epsilon=0)
    # The lowest tenth of best loans comes from the highest tenth of risks.
    assert policy.rule[0] == pytest.approx(0.1 / stats.beta(6, 14).ppf(0.9), abs=1 / 64)

    loans = feed(policy, [0] * 40).history().decision.to_numpy()
    risks = np.linspace(0, 1, 2001)
    density = stats.beta(6, 14).pdf(risks) * np.prod(1 - risks[:, None] * loans, axis=1)
    risk = risks[np.searchsorted(density.cumsum() / density.sum(), 1 - 10 / 60)]
    assert policy.rule[0] == pytest.approx(0.1 / risk, abs=0.02)


def test_collapsed_weights_warn_once_and_a_refresh_mends_them():
    policy = QuantileRatchet(lender(beta_draws(20, 20)), 1000)
    with pytest.warns(sf.SubjfairWarning, match="collapsed|fit none") as caught:
        feed(policy, [0] * 300)
    assert sum("collapsed" in str(each.message) for each in caught) == 1
    assert policy.effective_hypotheses < 10
    before = policy.rule[0]
    policy.refresh(lender(beta_draws(5, 45)))
    assert policy.effective_hypotheses == pytest.approx(100)
    assert policy.rule[0] > before


def test_no_refresh_lowers_a_precedent():
    def market(risks):
        return problems.bank(
            lambda x, c, risk: risk * (1 + c) * x, 0.25, risks, [0, 1], [[0, 0.3], [0.3, 0]]
        )

    policy, decisions = QuantileRatchet(market([0.1, 0.2]), 50), []
    for risks in ([0.4, 0.5], [0.02, 0.05], [0.45, 0.3], [0.1]):
        decisions += lend_without_luck(policy, 0.1, 15)
        policy.refresh(market(risks))
    assert unfair_decisions(policy.problem, decisions) == []
    assert len({decision.value for decision in decisions}) > 2


def test_outcomes_after_the_refit_are_counted_exactly_once():
    policy = feed(QuantileRatchet(lender(beta_draws(2, 8, 10)), 100), [0, 1, 0, 0, 1, 0])
    newer = lender(beta_draws(3, 9, 10))
    policy.refresh(newer, fitted_through=4)
    cases = policy.history().loc[5:]
    expected = newer.posterior(cases.context, cases.decision, cases.outcome)
    assert policy.posterior.to_numpy() == pytest.approx(expected.to_numpy())
    with pytest.raises(sf.InputError, match="only through decision 6"):
        policy.refresh(newer, fitted_through=7)
    with pytest.raises(sf.InputError, match="cannot change the problem's lipschitz"):
        policy.refresh(lender(beta_draws(3, 9, 10), lipschitz=2))


def test_a_ledger_follows_a_refresh(tmp_path):
    older, newer = lender(beta_draws(2, 8, 10)), lender(beta_draws(9, 9, 10))
    path = tmp_path / "ledger.db"
    policy = feed(QuantileRatchet(older, 100, ledger=path), [0, 0, 1, 0])
    stale = QuantileRatchet(older, 100, ledger=path)
    policy.refresh(newer, fitted_through=2)
    feed(policy, [1, 0])
    reopened = QuantileRatchet(newer, 100, ledger=path)
    assert reopened.posterior.equals(policy.posterior)
    assert reopened.rule.equals(policy.rule)
    with pytest.raises(sf.InputError, match="Another process has refreshed"):
        stale.decide(0)
    with pytest.raises(sf.InputError, match="different problem"):
        QuantileRatchet(older, 100, ledger=path)


def test_draws_may_be_arrays_frames_or_datasets_and_repeats_become_weight():
    risks = [0.3, 0.3, 0.1, 0.2]
    labelled = xr.Dataset({"risk": (("draw", "chain"), np.reshape(risks, (2, 2)).T)})
    for fit in ({"risk": risks}, pd.DataFrame({"risk": risks}), labelled):
        problem = lender(fit)
        assert [draw["risk"] for draw in problem.hypotheses] == [0.3, 0.1, 0.2]
        assert problem.prior.tolist() == [0.5, 0.25, 0.25]
    assert len(lender(beta_draws(2, 2, 1000), draws=30).hypotheses) == 30


@pytest.mark.parametrize(
    ("fit", "options", "message"),
    [
        ([0.1, 0.2], {}, "posterior draws"),
        ({"risk": [0.1, np.nan]}, {}, "missing"),
        ({"risk": [0.1, 0.2], "other": [1]}, {}, "same draws"),
        ({"risk": [0.1, 0.2]}, {"var_names": ["risks"]}, "Did you mean 'risk'"),
    ],
)
def test_bad_draws_are_refused(fit, options, message):
    with pytest.raises(sf.InputError, match=message):
        lender(fit, **options)


@pytest.mark.slow
def test_many_hypotheses_are_simulated_under_one_truth():
    policy = QuantileRatchet(lender(beta_draws(2, 4)), 2000)
    with pytest.raises(sf.InputError, match="truth="):
        sf.simulate(policy)
    result = sf.simulate(policy, runs=60, truth={"risk": 0.2}, rng=0)
    loans = result.decisions.sel(step=2000).to_numpy()
    # The best loan is 0.5, but the policy heeds about the 99th percentile of the risk, which 2,000
    # loans near 0.4 leave with a deviation of √(0.2 / 800). Its rules come in steps of 1/64.
    cautious = 0.1 / stats.norm(0.2, np.sqrt(0.2 / 800)).ppf(0.99)
    assert loans.mean() == pytest.approx(cautious, abs=SIGMAS * loans.std() / 60**0.5 + 1 / 64)


@pytest.mark.slow
@pytest.mark.pymc
def test_the_pymc_model_agrees_with_enumeration():
    import pymc as pm

    from subjfair.mcmc.containers import az

    policy = sf.BayesianCafe(problems.loans("scaled"), 1000, prior=[1, 2, 3, 2, 1])
    lend_without_luck(policy, "rising", 40)
    exact, model = policy.posterior.to_numpy(), policy.to_pymc()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
        log_density = model.compile_logp()
        joint = np.exp([log_density({"w": np.array(w)}) for w in range(5)])
        options = {"progressbar": False, "compute_convergence_checks": False}
        fit = pm.sample(2000, tune=50, chains=2, cores=1, random_seed=0, model=model, **options)
    assert joint / joint.sum() == pytest.approx(exact)
    for container in (fit, policy.to_arviz(draws=2000, rng=0)):
        shares = container.posterior["is_true"].mean(("chain", "draw"))
        error = az.mcse(container, var_names=["is_true"])["is_true"]
        assert shares.hypothesis.to_numpy().tolist() == policy.problem.hypotheses
        assert (np.abs(shares - exact) < SIGMAS * error + 0.002).all()


@pytest.mark.pymc
def test_a_problem_has_a_model_with_or_without_cases():
    problem = problems.coin()
    assert [variable.name for variable in problem.to_pymc().basic_RVs] == ["w"]
    assert len(problem.to_pymc([0], [0.5], [1]).observed_RVs) == 1
    draws = problem.to_arviz([0], [0.5], [1], rng=0).posterior["w"]
    assert draws.mean().item() == pytest.approx(0.75, abs=SIGMAS * 0.433 / 4000**0.5)


@pytest.mark.slow
@pytest.mark.pymc
def test_a_logistic_fit_to_past_loans_drives_the_quantile_ratchet():
    import pymc as pm

    from subjfair.mcmc.sampling import without_noise

    rng, truth = np.random.default_rng(0), {"slopes": np.array([-1.75, 1.75])}
    bands = np.arange(1500) % 3

    def risk(band, draw):
        return expit(draw["slopes"][0] + draw["slopes"][1] * (band - 1))

    with pm.Model(), without_noise():
        slopes = pm.Normal("slopes", 0, 2, shape=2)
        defaults = rng.random(len(bands)) < risk(bands, truth)
        pm.Bernoulli("default", logit_p=slopes[0] + slopes[1] * (bands - 1), observed=defaults)
        options = {"progressbar": False, "compute_convergence_checks": False, "target_accept": 0.9}
        fit = pm.sample(1000, tune=500, chains=2, cores=1, random_seed=0, **options)

    def market(interest):
        return lender(
            fit,
            probabilities=lambda x, band, draw: (1 - risk(band, draw), risk(band, draw)),
            payoffs=lambda x, band: (interest * x, -x),
            contexts=range(3),
            distance=np.abs(np.subtract.outer(range(3), range(3))) / 2,
            draws=80,
        )

    # Bands 1 and 2 rise together, and pay if their risks add up to under 0.4. They add up to 0.65,
    # nine standard errors away, so neither the data nor the chain can favour another rule.
    policy = QuantileRatchet(market(0.25), 300)
    assert unfair_decisions(policy.problem, play(policy, truth, 200, rng)) == []
    assert sf.lipschitz_rule(policy.problem, truth).tolist() == [1, 0.5, 0]
    assert policy.rule.tolist() == pytest.approx([1, 0.5, 0], abs=0.01)

    # Where the middle draw breaks even on them, the rule does depend on the chain and the luck.
    # So work it out from the same draws and outcomes. A linear utility is best at a corner.
    risks = np.array([risk(np.arange(3), draw) for draw in policy.problem.hypotheses])
    middle = np.unique(risks[:, 1:].mean(axis=1))[39:41].mean()
    interest = middle / (1 - middle)
    corners = np.array(list(itertools.product([0, 0.5, 1], repeat=3)))
    corners = corners[np.abs(np.diff(corners)).max(axis=1) <= 0.5]
    best = corners[((interest - (1 + interest) * risks) @ corners.T).argmax(axis=1)]
    assert len(np.unique(best, axis=0)) > 1

    policy = QuantileRatchet(market(interest), 30, epsilon=0)
    weights, expected, decisions = policy.problem.prior.to_numpy(), np.zeros(3), []
    for made in range(30):
        share = min(0.5, 10 / max(30 - made, made)) - 1e-9
        quantile = np.quantile(best, share, axis=0, weights=weights, method="inverted_cdf")
        expected = np.maximum(expected, quantile)
        assert policy.rule.to_numpy() == pytest.approx(expected)
        band, default = made % 3, made == 1  # One default, and then only good news.
        decisions.append(policy.decide(band))
        policy.observe(decisions[-1].id, default)
        weights = weights * (risks[:, band] if default else 1 - risks[:, band])
    assert unfair_decisions(policy.problem, decisions) == []
    assert (decisions[1].value, decisions[-2].value) == (0.5, 1)


@pytest.mark.pymc
def test_a_bad_fit_draws_a_warning():
    from subjfair.mcmc.containers import container

    apart = np.random.default_rng(0).normal([[0.2], [0.6]], 0.01, (2, 200))
    with pytest.warns(sf.SubjfairWarning) as caught:
        lender(container({"posterior": {"risk": apart}}, coords={}, dims={}), draws=5)
    assert "chains disagree" in str(caught[0].message)
    with pytest.raises(sf.InputError, match="posterior draws"):
        lender(container({"prior": {"risk": apart}}, coords={}, dims={}))


@pytest.mark.slow
@pytest.mark.parametrize("rank", [1, 6, 10, 25])
def test_a_quantile_that_equal_weights_reach_exactly_is_that_draws(rank):
    risks = np.linspace(0.9, 0.1, 60)
    problem = lender({"risk": risks})
    policy = QuantileRatchet(problem, horizon=600 // rank, epsilon=0.01)
    assert policy.rule.iloc[0] == pytest.approx(0.1 / risks[rank - 1], abs=1e-5)
