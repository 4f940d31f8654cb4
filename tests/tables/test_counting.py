import numpy as np
import pandas as pd
import pytest
from hypothesis import given

import subjfair as sf
from subjfair.tables.bins import quantile_edges
from tests.worlds import seeds

fit = sf.DirichletNetwork().fit


def test_counts_agree_with_a_crosstab(compas):
    features, groups = ["age_cat", "priors_count", "c_charge_degree"], ["race", "sex"]
    belief = fit(features, "two_year_recid", groups, data=compas)
    expected = pd.crosstab(
        [compas[name] for name in features], [compas[name] for name in ["two_year_recid", *groups]]
    )
    assert belief.counts.shape == (150, 2, 12)
    np.testing.assert_array_equal(belief.counts.values.reshape(150, 24), expected)
    assert sf.bayes_rule(belief).table.index.equals(expected.index)


def test_two_group_columns_equal_one_that_joins_them():
    cases = sf.datasets.make_lending(300, rng=0)
    crossed = fit("income", "repaid", ["district", "group"], cases)
    joined = fit(cases["income"], cases["repaid"], cases["district"] + " / " + cases["group"])
    assert crossed.mean().equals(joined.mean())


def test_values_that_join_alike_stay_apart():
    counts = fit([0, 0], [0, 1], [("a / b", "c"), ("a", "b / c")]).counts
    assert counts.indexes["group"].is_unique
    assert counts.sizes["group"] == 2


def test_crossing_many_columns_stores_only_what_occurs():
    rows = np.random.default_rng(0).integers(30, size=(40, 50)).repeat(5, axis=0)
    assert fit(rows, [0, 1] * 100, [0] * 200).counts.sizes["cell"] == 40


@pytest.mark.parametrize(
    "groups",
    [
        ["f", None, "m", np.nan],
        np.array(["f", None, "m", None]),
        np.array(["f", np.nan, "m", np.nan]),
        pd.Series(["f", None, "m", None]),
        pd.Series(["f", pd.NA, "m", " "], dtype="string"),
        pd.Categorical(["f", None, "m", None]),
    ],
)
def test_a_missing_group_is_the_same_in_any_container(groups):
    with pytest.warns(sf.SubjfairWarning, match="group is missing in 2 rows"):
        counts = fit([0] * 4, [0, 1, 0, 1], groups).counts
    assert counts.sum(["cell", "outcome"]).to_series().to_dict() == {"f": 1, "m": 1, "(missing)": 2}


def test_a_missing_outcome_names_the_column_and_the_count():
    cases = pd.DataFrame({"x": [0, 1, 0], "repaid": [1, None, None], "z": [0, 1, 1]})
    with pytest.raises(sf.InputError, match="'repaid' is missing in 2 of 3 rows"):
        fit("x", "repaid", "z", cases)


def test_labels_keep_their_kind_and_a_declared_order():
    grades = pd.Categorical(["high", "low", "mid"], ["low", "mid", "high"], ordered=True)
    with pytest.warns(sf.SubjfairWarning, match="z holds 1, '1', which are counted apart"):
        counts = fit([10.0, 9.0, 2.5], grades, ["1", 1, "1"]).counts
    assert counts.indexes["cell"].tolist() == [2.5, 9, 10]
    assert counts.indexes["outcome"].tolist() == ["low", "mid", "high"]
    assert counts.indexes["group"].tolist() == [1, "1"]


