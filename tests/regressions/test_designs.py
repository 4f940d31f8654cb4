"""A Bambi model's linear predictors as data, against Bambi's own predictions."""

import json
import subprocess
import sys
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from subjfair.base.errors import InputError
from subjfair.mcmc.chains import Chains
from subjfair.mcmc.containers import container
from subjfair.storage.designs import SavedPredictor
from subjfair.storage.documents import as_plain, as_schema

bmb = pytest.importorskip("bambi")

from subjfair.mcmc import bambi_terms  # noqa: E402
from subjfair.mcmc.bambi_terms import NeedsCode, linear_predictors  # noqa: E402

pytestmark = [
    pytest.mark.slow,
    pytest.mark.pymc,
]
NAMESPACE = {"np": np, "ln": np.log, "LIMIT": 0.25, "KNOTS": [-0.5, 0.1, 0.1, 0.8]}


def people(n, seed, spread=1.0):
    rng = np.random.default_rng(seed)
    grades = pd.CategoricalDtype(["low", "mid", "high"], ordered=True)
    return pd.DataFrame(
        {
            "y": rng.normal(size=n),
            "x": rng.normal(0, spread, n),
            "w": rng.normal(40, 9 * spread, n),
            "income": rng.lognormal(10, 1.5 * spread, n),
            "debt": rng.normal(0, spread, n).clip(min=0) - (spread > 1) * rng.integers(2, size=n),
            "single": rng.normal(0, spread, n).astype(np.float32),
            "town": rng.choice(["Wem", "Ely", "Rye"], n),
            "job": pd.Categorical(rng.choice(["b", "a"], n), categories=["b", "a"]),
            "grade": pd.Series(rng.choice(grades.categories, n)).astype(grades),
            "owner": rng.random(n) < 0.4,
            "kids": rng.integers(4, size=n),
            "school": rng.permutation(n) % 60,
        }
    )


FITTED = people(301, seed=1)
NEW = people(80, seed=2, spread=1.6)  # Some lie beyond the fitted range.


def modelled(formula, data=FITTED, aliases=None, **options):
    """Return a model, and random numbers in the place and shape of each variable's draws."""
    formula = bmb.Formula(*formula.split(";"))
    with warnings.catch_warnings(action="ignore"):
        model = bmb.Model(formula, data, extra_namespace=NAMESPACE, **options)
    if aliases:
        model.set_alias(aliases)
    model.build()
    graph = model.backend.model
    rng = np.random.default_rng(0)
    draws = {}
    dims = {}
    for variable in graph.free_RVs + graph.deterministics:
        named = graph.named_vars_to_dims.get(variable.name, ())
        if "__obs__" not in named and not variable.name.endswith("_offset"):
            # As `fit` leaves them: in the order of the model's dimensions, but with groups last.
            named = sorted(
                named, key=lambda d: (d.endswith("factor_dim"), [*graph.coords].index(d))
            )
            sizes = [len(graph.coords[dim]) for dim in named]
            draws[variable.name] = rng.normal(0, 0.3, (2, 7, *sizes))
            dims[variable.name] = named
    return model, container({"posterior": draws}, coords=graph.coords, dims=dims)


def predictors_of(formula, sample_new_groups=False, **options):
    model, fit = modelled(formula, **options)
    return linear_predictors(model, Chains.of(fit), sample_new_groups)


def bambis(model, fit, name, rows=NEW):
    with warnings.catch_warnings(action="ignore"):
        predicted = model.predict(fit, data=rows, inplace=False).posterior[name]
    values = predicted.transpose("chain", "draw", "__obs__", ...).to_numpy()
    return values.reshape(-1, *values.shape[2:])


def saved(predictor):
    return json.loads(json.dumps(as_plain(SavedPredictor.of(predictor)), allow_nan=False))


