"""`subjfair audit`: whether the decisions in a file treat groups alike."""

from pathlib import Path
from typing import Annotated

import typer

from subjfair.cli.app import app, plain_messages, refuse_overwriting
from subjfair.cli.bundles import with_bundles
from subjfair.cli.files import FileOptions
from subjfair.cli.options import (
    AsJson,
    Clusters,
    Positive,
    Report,
    Weights,
)
from subjfair.promises.criteria import CRITERIA


@app.command()
@with_bundles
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
    clusters: Clusters = None,
    criterion: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help=f"Judge only this. Repeatable. One of impact_ratio, {', '.join(CRITERIA)}.",
        ),
    ] = None,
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
    *,
    file: FileOptions,
) -> None:
    """Say whether past decisions treat groups alike, and how sure that is."""
    with plain_messages() as notes:
        from subjfair.auditing.groups.audit import audit as audit_groups
        from subjfair.base.checks import check_share
        from subjfair.base.progress import working
        from subjfair.cli.audit_output import audit_as_json, show_audit
        from subjfair.cli.printing import print_json, say
        from subjfair.promises.promise import Gap, Ratio

        refuse_overwriting([report], [cases])
        columns = [outcome, decision, weights]
        gap = check_share("tolerance", tolerance)
        promises = [Ratio() if c == Ratio().name else Gap(c, gap) for c in criterion or ()]
        table, sensitive = file.read_audited(cases, sensitive, columns, clusters)
        result = audit_groups(
            outcome,
            decision,
            sensitive_features=sensitive,
            data=table,
            positive=positive,
            selected=selected,
            sample_weight=weights,
            clusters=clusters,
            promises=promises or None,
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
            print_json("audit", audit_as_json(result), notes)
        else:
            show_audit(result)
            if report is not None:
                say(f"\nWrote the report to {report}.")
