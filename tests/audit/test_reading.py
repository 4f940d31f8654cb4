"""What a printed audit calls its figures, its groups and its assumptions."""

import numpy as np
import pandas as pd
import pytest

import subjfair as sf
from subjfair.presenting.blocks import Detail, Table
from tests.audit.rows import audit_of, rows_of
from tests.audit.test_incomplete import OPPORTUNITY, PARITY, lender
from tests.report.test_report import Report

LOANS = lender(2000, np.random.default_rng(0))
APPROVED = LOANS.assign(y=LOANS.y.where(LOANS.d == 1))


def tables_of(result):
    sections = result.findings().shown(Detail.REPORT)
    return [block for _, blocks in sections for block in blocks if isinstance(block, Table)]


def test_an_extrapolated_figure_is_not_called_observed():
    assumed = sf.Extrapolated("score")
    result = audit_of(APPROVED, missing_outcomes=assumed, promises=[OPPORTUNITY, PARITY])
    gaps, *others = tables_of(result)
    assert gaps.header[1] == "Estimated"
    observed = [table.title.split(":")[0] for table in others if "Observed" in table.header]
    assert observed == ["Selection rate"]
    legend = sf.plots.plot_audit(result, "true_positive_rate").get_legend_handles_labels()[1]
    assert "Observed" not in legend


def test_a_gap_with_only_bounds_is_blank_beside_an_observed_one():
    result = audit_of(APPROVED, missing_outcomes="unknown", promises=[OPPORTUNITY, PARITY])
    gaps = tables_of(result)[0]
    rates = LOANS.groupby("z")["d"].mean()
    assert gaps.header[1] == "Observed"
    assert [row[1] for row in gaps.rows] == ["", f"{100 * (rates['a'] - rates['b']):.1f}"]


@pytest.mark.parametrize("hide_under", [0, 5])
def test_a_calibrated_proxy_gives_bounds_and_never_no_data(tmp_path, hide_under):
    result = sf.audit(
        None, "d", group_probabilities=["a", "b"], proxy_assumption="calibrated", data=LOANS, rng=0
    )
    assert tables_of(result)[0].header == ["Criterion", "At least", "At most", "Verdict"]
    assert "no data" not in Report(result, tmp_path, hide_under=hide_under).text


def test_printed_assumptions_are_a_line_each_with_any_sign():
    assumptions = audit_of(APPROVED.fillna(0)).assumptions
    assert assumptions.refuted
    for line, each in zip(str(assumptions).splitlines(), assumptions, strict=True):
        assert line.startswith(f"{each.code} ({each.status}): {each.statement}.")
        assert each.sign in line


def test_a_reason_opens_with_a_capital_in_a_report_and_a_column_keeps_its_name(tmp_path):
    report = Report(audit_of(rows_of(a=(90, 30, 20, 60), b=(20, 80, 10, 90))), tmp_path)
    assert "<dt>Demographic parity</dt><dd>The selection rate" in report.source
    assert report.fact("Decisions") == "d"


def test_groups_of_yes_and_no_are_named_with_their_column():
    cases = pd.DataFrame({"d": [0, 1] * 100, "veteran": ["yes", "no"] * 100})
    result = sf.audit(None, "d", sensitive_features="veteran", data=cases, rng=0)
    assert "lower for veteran yes than for veteran no" in result.describe()
