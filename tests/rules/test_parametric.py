"""A formula from a table's belief, or from a user's regression."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import subjfair as sf

SAMPLE = Path(__file__).parents[1] / "samples" / "parametric-rule-bins-v2.json"
EDGES = {"score": [600, 650, 700]}


def loans(seed):
    cases = sf.datasets.make_lending(3000, scored=True, rng=seed)
    return cases.assign(score=cases["score"].mask(cases.index % 50 == 0))


def binned(seed, bins=EDGES, features=("score", "district")):
    return sf.DirichletNetwork().fit([*features], "repaid", "group", data=loans(seed), bins=bins)


@pytest.fixture(scope="module")
def rule():
    return sf.parametric_rule(binned(0), fairness_weight=0.95, rng=0)


def value(rule, belief, weight):
    found = sf.evaluate(rule, belief, draws=4000, rng=0)
    return (1 - weight) * found.utility - weight * found.dependence


def test_with_one_column_the_formula_reaches_the_convex_optimum():
    belief = binned(0, features=["score"])
    formula = sf.parametric_rule(belief, fairness_weight=0.95, rng=0)
    table = sf.credible_rule(belief, fairness_weight=0.95)
    assert value(formula, belief, 0.95) == pytest.approx(value(table, belief, 0.95), abs=1e-5)
    assert value(formula, belief, 0.95) > value(sf.bayes_rule(belief), belief, 0.95) + 1e-3


def test_the_probabilities_are_the_sum_of_a_persons_terms(rule):
    push = rule.coefficients[1] - rule.coefficients[0]
    district = loans(0)["district"].iloc[0]
    people = pd.DataFrame({"score": [-5, 600, 600.5, 9000, None], "district": district})
    bins = ["<= 600", "<= 600", "(600, 650]", "> 700", "(missing)"]
    expected = (
        push["(intercept)"] + push[f"district={district}"] + push[[f"score {b}" for b in bins]]
    )
    assert rule.probabilities(people)[1].to_numpy() == pytest.approx(expit(expected.to_numpy()))


def test_a_belief_with_the_same_bins_judges_the_rule_as_its_rows_do(rule):
    cases = loans(1)
    p_action = rule.probabilities(cases)[1]
    accuracy = np.where(cases["repaid"], p_action, 1 - p_action).mean()
    # The prior adds four cases to 3,000.
    found = sf.evaluate(rule, binned(1, rule.bins), rng=0).utility
    assert found == pytest.approx(accuracy, abs=4 / 3000)


def test_a_belief_with_other_bins_is_refused(rule):
    with pytest.raises(sf.InputError, match=r"binned differently.*bins=rule\.bins"):
        sf.evaluate(rule, binned(1, {"score": [600, 660, 700]}))
    unnamed = sf.DirichletNetwork().fit(np.arange(8.0), [0, 1] * 4, [0, 0, 1, 1] * 2, bins={0: [3]})
    with pytest.warns(sf.SubjfairWarning, match="constant"):
        constant = sf.parametric_rule(unnamed, rng=0)
    with pytest.raises(sf.InputError, match="binned differently"):
        sf.evaluate(constant, binned(1, features=["score"]))


def test_the_bins_are_saved(rule, tmp_path):
    rule.save(tmp_path / "rule.json")
    cases = loans(1).reset_index()
    assert (
        sf.load(tmp_path / "rule.json").decide(cases, "index").equals(rule.decide(cases, "index"))
    )


def test_the_stored_sample_opens_unless_its_bins_were_altered(tmp_path):
    assert sf.load(SAMPLE).bins == EDGES
    document = json.loads(SAMPLE.read_text("utf-8"))
    document["features"]["columns"][0]["edges"].pop()
    (tmp_path / "rule.json").write_text(json.dumps(document), "utf-8")
    with pytest.raises(sf.InputError, match="do not match their edges"):
        sf.load(tmp_path / "rule.json")


def test_a_report_says_when_the_formula_reads_the_group(tmp_path):
    belief = binned(0, features=["score", "group"])
    sf.write_report(sf.parametric_rule(belief, rng=0), tmp_path / "a.html", belief=belief, rng=0)
    page = (tmp_path / "a.html").read_text("utf-8")
    assert "This rule reads each person" in page
    assert "score (600, 650]" in page


@pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")
def test_a_users_regression_gives_a_slope_that_holds_between_its_rows():
    def draws(frame):
        return expit(np.outer([0.02, 0.025, 0.03], frame["score"] - 650))

    cases = sf.datasets.make_lending(1000, scored=True, rng=0)
    roles = {"outcome": "repaid", "sensitive_features": "group", "features": ["score"]}
    rule = sf.parametric_rule(sf.from_regression(draws, data=cases, **roles), None, 0, rng=0)
    low, high = rule.probabilities(pd.DataFrame({"score": [645.5, 654.5]}))[1]
    assert low < 0.5 < high


def test_a_bin_that_held_no_case_is_refused():
    cases = loans(0).query("score > 600")
    belief = sf.DirichletNetwork().fit("score", "repaid", "group", data=cases, bins=EDGES)
    rule = sf.parametric_rule(belief, rng=0)
    assert rule.decide([610, 800], ids=["A7", "B2"]).tolist() == [0, 1]
    with pytest.raises(sf.InputError, match="holds '<= 600' in 1 row, which the fitted data never"):
        rule.probabilities([400, 800])
