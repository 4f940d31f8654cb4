"""What the audits of scores and of amounts print, for a reader or for a program."""

from pathlib import Path
from typing import Any

import pandas as pd

from subjfair.auditing.numeric.findings import metric_tables
from subjfair.auditing.numeric.result import NumericAudit
from subjfair.auditing.rankings.findings import calibration_table
from subjfair.auditing.rankings.result import ScoreAudit
from subjfair.base.progress import working
from subjfair.cli.printing import plain_values, print_json, say, show


def deliver(
    result: NumericAudit,
    cases: Path,
    report: Path | None,
    hide_under: int,
    as_json: bool,
    notes: list[str],
) -> None:
    """Write the report if one is wanted, and print the result."""
    if report is not None:
        from subjfair.report import write_report

        with working("Writing the report"):
            write_report(result, report, source=cases.name, notes=notes, hide_under=hide_under)
    if as_json:
        kind = "score_audit" if isinstance(result, ScoreAudit) else "amount_audit"
        print_json(kind, _plain(result), notes)
        return
    say(result.headline, bold=True)
    show(" ".join(result.reading), *result.verdict_tables(), *metric_tables(result).values())
    if isinstance(result, ScoreAudit) and result.calibration is not None:
        show(calibration_table(result.calibration, result.credibility))
    if report is not None:
        say(f"\nWrote the report to {report}.")


def _plain(result: NumericAudit) -> dict[str, Any]:
    own = {}
    if isinstance(result, ScoreAudit):
        own = {
            "lower_is_better": result.judge.sign < 0,
            "promises": [promise.to_document() for promise in result.judge.promises],
            "cutoffs": _rows(result.cutoffs),
            "calibration": _rows(result.calibration),
            **{f"at_{kind}": _rows(result.asked.get(kind)) for kind in ("cutoff", "top")},
        }
    return {
        "tolerance": result.tolerance,
        "credibility": result.credibility,
        "cases": result.groups.sizes.sum(),
        "unknown": result.groups.unknown,
        "left_out": result.groups.left_out,
        "summary": result.headline,
        "reading": result.reading,
        "caveats": result.caveats,
        "assumptions": result.assumptions.to_document(),
        "gaps": plain_values(result.gaps, "index"),
        "by_group": _rows(result.by_group),
        "against_reference": _rows(result.against_reference),
        **own,
    }


def _rows(table: pd.DataFrame | None) -> Any:
    return None if table is None else plain_values(table.reset_index(), "records")
