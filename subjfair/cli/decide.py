"""`subjfair decide`: apply a saved rule to new cases."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from subjfair.base.errors import InputError
from subjfair.cli.app import app, plain_messages, refuse_overwriting
from subjfair.cli.bundles import with_bundles
from subjfair.cli.files import FileOptions
from subjfair.cli.options import split_names


@app.command()
@with_bundles
def decide(
    rule_file: Annotated[Path, typer.Argument(metavar="RULE", help="A saved rule.")],
    cases: Annotated[
        Path, typer.Argument(metavar="NEW_CASES", help="A table with the columns that it reads.")
    ],
    out: Annotated[
        Path, typer.Option(metavar="DECISIONS", help="Where to write: csv, tsv, parquet or xlsx.")
    ],
    id_column: Annotated[
        str | None,
        typer.Option(
            "--id",
            metavar="COL",
            help="Who each row is. A person then gets the same decision in any order or batch.",
        ),
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(
            help="Keeps each person's draw from one rule to the next.", show_default=False
        ),
    ] = None,
    utility: Annotated[
        str | None,
        typer.Option(
            metavar="FILE.py:NAME", help="The rule's utility function, if it has one. FILE is run."
        ),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(metavar="FILE.py:NAME", help="Its model, if that is code. FILE is run."),
    ] = None,
    features: Annotated[
        str | None,
        typer.Option(metavar="FILE.py:NAME", help="Its function of features, if it has one."),
    ] = None,
    reasons: Annotated[
        bool, typer.Option(help="Name what counts against each person. With trees that is slow.")
    ] = True,
    trust: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="lightgbm, xgboost, or the full name of a type that the rule's learner holds. "
            "The file can then call it, so you must trust its maker. May be repeated.",
            show_default=False,
        ),
    ] = None,
    *,
    file: FileOptions,
) -> None:
    """Apply a saved rule to new cases, and write each decision with what lies behind it."""
    with plain_messages():
        from subjfair.base.display import printable
        from subjfair.base.wording import counted
        from subjfair.cli.code import named_code
        from subjfair.cli.decide_input import stream_cases
        from subjfair.cli.decide_table import Decisions
        from subjfair.rules.kinds.base import DecisionRule
        from subjfair.storage.loading import load
        from subjfair.tables.files.writing import write_batches

        refuse_overwriting([rule_file, cases], table=out)
        code = named_code(utility=utility, model=model, features=features)
        rule = load(rule_file, trusted=split_names(trust) or [], **code)
        unfit = f"{rule_file} is not a rule over a table of named columns."
        if not isinstance(rule, DecisionRule):
            raise InputError(unfit)
        if {type(name) for name in rule.levels} != {str}:
            raise InputError(f"{unfit} Fit it on a frame's columns, not on arrays, to use it here.")
        decisions = Decisions(rule, id_column, seed, reasons=reasons, missing=file.missing or ())
        with closing(stream_cases(cases, rule.levels, file, id_column, out)) as batches:
            write_batches(decisions.of(batches, out.resolve().parent), out)

        total = decisions.counts.total()
        counts = {action: decisions.counts[action] for action in rule.payoffs.actions.labels}
        given = "; ".join(f"{n:,} got {action} ({n / total:.1%})" for action, n in counts.items())
        typer.echo(printable(f"Wrote {counted(total, 'decision')} to {out}: {given}."))
