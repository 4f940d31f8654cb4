"""`subjfair audit-scores` and `subjfair audit-amounts`."""

from pathlib import Path
from typing import Annotated

import typer

from subjfair.base.errors import InputError
from subjfair.base.limits import HIDE_UNDER
from subjfair.cli import options
from subjfair.cli.app import app, plain_messages, refuse_overwriting
from subjfair.cli.bundles import with_bundles
from subjfair.cli.files import FileOptions
from subjfair.cli.group_options import GroupOptions, about_groups
from subjfair.cli.options import about_cases
from subjfair.cli.promise_options import Criteria, MinRatio, about_promises, chosen_promises
from subjfair.cli.row_options import RowOptions
from subjfair.cli.sections import Sectioned

_Cases = Annotated[Path, typer.Argument(metavar="CASES", help="A table of past cases.")]
_Reference = Annotated[
    str | None, about_groups(metavar="GROUP", help="The group to set each other beside.")
]
_Seed = Annotated[int, typer.Option(min=0, help="As in audit, but nothing is drawn.")]


@app.command("audit-scores", cls=Sectioned)
@with_bundles
def audit_scores(
    cases: _Cases,
    score: Annotated[str, about_cases(metavar="COL", help="The score. High ones are selected.")],
    outcome: Annotated[
        str | None,
        about_cases(metavar="COL", help="What happened. Without it, only selection is compared."),
    ] = None,
    positive: options.Positive = None,
    lower_is_better: Annotated[
        bool, about_cases("--lower-is-better", help="Select low scores, as for a score of risk.")
    ] = False,
    *,
    rows: RowOptions,
    groups: GroupOptions,
    reference: _Reference = None,
    criterion: Criteria = None,
    tolerance: Annotated[float, about_promises(help="The largest acceptable gap.")] = 0.05,
    min_ratio: MinRatio = None,
    cutoff: Annotated[
        list[float] | None, typer.Option(metavar="N", help="A cut-off to show. Repeatable.")
    ] = None,
    top: Annotated[
        list[str] | None,
        typer.Option(metavar="N", help="The top 10%, or the top 250, to show. Repeatable."),
    ] = None,
    credibility: options.Credibility = 0.95,
    seed: _Seed = 0,
    report: options.Report = None,
    hide_under: options.HideUnder = HIDE_UNDER,
    as_json: options.AsJson = False,
    file: FileOptions,
) -> None:
    """Say whether a score treats groups alike, at every cut-off at once."""
    with plain_messages() as notes:
        from subjfair.auditing.rankings.audit import audit_scores as run
        from subjfair.cli.numeric_output import deliver

        refuse_overwriting([cases], report=report)
        promises, tops = chosen_promises(criterion, tolerance, min_ratio), [*map(_top, top or ())]
        columns = [outcome, score, *rows.columns]
        table, sensitive = file.read_audited(cases, groups.sensitive, columns, rows.clusters)
        result = run(
            outcome,
            score,
            sensitive_features=sensitive,
            data=table,
            positive=positive,
            lower_is_better=lower_is_better,
            promises=promises,
            tolerance=tolerance,
            reference=reference,
            credibility=credibility,
            rng=seed,
            **rows.keywords(),
            **groups.keywords(),
        )
        deliver(result.asking(cutoff or [], tops), cases, report, hide_under, as_json, notes)


@app.command("audit-amounts", cls=Sectioned)
@with_bundles
def audit_amounts(
    cases: _Cases,
    amount: Annotated[str, about_cases(metavar="COL", help="The price, limit or prediction.")],
    outcome: Annotated[
        str | None, about_cases(metavar="COL", help="The true amount, if it was predicted.")
    ] = None,
    strata: Annotated[
        list[str] | None,
        about_cases(metavar="COL", help="Compare people who share this. Repeat it to cross."),
    ] = None,
    *,
    rows: RowOptions,
    groups: GroupOptions,
    reference: _Reference = None,
    tolerance: Annotated[
        float | None,
        typer.Option(help="The largest acceptable gap, in the amounts' units. Verdicts need it."),
    ] = None,
    credibility: options.Credibility = 0.95,
    seed: _Seed = 0,
    report: options.Report = None,
    hide_under: options.HideUnder = HIDE_UNDER,
    as_json: options.AsJson = False,
    file: FileOptions,
) -> None:
    """Say whether prices, limits or predicted amounts treat groups alike."""
    with plain_messages() as notes:
        from subjfair.auditing.amounts.audit import audit_amounts as run
        from subjfair.cli.numeric_output import deliver

        refuse_overwriting([cases], report=report)
        strata = options.split_names(strata)
        options.refuse_repeats("strata", strata or ())
        columns = [outcome, amount, *rows.columns, *(strata or ())]
        table, sensitive = file.read_audited(cases, groups.sensitive, columns, rows.clusters)
        result = run(
            outcome,
            amount,
            sensitive_features=sensitive,
            data=table,
            tolerance=tolerance,
            strata=strata or None,
            reference=reference,
            credibility=credibility,
            rng=seed,
            **rows.keywords(),
            **groups.keywords(),
        )
        deliver(result, cases, report, hide_under, as_json, notes)


def _top(typed: str) -> float:
    try:
        if typed.endswith("%"):
            return float(typed[:-1]) / 100
        return int(typed) if typed.isdigit() else float(typed)
    except ValueError:
        raise InputError(f"--top takes 10%, 0.1 or a number of cases, not {typed!r}.") from None