def opened(document):
    return as_schema(document, SavedPredictor).opened()


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize(
    "terms",
    [
        "1",
        "x + town + job + grade + owner + C(kids) + C(owner):w",
        "0 + town*job + x:grade",
        "town/x + x*w*job + grade:job",
        "S(town) + T(grade, 'mid') + C(kids, Sum) + C(job, Treatment('b')):x",
        "0 + S(town, omit='Ely'):x + C(w > 40) + C(np.sign(x))",
        "center(x) + scale(w) + standardize(np.log(income)):town + scale(center(x)**2)",
        "bs(x, df=6) + bs(income, df=5) + bs(w, df=3)",
        "0 + bs(x, knots=KNOTS, degree=2, intercept=True) + bs(scale(w), df=4, degree=1):town",
        "bs(x, df=4, lower_bound=-9, upper_bound=9):bs(w, df=4) + bs(log(income), 3, degree=0)",
        "bs(debt, df=6) + bs(-debt, df=5):job + bs(kids, df=4, degree=2)",
        "poly(x, 4) + poly(w, 3, raw=True) + poly(income, degree=3):job + poly(debt)",
        "binary(town, 'Rye') + B(job) + binary(kids) + B(kids, success=2):x + B(owner)",
        "I(x**2) + {w * 0.1 - x} + I(x > LIMIT) + I(-x * (kids != 1)) + I((x > 0) + (w <= 40))",
        "I(town == 'Ely') + I(grade >= 'mid'):x + I(w * (job != 'a'))",
        "x + offset(np.log(income / 12))",
        "ln(income) + np.log1p(income) + np.sqrt(abs(x)) + exp(x * np.sqrt(0.5)) + np.round(w)",
        "np.where(x > 0, np.log(x), 0) + np.clip(w, 30, 50) + np.maximum(x, debt)",
        "x + (x|town) + (1|school) + (0 + job|grade) + (0 + scale(w)|school)",
        "(1|town:job) + (1|grade/kids) + (grade|job) + (1|C(owner))",
        "0 + (bs(x, df=4)|town) + (0 + x:job|school) + C(school)",
    ],
)
def test_new_rows_get_bambis_predictor_before_and_after_saving(terms):
    model, fit = modelled(f"y ~ {terms}")
    predictor = linear_predictors(model, Chains.of(fit), False)["mu"]
    eta = predictor(NEW)
    assert_close(eta, bambis(model, fit, "mu"))
    assert eta.flags.c_contiguous
    assert predictor.n_draws == 14
    reopened = opened(saved(predictor))
    np.testing.assert_array_equal(reopened(NEW[predictor.columns]), eta)
    assert saved(reopened) == saved(predictor)
    assert reopened.levels == predictor.levels
    np.testing.assert_allclose(predictor(NEW[5:6]), eta[:, 5:6], rtol=1e-12, atol=1e-12)
    assert_close(predictor.times(predictor.design(NEW)[10:30]), eta[:, 10:30])
    assert predictor(NEW[:0]).shape == (14, 0)


def test_single_precision_is_held_as_data():
    model, fit = modelled("y ~ scale(single) + bs(single, df=5) + poly(single, 2) + exp(single)")
    predictor = linear_predictors(model, Chains.of(fit), False)["mu"]
    np.testing.assert_allclose(predictor(NEW), bambis(model, fit, "mu"), rtol=1e-4, atol=1e-4)


def test_each_parameter_with_a_formula_has_a_predictor_under_its_own_name():
    aliases = {
        "mu": {"Intercept": "a", "town": "b", "1|school": "u", "job|grade": "v"},
        "sigma": {"sigma": "noise", "x": "c"},
    }
    formula = "y ~ town + (1|school) + (job|grade); sigma ~ x + (1|town)"
    model, fit = modelled(formula, aliases=aliases, noncentered=False)
    predictors = linear_predictors(model, Chains.of(fit), False)
    assert [*predictors] == ["mu", "sigma"]
    assert_close(predictors["mu"](NEW), bambis(model, fit, "mu"))
    assert_close(np.exp(predictors["sigma"](NEW)), bambis(model, fit, "noise"))


def test_a_categorical_outcome_has_a_predictor_for_each_level_but_the_first():
    formula = "town ~ bs(x, df=4) + grade + (x|school) + (0 + grade|job)"
    model, fit = modelled(formula, family="categorical")
    predictor = linear_predictors(model, Chains.of(fit), False)["p"]
    p = bambis(model, fit, "p")
    assert_close(predictor(NEW), np.log(p[..., 1:] / p[..., :1]))
    assert predictor(NEW).flags.c_contiguous
    np.testing.assert_array_equal(opened(saved(predictor))(NEW), predictor(NEW))


def test_an_ordinal_outcome_has_no_intercept():
    model, fit = modelled("grade ~ town + poly(x, 2) + (1|job)", family="cumulative")
    chains = Chains.of(fit)
    eta = linear_predictors(model, chains, False)["p"](NEW)
    assert_close(eta, chains.pooled("threshold")[:, :1] - logit(bambis(model, fit, "p")[..., 0]))


