"""`subjfair audit-hindsight`: check a log of decisions against its own precedents."""

import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from subjfair.base.errors import InputError
from subjfair.cli.app import app, plain_messages, refuse_overwriting
from subjfair.cli.bundles import with_bundles
from subjfair.cli.files import FileOptions
from subjfair.cli.options import AsJson, split_names

if TYPE_CHECKING:
    import pandas as pd

    from subjfair.auditing.hindsight.audit import HindsightAudit

_SHOWN = 10


@app.command("audit-hindsight")
@with_bundles
def audit_hindsight(
    log: Annotated[Path, typer.Argument(metavar="LOG", help="A table of decisions, oldest first.")],
    decision: Annotated[
        str, typer.Option(metavar="COL", help="The amount, price or sentence that each got.")
    ],
    lipschitz: Annotated[
        float, typer.Option(metavar="K", help="How far decisions may differ per unit of distance.")
    ],
    features: Annotated[
        list[str] | None,
        typer.Option(metavar="COL,COL", help="Numeric columns that describe a person."),
    ] = None,
    metric: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="For --features: euclidean (default), cityblock or chebyshev."
        ),
    ] = None,
    context: Annotated[
        str | None,
        typer.Option(metavar="COL", help="Instead of --features, each person's category."),
    ] = None,
    distances: Annotated[
        Path | None,
        typer.Option(
            metavar="TABLE",
            help="For --context: a table with that column, and one of distances to each category.",
        ),
    ] = None,
    time: Annotated[
        str | None,
        typer.Option(metavar="COL", help="Numbers or year-first dates to order rows by."),
    ] = None,
    id_column: Annotated[
        str | None,
        typer.Option(
            "--id", metavar="COL", help="Names the decisions. By default, 1, 2, 3 by row."
        ),
    ] = None,
    lower_is_better: Annotated[
        bool, typer.Option("--lower-is-better", help="For prices and sentences.")
    ] = False,
    across_time: Annotated[
        bool, typer.Option("--across-time", help="Also forbid doing better than a precedent.")
    ] = False,
    tolerance: Annotated[
        float, typer.Option(metavar="AMOUNT", help="A shortfall to overlook, such as a cent.")
    ] = 0.0,
    fade: Annotated[
        float,
        typer.Option(
            metavar="AMOUNT",
            help="Check a weaker promise: a precedent fades by this with each later decision.",
        ),
    ] = 0.0,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write every violation to this table.")
    ] = None,
    as_json: AsJson = False,
    *,
    file: FileOptions,
) -> None:
    """Check that nobody was treated worse than a similar person before them."""
    with plain_messages() as notes:
        by_table = context is not None and distances is not None and not (features or metric)
        if not (by_table or (features and context is None and distances is None)):
            raise InputError("Give either --features, or both --context and --distances.")

        from subjfair.auditing.hindsight.audit import audit_hindsight as audit_log
        from subjfair.cli.printing import print_json
        from subjfair.tables.files.values import respell
        from subjfair.tables.files.writing import write_table

        refuse_overwriting([log, distances], table=out)
        columns = [context] if context else split_names(features) or []
        if decision in columns or id_column in (decision, *columns):
            raise InputError("The decision, the id and the features must be different columns.")
        table = file.read(
            log,
            columns=[decision, *columns, *([time] if time else [])],
            text=[id_column] if id_column else [],
        )
        table.index += 1
        apart = None
        if context and distances:
            apart = _read_distances(distances, context, file)
            table[context] = respell(table[context], apart.index)
        result = audit_log(
            columns,
            decision,
            distance=(metric or "euclidean") if apart is None else apart,
            lipschitz=lipschitz,
            fade=fade,
            higher_is_better=not lower_is_better,
            criterion="across_time" if across_time else "hindsight",
            tolerance=tolerance,
            times=time,
            ids=id_column,
            data=table,
        )
        if out is not None:
            rows = result.violations.reset_index()
            for name in ("context", "precedent_context"):
                rows[name] = rows[name].map(lambda c: str(c) if isinstance(c, tuple) else c)
            write_table(rows, out)
        if as_json:
            print_json("hindsight_audit", _as_json(result), notes)
        else:
            _show(result)


def _read_distances(path: Path, context: str, file: FileOptions) -> "pd.DataFrame":
    from subjfair.tables.files.values import respell

    table = replace(file, sheet=None, columns=None, missing=None).read(
        path, columns=[context], others=True
    )
    if table[context].isna().any():
        raise InputError(f"The column {context!r} of {path} has empty cells.")
    table = table.set_index(context)
    table.columns = respell(table.columns.to_series(), table.index)
    return table.loc[:, table.columns.isin(table.index)]


def _as_json(result: "HindsightAudit") -> dict[str, Any]:
    smallest = result.smallest_lipschitz
    return {
        "criterion": result.criterion,
        "fade": result.fade,
        "n": result.n,
        "passed": result.passed,
        "smallest_lipschitz": smallest if math.isfinite(smallest) else None,
        "violations": result.violations.reset_index().to_dict("records"),
    }


def _show(result: "HindsightAudit") -> None:
    from subjfair.base.wording import TextTable
    from subjfair.cli.printing import say, show

    say(result.describe())
    if result.passed:
        return
    worst = result.violations.nlargest(_SHOWN, "shortfall")
    amounts = ["decision", "precedent_decision", "distance", "limit", "shortfall"]
    text = worst[amounts].map("{:,.10g}".format)
    text.insert(1, "precedent", [str(id) for id in worst.precedent])
    rows = [[str(id), *cells] for id, *cells in text.itertuples()]
    header = ["Decision", "Got", "Precedent", "Which got", "Distance", "Limit", "Shortfall"]
    show(TextTable("The largest shortfalls", header, rows))
    if len(result.violations) > _SHOWN:
        say(f"--out writes all {len(result.violations):,}.")
