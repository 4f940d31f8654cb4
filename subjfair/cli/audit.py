"""`subjfair audit`: whether the decisions in a file treat groups alike."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from subjfair.base.errors import InputError
from subjfair.cli.app import app, plain_messages, refuse_overwriting
from subjfair.cli.options import AsJson, Decimal, Encoding, Positive, Report, Sheet, Weights

if TYPE_CHECKING:
    import pandas as pd

    from subjfair.auditing.group_result import Audit

JSON_VERSION = 1


@app.command()
def audit(
    cases: Annotated[Path, typer.Argument(metavar="CASES", help="A table of past decisions.")],
    decision: Annotated[
        str, typer.Option(metavar="COL", help="What was decided, or the chance of the decision 1.")
    ],
    sensitive: Annotated[
        list[str], typer.Option(metavar="COL", help="The group. Repeat it to cross columns.")
    ],
    outcome: Annotated[
        str | None,
        typer.Option(metavar="COL", help="What happened. Without it, only decisions are compared."),
    ] = None,
    positive: Positive = None,
    selected: Annotated[
        str | None,
        typer.Option(metavar="LABEL", help="The decision that selects, if it has another name."),
    ] = None,
    weights: Weights = None,
    tolerance: Annotated[
        float, typer.Option(help="The largest acceptable gap; 0.05 is 5 percentage points.")
    ] = 0.05,
    credibility: Annotated[float, typer.Option(help="How sure a verdict must be.")] = 0.95,
    pooling: Annotated[
        bool, typer.Option("--pooling", help="Let small groups borrow from similar ones (slower).")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="The seed of the random draws.")] = 0,
    report: Report = None,
    as_json: AsJson = False,
    encoding: Encoding = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
) -> None:
    """Say whether past decisions treat groups alike, and how sure that is."""
    with plain_messages() as notes:
        from subjfair.auditing import groups
        from subjfair.base.progress import working
        from subjfair.tables.files.reading import read_table
        from subjfair.tables.files.spelling import fold

        refuse_overwriting([report], [cases])
        if len({fold(column) for column in sensitive}) < len(sensitive):
            raise InputError("--sensitive names the same column twice.")
        columns = [name for name in (outcome, decision, *sensitive, weights) if name is not None]
        with working("Reading"):
            table = read_table(
                cases, columns=columns, encoding=encoding, decimal=decimal, sheet=sheet
            )
        result = groups.audit(
            outcome,
            decision,
            sensitive_features=sensitive,
            data=table,
            positive=positive,
            selected=selected,
            sample_weight=weights,
            tolerance=tolerance,
            credibility=credibility,
            pooling=pooling,
            rng=seed,
        )
        if report is not None:
            from subjfair.report import write_report

            with working("Writing the report"):
                write_report(result, report, title=f"Audit of {cases.name}", notes=notes)
        if as_json:
            typer.echo(json.dumps(_document(result, notes), indent=2, allow_nan=False))
        else:
            _show(result, report)


def _show(result: "Audit", report: Path | None) -> None:
    from subjfair.auditing import group_wording as wording
    from subjfair.cli.printing import say, show_table

    say(wording.headline(result), bold=True)
    say(" ".join(wording.reading(result)))
    show_table(*wording.gaps_table(result))
    say(wording.bounds_note(result))
    for name in result.gaps.index:
        say(f"\n{wording.title(name)}", bold=True)
        say(wording.explain(result, name))
    if hiring := wording.hiring_table(result):
        show_table(*hiring)
    for metric in wording.compared_metrics(result):
        show_table(*wording.rate_table(result, metric))
    for column, alone in wording.columns_alone(result).items():
        say(f"\nBy {column} alone. {wording.headline(alone)}", bold=True)
        for table in wording.summary_tables(alone):
            show_table(*table)
    if report is not None:
        say(f"\nWrote the report to {report}.")


def _document(result: "Audit", notes: list[str]) -> dict[str, Any]:
    from subjfair.auditing.group_wording import columns_alone

    labels, checks = result.tally.labels, result.diagnostics
    return {
        "format": "subjfair.audit",
        "version": JSON_VERSION,
        "tolerance": result.tolerance,
        "credibility": result.credibility,
        "seed": result.seed,
        "positive": None if labels.positive is None else labels.outcomes[labels.positive],
        "selected": None if labels.selected is None else labels.actions[labels.selected],
        "probabilities": result.tally.probabilities,
        "cases": result.tally.table.sum(),
        **_findings(result),
        "by_column": {name: _findings(alone) for name, alone in columns_alone(result).items()},
        "diagnostics": checks
        and {"divergences": checks.divergences, "quantities": _records(checks.table)},
        "notes": notes,
    }


def _findings(result: "Audit") -> dict[str, Any]:
    from subjfair.auditing.group_wording import headline

    gaps = _records(result.gaps.join(result.reasons))
    return {
        "summary": headline(result),
        "unknown": result.unknown,
        "gaps": {gap.pop("criterion"): gap for gap in gaps},
        "by_group": _records(result.by_group),
        "selection": None if result.selection is None else _records(result.selection),
    }


def _records(table: "pd.DataFrame") -> Any:
    """Return a table's rows as plain values, with null for a number that is not finite."""
    return json.loads(table.reset_index().to_json(orient="records", double_precision=15))
