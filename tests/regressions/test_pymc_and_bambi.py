"""Models that are written in PyMC or Bambi, and leave-one-out."""

import runpy
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, softmax

import subjfair as sf
from subjfair.mcmc.chains import Chains
from subjfair.mcmc.containers import USES_DATATREE, az, container
from subjfair.mcmc.importance import leave_one_out
from subjfair.mcmc.sampling import without_noise
from tests.regressions.cases import (
    CASES,
    NAMES,
    NEW,
    PROFIT,
    applicants,
    assert_rules_follow_draws,
    believe,
    true_accuracy,
    true_gap,
)

pytestmark = [pytest.mark.slow, pytest.mark.pymc]
MODELS = Path(__file__).parents[2] / "models"
TOWNS = ["Wem", "Ely", "Rye"]
SHORT = {"draws": 400, "tune": 300, "chains": 2}


def codes(rows):
    return pd.Index(TOWNS).get_indexer(rows["town"])


def pymc_model(cases, scale=1.0):
    import pymc as pm

    with pm.Model(coords={"case": cases.index}) as model:
        x = pm.Data("x", cases[["debt", "income"]].to_numpy() / scale)
        town = pm.Data("home", codes(cases), dims="case")
        logit = x @ pm.Normal("slopes", 0, 2, shape=2) + pm.Normal("level", 0, 2, shape=3)[town]
        pm.Bernoulli("y", logit_p=logit, observed=cases["repaid"], dims="case")
    return model


@pytest.fixture(scope="module")
def sampled():
    model = pymc_model(CASES)
    return model, believe(model, rng=0, **SHORT)


def chances(belief, rows, scale=1.0):
    x = rows[["debt", "income"]].to_numpy() / scale
    return expit(belief.fit.pooled("slopes") @ x.T + belief.fit.pooled("level")[:, codes(rows)])


def test_a_pymc_model_predicts_new_rows_and_is_left_as_it_was(sampled):
    model, belief = sampled
    assert_rules_follow_draws(belief, chances(belief, NEW), PROFIT)
    np.testing.assert_array_equal(model["x"].get_value(), CASES[["debt", "income"]])
    assert (set(model.named_vars), belief.to_pymc()) == (
        {"x", "home", "slopes", "level", "y"},
        model,
    )
    with pytest.raises(sf.InputError, match="'town' has 'Hay' in 300 rows"):
        sf.bayes_rule(belief).decide(NEW.assign(town="Hay"))


@pytest.mark.filterwarnings("ignore:The model fits:subjfair.SubjfairWarning")
def test_transformed_data_need_their_function_and_labels_need_no_order(sampled):
    model, fit = (
        pymc_model(CASES, scale=2),
        container({"posterior": sampled[1].fit.posterior}, coords={}, dims={}),
    )
    with pytest.raises(sf.InputError, match=r"pm.Data 'x' match no column.*features="):
        believe(model, fit=fit)

    def features(rows, scale=2):
        return {"x": rows[["debt", "income"]] / scale, "home": codes(rows)}

    with pytest.raises(sf.InputError, match="must give the model's own 'x'"):
        believe(model, fit=fit, features=lambda rows: features(rows, 3))
    worded = CASES.assign(repaid=np.where(CASES["repaid"], "good", "poor"))
    belief = believe(model, worded, fit, features=features)
    assert_rules_follow_draws(belief, 1 - chances(belief, NEW, scale=2))
    with pytest.raises(
        sf.InputError, match="'home' holds whole numbers from 0, so it cannot take -1"
    ):
        sf.bayes_rule(belief).decide(NEW.assign(town="Hay"))
    with pytest.raises(sf.InputError, match="its outcomes are not the model's"):
        believe(
            model, CASES.assign(repaid=CASES["repaid"].to_numpy()[::-1]), fit, features=features
        )


