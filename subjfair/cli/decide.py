"""`subjfair decide`: apply a saved rule to new cases."""

from pathlib import Path
from typing import Annotated

import typer

from subjfair.base.errors import InputError, warn
from subjfair.cli.app import app, plain_messages, refuse_overwriting
from subjfair.cli.options import Decimal, Encoding, Sheet


@app.command()
def decide(
    rule_file: Annotated[Path, typer.Argument(metavar="RULE", help="A saved rule.")],
    cases: Annotated[Path, typer.Argument(metavar="NEW_CASES", help="A table of its features.")],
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
            help="Keeps each person's luck from one rule to the next.", show_default=False
        ),
    ] = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
) -> None:
    """Apply a saved rule to new cases, and write each decision with its probabilities."""
    with plain_messages():
        import pandas as pd

        from subjfair.base.display import printable
        from subjfair.base.progress import working
        from subjfair.base.wording import counted
        from subjfair.loading import load
        from subjfair.rules.kinds.base import DecisionRule
        from subjfair.rules.kinds.lottery import draw_actions
        from subjfair.rules.kinds.table import Rule
        from subjfair.tables.column import MISSING
        from subjfair.tables.files.reading import read_table
        from subjfair.tables.files.values import respell
        from subjfair.tables.files.writing import write_table

        refuse_overwriting([out], [rule_file, cases])
        rule = load(rule_file)
        if not isinstance(rule, DecisionRule) or not all(isinstance(n, str) for n in rule.levels):
            raise InputError(f"{rule_file} is not a rule over a table of named columns.")
        features = {str(name): levels for name, levels in rule.levels.items()}
        # Read as text, so that a small batch is not taken for numbers or for yes and no.
        labelled = [
            name
            for name, levels in features.items()
            if any(isinstance(level, str) and level != MISSING for level in levels or ())
        ]
        if id_column in features:
            raise InputError(f"Column {id_column!r} is one of the rule's features, not an id.")

        with working("Deciding"):
            table = read_table(
                cases,
                columns=list(features),
                text=[*labelled, *filter(None, [id_column])],
                encoding=encoding,
                decimal=decimal,
                sheet=sheet,
            )
            for name, levels in features.items():
                if levels is not None:
                    table[name] = respell(table[name], levels)
            ids = table[id_column] if id_column else pd.Series(table.index + 1, name="row")
            chances = rule.probabilities(table)
            decisions = draw_actions(chances, ids, seed, rule.lottery_key)
            parts = [ids, decisions, chances.add_prefix("probability_")]
            if isinstance(rule, Rule) and not rule.cells.is_complete:
                parts.append(pd.Series(rule.cells.locate(table) < 0, name="fallback").astype(int))
            written = pd.concat(parts, axis="columns")
            if written.columns.has_duplicates:
                raise InputError(f"The output needs the name {ids.name!r}. Rename the id column.")
            write_table(written, out)

        if id_column is None and (drawn := (chances.max(axis="columns") < 1).sum()):
            warn(
                f"{drawn:,} decisions were drawn by row number, so they change if the rows "
                "move, and every file's first row gets the same luck. Give --id to tie them to "
                "the person."
            )
        shares = decisions.value_counts().reindex(chances.columns, fill_value=0)
        given = "; ".join(
            f"{n:,} got {action} ({n / len(table):.1%})" for action, n in shares.items()
        )
        typer.echo(printable(f"Wrote {counted(len(table), 'decision')} to {out}: {given}."))
