"""Input just outside the textbook, on which an audit must not give a clean bill."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import subjfair as sf
from subjfair.evidence.gaps import proven_gap
from tests.audit.rows import audit_of, rows_of, run, run_json, totals_of


def headline(result):
    return result.describe().splitlines()[0]


def saved(table, folder):
    table.to_csv(folder / "cases.csv", index=False)
    return folder / "cases.csv"


def whole_scores(copies):
    scores = np.repeat([*range(1, 61), *range(40, 100)], copies)
    return pd.DataFrame({"d": scores, "z": np.repeat(["a", "b"], 60 * copies)})


@pytest.mark.parametrize("copies", [2, 100])
def test_small_shifts_across_many_decisions_add_up(copies):
    with pytest.warns(sf.SubjfairWarning, match="audit the scores at the cut-off"):
        result = sf.audit(None, "d", sensitive_features="z", data=whole_scores(copies), rng=0)
    gap = result.gaps.loc["demographic_parity"]
    assert gap["observed"] == pytest.approx(0.65)
    assert gap["verdict"] == "exceeds"
    assert gap["lower"] < 0.65 < gap["upper"]
    assert "add up to at least" in result.describe()


def test_they_add_up_in_any_order_and_a_fair_scale_is_cleared():
    table = whole_scores(100).sample(frac=0.9, random_state=0)
    names = np.random.default_rng(0).permutation([f"grade {n}" for n in range(100)])
    shuffled = sf.audit(None, names[table["d"]], sensitive_features=table["z"], rng=0)
    assert shuffled.gaps.loc["demographic_parity", "lower"] > 0.5
    fair = sf.audit(None, [*"abcde"] * 8000, sensitive_features=[0, 1] * 20_000, rng=0)
    assert fair.gaps["verdict"].tolist() == ["within"]


@pytest.mark.slow
@pytest.mark.parametrize("tilt", [0, 0.3])
def test_the_bounds_on_many_decisions_cover_the_true_gap(tilt):
    rng, runs = np.random.default_rng(0), 150
    truth = np.array([np.ones(8), 1 + tilt * np.array([1, -1] * 4)]) / 8
    missed = np.zeros(2)
    for _ in range(runs):
        counts = rng.multinomial([300, 100], truth)
        table = pd.DataFrame(
            {"d": [*"abcdefgh"] * 2, "z": np.repeat([0, 1], 8), "w": counts.ravel()}
        )
        gap = sf.audit(
            None, "d", sensitive_features="z", data=table, counts="w", tolerance=1, rng=rng
        ).gaps
        missed += [gap["lower"].item() > tilt / 2, gap["upper"].item() < tilt / 2]
    assert missed.max() <= stats.binom.ppf(1 - 1e-4, runs, 0.05)


def test_the_risk_is_shared_among_all_pairs_of_groups():
    # With the whole risk for each pair, twenty equal groups would seem to differ most times.
    rng, sizes, runs = np.random.default_rng(0), np.full((2, 1, 20), 400), 300
    drawn = (rng.binomial(sizes, 0.5) for _ in range(runs))
    found = sum(proven_gap(hits, sizes - hits, sf.Gap(), 0.95).bound > 0 for hits in drawn)
    assert found <= stats.binom.ppf(1 - 1e-4, runs, 0.05)


def verdicts(result):
    return result.gaps["verdict"].to_dict()


def test_scores_are_refused_until_the_user_says_what_they_are(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(2, size=(20_000, 2)), columns=["y", "z"])
    table["d"] = rng.uniform(0.44, 0.56, len(table)) - 0.025 * table.z
    with pytest.raises(sf.InputError) as error:
        audit_of(table)
    assert error.value.argument == "cutoff"
    assert run(saved(table, tmp_path)).exit_code == 1
    assert verdicts(audit_of(table, cutoff=0.5))["impact_ratio"] == "exceeds"
    assert verdicts(audit_of(table, randomized=True))["impact_ratio"] == "within"


@pytest.fixture
def lender():
    """One group is approved twice as often, and only the approved have an outcome."""
    table = rows_of(a=(4000, 1000, 2000, 3000), b=(2000, 3000, 1000, 4000))
    return table.assign(y=table["y"].where(table["d"] == 1))


@pytest.mark.parametrize("kept", [0, 1])
def test_the_approved_with_few_of_the_refused_get_no_verdict(lender, kept, tmp_path):
    refused = rows_of(a=(0, 10 * kept, 0, 30 * kept), b=(0, 30 * kept, 0, 40 * kept))
    table = pd.concat([lender.dropna(), refused]) if kept else lender.dropna()
    assert set(verdicts(audit_of(table)).values()) == {"undecided"}
    found = run_json(saved(table, tmp_path))
    assert {gap["verdict"] for gap in found["gaps"].values()} == {"undecided"}
    assert statuses(found)["refused_included"] == "refuted"
    overruled = run_json(saved(table, tmp_path), "--assume", "refused_included")
    assert overruled["gaps"]["impact_ratio"]["verdict"] == "within"
    assert statuses(overruled)["refused_included"] == "overruled"


def statuses(found):
    return {each["code"]: each["status"] for each in found["assumptions"]}


@pytest.mark.slow
def test_a_sign_reaches_every_view_of_the_audit(lender, tmp_path):
    table = lender.dropna()
    table = table.assign(band=np.resize([0, 1], len(table)), s=np.resize([0, 1, 2], len(table)))
    report = tmp_path / "audit.html"
    options = "--strata", "s", "--report", report
    found = run_json(saved(table, tmp_path), *options, groups=["z", "band"])
    for view in (found, found["overall"], *found["by_column"].values()):
        assert {gap["verdict"] for gap in view["gaps"].values()} == {"undecided"}
    assert ">within<" not in report.read_text(encoding="utf-8")


def test_the_advice_on_missing_outcomes_leads_to_the_gap(lender, tmp_path):
    with pytest.raises(sf.InputError, match="on every row, with y_true=None") as error:
        audit_of(lender)
    assert error.value.argument == "missing_outcomes"
    assert "on every row, with no --outcome" in run(saved(lender, tmp_path)).stderr
    gaps = sf.audit(None, "d", sensitive_features="z", data=lender).gaps
    assert gaps["verdict"].tolist() == ["exceeds", "exceeds"]


@pytest.mark.parametrize("variant", ["as 0", "as 1", "nearly all", "few rows", "1 denies"])
def test_outcomes_that_were_filled_in_give_no_verdict_that_needs_them(lender, variant):
    table = lender.fillna(1 if variant == "as 1" else 0)
    if variant == "nearly all":
        table.loc[table.index[table.d == 0][::200], "y"] = 1
    if variant in ("few rows", "1 denies"):
        table = table.iloc[::40]
    if variant == "1 denies":
        table = table.assign(d=1 - table.d)
    result = audit_of(table, selected=1)
    assert result.assumptions.refuted == ("outcomes_observed",)
    found = verdicts(result)
    assert (found.pop("demographic_parity"), found.pop("impact_ratio")) == ("exceeds", "exceeds")
    assert set(found.values()) == {"undecided"}


def test_a_rare_outcome_is_not_taken_for_one_filled_in():
    fraud = (7000, 3000, 40_000, 950_000)
    assert set(verdicts(audit_of(totals_of(a=fraud, b=fraud))).values()) == {"within"}


@pytest.mark.parametrize("labels", [{0: 0, 1: 1}, {0: "no", 1: "yes"}, {0: False, 1: True}])
def test_a_positive_outcome_of_zero_is_refused_until_selected_is_given(labels, tmp_path):
    table = totals_of(a=(1000, 4000, 1000, 4000), b=(250, 4750, 250, 4750))
    table = table.assign(y=table["y"].map(labels), d=table["d"].map(labels))
    with pytest.raises(sf.InputError) as error:
        audit_of(table, positive=labels[0])
    assert error.value.argument == "selected"
    ratio = audit_of(table, positive=labels[0], selected=labels[1]).gaps.loc["impact_ratio"]
    assert ratio[["observed", "verdict"]].tolist() == [pytest.approx(0.25), "exceeds"]
    assert run(saved(table, tmp_path), "--counts", "w", "--positive", labels[0]).exit_code == 1


@pytest.mark.parametrize("column", ["y", "d"])
def test_two_spellings_of_a_decision_or_an_outcome_are_refused(column):
    table = rows_of(a=(9, 9, 9, 9), b=(9, 9, 9, 9))
    spelled = table[column].map({0: "no", 1: "yes"}).mask(table.index < 5, "Yes")
    with pytest.raises(sf.InputError, match="'Yes', 'yes'"):
        audit_of(table.assign(**{column: spelled}), positive="yes")


def with_blanks(blank, **shares):
    """Each group has its rate of selection, and the shares of its selected and refused blanked."""
    rng, n = np.random.default_rng(0), 20_000
    table = pd.DataFrame({"y": rng.integers(2, size=n), "z": rng.choice([*shares], n)})
    rate, of_selected, of_refused = np.transpose([shares[z] for z in table.z])
    table["d"] = 1 * (rng.random(n) < rate)
    hidden = rng.random(n) < np.where(table.d, of_selected, of_refused)
    return table.assign(z=table.z.mask(hidden, blank))


@pytest.mark.parametrize("blank", [None, "", "Unknown", "nan"])
@pytest.mark.parametrize("strata", [None, "y"])
def test_a_group_that_is_blank_for_many_of_its_refused_is_not_cleared(blank, strata):
    table = with_blanks(blank, a=(0.65, 0, 0), b=(0.41, 0, 0.6))
    result = audit_of(table, leave_out=blank or None, strata=strata, promises=sf.Ratio())
    assert result.gaps["lower"].item() > 0.8
    assert result.gaps["verdict"].item() == "undecided"
    assert result.assumptions.refuted == ("groups_missing_at_random",)


@pytest.mark.parametrize("blanked", [(0.3, 0.3), (0, 0.02)], ids=["at random", "too few to matter"])
def test_blank_groups_that_can_hide_nothing_are_cleared(blanked):
    table = with_blanks(None, a=(0.5, 0, 0), b=(0.5, *blanked))
    assert audit_of(table, promises=sf.Ratio()).gaps["verdict"].item() == "within"


def test_a_label_for_the_unknown_that_is_left_out_is_counted_as_unknown(tmp_path):
    table = rows_of(a=[200] * 4, b=[200] * 4, Unknown=(124, 123, 124, 123))
    assert run_json(saved(table, tmp_path), "--leave-out", "Unknown")["unknown"] == 494
    shown = run(saved(table, tmp_path), "--leave-out", "Unknown").stdout
    rows = [line.split() for line in shown.splitlines() if line.strip().startswith("Unknown")]
    assert rows[0][1] == rows[1][1] == "494"  # the hiring table's, and the selection rate's


@pytest.mark.parametrize(("selected", "verdict"), [(30, "undecided"), (50, "within")])
def test_a_minority_cut_into_small_pieces_is_not_left_out_of_a_within(selected, verdict):
    rows = [("many", town, d, 1000) for town in range(8) for d in (0, 1)]
    rows += [("few", town, 1, selected) for town in range(8)]
    rows += [("few", town, 0, 100 - selected) for town in range(8)]
    table = pd.DataFrame(rows, columns=["race", "town", "d", "w"]).assign(y=1)
    result = audit_of(table, ["race", "town"], leave_out=0.02, promises=sf.Ratio())
    assert len(result.groups.left_out) == 8
    assert result.gaps["verdict"].item() == verdict


@pytest.mark.parametrize("engine", [pd.DataFrame, pl.from_pandas])
def test_survey_weights_leave_every_size_and_forecast_in_sampled_rows(engine):
    table = rows_of(a=(70, 55, 60, 65), b=(60, 65, 60, 65), c=(5, 3, 4, 6))
    plain = audit_of(table)
    weighted = audit_of(engine(table.assign(weight=100)), sample_weight="weight")
    pd.testing.assert_frame_equal(weighted.by_group, plain.by_group)
    pd.testing.assert_frame_equal(weighted.selection, plain.selection)
    more = [result.reasons["more_rows"].tolist() for result in (weighted, plain)]
    assert more[0] == pytest.approx(more[1], rel=0.2)
    assert weighted.groups.sizes.tolist() == [250, 250, 18]


def test_the_sentence_and_the_figure_are_about_the_same_pair(compas):
    table = compas.assign(y=compas["two_year_recid"], d=1 * (compas["decile_score"] > 4))
    for groups in ("race", ["race", "sex"], "age_cat"):
        result = audit_of(table, groups, promises=sf.Gap("equalized_odds"))
        lower, higher = map(float, re.findall(r"([\d.]+)% for", result.describe())[:2])
        assert higher - lower == pytest.approx(100 * result.gaps["observed"].item(), abs=0.11)


def test_a_within_records_what_no_data_can_show():
    fair = (9000, 3000, 2000, 9000)
    table = totals_of(a=fair, b=fair, gone=fair)
    result = audit_of(table.assign(z=table["z"].mask(table["z"] == "gone")))
    assert set(verdicts(result).values()) == {"within"}
    stated = {each.code for each in result.assumptions if each.status == "stated"}
    assert stated >= {"independent_rows", "outcomes_observed", "groups_missing_at_random"}
    assert "random sample" in headline(result)
