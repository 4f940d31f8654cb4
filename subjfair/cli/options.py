"""Options that several commands share."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from subjfair.base.errors import InputError

# The sections of a command's help, if it has any.
about_cases = partial(typer.Option, rich_help_panel="The cases")
about_file = partial(typer.Option, rich_help_panel="Reading the file")
about_output = partial(typer.Option, rich_help_panel="Output")

AsJson = Annotated[bool, about_output("--json", help="Print the result as JSON, for programs.")]
Report = Annotated[
    Path | None, about_output("--report", metavar="HTML", help="Also write a report to hand on.")
]
HideUnder = Annotated[
    int,
    about_output(min=0, metavar="N", help="The report hides the rates of groups under N people."),
]
Positive = Annotated[
    str | None,
    about_cases(metavar="LABEL", help="The positive outcome, unless it is 1, yes or true."),
]
Weights = Annotated[
    str | None, about_cases(metavar="COL", help="How many cases each row stands for.")
]
Clusters = Annotated[
    str | None, about_cases(metavar="COL", help="Whose row it is, if people have several.")
]
Credibility = Annotated[float, typer.Option(help="How sure a verdict must be.")]
Seed = Annotated[int, typer.Option(min=0, help="The seed of the random draws.")]


def split_names(lists: list[str] | None) -> list[str] | None:
    """Return the columns of an option that takes commas, repeats or both."""
    if lists is None:
        return None
    return [name.strip() for names in lists for name in names.split(",") if name.strip()]


def refuse_repeats(option: str, columns: Sequence[str]) -> None:
    """Refuse an option that names one column twice, however it is spelt."""
    from subjfair.tables.spelling import fold

    if len(set(map(fold, columns))) < len(columns):
        raise InputError(f"--{option} names the same column twice.")