@pytest.mark.parametrize(("start", "family"), [("y ~ 0 +", "gaussian"), ("grade ~", "cumulative")])
def test_several_offsets_are_all_added(start, family):
    model, fit = modelled(f"{start} offset(w) + offset(debt) + x", family=family)
    chains = Chains.of(fit)
    (predictor,) = linear_predictors(model, chains, False).values()
    expected = np.outer(chains.pooled("x"), NEW["x"]) + (NEW["w"] + NEW["debt"]).to_numpy()
    assert_close(predictor(NEW), expected)


def test_a_real_fit_with_dropped_rows_and_a_centred_intercept():
    data = FITTED.assign(w=FITTED["w"].mask(FITTED["x"] > 1.5))
    with warnings.catch_warnings(action="ignore"):
        model = bmb.Model("y ~ w + bs(x, df=4) + (job|town)", data, dropna=True)
        fit = model.fit(draws=15, tune=15, chains=2, cores=1, random_seed=0, progressbar=False)
    eta = linear_predictors(model, Chains.of(fit), False)["mu"](NEW)
    assert_close(eta, bambis(model, fit, "mu"))


@pytest.mark.parametrize(
    "term", ["log(x)", "I(x - np.mean(x))", "I(town == other)", "I(small * small)", "I(x * many)"]
)
def test_what_a_file_cannot_hold_needs_code(term, monkeypatch):
    monkeypatch.setitem(NAMESPACE, "log", lambda x: x + 1)
    monkeypatch.setitem(NAMESPACE, "many", np.arange(len(FITTED)))
    data = FITTED.assign(
        other=FITTED["town"].to_numpy()[::-1], small=FITTED["school"].astype(np.int8)
    )
    with pytest.raises(NeedsCode) as refusal:
        predictors_of(f"y ~ w + {term}", data=data)
    assert term in str(refusal.value)


def test_a_gaussian_process_needs_code():
    model = bmb.Model("y ~ 0 + hsgp(x, m=5, c=2)", FITTED[["y", "x"]])
    with pytest.raises(NeedsCode, match="hsgp"):
        linear_predictors(model, Chains({"sigma": np.ones((1, 2))}), False)


def test_a_translation_that_bambi_contradicts_is_not_used(monkeypatch):
    draws_of = bambi_terms._draws
    monkeypatch.setattr(bambi_terms, "_draws", lambda *given: draws_of(*given)[:, ::-1])
    with pytest.raises(NeedsCode):
        predictors_of("y ~ x + (1|town)")


def test_another_models_fit_is_refused():
    model, _ = modelled("y ~ town")
    for formula, data in [("y ~ x", FITTED), ("y ~ town", FITTED.assign(town=FITTED["job"]))]:
        with pytest.raises(InputError, match="town"):
            linear_predictors(model, Chains.of(modelled(formula, data)[1]), False)


@pytest.fixture(scope="module")
def mixed():
    return modelled("y ~ log(income) + I(log(w) > 3) + C(kids) + B(job) + bs(x, df=5) + (x|town)")


@pytest.mark.parametrize("sample_new_groups", [False, True])
@pytest.mark.parametrize(
    ("column", "value", "named"),
    [
        ("kids", 9, "'kids'.* 9"),
        ("job", "c", "'job'.*'c'"),
        ("kids", np.nan, "'kids'"),
        ("town", None, "'town' is missing"),
        ("x", np.nan, "'x'"),
        ("x", np.inf, "'x'"),
        ("x", 1e200, "'x'"),
        ("x", "many", "'x'"),
        ("income", 0, "'income'"),
        ("w", -1, "'w'"),
    ],
)
def test_bad_values_are_refused_by_name(mixed, column, value, named, sample_new_groups):
    predictor = linear_predictors(mixed[0], Chains.of(mixed[1]), sample_new_groups)["mu"]
    with pytest.raises(InputError, match=named):
        predictor(FITTED[:3].assign(**{column: value}))
    with pytest.raises(InputError, match=column):
        predictor(FITTED.drop(columns=column))


def test_labels_match_whatever_holds_them(mixed):
    predictor = opened(saved(linear_predictors(mixed[0], Chains.of(mixed[1]), False)["mu"]))
    assert predictor.levels == {
        **dict.fromkeys(["income", "w", "x"]),
        "kids": (0, 1, 2, 3),
        "job": ("b", "a"),
        "town": ("Ely", "Rye", "Wem"),
    }
    recast = FITTED.astype({"kids": float, "job": object, "town": "category"})
    np.testing.assert_array_equal(predictor(recast), predictor(FITTED))
    with pytest.raises(InputError, match=r"'town'.*sample_new_groups=True"):
        predictor(FITTED.assign(town="Hay"))


