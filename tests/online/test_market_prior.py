"""The regression ratchet's prior for one market, from a fit to several."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import subjfair as sf
from subjfair.online.regression.hierarchical import _new_market
from tests.online.helpers import SIGMAS

# The models that are refused need not fit the cases, nor the short chains be perfect.
pytestmark = pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")

COLUMNS = {"outcome": "repaid", "sensitive_features": "group"}
BRANCHES = pd.Index([*"abcdefghijkl"])
EFFECTS = np.linspace(-1.5, 1.5, len(BRANCHES))


def loans(n, rng):
    branch = np.arange(n) % len(BRANCHES)
    cases = pd.DataFrame({"income": rng.normal(50, 10, n), "owner": rng.integers(2, size=n)})
    odds = EFFECTS[branch] + 0.08 * (cases["income"] - 50) + 0.5 * cases["owner"]
    repaid = 1 * (rng.random(n) < expit(odds))
    group = rng.choice(["x", "y"], n)
    return cases.assign(branch=BRANCHES[branch], number=branch, group=group, repaid=repaid)


CASES = loans(120, np.random.default_rng(0))
# [draw, branch, term]. The slope of income differs by branch, and that of owner does not.
DRAWS = np.random.default_rng(1).normal([-4, 0.08, 0.5], [0.3, 0.005, 0.1], (100, len(BRANCHES), 3))
DRAWS[..., 0] += EFFECTS
DRAWS[..., 2] = DRAWS[:, :1, 2]


def log_odds(rows, branch=None):
    own = DRAWS[:, BRANCHES.get_indexer(rows["branch"]) if branch is None else branch]
    return (
        own[..., 0]
        + own[..., 1] * rows["income"].to_numpy()
        + own[..., 2] * rows["owner"].to_numpy()
    )


def belief_of(odds=log_odds, cases=CASES):
    return sf.from_regression(lambda rows: expit(odds(rows)), data=cases, **COLUMNS)


def prior_of(belief, market):
    return sf.RegressionRatchet(1, horizon=100, prior=belief, market=market).posterior


@pytest.mark.parametrize(
    ("odds", "market"),
    [(log_odds, {"branch": "c"}), (lambda rows: log_odds(rows, rows["number"]), {"number": 2})],
)
def test_a_known_market_has_its_own_coefficients(odds, market):
    prior = prior_of(belief_of(odds), market)
    assert prior.index.tolist() == ["intercept", "income", "owner"]
    assert prior["mean"].tolist() == pytest.approx(DRAWS[:, 2].mean(axis=0))
    assert prior["sd"].tolist() == pytest.approx(DRAWS[:, 2].std(axis=0, ddof=1))


def test_a_new_market_adds_the_variation_between_markets_to_the_terms_that_vary():
    prior = prior_of(belief_of(), "branch")
    between = DRAWS.var(axis=1, ddof=1).mean(axis=0)
    widening = (stats.t.ppf(0.975, 11) / stats.norm.ppf(0.975)) ** 2 * 13 / 12
    variance = DRAWS.mean(axis=1).var(axis=0, ddof=1) + widening * between
    assert prior["mean"].tolist() == pytest.approx(DRAWS.mean(axis=(0, 1)))
    assert prior["sd"].tolist() == pytest.approx(variance**0.5)
    assert prior.loc["owner", "sd"] == pytest.approx(DRAWS[:, 0, 2].std(ddof=1))


@pytest.mark.parametrize("n_markets", [3, 8])
def test_the_interval_holds_a_new_market_as_often_as_it_says(n_markets):
    rng = np.random.default_rng(0)
    noise = 0.01 * rng.normal(size=(n_markets, 20, 2))
    held = []
    for new, *seen in rng.normal(size=(1500, n_markets + 1, 1, 2)):
        mean, root = _new_market(seen + noise)
        held.extend(np.abs(new[0] - mean) < 1.96 * np.linalg.norm(root, axis=1))
    assert np.mean(held) == pytest.approx(0.95, abs=SIGMAS * (0.95 * 0.05 / len(held)) ** 0.5)


def test_a_ledger_knows_its_market(tmp_path):
    options = {"horizon": 100, "prior": belief_of(), "ledger": tmp_path / "loans.db"}
    person = {"owner": 1, "income": 55}
    sf.RegressionRatchet(1, market="branch", **options).decide(person)
    assert sf.RegressionRatchet(1, market="branch", **options).decide(person).id == 2
    with pytest.raises(sf.InputError, match="differ in prior"):
        sf.RegressionRatchet(1, market={"branch": "a"}, **options)


def plus(term):
    return lambda: belief_of(lambda rows: log_odds(rows) + term(rows).to_numpy())


@pytest.mark.parametrize(
    ("prior", "market", "cause"),
    [
        (belief_of, None, "labels in 'branch'"),
        (belief_of, "brunch", "'brunch'"),
        (belief_of, ["branch"], "must be a column"),
        (belief_of, {"branch": "z"}, "no level 'z'"),
        (belief_of, {"branch": None, "owner": None}, "new in one column"),
        (belief_of, {"branch": "a", "owner": None}, "2 levels of 'owner'"),
        (plus(lambda rows: np.log(rows["income"])), "branch", "not linear in 'income'"),
        (plus(lambda rows: rows["income"] * rows["owner"] / 50), "branch", "interaction"),
        (lambda: belief_of(lambda rows: log_odds(rows, rows["number"])), None, "in 'number'"),
        (lambda: belief_of(cases=CASES.assign(owner=1)), "branch", "'owner', which never varied"),
        (
            lambda: belief_of(cases=CASES.assign(repaid=CASES["repaid"] + 1)),
            "branch",
            "1 for the good",
        ),
        (sf.datasets.lending_population, None, "no regression"),
        (lambda: {"intercept": DRAWS[:, 0, 0], "1|branch": DRAWS[..., 1]}, None, "from_regression"),
        (lambda: None, "branch", "needs a prior"),
    ],
)
def test_what_cannot_be_used_is_refused_with_its_cause(prior, market, cause):
    belief = prior()
    with pytest.raises(sf.InputError, match=cause):
        prior_of(belief, market)


def by_bambi(cases, **sampling):
    import bambi as bmb

    model = bmb.Model("repaid ~ income + owner + (1 | branch)", cases, family="bernoulli")
    return model, model.fit(**sampling), ("Intercept", "1|branch_sigma", "1|branch")


def by_pymc(cases, **sampling):
    import pymc as pm

    with pm.Model() as model:
        spread = pm.HalfNormal("spread", 2.5)
        effect = pm.Normal("effect", 0, spread, shape=len(BRANCHES))
        odds = pm.Normal("level", 0, 2.5) + effect[pm.Data("branch", cases["number"])]
        for name in ("income", "owner"):
            odds += pm.Normal(name, 0, 2.5) * pm.Data(f"{name}_values", cases[name].astype(float))
        pm.Bernoulli("repaid", logit_p=odds, observed=cases["repaid"])
        return model, pm.sample(**sampling), ("level", "spread", "effect")


@pytest.mark.slow
@pytest.mark.pymc
@pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")  # xarray, of Bambi's own code
@pytest.mark.parametrize("fitter", [by_bambi, by_pymc])
def test_a_real_fit_gives_what_its_own_parameters_say(fitter):
    from subjfair.mcmc.sampling import without_noise

    cases = loans(600, np.random.default_rng(0))
    cases = cases.astype({"branch": "category", "group": "category"})
    cases["income"] = (cases["income"] - 50) / 10
    sampling = {"draws": 300, "tune": 300, "chains": 2, "cores": 1, "progressbar": False}
    with without_noise():
        model, fit, names = fitter(cases, random_seed=0, **sampling)
    level, spread, effects = (fit.posterior[name].to_numpy() for name in names)
    belief = sf.from_regression(model, fit, data=cases.drop(columns="number"), **COLUMNS)

    known = prior_of(belief, {"branch": "c"})
    own = [level + effects[..., 2], fit.posterior["income"], fit.posterior["owner"]]
    assert known["mean"].tolist() == pytest.approx([float(each.mean()) for each in own])
    assert known["sd"].tolist() == pytest.approx([float(each.std(ddof=1)) for each in own])

    # The model's own new branch is level + spread × a standard normal.
    new = prior_of(belief, "branch").loc["intercept"]
    sd = (level.var() + (spread**2).mean()) ** 0.5
    assert new["mean"] == pytest.approx(level.mean(), abs=0.15 * sd)
    assert new["sd"] == pytest.approx(sd, rel=0.2)
    with pytest.raises(sf.InputError, match="from_regression"):
        sf.RegressionRatchet(1, horizon=100, prior=fit)
