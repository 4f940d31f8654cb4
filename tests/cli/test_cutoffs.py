"""`fit --score`, the options that state promises, and `decide` with cut-offs."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import subjfair as sf
from tests.cli.results import assert_refused, summary
from tests.documents import assert_keys_of_sample

SCORE = "fit cases.csv --score score --sensitive group --out rule.json"
FIT = f"{SCORE} --outcome repaid"
RISK = FIT.replace("--score score", "--score risk")
TABLE = "fit cases.csv --features score --outcome repaid --sensitive group --out rule.json"

pytestmark = pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")


@pytest.fixture
def cases(run):
    rng = np.random.default_rng(0)
    group = np.tile(["a", "b"], 1500)
    score = rng.normal(np.where(group == "a", 660, 630), 50)
    repaid = (rng.logistic(score, 25) > 650).astype(int)
    table = pd.DataFrame({"id": range(3000), "score": score, "group": group, "repaid": repaid})
    table = table.assign(risk=-score, n=rng.integers(1, 4, 3000), person=table["id"] // 2)
    table.to_csv("cases.csv", index=False)
    return table


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        ("", {}),
        ("--group-aware --no-exact --seed 3", {"group_aware": True, "exact": False, "rng": 3}),
        ("--weights n --credibility 0.8", {"sample_weight": "n", "credibility": 0.8}),
        ("--clusters person --group-aware", {"clusters": "person", "group_aware": True}),
        ("--false-negative-cost 3", {"utility": [[0, -1], [-3, 0]]}),
        ("--lower-is-better", {"scores": "risk", "lower_is_better": True}),
        ("--selected no", {"scores": "risk", "selected": 0}),
    ],
)
def test_each_option_is_the_librarys_keyword(run, cases, options, keywords):
    found = summary(run(f"{RISK if 'scores' in keywords else FIT} {options} --json"))
    shared = {"scores": "score", "y_true": "repaid", "sensitive_features": "group", "data": cases}
    expected = sf.cutoff_rule(**shared | keywords)
    assert [float(each["cutoff"]) for each in found["cutoffs"]] == expected.cutoffs.tolist()
    saved = sf.load("rule.json").certificate
    assert saved.gaps.equals(expected.certificate.gaps)
    assert saved.promises == (sf.Ratio("demographic_parity", 0.8),)


@pytest.mark.slow
@pytest.mark.parametrize("fit", [f"{FIT} --group-aware --no-exact", TABLE])
@pytest.mark.parametrize(
    ("options", "promises"),
    [
        ("--min-ratio 0.7", [sf.Ratio(at_least=0.7)]),
        ("--ratio-criterion equal_opportunity", [sf.Ratio("equal_opportunity")]),
        ("--min-share 0.1 --max-share 0.3", [sf.Share(0.1, 0.3)]),
        (
            "--max-share 0.6 --min-ratio 0.6 --criterion equal_opportunity --tolerance 0.3",
            [sf.Gap("equal_opportunity", 0.3), sf.Ratio(at_least=0.6), sf.Share(at_most=0.6)],
        ),
    ],
)
def test_options_state_the_promises(run, cases, fit, options, promises):
    result = run(f"{fit} {options}")
    assert list(sf.load("rule.json").certificate.promises) == promises
    assert ("Only the share selected" in result.stderr) == options.startswith("--min-share")


def test_a_budget_needs_no_outcomes(run, cases):
    assert run(f"{SCORE} --max-share 0.3").exit_code == 0
    run("decide rule.json cases.csv --out out.csv")
    selected = pd.read_csv("out.csv")["decision"] == 1
    assert 0.2 < selected.mean() < 0.33
    assert cases["score"][selected].min() > cases["score"][~selected].max()


def test_missing_outcomes_are_used_only_on_request(run, cases):
    cases.assign(repaid=cases["repaid"].where(cases["id"] % 3 > 0)).to_csv("cases.csv")
    assert_refused(run, FIT, "Give --missing-outcomes at_random.")
    assert_refused(run, TABLE, "give --missing-outcomes at_random, which uses the learner.")
    assert summary(run(f"{FIT} --missing-outcomes at_random --json"))["cases"] == 3000


@pytest.mark.slow
def test_a_refusal_gives_the_option_that_would_do(run, cases):
    line = f"{FIT} --min-ratio 0.8 --max-share 0.4"
    assert_refused(run, line, "No rule can be certified")
    nearest = re.search(r"could be certified is (--\S+ [\d.]+)\. ", run(line).stderr)[1]
    assert run(re.sub(rf"{nearest.split()[0]} \S+", nearest, line)).exit_code == 0


def test_an_aware_table_reads_the_group(run, cases):
    assert "often unlawful" in run(f"{TABLE} --group-aware --min-ratio 0.8").stderr
    assert sf.load("rule.json").table.index.names == ["score", "group"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{FIT} --features risk", "--features does not apply to cut-offs"),
        (f"{FIT} --bins 5", "--bins does not apply"),
        (f"{FIT} --stakes n", "--stakes does not apply"),
        (f"{FIT} --randomized", "--randomized does not apply"),
        (f"{FIT} --model table", "--model does not apply"),
        (f"{TABLE} --lower-is-better", "It is for --score."),
        (f"{TABLE} --monotone", "--monotone shape a promise"),
        (f"{TABLE} --fairness-weight 0.5 --max-share 0.5", "or --max-share, not both"),
        (TABLE.replace("--outcome repaid", ""), "needs --outcome"),
        (f"{SCORE} --missing-outcomes at_random", "--missing-outcomes needs --outcome"),
        (f"{FIT} --min-ratio 0.8 --criterion equal_opportunity", "--ratio-criterion"),
        (f"{FIT} --min-ratio 80", "--min-ratio must be between 0 and 1"),
        (f"{FIT} --ratio-criterion x", "--ratio-criterion must be one of"),
        (f"{FIT} --min-share 0.6 --max-share 0.4", "No share is at least 0.6"),
        (f"{FIT} --missing-outcomes yes", "--missing-outcomes must be one of"),
        (RISK, "Give --lower-is-better,"),
        (f"{FIT} --leave-out c", "--leave-out names 'c'"),
        (f"{FIT} --selected 7", "--selected: There is no label '7'."),
        (FIT.replace("--score score", "--score repaid"), "is the outcome"),
        (f"{FIT} --weights score", "is the score"),
        (f"{FIT} --clusters person --exact", "Give --no-exact."),
        (SCORE, "a budget, as by --max-share 0.3."),
        (f"{SCORE} --tolerance 0.1", "as by --min-ratio 0.8."),
    ],
)
def test_bad_options_get_one_line(run, cases, line, message):
    assert_refused(run, line, message)


def test_the_result_is_printed_reported_and_given_as_json(run, cases):
    printed = " ".join(run(f"{FIT} --group-aware --report report.html").stdout.split())
    for text in (printed, Path("report.html").read_text(encoding="utf-8")):
        assert f"{sf.load('rule.json').cutoffs['b']:.6g} or above" in text
        assert "is at least 0.8" in text
    found = json.loads(run(f"{FIT} --group-aware --json").stdout)
    assert_keys_of_sample(found, "fit-scores-v1.json")


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_a_score_at_the_cut_off_is_selected_and_one_just_under_is_not(run, cases, suffix):
    cases.assign(score=cases["score"].round(3)).to_csv("cases.csv")
    run(f"{FIT} --group-aware")
    a, b = sf.load("rule.json").cutoffs
    new = pd.DataFrame({"score": [a, a - 0.001, b, b - 0.001], "Group": ["a", "A", "b", "b"]})
    if suffix == "parquet":
        new.astype({"score": "float32"}).to_parquet("new.parquet")
    else:
        (new.to_csv if suffix == "csv" else new.to_excel)(f"new.{suffix}", index=False)
    result = run(f"decide rule.json new.{suffix} --out out.csv")
    written = pd.read_csv("out.csv")
    assert written["decision"].tolist() == [1, 0, 1, 0]
    assert written["cutoff"].tolist() == pytest.approx([a, a, b, b])
    assert written["margin"].tolist() == pytest.approx([0, -0.001, 0, -0.001], abs=1e-4)
    assert "luck" not in result.stderr


def test_every_digit_of_a_score_counts(run, cases):
    run(f"{FIT} --min-ratio 0.3")
    cutoff = sf.load("rule.json").cutoffs["a"]
    pd.DataFrame({"score": [cutoff, np.nextafter(cutoff, 0)]}).to_csv("new.csv", index=False)
    result = run("decide rule.json new.csv --seed 1 --out out.csv")
    assert pd.read_csv("out.csv")["decision"].tolist() == [1, 0]
    assert "--seed changes nothing" in result.stderr


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"score": [700]}, "no column 'group'"),
        ({"score": [700], "group": ["c"]}, "holds 'c'"),
        ({"score": [700, None], "group": ["a", "b"]}, "'score' is missing"),
    ],
)
def test_cut_offs_do_not_guess(run, cases, new, message):
    run(f"{FIT} --group-aware")
    pd.DataFrame(new).assign(other=1).to_csv("new.csv", index=False)
    assert_refused(run, "decide rule.json new.csv --out out.csv", message)


def test_a_rule_from_python_is_applied_if_its_columns_have_names(run, cases):
    rule = sf.cutoff_rule("score", "repaid", sensitive_features="group", data=cases)
    rule.save("rule.json")
    run("decide rule.json cases.csv --out out.csv")
    assert pd.read_csv("out.csv")["decision"].tolist() == rule.decide(cases).tolist()
    scores = cases["score"].to_numpy()
    sf.cutoff_rule(scores, cases["repaid"], sensitive_features=cases["group"]).save("rule.json")
    assert_refused(run, "decide rule.json cases.csv --out out.csv", "not on arrays")


def test_the_help_is_in_sections(run):
    sections = run("fit --help").stdout.split("\n\n")
    promises = next(section for section in sections if section.startswith("Promises"))
    assert ("--min-ratio" in promises, "--encoding" in promises) == (True, False)
