from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit

import subjfair as sf
from subjfair.beliefs.logistic import count_rows
from subjfair.tables.features import Features

SAMPLE = Path(__file__).parents[1] / "samples" / "parametric-rule-v1.json"
X = pd.DataFrame(
    {
        "age": [20.0, 40.0, np.nan, 30.0],
        "town": ["Å", None, "007", "Å"],
        "grade": pd.Categorical([1, 2, 1, 2]),
        "owner": [True, False, True, True],
    }
)


def plan(x, counts=None):
    rows = np.arange(len(x))
    cases, categories = count_rows(x, rows % 2, rows // 2 % 2, counts=counts)
    return Features.of(cases.space.cells, cases.table.sum(axis=(1, 2)), categories)


def test_numbers_are_standardised_and_labels_and_gaps_get_terms():
    features = plan(X)
    design = pd.DataFrame(features.design(X[X.columns[::-1]].assign(id=1)), columns=features.terms)
    assert np.allclose(design["age"], np.array([-10, 10, 0, 0]) / np.std([20, 40, 30]))
    assert design["age=(missing)"].tolist() == [0, 0, 1, 0]
    assert design["town=(missing)"].tolist() == [0, 1, 0, 0]
    assert design["grade=2"].tolist() == [0, 1, 0, 1]
    assert design["owner=True"].tolist() == [1, 0, 1, 1]


def test_a_weight_of_three_is_three_copies():
    assert plan(X, [3, 1, 1, 1]) == plan(X.iloc[[0, 0, 0, 1, 2, 3]].reset_index(drop=True))


def test_a_constant_column_is_harmless():
    assert np.allclose(plan(np.full((7, 1), 0.1)).design(pd.DataFrame([0.1])), [[1, 0]])


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([f"id{i}" for i in range(60)], "'bad' has 60 different values"),
        ([1.5, "n/a", 2.5, 3], "'bad' holds 'n/a' among its numbers"),
        ([1.5, np.inf, 2.5, 3], "'bad' holds 'inf' among its numbers"),
        ([f"v{i % 601}" for i in range(1803)], "past the limit of 500. Column 'bad'"),
    ],
)
def test_a_column_that_cannot_be_a_feature_is_named_before_sampling(column, message):
    rows = np.arange(len(column))
    with pytest.raises(sf.InputError, match=message):
        sf.LogisticNetwork().fit(pd.DataFrame({"bad": column}), rows % 2, rows // 2 % 2)


def test_the_stored_sample_of_a_parametric_rule_gives_its_formula():
    rule = sf.load(SAMPLE)
    new = {"income": [50.0, 30.0], "town": ["Å", "007"]}
    approve = expit([0.5 + 2 * (50 - 40) / 10 - 1, 0.5 + 2 * (30 - 40) / 10 + 1])
    for frame in (pd.DataFrame(new), pl.DataFrame(new)):
        assert np.allclose(rule.probabilities(frame)["approve"], approve)
    assert rule.probabilities(pd.DataFrame(new).iloc[:0]).shape == (0, 2)


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"income": [1.0], "town": ["B"]}, "'town' holds 'B' in 1 row"),
        ({"income": [np.nan], "town": ["Å"]}, "'income' is missing in 1 row"),
        ({"income": [np.inf], "town": ["Å"]}, "'income' is infinite"),
        ({"income": ["high"], "town": ["Å"]}, "'income' must hold numbers"),
        ({"Income": [1.0], "town": ["Å"]}, "Did you mean 'Income'"),
    ],
)
def test_new_rows_that_the_rule_cannot_read_are_refused(new, message):
    with pytest.raises(sf.InputError, match=message):
        sf.load(SAMPLE).probabilities(pd.DataFrame(new))


@pytest.mark.parametrize(("old", "new"), [('"scale": 10.0', '"scale": 0'), ("[0.0, 0.5], ", "")])
def test_a_damaged_rule_is_refused(old, new, tmp_path):
    (tmp_path / "rule.json").write_bytes(SAMPLE.read_bytes().replace(old.encode(), new.encode()))
    with pytest.raises(sf.FormatError, match="damaged"):
        sf.load(tmp_path / "rule.json")
