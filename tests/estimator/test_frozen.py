"""Models that must not be refitted."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import subjfair as sf
from tests.estimator.people import X, Y, Z, fit, people, true_accuracy, true_gap


def stacked(scores):
    return make_pipeline(FunctionTransformer(scores), LogisticRegression())


EARLIER = people(3000, seed=2)[:2]
WAYS = {
    "prefit": lambda model: {"estimator": model, "prefit": True},
    "alone": lambda model: {"estimator": FrozenEstimator(model)},
    "pipeline": lambda m: {"estimator": make_pipeline(FunctionTransformer(), FrozenEstimator(m))},
    "calibrator": lambda model: {"estimator": CalibratedClassifierCV(FrozenEstimator(model))},
    "method": lambda m: {"estimator": stacked(m.predict_proba)},
    "function": lambda m: {"estimator": stacked(lambda X: m.predict_proba(X))},
    "committee": lambda m: {
        "estimator": VotingClassifier([("m", FrozenEstimator(m))], voting="soft")
    },
}
ways = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)


class Vendors:
    """A model that can only give scores: the true chances."""

    classes_ = np.array([0, 1])

    def predict_proba(self, X):
        chance = expit(np.nan_to_num(np.asarray(X)[:, :3].astype(float)) @ [1.5, 0, 1] + 0.3)
        return np.column_stack([1 - chance, chance])


def frozen_fit(*rows, **settings):
    model = fit(*rows, **settings)
    assert "only if the frozen model was neither trained" in model.certificate_.promise
    return model


@pytest.mark.slow
@ways
def test_a_frozen_model_that_memorised_these_rows_is_refused(way):
    forest = RandomForestClassifier(30, random_state=0).fit(X, Y)
    with pytest.raises(sf.InputError, match="trained on these rows"):
        fit(**way(forest), group_aware=True)


@pytest.mark.slow
def test_so_is_a_deep_tree_but_not_one_that_saw_other_rows():
    with pytest.raises(sf.InputError, match="trained on these rows"):
        fit(estimator=DecisionTreeClassifier().fit(X, Y), prefit=True)
    frozen_fit(estimator=DecisionTreeClassifier().fit(*EARLIER), prefit=True, tolerance=0.2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "learner",
    [
        RandomForestClassifier(30, min_samples_leaf=5, random_state=0),
        HistGradientBoostingClassifier(max_iter=30),
        DecisionTreeClassifier(max_depth=7),
    ],
)
def test_so_is_a_model_that_only_leans_towards_its_own_rows(learner):
    with pytest.raises(sf.InputError) as refused:
        fit(estimator=learner.fit(X, Y), prefit=True, group_aware=True)
    assert refused.value.code == "unseen_rows"
    frozen_fit(estimator=learner.fit(*EARLIER), prefit=True, group_aware=True, tolerance=1)


@pytest.mark.parametrize("vouch", [{"prefit": "unseen"}, {"prefit": True, "assume": "unseen_rows"}])
def test_a_user_can_vouch_for_the_rows_and_the_certificate_records_it(vouch):
    model = frozen_fit(estimator=DecisionTreeClassifier().fit(X, Y), group_aware=True, **vouch)
    assert model.certificate_.overruled == ("unseen_rows",)


def test_a_refitted_step_that_memorises_is_not_blamed_on_a_frozen_one():
    scaler = FrozenEstimator(StandardScaler().fit(EARLIER[0]))
    frozen_fit(estimator=make_pipeline(scaler, DecisionTreeClassifier()), tolerance=0.2)


@pytest.mark.slow
def test_a_model_that_is_merely_perfect_is_not_refused():
    y = (X[:, 0] * X[:, 2] > 0).astype(int)
    earlier = people(30_000, seed=3)[0]
    model = RandomForestClassifier(10, random_state=0).fit(
        earlier, earlier[:, 0] * earlier[:, 2] > 0
    )
    assert frozen_fit(X, y, Z, model, prefit=True).certificate_.utility > 0.97


@pytest.mark.slow
@ways
def test_on_fresh_rows_a_blind_rule_is_as_good_as_with_the_learner_refitted(way):
    model = LogisticRegression().fit(*EARLIER)
    before = model.coef_.copy()
    frozen, refitted = frozen_fit(**way(model)), fit(estimator=LogisticRegression())
    assert true_accuracy(frozen) > true_accuracy(refitted) - 0.025
    assert true_gap(frozen) < 0.1  # twice the tolerance: four standard errors at the most
    np.testing.assert_array_equal(model.coef_, before)


def test_a_model_that_cannot_be_fitted_at_all_survives_cloning_and_pickling():
    frame = pd.DataFrame(X).assign(town=np.where(Z, "Ayr", None)).rename(columns=str)
    frame.iloc[::50, 1] = np.nan
    model = frozen_fit(frame, estimator=Vendors(), prefit=True)
    assert model.certificate_.utility > 0.65
    assert clone(model).estimator is model.estimator
    assert not hasattr(clone(model), "rule_")
    reopened = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(reopened.predict_proba(frame), model.predict_proba(frame))


def test_text_records_and_sparse_features_work():
    def words(X):
        return [" ".join(f"w{i}v{round(v * 2) + 20}" for i, v in enumerate(row)) for row in X]

    text = make_pipeline(CountVectorizer(), LogisticRegression()).fit(words(EARLIER[0]), EARLIER[1])
    linear = LogisticRegression().fit(*EARLIER)
    records = [dict(zip("abc", row, strict=True)) for row in X]
    of_records = make_pipeline(DictVectorizer().fit(records), linear)
    for features, model in [(words(X), text), (records, of_records), (sparse.csr_array(X), linear)]:
        assert frozen_fit(features, estimator=model, prefit=True).certificate_.utility > 0.6


def test_a_model_of_other_labels_or_none_is_refused():
    with pytest.raises(sf.InputError, match="each one of 'no', 'yes', but they are 0, 1"):
        fit(y=np.array(["no", "yes"])[Y], estimator=Vendors(), prefit=True)
    with pytest.raises(sf.InputError, match="prefit needs an estimator"):
        fit(prefit=True)