def test_in_each_draw_a_new_group_is_one_known_group_in_every_term():
    formula = "y ~ (x|school) + (0 + job|school); sigma ~ (1|school)"
    predictors = predictors_of(formula, sample_new_groups=True)
    assert predictors["mu"].levels == {"school": (), "x": None, "job": ("a", "b")}

    def effects(school):
        rows = NEW[:6].assign(school=school)
        return np.hstack([opened(saved(each))(rows) for each in predictors.values()])

    known = np.array([effects(school) for school in range(60)])
    is_same = np.isclose(known, effects("new"), rtol=0, atol=1e-12).all(axis=2)
    assert (is_same.sum(axis=0) == 1).all()
    assert is_same.any(axis=1).sum() > 1
    np.testing.assert_array_equal(effects("new"), effects(99))


def test_a_crossed_group_is_new_if_either_label_is():
    model, fit = modelled("y ~ (1|town:job)")
    predictor = linear_predictors(model, Chains.of(fit), True)["mu"]
    assert_close(predictor(NEW), bambis(model, fit, "mu"))
    new = predictor(pd.DataFrame({"town": ["Hay", "Ely"], "job": ["a", "c"]}))
    np.testing.assert_array_equal(new[:, 0], new[:, 1])
    assert np.isclose(predictor(NEW), new[:, :1]).any(axis=1).all()


def numbers_in(document):
    if isinstance(document, dict | list):
        entries = document.values() if isinstance(document, dict) else document
        return [number for entry in entries for number in numbers_in(entry)]
    return [document] if isinstance(document, float) else []


def test_no_fitted_value_is_saved():
    predictor = predictors_of("y ~ bs(w, df=6) + poly(income, 2) + scale(x) + (1|town)")["mu"]
    numbers = np.array(numbers_in(saved(predictor)))
    values = FITTED[["y", "x", "w", "income"]].to_numpy().ravel()
    assert not np.isclose(numbers[:, None], values, rtol=1e-11, atol=0).any()
    spline = next(term for term in predictor.terms if term.bases and term.bases[0].knots)
    ends = FITTED["w"].agg(["min", "max"]).to_numpy()
    standardised = (ends - spline.bases[0].centre) / spline.bases[0].scale
    assert not np.isclose(numbers[:, None], standardised, rtol=1e-9, atol=0).any()
    # In formulae's basis every draw of the spline is zero at the minimum, which gives it away.
    alone = replace(predictor, terms=(spline,))
    assert alone(pd.DataFrame({"w": ends})).std(axis=0).min() > 0.01


@pytest.mark.parametrize(
    "damage",
    [
        lambda terms: terms.clear(),
        lambda terms: terms[0]["coefficients"].pop(),
        lambda terms: terms[1]["bases"][0]["source"].update(operator="eval"),
        lambda terms: terms[1]["bases"][0]["source"]["operands"].append(1.0),
        lambda terms: terms[3]["factors"][0]["codings"][0]["levels"].pop(),
        lambda terms: terms[3]["factors"][0]["codings"][0].update(levels=[0, 1, 1.0, 3]),
        lambda terms: terms[4]["bases"][0]["source"]["values"].pop(),
        lambda terms: terms[5]["bases"][0]["knots"].reverse(),
        lambda terms: terms[5]["bases"][0].update(degree=2),
        lambda terms: terms[6]["factors"][0].update(kind="open"),
    ],
)
def test_an_inconsistent_file_is_refused(mixed, damage):
    document = saved(linear_predictors(mixed[0], Chains.of(mixed[1]), False)["mu"])
    damage(document["terms"])
    with pytest.raises(InputError):
        opened(document)


def test_a_saved_predictor_works_where_bambi_cannot_be_imported(mixed):
    predictor = linear_predictors(mixed[0], Chains.of(mixed[1]), False)["mu"]
    script = """
import json, sys
sys.modules.update(dict.fromkeys(["pymc", "pytensor", "arviz", "bambi", "formulae"]))
import pandas as pd
from subjfair.storage.designs import SavedPredictor
from subjfair.storage.documents import as_schema
document, rows = json.load(sys.stdin)
print(as_schema(document, SavedPredictor).opened()(pd.DataFrame(rows)).tolist())
"""
    given = json.dumps([saved(predictor), FITTED[:9].to_dict("list")])
    command = [sys.executable, "-c", script]
    result = subprocess.run(command, input=given, capture_output=True, text=True, check=True)
    assert_close(json.loads(result.stdout), predictor(FITTED[:9]))
