"""A report says nothing of a small group's people: change them, and it stays the same."""

import re
from dataclasses import replace
from importlib import import_module
from itertools import product
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import subjfair as sf
from subjfair.cli import app
from subjfair.presenting.hiding import Sum, with_complements
from subjfair.tables.assumptions import Assumptions, refuted
from tests.report.test_report import Report

pytestmark = pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")

SMALL = "St. Kilda 1.5"
PARITY = [sf.Gap("demographic_parity"), sf.Ratio()]


def cases(value, n_small=1):
    """Two large groups that are far apart, and a small one whose every number is `value`."""
    rng = np.random.default_rng(0)
    group = np.repeat(["north", "south"], 200)
    score = rng.uniform(size=400) * np.where(group == "north", 0.6, 1)
    large = {"group": group, "score": score, "outcome": rng.uniform(size=400) < score}
    small = {"group": SMALL, "score": 0.3 + 0.4 * value, "outcome": bool(value)}
    table = pd.concat([pd.DataFrame(large), pd.DataFrame([small] * n_small)], ignore_index=True)
    return table.assign(
        old=(table["score"] > 0.55).astype(int),
        new=(table["score"] > 0.2).astype(int),
        office=np.arange(len(table)) % 2,
    )


def audit(table, outcome="outcome", **options):
    return sf.audit(outcome, "old", sensitive_features="group", data=table, rng=0, **options)


def monitor(table):
    return sf.Monitor(sf.Ratio()).update(None, "old", sensitive_features="group", data=table)


def shown(report):
    """Return the text, and the plots to a hundredth of a point."""
    pictures = [ElementTree.tostring(image).decode() for image in report.images]
    numbers = [re.findall(r"\d+\.\d+", picture) for picture in pictures]
    return report.texts, [np.array(each, dtype=float).round(2).tolist() for each in numbers]


def row_of(report, *opening):
    return next(row for row in report.rows if tuple(row[: len(opening)]) == opening)


RESULTS = {
    "audit": lambda table: audit(table, promises=[sf.Gap("equal_opportunity", 0.4), sf.Ratio()]),
    "small reference": lambda table: audit(table, None, reference=SMALL),
    "left out": lambda table: audit(table, None, leave_out=SMALL, reference="north"),
    "strata": lambda table: audit(table, None, strata="office", leave_out=SMALL),
    "amounts": lambda table: sf.audit_amounts(
        None, "score", sensitive_features="group", data=table, reference=SMALL
    ),
    "amounts in strata": lambda table: sf.audit_amounts(
        None, "score", sensitive_features="group", data=table, strata=np.zeros(len(table))
    ),
}


def limit_plots(monkeypatch, most):
    """Spare the time that plots take."""
    for module in ("presenting.common", "auditing.decisions.rate_blocks", "auditing.scores.result"):
        monkeypatch.setattr(import_module(f"subjfair.{module}"), "MOST_PLOTS", most)


@pytest.fixture
def no_plots(monkeypatch):
    limit_plots(monkeypatch, 0)


@pytest.fixture
def one_plot(monkeypatch):
    limit_plots(monkeypatch, 1)


@pytest.mark.slow
@pytest.mark.parametrize("kind", RESULTS)
def test_the_page_is_the_same_whatever_became_of_a_group_of_one(kind, tmp_path, one_plot):
    first, second = (Report(RESULTS[kind](cases(value)), tmp_path) for value in (0, 1))
    assert shown(first) == shown(second)
    assert [SMALL, "1"] in first.rows
    assert "hidden" not in row_of(first, "north", "200")[:4]


def test_asking_shows_everything(tmp_path, no_plots):
    result = audit(cases(1), None)
    assert row_of(Report(result, tmp_path, hide_under=0), SMALL)[:4] == [SMALL, "1", "1", "100.0%"]
    with pytest.raises(sf.InputError, match="hide_under"):
        sf.write_report(result, tmp_path / "other.html", hide_under=-1)


@pytest.mark.parametrize(("n_small", "hides"), [(4, True), (5, False)])
def test_five_people_are_enough(n_small, hides, tmp_path, no_plots):
    table = cases(1, n_small).assign(n=1)
    assert ("hidden" in Report(audit(table, None, counts="n"), tmp_path).texts) == hides


def test_the_verdict_and_its_proof_stay(tmp_path, no_plots):
    result = audit(cases(1), None)
    gap = row_of(Report(result, tmp_path), "Demographic parity")
    lower = 100 * result.gaps.loc["demographic_parity", "lower"]
    assert gap[1:] == ["hidden", f"{lower:.1f}", "hidden", "exceeds"]


