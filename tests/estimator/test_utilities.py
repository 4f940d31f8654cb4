"""A classifier under a utility function, and with actions in order."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

import subjfair as sf
from tests.estimator.people import assert_opens_alike, fit, people

LOANS = pd.DataFrame({"refuse": [0, 0], "small": [-0.6, 1], "large": [-3, 2]})
FOUR_FIFTHS = [sf.Ratio()]


def borrowers(n, seed):
    X, y, z = people(n, seed)
    amount = np.random.default_rng(seed + 1).uniform(0.5, 2, n)
    return pd.DataFrame(X, columns=[*"abc"]).assign(amount=amount), y, pd.Series(z, name="group")


X, Y, Z = borrowers(2000, 0)
EVERYONE = borrowers(20_000, 100)


def lend(y, rows):
    return {"refuse": 0, "lend": y - (1 - y) * rows["amount"]}


def loans(y, rows):
    return {"refuse": 0, "small": 1.6 * y - 0.6, "large": 2 * y - 3 * (1 - y) * rows["amount"]}


def as_loans_table(y, rows):
    return {action: values.to_numpy()[y] for action, values in LOANS.items()}


def worth(utility, X, y):
    if not callable(utility):
        return utility.to_numpy()[y]
    return pd.DataFrame(utility(y, X), X.index).to_numpy(float)


def ratios(model):
    """Return the true impact ratio of each action or a better one."""
    X, _, z = EVERYONE
    reached = model.predict_proba(X, z)[:, :0:-1].cumsum(axis=1)[:, ::-1]
    rates = pd.DataFrame(reached).groupby(z).mean()
    return (rates.min() / rates.max()).fillna(1).to_numpy()


KINDS = {
    "lottery": {"utility": lend},
    "aware lottery": {"utility": loans, "group_aware": True},
    "monotone": {"utility": loans, "monotone": True, "group_aware": True},
    "monotone table": {"utility": LOANS, "monotone": True, "group_aware": True},
    "cut-off": {"utility": lend, "randomized": False},
    "cut-offs": {"utility": loans, "randomized": False, "group_aware": True},
    "cut-offs with stakes": {"utility": LOANS, "randomized": False, "stakes": "amount"},
}
# Lotteries take a second or more to fit, so one stands for them in the quick tests.
EACH_KIND = [
    pytest.param(kind, marks=[] if "cut" in kind or kind == "monotone" else pytest.mark.slow)
    for kind in KINDS
]


@cache
def fitted(kind):
    return fit(X, Y, Z, promises=[sf.Ratio(at_least=0.6)], credibility=0.999, **KINDS[kind])


@pytest.mark.parametrize("kind", EACH_KIND)
def test_it_keeps_the_promise_and_earns_what_it_says(kind):
    model = fitted(kind)
    assert ratios(model).min() >= 0.6
    x, y, z = EVERYONE
    values = worth(model.utility, x, y) * (x[["amount"]].to_numpy() if model.stakes else 1)
    earned = (model.predict_proba(x, z) * values).sum(axis=1)
    assert earned.mean() > values.mean(axis=0).max() + 0.05
    assert model.score(x, y, sensitive_features=z) == pytest.approx(earned.mean())
    found = sf.evaluate(model, x, y_true=y, sensitive_features=z, draws=50, rng=0)
    assert found.utility == pytest.approx(earned.mean())
    _, lower, upper = found.summary.loc["impact_ratio"]
    assert lower - 0.02 <= ratios(model).min() <= upper + 0.02
    assert model.certificate_.utility == pytest.approx(earned.mean(), abs=5 * earned.std() / 34)


@pytest.mark.fixed_seed
def test_a_level_that_is_nearly_empty_keeps_the_promise():
    """These rows are too few for large loans, and a few people score far above any of them."""
    model = fit(X, Y, Z, promises=FOUR_FIFTHS, credibility=0.999, **KINDS["monotone"])
    x, y, z = EVERYONE
    assert model.predict_proba(x, z)[:, 2].mean() < 0.02
    assert ratios(model).min() >= 0.8
    assert model.score(x, y, sensitive_features=z) > 0.22


@pytest.mark.parametrize("kind", EACH_KIND)
def test_explain_agrees_with_the_decisions(kind):
    model = fitted(kind)
    policy = model.predict_proba(X[:200], Z[:200])
    found = model.explain(X[:200], Z[:200])
    reached = policy[:, :0:-1].cumsum(axis=1)[:, ::-1]
    reaches = found.filter(like="margin").to_numpy() >= 0
    if model.randomized:
        np.testing.assert_allclose(found.filter(like="probability"), reached, atol=1e-12)
    else:
        reaches = np.logical_and.accumulate(reaches, axis=1)
        assert found["decision"].tolist() == [*model.predict(X[:200], sensitive_features=Z[:200])]
    np.testing.assert_array_equal(reaches, reached >= 0.5)


@pytest.mark.parametrize("kind", EACH_KIND)
def test_it_is_saved_and_pickled(kind, tmp_path):
    model = fitted(kind)
    code = {"utility": model.utility} if callable(model.utility) else {}
    assert_opens_alike(model, X[:200], Z[:200], tmp_path, **code)
    twin = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(twin.predict_proba(X, Z), model.predict_proba(X, Z))


def test_a_file_needs_the_same_function(tmp_path):
    fitted("cut-off").save(tmp_path / "rule.json")
    for other in (None, lambda y, rows: lend(y, {"amount": 2 * rows["amount"]})):
        with pytest.raises(sf.FormatError, match="utility"):
            sf.load(tmp_path / "rule.json", utility=other)


def test_a_pickle_keeps_the_function_that_it_was_fitted_with(monkeypatch):
    model = pickle.loads(pickle.dumps(fitted("cut-off"))).set_params(utility=loans)
    pickled = pickle.dumps(model)
    assert pickle.loads(pickled).score(X, Y) == fitted("cut-off").score(X, Y)
    monkeypatch.setitem(globals(), "lend", lambda y, rows: {"refuse": 0, "lend": y})
    with pytest.raises(sf.FormatError, match="utility"):
        pickle.loads(pickled)


def test_without_groups_it_is_the_bayes_rule(tmp_path):
    with pytest.warns(UserWarning, match="promises nothing"):
        model = fit(X, Y, None, LogisticRegression(), utility=loans)
    p = LogisticRegression().fit(X, Y).predict_proba(X)[:, 1]
    best = worth(loans, X, p).argmax(axis=1)  # The utility is linear in the outcome.
    assert model.predict(X).tolist() == [*np.array(["refuse", "small", "large"])[best]]
    assert model.classes_.tolist() == ["refuse", "small", "large"]
    assert_opens_alike(model, X, None, tmp_path, utility=loans)


@pytest.mark.parametrize(
    "options", [{"randomized": False}, pytest.param({"monotone": True}, marks=pytest.mark.slow)]
)
def test_a_function_that_equals_a_table_gives_its_rule(options):
    first, second = (
        fit(X, Y, Z, utility=utility, promises=FOUR_FIFTHS, group_aware=True, **options)
        for utility in (LOANS, as_loans_table)
    )
    np.testing.assert_allclose(first.predict_proba(X, Z), second.predict_proba(X, Z), atol=1e-6)


def test_a_monotone_rule_rises_with_a_persons_own_gains():
    larger = X.assign(amount=X["amount"] + 0.5)  # Only a large loan then gains less.
    model = fitted("monotone")
    folds = model.rule_.models.estimates(X, Z)
    before, after = (model.rule_.models.with_gains(folds, rows) for rows in (X, larger))
    change = model.rule_._policy(after) - model.rule_._policy(before)
    assert change[:, 2].max() <= 1e-12 < -change[:, 2].min()
    assert change[:, 0].min() >= -1e-12


@pytest.mark.slow
def test_a_monotone_table_rises_at_each_level():
    found = fitted("monotone table").explain(X[:300], Z[:300])
    for level in ("small", "large"):
        ranked = found.sort_values(f"score_from_{level}")[f"probability_from_{level}"]
        assert ranked.groupby(Z).diff().min() > -1e-9


def test_explain_is_of_the_action_that_selects_though_it_comes_first():
    grade = Y + (X["a"] > 1)
    utility = pd.DataFrame({"admit": [-1, 0.5, 1], "refuse": 0})
    options = {"monotone": True, "selected": "admit", "promises": [sf.Ratio(at_least=0.3)]}
    model = fit(X, grade, Z, utility=utility, **options)
    found = model.explain(X)
    np.testing.assert_array_equal(found["probability"], model.predict_proba(X)[:, 0])
    np.testing.assert_array_equal(found["margin"] >= 0, found["probability"] >= 0.5)
    assert found["score"].corr(grade) > 0.5


@pytest.mark.parametrize("stakes", [None, "amount"])
def test_a_frozen_models_scores_are_each_levels_expected_gain(stakes):
    frozen = LogisticRegression().fit(*borrowers(2000, 7)[:2])
    options = {"promises": FOUR_FIFTHS, "randomized": False, "prefit": "unseen", "stakes": stakes}
    model = fit(X, Y, Z, frozen, utility=LOANS, **options)
    expected = frozen.predict_proba(X) @ LOANS.to_numpy() * (X[[stakes]].values if stakes else 1)
    gains = [expected[:, at:].max(axis=1) - expected[:, :at].max(axis=1) for at in (1, 2)]
    np.testing.assert_allclose(model.explain(X).filter(like="score").T, gains, atol=1e-9)


def test_any_kind_of_table_is_read_alike():
    model = fitted("cut-off")
    wanted = model.predict_proba(X)
    np.testing.assert_array_equal(model.predict_proba(pl.DataFrame(X.to_dict("list"))), wanted)
    np.testing.assert_array_equal(model.rule_.probabilities(X.to_numpy()), wanted)
    np.testing.assert_array_equal(model.rule_.probabilities(X.iloc[:, ::-1]), wanted)
    by_position = clone(model).set_params(utility=lambda y, rows: lend(y, {"amount": rows[3]}))
    by_position.fit(X.to_numpy(), Y, sensitive_features=Z)
    np.testing.assert_array_equal(by_position.predict_proba(X.to_numpy()), wanted)


def test_a_search_scores_by_the_function():
    model = sf.FairClassifier(
        utility=lend, criterion="demographic_parity", randomized=False, random_state=0
    )
    search = GridSearchCV(model, {"tolerance": [0.1, 0.9]}, cv=2, error_score="raise")
    search.fit(X, Y, sensitive_features=Z)
    assert search.best_params_ == {"tolerance": 0.9}
    assert search.best_estimator_.utility is lend


@pytest.mark.parametrize("groups", [Z, np.where(Z, "b", "a")])
def test_only_an_aware_rule_may_read_the_group(groups):
    def unequal(y, rows):
        return {"refuse": 0, "lend": y - 0.5 + 0.1 * rows["group"]}

    options = {"utility": unequal, "promises": FOUR_FIFTHS, "randomized": False}
    with pytest.raises(sf.InputError, match="group_aware"):
        fit(X.assign(group=Z), Y, groups, **options)
    assert fit(X.assign(group=Z), Y, groups, group_aware=True, **options).rule_.reads_group


def test_classes_in_order_keep_it():
    grades = np.array(["low", "middle", "high"])
    y = grades[np.random.default_rng(0).binomial(2, expit(2 * X["a"] + X["c"]))]
    options = {"criterion": "demographic_parity", "tolerance": 0.2, "randomized": False}
    with pytest.raises(sf.InputError, match="order"):
        fit(X, y, Z, **options)
    model = fit(X, y, Z, utility=pd.DataFrame(np.eye(3), grades, grades), **options)
    assert model.classes_.tolist() == [*grades]
    assert model.score(X, y) == pytest.approx((model.predict(X) == y).mean())
    assert model.score(X, y) > 0.5


SOME_MISSING = {"y": np.where(np.arange(len(Y)) % 5, Y, np.nan), "missing_outcomes": "at_random"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"utility": lend, "stakes": "amount"}, "stakes"),
        ({"utility": lend, **SOME_MISSING}, "every outcome"),
        ({"utility": LOANS, "randomized": False, **SOME_MISSING}, "every outcome"),
        ({"utility": lend, "randomized": False, "selected": "refuse"}, "selected"),
        ({"utility": lambda y, rows: lend(y, {"amount": rows["size"]})}, "'size'"),
        ({"utility": lambda y, rows: {"refuse": 0, "lend": np.log(y)}}, "infinite"),
        ({"utility": LOANS.iloc[:, ::-1], "monotone": True}, "order"),
        (
            {
                "utility": lambda y, rows: lend(y, {"amount": rows[0]}),
                "X": sparse.csr_array(X),
                "estimator": LogisticRegression(),
            },
            "reads 0",
        ),
    ],
)
def test_what_is_refused(options, cause):
    with pytest.raises(sf.InputError, match=cause):
        fit(**{"X": X, "y": Y, "z": Z} | options)
