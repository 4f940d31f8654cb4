"""The application that the commands join, and how it speaks to its user.

Command modules import the library inside their functions, so that ``--help`` stays quick.
"""

import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import typer

from subjfair.base.errors import InputError, SolverError, SubjfairWarning

# The library's messages name its arguments. Here the same advice is about a flag.
_ARGUMENT = re.compile(r"(?<= )(bins|leave_out|pool|positive|selected)=(?=[ .])")

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def subjfair() -> None:
    """Fair decisions under uncertainty."""


@contextmanager
def plain_messages() -> Iterator[list[str]]:
    """Turn bad input into one line and exit status 1, and warnings into notes after the output.

    Yields the list of notes so far, for commands that also put them in JSON or a report.
    """
    notes: list[str] = []

    def keep(message: Warning | str, *_: object) -> None:
        if str(message) not in notes:
            notes.append(str(message))

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", SubjfairWarning)
            warnings.showwarning = keep  # type: ignore[assignment]
            yield notes
    except (InputError, SolverError, OSError) as error:
        _say(f"Error: {error}")
        raise typer.Exit(1) from None
    for note in notes:
        _say(f"Note: {note}")


def _say(line: str) -> None:
    from subjfair.base.display import printable

    line = _ARGUMENT.sub(lambda match: "--" + match[1].replace("_", "-"), line)
    typer.echo(printable(" ".join(line.splitlines())), err=True)


def refuse_overwriting(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    """Refuse an output that would replace an input, or another output."""
    taken = {path.resolve() for path in inputs}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise InputError(f"Writing {path} would replace a file that this command also uses.")
        taken.add(path.resolve())