@pytest.mark.parametrize("call", [sf.audit, sf.audit_amounts])
def test_one_person_is_one_whatever_their_weight_or_rows(call, tmp_path, no_plots):
    table = cases(1).assign(weight=np.linspace(50, 150, 401), person=np.arange(401))
    weighted = call(None, "old", sensitive_features="group", data=table, sample_weight="weight")
    panel = call(
        None, "old", sensitive_features="group", data=pd.concat([table] * 6), clusters="person"
    )
    for result in (weighted, panel):
        assert [SMALL, "1"] in Report(result, tmp_path).rows


def test_a_crossed_group_cannot_be_found_by_subtraction(tmp_path, no_plots):
    races, sexes = ["Asian", "Black", "Other", "White"], ["f", "m"]
    cells = [*product(races, sexes)]
    sizes = [2, 30, 60, 70, 20, 25, 80, 90]
    table = pd.DataFrame(np.repeat(cells, sizes, axis=0), columns=["race", "sex"])
    hired = np.random.default_rng(0).integers(2, size=len(table))
    report = Report(sf.audit(None, hired, sensitive_features=table), tmp_path)
    published = {row[0] for row in report.rows if len(row) > 3 and row[3].endswith("%")}
    assert {"f", "m", "Asian", "White / f", "Black / m"} <= published

    # Each published count is a sum of cells. No combination of them may equal the small cell.
    sums = [[name in (*cell, " / ".join(cell)) for cell in cells] for name in published]
    with_small = [*sums, [True] + [False] * 7]
    assert np.linalg.matrix_rank(with_small) > np.linalg.matrix_rank(sums)


def test_two_hidden_rows_that_add_up_to_a_few_people_take_a_third():
    sizes = {"a": 1, "b": 2, "c": 9, "d": 50, "empty": 0}
    assert with_complements("ab", sizes, [Sum(None, [*sizes])], 5) == {"a", "b", "c"}


def test_a_total_that_is_shown_hides_a_second_group(tmp_path, no_plots):
    report = Report(audit(cases(1), None, promises=[sf.Share(at_most=0.5), *PARITY]), tmp_path)
    assert {(SMALL, "1"), ("north", "200")} <= set(map(tuple, report.rows))


@pytest.mark.parametrize("reference", ["north", "south"])
def test_a_small_cell_of_a_stratum_is_hidden_with_another(reference, tmp_path, one_plot):
    table = cases(0, n_small=0)
    table["office"] = np.array(["Leeds", "York", "York", "Hull", "Hull"] * 80)
    table.loc[[0, *range(200, 220)], "office"] = "Skye"
    report = Report(audit(table, None, strata="office", reference=reference), tmp_path)
    other = "south" if reference == "north" else "north"
    rows = {office: row_of(report, office, other) for office in set(table["office"])}
    assert {office for office, row in rows.items() if row[4] == "hidden"} == {"Skye", "Leeds"}
    plotted = " ".join(report.images[-1].itertext())
    assert "York" in plotted
    assert "Skye" not in plotted


def test_scores_hide_a_small_group_and_small_bins(tmp_path, one_plot):
    table = cases(1)
    result = sf.audit_scores("outcome", "score", sensitive_features="group", data=table)
    report = Report(result, tmp_path)
    assert {cell for row in report.rows if row[0] == SMALL for cell in row[1:]} == {"1", "hidden"}
    assert row_of(report, "Impact ratio")[1:4] == ["hidden"] * 3
    assert not any(
        "Kilda" in " ".join(i.itertext()) or "Cut-off" in i.itertext() for i in report.images
    )

    table.loc[400, ["group", "score"]] = "north", 0.99
    result = sf.audit_scores("outcome", "score", sensitive_features="group", data=table)
    bins = [row for row in Report(result, tmp_path).rows if row[0] == "north" and len(row) == 5]
    assert bins[-1][2:] == ["1", "hidden", "hidden"]
    assert sum(row[-1] == "hidden" for row in bins) == 2


def test_a_comparison_hides_its_gaps_and_a_second_groups_switches(tmp_path):
    table = cases(0)
    models = {name: table[name] for name in ("old", "new")}
    report = Report(sf.compare(None, models, sensitive_features=table["group"], rng=0), tmp_path)
    assert row_of(report, "new", "Demographic parity")[2:7] == ["hidden"] * 5
    assert not re.search(r"from \d", report.text)
    switches = [row_of(report, "new", group)[2:4] for group in (SMALL, "north", "south")]
    assert switches[:2] == [["1", "hidden"], ["200", "hidden"]]
    assert switches[2][1].isdigit()


def test_a_monitor_hides_the_figure_of_a_batch_with_a_small_group(tmp_path):
    first, second = (Report(monitor(cases(value)), tmp_path) for value in (0, 1))
    assert shown(first) == shown(second)

    watched = monitor(cases(1))
    watched.update(None, "new", sensitive_features="group", data=cases(0, n_small=9))
    report = Report(watched, tmp_path)
    assert row_of(report, "1")[3] == "hidden"
    assert float(row_of(report, "2")[3]) == pytest.approx(
        watched.history["observed"].iloc[1], abs=1e-3
    )


