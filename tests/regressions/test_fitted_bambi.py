"""Bambi models that were really fitted: their rules against SciPy, and from a file with no PyMC."""

import re
import subprocess
import sys
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import subjfair as sf
from subjfair.mcmc.chains import Chains
from subjfair.mcmc.containers import az
from subjfair.mcmc.sampling import without_noise
from tests.regressions.bambi_models import built, log_likelihood_of, people, scattered

pytestmark = [
    pytest.mark.slow,
    pytest.mark.pymc,
    pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning"),  # the luck of short chains
]
CASES = people(400).assign(person=[f"person-{at}" for at in range(400)])
HELD_OUT = people(800, 1)
NEW = people(30, 2).query("abs(x) < 2").reset_index(drop=True)
EVERYONE = people(2000, 3)
MODELS = {
    "real": ("real ~ bs(x, df=4) + (1 | town)", "gaussian"),
    "visits": ("visits ~ x", "poisson"),
    "grade": ("grade ~ x", "cumulative"),
    "spent": ("spent ~ x", "hurdle_gamma"),
}
UTILITY = """
def paying(y, rows):
    if y.dtype.kind in "OU":
        y = 1.0 * (y == "mid") + 2.0 * (y == "high")
    return {"refuse": 0, "accept": 0.2 * y + (y > 1.1) - rows["cost"]}
"""
exec(UTILITY, CODE := {})
paying = CODE["paying"]


def unbuilt(outcome):
    import bambi as bmb

    formula, family = MODELS[outcome]
    spread = bmb.Prior("LogNormal", mu=-2, sigma=0.3)  # Four towns would leave a funnel.
    priors = {"1|town": bmb.Prior("Normal", mu=0, sigma=spread)} if "town" in formula else None
    with warnings.catch_warnings(action="ignore"):  # They are about Bambi's own code.
        return bmb.Model(formula, CASES, family=family, priors=priors)


@cache
def fitted(outcome):
    model = unbuilt(outcome)
    with warnings.catch_warnings(action="ignore"), without_noise():
        fit = model.fit(400, 300, chains=2, cores=1, random_seed=0, progressbar=False)
    return model, fit, believe(model, fit, outcome)


def believe(model, fit, outcome, **options):
    return sf.from_regression(model, fit, outcome=outcome, sensitive_features="group", **options)


def by_scipy(outcome, rows):
    """Return the outcome's mean and its survival function, in each draw and row."""
    model, fit, _ = fitted(outcome)
    draws = Chains.of(fit).pooled
    if outcome == "real":
        with warnings.catch_warnings(action="ignore"):
            mu = Chains.of(model.predict(fit, data=rows, inplace=False)).pooled("mu")
        return mu, stats.norm(mu, draws("sigma")[:, None]).sf
    eta = np.outer(draws("x"), rows["x"])
    if outcome == "grade":
        above = expit(eta - draws("threshold").T[..., None])
        return above.sum(axis=0), lambda y: np.where(y < 1, *above)
    mu = np.exp(eta + draws("Intercept")[:, None])
    if outcome == "visits":
        return mu, stats.poisson(mu).sf
    psi = draws("psi")[:, None]
    alpha = draws("alpha")[:, None]
    return psi * mu, lambda y: psi * stats.gamma.sf(y, alpha, scale=mu / alpha)


@pytest.mark.parametrize("outcome", MODELS)
def test_three_rules_agree_with_scipy_in_any_batch(outcome):
    mean, survival = by_scipy(outcome, NEW)
    cost = NEW["cost"].to_numpy()
    gain = 0.2 * mean + survival(1.1) - cost
    expected = {
        sf.bayes_rule: (gain.mean(axis=0) > 0, 0),
        sf.thompson_rule: ((gain > 0).mean(axis=0), 3 / len(gain)),
        sf.dominance_rule: (survival(np.full(len(NEW), 1.1)).mean(axis=0), 2e-4),
    }
    assert 0 < expected[sf.bayes_rule][0].mean() < 1
    for make, (accepted, tolerance) in expected.items():
        rule = make(fitted(outcome)[2], paying)
        found = rule.probabilities(NEW)["accept"]
        np.testing.assert_allclose(found, 1.0 * accepted, atol=tolerance)
        for some in ([4], [9, 2, 4]):
            alone = rule.probabilities(NEW.iloc[some])["accept"]
            np.testing.assert_allclose(alone, found[some], atol=1e-12)


@pytest.mark.parametrize("held_out", [None, HELD_OUT], ids=["leave-one-out", "held-out"])
@pytest.mark.parametrize("outcome", MODELS)
def test_a_certified_ratio_holds_for_everyone(outcome, held_out):
    promise = sf.Ratio(at_least=0.6)
    belief = fitted(outcome)[2]
    rule = sf.certified_rule(belief, paying, promises=promise, held_out=held_out, credibility=0.999)
    rates = rule.probabilities(EVERYONE)["accept"].groupby(EVERYONE["group"]).mean()
    assert 0.6 * rates.max() <= rates.min() < 1


@pytest.mark.parametrize("outcome", MODELS)
def test_a_true_model_passes_its_check_and_gives_arviz_its_density(outcome):
    belief = fitted(outcome)[2]
    assert belief.predictive_check(rng=0).by_group["p_value"].min() > 1e-4
    found = log_likelihood_of(belief)
    if outcome == "visits":
        expected = stats.poisson.logpmf(CASES["visits"], by_scipy(outcome, CASES)[0])
        np.testing.assert_allclose(found, expected)
    assert found.shape == (800, len(CASES))


