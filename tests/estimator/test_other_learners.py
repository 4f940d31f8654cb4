"""Learners of other libraries, and searches as learners."""

import warnings

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import subjfair as sf
from tests.estimator.people import APPLICANTS, GROUP, REPAID, X, Y, Z, fit

pytestmark = pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names")

BRANCH = np.array([30, 10, 20])[np.digitize(X[:, 2], [-0.5, 1])]
FRAME = pd.DataFrame({"income": X[:, 0], "branch": pd.Categorical(BRANCH, [30, 20, 10])})


def light():
    return LGBMClassifier(n_estimators=10, n_jobs=1, verbose=-1)


@pytest.mark.slow
@pytest.mark.parametrize("randomized", [True, False])
def test_lightgbm_decides_alike_however_a_categorical_column_is_given(randomized):
    model = fit(FRAME, estimator=light(), tolerance=0.3, randomized=randomized)
    expected = model.predict_proba(FRAME)
    assert np.ptp(pd.Series(expected[:, 1]).groupby(BRANCH).mean()) > 0.1
    plain = FRAME.assign(branch=BRANCH)
    for given in (plain.to_numpy(), plain.to_numpy().tolist(), plain, plain.astype("category")):
        if isinstance(given, pd.DataFrame):
            given = given.assign(income=FRAME["income"])
        np.testing.assert_array_equal(model.predict_proba(given), expected)
        np.testing.assert_array_equal(model.rule_.probabilities(given), expected)


def test_lightgbm_fitted_to_an_array_reads_a_categorical_column_by_its_values():
    model = fit(FRAME.to_numpy(float), estimator=light(), tolerance=0.3)
    np.testing.assert_array_equal(
        model.predict_proba(FRAME), model.predict_proba(FRAME.to_numpy(float))
    )


def test_a_saved_learner_keeps_the_codes_of_its_categories(tmp_path):
    frame = APPLICANTS[["town", "income"]].astype(
        {"town": pd.CategoricalDtype(["Å", "Ely", "007"])}
    )
    model = fit(frame, estimator=light(), tolerance=0.3, randomized=False)
    with pytest.warns(sf.SubjfairWarning, match="trusted"):
        model.save(tmp_path / "rule.json")
    trusted = ["lightgbm.sklearn.LGBMClassifier", "lightgbm.basic.Booster"]
    trusted += ["collections.OrderedDict", "collections.defaultdict"]
    rule = sf.load(tmp_path / "rule.json", trusted=trusted)
    for given in (APPLICANTS, frame.to_numpy(), frame.to_numpy().astype(str)):
        np.testing.assert_array_equal(rule.probabilities(given), model.predict_proba(frame))


@pytest.mark.slow
@pytest.mark.parametrize("labels", [["no", "yes"], [1, 2]])
def test_xgboost_takes_any_labels_and_decides_as_with_zeros_and_ones(labels, tmp_path):
    learner = pytest.importorskip("xgboost").XGBClassifier(n_estimators=5, n_jobs=1)
    model = fit(y=np.array(labels)[Y], estimator=learner, tolerance=0.2)
    coded = fit(estimator=learner, tolerance=0.2)
    assert model.classes_.tolist() == labels
    np.testing.assert_array_equal(model.predict_proba(X), coded.predict_proba(X))
    with pytest.warns(sf.SubjfairWarning, match="trusted"):
        model.save(tmp_path / "rule.json")
    trusted = ["xgboost.sklearn.XGBClassifier", "xgboost.core.Booster"]
    rule = sf.load(tmp_path / "rule.json", trusted=trusted)
    np.testing.assert_array_equal(rule.probabilities(X), model.predict_proba(X))


def test_a_learner_that_names_the_labels_still_gets_them():
    heavy, plain = (
        fit(y=REPAID, z=GROUP, estimator=LogisticRegression(class_weight=weights), tolerance=1)
        for weights in ({"no": 1, "yes": 9}, None)
    )
    assert heavy.predict_proba(X)[:, 1].mean() > plain.predict_proba(X)[:, 1].mean() + 0.1


@pytest.mark.parametrize("argument", ["sample_weight", "counts"])
def test_weights_reach_a_pipeline_inside_a_search(argument):
    steps = Pipeline([("prepare", StandardScaler()), ("model", LogisticRegression())])
    search = GridSearchCV(steps, {"prepare": [StandardScaler(), PCA()]}, cv=2)
    weights = np.where(Y == 1, 5, 1)
    model = sf.FairClassifier(search, tolerance=1, group_aware=True, random_state=0)
    model.fit(X, Y, sensitive_features=Z, **{argument: weights})
    expected = LogisticRegression().fit(X, Y, sample_weight=weights).predict(X)
    assert (model.predict(X, sensitive_features=Z) == expected).mean() > 0.97


def test_a_failed_prediction_leaves_the_warning_filters_as_they_were():
    model = fit(estimator=make_pipeline(LogisticRegression()), group_aware=True, tolerance=0.3)
    before = list(warnings.filters)
    for method in (model.predict_proba, model.predict):
        with pytest.raises(sf.InputError):
            method(X)
    search = GridSearchCV(model, {"tolerance": [0.3]}, scoring="accuracy", cv=2)
    with pytest.raises(UserWarning, match="needs sensitive_features"):
        search.fit(X, Y, sensitive_features=Z)
    assert warnings.filters == before
