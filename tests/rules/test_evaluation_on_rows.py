from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import subjfair as sf

NAMED = {"y_true": "repaid", "sensitive_features": "group", "rng": 0}
PROMISES = [sf.Ratio(), sf.Share(at_most=0.6)]


def applicants(n, seed, shift=0.0):
    rng = np.random.default_rng(seed)
    group = rng.choice(["a", "b"], n)
    score = rng.normal(np.where(group == "a", 0.3, -0.3 - shift))
    repaid = (rng.logistic(2 * score) > 0).astype(int)
    amount = rng.uniform(1, 9, n)
    return pd.DataFrame({"score": score, "amount": amount, "repaid": repaid, "group": group})


def cutoffs(rows, promises=PROMISES, **options):
    options = {"sensitive_features": "group", "group_aware": True, "promises": promises} | options
    return sf.cutoff_rule("score", "repaid", data=rows, **options)


def classifier(columns=("score",), **options):
    model = sf.FairClassifier(promises=PROMISES, random_state=0, **options)
    return model.fit(FITTED[[*columns]], FITTED["repaid"], sensitive_features=FITTED["group"])


def plain_figures(p_action, rows):
    rates = p_action.groupby(rows["group"]).mean()
    return {
        "utility": np.where(rows["repaid"], p_action, 1 - p_action).mean(),
        "demographic_parity": np.ptp(rates),
        "impact_ratio": rates.min() / rates.max(),
        "share_selected": p_action.mean(),
    }


FITTED, LATER = applicants(4000, 0), applicants(3000, 1)
RULE = cutoffs(FITTED)
pytestmark = pytest.mark.filterwarnings("ignore:These cases do not support")


@pytest.mark.parametrize(
    "make",
    [
        lambda: RULE,
        lambda: classifier(group_aware=True),
        lambda: classifier(group_aware=True, randomized=False),
    ],
)
def test_every_kind_of_rule_gets_its_plain_figures_on_rows_and_under_a_belief(make):
    given = make()
    rule, rows = getattr(given, "rule_", given), LATER.round({"score": 1})
    expected = plain_figures(rule.probabilities(rows, rows["group"])[1], rows)
    belief = sf.DirichletNetwork(prior=1e-6).fit("score", "repaid", "group", data=rows)
    for found in sf.evaluate(given, rows, **NAMED), sf.evaluate(given, belief, rng=0):
        assert found.utility == pytest.approx(expected["utility"])
        assert found.summary["mean"][[*expected]].to_dict() == pytest.approx(expected, abs=0.03)
        assert "The impact ratio is 0." in found.describe()


def test_a_cutoffs_rate_has_jeffreys_posterior():
    rows = LATER.head(150)
    found = sf.evaluate(RULE, rows, **NAMED, draws=40_000).by_group.loc["b", "true_positive_rate"]
    chosen = RULE.decide(rows)[(rows["group"] == "b") & (rows["repaid"] == 1)]
    exact = stats.beta(chosen.sum() + 0.5, (1 - chosen).sum() + 0.5)
    assert [*found] == pytest.approx([len(chosen), exact.mean(), *exact.interval(0.95)], abs=0.006)


@pytest.mark.slow
def test_a_lotterys_intervals_cover_however_many_probabilities_it_has():
    rule, everyone = classifier(group_aware=True).rule_, applicants(200_000, 2)
    truth = plain_figures(rule.probabilities(everyone)[1], everyone)
    names, rng = ["utility", "share_selected"], np.random.default_rng(3)
    covered = []
    for _ in range(200):
        rows = everyone.iloc[rng.integers(len(everyone), size=200)]
        found = sf.evaluate(rule, rows, **NAMED | {"rng": rng}, credibility=0.8, draws=300).summary
        covered += [found.loc[n, "lower"] <= truth[n] <= found.loc[n, "upper"] for n in names]
    assert 0.71 < np.mean(covered) < 0.89  # With half the variance it would be 0.63.


