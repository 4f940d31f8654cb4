"""What `subjfair audit` prints, for a reader or for a program."""

from typing import Any

import pandas as pd

from subjfair.auditing.groups import findings, sentences
from subjfair.auditing.groups.methods.outcomes import Extrapolated
from subjfair.auditing.groups.result import Audit
from subjfair.base.wording import title
from subjfair.cli.printing import plain_values, say, show


def show_audit(result: Audit) -> None:
    """Print the verdicts with their reasons, and then the rates."""
    say(sentences.headline(result), bold=True)
    say(" ".join(sentences.reading(result)))
    show(findings.gaps_table(result), findings.bounds_note(result))
    for promise in result.promises:
        say(f"\n{title(promise.name)}", bold=True)
        say(sentences.explain(result, promise))
    if hiring := findings.hiring_table(result):
        show(hiring)
    show(*(findings.rate_table(result, metric) for metric in findings.compared_metrics(result)))
    show(*findings.reference_tables(result), *findings.strata_tables(result))
    show(*findings.missing_tables(result))
    if result.overall is not result:
        say(f"\nWithout the strata. {sentences.headline(result.overall)}", bold=True)
        show(findings.gaps_table(result.overall))
    for column, alone in result.columns_alone.items():
        say(f"\nBy {column} alone. {sentences.headline(alone)}", bold=True)
        show(*findings.summary_tables(alone))


def audit_as_json(result: Audit) -> dict[str, Any]:
    """Return what `show_audit` prints, as plain values."""
    labels, checks = result.tally.labels, result.diagnostics
    alone, assumed = result.columns_alone, result.question.missing_outcomes
    return {
        "tolerance": result.tolerance,
        "credibility": result.credibility,
        "seed": result.seed,
        "positive": None if labels.positive is None else labels.outcomes[labels.positive],
        "selected": None if labels.selected is None else labels.actions[labels.selected],
        "probabilities": result.tally.probabilities,
        "cases": result.tally.sampled.everyone.sum(),
        "columns": result.columns,
        "cutoff": result.question.cutoff,
        "missing_outcomes": "extrapolated" if isinstance(assumed, Extrapolated) else assumed,
        "gamma": getattr(assumed, "gamma", None),
        "proxy_assumption": result.question.proxy_assumption,
        "without_outcome": result.tally.sampled.without_outcome.sum(),
        **_tables(result),
        "by_column": {name: _tables(each) for name, each in alone.items()},
        "overall": None if result.overall is result else _tables(result.overall),
        "diagnostics": checks
        and {"divergences": checks.divergences, "quantities": _records(checks.table)},
    }


def _tables(result: Audit) -> dict[str, Any]:
    return {
        "summary": sentences.headline(result),
        "caveats": result.caveats,
        "assumptions": result.assumptions.to_document(),
        "unknown": result.unknown,
        "gaps": plain_values(result.gaps.join(result.reasons), "index"),
        "by_group": _records(result.by_group),
        "selection": _records(result.selection),
        "left_out": result.groups.left_out,
        "reference": result.reference,
        "against_reference": _records(result.against_reference),
        "by_stratum": _records(result.by_stratum),
        "sensitivity": _records(result.sensitivity),
    }


def _records(table: pd.DataFrame | None) -> Any:
    return None if table is None else plain_values(table.reset_index(), "records")
