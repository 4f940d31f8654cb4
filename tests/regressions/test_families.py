"""Every family of Bambi, and every way to write a likelihood in PyMC, against PyMC's density."""

import numpy as np
import pytest

import subjfair as sf
from tests.regressions.bambi_models import built, log_likelihood_of, people, scattered
from tests.regressions.outcomes import as_fit

pytestmark = [
    pytest.mark.slow,
    pytest.mark.pymc,
    pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning"),  # The draws are no posterior.
]
ROWS = people(40)
NEW = people(6, 1)


def squashed(x):
    return np.tanh(x)


def paying(y, rows):
    worth = (y == "high") * 1.0 if y.dtype.kind in "OU" else np.clip(y, -3, 3) + (y > 0.5)
    return {"refuse": 0, "accept": worth - rows["cost"]}


def believe(model, fit, outcome, data=ROWS, **options):
    names = {"outcome": outcome, "sensitive_features": "group"}
    return sf.from_regression(model, fit, data=data, **names, **options)


def assert_is_pymcs(model, outcome, tmp_path, given=None, **options):
    """Check the density against PyMC's, and that a rule decides alone, together and from a file."""
    fit, expected = scattered(model.backend.model if hasattr(model, "backend") else model)
    belief = believe(model, fit, outcome, **options)
    # What lies beyond a censored outcome is integrated, so it is right only as a probability.
    is_seen = ROWS["status"].eq("none") | (belief.regression.outcome.censored_by is None)
    logs = log_likelihood_of(belief)
    np.testing.assert_allclose(logs[:, is_seen], expected[:, is_seen], atol=1e-6)
    np.testing.assert_allclose(np.exp(logs), np.exp(expected), rtol=1e-6, atol=1e-3)
    rule = sf.dominance_rule(belief, paying)
    found = rule.probabilities(NEW)
    np.testing.assert_allclose(rule.probabilities(NEW.iloc[[3]]), found.iloc[[3]], atol=1e-9)
    rule.save(tmp_path / "rule.json")
    opened = sf.load(tmp_path / "rule.json", utility=paying, **given or {})
    np.testing.assert_allclose(opened.probabilities(NEW), found, atol=1e-12)
    return belief


FAMILIES = {
    "real": ["gaussian", "t", "laplace", "asymmetriclaplace", "exgaussian"],
    "amount": ["gamma", "wald", "exponential", "weibull", "lognormal"],
    "share": ["beta"],
    "angle": ["vonmises"],
    "visits": [
        "poisson",
        "negativebinomial",
        "zero_inflated_poisson",
        "zero_inflated_negativebinomial",
        "hurdle_poisson",
        "hurdle_negativebinomial",
    ],
    "spent": ["hurdle_gamma", "hurdle_lognormal"],
    "passed": ["bernoulli"],
    "grade": ["categorical", "cumulative", "sratio"],
}
TAMED = {"gamma": "log", "wald": "log"}


@pytest.mark.parametrize(
    ("outcome", "family"), [(name, each) for name, own in FAMILIES.items() for each in own]
)
def test_each_family(outcome, family, tmp_path):
    from bambi.defaults.families import BUILTIN_FAMILIES

    if family not in BUILTIN_FAMILIES:
        pytest.skip("This release of Bambi lacks the family.")
    model = built(f"{outcome} ~ x", ROWS, family, link=TAMED.get(family))
    assert_is_pymcs(model, outcome, tmp_path)


@pytest.mark.parametrize(
    ("family", "trials"),
    [
        ("binomial", "trials"),
        ("binomial", "12"),
        ("beta_binomial", "trials"),
        ("zero_inflated_binomial", "12"),
    ],
)
def test_trials_are_a_column_or_a_constant(family, trials, tmp_path):
    belief = assert_is_pymcs(built(f"p(hits, {trials}) ~ x", ROWS, family), "hits", tmp_path)
    assert ("trials" in sf.bayes_rule(belief, paying).levels) == (trials == "trials")


@pytest.mark.parametrize(
    ("outcome", "family", "link"),
    [
        ("passed", "bernoulli", "probit"),
        ("passed", "bernoulli", "cloglog"),
        ("grade", "cumulative", "probit"),
        ("grade", "sratio", "cloglog"),
        ("share", "beta", "probit"),
        ("amount", "gaussian", "log"),
        ("amount", "gamma", "inverse"),
        ("amount", "gamma", "identity"),
        ("amount", "wald", "inverse_squared"),
        ("visits", "poisson", "identity"),
    ],
)
def test_each_link(outcome, family, link, tmp_path):
    import bambi as bmb

    is_bare = link.startswith("i")  # The predictor itself must then be positive.
    priors = {"Intercept": bmb.Prior("Normal", mu=2, sigma=1)} if is_bare else None
    model = built(f"{outcome} ~ x", ROWS, family, link=link, priors=priors)
    assert_is_pymcs(model, outcome, tmp_path)


