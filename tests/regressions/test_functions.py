"""Every rule from a regression that is given as a function."""

import json
from html import unescape

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

import subjfair as sf
from subjfair.measures.choice import best_actions
from subjfair.measures.logistic import Laplace
from subjfair.measures.probabilities import how_often_best
from tests.regressions.cases import (
    CASES,
    EVERYONE,
    NEW,
    PROFIT,
    applicants,
    assert_rules_follow_draws,
    believe,
    design,
    posterior,
    true_gap,
)

MODEL = posterior(CASES)
MAKERS = {
    "bayes": sf.bayes_rule,
    "thompson": lambda belief: sf.thompson_rule(belief, k=3, draws=200, rng=0),
    "credible": lambda belief: sf.credible_rule(belief, fairness_weight=0.97, rng=0),
    "marginal": lambda belief: sf.marginal_rule(belief, fairness_weight=0.97),
    "lottery": lambda belief: sf.certified_rule(
        belief, tolerance=0.2, held_out=applicants(1000, 3)
    ),
    "cut-offs": lambda belief: sf.certified_rule(
        belief, promises=sf.Ratio(at_least=0.5), held_out=applicants(3000, 3), randomized=False
    ),
}


@pytest.fixture(scope="module")
def belief():
    return believe(MODEL)


def test_laplaces_mode_and_its_left_out_probabilities_agree_with_refitting():
    x, y = design(CASES)[:150], CASES["repaid"].to_numpy()[:150]
    fit = Laplace.of(x, y, np.ones(150), np.ones(4))

    def slopes(rows):
        return LogisticRegression(fit_intercept=False, tol=1e-9).fit(x[rows], y[rows]).coef_[0]

    np.testing.assert_allclose(fit.slopes, slopes(slice(None)), atol=1e-4)
    refitted = [x[i] @ slopes(np.arange(150) != i) for i in range(20)]
    np.testing.assert_allclose(fit.left_out(x, y)[:20], refitted, atol=0.01)
    spread = np.cov(fit.draws(40_000, np.random.default_rng(0)).T)
    np.testing.assert_allclose(spread @ fit.curvature, np.eye(4), atol=0.08)


@pytest.mark.parametrize("utility", [None, PROFIT])
def test_rules_on_new_rows_are_sums_over_the_draws(belief, utility):
    assert_rules_follow_draws(belief, MODEL(NEW), utility)


def test_ties_are_split_as_they_are_for_tables():
    draws = np.random.default_rng(0).choice([0, 0.25, 0.5, 0.6, 1], (50, 30))
    utility = np.array([[0, -1, -1, -2], [-1, 0, 0, 0]])
    expected = best_actions(np.stack([1 - draws, draws], axis=-1) @ utility).mean(axis=0)
    np.testing.assert_allclose(how_often_best(draws, utility), expected, atol=1e-12)


@pytest.mark.filterwarnings("ignore:The model fits:subjfair.SubjfairWarning")
def test_three_outcomes_are_in_sorted_order():
    slopes = np.random.default_rng(0).normal([[0, 0, 0], [-1, 0, 1]], 0.2, (100, 2, 3))
    cases = CASES.assign(repaid=np.array(["c", "a", "b"])[np.arange(600) % 3])

    def model(rows):
        return softmax(np.column_stack([np.ones(len(rows)), rows["income"]]) @ slopes, axis=-1)

    assert_rules_follow_draws(belief := believe(model, cases), model(NEW))
    assert [*sf.bayes_rule(belief).probabilities(NEW)] == ["a", "b", "c"]


def test_thompson_with_two_draws_is_the_share_of_pairs(belief):
    rule, draws = sf.thompson_rule(belief, k=2, rng=0), MODEL(NEW)
    pairs = [np.mean(np.add.outer(each, each) > 1) for each in draws.T]
    np.testing.assert_allclose(rule.probabilities(NEW)[1], pairs, atol=5 * 0.5 / np.sqrt(10_000))
    assert 0.004 < rule.standard_error.max(axis=None) < 0.0051