@pytest.mark.parametrize("outcome", ["real", "grade"])
def test_a_fit_from_netcdf_needs_no_built_model(outcome, tmp_path):
    _, fit, belief = fitted(outcome)
    with warnings.catch_warnings(action="ignore"):
        try:
            fit.to_netcdf(str(tmp_path / "fit.nc"))
        except (ImportError, ValueError) as error:
            pytest.skip(f"No library here writes netCDF: {error}")
        read = az.from_netcdf(str(tmp_path / "fit.nc"))
    again = believe(unbuilt(outcome), read, outcome)
    found, expected = (sf.thompson_rule(b, paying).probabilities(NEW) for b in (again, belief))
    pd.testing.assert_frame_equal(found, expected)


def test_a_belief_is_not_needed_but_another_is_refused(tmp_path):
    sf.bayes_rule(fitted("visits")[2], paying).save(path := tmp_path / "rule.json")
    assert sf.load(path, utility=paying, belief=fitted("visits")[2]).method == "bayes"
    with pytest.raises(sf.FormatError, match="another belief"):
        sf.load(path, utility=paying, belief=fitted("spent")[2])


WITHOUT_PYMC = """
import sys
for name in ("pymc", "pytensor", "arviz", "bambi", "formulae"):
    sys.modules[name] = None
import pandas as pd
import subjfair as sf
from subjfair.cli import app
from utility import paying

new = pd.read_csv("new.csv")
for name in sys.argv[1:]:
    is_table = name == "table"
    rule = sf.load(f"{name}.json", utility=None if is_table else paying)
    rule.decide(new, ids=new["id"]).to_csv(f"{name}-python.csv", header=["decision"])
    command = f"decide {name}.json new.csv --id id --out {name}-command.csv"
    app((command + " --utility utility.py:paying" * (not is_table)).split(), standalone_mode=False)
"""


def test_a_hierarchical_spline_decides_with_no_pymc_and_holds_nobodys_values(tmp_path):
    model, fit, _ = fitted("real")
    belief = believe(model, fit, "real", outcome_bands=2)
    certified = {"promises": sf.Ratio(at_least=0.5), "held_out": HELD_OUT}
    table = pd.DataFrame({"refuse": [0, 0], "accept": [-1, 1]}, belief.regression.outcomes)
    rules = {
        "table": sf.dominance_rule(belief, table),
        "thompson": sf.thompson_rule(belief, paying, k=2, rng=0),
        "lottery": sf.certified_rule(belief, paying, **certified),
        "cutoffs": sf.certified_rule(belief, paying, randomized=False, **certified),
    }
    new = people(60, 4)[["x", "town", "cost"]].assign(id=[f"n{at}" for at in range(60)])
    new.to_csv(tmp_path / "new.csv", index=False)
    (tmp_path / "utility.py").write_text(UTILITY)
    own = np.concatenate([rows.select_dtypes(float).to_numpy() for rows in (CASES, HELD_OUT)])
    for name, rule in rules.items():
        rule.save(tmp_path / f"{name}.json")
        text = (tmp_path / f"{name}.json").read_text()
        numbers = np.array(re.findall(r"-?\d+\.\d+(?:e-?\d+)?", text), float)
        assert not np.isin(own[own != 0].round(12), numbers.round(12)).any()
        assert "person-" not in text
    subprocess.run([sys.executable, "-c", WITHOUT_PYMC, *rules], cwd=tmp_path, check=True)
    for name, rule in rules.items():
        for way in ("python", "command"):
            found = pd.read_csv(tmp_path / f"{name}-{way}.csv")["decision"]
            assert found.tolist() == rule.decide(new, ids=new["id"]).tolist()


@pytest.fixture(scope="module")
def censored():
    """A lifetime that is exponential, and a fit of it whose draws are scattered."""
    model = built("censored(time, status) ~ x", CASES, "exponential")
    fit, _ = scattered(model.backend.model, n=400, scale=0.02)
    return believe(model, fit, "time")


def lasting(y, rows):
    return {"refuse": 0, "accept": y - 1}


def test_decisions_are_about_the_outcome_that_censoring_hid(censored):
    def mean(rows):
        draws = censored.fit.pooled
        return np.exp(draws("Intercept")[:, None] + np.outer(draws("x"), rows["x"]))

    rule = sf.dominance_rule(censored, lasting)
    accepted = rule.probabilities(HELD_OUT[["x"]])["accept"]
    np.testing.assert_allclose(accepted, np.exp(-1 / mean(HELD_OUT)).mean(axis=0), atol=2e-4)
    # An exponential has no memory, so a censored life goes on for its mean, in each draw.
    survived = np.exp(-HELD_OUT["time"].to_numpy() / mean(HELD_OUT))
    further = np.average(mean(HELD_OUT), axis=0, weights=survived)
    life = HELD_OUT["time"] + further * (HELD_OUT["status"] == "right")
    names = {"y_true": "time", "sensitive_features": "group"}
    found = sf.evaluate(rule, HELD_OUT, rng=0, **names)
    assert found.utility == pytest.approx((accepted * (life - 1)).mean(), abs=1e-3)
    with pytest.raises(sf.InputError, match="status"):
        sf.evaluate(rule, HELD_OUT.drop(columns="status"), **names)


def test_a_censored_model_is_checked_and_certified(censored):
    assert not censored.predictive_check(rng=0).by_group["fits"].all()  # The lives are gamma.
    options = {"promises": sf.Ratio(at_least=0.6), "credibility": 0.999}
    for held_out in (None, HELD_OUT):
        rule = sf.certified_rule(censored, lasting, held_out=held_out, **options)
        rates = rule.probabilities(EVERYONE)["accept"].groupby(EVERYONE["group"]).mean()
        assert rates.min() >= 0.6 * rates.max()
    with pytest.raises(sf.InputError, match="status"):
        sf.certified_rule(censored, lasting, held_out=HELD_OUT.drop(columns="status"), **options)
