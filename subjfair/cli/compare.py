"""`subjfair compare`: whether a new model is fairer than the current one, and at what cost."""

from pathlib import Path
from typing import Annotated, Any

import typer

from subjfair.base.errors import InputError
from subjfair.base.limits import HIDE_UNDER
from subjfair.cli import options
from subjfair.cli.app import app, plain_messages, refuse_overwriting
from subjfair.cli.bundles import with_bundles
from subjfair.cli.files import FileOptions
from subjfair.cli.group_options import GroupOptions
from subjfair.cli.options import about_cases
from subjfair.cli.promise_options import ParityOptions
from subjfair.cli.row_options import RowOptions
from subjfair.cli.sections import Sectioned


@app.command(cls=Sectioned)
@with_bundles
def compare(
    cases: Annotated[Path, typer.Argument(metavar="CASES", help="A table of past cases.")],
    decision: Annotated[
        list[str],
        about_cases(metavar="COL", help="A model's decisions. Repeat it, the baseline first."),
    ],
    outcome: Annotated[str | None, about_cases(metavar="COL", help="What happened.")] = None,
    positive: options.Positive = None,
    selected: Annotated[
        list[str] | None, about_cases(metavar="LABEL", help="A decision that selects. Repeatable.")
    ] = None,
    cutoff: Annotated[
        list[str] | None,
        about_cases(metavar="[COL=]N", help="Select scores from N up, in all models or in each."),
    ] = None,
    utility: Annotated[
        list[str] | None,
        about_cases(
            metavar="OUTCOME,DECISION=N",
            help="What a decision is worth under an outcome. Repeat it for each pair.",
        ),
    ] = None,
    *,
    rows: RowOptions,
    groups: GroupOptions,
    parity: ParityOptions,
    credibility: options.Credibility = 0.95,
    seed: options.Seed = 0,
    report: options.Report = None,
    hide_under: options.HideUnder = HIDE_UNDER,
    as_json: options.AsJson = False,
    file: FileOptions,
) -> None:
    """Say whether each model is fairer than the first, and at what cost."""
    with plain_messages() as notes:
        from subjfair.auditing.comparing.compare import compare as compare_models

        refuse_overwriting([cases], report=report)
        options.refuse_repeats("decision", decision)
        columns = [outcome, *decision, *rows.columns]
        table, sensitive = file.read_audited(cases, groups.sensitive, columns, rows.clusters)
        result = compare_models(
            outcome,
            decision,
            sensitive_features=sensitive,
            data=table,
            positive=positive,
            selected=selected,
            cutoff=_cutoffs(cutoff or []),
            promises=parity.promises(),
            utility=_utility(utility) if utility else None,
            credibility=credibility,
            rng=seed,
            **rows.keywords(),
            **groups.keywords(),
        )
        if report is not None:
            from subjfair.report import write_report

            write_report(result, report, source=cases.name, notes=notes, hide_under=hide_under)
        _show(result, notes, report, as_json)


def _cutoffs(typed: list[str]) -> Any:
    parts = [each.rpartition("=") for each in typed]
    found = {model: n if n == "median" else _number("cutoff", n) for model, _, n in parts}
    if len(found) < len(typed) or ("" in found and len(found) > 1):
        raise InputError("Give --cutoff once for all the models, or as COL=N once for each.")
    return found.get("", found)


def _utility(typed: list[str]) -> Any:
    import pandas as pd

    parts = [each.rpartition("=") for each in typed]
    cells = {tuple(pair.split(",")): _number("utility", n) for pair, _, n in parts}
    if len(cells) == len(typed) and all(len(pair) == 2 for pair in cells):
        table = pd.Series(cells).unstack()
        if table.notna().all(axis=None):
            return table
    raise InputError("Give --utility as OUTCOME,DECISION=N, once for each outcome and decision.")


def _number(option: str, typed: str) -> float:
    try:
        return float(typed)
    except ValueError:
        raise InputError(f"--{option} needs a number, not {typed!r}.") from None


def _show(result: Any, notes: list[str], report: Path | None, as_json: bool) -> None:
    from subjfair.auditing.comparing import result as words
    from subjfair.auditing.groups import findings, sentences
    from subjfair.cli.printing import plain_values, print_json, say, show

    if as_json:
        body = {"summary": words.comparison_headline(result), "caveats": result.caveats}
        body |= {"credibility": result.credibility, "baseline": next(iter(result.audits))}
        body["assumptions"] = result.assumptions.to_document()
        for name in ("changes", "costs", "switches"):
            body[name] = plain_values(getattr(result, name).reset_index(), "records")
        body["audits"] = {
            model: {"summary": sentences.headline(own), "gaps": plain_values(own.gaps, "index")}
            for model, own in result.audits.items()
        }
        print_json("comparison", body, notes)
        return
    say(words.comparison_headline(result), bold=True)
    show(words.comparison_context(result), *words.comparison_tables(result))
    for model, own in result.audits.items():
        say(f"\n{model} alone. {sentences.headline(own)}", bold=True)
        show(findings.gaps_table(own))
    if report is not None:
        say(f"\nWrote the report to {report}.")