@pytest.mark.filterwarnings("ignore:.*(The model fits|MCMC):subjfair.SubjfairWarning")
def test_a_categorical_model_and_one_with_no_data():
    import pymc as pm

    cases = CASES.head(90).assign(repaid=np.arange(90) % 3)
    with pm.Model() as model:
        logits = pm.Data("income", cases["income"])[:, None] * pm.Normal("slopes", shape=3)
        pm.Categorical("repaid", p=pm.math.softmax(logits, axis=-1), observed=cases["repaid"])
    belief = believe(model, cases, rng=0, draws=50, tune=50, chains=2)
    draws = softmax(NEW[["income"]].to_numpy() * belief.fit.pooled("slopes")[:, None], axis=-1)
    assert_rules_follow_draws(belief, draws)
    with pm.Model() as frozen:
        pm.Bernoulli(
            "y", logit_p=pm.Normal("b") * CASES["income"].to_numpy(), observed=CASES["repaid"]
        )
    with pytest.raises(sf.InputError, match=r"Wrap each feature in pm\.Data"):
        believe(frozen)


def test_psis_recovers_exact_leave_one_out_and_flags_where_it_cannot():
    rng = np.random.default_rng(0)
    draws = np.column_stack([rng.beta(8, 4, 20_000)] * 2 + [rng.beta(1.02, 30, 20_000)])
    seen = np.log(np.where([1, 0, 1], draws, 1 - draws))
    found, failed = leave_one_out(np.stack([1 - draws, draws], axis=-1), seen)
    np.testing.assert_allclose(found[:2, 1], [7 / 11, 8 / 11], atol=0.007)
    assert failed.tolist() == [False, False, True]


@pytest.mark.parametrize("outcome", [0, 1])
def test_psis_takes_clipped_probabilities(outcome):
    logits = np.random.default_rng(0).normal([-6, -3.6, -3, -2.4, 0], 0.4, (1000, 5))
    draws = expit(logits).clip(0.05, 0.95)
    both = np.stack([1 - draws, draws], axis=-1)
    found, failed = leave_one_out(both, np.log(both[..., outcome]))
    plain = np.average(draws, axis=0, weights=1 / both[..., outcome])
    np.testing.assert_allclose(found[:, 1], plain, atol=0.002)
    assert not failed.any()


def drawn(**variables):
    """Return a fit that holds these draws, as two chains."""
    halves = {name: np.array(np.split(draws, 2)) for name, draws in variables.items()}
    return container({"posterior": halves}, coords={}, dims={})


SLOPES = np.random.default_rng(0).normal([0.5, 1.5], 0.1, (800, 2))


@pytest.mark.filterwarnings("ignore:The model fits:subjfair.SubjfairWarning")
def test_a_column_of_ones_is_an_intercept():
    import pymc as pm

    with pm.Model() as model:
        x = pm.Data("x", np.column_stack([np.ones(len(CASES)), CASES["income"]]))
        pm.Bernoulli("y", logit_p=x @ pm.Normal("slopes", shape=2), observed=CASES["repaid"])
    belief = believe(model, fit=drawn(slopes=SLOPES))
    assert_rules_follow_draws(belief, expit(SLOPES[:, :1] + SLOPES[:, 1:] * NEW["income"].values))


@pytest.mark.filterwarnings("ignore:The model fits:subjfair.SubjfairWarning")
@pytest.mark.filterwarnings("ignore:.*(pymc.dims|xtensor).*experimental")
def test_a_model_with_named_dimensions():
    pmd = pytest.importorskip("pymc.dims")
    import pymc as pm

    with pm.Model(coords={"case": CASES.index, "outcome": [0, 1]}) as model:
        logits = pmd.Normal("slopes", dims="outcome") * pmd.Data("x", CASES["income"], dims="case")
        chances = pmd.math.softmax(logits, dim="outcome")
        observed = pmd.as_xtensor(CASES["repaid"].to_numpy(), dims=["case"])
        pmd.Categorical("y", p=chances, core_dims="outcome", observed=observed)
    belief = believe(model, fit=drawn(slopes=SLOPES))
    assert_rules_follow_draws(belief, softmax(NEW[["income"]].values * SLOPES[:, None], axis=-1))


