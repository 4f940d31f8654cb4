"""`subjfair audit-hindsight`: check a log of decisions against its own precedents."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from subjfair.base.errors import InputError
from subjfair.cli.app import app
from subjfair.cli.bundles import with_bundles
from subjfair.cli.files import FileOptions
from subjfair.cli.options import split_names
from subjfair.cli.running import OutputOptions, running

if TYPE_CHECKING:
    import pandas as pd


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
    *,
    output: OutputOptions,
    file: FileOptions,
) -> None:
    """Check that nobody was treated worse than a similar person before them."""
    with running(output, log, distances, table=out) as run:
        by_table = context is not None and distances is not None and not (features or metric)
        if not (by_table or (features and context is None and distances is None)):
            raise InputError("Give either --features, or both --context and --distances.")

        from subjfair.auditing.hindsight.audit import audit_hindsight as audit_log
        from subjfair.tables.files.values import respell
        from subjfair.tables.files.writing import write_table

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
        elif not result.passed:
            run.last_words.append(f"--out writes all {len(result.violations):,} violations.")
        run.deliver(result)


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