def test_intervals_from_pandas_can_be_saved_and_applied(tmp_path):
    bands = pd.cut(pd.Series([1, 2, 11, 12]), [0, 5, 20])
    sf.bayes_rule(fit(bands, [0, 0, 1, 1], [0, 1, 0, 1])).save(tmp_path / "rule.json")
    assert sf.load(tmp_path / "rule.json").decide(bands).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((pd.Series([0, 1]), pd.Series([0, 1], [1, 0]), [0, 0]), "different indexes"),
        (([0, 1], [0], [0, 1]), "x has 2, y has 1"),
        (([], [], []), "no rows"),
        (("age", "y", "z"), "its name with data="),
        (("agee", "age", "age", pd.DataFrame({"age": [1]})), "Did you mean 'age'"),
        (([0], [0], [0], None, [-1]), "weights has 1 negative"),
        (([0], [0], [0], None, [np.nan]), "weights has 1 missing"),
        (([0], [0], [0], None, [0]), "Every weight is zero"),
        (("a", "a", "a", {"a": [1]}), "data must be a pandas, Polars"),
        ((np.zeros((2, 2, 2)), [0, 1], [0, 1]), "x must be one column or a table"),
    ],
)
def test_bad_rows_are_named(arguments, message):
    with pytest.raises(sf.InputError, match=message):
        fit(*arguments)


@pytest.mark.parametrize("roles", [("id", "y", "z"), (["z", "id"], "y", "z"), ("z", "y", "id")])
def test_an_id_column_is_refused_by_name(roles):
    cases = pd.DataFrame({"id": range(300), "y": [0, 1] * 150, "z": [0, 0, 1] * 100})
    with pytest.raises(sf.InputError, match="'id' has 300 different values in 300 rows"):
        fit(*roles, cases)


def test_too_many_groups_are_refused_by_name():
    cases = pd.DataFrame({"postcode": np.arange(4000) // 2, "y": [0, 1] * 2000})
    with pytest.raises(sf.InputError, match=r"2,000 groups, past the limit of 1,000.*'postcode'"):
        fit("x", "y", "postcode", cases.assign(x=0))


def test_bins_are_closed_on_the_right_and_open_at_the_ends():
    cases = pd.DataFrame({"v": [1, 2, 3, 4, np.nan], "y": [0, 0, 1, 1, 0], "z": 0})
    rule = sf.bayes_rule(fit("v", "y", "z", cases, bins={"v": [2]}))
    assert rule.table.index.tolist() == ["<= 2", "> 2", "(missing)"]
    assert rule.decide([-1e9, 2, 2.0001, np.inf, None]).tolist() == [0, 0, 1, 1, 0]
    with pytest.raises(sf.InputError, match="'v' must hold numbers"):
        rule.decide(["many"])


def test_a_common_value_takes_one_bin_and_leaves_the_rest():
    values = np.concatenate([np.zeros(900), np.arange(1, 101)])
    assert quantile_edges(values, np.ones(1000), 5).tolist() == [0, 25, 50, 75]


@given(seed=seeds)
def test_bins_of_weighted_rows_are_those_of_the_copies(seed):
    rng = np.random.default_rng(seed)
    values, weights = rng.integers(20, size=40).astype(float), rng.integers(1, 9, size=40)
    edges = quantile_edges(values, weights.astype(float), 4)
    copies = values.repeat(weights)
    assert edges.tolist() == quantile_edges(copies, np.ones(len(copies)), 4).tolist()
    assert len(edges) <= 3
    assert np.bincount(np.searchsorted(edges, values), minlength=len(edges) + 1).all()


def test_an_update_keeps_the_bins():
    belief = fit(np.arange(10.0), [0, 1] * 5, [0] * 10, bins=2).update([100.0], [1], [0])
    assert belief.counts.sum(["outcome", "group"]).to_series().to_dict() == {"<= 4": 5, "> 4": 6}


@pytest.mark.parametrize("bins", [None, 5])
@pytest.mark.parametrize("dtype", ["float32", "Float32"])
def test_single_precision_values_are_the_decimals_that_they_print_as(bins, dtype):
    values = pd.Series([0.1, 0.7, 0.9], dtype=dtype)
    rule = sf.bayes_rule(fit(values, [1, 0, 1], [0, 0, 0], bins=bins))
    assert rule.decide([0.1, 0.7, 0.9]).tolist() == rule.decide(values).tolist() == [1, 0, 1]
