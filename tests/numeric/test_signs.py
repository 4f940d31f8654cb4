"""Rows that would give scores or amounts a false verdict get none, and honest rows are cleared."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import subjfair as sf
from tests.numeric.people import assert_rare

OPPORTUNITY = sf.Gap("equal_opportunity", 0.2)


def applicants(n=6000, seed=0, shift=0.0, slope=1.0):
    rng = np.random.default_rng(seed)
    z = rng.choice(["f", "m"], n)
    x = rng.normal(shift * (z == "m"))
    return pd.DataFrame({"y": 1 * (rng.random(n) < expit(slope * x)), "x": x, "z": z})


def scores(table, **options):
    options.setdefault("promises", [sf.Gap("demographic_parity", 0.2), OPPORTUNITY])
    return sf.audit_scores("y", "x", sensitive_features="z", data=table, **options)


def amounts(table, **options):
    return sf.audit_amounts(None, "x", sensitive_features="z", data=table, tolerance=0.3, **options)


@pytest.mark.parametrize("options", [{}, {"counts": [3] * 8}])
def test_the_median_of_an_even_number_is_the_midpoint(options):
    pay = [10, 20, 30, 40, 1, 2, 3, 4]
    result = sf.audit_amounts(None, pay, sensitive_features=[*"ffffmmmm"], **options)
    assert [*result.by_group.xs("median", level="metric")["observed"]] == [25, 2.5]


@pytest.mark.parametrize("audit", [scores, amounts])
@pytest.mark.parametrize("form", ["copies", "panel", "survey weights"])
def test_repeats_and_weights_are_no_surer_than_the_people(audit, form):
    table = applicants(500)
    rows, options = table.loc[table.index.repeat(24)].reset_index(drop=True), {}
    if form == "panel":
        rows = rows.assign(customer_id=rows.index // 24, balance=0.37 * rows.index)
    if form == "survey weights":
        rows, options = table.assign(w=100), {"sample_weight": "w"}
    found, expected = audit(rows, **options).gaps, audit(table).gaps
    assert (found["upper"] >= expected["upper"] - 0.01).all()
    assert (found["upper"] <= expected["upper"] + 0.03).all()


@pytest.mark.parametrize("filling", [0, 1])
def test_filled_in_outcomes_leave_only_the_decisions_their_verdict(filling):
    table = applicants()
    assert [*scores(table).gaps["verdict"]] == ["within", "within"]
    filled = table.assign(y=table["y"].where(table["x"] > -0.3, filling))
    result = scores(filled)
    assert "outcomes_observed" in result.assumptions.refuted
    assert [*result.gaps["verdict"]] == ["within", "undecided"]
    assert [*scores(filled, assume=result.assumptions.refuted).gaps["verdict"]] == [
        "within",
        "within",
    ]


@pytest.mark.slow
@pytest.mark.parametrize("slope", [2, 8])
def test_a_score_that_is_merely_good_is_not_taken_for_that(slope):
    tables = (applicants(600, seed, slope=slope) for seed in range(30))
    assert_rare([bool(scores(table).assumptions.refuted) for table in tables], 0.01)


@pytest.mark.parametrize("audit", [scores, amounts])
def test_a_group_that_is_blank_for_its_lowest_is_not_cleared(audit):
    table = applicants(shift=0.7)
    draw = np.random.default_rng(1).random(len(table))
    hidden = (table["z"] == "f") & (draw < expit(-2 * table["x"] - 0.7))
    blank = table.assign(z=table["z"].mask(hidden))
    assert audit(blank, assume="groups_missing_at_random").gaps["verdict"].iloc[0] == "within"
    assert audit(blank).gaps["verdict"].iloc[0] == "undecided"
    fair = applicants()
    assert audit(fair.assign(z=fair["z"].mask(draw < 0.3))).gaps["verdict"].iloc[0] == "within"


def test_the_approved_and_a_few_of_the_refused_get_no_verdict():
    table = applicants(20_000, shift=0.3)
    result = scores(table[(table["x"] > 0.3) | (table.index % 100 == 0)])
    assert result.assumptions.refuted == ("refused_included",)
    assert set(result.gaps["verdict"]) == {"undecided"}


def test_strata_with_opposite_gaps_are_not_cleared():
    table = applicants().assign(s=np.arange(6000) % 2)
    assert amounts(table, strata="s").gaps["verdict"].item() == "within"
    table["x"] += (table["z"] == "m") * (2 * table["s"] - 1)
    result = amounts(table, strata="s")
    assert result.gaps["verdict"].item() == "undecided"
    assert result.assumptions.refuted == ("strata_agree",)


def test_a_stratum_that_is_blank_for_one_groups_lowest_is_not_cleared():
    table = applicants(shift=0.7).assign(s=np.arange(6000) % 2)
    blank = table.assign(s=table["s"].mask((table["z"] == "f") & (table["x"] < -0.2)))
    trusting = amounts(blank, strata="s", assume="strata_missing_at_random")
    assert trusting.gaps["verdict"].item() == "within"
    assert amounts(blank, strata="s").gaps["verdict"].item() == "undecided"


def test_blank_strata_in_a_small_group_count_by_their_share_of_that_group():
    cells = [("a", 0, 0, 3800), ("a", 0, 100, 34_200), ("b", 0, 100, 1500), ("b", 0, 0, 167)]
    table = pd.DataFrame([*cells, ("b", None, 0, 333)], columns=["z", "s", "x", "n"])
    options = {"sensitive_features": "z", "strata": "s", "counts": "n", "tolerance": 5}
    gap = sf.audit_amounts(None, "x", data=table, **options).gaps.loc["mean"]
    assert gap["verdict"] == "undecided"
    assert gap["upper"] >= 15


def test_a_few_overrides_do_not_hide_filled_in_outcomes_in_a_large_table():
    table = applicants(50_000)
    rng = np.random.default_rng(1)
    seen = (table["x"] > 0.25) | (rng.random(len(table)) < 0.01)
    table["y"] = seen * (rng.random(len(table)) < expit(table["x"] + 1.5))
    assert "outcomes_observed" in scores(table).assumptions.refuted
