from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import subjfair as sf
from tests.cli.results import assert_refused, summary
from tests.documents import assert_keys_of_sample

ROLES = "--outcome repaid --sensitive group"
FIT = f"fit cases.csv {ROLES} --features income,history,years --out rule.json"


@pytest.fixture
def cases(run):
    table = sf.datasets.make_lending(600, rng=0).drop(columns="district")
    table["years"] = np.random.default_rng(0).integers(20, size=600)
    table["id"] = [f"{i:05}" for i in range(600)]
    table.to_csv("cases.csv", index=False)
    return table


def test_the_main_job_on_compas(run, data_folder, compas):
    path = data_folder / "compas.csv"
    result = run(
        f"fit '{path}' --outcome two_year_recid --sensitive race --sensitive sex "
        "--features age_cat,priors_count,c_charge_degree --out rule.json --json"
    )
    found = summary(result)
    plain, fair = (found[name]["large_group_gaps"] for name in ("unconstrained", "fair"))
    assert fair["equalized_odds"]["upper"] < plain["equalized_odds"]["mean"]
    assert "Asian / Female" in found["small_groups"]

    assert run(f"decide rule.json '{path}' --out decisions.csv").exit_code == 0
    decisions = pd.read_csv("decisions.csv")
    accuracy = (decisions["decision"] == compas["two_year_recid"]).mean()
    assert accuracy == pytest.approx(found["fair"]["utility"]["mean"], abs=4 * 0.5 / np.sqrt(7214))


def test_the_command_is_the_library_call(run, cases):
    result = run(f"{FIT} --bins 3 --fairness-weight 0.8")
    belief = sf.DirichletNetwork().fit(
        ["income", "history", "years"], "repaid", "group", cases, bins=3
    )
    expected = sf.credible_rule(belief, fairness_weight=0.8)
    assert sf.load("rule.json").table.equals(expected.table)
    assert f"{sf.evaluate(expected, belief).utility:.1%}" in result.stdout
    for words in ("Unconstrained", "This rule", "minority", "false positive rate", "95% interval"):
        assert words in " ".join(result.stdout.split())


def test_decisions_follow_the_person_and_keep_their_ids(run, cases):
    run(FIT)
    cases[::-3].to_csv("some.csv", index=False)
    for name in ("cases", "some"):
        assert run(f"decide rule.json {name}.csv --id id --out {name}-out.csv").exit_code == 0
    everyone, some = (
        pd.read_csv(f"{name}-out.csv", dtype={"id": str}).set_index("id")
        for name in ("cases", "some")
    )
    assert everyone.index.tolist() == cases["id"].tolist()
    assert some.equals(everyone.loc[some.index])
    expected = sf.load("rule.json").probabilities(cases)[1]
    np.testing.assert_allclose(everyone["probability_1"], expected)
    assert "Give --id" in run("decide rule.json cases.csv --out out.csv").stderr


def test_an_unseen_combination_is_marked_and_counted(run, cases):
    rare = (cases["income"] == "high") & (cases["history"] == "late")
    cases[~rare].to_csv("past.csv", index=False)
    run(f"fit past.csv {ROLES} --features income,history --out rule.json")
    result = run("decide rule.json cases.csv --id id --out out.csv")
    assert f"{rare.sum()} of 600 rows combine feature values" in result.stderr
    assert pd.read_csv("out.csv")["fallback"].tolist() == rare.astype(int).tolist()


def test_a_parametric_rule_decides_as_in_the_library(run):
    path = Path(__file__).parents[1] / "samples" / "parametric-rule-v1.json"
    rule = sf.load(path)
    people = pd.DataFrame({"id": range(30), "income": range(25, 55), "town": ["007", "Å"] * 15})
    people.to_csv("new.csv", index=False)
    assert run(f"decide '{path}' new.csv --id id --out out.csv").exit_code == 0
    written = pd.read_csv("out.csv")
    assert written["decision"].tolist() == rule.decide(people, "id").tolist()
    np.testing.assert_allclose(written.filter(like="probability"), rule.probabilities(people))


