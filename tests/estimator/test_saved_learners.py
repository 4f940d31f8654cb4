"""A user's own learner is saved through skops, and only trusted types are opened."""

import base64
import json

import numpy as np
import pandas as pd
import pytest
import sklearn
import skops.io
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import subjfair as sf
from tests.documents import write_edited
from tests.estimator.people import APPLICANTS, X, Y, Z, assert_opens_alike, fit, people

pytestmark = pytest.mark.filterwarnings("ignore:Only a nearly constant")

CUTOFFS = {"randomized": False, "promises": [sf.Ratio(at_least=0.6)]}
PAST = people(500, seed=2)[:2]


def forest(**settings):
    return RandomForestClassifier(5, random_state=0, **{"max_depth": 3} | settings)


def encoded(columns):
    prepare = make_column_transformer((OneHotEncoder(), columns), remainder=StandardScaler())
    return make_pipeline(prepare, LogisticRegression())


def halved(X):
    return X / 2


def edited(path, **changes):
    document = json.loads(path.read_text())
    document["score"]["models"]["skops"] |= changes
    write_edited(path, document)
    return path


@pytest.fixture
def saved(tmp_path):
    fit(estimator=LogisticRegression(), **CUTOFFS).save(tmp_path / "rule.json")
    return tmp_path / "rule.json"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "features", "settings"),
    [
        (encoded(APPLICANTS.columns[:1]), APPLICANTS, {"tolerance": 0.2}),
        (
            HistGradientBoostingClassifier(max_iter=9),
            APPLICANTS.astype({"town": "category"}),
            CUTOFFS,
        ),
        (GradientBoostingClassifier(n_estimators=9), X, {"group_aware": True, **CUTOFFS}),
        (CalibratedClassifierCV(forest(), cv=2), X, CUTOFFS),
        (GridSearchCV(LogisticRegression(), {"tol": [0.01, 0.001]}, scoring="roc_auc"), X, CUTOFFS),
        (FrozenEstimator(forest().fit(*PAST)), X, {"tolerance": 0.2}),
        (forest().fit(*PAST), X, {"prefit": True, **CUTOFFS}),
    ],
)
def test_an_ordinary_learner_opens_with_no_more_trust(learner, features, settings, tmp_path):
    assert_opens_alike(fit(features, estimator=learner, **settings), features, Z, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("wrap", [lambda frozen: frozen, CalibratedClassifierCV])
def test_a_model_that_the_folds_share_is_stored_once(wrap, tmp_path):
    large = forest(max_depth=None).fit(*people(5000, seed=2)[:2])
    model = fit(estimator=wrap(FrozenEstimator(large)), group_aware=True, tolerance=0.2)
    assert_opens_alike(model, X, Z, tmp_path)
    alone = len(base64.b64encode(skops.io.dumps(large, compression=8)))
    assert (tmp_path / "second.json").stat().st_size < 1.5 * alone


def test_labels_are_listed_but_free_text_is_not(tmp_path):
    frame = APPLICANTS[["town", "amount"]].assign(note=[f"case x{i} y{y}" for i, y in enumerate(Y)])
    words = CountVectorizer(vocabulary=["case"])
    prepare = make_column_transformer(
        (OneHotEncoder(), ["town"]), (words, "note"), remainder="passthrough"
    )
    model = fit(frame, estimator=make_pipeline(prepare, LogisticRegression()), monotone=True)
    rule = assert_opens_alike(model, frame, Z, tmp_path)
    assert rule.levels == {"town": ("007", "Ely", "Å"), "amount": None, "note": ()}
    wider = pd.concat([APPLICANTS["income"], frame.iloc[:, ::-1]], axis="columns")
    np.testing.assert_array_equal(rule.probabilities(wider), model.predict_proba(frame))


def test_a_users_function_must_be_trusted_by_name(tmp_path):
    learner = make_pipeline(FunctionTransformer(halved), LogisticRegression())
    model, name = fit(estimator=learner, **CUTOFFS), f"{__name__}.halved"
    with pytest.warns(sf.SubjfairWarning, match=rf"trusted=\['{name}'\]"):
        assert_opens_alike(model, X, Z, tmp_path, trusted=[name])
    for trusted in ([], ["another.function"]):
        with pytest.raises(sf.FormatError, match=f"first.json holds types.*{name}"):
            sf.load(tmp_path / "first.json", trusted=trusted)
    for trusted in (True, name, [halved]):
        with pytest.raises(sf.InputError, match="trusted must be a list of names"):
            sf.load(tmp_path / "first.json", trusted=trusted)


def test_a_learner_that_would_not_open_is_not_written(tmp_path):
    learner = make_pipeline(FunctionTransformer(lambda X: X), LogisticRegression())
    with pytest.raises(sf.InputError, match=r"cannot be saved.*lambda"):
        fit(estimator=learner, **CUTOFFS).save(tmp_path / "rule.json")
    assert not list(tmp_path.iterdir())


def test_another_scikit_learn_is_refused(saved):
    with pytest.raises(sf.FormatError, match=rf"under {sklearn.__version__}.*scikit-learn==1.2.0"):
        sf.load(edited(saved, **{"scikit-learn": "1.2.0"}))


def test_a_damaged_archive_is_refused(saved):
    whole = json.loads(saved.read_text())["score"]["models"]["skops"]["archive"]
    middle = len(whole) // 2
    for archive in ("", "not base 64", whole[:400], whole[:middle] + whole[middle + 40 :], None):
        with pytest.raises(sf.FormatError, match="damaged"):
            sf.load(edited(saved, archive=archive))


@pytest.mark.parametrize(("field", "value"), [(0, 0), (0, 999), (1, 3)])
@pytest.mark.parametrize("boosted", [False, True])
def test_a_tree_that_points_outside_itself_is_refused(saved, boosted, field, value):
    if boosted:
        model = HistGradientBoostingClassifier(max_iter=1).fit(*PAST)
        model._predictors[0][0].nodes[["left", "feature_idx"][field]][0] = value
    else:
        model = forest().fit(*PAST)
        getattr(model[0].tree_, ["children_left", "feature"][field])[0] = value
    archive = base64.b64encode(skops.io.dumps([[model, model], []])).decode()
    with pytest.raises(sf.FormatError, match="points outside"):
        sf.load(edited(saved, archive=archive))
