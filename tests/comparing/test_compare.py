import json

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from typer.testing import CliRunner

import subjfair as sf
from subjfair.cli import app
from subjfair.promises.criteria import CRITERIA
from tests.documents import assert_keys_of_sample

PARITY = sf.Gap("demographic_parity")


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    z, merit = rng.choice(["a", "b", "<i>"], 3000), rng.random(3000)
    scores = {"old_score": merit - 0.3 * (z == "a"), "new_score": merit - 0.15 * (z == "a")}
    table = pd.DataFrame({"z": z, "y": (rng.random(3000) < merit).astype(int), **scores})
    return table.assign(old=(table.old_score >= 0.5) * 1, new=(table.new_score >= 0.45) * 1)


def compare(table, models=("old", "new"), **options):
    options = {"sensitive_features": "z", "promises": PARITY, "rng": 0} | options
    return sf.compare("y", models, data=table, **options)


def test_the_headline_says_whether_it_is_fairer_and_at_what_cost(table):
    said = compare(table).describe()
    assert said.startswith("Model 'new' is fairer than 'old' on demographic parity (gap ")
    assert "It still breaks the limit on demographic parity. Its accuracy changes by " in said
    assert f"{(table.old != table.new).sum()} of 3,000 cases get another decision" in said
    assert "no model was fitted or tuned on them" in said
    reverse = compare(table, ["new", "old"], promises=[PARITY, sf.Ratio()])
    assert [*reverse.changes["verdict"]] == ["less fair"] * 2
    assert compare(table, {"old": "old", "same": "old"}).changes["verdict"].item() == "undecided"


def test_the_figures_are_the_audits_own(table):
    result = compare(table, promises=[kind(c) for kind in (sf.Gap, sf.Ratio) for c in CRITERIA])
    for column, model in [("baseline", "old"), ("observed", "new")]:
        assert [*result.changes[column]] == pytest.approx([*result.audits[model].gaps["observed"]])


def test_costs_and_switches_are_the_plain_counts(table):
    result = compare(table, leave_out="b")
    right = [(table[model] == table.y).mean() for model in ("old", "new")]
    assert [*result.costs.loc["new", "accuracy"][:2]] == pytest.approx(right)
    gained = (table.new > table.old).groupby(table.z).sum()
    assert result.switches.loc["new"]["gained"].to_dict() == gained.to_dict()
    assert "Left out of the comparison: b" in result.describe()
    paid = compare(table, utility=[[0, -5], [0, 1]]).costs.loc["new", "utility"]
    assert paid["observed"] == pytest.approx((table.new * np.where(table.y, 1, -5)).mean())


def test_accuracy_follows_the_meaning_of_the_labels(table):
    defaults = compare(table.assign(y=1 - table.y), positive=0, selected=1)
    pd.testing.assert_frame_equal(defaults.costs, compare(table).costs)


def test_accuracy_is_not_reversed_where_a_low_prediction_selects(table):
    named = table.assign(**{c: table[c].map({0: "low", 1: "high"}) for c in ("y", "old", "new")})
    result = compare(named, positive="high", selected="low")
    assert result.costs.loc["new", "accuracy"]["observed"] == pytest.approx(
        (table.y == table.new).mean()
    )
    assert "'high' for the outcome 'high'" in result.describe()
    with pytest.warns(sf.SubjfairWarning, match="there is no accuracy"):
        assert ("new", "accuracy") not in compare(table, selected=0).costs.index


def test_a_verdict_says_if_many_groups_are_unknown(table):
    result = compare(table.assign(z=table.z.where(table.index % 5 > 0)))
    assert "unknown for 20.0% of the cases" in result.describe().splitlines()[0]


@pytest.mark.parametrize("engine", [lambda t: t, lambda t: pl.from_pandas(t).lazy(), duckdb.df])
def test_scores_are_cut_and_counted_in_any_engine(table, engine):
    models, cutoff = {"old": "old_score", "new": "new_score"}, {"old": 0.5, "new": 0.45}
    found, expected = compare(engine(table), models, cutoff=cutoff), compare(table)
    for name in ("changes", "costs", "switches"):
        pd.testing.assert_frame_equal(getattr(found, name), getattr(expected, name))


def test_copies_of_a_person_count_once_with_clusters(table):
    copies = table.loc[table.index.repeat(3)].reset_index()
    found, expected = compare(copies, clusters="index"), compare(table)
    pd.testing.assert_frame_equal(found.changes, expected.changes)
    pd.testing.assert_frame_equal(found.costs, expected.costs)


def test_a_group_with_no_cases_for_a_rate_leaves_it_undecided(table):
    lacking = table[(table.z != "b") | (table.y == 0)]
    found = compare(lacking, promises=sf.Gap("equal_opportunity")).changes.iloc[0]
    assert [*found[["lower", "upper", "verdict"]]] == [-1, 1, "undecided"]


def test_a_model_that_selects_nobody_has_no_ratio(table):
    result = compare(table.assign(new=0), promises=None, assume="refused_included")
    assert result.changes.loc["new", "impact_ratio"]["verdict"] == "undecided"
    assert result.changes.loc["new", "demographic_parity"]["verdict"] == "fairer"
    assert result.assumptions.overruled == ("refused_included",)