def test_a_fit_to_other_rows_is_refused(sampled):
    groups = {"posterior": sampled[1].fit.posterior, "observed_data": {"y": CASES["repaid"].values}}
    fit = container(groups, coords={}, dims={})
    assert believe(sampled[0], fit=fit).counts.sum() == len(CASES)
    others = applicants(len(CASES), 5)
    with pytest.raises(sf.InputError, match="other outcomes"):
        believe(pymc_model(others), others, fit)


@pytest.mark.parametrize("randomized", [False, True])
def test_leave_one_out_certifies_with_no_row_set_aside(sampled, randomized):
    promise = sf.Gap(at_most=0.3) if randomized else sf.Ratio(at_least=0.5)
    rule = sf.certified_rule(
        sampled[1], promises=promise, randomized=randomized, credibility=0.9999
    )
    rates = rule.probabilities(later := applicants(20_000, 9))[1].groupby(later["sex"]).mean()
    assert true_gap(rule) < 0.3 if randomized else rates.min() > 0.5 * rates.max()
    assert true_accuracy(rule) > 0.6
    assert any("left out of the fit" in each for each in rule.certificate.assumptions)


@pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")
def test_leave_one_out_is_refused_to_a_model_that_memorises():
    import pymc as pm

    cases = CASES.head(80).assign(person=np.arange(80))
    with pm.Model() as model:
        own = pm.Beta("own", 0.2, 0.2, shape=80)[pm.Data("person", cases["person"])]
        pm.Bernoulli("y", own, observed=cases["repaid"])
    y = cases["repaid"].to_numpy()
    exact = stats.beta(0.2 + y, 1.2 - y).rvs((2, 500, 80), np.random.default_rng(0))
    belief = believe(model, cases, container({"posterior": {"own": exact}}, coords={}, dims={}))
    with pytest.raises(sf.InputError, match=r"fails its Pareto diagnostic.*held_out"):
        sf.certified_rule(belief)


@pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")
def test_leave_one_out_sees_through_a_fit_that_flatters_one_group():
    import pymc as pm

    # Men's two streets tell their outcome 64% of the time. Women's 300 tell nothing, but seem to.
    rng = np.random.default_rng(0)
    street = np.r_[np.arange(3000) % 2, 2 + np.arange(2400) % 300]
    chance = np.r_[0.36, 0.64, np.full(300, 0.5)]
    y = 1 * (rng.random(len(street)) < chance[street])
    cases = pd.DataFrame({"street": street, "repaid": y, "sex": np.where(street < 2, "m", "f")})
    with pm.Model() as model:
        own = pm.Beta("own", 2, 2, shape=302)[pm.Data("street", street)]
        pm.Bernoulli("y", own, observed=y)
    exact = rng.beta(2 + np.bincount(street, y), 2 + np.bincount(street, 1 - y), (2, 500, 302))
    fit = container({"posterior": {"own": exact}}, coords={}, dims={})
    belief = believe(model, cases, fit, group_aware=True)

    def gap(rule):
        p_action = rule.probabilities(cases.groupby("street", as_index=False).first())[1].to_numpy()
        return np.abs(p_action[:2] @ [[0.36, 0.64], [0.64, 0.36]] - p_action[2:].mean()).max()

    assert gap(sf.bayes_rule(belief)) > 0.12
    assert gap(sf.certified_rule(belief, tolerance=0.08, credibility=0.9999, rng=0)) <= 0.08


