"""Asking the question that was meant: which groups, against whom, and which decisions."""

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats

import subjfair as sf
from subjfair.tables.reading import read_cases
from tests.audit.rows import assert_same, audit_of, rows_of, run, run_json, totals_of

ENGINES = {
    "pandas": lambda table: table,
    "polars": lambda table: pl.from_pandas(table, nan_to_null=False),
    "pyarrow": pa.Table.from_pandas,
    "duckdb": duckdb.from_df,
    "dask": lambda table: dd.from_pandas(table, 2),
}
FOUR = totals_of(a=(400, 100, 100, 400), b=(390, 110, 110, 390), c=(1, 9, 0, 10), d=(2, 8, 0, 5))


def hired(counts, columns):
    """Each group is (applicants, selected)."""
    rows = [
        (*np.atleast_1d(g), d, k if d else n - k) for g, (n, k) in counts.items() for d in (0, 1)
    ]
    return pd.DataFrame(rows, columns=[*columns, "d", "w"])


def hiring_audit(table, groups, **options):
    return sf.audit(None, "d", sensitive_features=groups, data=table, counts="w", **options)


def test_the_impact_ratios_of_new_york_citys_own_example():
    """6 RCNY § 5-301(b). The native groups are 1.6% and 4.6% of the applicants."""
    counts = [(408, 204), (797, 412), (390, 170), (119, 52), (616, 302), (41, 18), (213, 96)]
    table = hired(dict(zip("abcdefg", counts, strict=True)), ["race"])
    published = [0.97, 1.00, 0.84, 0.85, 0.95, 0.85, 0.87]
    assert hiring_audit(table, "race").selection["impact_ratio"].round(2).tolist() == published
    excluded = hiring_audit(table, "race", leave_out=0.02).selection.loc["f"]
    assert (excluded["n"], excluded["selection_rate"]) == (41, 18 / 41)
    assert np.isnan(excluded["impact_ratio"])


def test_each_hiring_table_has_its_own_unknowns_and_small_groups():
    counts = {("f", "x"): (500, 200), ("m", "x"): (470, 235), ("f", "y"): (15, 15)}
    counts |= {("m", "y"): (15, 3), ("", "x"): (7, 7), ("f", ""): (4, 0)}
    result = hiring_audit(hired(counts, ["sex", "race"]), ["sex", "race"], leave_out=0.02)
    by_sex, by_race = result.by_column.values()
    assert (result.unknown, by_sex.unknown, by_race.unknown) == (11, 7, 4)
    assert result.selection["impact_ratio"].dropna().to_dict() == {"f / x": 0.8, "m / x": 1}
    assert "each group under 2%: f / y; m / y (30 cases)" in result.describe()
    assert by_race.selection.loc["x", "impact_ratio"] == pytest.approx(442 / 977 / 0.6)
    assert by_sex.selection.loc["f", "n"] == 519


@pytest.mark.parametrize("n", [40, 41])
def test_a_scoring_rate_is_the_share_above_the_whole_samples_median(n):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"d": rng.integers(0, 12, n) / 4, "w": rng.integers(1, 4, n)})
    table["z"] = np.resize(["a", "b", None], n)
    copies = table.loc[table.index.repeat(table.w)]
    result = hiring_audit(table, "z", cutoff="median")
    above = (copies.d > copies.d.median()).groupby(copies.z).mean()
    assert result.selection["selection_rate"].iloc[:2].tolist() == pytest.approx(above.tolist())
    assert f"above its median of {copies.d.median():g}" in result.describe()


def test_a_group_left_out_is_shown_and_changes_no_verdict():
    result, without = audit_of(FOUR, leave_out=["c", "D"]), audit_of(FOUR[FOUR.z < "c"])
    pd.testing.assert_frame_equal(result.gaps, without.gaps)
    assert result.by_group.loc[("c", "selection_rate"), "observed"] == 0.05
    assert "Left out of the comparison: c; d (35 cases)." in result.describe()
    assert_same(result, audit_of(FOUR, leave_out=0.02))


