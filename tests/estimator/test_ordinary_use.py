"""What users of scikit-learn take for granted."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score

import subjfair as sf
from tests.estimator.people import X, Y, Z, fit

FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": np.where(X[:, 2] > 0, "up", "down")})
AWARE = sf.FairClassifier(group_aware=True, tolerance=0.1, random_state=0)


class TwoClasses(LogisticRegression):
    def fit(self, X, y):
        assert len(set(y)) == 2
        return super().fit(X, y)


@pytest.mark.slow
@pytest.mark.parametrize(
    "learner", [TwoClasses(), HistGradientBoostingClassifier(max_iter=10, monotonic_cst=[1, 0, 1])]
)
def test_a_learner_of_two_classes_serves_three_groups(learner):
    certificate = fit(z=Z + (X[:, 1] > 1.2), estimator=learner, tolerance=0.2).certificate_
    assert certificate.groups == (0, 1, 2)
    assert certificate.utility > certificate.constant_utility + 0.05


def searched(X, scoring=None, **params):
    search = GridSearchCV(AWARE, {"tolerance": [0.1]}, cv=2, scoring=scoring)
    return search.fit(X, Y, **params).cv_results_["mean_test_score"]


def scored(X, scoring=None, **params):
    return cross_val_score(AWARE, X, Y, cv=2, scoring=scoring, params=params)


def predicted(X, scoring=None, **params):
    return np.mean(cross_val_predict(AWARE, X, Y, cv=2, params=params) == Y)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")  # scikit-learn's own warning must not be what stops it.
@pytest.mark.parametrize("validate", [searched, scored, predicted])
@pytest.mark.parametrize(("routing", "scoring"), [(False, None), (True, "accuracy")])
def test_an_aware_model_never_scores_nan_and_the_advice_works(validate, routing, scoring):
    with sklearn.config_context(enable_metadata_routing=routing):
        with pytest.raises((sf.InputError, UserWarning), match="keep the group's column in X"):
            validate(FRAME, scoring, sensitive_features=Z)
        both = FRAME.assign(group=Z)
        assert np.min(validate(both, scoring, sensitive_features=both["group"])) > 0.6


@pytest.mark.slow
@pytest.mark.parametrize("validate", [searched, scored])
def test_so_does_its_advice_on_routing(validate):
    with sklearn.config_context(enable_metadata_routing=True):
        assert np.min(validate(FRAME, sensitive_features=Z)) > 0.6


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"random_state": np.random.RandomState(0)},
        {"estimator": CalibratedClassifierCV(LogisticRegression(), cv=KFold(2, shuffle=True))},
    ],
)
def test_two_fits_agree(settings):
    first, second = fit(**settings), fit(**settings)
    np.testing.assert_array_equal(first.predict_proba(X), second.predict_proba(X))
    np.testing.assert_array_equal(first.predict(X), second.predict(X))


def test_transformers_may_be_told_to_give_frames():
    expected = fit(FRAME)
    with sklearn.config_context(transform_output="pandas"):
        found = [model.predict_proba(FRAME) for model in (fit(FRAME), expected)]
    np.testing.assert_array_equal(found, [expected.predict_proba(FRAME)] * 2)


@pytest.mark.slow
@pytest.mark.parametrize("names", [[1, 2, 3], [2, 0, 1], [0, 1, 2], [7, "b", 2.5]])
def test_columns_named_by_numbers_are_read_as_any_others(names):
    frame = FRAME.set_axis(names, axis="columns")
    model, expected = fit(frame), fit(FRAME).predict_proba(FRAME)
    np.testing.assert_array_equal(model.predict_proba(frame), expected)
    np.testing.assert_array_equal(model.rule_.probabilities(frame[names[::-1]]), expected)


def test_and_so_they_are_by_beliefs_rules_and_audits():
    named = sf.datasets.make_lending(500, rng=0)[["income", "history", "repaid", "group"]]
    numbered = named.set_axis([1, 2, 3, 4], axis="columns")
    rules = [
        sf.bayes_rule(sf.DirichletNetwork().fit(list(t.columns[:2]), *t.columns[2:], data=t))
        for t in (named, numbered)
    ]
    decisions = rules[0].decide(named, rng=0)
    assert rules[1].decide(numbered[[4, 2, 1]], rng=0).equals(decisions)
    first, second = (
        sf.audit(t.columns[2], decisions, sensitive_features=t.columns[3], data=t, rng=0).gaps
        for t in (named, numbered)
    )
    pd.testing.assert_frame_equal(first, second)