@pytest.mark.slow
@pytest.mark.parametrize("kind", MAKERS)
def test_a_rule_repeats_saves_and_reports(belief, kind, tmp_path):
    rule, path = MAKERS[kind](belief), tmp_path / "rule.json"
    decided = rule.decide(NEW, ids=NEW.index)
    few = NEW.iloc[::-7]
    pd.testing.assert_series_equal(rule.decide(few, ids=few.index), decided.iloc[::-7])
    np.testing.assert_array_equal(rule.probabilities(pl.from_pandas(NEW)), rule.probabilities(NEW))
    assert rule.probabilities(NEW.head(0)).shape == (0, 2)
    assert [*rule.levels] == ["income", "debt", "town"]

    rule.save(path)
    with pytest.raises(sf.FormatError, match=r"a function of 'income'.*model="):
        sf.load(path)
    with pytest.raises(sf.FormatError, match="another model"):
        sf.load(path, belief=believe(posterior(CASES.iloc[1:])))
    opened = sf.load(path, belief=believe(MODEL))
    pd.testing.assert_series_equal(opened.decide(NEW, ids=NEW.index), decided)
    assert json.loads(path.read_text())["version"]

    expected = sf.evaluate(rule, belief, draws=200, rng=0).utility
    found = sf.evaluate(rule, EVERYONE, y_true="repaid", sensitive_features="sex", draws=50, rng=0)
    assert found.utility == pytest.approx(expected, abs=0.07)
    if kind == "thompson":
        sf.write_report(opened, tmp_path / "rule.html", belief=belief, rng=0)
        assert "reads 'income', 'debt', 'town'" in unescape((tmp_path / "rule.html").read_text())


def test_a_balanced_formula_nears_the_best_table_and_holds_on_new_rows():
    belief, weight = believe(posterior(cases := applicants(2000, 4)), cases), 0.97
    rule, mean = (
        sf.marginal_rule(belief, fairness_weight=weight),
        sf.SampledBelief(belief.mean().to_numpy()[None]),
    )
    table = sf.marginal_rule(mean, fairness_weight=weight)
    objectives = [
        (1 - weight) * found.utility - weight * found.dependence
        for each in (rule, table)
        for found in [
            sf.evaluate(sf.Rule(table.cells, table.payoffs, each.policy, [0.5, 0.5], ""), mean)
        ]
    ]
    assert objectives[1] - 0.003 * (1 - weight) < objectives[0] <= objectives[1] + 1e-9
    assert true_gap(rule) < true_gap(sf.bayes_rule(belief)) / 2


def test_the_frontier_and_smoothness_take_a_regression(belief):
    trade_off = sf.frontier(belief, fairness_weights=[0, 0.9, 0.99], draws=200, rng=0)
    assert trade_off.table["dependence", "mean"].is_monotonic_decreasing
    assert trade_off.rules[0.9].probabilities(NEW).shape == (300, 2)
    assert sf.smoothness(sf.dominance_rule(belief), belief).constant == pytest.approx(1, abs=1e-3)


def with_sex(rows):
    return np.column_stack([design(rows), rows["sex"] == "f"])


def test_a_model_that_reads_the_group_needs_leave():
    model = posterior(CASES, with_sex)
    with pytest.raises(sf.InputError, match=r"reads 'sex', so its rules.*group_aware=True"):
        believe(model)
    renamed = CASES.assign(gender=CASES["sex"].str.upper())
    with pytest.raises(sf.InputError, match="reads 'sex', which follows from 'gender'"):
        believe(model, renamed, sensitive_features="gender")
    assert_rules_follow_draws(aware := believe(model, group_aware=True), model(NEW))
    assert sf.bayes_rule(aware).settings["reads_group"]


