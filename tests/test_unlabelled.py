"""An array is never matched to words in an order that the user did not give."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from sklearn.linear_model import LogisticRegression

import subjfair as sf

CASES = sf.datasets.make_lending(3000, scored=True, rng=0)
PROFIT = [[0, -3], [0, 1]]  # [poor, good] by [refuse, approve], both against the alphabet
WORDS = CASES["repaid"].map({0: "poor", 1: "good"})
ORDERED = WORDS.astype(pd.CategoricalDtype(["poor", "good"], ordered=True))
OLD = (CASES["score"] >= 650).astype(int)
NEW = (CASES["score"] >= 600).astype(int)
EARNED = np.array(PROFIT)[CASES["repaid"], NEW].mean()


def belief(y, prior=None):
    return sf.DirichletNetwork(prior=prior).fit(CASES["income"], y, CASES["group"])


def compared(y, utility, actions=(0, 1), dtype=None):
    decisions = {
        name: each.map(dict(enumerate(actions))).astype(dtype or object)
        for name, each in {"old": OLD, "new": NEW}.items()
    }
    result = sf.compare(
        y,
        decisions,
        sensitive_features=CASES["group"],
        utility=utility,
        positive=y[CASES["repaid"] == 1].iloc[0],
        selected=actions[1],
        rng=0,
    )
    return result.costs.loc[("new", "utility"), "observed"]


def classifier(y, utility):
    learner = LogisticRegression()
    return sf.FairClassifier(learner, utility=utility, tolerance=1).fit(
        CASES[["score"]] / 100, y, sensitive_features=CASES["group"]
    )


CALLS = {
    "bayes": lambda y, utility: sf.bayes_rule(belief(y), utility),
    "certified": lambda y, utility: sf.certified_rule(belief(y), utility),
    "cut-offs": lambda y, utility: sf.cutoff_rule(
        CASES["score"], y, sensitive_features=CASES["group"], utility=utility, positive="good"
    ),
    "evaluate": lambda y, utility: sf.evaluate(
        sf.bayes_rule(belief(y)), belief(y), utility=utility
    ),
    "search": lambda y, utility: sf.search_alternatives(
        lambda rows: rows["score"],
        CASES[["score"]],
        y,
        sensitive_features=CASES["group"],
        cutoff=650,
        utility=utility,
        positive="good",
    ),
    "classifier": classifier,
    "compare": compared,
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("form", [list, xr.DataArray, lambda rows: pl.DataFrame(np.array(rows))])
def test_a_utility_with_no_labels_is_refused_beside_words(call, form):
    if call == "compare" and form is not list:
        form = np.array
    with pytest.raises(sf.InputError, match=r"pd\.DataFrame\(") as refused:
        CALLS[call](WORDS, form(PROFIT))
    assert refused.value.argument == "utility"


@pytest.mark.parametrize(
    "y",
    [
        ORDERED,
        CASES["repaid"].map({0: "bad", 1: "good"}).astype("category").cat.as_ordered(),
        CASES["repaid"].map({0: "No", 1: "Yes"}),
        CASES["repaid"].astype(bool),
        CASES["repaid"].astype(str),
    ],
    ids=["ordered", "ordered as the alphabet", "no and yes", "boolean", "digits"],
)
def test_a_list_follows_labels_that_have_an_order(y):
    expected = sf.bayes_rule(belief(CASES["repaid"]), PROFIT).table
    np.testing.assert_array_equal(sf.bayes_rule(belief(y), PROFIT).table, expected)
    assert compared(y, PROFIT) == pytest.approx(EARNED)


def test_a_comparison_needs_an_order_of_its_decisions_too():
    actions = ("refuse", "approve")
    with pytest.raises(sf.InputError) as refused:
        compared(CASES["repaid"], PROFIT, actions)
    assert refused.value.argument == "utility"

    frame = pd.DataFrame(PROFIT, index=["poor", "good"], columns=actions)
    assert compared(WORDS, frame, actions) == pytest.approx(EARNED)
    in_order = pd.CategoricalDtype(actions, ordered=True)
    assert compared(ORDERED, PROFIT, actions, in_order) == pytest.approx(EARNED)


def test_a_classifier_refuses_a_list_in_an_order_that_its_sorted_classes_undo():
    with pytest.raises(sf.InputError) as refused:
        classifier(ORDERED, PROFIT)
    assert refused.value.argument == "utility"


def test_a_loaded_rule_still_knows_whether_its_outcomes_have_an_order(tmp_path):
    for name, y in {"words": WORDS, "ordered": ORDERED}.items():
        sf.bayes_rule(belief(y)).save(tmp_path / f"{name}.json")
    rows = {"y_true": ORDERED, "sensitive_features": CASES["group"], "utility": PROFIT}
    with pytest.raises(sf.InputError) as refused:
        sf.evaluate(sf.load(tmp_path / "words.json"), CASES[["income"]], **rows)
    assert refused.value.argument == "utility"

    rule = sf.load(tmp_path / "ordered.json")
    lent = (rule.decide(CASES[["income"]]) == "good").astype(int)
    found = sf.evaluate(rule, CASES[["income"]], **rows, rng=0)
    expected = np.array(PROFIT)[CASES["repaid"], lent].mean()
    assert found.utility == pytest.approx(expected, abs=0.01)


def test_a_prior_needs_labels_where_it_differs_between_words():
    prior = np.ones((3, 2, 2)) * np.array([1, 500])[:, None]  # on the good outcome
    with pytest.raises(sf.InputError) as refused:
        belief(WORDS, prior)
    assert refused.value.argument == "prior"

    coords = [
        ("cell", ["low", "middle", "high"]),
        ("outcome", ["poor", "good"]),
        ("group", ["majority", "minority"]),
    ]
    expected = (CASES["repaid"].sum() + 3000) / (3000 + 3006)
    for each in belief(WORDS, xr.DataArray(prior, coords=coords)), belief(ORDERED, prior):
        assert each.mean().sel(outcome="good").sum() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("check", "options"), [(sf.balance, {}), (sf.calibration, {"positive": "good"})]
)
def test_the_scores_of_predicted_words_need_labels(check, options):
    words = belief(WORDS)
    with pytest.raises(sf.InputError) as refused:
        check(sf.thompson_rule(words, rng=0), words, scores=[0.2, 0.9], **options)
    assert refused.value.argument == "scores"


@pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")  # It leaves the groups out.
def test_a_function_that_gives_the_probability_of_the_other_word_is_refused():
    rates = CASES.groupby("income", observed=True)["repaid"].mean()

    def of_good(rows):
        return np.tile(rates.to_numpy()[rates.index.get_indexer(rows["income"])], (50, 1))

    cases = CASES[["income", "group"]].assign(y=WORDS)
    columns = {"data": cases, "outcome": "y", "sensitive_features": "group"}
    with pytest.raises(sf.InputError) as refused:
        sf.from_regression(of_good, **columns)
    assert refused.value.argument == "model"

    fitted = sf.from_regression(lambda rows: 1 - of_good(rows), **columns)
    assert fitted.mean().sel(outcome="good").sum() == pytest.approx(
        CASES["repaid"].mean(), abs=0.01
    )
