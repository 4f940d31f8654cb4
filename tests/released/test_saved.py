"""What a release saved or pickled still opens, and gives each person the same decision."""

import gzip
import importlib
import io
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.pipeline import Pipeline

import subjfair as sf
from subjfair.storage.released_names import RELEASED_NAMES, keep_released_names
from tests.documents import flattened
from tests.released import calls, second

pytestmark = [
    pytest.mark.fixed_seed,
    pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning"),
]

PICKLES = f"scikit-learn-{sklearn.__version__}"
FITTED = list(calls.recorded("scikit-learn-1.9.1/classifiers.json"))
FITTED_LATER = list(second.recorded("scikit-learn-1.9.1/classifiers.json"))


def assert_holds(found, then):
    """Every recorded value is found again. There may be new ones."""
    now, then = flattened(calls.plain(found)), flattened(then)
    for key, value in then.items():
        expected = pytest.approx(value, rel=1e-9, abs=1e-12) if isinstance(value, float) else value
        assert now[key] == expected, key


@pytest.mark.parametrize("name", calls.recorded("rules.json"))
def test_a_saved_rule_decides_as_it_did_even_if_saved_again(name, tmp_path):
    path, cases = calls.rules()[name]
    sf.load(path).save(tmp_path / "again.json")
    for file in (path, tmp_path / "again.json"):
        assert_holds(calls.of_rule(sf.load(file), cases), calls.recorded("rules.json")[name])


@pytest.mark.parametrize("options", calls.recorded("decide.json"))
def test_the_command_decides_as_it_did(options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recorded = calls.recorded("decide.json")[options]
    if "--id" not in options:  # Row numbers gave every file's first person one draw.
        del recorded["decisions"]
    assert_holds(calls.decided(options), recorded)


@pytest.mark.pymc
@pytest.mark.parametrize("name", calls.recorded("beliefs.json"))
def test_a_saved_belief_has_the_same_mean(name):
    belief = sf.load(calls.beliefs()[name])
    assert_holds(calls.of_belief(belief), calls.recorded("beliefs.json")[name])


@pytest.mark.parametrize("name", second.recorded("rules.json"))
def test_a_rule_of_the_second_release_decides_as_it_did_even_if_saved_again(name, tmp_path):
    rule, cases = second.opened(name)
    rule.save(tmp_path / f"rule-{name}.json")
    again, _ = second.opened(name, tmp_path)
    for each in (rule, again):
        assert_holds(second.of_rule(each, cases), second.recorded("rules.json")[name])


@pytest.mark.pymc
@pytest.mark.parametrize("kind", second.recorded("beliefs.json"))
def test_a_belief_of_the_second_release_has_the_same_mean_even_if_saved_again(kind, tmp_path):
    belief = sf.load(second.FOLDER / f"belief-{kind}.json")
    belief.save(tmp_path / "again.json")
    for each in (belief, sf.load(tmp_path / "again.json")):
        assert_holds(calls.of_belief(each), second.recorded("beliefs.json")[kind])


def unpickled(name, release=calls.RELEASED):
    if not (release / PICKLES).exists():
        pytest.skip(f"A pickle opens only under the same scikit-learn, and none is of {PICKLES}")
    path = release / PICKLES / f"{name}.pickle.gz"
    return pickle.loads(gzip.decompress(path.read_bytes()))


@pytest.mark.parametrize("name", FITTED)
def test_a_pickled_classifier_decides_as_it_did_even_if_pickled_again(name):
    model = unpickled(name)
    then = calls.recorded(f"{PICKLES}/classifiers.json")[name]
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert_holds(calls.of_classifier(each, *then["reads"]), then["gives"])


@pytest.mark.parametrize("name", FITTED_LATER)
def test_a_classifier_of_the_second_release_decides_as_it_did_pickled_or_saved(name, tmp_path):
    model = unpickled(name, second.FOLDER)
    then = second.recorded(f"{PICKLES}/classifiers.json")[name]
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert_holds(calls.of_classifier(each, *then["reads"]), then["gives"])
    assert model.rule_.describe()
    assert model.certificate_ is None or model.certificate_.describe()
    model.save(tmp_path / "rule.json")
    assert_decides_alike(tmp_path / "rule.json", then)


def test_a_learner_that_the_second_release_saved_decides_as_it_did():
    unpickled("cutoffs-own-learner", second.FOLDER)
    then = second.recorded(f"{PICKLES}/classifiers.json")["cutoffs-own-learner"]
    assert_decides_alike(second.FOLDER / PICKLES / "rule-skops.json", then)


def assert_decides_alike(path, then):
    decided = sf.load(path).decide(calls.people(300, 1), ids=calls.kinds_of_id(300)["text"])
    assert calls.spelt(decided, then["gives"]["classes"]) == then["gives"]["decisions"]["text ids"]


@pytest.mark.parametrize("name", [name for name in FITTED if name != "in-a-pipeline"])
def test_a_pickled_classifier_can_be_saved_as_a_rule(name, tmp_path):
    model, new = unpickled(name), calls.people(300, 1)
    X, groups = new[list(model.feature_names_in_)], new[["group", "sex"]]
    model.save(tmp_path / "rule.json")
    rule = sf.load(tmp_path / "rule.json")
    np.testing.assert_allclose(rule.probabilities(new), model.predict_proba(X, groups), atol=1e-9)
    decided = model.predict(X, sensitive_features=groups, ids=new.index)
    assert rule.decide(new, ids=new.index).tolist() == decided.tolist()
    if len(model.classes_) == 2:
        pd.testing.assert_frame_equal(rule.explain(new), model.explain(X, groups))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "promise"), [("unfitted", (0.3, 0.9, (("isle", "west"),))), ("blind", (0.1, 0.95, ()))]
)
def test_a_pickled_classifier_can_be_shown_cloned_and_fitted(name, promise):
    model, past = unpickled(name), calls.people(600, 2)
    assert repr(model).startswith("FairClassifier(")
    X, copy = past[calls.FEATURES], clone(model)
    for each in (model, copy):
        certificate = each.fit(X, past["repaid"], sensitive_features=past["group"]).certificate_
        assert (certificate.tolerance, certificate.credibility, certificate.pooled) == promise
        assert certificate.bound <= certificate.tolerance
    np.testing.assert_allclose(model.predict_proba(X), copy.predict_proba(X))