@pytest.mark.parametrize("pool", [["c", "d"], [("d", "c")], 0.02])
def test_a_pool_is_one_group(pool):
    result = audit_of(FOUR, pool=pool)
    assert_same(result, audit_of(FOUR.replace({"z": {"c": "c + d", "d": "c + d"}})))
    assert "Pooled as one group: c + d." in result.describe()


def test_a_value_of_one_crossed_column_names_all_of_its_groups():
    table = pd.concat([FOUR.assign(sex="f"), FOUR.assign(sex="m")])
    result = audit_of(table, ["sex", "z"], pool=["c", "d"], leave_out="b", reference=("m", "a"))
    compared = ["f / a", "f / c + d", "m / a", "m / c + d"]
    assert result.against_reference.index.unique("group").tolist() == compared
    assert result.reference == "m / a"
    assert result.by_column["z"].selection.index.tolist() == ["a", "c + d", "b"]
    assert result.by_column["sex"].selection["n"].tolist() == [2035, 2035]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"leave_out": "e"}, "leave_out names 'e', but the groups are 'a', 'b', 'c', 'd'"),
        ({"leave_out": 0.9}, "but there is none"),
        ({"leave_out": "c", "pool": ["c", "d"]}, "pool and leave_out both name 'c'"),
        ({"pool": [["a", "b"], ["b", "c"]]}, "'b' more than once"),
        ({"pool": "a"}, "A pool needs two or more"),
        ({"leave_out": "c", "reference": "c"}, "the compared groups are 'a', 'b', 'd'"),
        ({"cut_at": 3}, "Column 'z' must hold numbers"),
        ({"cut_at": {"y": 3}}, "can cut only 'z'"),
        ({"cut_at": [2, 1]}, "rising list"),
        ({"cutoff": "mean"}, "a number, 'median'"),
        ({"selected": [1, 2]}, "The selected label 2 is not one of"),
    ],
)
def test_a_question_that_cannot_be_meant_is_refused(options, message):
    with pytest.raises(sf.InputError, match=message):
        audit_of(FOUR, **options)


def test_intervals_against_the_reference_cover_in_every_small_sample():
    """Every pair of samples of 12 and 9 is enumerated: a group for each count of the first."""
    counts = {str(k): (12, k) for k in range(13)}
    tables = [
        hiring_audit(hired(counts | {"r": (9, m)}, ["z"]), "z", reference="r", promises=sf.Share())
        .against_reference.xs("selection_rate", level="metric")
        .loc[[*counts]]
        for m in range(10)
    ]
    found = {column: np.array([t[column] for t in tables]) for column in tables[0]}
    coverage = []
    for p, q in np.random.default_rng(0).uniform(0.02, 0.98, (200, 2)):
        chance = np.outer(stats.binom.pmf(range(10), 9, q), stats.binom.pmf(range(13), 12, p))
        for name, truth in (("difference", p - q), ("ratio", p / q)):
            inside = (found[f"{name}_lower"] <= truth) & (truth <= found[f"{name}_upper"])
            coverage.append(chance[inside].sum())
    assert 0.95 <= min(coverage) < 0.985


def test_large_groups_get_the_textbook_intervals_against_the_reference():
    result = hiring_audit(hired({"a": (40_000, 12_000), "b": (80_000, 48_000)}, ["z"]), "z")
    found = result.against_reference.loc[("a", "selection_rate")]
    difference = 1.96 * np.sqrt(0.21 / 40_000 + 0.24 / 80_000)
    ratio = np.exp(1.96 * np.sqrt(0.7 / 12_000 + 0.4 / 48_000))
    expected = [0.5, 0.5 / ratio, 0.5 * ratio, -0.3, -0.3 - difference, -0.3 + difference]
    assert found.tolist()[:6] == pytest.approx(expected, abs=1e-4)
    assert result.against_reference.loc[("b", "selection_rate")].tolist()[:6] == [1, 1, 1, 0, 0, 0]


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_scores_and_ages_are_cut_alike_in_every_engine(engine):
    rng = np.random.default_rng(0)
    ages = rng.choice([20, 39.9, 40, 61, 62, 90, np.nan], 3000)
    scores = np.r_[rng.random(2000), np.full(1000, 0.7)].astype(np.float32)
    table = pd.DataFrame({"y": rng.integers(0, 2, 3000), "d": scores, "z": ages})
    data, cuts = ENGINES[engine](table), {"cutoff": 0.7, "cut_at": [40, 62]}
    result = sf.audit("y", "d", sensitive_features="z", data=data, rng=0, **cuts)
    names = ["under 40", "40 to under 62", "62 and over"]
    bands = pd.cut(ages, [0, 40, 62, 99], right=False, labels=names)
    assert_same(result, audit_of(table.assign(d=(scores >= np.float32(0.7)) * 1, z=bands)))
    if engine != "pandas":
        counted = read_cases(
            {"decisions": "d", "sensitive_features": "z"},
            data=data,
            audited=True,
            cut_at=[40, 62],
            cutoffs={"decisions": 0.7},
        )
        assert len(counted.rows.weights) == 8


