"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Encoding = Annotated[
    str | None,
    typer.Option(
        "--encoding",
        metavar="NAME",
        help="Encoding of a CSV or TSV file that is not UTF-8, such as windows-1252 or utf-16.",
    ),
]
Decimal = Annotated[
    str | None,
    typer.Option(
        "--decimal",
        metavar="MARK",
        help="The file's decimal mark, '.' or ','. The other then separates thousands.",
    ),
]
Sheet = Annotated[
    str | None,
    typer.Option("--sheet", metavar="NAME", help="The sheet of an xlsx file that holds the cases."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON, for programs.")]
Report = Annotated[
    Path | None, typer.Option("--report", metavar="HTML", help="Also write a report to hand on.")
]
Positive = Annotated[
    str | None,
    typer.Option(metavar="LABEL", help="The positive outcome, unless it is 1, yes or true."),
]
Weights = Annotated[
    str | None, typer.Option(metavar="COL", help="How many cases each row stands for.")
]


def split_names(lists: list[str] | None) -> list[str] | None:
    """Return the columns of an option that takes commas, repeats or both."""
    if lists is None:
        return None
    return [name.strip() for names in lists for name in names.split(",") if name.strip()]