@pytest.mark.slow
@pytest.mark.parametrize("engine", [lambda t: t, lambda t: pl.from_pandas(t).lazy(), duckdb.df])
@pytest.mark.parametrize("form", ["copies", "panel", "survey weights"])
def test_undeclared_repeats_and_weights_are_no_surer_than_the_people(table, engine, form):
    rows, options = table.loc[table.index.repeat(3)].reset_index(drop=True), {}
    if form == "panel":
        rows = rows.assign(customer_id=rows.index // 3, balance=rows.index * 0.37)
    if form == "survey weights":
        rows, options = table.assign(w=100), {"sample_weight": "w"}
    found, expected = compare(engine(rows), **options), compare(table)
    pd.testing.assert_frame_equal(found.changes, expected.changes)
    pd.testing.assert_frame_equal(found.costs, expected.costs)
    assert found.switches["n"].sum() == len(rows)


@pytest.mark.parametrize("engine", [lambda t: t, duckdb.df])
def test_counts_are_real_people(table, engine):
    totals = table[["z", "y", "old", "new"]].value_counts().reset_index()
    found, expected = compare(engine(totals), counts="count"), compare(table)
    for name in ("changes", "costs", "switches"):
        pd.testing.assert_frame_equal(getattr(found, name), getattr(expected, name))
    with pytest.raises(sf.InputError) as refused:
        compare(engine(totals), sample_weight="count")
    assert refused.value.code == "survey_weights"


@pytest.mark.parametrize("models", [["old", "new"], ["new", "old"]])
def test_filled_in_outcomes_withhold_whatever_needs_outcomes(table, models):
    promises = [PARITY, sf.Gap("equal_opportunity")]
    assert "undecided" not in [*compare(table, models, promises=promises).changes["verdict"]]
    result = compare(table.assign(y=table.y * table.old), models, promises=promises)
    assert [*result.changes["verdict"].eq("undecided")] == [False, True]
    assert [*result.costs["change"].isna()] == [True, False]
    assert result.assumptions.refuted == ("outcomes_observed",)


def test_the_approved_alone_get_no_verdict(table):
    approved = table[(table.old == 1) | (table.index % 200 == 0)].assign(new=table.z != "a")
    result = compare(approved.astype({"new": int}))
    assert result.changes["verdict"].item() == "undecided"
    assert result.assumptions.refuted == ("refused_included",)


def test_groups_that_are_blank_for_the_refused_get_no_verdict(table):
    blank = (table.z == "a") & (table.new == 0) & (table.index % 5 < 2)
    result = compare(table.assign(z=table.z.mask(blank)))
    assert result.changes["verdict"].item() == "undecided"
    assert result.assumptions.refuted == ("groups_missing_at_random",)
    assert result.costs.notna().all(axis=None)
    at_random = compare(table.assign(z=table.z.mask(table.index % 10 == 0)))
    assert at_random.changes["verdict"].item() == "fairer"


@pytest.mark.filterwarnings("ignore::subjfair.SubjfairWarning")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": ["old"]}, "two or more models"),
        ({"models": ["old", "old"]}, "each named once"),
        ({"models": "old"}, "must map each model's name"),
        ({"models": ["old", "chance"]}, "cutoff="),
        ({"models": ["old", "words"], "positive": 1}, "Auditing the model 'words'"),
        ({"models": ["words", "capitals"], "selected": "w"}, "Label them alike"),
        ({"cutoff": {"newer": 0.5}}, "cutoff names 'newer'"),
        ({"strata": "z"}, "compare has no valid method with strata="),
        ({"missing_outcomes": "unknown"}, "compare has no valid method with missing_outcomes="),
        ({"promises": sf.Share()}, "must hold a Gap or a Ratio"),
        ({"utility": [[1], [2]]}, "a column for each of 0, 1"),
    ],
)
def test_bad_input_is_refused_by_name(table, options, message):
    table = table.assign(chance=table.new_score.clip(0), words=table.new.map({0: "x", 1: "w"}))
    with pytest.raises(sf.InputError, match=message):
        compare(table.assign(capitals=table.words.str.upper()), **options)


def test_missing_outcomes_get_advice_that_compare_takes(table):
    with pytest.raises(sf.InputError, match=r"1 of 3,000 rows\. Compare the decisions alone"):
        compare(table.assign(y=table.y.where(table.index > 0)))


def test_the_command_equals_the_library(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table.to_csv("cases.csv", index=False)
    command = "compare cases.csv --outcome y --sensitive z --decision old --decision new_score"
    command += " --cutoff new_score=0.45 --utility no,0=0 --utility no,1=-5 --utility yes,0=0"
    assert "once for each outcome" in CliRunner().invoke(app, command.split()).stderr
    command += " --utility yes,1=1"
    assert "Who gets another decision" in CliRunner().invoke(app, command.split()).stdout
    done = CliRunner().invoke(app, [*command.split(), "--json", "--report=report.html"])
    found, expected = (
        json.loads(done.stdout),
        compare(table, promises=None, utility=[[0, -5], [0, 1]]),
    )
    assert_keys_of_sample(found, "comparison-v1.json")
    for name in ("changes", "costs"):
        uppers = [row["upper"] for row in found[name]]
        assert uppers == pytest.approx([*getattr(expected, name)["upper"]])
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;i&gt;" in page
    assert "cases.csv" in page


def test_the_plot_draws_the_bounds(table):
    result = compare(table)
    drawn = sf.plots.plot_comparison(result).collections[0].get_segments()[0][:, 0]
    assert [*drawn] == [*result.changes.iloc[0][["lower", "upper"]]]