@pytest.mark.parametrize("name", ["blind", "group-aware"])
def test_a_pickled_certificate_still_describes_itself(name):
    certificate = unpickled(name).certificate_
    assert f"{certificate.tolerance:g}" in certificate.promise
    assert certificate.findings().assumed == certificate.assumptions
    assert certificate.to_pandas().loc[certificate.criterion, "bound"] == certificate.bound


def names_in(pickled):
    """Return the names of subjfair that a pickle looks up."""
    found = set()

    class Listing(pickle.Unpickler):
        def find_class(self, module, name):
            found.add(f"{module}.{name}")
            return super().find_class(module, name)

    Listing(io.BytesIO(pickled)).load()
    return {name for name in found if name.startswith("subjfair")}


EVERY_PICKLE = [
    *((name, calls.RELEASED) for name in FITTED),
    *((name, second.FOLDER) for name in FITTED_LATER),
]


@pytest.mark.parametrize(("name", "release"), EVERY_PICKLE)
def test_a_new_pickle_names_no_class_but_the_classifier(name, release):
    again = pickle.dumps(unpickled(name, release))
    assert names_in(again) == {"subjfair.estimator.classifier.FairClassifier"}


@pytest.mark.parametrize(("name", "release"), EVERY_PICKLE)
def test_an_old_pickle_opens_if_every_class_that_it_names_has_gone(name, release, monkeypatch):
    def saved_form(model):
        return (model[-1] if isinstance(model, Pipeline) else model).__getstate__()["saved_rule"]

    expected = saved_form(unpickled(name, release))["document"]
    for module, names in RELEASED_NAMES.items():
        for each in names:
            monkeypatch.delattr(importlib.import_module(f"subjfair.{module}"), each)
    keep_released_names()
    assert saved_form(unpickled(name, release))["document"] == expected


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_pickle_that_holds_the_saved_format_opens_under_any_scikit_learn():
    model = pickle.loads(gzip.decompress((calls.SAMPLES / "classifier-v1.pickle.gz").read_bytes()))
    assert model.promises == [sf.Ratio()]
    new = pd.DataFrame({"income": ["low", "middle", "high"]})
    assert model.predict_proba(new)[:, 1].tolist() == pytest.approx(
        [0.36718865, 0.99999861, 0.99999381]
    )
    with pytest.raises(sf.FormatError):
        clone(model).__setstate__(model.__getstate__() | {"saved_version": 2})