def test_advice_names_the_flag_and_not_the_librarys_argument(run, cases):
    cases.assign(repaid=cases["repaid"].map({0: "bad", 1: "good"})).to_csv("cases.csv")
    assert "Give --positive." in run(f"{FIT} --criterion equal_opportunity").stderr


def test_json_still_has_every_key_of_version_1(run, cases):
    assert_keys_of_sample(summary(run(f"{FIT} --tolerance 0.2 --json")), "fit-v1.json")


def test_a_file_as_people_save_it_gives_the_clean_result(run, cases):
    clean = summary(run(f"{FIT} --json"))
    messy = cases.assign(repaid=cases["repaid"].map({0: "No", 1: "YES"}))
    messy.loc[::7, "group"] = " " + messy["group"][::7].str.title() + " "
    text = messy.rename(columns=str.upper).to_csv(sep=";", index=False, lineterminator="\r\n")
    Path("cases.csv").write_text(f"Loans, 2019\r\n\r\n{text}\r\n", encoding="utf-8-sig", newline="")
    result = run(f"{FIT} --json")
    assert summary(result) == clean
    assert "'Majority'" in result.stderr

    cases.assign(income=cases["income"].str.upper()).to_excel("new.xlsx", index=False)
    run("decide rule.json new.xlsx --id id --out out.parquet")
    expected = sf.load("rule.json").decide(cases, "id")
    assert pd.read_parquet("out.parquet")["decision"].tolist() == expected.tolist()


def test_costs_move_the_threshold(run):
    counts = {("a", "good"): 800, ("a", "bad"): 200, ("b", "good"): 900, ("b", "bad"): 100}
    rows = [(*key, group, n) for key, n in counts.items() for group in "fm"]
    pd.DataFrame(rows, columns=["band", "loan", "sex", "n"]).to_csv("totals.csv", index=False)
    fit = "fit totals.csv --outcome loan --sensitive sex --counts n --out rule.json"
    assert "need --positive" in run(f"{fit} --false-positive-cost 5").stderr
    assert run(f"{fit} --false-positive-cost 5 --positive Good --fairness-weight 0").exit_code == 0
    assert sf.load("rule.json").table["good"].to_dict() == {"a": 0, "b": 1}


def test_the_currency_of_costs_changes_nothing(run, cases):
    tables = []
    for unit in (1, 1000):
        run(f"{FIT} --false-positive-cost {2 * unit} --false-negative-cost {unit}")
        tables.append(sf.load("rule.json").table)
    np.testing.assert_allclose(*tables, atol=1e-6)


def test_codes_are_not_binned_on_request(run, cases):
    assert (
        summary(run(f"fit cases.csv {ROLES} --features years --categorical years --out r --json"))[
            "bins"
        ]
        == {}
    )
    assert len(sf.load("r").table) == 20


def test_codes_may_mix_numbers_and_letters(run, cases):
    cases["code"] = [f"{250 + year}.1" if year else "V45" for year in cases["years"]]
    cases.to_csv("cases.csv", index=False)
    fit = f"fit cases.csv {ROLES} --features code --out rule.json"
    assert "'V45' in column 'code'" in run(fit).stderr
    assert run(f"{fit} --categorical code").exit_code == 0
    assert set(sf.load("rule.json").table.index) == set(cases["code"])
    cases[cases["years"] > 0].head(1).to_csv("new.csv", index=False)
    assert "Wrote 1 decision to" in run("decide rule.json new.csv --id id --out out.csv").stdout


