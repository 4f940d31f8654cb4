import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import binom
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import subjfair as sf
from subjfair.storage.certificates import SavedCertificate
from tests.estimator.people import EVERYONE, X, Y, Z, fit, people, true_gap

quiet = pytest.mark.filterwarnings("ignore:.*nearly constant:subjfair.SubjfairWarning")


def mean_gap(classes=(0, 1), **settings):
    """One rule in twenty may pass the tolerance, but hardly ever the mean of four."""
    samples = (people(1500, 100 + seed) for seed in range(4))
    return np.mean([true_gap(fit(X, np.take(classes, y), z, **settings)) for X, y, z in samples])


@pytest.fixture(scope="module")
def blind():
    return fit()


@pytest.fixture(scope="module")
def aware():
    return fit(z=np.array(["a", "b"])[Z], group_aware=True)


@pytest.mark.slow
@quiet
@pytest.mark.parametrize("group_aware", [False, True])
def test_the_promise_holds_on_people_not_seen(group_aware):
    runs, learner = 15, LogisticRegression()
    models = [fit(*people(600, 10 + i), learner, group_aware=group_aware) for i in range(runs)]
    assert sum(true_gap(model) > 0.05 for model in models) <= binom.ppf(1 - 1e-4, runs, 0.05)
    assert np.mean([m.score(*EVERYONE[:2], sensitive_features=EVERYONE[2]) for m in models]) > 0.55


def test_a_learner_that_memorises_cannot_cheat():
    # On its own rows a full tree is perfect, and so looks perfectly fair.
    assert true_gap(fit(estimator=DecisionTreeClassifier(), tolerance=1)) > 0.1
    assert mean_gap(estimator=DecisionTreeClassifier()) < 0.06


def test_the_certificate_foretells_the_utility(blind):
    # A mean of 1,500 soft decisions has a standard error of about 0.009.
    assert blind.certificate_.utility == pytest.approx(blind.score(*EVERYONE[:2]), abs=0.036)
    assert blind.certificate_.bound <= 0.05


@quiet
def test_utility_rises_with_the_tolerance_and_ends_unconstrained(blind):
    tight, free = fit(tolerance=0.01), fit(tolerance=1)
    assert tight.score(X, Y) < blind.score(X, Y) < free.score(X, Y)
    assert not free.certificate_.constrained
    assert (free.predict(X) == LogisticRegression().fit(X, Y).predict(X)).mean() > 0.99


def test_gain_one_lose_five_approves_above_five_sixths():
    utility = pd.DataFrame({"refuse": [0, 0], "approve": [-5, 1]})
    approved = fit(utility=utility, tolerance=1).predict(X) == "approve"
    chance = LogisticRegression().fit(X, Y).predict_proba(X)[:, 1]
    assert chance[approved].min() > 5 / 6 - 0.01
    assert chance[~approved].max() < 5 / 6 + 0.01


def test_a_utility_frame_may_list_the_classes_in_any_order(blind):
    y = np.array(["no", "yes"])[Y]
    model = fit(y=y, utility=pd.DataFrame(np.eye(2), ["yes", "no"], ["yes", "no"]))
    assert model.classes_.tolist() == ["no", "yes"]
    np.testing.assert_allclose(model.predict_proba(X), blind.predict_proba(X))


def test_three_classes_and_three_groups():
    y, z = Y + (X[:, 2] > 0.8), Z + (X[:, 1] > 1.2)
    model = fit(y=y, z=z, criterion="demographic_parity", tolerance=0.1)
    rates = pd.DataFrame(model.predict_proba(X)).groupby(z).mean()
    assert 0.01 < np.ptp(rates, axis=0).max() < 0.1
    assert model.score(X, y) > np.bincount(y).max() / len(y) + 0.05


def test_a_blind_rule_ignores_the_group(blind):
    np.testing.assert_array_equal(blind.predict_proba(X, 1 - Z), blind.predict_proba(X))


def test_an_aware_rule_needs_a_known_group(aware):
    assert (aware.predict_proba(X[:1], ["a"]) != aware.predict_proba(X[:1], ["b"])).all()
    with pytest.raises(sf.InputError, match="needs sensitive_features"):
        aware.predict(X)
    with pytest.raises(sf.InputError, match="'c' in 1 row"):
        aware.predict(X[:2], sensitive_features=["a", "c"])


def test_two_group_columns_equal_one_that_joins_them():
    columns = pd.DataFrame({"p": np.array(["a", "b"])[Z], "q": np.array(["x", "y"])[Z]})
    crossed, joined = (fit(z=z, group_aware=True) for z in (columns, columns["p"] + columns["q"]))
    np.testing.assert_array_equal(
        crossed.predict_proba(X, columns), joined.predict_proba(X, columns["p"] + columns["q"])
    )
    with pytest.raises(sf.InputError, match="not fitted on the group 'a / y'"):
        crossed.predict(X[:1], sensitive_features=pd.DataFrame({"p": ["a"], "q": ["y"]}))


