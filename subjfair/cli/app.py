"""The application that the commands join, and how it speaks to its user.

Command modules import the library inside their functions, so that ``--help`` stays quick.
"""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import typer

from subjfair.base.errors import Argument, InputError, SolverError, SubjfairWarning

# An argument is the option of the same name, but for these.
_OPTIONS = {
    "amounts": "amount",
    "rng": "seed",
    "sample_weight": "weights",
    "scores": "score",
    "sensitive_features": "sensitive",
    "y_true": "outcome",
}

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
        if (note := with_options(message)) not in notes:
            notes.append(note)

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", SubjfairWarning)
            warnings.showwarning = keep  # type: ignore[assignment]
            yield notes
    except (InputError, SolverError, OSError) as error:
        _say(f"Error: {with_options(error)}")
        raise typer.Exit(1) from None
    for note in notes:
        _say(f"Note: {note}")


def with_options(message: Exception | str) -> str:
    """Return a message with the option in place of each argument that it names."""

    def option(argument: Argument) -> str:
        name = _OPTIONS.get(argument.name, argument.name).replace("_", "-")
        return argument.as_option.format(f"--{name}")

    ours = isinstance(message, InputError | SubjfairWarning)
    return message.spelled(option) if ours else str(message)  # type: ignore[union-attr]


def _say(line: str) -> None:
    from subjfair.base.display import printable

    typer.echo(printable(" ".join(line.splitlines())), err=True)


def refuse_overwriting(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    """Refuse an output that would replace an input, or another output."""
    taken = {path.resolve() for path in inputs}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise InputError(f"Writing {path} would replace a file that this command also uses.")
        taken.add(path.resolve())
