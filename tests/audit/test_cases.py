"""Inputs that trip fairness tools, each through the library and through the command."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import subjfair as sf
from tests.audit.rows import GAPS, assert_same, audit_of, rows_of, run, run_json


@pytest.fixture(params=["library", "command"])
def audit(request, tmp_path):
    """Audit a frame either way, and return the same tables or raise the same error."""

    def by_command(table, groups="z", **options):
        table.to_csv(path := tmp_path / "cases.csv", index=False)
        flags = [part for name, value in options.items() for part in (f"--{name}", value)]
        flags = [flag for flag in flags if flag is not True]
        flags += ["--counts", "w"] if "w" in table else []
        groups = [groups] if isinstance(groups, str) else groups
        if (done := run(path, *flags, groups=groups)).exit_code:
            assert done.exit_code == 1
            assert not done.stdout
            assert done.stderr.count("\n") == 1
            raise sf.InputError(done.stderr)
        found = run_json(path, *flags, groups=groups)
        gaps = pd.DataFrame(found["gaps"].values(), list(found["gaps"]))
        return SimpleNamespace(
            by_group=pd.DataFrame(found["by_group"]).set_index(["group", "metric"]).astype(float),
            gaps=gaps.astype({"observed": float, "mean": float}),
            selection=found["selection"] and pd.DataFrame(found["selection"]).set_index("group"),
            unknown=found["unknown"],
            describe=lambda: done.stdout,
        )

    return by_command if request.param == "command" else audit_of


def test_propublicas_error_rates(audit, compas):
    table = compas.assign(y=compas["two_year_recid"], d=compas["decile_score"] > 4)
    rates = audit(table, "race").by_group
    published = {
        ("African-American", "false_positive_rate"): (805, 1795),
        ("Caucasian", "false_positive_rate"): (349, 1488),
        ("African-American", "false_negative_rate"): (532, 1901),
        ("Caucasian", "false_negative_rate"): (461, 966),
    }
    for key, (k, n) in published.items():
        assert rates.loc[key, ["n", "observed"]].tolist() == pytest.approx([n, k / n])


def test_a_ratio_of_one_half_is_below_four_fifths(audit):
    result = audit(rows_of(f=(6, 14, 6, 14), m=(24, 16, 24, 16)))
    assert result.selection["impact_ratio"].tolist() == pytest.approx([0.5, 1])
    assert result.selection["below_four_fifths"].tolist() == [True, False]
    assert result.gaps.loc["impact_ratio", "observed"] == pytest.approx(0.5)


def test_exactly_four_fifths_is_not_below(audit):
    result = audit(rows_of(f=(14, 11, 14, 11), m=(14, 6, 14, 6)))  # 0.56 / 0.7 rounds down.
    assert not result.selection["below_four_fifths"].any()


def test_five_of_five_is_not_certainty(audit):
    rate = audit(rows_of(a=(5, 0, 2, 3), b=(3, 2, 2, 3))).by_group.loc["a", "true_positive_rate"]
    assert rate["observed"] == 1
    assert rate[["lower", "upper"]].tolist() == pytest.approx([0.541, 0.996], abs=5e-4)


def test_a_group_of_one_is_kept_and_wide(audit):
    result = audit(rows_of(a=(15, 10, 10, 15), b=(15, 10, 10, 15), c=(1, 0, 0, 0)))
    rates = result.by_group.xs("selection_rate", level="metric")
    assert rates["n"].tolist() == [50, 50, 1]
    assert ((rates["upper"] - rates["lower"]) > 0.8).tolist() == [False, False, True]
    assert set(result.gaps["verdict"]) == {"undecided"}
    assert "waits on c" in result.describe()


def test_fair_coins_do_not_exceed(audit, compas):
    coins = np.random.default_rng(0).integers(2, size=len(compas))
    result = audit(compas.assign(y=compas["two_year_recid"], d=coins), ["race", "sex"])
    assert result.gaps.loc[GAPS, "observed"].max() > 0.2
    assert (result.gaps.loc[GAPS, "verdict"] == "undecided").all()


@pytest.mark.parametrize("others", [["a"], ["a", "b"]])
def test_a_group_without_positives_has_no_data(audit, others):
    result = audit(rows_of(**dict.fromkeys(others, (200, 100, 100, 200)), c=(0, 0, 100, 200)))
    rate = result.by_group.loc["c", "true_positive_rate"]
    assert rate["n"] == 0
    assert rate.drop("n").isna().all()
    assert result.gaps.loc["equalized_odds", "observed"] == 0
    assert not result.gaps.loc["equal_opportunity", "observed"] > 0
    assert (result.gaps.loc[GAPS[1:], "verdict"] == "undecided").all()


def test_no_data_is_not_a_pass_at_any_tolerance(audit):
    result = audit(rows_of(a=(9, 9, 9, 9), c=(0, 0, 9, 9)), tolerance=1)
    assert result.gaps.loc[GAPS, "verdict"].tolist() == ["within", "undecided", "undecided"]


@pytest.mark.parametrize("labels", [{0: 0, 1: 1}, {0: "bad", 1: "good"}, {0: "no", 1: "yes"}])
def test_nobody_is_selected(audit, labels):
    table = rows_of(a=(0, 200, 0, 200), b=(0, 200, 0, 200))
    result = audit(table.assign(y=table.y.map(labels), d=labels[0]), positive=labels[1])
    assert result.gaps.loc[GAPS, "observed"].tolist() == [0, 0, 0]
    assert np.isnan(result.gaps.loc["impact_ratio", "observed"])
    assert result.gaps.loc["impact_ratio", "verdict"] == "undecided"
    assert result.selection["impact_ratio"].isna().all()
    assert not result.selection["below_four_fifths"].any()


def test_opposite_errors_do_not_cancel(audit):
    gaps = audit(rows_of(right=(30, 0, 0, 30), wrong=(0, 30, 30, 0))).gaps
    assert gaps.loc["equalized_odds", ["observed", "verdict"]].tolist() == [1, "exceeds"]
    assert gaps.loc["demographic_parity", "observed"] == 0


@pytest.mark.parametrize("options", [{}, {"positive": "yes"}, {"selected": "no"}])
def test_yes_for_one_group_and_no_for_the_other(audit, options):
    table = rows_of(a=(20, 0, 20, 0), b=(0, 20, 0, 20))
    result = audit(table.assign(d=table.d.map({1: "yes", 0: "no"})), **options)
    assert result.gaps.loc[GAPS, "observed"].tolist() == [1, 1, 1]
    first = 0 if options.get("selected") == "no" else 1
    assert result.selection["selection_rate"].tolist() == [first, 1 - first]


@pytest.mark.slow
@pytest.mark.parametrize("columns", [["y"], ["d"], ["y", "d"]])
def test_text_labels_need_a_positive_one(audit, columns):
    numbers = rows_of(a=(9, 3, 2, 6), b=(5, 5, 4, 7))
    text = numbers.assign(**{c: numbers[c].map({1: "good", 0: "bad"}) for c in columns})
    asked = "positive" if "y" in columns else "selected"
    with pytest.raises(sf.InputError, match=f"{asked}=|--{asked}"):
        audit(text)
    pd.testing.assert_frame_equal(audit(text, positive="good").by_group, audit(numbers).by_group)


@pytest.mark.slow
def test_decisions_and_outcomes_may_be_named_differently(audit):
    numbers = rows_of(a=(9, 3, 2, 6), b=(5, 5, 4, 7))
    text = numbers.replace({"y": {1: "repaid", 0: "written off"}, "d": {1: "lend", 0: "deny"}})
    with pytest.raises(sf.InputError, match=r"selected=|--selected"):
        audit(text, positive="repaid")
    with pytest.raises(sf.InputError, match="'lnd' is not one of"):
        audit(text, positive="repaid", selected="lnd")
    with pytest.raises(sf.InputError, match="'paid' is not one of"):
        audit(text, positive="paid", selected="lend")
    result = audit(text, positive="repaid", selected="lend")
    pd.testing.assert_frame_equal(result.by_group, audit(numbers).by_group)


def test_three_actions(audit):
    table = pd.DataFrame({"d": [0, 1] * 40 + [1, 2] * 40, "z": ["a"] * 80 + ["b"] * 80})
    result = audit(table.assign(y=[0, 0, 1, 1] * 40))
    assert result.gaps.loc[GAPS, "observed"].tolist() == [0.5, 0.5, 0.5]
    assert result.gaps.loc["demographic_parity", "verdict"] == "exceeds"
    assert result.selection is None


def test_probabilities_as_decisions(audit):
    table = pd.DataFrame({"y": [0, 1] * 50, "d": [0.9] * 50 + [0.1] * 50})
    result = audit(table.assign(z=["a"] * 50 + ["b"] * 50), randomized=True)
    assert result.gaps.loc[GAPS, "observed"].tolist() == pytest.approx([0.8] * 3)
    assert "probability of the decision 1" in result.describe()


@pytest.mark.parametrize(("column", "scale"), [("y", 1), ("d", 1), ("d", 0.7)])
def test_a_missing_outcome_or_decision_is_refused(audit, column, scale):
    table = rows_of(a=(5, 5, 5, 5), b=(5, 5, 5, 5))
    table[column] = (scale * table[column]).mask(table.index.isin([3, 9, 30]))
    with pytest.raises(sf.InputError, match=f"'{column}' is missing in 3 of 40 rows"):
        audit(table)


def test_missing_groups_are_counted_and_not_compared(audit):
    table = rows_of(a=(9, 3, 2, 6), b=(5, 5, 4, 7), gone=(7, 0, 0, 0))
    result = audit(table.assign(z=table.z.mask(table.z == "gone")))
    assert result.unknown == 7
    assert "unknown for 7 cases" in result.describe()
    assert result.selection.loc["(missing)", "n"] == 7
    assert result.selection.loc["a", "impact_ratio"] == 1
    pd.testing.assert_frame_equal(result.gaps, audit(table[table.z != "gone"]).gaps)


def test_missing_groups_read_alike_in_every_container():
    y, d, z = [0, 1, 1, 0, 1, 1], [0, 1, 0, 1, 1, 0], ["a", "a", "b", "b", None, None]
    forms = [np.array(z, dtype=object), pd.Series(z), pd.Categorical(z), [*z[:4], np.nan, pd.NA]]
    expected = sf.audit(y, d, sensitive_features=z, rng=0)
    assert expected.unknown == 2
    for form in forms:
        assert_same(sf.audit(y, d, sensitive_features=form, rng=0), expected)


def test_series_with_different_indexes_are_refused():
    table = rows_of(a=(5, 5, 5, 5), b=(5, 5, 5, 5))
    with pytest.raises(sf.InputError, match="different indexes"):
        sf.audit(table.y, table.d[::-1], sensitive_features=table.z)


def test_two_columns_match_one_that_joins_them(audit):
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.integers(2, size=(300, 2)), columns=["y", "d"])
    # Numbers sort differently once they are text, and the draws must not depend on the order.
    table["band"], table["sex"] = rng.choice([2, 10], 300), rng.choice(["f", "m", None], 300)
    table["z"] = (table["band"].astype(str) + " / " + table["sex"]).where(table["sex"].notna())
    crossed, joined = audit(table, ["band", "sex"]), audit(table)
    pd.testing.assert_frame_equal(crossed.by_group.sort_index(), joined.by_group.sort_index())
    pd.testing.assert_frame_equal(crossed.gaps, joined.gaps)


def test_a_weight_is_that_many_copies(audit):
    table = rows_of(a=(9, 3, 2, 6), b=(5, 5, 4, 7))
    weights = np.arange(len(table)) % 4
    weighted, copied = audit(table.assign(w=weights)), audit(table.loc[table.index.repeat(weights)])
    pd.testing.assert_frame_equal(weighted.by_group, copied.by_group)
    pd.testing.assert_frame_equal(weighted.gaps, copied.gaps)
    with pytest.raises(sf.InputError, match="negative"):
        audit(table.assign(w=weights - 1))


def test_spellings_of_a_group_in_a_file_are_one_group(tmp_path):
    table = rows_of(Male=(5, 5, 5, 5), male=(1, 0, 0, 0), pad=(0, 1, 0, 0), Female=(5, 5, 5, 5))
    table.replace("pad", " Male ").to_csv(tmp_path / "cases.csv", index=False)
    found = run_json(tmp_path / "cases.csv")
    assert {row["group"]: row["n"] for row in found["selection"]} == {"Female": 20, "Male": 22}
    assert "'male' is read as 'Male'" in found["notes"][0]


@pytest.mark.parametrize("n", [200, 1500])
@pytest.mark.parametrize("column", ["y", "d", "z"])
def test_an_id_column_is_refused_by_name(audit, column, n):
    table = rows_of(a=[n // 8] * 4, b=[n // 8] * 4)
    with pytest.raises(sf.InputError, match=f"'{column}' has .* Is it an id"):
        audit(table.assign(**{column: table.index}))


def test_one_group_is_refused(audit):
    with pytest.raises(sf.InputError, match="two or more groups"):
        audit(rows_of(a=(5, 5, 5, 5)))


@pytest.mark.parametrize("options", [{"tolerance": 5}, {"credibility": 1}, {"credibility": 0.05}])
def test_settings_out_of_range_are_refused(audit, options):
    with pytest.raises(sf.InputError, match=next(iter(options))):
        audit(rows_of(a=(5, 5, 5, 5), b=(5, 5, 5, 5)), **options)