def test_names_values_weights_and_other_frames_agree():
    weights = np.arange(300) % 3
    rows = LATER.head(300).assign(n=weights)
    copies = rows.loc[rows.index.repeat(weights)]
    expected = sf.evaluate(RULE, copies, **NAMED, assume="independent_rows").summary
    values = {"y_true": [*rows["repaid"]], "sensitive_features": [*rows["group"]], "rng": 0}
    for found in (
        sf.evaluate(RULE, rows, **NAMED, counts="n"),
        sf.evaluate(RULE, pl.DataFrame(rows.to_dict("list")), **NAMED, counts="n"),
        sf.evaluate(RULE, rows["score"].to_numpy(), **values, counts=weights),
    ):
        pd.testing.assert_frame_equal(found.summary, expected)


def test_selection_rates_need_no_outcomes():
    found = sf.evaluate(RULE, LATER, sensitive_features="group", rng=0)
    expected = plain_figures(RULE.decide(LATER), LATER) | {"utility": np.nan}
    means = found.summary["mean"].drop("dependence").to_dict()
    assert means == pytest.approx(expected, abs=0.03, nan_ok=True)
    assert "utility is not known" in found.describe()


def test_stakes_weigh_the_utility():
    model = classifier(["score", "amount"], group_aware=True, stakes="amount")
    X, y, z = LATER[["score", "amount"]], LATER["repaid"], LATER["group"]
    mean, lower, upper = sf.evaluate(model, LATER, **NAMED).summary.loc["utility"]
    assert lower < mean == pytest.approx(model.score(X, y, sensitive_features=z))
    assert 0.1 < upper - lower < 0.3


def test_the_selected_action_is_the_rules_own():
    rows = FITTED.assign(repaid=1 - FITTED["repaid"])  # Now 1 means a default.
    rule = cutoffs(rows, selected=0)
    found, share = sf.evaluate(rule, rows, **NAMED), (rule.decide(rows) == 0).mean()
    assert found.summary.loc["share_selected", "mean"] == pytest.approx(share, abs=0.005)
    rates = found.by_group.xs("selection_rate", level="metric")
    assert np.average(rates["mean"], weights=rates["n"]) == pytest.approx(share, abs=0.005)


@pytest.mark.parametrize(
    ("promise", "shift", "said"),
    [
        (sf.Ratio(), 1, r"impact ratio at 0\.\d+"),
        (sf.Share(at_most=0.5), -2, r"share selected at \d+\.\d%"),
        (sf.Share(at_least=0.5), 2, "share selected"),
        (sf.Gap("demographic_parity", 0.1), 1, "demographic parity gap"),
    ],
)
def test_later_rows_can_deny_any_kind_of_promise(promise, shift, said):
    with pytest.warns(sf.SubjfairWarning, match=f"do not support the promise: they put the {said}"):
        found = sf.evaluate(cutoffs(FITTED, [promise]), applicants(3000, 4, shift), **NAMED)
    assert "do not support" in found.describe()


def test_a_promise_is_denied_only_between_its_own_groups():
    def with_c(rows):
        return rows.assign(group=np.where(rows.index % 5, rows["group"], "c"))

    rule = cutoffs(with_c(FITTED), [sf.Ratio()], leave_out=["c"])
    rows = with_c(FITTED)
    rows.loc[rows["group"] == "c", "score"] -= 9
    found = sf.evaluate(rule, rows, **NAMED)
    assert found.summary.loc["impact_ratio", "upper"] < 0.5
    assert not found.caveats
    assert sf.evaluate(rule, with_c(applicants(3000, 4, shift=1)), **NAMED).caveats


