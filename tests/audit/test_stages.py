"""Funnels: each stage among those who reached it, and the whole."""

import json

import duckdb
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import subjfair as sf
from subjfair.cli import app

STAGES = ["screen", "test", "offer"]


@pytest.fixture(scope="module")
def cases():
    """Only the test treats the races apart."""
    rng = np.random.default_rng(0)
    n = 9000
    frame = pd.DataFrame({"race": rng.choice(["a", "b"], n), "sex": rng.choice(["f", "m"], n)})
    is_in = np.ones(n, dtype=bool)
    for stage, rate in zip(
        STAGES, [0.8, np.where(frame["race"] == "a", 0.8, 0.5), 0.7], strict=True
    ):
        passed = rng.random(n) < rate
        frame[stage] = np.where(is_in, passed, np.nan)
        is_in &= passed
    return frame.assign(job=rng.choice(["x", "y"], n), team=np.arange(n) // 3)


def audited(data, **options):
    usual = {"sensitive_features": "race", "promises": sf.Ratio(), "reference": "a", "rng": 0}
    return sf.audit_stages(STAGES, data=data, **usual | options)


@pytest.mark.parametrize(
    "options", [{}, {"strata": "job"}, {"controls": "job"}, {"clusters": "team"}]
)
def test_each_stage_is_the_audit_of_those_who_reached_it(cases, options):
    result = audited(cases, **options)
    subsets = {stage: (cases.dropna(subset=stage), stage) for stage in STAGES}
    subsets["all stages"] = cases.fillna(0), "offer"
    given = {"sensitive_features": "race", "promises": sf.Ratio(), "rng": 0, **options}
    for name, (rows, column) in subsets.items():
        expected = sf.audit(None, column, data=rows, **given).gaps
        pd.testing.assert_frame_equal(result.gaps.loc[name], expected, atol=0.002)
    assert result.gaps["verdict"].tolist() == ["within", "exceeds", "within", "exceeds"]


def test_the_funnel_counts_people(cases):
    funnel = audited(cases).funnel
    for stage in STAGES:
        counts = cases.groupby("race")[stage].agg(["count", "sum"])
        np.testing.assert_array_equal(funnel.loc[stage, ["reached", "passed"]], counts)
    rates = cases.groupby("race")["test"].agg(["count", "mean"])
    shortfall = rates.loc["b", "count"] * (rates.loc["a", "mean"] - rates.loc["b", "mean"])
    assert funnel.loc[("test", "b"), "shortfall"] == pytest.approx(shortfall)


@pytest.mark.parametrize(
    ("saved", "options"),
    [
        (lambda cases: cases.fillna(0), {}),
        (duckdb.from_df, {}),
        (
            lambda cases: cases.assign(
                test=cases["test"].map({1: "pass", 0: "fail"}),
                offer=cases["offer"].map({1: "hired", 0: "no offer"}),
            ),
            {"selected": {"test": "pass", "offer": "hired"}},
        ),
        (
            lambda cases: cases.assign(test=cases["test"].map({1: "pass", 0: "fail"})),
            {"selected": ["pass", 1]},
        ),
    ],
    ids=["zeros for blanks", "engine", "labels by stage", "labels of any stage"],
)
def test_a_funnel_as_people_keep_it_gives_the_same_result(cases, saved, options):
    pd.testing.assert_frame_equal(audited(saved(cases), **options).funnel, audited(cases).funnel)


@pytest.mark.parametrize(
    "selecting",
    [lambda word: ["pass", word], lambda word: {"screen": "pass", "offer": ["pass", word]}],
    ids=["of any stage", "by stage"],
)
def test_a_misspelt_label_is_refused_since_its_people_would_count_as_failed(selecting):
    rows = [("a", "pass", "pass", 400), ("a", "pass", "hired", 400), ("a", "pass", "fail", 200)]
    rows += [("b", "pass", "pass", 400), ("b", "pass", "fail", 600)]
    rows += [("a", "fail", None, 500), ("b", "fail", None, 500)]
    data = pd.DataFrame(rows, columns=["race", "screen", "offer", "n"])
    options = {"sensitive_features": "race", "counts": "n", "promises": sf.Ratio(), "data": data}
    result = sf.audit_stages(["screen", "offer"], selected=selecting("hired"), **options)
    assert result.gaps["observed"].tolist() == pytest.approx([1, 0.5, 0.5])
    with pytest.raises(sf.InputError, match="hierd"):
        sf.audit_stages(["screen", "offer"], selected=selecting("hierd"), **options)


def test_each_class_has_its_own_funnel(cases):
    by_class = {"sensitive_features": ["race", "sex"], "reference": {"race": "a", "sex": "m"}}
    verdicts = audited(cases, **by_class).gaps.loc["test", "verdict"]
    assert verdicts.to_dict() == {
        "impact_ratio by race against a": "exceeds",
        "impact_ratio by sex against m": "within",
    }


def test_refusals_that_were_left_blank_do_not_clear_a_stage(cases):
    unrecorded = (cases["race"] == "b") & (cases["test"] == 0) & (cases.index % 4 > 0)
    data = cases.assign(test=cases["test"].mask(unrecorded))
    result = audited(data)
    assert result.gaps["verdict"].tolist() == ["within", "undecided", "within", "exceeds"]
    assert result.assumptions.refuted == ("withdrawals_at_random",)
    assert result.funnel.loc[("test", "b"), "left"] == unrecorded.sum()
    overruled = audited(data, assume="withdrawals_at_random")
    assert overruled.gaps.loc[("test", "impact_ratio"), "verdict"] == "within"


def test_people_who_leave_at_random_or_skip_a_stage_withhold_nothing(cases):
    data = cases.copy()
    data.loc[data.index % 5 == 0, "offer"] = np.nan
    skipping = (data["screen"] == 1) & (data.index % 7 == 0)
    data.loc[skipping, "screen"] = np.nan
    result = audited(data)
    assert result.assumptions.refuted == ()
    totals = result.funnel.groupby("stage").sum()
    assert totals.loc[STAGES, "reached"].tolist() == data[STAGES].count().tolist()
    n_left = ((data["test"] == 1) & data["offer"].isna()).sum()
    assert totals.loc[STAGES, "left"].tolist() == [0, 0, n_left]


def test_a_group_that_reaches_no_later_stage_leaves_it_undecided(cases):
    out = pd.DataFrame({"race": ["c"] * 50, "screen": 0})
    result = audited(pd.concat([cases, out], ignore_index=True))
    assert result.gaps["verdict"].tolist() == ["exceeds", "exceeds", "undecided", "exceeds"]
    assert result.by_stage["offer"].selection["impact_ratio"].count() == 2


@pytest.mark.parametrize(
    ("stages", "options"),
    [
        (["screen"], {}),
        (["screen", "screen"], {}),
        (["screen", "job"], {}),
        (["screen", "nobody"], {}),
        (["screen", "everyone"], {}),
        (STAGES, {"selected": {"interview": 1}}),
    ],
)
def test_what_is_no_funnel_is_refused(cases, stages, options):
    data = cases.assign(nobody=np.nan, everyone=1)
    with pytest.raises(sf.InputError):
        sf.audit_stages(stages, sensitive_features="race", data=data, **options)


def test_a_group_that_is_small_at_one_stage_is_hidden_at_all(cases):
    few = pd.DataFrame({"race": "c", "screen": [0] * 97 + [1] * 3, "test": [None] * 97 + [1] * 3})
    data = pd.concat([cases, few.assign(offer=few["test"]).astype({"test": float, "offer": float})])
    findings = audited(data.reset_index()).findings(hide_under=5)
    table = next(iter(findings.sections[1].blocks()))
    shown = {row[1] for row in table.rows if set(row[2:]) != {"hidden"}}
    assert len(shown) == 1  # Each stage's total would give one hidden group away.
    assert "c" not in shown


def test_the_command_reads_one_file(cases, tmp_path):
    path = tmp_path / "funnel.csv"
    cases[["race", *STAGES]].to_csv(path, index=False)
    options = "--stages screen,test,offer --sensitive race --reference a --min-ratio 0.8 --json"
    report = tmp_path / "funnel.html"
    found = CliRunner().invoke(
        app, ["audit-stages", str(path), *options.split(), "--report", str(report)]
    )
    printed = pd.DataFrame(json.loads(found.stdout)["gaps"]).set_index(["stage", "criterion"])
    pd.testing.assert_frame_equal(printed, audited(cases).gaps)
    assert "Shortfall" in report.read_text(encoding="utf-8")
