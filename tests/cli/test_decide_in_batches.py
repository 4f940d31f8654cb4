"""`decide` streams its file, and gives what the library gives for the whole table at once."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import subjfair as sf
from subjfair.cli import decide_input
from subjfair.tables.files import streaming, writing
from tests.cli.results import assert_refused
from tests.released import second

pytestmark = pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")

PAST = second.scored(1500, 0)
PAST["sex"] = np.where(PAST["group"] == "south", "f", "m")  # so that fairness takes a lottery
NEW = second.scored(1100, 1).assign(id=lambda table: "p" + table.index.astype(str))
FEATURES = ["income", "home"]
DECIDE = "decide rule.json new.csv"


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(streaming, "_BATCH_ROWS", 700)
    monkeypatch.setattr(decide_input, "_BATCH_ROWS", 400)


@cache
def rule_of(kind):
    if kind == "learner":
        model = sf.FairClassifier(tolerance=0.05, random_state=0)
        return model.fit(PAST[FEATURES], PAST["repaid"], sensitive_features=PAST["sex"]).rule_
    if kind == "cut-offs":
        promises = [sf.Ratio(at_least=0.5)]
        return sf.cutoff_rule(
            "merit", "repaid", sensitive_features="sex", data=PAST, promises=promises
        )
    seen = PAST[(PAST[FEATURES] != PAST[FEATURES].iloc[0]).any(axis=1)][:40]
    return sf.thompson_rule(sf.DirichletNetwork().fit(FEATURES, "repaid", "sex", seen), rng=0)


def given(kind, cases=NEW):
    rule_of(kind).save("rule.json")
    cases.to_csv("new.csv", index=False)
    return rule_of(kind)


@pytest.mark.parametrize(
    ("options", "keywords"),
    [("--id id", {"ids": "id"}), ("--id id --seed 7", {"ids": "id", "rng": 7}), ("", {"rng": 0})],
)
@pytest.mark.parametrize(
    "kind", ["table", "cut-offs", pytest.param("learner", marks=pytest.mark.slow)]
)
def test_batches_decide_as_the_whole_table_does(run, kind, options, keywords):
    rule = given(kind)
    result = run(f"{DECIDE} --out out.csv {options}")
    written = pd.read_csv("out.csv")
    expected = rule.decide(NEW, **keywords)
    assert written["decision"].equals(expected)
    assert f"{expected.sum():,} got 1" in result.stdout
    assert written.iloc[:, 0].tolist() == [*(NEW["id"] if options else NEW.index + 1)]
    np.testing.assert_allclose(written["probability_1"], rule.probabilities(NEW)[1], atol=1e-12)
    if rule.explains:
        explained = rule.explain(NEW)
        numbers = ["score", "cutoff", "margin"]
        np.testing.assert_allclose(written[numbers], explained[numbers], atol=1e-11)
        for reason in explained.filter(like="reason"):
            assert written[reason].dropna().to_dict() == explained[reason].dropna().to_dict()


def test_one_note_gives_the_other_spellings_of_the_whole_file(run):
    given("table", NEW.assign(income=NEW["income"].str.upper()).sort_values("income"))
    notes = run(f"{DECIDE} --id id --out out.parquet").stderr.splitlines()
    (note,) = [note for note in notes if "is read as" in note]
    assert all(income in note for income in ("LOW", "MIDDLE", "HIGH"))


def test_one_note_counts_the_fallbacks_of_the_whole_file(run):
    given("table")
    notes = run(f"{DECIDE} --id id --out out.parquet").stderr.splitlines()
    n_unseen = pd.read_parquet("out.parquet")["fallback"].sum()
    assert len(notes) == 1
    assert f"{n_unseen:,} of 1,100" in notes[0]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
@pytest.mark.parametrize(
    ("options", "column", "value"),
    [("", "home", "boat"), ("--id id", "home", "boat"), ("--id id", "id", None)],
)
def test_a_bad_last_row_leaves_the_old_file(run, suffix, options, column, value):
    given("table", NEW.assign(**{column: [*NEW[column][:-1], value]}))
    writing.write_table(NEW[:2], f"out.{suffix}")
    assert_refused(run, f"{DECIDE} --out out.{suffix} {options}", "701 to 1,100")


@pytest.mark.slow
@pytest.mark.parametrize(("place", "case"), [("in case", 3), ("at the index", 1003)])
def test_a_missing_number_is_refused_with_its_case(run, place, case):
    model = sf.FairClassifier(random_state=0).fit(PAST[["merit"]], PAST["repaid"])
    model.save("rule.json")
    NEW.assign(merit=NEW["merit"].mask(NEW.index == case - 1)).to_csv("new.csv", index=False)
    assert_refused(run, f"{DECIDE} --out out.csv", f"{place} {case}")


def test_an_id_that_comes_again_in_a_later_batch_is_one_person(run):
    cases = NEW.assign(id=[f"p{at % 550}" for at in NEW.index])
    rule = given("table", cases)
    result = run(f"{DECIDE} --id id --out out.csv")
    assert "550 different values in 1,100" in result.stderr
    assert pd.read_csv("out.csv")["decision"].equals(rule.decide(cases, ids="id"))


def test_a_few_ids_are_refused_though_no_batch_shows_that(run):
    given("table", NEW.assign(id=[f"p{at % 20}" for at in NEW.index]))
    assert_refused(run, f"{DECIDE} --id id --out out.csv", "20 different values in 1,100")


@pytest.mark.parametrize(("written", "named"), [("Unknown", "UNKNOWN"), ("-999.0", "-999")])
def test_a_lottery_refuses_an_id_that_is_named_as_missing(run, written, named):
    command = f"{DECIDE} --id id --out out.csv --missing={named}"
    cases = NEW.assign(id=NEW["id"].mask(NEW.index >= 1097, written))
    given("table", cases)
    assert_refused(run, command, "missing in 3 rows")
    given("cut-offs", cases)
    assert run(command).exit_code == 0
    assert pd.read_csv("out.csv")["id"].equals(cases["id"])
    rule = given("table")
    assert run(command).exit_code == 0
    assert pd.read_csv("out.csv")["decision"].equals(rule.decide(NEW, ids="id"))


def test_ids_are_row_numbers_only_if_they_count_to_the_end(run):
    given("table", NEW.assign(line=NEW.index + 1))
    assert_refused(run, f"{DECIDE} --id line --out out.csv", "row numbers")
    given("table", NEW.assign(line=[*NEW.index[:-1], 5000]))
    assert run(f"{DECIDE} --id line --out out.csv").exit_code == 0


def test_a_workbook_that_would_be_too_long_is_refused_before_anyone_is_decided(run, monkeypatch):
    given("table", NEW.assign(home=["boat", *NEW["home"][1:]]))  # Deciding would refuse this row.
    monkeypatch.setattr(writing, "_MOST_ROWS", len(NEW) - 1)
    assert_refused(run, f"{DECIDE} --out out.xlsx", "a sheet holds")
    given("table")
    monkeypatch.setattr(writing, "_MOST_ROWS", len(NEW))
    assert run(f"{DECIDE} --out out.xlsx").exit_code == 0
    assert len(pd.read_excel("out.xlsx")) == len(NEW)


def test_a_batch_with_one_kind_of_decision_does_not_fix_the_type(run):
    past = pd.DataFrame({"kind": ["a", "b"] * 50, "y": [0, 1] * 50, "z": [*"ffmm"] * 25})
    utility = pd.DataFrame({0: [1, 0], "=refer": [0, 1]})
    sf.bayes_rule(sf.DirichletNetwork().fit("kind", "y", "z", past), utility).save("rule.json")
    Path("new.csv").write_text("kind\n" + "a\n" * 800 + "b\n")
    assert run(f"{DECIDE} --out out.parquet").exit_code == 0
    assert pd.read_parquet("out.parquet")["decision"].tolist() == ["0"] * 800 + ["=refer"]
    assert run(f"{DECIDE} --out out.csv").exit_code == 0
    assert pd.read_csv("out.csv")["decision"].tolist() == ["0"] * 800 + ["'=refer"]
