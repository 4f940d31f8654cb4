"""What `subjfair audit` prints, for a reader or for a program."""

from typing import Any

import pandas as pd

from subjfair.auditing.groups import findings, sentences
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
    for column, alone in result.columns_alone.items():
        say(f"\nBy {column} alone. {sentences.headline(alone)}", bold=True)
        show(*findings.summary_tables(alone))


def audit_as_json(result: Audit) -> dict[str, Any]:
    """Return what `show_audit` prints, as plain values."""
    labels, checks = result.tally.labels, result.diagnostics
    alone = result.columns_alone
    return {
        "tolerance": result.tolerance,
        "credibility": result.credibility,
        "seed": result.seed,
        "positive": None if labels.positive is None else labels.outcomes[labels.positive],
        "selected": None if labels.selected is None else labels.actions[labels.selected],
        "probabilities": result.tally.probabilities,
        "cases": result.tally.table.sum(),
        **_tables(result),
        "by_column": {name: _tables(each) for name, each in alone.items()},
        "diagnostics": checks
        and {"divergences": checks.divergences, "quantities": _records(checks.table)},
    }


def _tables(result: Audit) -> dict[str, Any]:
    return {
        "summary": sentences.headline(result),
        "caveats": result.caveats,
        "unknown": result.unknown,
        "gaps": plain_values(result.gaps.join(result.reasons), "index"),
        "by_group": _records(result.by_group),
        "selection": None if result.selection is None else _records(result.selection),
    }


def _records(table: pd.DataFrame) -> Any:
    return plain_values(table.reset_index(), "records")
