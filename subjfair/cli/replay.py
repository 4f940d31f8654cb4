"""`subjfair replay`: try the regression ratchet on a table of past cases."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from subjfair.base.errors import InputError
from subjfair.cli.app import app
from subjfair.cli.bundles import with_bundles
from subjfair.cli.files import FileOptions, sensitive_columns
from subjfair.cli.options import Positive, about_cases, about_output, refuse_repeats, split_names
from subjfair.cli.running import OutputOptions, running

if TYPE_CHECKING:
    import pandas as pd


_PICTURES = (".png", ".svg", ".pdf")


@app.command()
@with_bundles
def replay(
    cases: Annotated[Path, typer.Argument(metavar="CASES", help="Past cases, oldest first.")],
    outcome: Annotated[str, about_cases(metavar="COL", help="Whether each loan went well.")],
    features: Annotated[
        list[str], about_cases(metavar="COL,COL", help="Numeric columns that describe a person.")
    ],
    gain: Annotated[
        str, typer.Option(metavar="AMOUNT|COL", help="What a good loan earns, or its column.")
    ],
    loss: Annotated[
        Any,
        typer.Option(
            metavar="AMOUNT|COL", parser=str, help="What a bad loan costs, or its column."
        ),
    ] = 1.0,
    lipschitz: Annotated[
        float, typer.Option(metavar="K", help="How far decisions may differ per unit of distance.")
    ] = 1.0,
    fade: Annotated[
        float, typer.Option(metavar="AMOUNT", help="How much a precedent weakens each decision.")
    ] = 0.0,
    distance: Annotated[
        str, typer.Option(metavar="NAME", help="euclidean, cityblock or chebyshev.")
    ] = "euclidean",
    standardise: Annotated[
        bool, typer.Option("--standardise", help="Measure features in standard deviations.")
    ] = False,
    past: Annotated[
        int,
        typer.Option(metavar="N", min=0, help="Learn from the first N rows, and replay the rest."),
    ] = 0,
    delay: Annotated[
        int, typer.Option(metavar="N", help="How many decisions later each outcome comes.")
    ] = 0,
    on_misfit: Annotated[
        str, typer.Option(metavar="NAME", help="warn, or hold to stop rising if outcomes drift.")
    ] = "warn",
    try_lipschitz: Annotated[
        list[float] | None, typer.Option(metavar="K", help="Show what this K costs. Repeatable.")
    ] = None,
    try_fade: Annotated[
        list[float] | None,
        typer.Option(metavar="AMOUNT", help="Show what this fade costs. Repeatable."),
    ] = None,
    sensitive: Annotated[
        list[str] | None, about_cases(metavar="COL,COL", help="Groups, for an audit of approvals.")
    ] = None,
    positive: Positive = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Seeds who is approved.")] = 0,
    out: Annotated[Path | None, about_output(metavar="FILE", help="Write every decision.")] = None,
    plot: Annotated[Path | None, about_output(metavar="FILE", help="A png, svg or pdf.")] = None,
    *,
    output: OutputOptions,
    file: FileOptions,
) -> None:
    """Show what learning online, fair in hindsight, would have earned on past cases."""
    with running(output, cases, table=out, plot=plot) as run:
        import subjfair as sf
        from subjfair.base.atomic import atomic_path
        from subjfair.tables.files.writing import check_length, write_table

        if plot and plot.suffix.lower() not in _PICTURES:
            raise InputError(f"Cannot draw {plot}: end its name in .png, .svg or .pdf.")
        columns = split_names(features) or []
        lists = sensitive or []
        refuse_repeats("features, with --outcome,", [*columns, outcome])
        stakes = {"gain": _amount_or_column(gain), "loss": _amount_or_column(loss)}
        own = {name: column for name, column in stakes.items() if isinstance(column, str)}
        wanted = [*dict.fromkeys([*columns, outcome, *own.values()])]
        table = file.read(cases, columns=wanted, lists=lists, compared=[outcome])
        groups = sensitive_columns(lists, table)
        _refuse_blanks(table[wanted])
        table.index += 1
        if past >= len(table):
            raise InputError(f"There are {len(table):,} rows, so --past {past} leaves none.")
        if out:
            check_length(len(table) - past, out)
        X = _features(table[columns], standardise)
        good = _went_well(table[outcome], positive)
        promise: dict[str, Any] = {"distance": distance, "lipschitz": lipschitz, "fade": fade}
        # A column covers every row, so the policy's own amount is then never used.
        common: dict[str, Any] = stakes | dict.fromkeys(own, 1.0)
        policy = sf.RegressionRatchet(
            **common, horizon=len(X) - past, on_misfit=on_misfit, **promise
        )
        if past:
            amounts = {name: table[column].iloc[:past] for name, column in own.items()}
            policy.learn(X.iloc[:past], good.iloc[:past], **amounts)
        whose = table[groups].iloc[past:] if groups else None
        later = X.iloc[past:], good.iloc[past:]
        amounts = {name: table[column].iloc[past:] for name, column in own.items()}
        result = sf.replay(
            policy, *later, **amounts, sensitive_features=whose, delay=delay, rng=seed
        )
        if try_lipschitz or try_fade:
            result = result.with_costs(
                lipschitz=[lipschitz, *(try_lipschitz or [])], fade=[fade, *(try_fade or [])]
            )
        if out:
            write_table(result.decisions.reset_index(names="row"), out)
        if plot:
            with atomic_path(plot, "plot") as temporary:
                result.plot().savefig(temporary, format=plot.suffix[1:].lower(), dpi=150)
        # The headline gives the policy's caveats, which were warnings too.
        run.notes[:] = [note for note in run.notes if note not in result.caveats]
        run.deliver(result)


def _amount_or_column(given: str) -> float | str:
    try:
        return float(given)
    except ValueError:
        return given


def _refuse_blanks(table: "pd.DataFrame") -> None:
    from subjfair.base.wording import counted
    from subjfair.tables.rows import first_row

    for name, is_blank in table.isna().items():
        if is_blank.any():
            where = counted(is_blank.sum(), "row") + first_row(table.index, is_blank)
            raise InputError(f"Column {name!r} is blank in {where}. Fill those in or drop them.")


def _features(table: "pd.DataFrame", standardise: bool) -> "pd.DataFrame":
    from subjfair.base.checks import called, check_numbers

    X = table.apply(lambda c: check_numbers(called(c.name, "A feature"), c, signed=True))
    return X / X.std(ddof=0).replace(0, 1) if standardise else X


def _went_well(outcomes: "pd.Series", positive: str | None) -> "pd.Series":
    import pandas as pd

    from subjfair.base.checks import listing
    from subjfair.promises.labels import require_positive
    from subjfair.tables.files.values import respell

    if outcomes.nunique() != 2:
        raise InputError(
            f"Column {outcomes.name!r} needs two outcomes, but has {listing(outcomes.unique())}."
        )
    labels = sorted(outcomes.unique().tolist())
    named = None if positive is None else respell(pd.Series([positive]), labels).iloc[0]
    return outcomes == labels[require_positive(labels, named, "A replay")]