@pytest.mark.slow
def test_small_batches_of_many_groups_seldom_deny_a_promise_that_holds():
    def with_six(rows):
        return rows.assign(group=rows.index % 6)

    rule = cutoffs(with_six(FITTED), [sf.Gap(at_most=0.2)], group_aware=False, exact=False)
    batches = (with_six(applicants(90, seed)) for seed in range(30))
    assert sum(bool(sf.evaluate(rule, rows, **NAMED).caveats) for rows in batches) <= 4


@pytest.mark.parametrize(
    ("rule", "rows", "options", "said"),
    [
        (RULE, LATER, {}, "rows that come with sensitive_features="),
        (RULE, sf.datasets.lending_population(), NAMED, "y_true= is for rows"),
        (RULE, LATER, NAMED | {"y_true": "repayed"}, "Did you mean 'repaid'"),
        (RULE, LATER, NAMED | {"y_true": LATER["repaid"] + 1}, "the rule's outcomes are 0, 1"),
        (RULE, LATER, NAMED | {"y_true": LATER["repaid"][::-1]}, "different indexes"),
        (RULE, LATER["score"], NAMED, "must be a frame"),
        (sf.FairClassifier(), LATER, NAMED, "not fitted"),
    ],
)
def test_a_wrong_call_names_its_cause(rule, rows, options, said):
    with pytest.raises(sf.InputError, match=said):
        sf.evaluate(rule, rows, **options)


@pytest.mark.parametrize("form", ["copies", "panel", "clusters", "survey weights"])
def test_repeats_and_weights_are_no_surer_than_the_people(form):
    people = LATER.head(300)
    rows, options = people.loc[people.index.repeat(10)].reset_index(drop=True), {}
    if form in ("panel", "clusters"):
        rows = rows.assign(customer_id=rows.index // 10, amount=rows.index * 0.37)
    if form == "clusters":
        options = {"clusters": "customer_id"}
    if form == "survey weights":
        rows, options = people.assign(w=100), {"sample_weight": "w"}
    found = sf.evaluate(RULE, rows, **NAMED, **options).summary
    pd.testing.assert_frame_equal(found, sf.evaluate(RULE, people, **NAMED).summary, atol=0.02)


@pytest.mark.slow
def test_the_interval_of_the_widest_gap_covers_a_true_gap_near_zero():
    rule = cutoffs(FITTED, sf.Ratio())
    everyone = applicants(200_000, 9).assign(group=np.resize(["a", "b"], 200_000))
    rule = replace(rule, values=np.zeros(2), certificate=None)
    runs, missed = 60, 0
    for seed in range(runs):
        rows = everyone.iloc[200 * seed : 200 * (seed + 1)]
        summary = sf.evaluate(rule, rows, **NAMED, draws=500).summary
        missed += summary.loc["equalized_odds", "lower"] > 0
    assert missed <= stats.binom.isf(1e-4, runs, 0.025)


def test_stakes_weigh_the_utility_under_a_belief_too():
    rows = FITTED.assign(score=FITTED["score"].round(), amount=1000 * FITTED["amount"].round())
    model = sf.FairClassifier(promises=PROMISES, stakes="amount", random_state=0)
    model.fit(rows[["score", "amount"]], rows["repaid"], sensitive_features=rows["group"])
    selected = model.predict_proba(rows[["score", "amount"]])[:, 1]
    expected = (rows["amount"] * np.where(rows["repaid"], selected, 1 - selected)).mean()
    belief = sf.DirichletNetwork().fit(["score", "amount"], "repaid", "group", data=rows)
    assert sf.evaluate(model, belief, rng=0).utility == pytest.approx(expected, rel=0.01)


def test_filled_in_outcomes_leave_only_the_selection_rates():
    filled = LATER.assign(repaid=LATER["repaid"].where(LATER["score"] > 0.5, 0))
    found = sf.evaluate(RULE, filled, **NAMED)
    assert found.assumptions.refuted == ("outcomes_observed",)
    assert found.summary.loc[["utility", "equalized_odds"]].isna().all(axis=None)
    assert found.summary.loc["impact_ratio"].notna().all()
