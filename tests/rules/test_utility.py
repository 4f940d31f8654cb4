"""The form, scale and offset of a utility table change nothing that they should not."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

import subjfair as sf

CASES = sf.datasets.make_lending(2000, rng=0)
FEATURES = ["income", "history", "district"]
BELIEF = sf.DirichletNetwork().fit(FEATURES, "repaid", "group", CASES)
ACCURACY = np.eye(2)
RULES = {
    "bayes": lambda utility: sf.bayes_rule(BELIEF, utility),
    "thompson": lambda utility: sf.thompson_rule(BELIEF, utility),
    "credible": lambda utility: sf.credible_rule(BELIEF, utility, 0.95),
    "cone": lambda utility: sf.marginal_rule(BELIEF, utility, 0.95, 3, 2),
    "balanced": lambda utility: sf.marginal_rule(BELIEF, utility, 1),
}


def summary(rule):
    """Both figures are exact at p = q = 2. At other powers the dependence would be one draw's."""
    found = sf.evaluate(rule, BELIEF, np.eye(2, rule.table.shape[1]), p=2, q=2, draws=1, rng=0)
    return pytest.approx((found.utility, found.dependence), abs=1e-5)


@pytest.mark.parametrize("name", RULES)
def test_an_offset_changes_nothing(name):
    shifted = ACCURACY + np.array([[1e9], [-1e6]])
    assert RULES[name](shifted).table.equals(RULES[name](ACCURACY).table)


@pytest.mark.parametrize("name", RULES)
def test_a_forbidden_action_changes_nothing(name):
    forbidden = RULES[name](np.column_stack([ACCURACY, [-1e12, -1e12]]))
    assert summary(forbidden).expected == summary(RULES[name](ACCURACY))


@pytest.mark.parametrize("name", ["bayes", "thompson", "balanced"])
@pytest.mark.parametrize("scale", [1e-6, 1e12])
def test_scale_changes_nothing_where_there_is_no_trade(name, scale):
    assert summary(RULES[name](scale * ACCURACY)).expected == summary(RULES[name](ACCURACY))


@pytest.mark.parametrize("method", ["projected", "softmax"])
def test_ascent_gets_past_the_kinks_of_powers_of_one(method):
    with pytest.warns(sf.SubjfairWarning, match="may have stopped"):
        climbed = sf.marginal_rule(BELIEF, None, 0.5, 1, 1, method=method)
    marginal = sf.SampledBelief(BELIEF.mean().expand_dims("draw"))
    exact = sf.evaluate(sf.marginal_rule(BELIEF, None, 0.5, 1, 1), marginal)
    best = (exact.utility - exact.dependence) / 2
    assert climbed.trace["objective"].max() == pytest.approx(best, abs=0.005)


def test_labelled_tables_of_other_libraries_keep_their_labels():
    profit = pd.DataFrame({"refuse": [0, 0], "approve": [1, -2]}, index=[1, 0])
    expected = sf.bayes_rule(BELIEF, profit).table
    labelled = xr.DataArray(profit, dims=("outcome", "action"))
    for table in (labelled, labelled.T, pl.from_pandas(profit.sort_index())):
        assert sf.bayes_rule(BELIEF, table).table.equals(expected)


@pytest.mark.parametrize("utility", [None, ACCURACY])
@pytest.mark.parametrize(
    "outcome", [CASES["repaid"] == 1, pd.Categorical(CASES["repaid"], [1, 0], ordered=True)]
)
def test_true_and_false_or_a_reversed_order_give_the_same_rates(outcome, utility):
    belief = sf.DirichletNetwork().fit(CASES[FEATURES], outcome, CASES["group"])
    found, expected = (
        sf.evaluate(sf.bayes_rule(each, utility), sf.SampledBelief(each.mean().expand_dims("draw")))
        for each in (belief, BELIEF)
    )
    pd.testing.assert_frame_equal(found.by_group, expected.by_group)
