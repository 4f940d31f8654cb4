"""Slips that an analyst makes, each of which must be named and never silently answered."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import subjfair as sf
from subjfair.measures.divergences import kl_divergence
from subjfair.measures.thresholds import Scoring

FEATURES = ["income", "history"]
CASES = sf.datasets.make_lending(1000, rng=0).astype({"income": object})
X, Y, Z = CASES[FEATURES], CASES["repaid"], CASES["group"]
BELIEF = sf.DirichletNetwork().fit(X, Y, Z)
RULE = sf.dominance_rule(BELIEF)


def classifier(x=X, y=Y, z=Z, **settings):
    return sf.FairClassifier(tolerance=1, random_state=0, **settings).fit(
        x, y, sensitive_features=z
    )


def test_a_column_that_names_no_person_is_not_taken_for_ids():
    with pytest.raises(sf.InputError, match="'group' has 2 different values in 1,000 rows"):
        RULE.decide(CASES, ids="group")
    twice = pd.concat([X, X])
    assert RULE.decide(twice, ids=twice.index).groupby(level=0).nunique().max() == 1


def test_ids_cannot_slip_into_the_classifiers_groups():
    with pytest.raises(TypeError, match="positional"):
        classifier().predict(X, X.index)


def test_the_classifier_counts_rows_with_a_label_that_it_never_saw():
    with pytest.warns(sf.SubjfairWarning, match="'income' holds 'vast' in 3 rows"):
        classifier().predict_proba(X.head(3).assign(income="vast"))


def test_the_outcome_among_the_features_is_refused():
    with pytest.raises(sf.InputError, match="outcome 'repaid' is also a feature"):
        sf.DirichletNetwork().fit(CASES[["income", "repaid"]], Y, Z)


@pytest.mark.parametrize("fit", [sf.DirichletNetwork().fit, BELIEF.update, classifier])
def test_two_spellings_of_a_group_are_pointed_out(fit):
    others = sf.datasets.make_lending(1000, rng=1)
    groups = others["group"].astype(object).mask(others.index < 50, "MINORITY")
    with pytest.warns(sf.SubjfairWarning, match="'MINORITY', 'minority'.* counted apart"):
        fit(others[X.columns], others["repaid"], groups)


def test_an_update_refuses_outcomes_that_have_become_text():
    with pytest.raises(sf.InputError, match="'repaid' holds the same label as a number and as"):
        BELIEF.update(X, Y.astype(str), Z)


def test_a_risk_is_not_taken_for_a_credibility():
    with pytest.raises(sf.InputError, match="For an error rate of 5%"):
        sf.certified_rule(BELIEF, credibility=0.05)


def test_an_arrays_actions_are_not_mistaken_for_outcomes_one_and_two():
    with pytest.warns(sf.SubjfairWarning, match="do not name the outcomes 1, 2"):
        sf.bayes_rule(sf.DirichletNetwork().fit(X, Y + 1, Z), np.eye(2))
    plain, given = classifier(y=Y + 1), classifier(y=Y + 1, utility=np.eye(2))
    assert given.predict(X).tolist() == plain.predict(X).tolist()


def test_probabilities_in_place_of_the_outcomes_are_refused():
    with pytest.raises(sf.InputError, match="they go second"):
        sf.audit(np.resize([0.1, 0.5, 0.9], 1000), Y, sensitive_features=Z, rng=0)


def test_honest_input_draws_none_of_those_warnings():
    one_and_two = sf.DirichletNetwork().fit(X, Y + 1, Z)
    rule = sf.bayes_rule(one_and_two)
    assert (
        sf.evaluate(rule, one_and_two, np.eye(2)).utility == sf.evaluate(rule, one_and_two).utility
    )
    sure = rule.probabilities(X).max(axis=1) == 1  # A cell may happen to tie.
    assert rule.decide(X[sure], ids=Z[sure]).equals(rule.decide(X[sure]))
    grades = sf.audit(np.resize([1.5, 2.5, 3.5], 1000), Y, sensitive_features=Z, rng=0)
    assert "equalized_odds" in grades.gaps.index


def test_scores_that_are_not_probabilities_get_no_certificate():
    class Unclipped(LogisticRegression):
        def predict_proba(self, X):
            return 2 * super().predict_proba(X) - 0.5

    with pytest.raises(sf.InputError, match="not probabilities"):
        classifier(pd.get_dummies(X), estimator=Unclipped())


def test_a_score_that_rounds_below_zero_still_has_a_best_action():
    assert Scoring(2, np.eye(2)).hard(np.array([[-1e-17], [1.0]])).tolist() == [[0], [1]]


def test_a_negative_zero_is_as_impossible_as_zero():
    assert kl_divergence(np.array([0.5, 0.5]), np.array([-0.0, 1.0])) == np.inf


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA])
def test_the_classifier_reads_a_missing_label_alike_in_a_batch_of_one(gap):
    x = pd.DataFrame({"note": pd.Series(["a", np.nan], dtype=object)[Y].to_numpy(), "n": 0.0})
    x.loc[:50, "note"] = "a"
    assert classifier(x).predict(pd.DataFrame({"note": [gap], "n": 0.0})).tolist() == [1]


@pytest.mark.parametrize("check", [sf.balance, sf.calibration])
def test_a_score_check_says_when_there_is_only_one_group(check):
    alone = sf.DirichletNetwork().fit(X, Y, 0 * Y)
    assert "No two groups" in check(RULE, alone, rng=0).describe()


def test_a_high_credibility_is_not_rounded_to_certainty():
    assert "(99.9% interval" in sf.evaluate(RULE, BELIEF, credibility=0.999, rng=0).describe()


@pytest.mark.filterwarnings("ignore:The cells hold so few:subjfair.SubjfairWarning")
def test_an_amount_that_was_never_binned_is_met_with_advice():
    rule = sf.dominance_rule(sf.DirichletNetwork().fit(Y + X.index % 20, Y, Z))
    with pytest.raises(sf.InputError, match=r"holds 34 in 1 row.*cut it into bins"):
        rule.decide([34])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sf.plots.plot_audit(RULE), "a result of audit, not Rule"),
        (lambda: sf.plots.plot_rates(RULE), "a result of evaluate, not Rule"),
        (lambda: sf.plots.plot_frontier(RULE), "a result of frontier, not Rule"),
        (lambda: sf.plots.plot_decisions(RULE), "a policy or a guard, not Rule"),
        (lambda: sf.plots.plot_odds(RULE), "or a policy, not Rule"),
        (lambda: sf.write_report("page.html", RULE), "a result of subjfair, not str"),
        (lambda: sf.evaluate(BELIEF, RULE), "a Rule, not DirichletBelief"),
        (lambda: sf.evaluate(RULE, BELIEF, groups="minority"), "not 'minority'"),
        (lambda: sf.DirichletNetwork().fit(X, Y, Z, bins={"group": 2}), "only features are binned"),
    ],
)
def test_the_wrong_kind_of_argument_is_named(call, message):
    with pytest.raises(sf.InputError, match=message):
        call()


def test_an_evaluation_counts_the_cells_that_get_the_fallback():
    past = CASES[(X["income"] != "high") | (X["history"] != "late")]
    rule = sf.dominance_rule(sf.DirichletNetwork().fit(FEATURES, "repaid", "group", past))
    with pytest.warns(sf.SubjfairWarning, match="1 of the belief's cells are new"):
        sf.evaluate(rule, BELIEF, rng=0)


@pytest.mark.parametrize(("start", "where"), [(0, "case 18"), (500, "index 517")])
def test_a_missing_score_or_a_malformed_proxy_is_refused_by_its_row(start, where):
    cases = sf.datasets.make_lending(1000, scored=True, rng=0).assign(a=0.3, b=0.7)
    rule = sf.cutoff_rule("score", "repaid", sensitive_features="group", data=cases)
    cases.loc[17, ["score", "a"]] = np.nan
    cases.index += start
    given = {"sensitive_features": "group", "data": cases}
    proxy = {"group_probabilities": ["a", "b"], "proxy_assumption": "calibrated"}
    for call in (
        lambda: rule.decide(cases),
        lambda: sf.cutoff_rule("score", "repaid", **given),
        lambda: sf.audit(None, "score", cutoff=650, **given),
        lambda: sf.audit_scores(None, "score", **given),
        lambda: sf.audit_amounts(None, "score", **given),
        lambda: sf.audit(None, "repaid", data=cases, **proxy),
        lambda: sf.audit(None, "repaid", data=cases.fillna({"a": 0.9}), **proxy),
        lambda: sf.audit(None, "repaid", data=cases.fillna({"a": -1}), **proxy),
    ):
        with pytest.raises(sf.InputError, match=where):
            call()
