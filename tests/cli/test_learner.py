"""`fit` with the default learner, and `decide` with its rules."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

import subjfair as sf
from tests.cli.results import assert_refused, summary

ROLES = "fit cases.csv --outcome repaid --sensitive group --out rule.json"
FIT = f"{ROLES} --features amount,town,x"
FEATURES = ["amount", "town", "x"]

pytestmark = pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")


@pytest.fixture
def cases(run):
    rng = np.random.default_rng(0)
    x, town = rng.normal(size=1000).round(4), rng.choice(["007", "=1+1", "Ås"], 1000)
    table = pd.DataFrame({"amount": rng.integers(1, 90, 1000), "town": town, "x": x})
    table["repaid"] = (rng.logistic(2 * x + (town == "007")) > 0).astype(int)
    table["group"] = rng.choice(["a", "b"], 1000)
    table["n"], table["person"] = rng.integers(1, 3, 1000), [f"p{i // 2}" for i in range(1000)]
    table.to_csv("cases.csv", index=False)
    return table


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "keywords", "columns"),
    [
        ("--model learner --seed 2", {"random_state": 2}, {}),
        ("--no-randomized --group-aware", {"randomized": False, "group_aware": True}, {}),
        ("--no-randomized --exact", {"randomized": False, "exact": True}, {}),
        ("--stakes amount --weights n", {"stakes": "amount"}, {"sample_weight": "n"}),
        ("--clusters person --monotone", {"monotone": True}, {"clusters": "person"}),
    ],
)
def test_fit_and_decide_are_the_classifier(run, cases, options, keywords, columns):
    assert summary(run(f"{FIT} --min-ratio 0.7 {options} --json"))["model"] == "learner"
    model = sf.FairClassifier(promises=[sf.Ratio(at_least=0.7)], **{"random_state": 0} | keywords)
    others = {name: cases[column] for name, column in columns.items()}
    model.fit(cases[FEATURES], cases["repaid"], sensitive_features=cases["group"], **others)

    new = cases[cases["town"] == "007"].assign(id=lambda table: table.index)
    new.iloc[:, ::-1].to_csv("new.csv", index=False)
    assert run("decide rule.json new.csv --id id --out out.parquet").exit_code == 0
    written, given = pd.read_parquet("out.parquet"), {"sensitive_features": new["group"]}
    chances = model.predict_proba(new[FEATURES], **given)[:, 1]
    np.testing.assert_allclose(written["probability_1"], chances, atol=1e-9)
    decisions = model.predict(new[FEATURES], ids=new["id"], **given)
    assert written["decision"].tolist() == decisions.tolist()
    explained = model.explain(new[FEATURES], **given)
    np.testing.assert_allclose(written["margin"], explained["margin"], atol=1e-6)
    assert written["reason_1"].fillna("").tolist() == explained["reason_1"].fillna("").tolist()
    assert "probability" not in written


def test_a_frozen_model_saved_from_python_decides_the_same(run, cases):
    X, y = cases[["amount", "x"]], cases["repaid"]
    frozen = HistGradientBoostingClassifier(max_iter=10, max_depth=2).fit(X[:300], y[:300])
    model = sf.FairClassifier(frozen, prefit=True, randomized=False, promises=[sf.Ratio()])
    model.fit(X[300:], y[300:], sensitive_features=cases["group"][300:]).save("rule.json")
    run("decide rule.json cases.csv --out out.csv")
    written = pd.read_csv("out.csv")
    assert written["decision"].tolist() == model.predict(X).tolist()
    np.testing.assert_allclose(written["score"], frozen.predict_proba(X)[:, 1])


def test_a_reason_stays_text_in_a_spreadsheet(run, cases):
    cases.rename(columns={"x": "=x"}).to_csv("cases.csv", index=False)
    run(f"{ROLES} --features =x --no-randomized --min-ratio 0.5")
    for name, read, text in (("out.csv", pd.read_csv, "'=x"), ("out.xlsx", pd.read_excel, "=x")):
        run(f"decide rule.json cases.csv --out {name}")
        reasons = read(name)["reason_1"]
        assert set(reasons[cases["x"] < -1]) == {text}
        assert reasons[cases["x"] > 1].isna().all()


def test_no_reason_is_guessed_where_neither_outcome_is_the_positive_one(run, cases):
    cases.assign(repaid=2 - cases["repaid"]).to_csv("cases.csv", index=False)
    run(f"{FIT} --model learner --tolerance 0.3")
    assert "no --positive" in run("decide rule.json cases.csv --out out.csv").stderr
    assert "reason_1" not in pd.read_csv("out.csv")


def test_a_label_or_a_gap_that_fitting_never_saw_is_refused(run, cases):
    run(f"{FIT} --model learner --tolerance 0.3")
    for town, message in (("Oslo", "'town' holds 'Oslo'"), (None, "'town' is missing")):
        cases.assign(town=town).to_csv("new.csv", index=False)
        assert_refused(run, "decide rule.json new.csv --out out.csv", message)


def test_three_outcomes_are_decided_with_no_score(run, cases):
    cases.assign(repaid=cases["repaid"] + (cases["x"] > 1)).to_csv("cases.csv", index=False)
    run(f"{FIT} --model learner --tolerance 0.3")
    assert run("decide rule.json cases.csv --out out.csv").exit_code == 0
    assert list(pd.read_csv("out.csv"))[2:] == [f"probability_{action}" for action in range(3)]


@pytest.mark.slow
def test_thirty_features_give_a_small_useful_rule(run):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(2000, 30)).round(3)).add_prefix("x")
    table["repaid"] = (table["x0"] + table["x1"] > 0).astype(int)
    table["group"] = rng.choice(["a", "b"], 2000)
    table[:1500].to_csv("cases.csv", index=False)
    table[1500:].to_csv("new.csv", index=False)

    result = run(f"{ROLES} --report report.html")
    assert "1,500 cells for 1,500 cases" in result.stderr
    assert "default one: --tolerance 0.05" in result.stderr
    assert "at most 0.05" in Path("report.html").read_text(encoding="utf-8")
    assert Path("rule.json").stat().st_size < 100_000
    run("decide rule.json new.csv --out out.csv")
    assert (pd.read_csv("out.csv")["decision"] == table["repaid"][1500:].to_numpy()).mean() > 0.75
    assert_refused(run, f"{ROLES} --fairness-weight 0.5", "or drop --fairness-weight")


def test_a_table_of_many_cells_is_made_on_request(run, cases):
    line = f"{ROLES} --features amount,x --fairness-weight 0"
    assert_refused(run, f"{line} --bins 80", "insist with --model table")
    for options, cells in (("--bins 80 --model table", 800), ("--bins 25", 333)):
        assert "often have to guess" in run(f"{line} {options}").stderr
        assert len(sf.load("rule.json").table) > cells


@pytest.mark.parametrize("options", ["", "--group-aware"])
def test_a_learner_in_place_of_a_table_has_the_tables_json(run, cases, options):
    rng = np.random.default_rng(0)
    cases[["u", "v", "w"]] = rng.normal(size=(1000, 3))
    cases.loc[:9, "group"] = "c"
    cases.to_csv("cases.csv", index=False)
    line = f"{ROLES} --counts n --leave-out c --tolerance 0.2 --json {options}"
    table = summary(run(f"{line} --features x"))
    found = summary(run(f"{line} --features amount,u,v,w,x"))
    assert (table["model"], found["model"]) == ("table", "learner")
    assert table["format"] == found["format"] == "subjfair.fit"
    assert table.keys() - {"credibility", "seed"} == found.keys()
    assert (found["bins"], found["fair"], found["unconstrained"]) == ({}, None, None)


def test_that_json_needs_no_positive_outcome(run, cases):
    outcomes = cases["repaid"].map({0: "p", 1: "q"})
    cases.assign(repaid=outcomes, u=cases.index % 97).to_csv("cases.csv", index=False)
    line = f"{FIT},u,n --min-ratio 0.7 --selected q --json"
    found = summary(run(line))
    assert (found["model"], found["format"]) == ("learner", "subjfair.fit")
    assert found["certificate"]["gaps"]["impact_ratio"]["mean"] > 0.7


def test_columns_with_another_role_are_no_features(run, cases):
    result = run(f"{ROLES} --weights n --clusters person --stakes amount --json")
    assert summary(result)["features"] == FEATURES
    assert "'amount' is one of its features" in result.stderr


def test_what_may_be_an_id_is_pointed_out(run, cases):
    cases.assign(account=np.arange(1000) * 7919).to_csv("cases.csv", index=False)
    notes = run(ROLES).stderr
    assert "'person' has 500 different values in 1,000 rows. If it is an id" in notes
    assert "'account' has 1,000 different values" in notes


def test_codes_are_labels_to_the_learner_on_request(run, cases):
    cases.assign(code=cases["n"].where(cases["x"] > 0)).to_csv("cases.csv", index=False)
    line = f"{ROLES} --model learner --features code,x"
    assert_refused(run, line, "some are missing in 'code'")
    assert run(f"{line} --categorical code").exit_code == 0
    assert sf.load("rule.json").levels == {"code": (1, 2, "(missing)"), "x": None}
    assert run("decide rule.json cases.csv --out out.csv").exit_code == 0


def test_text_outcomes_may_be_missing(run, cases):
    known = cases["repaid"].map({0: "bad", 1: "good"}).where(cases.index % 4 > 0)
    cases.assign(repaid=known).to_csv("cases.csv", index=False)
    line = f"{FIT} --missing-outcomes at_random --min-ratio 0.7 --positive Good --no-randomized"
    assert run(line).exit_code == 0
    run("decide rule.json cases.csv --out out.csv")
    written = pd.read_csv("out.csv")
    assert ((written["decision"] == "good") == (written["score"] >= written["cutoff"])).all()
    assert ((written["decision"] == "good") == cases["repaid"]).mean() > 0.65


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{FIT} --model forest", "--model must be one of 'table', 'learner'"),
        (f"{FIT} --model learner --bins 5", "--bins does not apply to --model learner"),
        (f"{FIT} --model table --no-randomized", "--no-randomized does not apply"),
        (f"{FIT} --stakes amount --fairness-weight 0.5", "the learner, which --stakes needs"),
        (f"{FIT} --no-exact", "--no-exact is about cut-offs"),
        (f"{FIT} --stakes n", "'n' must be among the --features"),
        (f"{FIT},town --stakes town", "must hold numbers"),
        (f"{FIT} --model learner --sensitive group", "the same column twice"),
        (f"{FIT} --stakes x", "negative"),
    ],
)
def test_bad_options_get_one_line(run, cases, line, message):
    assert_refused(run, line, message)