def test_labels_stay_text_in_the_terminal(run, cases):
    cases["group"] = cases["group"].map({"majority": "[bold]a[/x]", "minority": "b\x1b[2J"})
    cases.to_csv("cases.csv", index=False)
    output = run(FIT).stdout
    assert "[bold]a[/x]" in output
    assert "\x1b" not in output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "message"),
    [
        (FIT.replace("cases.csv", "nowhere.csv"), "no such file"),
        (FIT.replace("repaid", "repayed"), "Did you mean 'repaid'"),
        (FIT.replace("income", "Repaid"), "is the outcome"),
        (FIT.replace("income", "id"), "'id' has 600 different values"),
        (FIT.replace("group", "id"), "'id' has 600 different values"),
        (f"fit cases.csv {ROLES} --out rule.json", "'id' has 600 different values"),
        (FIT.replace("rule.json", "nowhere/rule.json"), "does not exist"),
        (FIT.replace("rule.json", "cases.csv"), "would replace"),
        (FIT.replace("rule.json", "."), "a folder"),
        (f"{FIT} --fairness-weight 2", "between 0 and 1"),
        (f"{FIT} --fairness-weight 0.5 --tolerance 0.1", "not both"),
        (f"{FIT} --leave-out minority", "need --tolerance"),
        (f"{FIT} --tolerance 5", "between 0 and 1"),
        (f"{FIT} --criterion parity", "criterion must be one of"),
        (f"{FIT} --report nowhere/report.html", "does not exist"),
        (f"{FIT} --bins 1", "at least 2"),
        (f"{FIT} --positive maybe", "no label 'maybe'"),
        (f"{FIT} --false-negative-cost -1", "positive numbers"),
    ],
)
def test_bad_options_to_fit_get_one_line(run, cases, line, message):
    assert_refused(run, line, message)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"repaid": [None, 1, 0] * 200}, "'repaid' is missing in 200 of 600 rows"),
        ({"repaid": 1}, "same outcome"),
        ({"repaid": range(600)}, "'repaid' has 600 different numbers"),
        ({"group": "a"}, "same group"),
        ({"years": range(1000, 1600)}, "'years' numbers the rows"),
    ],
)
def test_bad_cases_get_one_line(run, cases, change, message):
    cases.assign(**change).to_csv("cases.csv", index=False)
    assert_refused(run, FIT, message)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "line", "message"),
    [
        ({"income": "vast"}, "rule.json cases.csv", "'income' holds 'vast' in 600 rows"),
        ({"years": [None, 3] * 300}, "rule.json cases.csv", "'years' is missing in 300 rows"),
        ({"years": "many"}, "rule.json cases.csv", "must hold numbers"),
        ({"id": [None, "a"] * 300}, "rule.json cases.csv --id id", "'id' is missing in 300 rows"),
        ({}, "rule.json cases.csv --id income", "not an id"),
        ({}, "cases.csv rule.json", "subjfair did not save it"),
        ({}, "absent.json cases.csv", "absent.json"),
    ],
)
def test_bad_input_to_decide_gets_one_line(run, cases, change, line, message):
    run(FIT)
    cases.assign(**change).to_csv("cases.csv", index=False)
    assert_refused(run, f"decide {line} --out out.csv", message)


@pytest.mark.slow
def test_a_promise_is_made_saved_and_reported(run):
    table = sf.datasets.make_lending(4000, rng=0)
    table.loc[:9, "group"], table.loc[10:19, "group"], table.loc[20:22, "group"] = "p", "q", "r"
    table.loc[:22, "repaid"] = [1] * 21 + [0] * 2  # The rates of p and q rest on ten cases each.
    table.to_csv("cases.csv", index=False)
    fit = f"fit cases.csv {ROLES} --out rule.json --criterion equal_opportunity --tolerance 0.1"
    assert "limiting group is 'r'" in run(fit).stderr

    shaped = "--pool P --pool q --pool minority --leave-out r --credibility 0.9"
    found = summary(run(f"{fit} {shaped} --json --report report.html"))
    certificate = sf.load("rule.json").certificate
    assert (certificate.criterion, certificate.credibility) == ("equal_opportunity", 0.9)
    assert (found["certificate"]["left_out"], certificate.near_constant) == (["r"], False)
    assert found["certificate"]["gaps"]["equal_opportunity"]["bound"] == certificate.bound <= 0.1
    assert "Nothing is promised to" in Path("report.html").read_text(encoding="utf-8")