@pytest.mark.filterwarnings("ignore:The inplace keyword")  # ArviZ 0.23, under pandas 3
def test_arviz_compares_beliefs_by_their_log_likelihood(sampled):
    own = sampled[1].to_arviz(rng=0)
    draws, seen = chances(sampled[1], CASES), CASES["repaid"].to_numpy()
    expected = np.log(np.where(seen, draws, 1 - draws))
    np.testing.assert_allclose(np.vstack(own.log_likelihood["outcomes"].to_numpy()), expected)
    assert set(own.posterior.data_vars) == {"slopes", "level", "p_outcome", "p_group"}

    cases = CASES.assign(rich=CASES["income"] > 0)
    tables = {
        structure: sf.DirichletNetwork(structure).fit("rich", "repaid", "sex", data=cases)
        for structure in ("full", "x<-y->z")
    }
    fits = {name: belief.to_arviz(rng=0) for name, belief in tables.items()}
    counts = tables["full"].counts.to_numpy()
    alpha = counts + 1 / counts.size
    exact = (counts * np.log((alpha - 1) / (alpha.sum() - 1))).sum()
    found = az.loo(fits["full"])
    assert (found.elpd if USES_DATATREE else found.elpd_loo) == pytest.approx(exact, abs=1)
    assert az.compare(fits).index[0] == "full"


def bambi_fit(formula, cases, family, **options):
    import bambi as bmb

    with warnings.catch_warnings(), without_noise():
        warnings.simplefilter("ignore")
        model = bmb.Model(formula, cases, family=family, auto_scale=False, **options)
        return model, model.fit(100, 100, chains=2, cores=1, random_seed=0, progressbar=False)


def bambis_own(model, fit, rows):
    with warnings.catch_warnings(action="ignore"):  # They are about Bambi's own code.
        chances = model.predict(fit, data=rows, inplace=False).posterior["p"]
    return chances.stack(sample=["chain", "draw"]).transpose("sample", ...)


@pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")
def test_a_bambi_model_with_splines_interactions_and_group_effects():
    cases = CASES.assign(repaid=np.where(CASES["repaid"], "good", "poor"))
    formula = "repaid['good'] ~ bs(income, df=4) + debt:income + (1 | town)"
    model, fit = bambi_fit(formula, cases, "bernoulli")
    before, rows = set(Chains.of(fit).posterior), NEW[NEW["income"].abs() < 2]
    belief = sf.from_regression(model, fit, **NAMES)
    assert_rules_follow_draws(belief, 1 - bambis_own(model, fit, rows).to_numpy(), rows=rows)
    assert set(Chains.of(fit).posterior) == before
    assert [*sf.bayes_rule(belief).levels] == ["income", "debt", "town"]

    moved = rows.assign(town=np.where(np.arange(len(rows)) % 2, "Hay", rows["town"]))
    with pytest.raises(sf.InputError, match="new groups"):
        sf.bayes_rule(belief).decide(moved)
    rule = sf.dominance_rule(sf.from_regression(model, fit, sample_new_groups=True, **NAMES))
    p_action = rule.probabilities(moved)
    np.testing.assert_allclose(p_action.iloc[::2], rule.probabilities(rows).iloc[::2])
    np.testing.assert_allclose(p_action.iloc[[3]], rule.probabilities(moved.iloc[[3]]))
    with pytest.raises(sf.InputError, match="in the same order"):
        believe(model, cases.iloc[::-1], fit)


@pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")
def test_a_categorical_bambi_model_that_reads_the_group():
    grade = pd.Categorical(np.array(["low", "mid", "top"])[CASES["repaid"] + (CASES["debt"] < 0)])
    cases = CASES.assign(repaid=grade.reorder_categories(["top", "low", "mid"], ordered=True))
    model, fit = bambi_fit("repaid ~ income + sex", cases, "categorical")
    with pytest.raises(sf.InputError, match="reads 'sex'"):
        sf.from_regression(model, fit, **NAMES)
    belief = sf.from_regression(model, fit, group_aware=True, **NAMES)
    own = bambis_own(model, fit, NEW).mean("sample").to_pandas()
    p_action = sf.dominance_rule(belief).probabilities(NEW)
    np.testing.assert_allclose(p_action, own[[*p_action]])


@pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")
def test_a_bambi_model_that_drops_rows_and_codes_a_level():
    cases = CASES.assign(income=CASES["income"].mask(CASES.index < 30))
    cases.loc[30:39, "repaid"] = np.nan
    formula = "repaid ~ income + binary(town, 'Rye')"
    model, fit = bambi_fit(formula, cases, "bernoulli", dropna=True)
    with pytest.raises(sf.InputError) as refusal:  # Missing outcomes may be the refused.
        sf.from_regression(model, fit, **NAMES)
    assert refusal.value.argument == "data"
    belief = believe(model, cases.dropna(subset="repaid"), fit)
    assert belief.counts.sum() == len(CASES) - 40
    elsewhere = NEW["town"].ne("Rye").to_numpy()
    assert_rules_follow_draws(
        belief, bambis_own(model, fit, NEW).to_numpy()[:, elsewhere], rows=NEW[elsewhere]
    )


def test_a_logistic_networks_rules_decide_on_new_rows_from_a_file_with_no_pymc(tmp_path):
    network = sf.LogisticNetwork(**SHORT)
    belief = network.fit(["income", "debt", "town"], "repaid", "sex", data=CASES, rng=0)
    slopes = belief.mcmc.pooled("outcome_slopes")
    assert_rules_follow_draws(belief, softmax(belief.features.design(NEW) @ slopes, axis=-1))
    balanced = sf.credible_rule(belief, fairness_weight=0.97, draws=100, rng=0)
    assert true_gap(balanced) < true_gap(sf.bayes_rule(belief))
    assert balanced.settings["optimality_gap"] < 1e-9
    found = balanced.probabilities(belief.rows)
    np.testing.assert_array_equal(found, balanced.table)

    NEW.to_csv(tmp_path / "new.csv", index_label="id")
    rules = [balanced, sf.thompson_rule(belief), sf.certified_rule(belief, tolerance=0.3)]
    for at, rule in enumerate(rules):
        rule.save(tmp_path / f"{at}.json")
    script = """
import sys
from subjfair.cli import app
for at in range(3):
    app(f"decide {at}.json new.csv --id id --out {at}.csv".split(), standalone_mode=False)
assert not {"pymc", "pytensor", "arviz"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    for at, rule in enumerate(rules):
        decided = pd.read_csv(tmp_path / f"{at}.csv")["decision"]
        np.testing.assert_array_equal(decided, rule.decide(NEW, ids=NEW.index))


@pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")  # the luck of short chains
@pytest.mark.filterwarnings("ignore:For backward compatibility, 'str'")  # pandas, of Bambi's code
@pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")  # xarray, of the same
@pytest.mark.parametrize("name", ["bambi_formula", "pymc_data"])
def test_a_regression_finds_who_repays(name):
    found, later = runpy.run_path(str(MODELS / f"{name}.py")), sf.datasets.make_lending(5000, rng=2)
    chances = sf.dominance_rule(found["belief"]).probabilities(later)[1]
    assert chances.mean() == pytest.approx(later["repaid"].mean(), abs=0.07)
    p_action = found["rule"].probabilities(later)[1].groupby(later["repaid"]).mean()
    assert p_action[1] > p_action[0] + 0.2


@pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")
def test_leave_one_out_takes_one_divergence_and_not_chains_that_disagree(sampled):
    model, belief = sampled
    draws = belief.fit.posterior
    diverging = np.arange(800).reshape(2, 400) == 7
    fit = container(
        {"posterior": draws, "sample_stats": {"diverging": diverging}}, coords={}, dims={}
    )
    assert sf.certified_rule(believe(model, fit=fit), tolerance=0.2).certificate
    apart = draws | {"slopes": draws["slopes"] * np.array([1, 0.3])[:, None, None]}
    with pytest.raises(sf.InputError) as refusal:
        sf.certified_rule(believe(model, fit=container({"posterior": apart}, coords={}, dims={})))
    assert refusal.value.code == "chains_converged"