@pytest.mark.slow
def test_a_rule_hides_a_small_group_of_its_belief_its_certificate_and_further_cases(
    tmp_path, one_plot
):
    table = cases(1)
    belief = sf.DirichletNetwork().fit("old", "outcome", "group", data=table)
    bayes = sf.bayes_rule(belief)
    budget = sf.cutoff_rule(
        "score", "outcome", sensitive_features="group", data=table, promises=[sf.Share(at_most=0.5)]
    )
    budget.save(tmp_path / "rule.json")
    large = sf.DirichletNetwork().fit("old", "outcome", "group", data=table[:400])
    further = sf.evaluate(bayes, table, y_true="outcome", sensitive_features="group", rng=0)
    for rule, options in [
        (bayes, {"belief": belief}),
        (sf.load(tmp_path / "rule.json"), {}),
        (sf.bayes_rule(large), {"belief": large, "evaluation": further}),
    ]:
        report = Report(rule, tmp_path, **options)
        cells = {cell for row in report.rows if row[0] == SMALL for cell in row[1:]}
        assert cells == {"1", "hidden"}
        assert not any("Kilda" in " ".join(image.itertext()) for image in report.images)


def test_a_remark_with_a_small_groups_figure_is_left_out(tmp_path, no_plots):
    notes = [f"It is 37.5% for {SMALL} here. It is 12.5% for north. Ask {SMALL} first."]
    text = Report(audit(cases(1), None), tmp_path, notes=notes).text
    assert "37.5%" not in text
    assert f"It is 12.5% for north. Ask {SMALL} first." in text


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "audit a.csv --decision old",
        "audit-scores a.csv --score score",
        "audit-amounts a.csv --amount score",
        "compare a.csv --decision old --decision new",
        "monitor {}.json a.csv --decision old",
        "fit a.csv --score score --max-share 0.5 --out {}.json",
    ],
)
def test_the_commands_hide_unless_asked(line, tmp_path, monkeypatch, no_plots):
    monkeypatch.chdir(tmp_path)
    cases(1).to_csv("a.csv", index=False)
    for name, option in (("usual", ""), ("all", "--hide-under 0")):
        typed = f"{line.format(name)} --sensitive group --report {name}.html {option}"
        done = CliRunner().invoke(app, typed, catch_exceptions=False)
        assert done.exit_code == 0, done.output
    assert "<td>hidden" in (tmp_path / "usual.html").read_text(encoding="utf-8")
    assert "<td>hidden" not in (tmp_path / "all.html").read_text(encoding="utf-8")


def test_a_report_lists_what_was_refuted_and_what_was_overruled(tmp_path, no_plots):
    result = audit(cases(0, n_small=0))
    found = [refuted("refused_included", "Nobody was refused.")]
    doubted = replace(result, assumptions=Assumptions.given("unseen_rows").plus(found))
    report = Report(doubted, tmp_path)
    assert "(refused_included). Nobody was refused." in report.fact("Refuted by the rows")
    assert "(unseen_rows)" in report.fact("Assumed, as asked")


@pytest.mark.slow
@pytest.mark.parametrize("weight", [1.0, 30.0])
def test_a_rules_small_group_is_hidden_in_each_of_its_parts(weight, tmp_path, no_plots):
    table = cases(1, n_small=4)
    weights = np.where(table["group"] == SMALL, weight, 1)
    given = {"sensitive_features": "group", "data": table, "sample_weight": weights}
    rule = sf.cutoff_rule("score", "outcome", promises=sf.Share(at_most=0.9), **given)
    for result in (rule, rule.certificate, rule.certificate.effects):
        rows = [row for row in Report(result, tmp_path).rows if "hidden" in row]
        assert [SMALL, *["hidden"] * 4] in rows
    # The highest rate is the hidden one, so no ratio may be to it.
    assert row_of(Report(rule.certificate.effects, tmp_path), "south")[3] == "1.000"


def test_a_frontier_hides_its_gaps(tmp_path):
    belief = sf.DirichletNetwork().fit("old", "outcome", "group", data=cases(1, n_small=3))
    rows = Report(sf.frontier(belief, fairness_weights=[0, 0.5], rng=0), tmp_path).rows
    figures = [row for row in rows if row[0] in ("0.0", "0.5")]
    assert len(figures) == 4  # the means, and then the intervals
    assert {cell for row in figures[:2] for cell in row[2:]} == {"hidden"}
    assert {cell for row in figures[2:] for cell in row[4:]} == {"hidden"}
