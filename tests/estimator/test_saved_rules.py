"""A classifier with the default learner is saved as plain JSON, and decides as it did."""

import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import subjfair as sf
from tests.estimator.people import APPLICANTS, GROUP, REPAID, X, Y, Z, assert_opens_alike, fit

pytestmark = pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")

LOOSE = {"tolerance": 0.2}
CUTOFFS = {"randomized": False, "selected": "yes", "promises": [sf.Ratio(at_least=0.7)]}


@pytest.fixture(scope="module")
def aware():
    return fit(APPLICANTS, REPAID, GROUP, group_aware=True, stakes="amount", **LOOSE)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        LOOSE,
        {"monotone": True, **LOOSE},
        {"tolerance": 1},
        CUTOFFS,
        {"stakes": "amount", **CUTOFFS},
        {"group_aware": True, **CUTOFFS},
        {**CUTOFFS, "monotone": True, "promises": [sf.Share(at_most=0.3)]},
    ],
)
def test_a_rule_opens_whole_and_can_be_saved_again(settings, tmp_path):
    assert_opens_alike(fit(APPLICANTS, REPAID, GROUP, **settings), APPLICANTS, GROUP, tmp_path)


@pytest.mark.parametrize(
    ("features", "y", "z"),
    [
        (X, Y, Z),
        (X, Y + (X[:, 2] > 1), None),
        (pl.from_pandas(APPLICANTS), REPAID, None),
        (APPLICANTS[["town"]], REPAID, None),
        (APPLICANTS.set_axis([5, 3, 2, 1], axis="columns"), Y, None),
        (X[:60], np.arange(60) == 0, Z[:60]),  # One fold's model sees one class.
    ],
)
def test_so_does_one_on_other_kinds_of_rows(features, y, z, tmp_path):
    settings = {"criterion": "demographic_parity", **LOOSE}
    assert_opens_alike(fit(features, y, z, **settings), features, z, tmp_path)


@pytest.mark.parametrize("y", [Y, Y + (X[:, 2] > 1)])
def test_the_documented_formula_gives_what_scikit_learn_does(y, tmp_path):
    fit(APPLICANTS, y, None).save(tmp_path / "rule.json")
    models = json.loads((tmp_path / "rule.json").read_text())["models"]
    (saved,) = models["linear"]
    logits = np.array(saved["intercept"])
    for column, term in zip(models["columns"], saved["terms"], strict=True):
        values = APPLICANTS[[column["name"]]].to_numpy()
        values = values if column["levels"] is None else values == np.array(column["levels"])
        np.testing.assert_allclose(values.mean(axis=0), term["average"])
        logits = logits + (values - term["average"]) @ np.atleast_2d(term["weights"])
    prepare = make_column_transformer(
        (StandardScaler(), ["income", "amount"]), remainder=OneHotEncoder()
    )
    learner = make_pipeline(prepare, LogisticRegression(max_iter=1000)).fit(APPLICANTS, y)
    expected = learner.predict_log_proba(APPLICANTS)
    np.testing.assert_allclose(logits, expected[:, 1:] - expected[:, :1], atol=1e-6)


def test_a_rule_lists_its_columns_and_finds_them_in_a_wider_frame(aware, tmp_path):
    rule = assert_opens_alike(aware, APPLICANTS, GROUP, tmp_path)
    assert rule.levels == {
        "town": ("007", "Ely", "Å"),
        "income": None,
        "owner": (False, True),
        "amount": None,
        "group": ("a", "b"),
    }
    wider = APPLICANTS.assign(group=GROUP, other=1).iloc[:, ::-1]
    for frame in (wider, pl.from_pandas(wider)):
        np.testing.assert_array_equal(
            rule.probabilities(frame), aware.predict_proba(APPLICANTS, GROUP)
        )
    with pytest.raises(sf.InputError, match="no column 'income'"):
        rule.probabilities(wider.drop(columns="income"))
    with pytest.raises(sf.InputError, match="'income' has 1,500 missing"):
        rule.probabilities(wider.assign(income=np.nan))
    with pytest.raises(sf.InputError, match="Expected 4 columns"):
        rule.probabilities(X, GROUP)


@pytest.mark.slow
def test_deciding_from_the_file_needs_no_scikit_learn(aware, tmp_path):
    aware.save(tmp_path / "rule.json")
    code = f"""
import sys, pandas as pd, subjfair as sf
rows = pd.DataFrame({APPLICANTS.assign(group=GROUP)[:2].to_dict("list")})
sf.load(sys.argv[1]).decide(rows, ids=[1, 2])
assert not {{"sklearn", "skops"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code, tmp_path / "rule.json"], check=True)


@pytest.mark.parametrize(
    ("where", "value"),
    [
        (["lottery_key"], "00"),
        (["constant"], [0.9, 0.9]),
        (["thresholds", 0, "parameters"], [[[1.0]]]),
        (["models", "folds"], []),
        (["models", "folds", 0, "outcome"], 99),
        (["models", "positions"], [0, 7]),
        (["models", "mean_stake"], 0),
        (["models", "columns", 0, "levels"], ["Ely"]),
        (["models", "linear", 0, "intercept"], [None]),
        (["models", "linear", 0, "classes"], ["no", "perhaps"]),
        (["models", "linear", 0, "terms"], []),
        (["models", "linear", 0, "terms", 1, "weights"], [1, 2]),
    ],
)
def test_a_damaged_file_is_refused_when_it_is_opened(aware, where, value, tmp_path):
    aware.save(path := tmp_path / "rule.json")
    part = document = json.loads(path.read_text())
    for key in where[:-1]:
        part = part[key]
    part[where[-1]] = value
    path.write_text(json.dumps(document))
    with pytest.raises(sf.FormatError, match="damaged"):
        sf.load(path)