def test_a_missing_group_is_the_same_in_a_list_an_array_and_a_series():
    found = []
    for kind, gone in [(list, None), (np.array, np.nan), (pd.Series, pd.NA)]:
        with pytest.warns(sf.SubjfairWarning, match=f"missing in {Z.sum()} rows"):
            found.append(fit(z=kind([gone if z else 0 for z in Z]), tolerance=1).certificate_)
    assert found[0].groups == (0, "(missing)")
    assert (
        SavedCertificate.of(found[0])
        == SavedCertificate.of(found[1])
        == SavedCertificate.of(found[2])
    )


def test_a_tiny_group_is_named_and_can_be_left_out():
    z = np.where(np.arange(len(Z)) == 0, "lone", np.array(["a", "b"])[Z])
    with pytest.warns(sf.SubjfairWarning, match="limiting group is 'lone'"):
        fit(z=z)
    model = fit(z=z, leave_out=["lone"], group_aware=True)
    assert model.certificate_.left_out == ("lone",)
    assert model.score(X, Y, sensitive_features=z) > 0.6


@pytest.mark.parametrize("n", [4, 20])
def test_a_handful_of_rows_give_a_flagged_constant(n):
    y, z = np.arange(n) % 2, np.arange(n) // 2 % 2
    with pytest.warns(sf.SubjfairWarning, match="nearly constant"):
        model = fit(X[:n] + y[:, None], y, z, tolerance=0.01)
    assert np.ptp(model.predict_proba(X), axis=0).max() < 0.05


def test_draws_average_to_the_probability(blind):
    same = np.repeat(X[[np.abs(blind.predict_proba(X)[:, 1] - 0.3).argmin()]], 20_000, axis=0)
    chance = blind.predict_proba(same)[0, 1]
    assert 0.05 < chance < 0.95
    assert blind.predict(same).mean() == pytest.approx(chance, abs=0.015)


def test_an_id_gets_the_same_decision_in_any_batch(blind):
    ids = np.arange(len(X))
    some = np.random.default_rng(0).permutation(ids)[:200]
    reopened = pickle.loads(pickle.dumps(blind))
    expected = blind.predict(X, ids=ids)[some]
    np.testing.assert_array_equal(reopened.predict(X[some], ids=ids[some]), expected)


def test_frames_with_text_columns():
    frame = pd.DataFrame({"size": X[:, 0], "kind": np.where(X[:, 2] > 0, "up", "down")})
    model, twin = fit(frame), fit(pl.from_pandas(frame), pl.Series(Y), pl.Series(Z))
    assert model.feature_names_in_.tolist() == ["size", "kind"]
    assert model.score(frame, Y) > 0.56
    np.testing.assert_allclose(model.predict_proba(frame), twin.predict_proba(frame))


@pytest.mark.slow
def test_class_weights_by_name_apply_to_the_outcome_alone():
    learner = LogisticRegression(class_weight={"no": 1, "yes": 3})
    assert mean_gap(np.array(["no", "yes"]), estimator=learner) < 0.06


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"y": pd.Series([None] * 7 + [*Y[7:]], name="paid")},
            "'paid' is missing in 7 of 1,500 rows",
        ),
        ({"y": ["a", np.nan, "b"] * 500}, "missing in 500 of"),
        ({"y": pd.Series(Y), "z": pd.Series(Z)[::-1]}, "different indexes"),
        ({"X": pd.DataFrame(X)[::-1], "y": pd.Series(Y)}, "different indexes"),
        ({"z": Z[1:]}, "sensitive_features has 1,499"),
        ({"z": 0 * Z}, "two or more groups"),
        ({"z": np.arange(len(Z))}, "1,500 different values"),
        ({"y": np.array(["no", "yes"])[Y], "criterion": "equal_opportunity"}, "positive="),
        ({"estimator": LinearSVC()}, "needs predict_proba"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(sf.InputError, match=message):
        fit(**arguments)


def test_without_groups_there_is_a_warning_and_no_certificate():
    with pytest.warns(sf.SubjfairWarning, match="promises nothing"):
        assert fit(z=None).certificate_ is None


def test_a_failed_fit_leaves_nothing_to_decide_with():
    model = fit(tolerance=1)
    with pytest.raises(sf.InputError):
        model.fit(X, Y, sensitive_features=0 * Z)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_numbers_held_as_objects_are_numbers_and_an_id_is_refused():
    cases = sf.datasets.make_lending(1000, rng=0)
    y, z = cases["repaid"], cases["group"]
    X = pd.DataFrame({"score": np.random.default_rng(0).normal(y)})
    model = sf.FairClassifier(tolerance=0.2, random_state=0)
    expected = model.fit(X, y, sensitive_features=z).predict_proba(X)
    boxed = X.astype(object)
    assert (model.fit(boxed, y, sensitive_features=z).predict_proba(boxed) == expected).all()
    with pytest.raises(sf.InputError, match="different indexes"):
        model.score(X, y, sample_weight=y[::-1])
    with pytest.raises(sf.InputError, match="negative"):
        model.score(X, y, sample_weight=-y)
    with pytest.raises(sf.InputError, match="'id' has 1,000 different values"):
        model.fit(X.assign(id=X.index.astype(str)), y, sensitive_features=z)