@pytest.mark.parametrize(
    ("formula", "outcome", "options"),
    [
        (["real ~ x", "sigma ~ x + (1 | town)"], "real", {}),
        (["real ~ 1", "sigma ~ x"], "real", {}),
        (["real ~ x", "sigma ~ 1"], "real", {}),
        (["spent ~ x", "psi ~ x"], "spent", {"family": "hurdle_gamma"}),
        ("real ~ x", "real", {"alias": {"sigma": "noise", "x": "slope", "real": "y", "mu": "m"}}),
        (["real ~ x", "sigma ~ x"], "real", {"alias": {"sigma": {"sigma": "s", "x": "widening"}}}),
        ("grade ~ x", "grade", {"family": "cumulative", "alias": {"threshold": "cuts"}}),
        ("grade ~ x + (1 | town)", "grade", {"family": "categorical"}),
        ("real ~ x", "real", {"family": "t", "priors": {"nu": 4, "sigma": 0.7}}),
        ("visits ~ x + offset(np.log(trials))", "visits", {"family": "poisson"}),
        ("constrained(amount, 0) ~ x", "amount", {"priors": {"sigma": 1}, "auto_scale": False}),
        ("constrained(share, 0, 1) ~ x", "share", {}),
        ("censored(time, status) ~ x", "time", {"family": "weibull"}),
        ("censored(time, status) ~ x", "time", {"family": "exponential"}),
        ("censored(time, status) ~ x", "time", {}),
        ("censored(visits, status) ~ x", "visits", {"family": "poisson"}),
    ],
)
def test_each_kind_of_formula(formula, outcome, options, tmp_path):
    assert_is_pymcs(built(formula, ROWS, **options), outcome, tmp_path)


def test_a_custom_family(tmp_path):
    import bambi as bmb

    likelihood = bmb.Likelihood("Gumbel", params=["mu", "beta"], parent="mu")
    family = bmb.Family("gumbel", likelihood, {"mu": "identity", "beta": "log"})
    priors = {"beta": bmb.Prior("HalfNormal", sigma=1)}
    assert_is_pymcs(built("real ~ x", ROWS, family, priors=priors), "real", tmp_path)


@pytest.mark.parametrize(
    ("formula", "outcome", "family"),
    [
        (["real ~ squashed(x)", "sigma ~ x"], "real", "gaussian"),
        ("real ~ hsgp(x, m=5, c=2)", "real", "gaussian"),
        ("p(hits, trials) ~ squashed(x)", "hits", "binomial"),
        ("grade ~ squashed(x) + town", "grade", "cumulative"),
        ("spent ~ squashed(x) + (1 | town)", "spent", "hurdle_gamma"),
        ("censored(time, status) ~ squashed(x)", "time", "weibull"),
    ],
)
def test_a_term_that_is_code_needs_the_model_again(formula, outcome, family, tmp_path):
    model = built(formula, ROWS, family, extra_namespace={"squashed": squashed})
    assert_is_pymcs(model, outcome, tmp_path, {"model": model})
    with pytest.raises(sf.FormatError, match="model="):
        sf.load(tmp_path / "rule.json", utility=paying)


def wrapped(pm, x, rows):
    y = pm.Data("y", rows["real"])
    pm.Normal("real", x, pm.HalfNormal("s"), observed=y, shape=y.shape)


def shaped(pm, x, rows):
    pm.StudentT("real", mu=x, nu=pm.Gamma("nu", 8, 1), observed=rows["real"], shape=x.shape)


def with_dims(pm, x, rows):
    pm.modelcontext(None).add_coords({"case": rows.index})
    mu = pm.Deterministic("mu", x + pm.Data("cost", rows["cost"], dims="case"), dims="case")
    pm.Poisson("visits", np.exp(mu), observed=rows["visits"], dims="case")


def binomial(pm, x, rows):
    pm.Binomial("hits", pm.Data("trials", rows["trials"]), logit_p=x, observed=rows["hits"])


def ordered(pm, x, rows):
    cuts = pm.Normal("cuts", [-1, 1], transform=pm.distributions.transforms.ordered)
    pm.OrderedLogistic("grade", x, cuts, observed=rows["grade"].cat.codes.to_numpy())


def censored(pm, x, rows):
    latent = pm.Normal.dist(x, pm.HalfNormal("s"))
    upper = pm.Data("cost", rows["cost"])
    pm.Censored("capped", latent, lower=None, upper=upper, observed=rows["capped"])