def test_a_missing_score_is_no_refusal():
    with pytest.raises(sf.InputError, match="missing in 1 of 4 rows"):
        sf.audit(None, [0.2, np.nan, 0.9, 0.6], sensitive_features=list("aabb"), cutoff=0.5)


def test_several_decisions_may_count_as_selected(tmp_path):
    decisions = np.repeat(["offer", "waitlist", "no"] * 2, [10, 10, 20, 2, 10, 28])
    table = pd.DataFrame({"y": [0, 1] * 40, "d": decisions, "z": np.repeat(["a", "b"], 40)})
    table.to_csv(tmp_path / "cases.csv", index=False)
    found = run_json(tmp_path / "cases.csv", "--selected", "offer", "--selected", "waitlist")
    assert [row["selection_rate"] for row in found["selection"]] == [0.5, 0.3]
    assert found["selected"] == "offer + waitlist"


def test_the_command_asks_the_same_question_and_its_report_names_what_it_read(tmp_path):
    table = rows_of(a=(60, 40, 30, 70), b=(30, 70, 10, 90), Unknown=(9, 1, 5, 5), c=(1, 1, 0, 1))
    table = table.assign(d=0.25 + table.d / 2, age=np.resize([30, 40, 70], len(table)))
    table.to_csv(path := tmp_path / "loans.csv", index=False)
    options = ["--cutoff", 0.5, "--leave-out", "unknown", "--leave-out", "2%", "--reference", "b"]
    promises = ["--min-ratio", 0.9, "--max-share", 0.5, "--report", tmp_path / "audit.html"]
    found = run_json(path, *options, *promises)
    asked = [sf.Ratio(at_least=0.9), sf.Share(at_most=0.5)]
    expected = audit_of(
        table, cutoff=0.5, leave_out=["Unknown", "c"], reference="b", promises=asked
    )
    assert found["summary"].startswith("The impact ratio for the decision 1 is below 0.9.")
    assert (found["gaps"]["impact_ratio"]["verdict"], found["left_out"]) == (
        "exceeds",
        ["Unknown", "c"],
    )
    ratios = [row["ratio_upper"] for row in found["against_reference"]]
    assert ratios == pytest.approx(expected.against_reference["ratio_upper"].tolist())
    page = (tmp_path / "audit.html").read_text(encoding="utf-8")
    for fact in (
        "File</dt><dd>loans.csv",
        "Outcomes</dt><dd>y",
        "Decisions</dt><dd>d",
        "against b",
    ):
        assert fact in page
    shown = run(path, "--cutoff", 0.5, "--cut-at", 40, groups=["age"]).stdout
    assert "under 40" in shown
    assert "40 and over" in shown


@pytest.mark.parametrize("engine", [name for name in ENGINES if name != "pandas"])
def test_one_score_at_two_cutoffs_is_compared_alike_in_every_engine(engine):
    table = sf.datasets.make_lending(1000, scored=True, rng=0)
    given = {"sensitive_features": "group", "cutoff": {"old": 650, "new": 600}, "rng": 0}
    whole, counted = (
        sf.compare("repaid", {"old": "score", "new": "score"}, data=data, **given)
        for data in (table, ENGINES[engine](table))
    )
    pd.testing.assert_frame_equal(whole.changes, counted.changes)
    assert_same(whole.audits["new"], counted.audits["new"])
