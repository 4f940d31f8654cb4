"""Every rule on a numeric outcome, with a utility function."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import subjfair as sf
from tests.regressions.outcomes import (
    CASES,
    EVERYONE,
    HELD_OUT,
    LEVELS,
    NAMES,
    NEW,
    admission,
    as_fit,
    exact_draws,
    normal_belief,
    normal_model,
    offers,
    reached,
    students,
    true_ratios,
    true_utility,
    true_worth,
)

pytestmark = [
    pytest.mark.slow,
    pytest.mark.pymc,
    pytest.mark.filterwarnings("ignore:The model fits:subjfair.SubjfairWarning"),
]
SURE = {"promises": sf.Ratio(), "credibility": 0.9999}


@pytest.fixture(scope="module")
def blind():
    return normal_belief()


@pytest.fixture(scope="module")
def aware():
    return normal_belief(group_aware=True)


@pytest.fixture(scope="module")
def banded():
    return normal_belief(outcome_bands=[0])


@pytest.mark.filterwarnings("ignore:.*nearly constant:subjfair.SubjfairWarning")
def test_the_exact_values_for_a_normal_mean():
    import pymc as pm

    cases = CASES.assign(one=1.0 + (CASES.index == 0))
    with pm.Model() as model:
        mu = pm.Normal("mu", 0.3, 0.5) * pm.Data("one", cases["one"])
        pm.Normal("grade", mu, 1, observed=cases["grade"])
    quantiles = stats.norm(0.3, 0.5).ppf((np.arange(20_000) + 0.5) / 20_000)
    fit = as_fit({"mu": np.random.default_rng(0).permutation(quantiles)})
    belief = sf.from_regression(model, fit, data=cases, **NAMES)
    rules = [
        make(belief, admission) for make in (sf.bayes_rule, sf.thompson_rule, sf.dominance_rule)
    ]
    found = [rule.probabilities([1.0])["admit"].item() for rule in rules]
    np.testing.assert_allclose(found, [1, 0.72575, 0.60578], atol=1e-4)


def test_three_rules_agree_with_closed_forms(blind):
    draws = exact_draws(CASES)
    mu = draws["intercept"][:, None] + draws["slope"][:, None] * NEW["test"].to_numpy()
    cost, sigma = NEW["cost"].to_numpy(), draws["sigma"][:, None]
    worth = np.stack([0 * mu, mu, 2 * mu - cost], axis=-1)
    below = [stats.norm.cdf(edge, mu, sigma).mean(axis=0) for edge in (0, cost)]
    expected = {
        sf.bayes_rule: np.eye(3)[worth.mean(axis=0).argmax(axis=1)],
        sf.thompson_rule: np.eye(3)[worth.argmax(axis=2)].mean(axis=0),
        sf.dominance_rule: np.diff(below, axis=0, prepend=0, append=1).T,
    }
    for make, policy in expected.items():
        rule = make(blind, offers)
        np.testing.assert_allclose(found := rule.probabilities(NEW), policy, atol=1e-4)
        np.testing.assert_allclose(rule.probabilities(NEW.iloc[[5]]), found.iloc[[5]], atol=1e-12)
    rule = sf.thompson_rule(blind, offers, k=4, draws=4000, rng=0)
    sets = np.random.default_rng(1).integers(len(mu), size=(4000, 4))
    policy = np.eye(3)[worth[sets].mean(axis=1).argmax(axis=2)].mean(axis=0)
    np.testing.assert_allclose(rule.probabilities(NEW), policy, atol=5 * np.sqrt(0.5 / 4000))


def test_what_compares_equal_outcomes_asks_for_bands(blind):
    rule = sf.bayes_rule(blind, admission)
    calls = [
        lambda: sf.certified_rule(blind, admission),
        lambda: sf.credible_rule(blind, admission),
        lambda: sf.evaluate(rule, blind, criteria="equalized_odds"),
        lambda: sf.balance(rule, blind),
    ]
    for call in calls:
        with pytest.raises(sf.InputError) as refusal:
            call()
        assert refusal.value.argument == "outcome_bands"
    with pytest.raises(sf.InputError) as refusal:
        sf.bayes_rule(blind)
    assert refusal.value.argument == "utility"
    assert sf.evaluate(rule, blind, rng=0).gaps.index.tolist() == ["demographic_parity"]


@pytest.mark.parametrize("bands", [[], [1, 0], [50], 0, 0.5])
def test_bands_that_do_not_part_the_outcomes_are_refused(bands):
    with pytest.raises(sf.InputError) as refusal:
        normal_belief(outcome_bands=bands)
    assert refusal.value.argument == "outcome_bands"


def test_an_outcome_that_the_model_did_not_observe_is_refused():
    scaled = CASES.assign(grade=CASES["grade"] * 2)
    with pytest.raises(sf.InputError) as refusal:
        sf.from_regression(normal_model(CASES), as_fit(exact_draws(CASES)), data=scaled, **NAMES)
    assert refusal.value.argument == "outcome"


def test_a_utility_may_not_bring_in_the_group(blind, aware):
    def favouring(y, rows):
        return {"refuse": 0, "admit": y + (rows["group"] == "b")}

    with pytest.raises(sf.InputError) as refusal:
        sf.bayes_rule(blind, favouring)
    assert refusal.value.argument == "group_aware"
    assert sf.bayes_rule(aware, favouring).reads_group


def test_a_table_is_over_the_bands(banded):
    rule = sf.dominance_rule(banded)
    draws = exact_draws(CASES)
    mu = draws["intercept"][:, None] + draws["slope"][:, None] * NEW["test"].to_numpy()
    above = stats.norm.sf(0, mu, draws["sigma"][:, None]).mean(axis=0)
    np.testing.assert_allclose(rule.probabilities(NEW)["> 0"], above, atol=1e-4)
    found = sf.evaluate(rule, HELD_OUT, y_true="grade", sensitive_features="group", rng=0)
    policy = rule.probabilities(HELD_OUT)["> 0"]
    assert found.utility == pytest.approx(
        np.where(HELD_OUT["grade"] > 0, policy, 1 - policy).mean()
    )


@pytest.mark.parametrize("name", ["blind", "banded"])
def test_evaluate_finds_the_true_utility_in_a_belief_and_on_rows(name, request):
    belief = request.getfixturevalue(name)
    rule = sf.thompson_rule(belief, offers)
    names = {"y_true": "grade", "sensitive_features": "group"}
    for basis, options in ((belief, {}), (HELD_OUT, names)):
        found = sf.evaluate(rule, basis, criteria=sf.Ratio(), credibility=0.9999, rng=0, **options)
        _, lower, upper = found.summary.loc["utility"]
        assert lower < true_utility(rule) < upper < lower + 0.6
        _, lower, upper = found.summary.loc["impact_ratio"]
        assert lower < true_ratios(rule).min() < upper
    y = HELD_OUT["grade"]
    realised = np.column_stack([0 * y, y, 2 * y - HELD_OUT["cost"]])
    assert found.utility == pytest.approx(
        (rule.probabilities(HELD_OUT) * realised).sum(axis=1).mean()
    )


@pytest.mark.filterwarnings("ignore:.*nearly constant:subjfair.SubjfairWarning")
@pytest.mark.parametrize("monotone", [False, True])
@pytest.mark.parametrize("make", [sf.credible_rule, sf.marginal_rule])
@pytest.mark.parametrize("utility", [admission, offers])
def test_balanced_rules_trade_utility_for_balance_and_explain_it(banded, utility, make, monotone):
    bayes = sf.bayes_rule(banded, utility)
    rule = make(banded, utility, 0.99, monotone=monotone)
    before, after = (sf.evaluate(each, banded, rng=0) for each in (bayes, rule))
    assert after.dependence < before.dependence / 2
    assert (
        0.01 * after.utility - 0.99 * after.dependence
        > 0.01 * before.utility - 0.99 * before.dependence
    )
    rows = pd.DataFrame({"test": np.linspace(-3, 3, 60), "cost": 0.5})
    if monotone:
        assert (reached(rule, rows).diff().dropna() >= -1e-12).all(axis=None)
    told = rule.explain(rows).to_numpy().reshape(len(rows), -1, 4)
    np.testing.assert_allclose(told[..., 3], reached(rule, rows))
    assert ((told[..., 2] >= 0) == (told[..., 3] >= 0.5))[np.isfinite(told[..., 2])].all()
    worth = true_worth(rows)[:, : told.shape[1] + 1]
    np.testing.assert_allclose(told[:, 0, 0], worth[:, 1:].max(axis=1), atol=1)


def test_the_frontier_starts_at_the_bayes_rule(banded):
    curve = sf.frontier(banded, offers, [0, 0.9, 0.99], draws=200, rng=0).table
    assert curve["utility", "mean"].is_monotonic_decreasing
    assert curve["dependence", "mean"].is_monotonic_decreasing
    bayes = sf.evaluate(sf.bayes_rule(banded, offers), banded, rng=0)
    assert curve["utility", "mean"].iloc[0] == pytest.approx(bayes.utility)


@pytest.mark.parametrize("held_out", [HELD_OUT, None])
@pytest.mark.parametrize("randomized", [False, True])
def test_a_ratio_is_certified_with_no_bands(aware, held_out, randomized):
    rule = sf.certified_rule(aware, admission, held_out=held_out, randomized=randomized, **SURE)
    assert true_ratios(sf.bayes_rule(aware, admission))["admit"] < 0.6
    assert true_ratios(rule)["admit"] >= 0.8
    assert true_utility(rule) > true_worth(EVERYONE)[:, 1].mean() + (held_out is not None) * 0.1


@pytest.mark.parametrize("options", [{}, {"monotone": True}, {"randomized": False}])
def test_three_actions_keep_the_ratio_at_each_level(aware, options):
    rule = sf.certified_rule(aware, offers, held_out=students(8000, 5), **SURE, **options)
    assert rule.certificate.levels == tuple(LEVELS)
    assert (true_ratios(rule) >= 0.8).all()
    assert true_utility(rule) > 0.6 * true_utility(sf.bayes_rule(aware, offers))
    rows = pd.DataFrame({"test": np.linspace(-3, 3, 60), "cost": 0.5, "group": "b"})
    assert (reached(rule, rows).diff().dropna() >= -1e-12).all(axis=None)
    assert {"score_from_admit", "margin_from_scholarship"} <= set(rule.explain(rows))
    later = sf.evaluate(rule, EVERYONE, y_true="grade", sensitive_features="group", rng=0)
    assert later.summary.loc["impact_ratio", "mean"] == pytest.approx(
        true_ratios(rule).min(), abs=0.02
    )


@pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")
@pytest.mark.parametrize("options", [{}, {"monotone": True}, {"randomized": False}])
def test_equalized_odds_are_certified_in_bands_by_leave_one_out(banded, options):
    rule = sf.certified_rule(banded, offers, tolerance=0.25, credibility=0.9999, **options)
    rates = reached(rule).groupby([EVERYONE["grade"] > 0, EVERYONE["group"]]).mean()
    assert rates.groupby(level=0).agg(np.ptp).max(axis=None) <= 0.25


@pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")
@pytest.mark.parametrize(
    "utility",
    [
        lambda y, rows: {"refuse": 0, "admit": y, "scholarship": 2 * y - 50},
        lambda y, rows: {"refuse": 0, "admit": y - 1.8},
    ],
)
def test_a_level_that_hardly_anyone_reaches_hides_no_ratio(utility):
    belief = normal_belief(students(300, 14))
    rule = sf.certified_rule(belief, utility, promises=sf.Ratio(), credibility=0.999)
    assert (true_ratios(rule) >= 0.8).all()


def test_actions_that_seem_reversed_must_be_confirmed(blind):
    for utility in ({"hire": 1, "skip": 0}, {"large": 2, "small": 1, "skip": 0}):
        with pytest.raises(sf.InputError) as refusal:
            sf.certified_rule(blind, lambda y, _, u=utility: {a: y * u[a] for a in u}, **SURE)
        assert refusal.value.argument == "selected"


@pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")
def test_a_promise_is_not_judged_in_other_bands(banded):
    rule = sf.certified_rule(banded, admission, "equal_opportunity", 0.3, randomized=False)
    with pytest.raises(sf.InputError) as refusal:
        sf.evaluate(rule, normal_belief(outcome_bands=[-1]))
    assert refusal.value.argument == "outcome_bands"


def test_leave_one_out_matches_the_closed_form(blind):
    cases = blind.own_cases()
    found, _ = blind.left_out(cases, lambda y, rows: y[None])
    x = np.column_stack([np.ones(len(CASES)), CASES["test"]])
    hat = x @ np.linalg.solve(x.T @ x, x.T)
    residual = CASES["grade"] - hat @ CASES["grade"]
    moved = -residual * np.diag(hat) / (1 - np.diag(hat))
    (own,) = blind.regression.mean_of(lambda y, rows: y[None], CASES, 1)
    assert np.polyfit(moved, found[:, -1] - own, 1)[0] == pytest.approx(1, abs=0.3)


def test_the_predictive_check_finds_a_group_whose_outcomes_are_shifted_or_wider():
    noise = np.random.default_rng(0).normal(0, 1.2, len(HELD_OUT))
    for change in (0.4, noise):
        cases = HELD_OUT.assign(grade=HELD_OUT["grade"] + change * (HELD_OUT["group"] == "b"))
        assert not normal_belief(cases).predictive_check(rng=0).by_group.loc["b", "fits"]
    assert normal_belief(HELD_OUT).predictive_check(rng=0).by_group["p_value"].min() > 1e-5


def test_the_predictive_check_is_drawn_with_no_bands(blind):
    assert len(sf.plots.plot_predictive_check(blind, rng=0).get_legend().get_texts()) >= 2


def test_arviz_gets_the_density_of_each_outcome(blind):
    draws = exact_draws(CASES)
    mu = draws["intercept"][:, None] + draws["slope"][:, None] * CASES["test"].to_numpy()
    expected = stats.norm.logpdf(CASES["grade"].to_numpy(), mu, draws["sigma"][:, None])
    found = blind.to_arviz(sf.bayes_rule(blind, admission), rng=0).log_likelihood["outcomes"]
    np.testing.assert_allclose(np.vstack(found.to_numpy()), expected)


@pytest.mark.parametrize("name", ["blind", "banded"])
def test_a_report_is_written_with_and_without_bands(name, request, tmp_path):
    belief = request.getfixturevalue(name)
    rules = [sf.thompson_rule(belief, offers), sf.bayes_rule(belief, admission)]
    rules.append(
        sf.certified_rule(
            belief, offers, promises=sf.Ratio(at_least=0.3), randomized=False, held_out=HELD_OUT
        )
    )
    sf.write_report(rules, tmp_path / "report.html", belief=belief, rng=0)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "scholarship" in page
    assert " nan" not in page
