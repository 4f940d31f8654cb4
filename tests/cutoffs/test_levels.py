"""Cut-offs on a given score, for actions in order and under a utility function."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import subjfair as sf
from tests.cutoffs.scores import MEANS, applicants, fit, most_misses

LOANS = pd.DataFrame({"refuse": [0, 0], "small": [-0.6, 1], "large": [-3, 2]})


def offers(y, rows):
    return {"refuse": 0, "admit": y + 0.3, "scholarship": 2 * y + 0.3 - rows["cost"]}


def admit(y, rows):
    return {"refuse": 0, "admit": y - rows["cost"]}


def students(n, seed=0):
    """A grade is the score and noise. Costs average a half."""
    score, _, group = applicants(n, seed)
    rng = np.random.default_rng(seed + 10_000)
    grade = rng.normal(score, 0.7)
    return pd.DataFrame({"score": score, "grade": grade, "cost": rng.random(n), "group": group})


CASES = students(6000)


def cutoffs_for(data=CASES, utility=offers, **options):
    options = {"group_aware": True, "sensitive_features": "group"} | options
    return sf.cutoff_rule("score", "grade", data=data, utility=utility, **options)


def true_cutoffs(rule):
    """Return ``[group, level]``. Nobody reaches a level without those below it."""
    return np.maximum.accumulate(pd.DataFrame(rule.cutoffs).to_numpy(), axis=1)


def true_rates(rule):
    return stats.norm.sf(true_cutoffs(rule) - MEANS[:2, None])


def true_ratios(rule):
    rates = true_rates(rule) + 1e-300
    return rates.min(axis=0) / rates.max(axis=0)


def gained(cutoffs, break_even):
    """Return the mean of score less `break_even` above ``cutoffs[..., group]``, for a person."""
    above = cutoffs - MEANS[:2]
    return (stats.norm.pdf(above) + (MEANS[:2] - break_even) * stats.norm.sf(above)) @ [0.6, 0.4]


def true_utility(rule):
    low, high = true_cutoffs(rule).T
    return gained(low, -0.3) + gained(high, 0.5)


def best_gain(break_even, ratio):
    grid = np.stack(np.meshgrid(*[np.linspace(-2, 2, 201)] * 2), axis=-1).reshape(-1, 2)
    rates = stats.norm.sf(grid - MEANS[:2])
    return gained(grid[rates.min(axis=1) >= ratio * rates.max(axis=1)], break_even).max()


@pytest.mark.parametrize("ratio", [0.1, 0.8])
def test_it_nears_the_best_cutoffs_at_each_level(ratio):
    rule = cutoffs_for(promises=[sf.Ratio(at_least=ratio)], credibility=0.999)
    assert true_ratios(rule).min() >= ratio
    best = best_gain(-0.3, ratio) + best_gain(0.5, ratio)
    assert 0.9 * best < true_utility(rule) < best + 1e-3
    level = (CASES[["score"]].to_numpy() >= true_cutoffs(rule)[CASES["group"]]).sum(axis=1)
    worth = pd.DataFrame(offers(CASES["grade"], CASES))
    assert rule.decide(CASES).tolist() == worth.columns[level].tolist()
    earned = worth.to_numpy()[np.arange(len(CASES)), level].mean()
    assert rule.certificate.utility == pytest.approx(earned)
    found = sf.evaluate(rule, CASES, y_true="grade", sensitive_features="group", draws=50, rng=0)
    assert found.utility == pytest.approx(earned)


@pytest.mark.parametrize("exact", [True, False])
def test_two_actions_near_the_best_cutoffs(exact):
    rule = cutoffs_for(utility=admit, exact=exact, credibility=0.999)
    assert true_ratios(rule).min() >= 0.8
    assert gained(rule.cutoffs.to_numpy(), 0.5) > 0.75 * best_gain(0.5, 0.8)


def test_a_function_that_equals_a_table_gives_its_cutoffs():
    def loans(y, rows):
        return {action: values.to_numpy()[y] for action, values in LOANS.items()}

    first, second = (fit(*applicants(4000), utility=u, group_aware=True) for u in (LOANS, loans))
    assert np.isfinite(first.cutoffs).all(axis=None)
    pd.testing.assert_frame_equal(first.cutoffs, second.cutoffs)


@pytest.mark.parametrize(("selected", "level"), [(["admit", "scholarship"], 0), ("scholarship", 1)])
def test_a_budget_holds_at_its_level(selected, level):
    budget = sf.Share(at_most=[0.45, 0.25][level])
    rule = cutoffs_for(
        promises=[sf.Ratio(at_least=0.6), budget], selected=selected, credibility=0.999
    )
    shares = [0.6, 0.4] @ true_rates(rule)
    assert budget.at_most - 0.06 < shares[level] <= budget.at_most
    assert shares[1 - level] > [0.25, 0.5][level]
    assert true_ratios(rule).min() >= 0.6


def test_a_budget_asks_which_level_it_is_for():
    with pytest.raises(sf.InputError, match="selected"):
        cutoffs_for(promises=[sf.Share(at_most=0.3)])


def test_lower_is_better_mirrors_the_cutoffs():
    risks = CASES.assign(score=-CASES["score"])
    rule = cutoffs_for(risks, lower_is_better=True)
    pd.testing.assert_frame_equal(rule.cutoffs, -cutoffs_for().cutoffs)
    assert rule.decide(risks).equals(cutoffs_for().decide(CASES))
    with pytest.raises(sf.InputError, match="lower_is_better"):
        cutoffs_for(risks)


@pytest.mark.parametrize(
    "data", [pl.DataFrame(CASES.to_dict("list")), pl.LazyFrame(CASES.to_dict("list")), CASES[::-1]]
)
def test_the_kind_and_order_of_the_table_change_nothing(data):
    pd.testing.assert_frame_equal(cutoffs_for(data).cutoffs, cutoffs_for().cutoffs)


def test_counts_stand_for_people():
    cases = CASES[:2500].assign(n=np.arange(2500) % 4)
    repeated = cases.loc[cases.index.repeat(cases["n"])]
    first = cutoffs_for(cases, counts="n")
    second = cutoffs_for(repeated, assume="independent_rows")
    pd.testing.assert_frame_equal(first.cutoffs, second.cutoffs)
    assert first.certificate.utility == pytest.approx(second.certificate.utility)


def test_weights_undo_a_biased_sample():
    cases = students(12_000)
    is_thinned = (cases["group"] == 0) & (cases["score"] > 0)
    cases = cases.assign(w=1 + 2 * is_thinned)[~is_thinned | (cases.index % 3 == 0)]
    rule = cutoffs_for(cases, sample_weight="w", credibility=0.999)
    assert true_ratios(rule).min() >= 0.8
    assert rule.certificate.utility == pytest.approx(true_utility(rule), abs=0.08)
    assert true_rates(rule).min() > 0.1
    assert true_ratios(cutoffs_for(cases)).min() < 0.8


def test_a_persons_rows_count_once():
    people = CASES[:3000].assign(person=range(3000))
    once = cutoffs_for(people)
    clustered = cutoffs_for(pd.concat([people] * 4, ignore_index=True), clusters="person")
    np.testing.assert_allclose(true_rates(clustered), true_rates(once), atol=0.04)
    ratio = [rule.certificate.to_pandas().loc["impact_ratio"] for rule in (once, clustered)]
    margins = [own["mean"] - own["bound"] for own in ratio]
    assert margins[1] == pytest.approx(margins[0], rel=0.3)


def test_a_limit_can_be_picked():
    options = sf.certified_frontier(
        sf.cutoff_rule,
        "score",
        "grade",
        sensitive_features="group",
        data=CASES,
        utility=offers,
        group_aware=True,
        limits=[0.4, 0.8],
    )
    assert options.table["utility"].is_monotonic_decreasing
    for limit, row in options.table.iterrows():
        rule = options.pick(limit)
        alone = cutoffs_for(promises=[sf.Ratio(at_least=limit)], credibility=0.975)
        pd.testing.assert_frame_equal(rule.cutoffs, alone.cutoffs)
        assert row["utility"] == alone.certificate.utility
        assert rule.certificate.levels == ("admit", "scholarship")


def test_the_promise_holds_at_every_level_together():
    runs = 20
    ratios = np.array([true_ratios(cutoffs_for(students(2000, seed))) for seed in range(runs)])
    assert (ratios < 0.8).any(axis=1).sum() <= most_misses(runs)
    assert (ratios < 1).all(axis=1).mean() > 0.5  # An empty level would keep it too easily.


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"exact": True}, "exact"),
        ({"selected": "admit"}, "selected"),
        ({"promises": [sf.Gap("equalized_odds")]}, "number"),
        ({"missing_outcomes": "at_random"}, "every outcome"),
        ({"utility": lambda y, rows: admit(y, {"cost": rows["grade"]})}, "'grade'"),
        ({"utility": lambda y, rows: dict(reversed(offers(y, rows).items()))}, "order"),
        ({"utility": lambda y, rows: {"refuse": 0, "admit": np.log(y)}}, "undefined"),
    ],
)
def test_what_is_refused(options, cause):
    with pytest.raises(sf.InputError, match=cause):
        cutoffs_for(**options)