def censored_counts(pm, x, rows):
    counts = pm.Poisson.dist(np.exp(x))
    pm.Censored("few", counts, lower=None, upper=3.0, observed=rows["few"])


def custom(pm, x, rows):
    def logp(y, mu, b):
        return -pm.math.abs(y - mu) / b - pm.math.log(2 * b)

    pm.CustomDist("real", x, pm.HalfNormal("b"), logp=logp, observed=rows["real"])


def transformed(pm, x, rows):
    def dist(mu, s, size):
        return pm.math.exp(pm.Normal.dist(mu, s, size=size))

    pm.CustomDist("amount", x, pm.HalfNormal("s"), dist=dist, observed=rows["amount"])


def mixture(pm, x, rows):
    mu = pm.math.stack([x, 1 - x], axis=-1)
    w = pm.Dirichlet("w", np.ones(2))
    pm.NormalMixture("real", w, mu, sigma=pm.HalfNormal("s", shape=2), observed=rows["real"])


def truncated(pm, x, rows):
    pm.TruncatedNormal("amount", x, pm.HalfNormal("s"), lower=0, observed=rows["amount"])


def pymc_model(write, rows):
    import pymc as pm

    with pm.Model() as model:
        write(pm, pm.Normal("a") + pm.Normal("slope") * pm.Data("x", rows["x"]), rows)
    return model


def with_capped(rows):
    return rows.assign(capped=np.minimum(rows["real"], rows["cost"]), few=rows["visits"].clip(0, 3))


@pytest.mark.parametrize(
    "write",
    [
        wrapped,
        shaped,
        with_dims,
        binomial,
        ordered,
        censored,
        censored_counts,
        custom,
        transformed,
        mixture,
        truncated,
    ],
)
def test_a_pymc_likelihood_opens_with_its_model_on_dummy_rows(write, tmp_path):
    rows = with_capped(ROWS)
    model = pymc_model(write, rows)
    dummy = pymc_model(write, with_capped(people(2, 7)))
    assert_is_pymcs(model, model.observed_RVs[0].name, tmp_path, {"model": dummy}, data=rows)


@pytest.mark.filterwarnings("ignore:.*(pymc.dims|xtensor).*experimental")
def test_a_numeric_outcome_with_named_dimensions(tmp_path):
    pmd = pytest.importorskip("pymc.dims")
    import pymc as pm

    with pm.Model(coords={"case": ROWS.index}) as model:
        mu = pmd.Normal("slope") * pmd.Data("x", ROWS["x"], dims="case")
        observed = pmd.as_xtensor(ROWS["real"].to_numpy(), dims=["case"])
        pmd.Normal("real", mu, pmd.HalfNormal("s"), observed=observed)
    assert_is_pymcs(model, "real", tmp_path, {"model": model})


def test_an_ordinal_outcome_is_cut_into_bands_by_its_numbers(tmp_path):
    rows = ROWS.assign(stars=ROWS["grade"].cat.codes + 1)
    model = pymc_model(ordered, rows)
    options = {"data": rows, "outcome_bands": [1]}
    belief = assert_is_pymcs(model, "stars", tmp_path, {"model": model}, **options)
    draws = {name: belief.fit.pooled(name) for name in ("a", "slope", "cuts")}
    eta = (draws["a"] - draws["cuts"][:, 0])[:, None] + np.outer(draws["slope"], NEW["x"])
    found = sf.dominance_rule(belief).probabilities(NEW).iloc[:, 1]
    np.testing.assert_allclose(found, (1 / (1 + np.exp(-eta))).mean(axis=0))


@pytest.mark.filterwarnings("ignore:Data in real contains missing values")
def test_imputed_outcomes_are_refused_as_missing():
    rows = ROWS.assign(real=ROWS["real"].mask(ROWS.index < 5))
    model = pymc_model(lambda pm, x, rows: pm.Normal("real", x, observed=rows["real"]), rows)
    for data in (rows, rows.dropna()):
        with pytest.raises(sf.InputError, match="imputes"):
            believe(model, None, "real", data)


@pytest.mark.parametrize(
    ("formula", "family", "cause"),
    [
        ("truncated(amount, 0.01) ~ x", "gaussian", "truncated"),
        ("weighted(amount, cost) ~ x", "gaussian", "weighted"),
        ("c(visits, hits) ~ x", "multinomial", "multinomial"),
    ],
)
def test_a_response_that_no_rule_can_use_is_refused(formula, family, cause):
    with pytest.raises(sf.InputError, match=cause):
        believe(built(formula, ROWS, family), as_fit({"x": np.zeros(4)}), "amount")