@pytest.mark.slow
def test_a_group_that_is_fitted_badly_is_a_caveat_on_every_rule(tmp_path):
    cases = applicants(4000, 5, bias=-1.5)
    assert not believe(posterior(cases, with_sex), cases, group_aware=True).caveats
    with pytest.warns(sf.SubjfairWarning, match="The model fits the group '[fm]' badly"):  # noqa: PT031
        belief = believe(posterior(cases), cases)
        rule, certified = sf.thompson_rule(belief), MAKERS["lottery"](belief)
    assert "fits the group 'f' badly" in rule.describe()
    assert "fits the group 'f' badly" in certified.certificate.promise
    rule.save(tmp_path / "rule.json")
    assert sf.load(tmp_path / "rule.json", belief=belief).caveats == belief.caveats

    table = belief.predictive_check(rng=0).table.loc["f", 1]
    women = cases[cases["sex"] == "f"]
    assert table["n"] @ table["observed"] == pytest.approx(women["repaid"].sum())
    assert table["n"] @ table["predicted"] == pytest.approx(posterior(cases)(women).mean(0).sum())
    assert len(sf.plots.plot_predictive_check(belief, rng=0).get_legend().texts) == 2


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The model fits:subjfair.SubjfairWarning")
def test_the_check_seldom_doubts_a_sound_model():
    def truth(rows):
        return expit(design(rows) @ [0.3, 1.4, -0.5, 0.6])[None]

    checks = [believe(truth, applicants(400, seed)).predictive_check(rng=0) for seed in range(60)]
    p_values = pd.concat([check.by_group["p_value"] for check in checks])
    assert (p_values < 0.2).sum() <= stats.binom.ppf(1 - 1e-4, len(p_values), 0.2)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda rows: MODEL(rows).T[:, :7], r"probabilities\[draw, row\]"),
        (lambda rows: MODEL(rows) * 2, "not probabilities"),
        (lambda rows: MODEL(rows) * np.random.default_rng().random(), "change from call to call"),
        (lambda rows: expit(rows["income"] - rows["income"].mean()).to_numpy()[None], "other rows"),
        (lambda rows: np.full((5, len(rows)), 0.5), "must read some column"),
        (lambda rows: 0.3 + 0.2 * rows["town"].factorize()[0][None], "other rows"),
        ("repaid ~ income", "must be a Bambi model, a pm.Model"),
    ],
)
def test_a_model_that_cannot_serve_is_refused(model, message):
    with pytest.raises(sf.InputError, match=message):
        believe(model)


def test_rows_and_requests_that_cannot_be_served_name_the_cause(belief, tmp_path):
    rule = sf.thompson_rule(belief)
    with pytest.raises(sf.InputError, match="'debt'"):
        rule.decide(NEW.drop(columns="debt"))
    with pytest.raises(sf.InputError, match="'income' has missing values"):
        rule.decide(NEW.assign(income=NEW["income"].mask(NEW.index == 3)))
    with pytest.raises(sf.InputError, match="A file cannot hold your own regression"):
        belief.save(tmp_path / "belief.json")
    with pytest.raises(sf.InputError, match=r"Nothing shows.*held_out"):
        sf.certified_rule(belief)


@pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")
def test_nothing_about_a_model_or_its_group_is_guessed(tmp_path):
    rare = CASES.assign(bankrupt=1 * (CASES.index == 333))
    lenient = believe(
        lambda rows: 0.9 - 0.8 * rows.reindex(columns=["bankrupt"], fill_value=0).T, rare
    )
    assert sf.bayes_rule(lenient).decide(rare.loc[332:333]).tolist() == [1, 0]

    ordered = pd.Categorical(
        np.where(CASES["repaid"], "good", "bad"), ["good", "bad"], ordered=True
    )
    p_action = sf.dominance_rule(believe(MODEL, CASES.assign(repaid=ordered))).probabilities(NEW)
    np.testing.assert_allclose(p_action["good"], MODEL(NEW).mean(axis=0))

    with pytest.raises(sf.InputError, match="reads 'in_rye', which follows from 'town'"):
        believe(
            lambda rows: 0.5 + 0.1 * rows[["in_rye"]].T,
            CASES.assign(in_rye=CASES["town"] == "Rye"),
            sensitive_features="town",
        )

    def by_town(ely, rye):
        return believe(
            lambda rows: rows["town"].map({"Ely": ely, "Rye": rye, "Wem": 0.5}).to_numpy()[None]
        )

    sf.bayes_rule(by_town(0.2, 0.8)).save(tmp_path / "rule.json")
    with pytest.raises(sf.FormatError, match="another model"):
        sf.load(tmp_path / "rule.json", belief=by_town(0.8, 0.2))

    rule = sf.thompson_rule(believe(posterior(CASES, with_sex), group_aware=True))
    apart = rule.probabilities(NEW.drop(columns="sex"), NEW["sex"].to_numpy())
    pd.testing.assert_frame_equal(apart, rule.probabilities(NEW))
    with pytest.raises(sf.InputError, match="differs from the column 'sex'"):
        rule.probabilities(NEW, ["f"] * len(NEW))


def test_a_feature_that_only_shares_the_groups_name_is_not_the_group():
    x, flipped = CASES[["town", "sex"]], CASES["sex"].map({"f": "m", "m": "f"})
    beliefs = (sf.DirichletNetwork().fit(x, CASES["repaid"], z) for z in (CASES["sex"], flipped))
    assert [each.reads_group for each in beliefs] == [True, False]
