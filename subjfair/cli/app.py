"""The application that the commands join, and how it speaks to its user.

Command modules import the library inside their functions, so that ``--help`` stays quick.
"""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperGroup

from subjfair.base.errors import SPELLING, Argument, InputError, SolverError, SubjfairWarning

# An argument is the option of the same name, but for these.
_OPTIONS = {
    "X": "features",
    "amounts": "amount",
    "rng": "seed",
    "sample_weight": "weights",
    "scores": "score",
    "sensitive_features": "sensitive",
    "y": "outcome",
    "y_true": "outcome",
}
_OUT_OF_MEMORY = "Out of memory. Try fewer rows or columns, or a machine with more memory."


class _Commands(TyperGroup):
    """Refuses an option that is given two values, of which a command would keep only the last."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None:
            with plain_messages():
                _refuse_lost_values(command, ctx, rest)
        return name, command, rest


def _refuse_lost_values(command: Any, parent: Any, args: list[str]) -> None:
    # Parse the line once beforehand, as if every option could be repeated.
    single = [p for p in command.params if p.param_type_name == "option" and not p.multiple]
    lenient = copy(command)
    lenient.params = [copy(p) for p in command.params]
    for each in lenient.params:
        each.multiple = each.param_type_name == "option"
    context = command.context_class(lenient, parent=parent, resilient_parsing=True)
    given, rest, _ = lenient.make_parser(context).parse_args([*args])
    for option in single:
        if len(set(given.get(option.name, ()))) > 1:
            names = " or ".join([*option.opts, *option.secondary_opts])
            raise InputError(f"Give {names} only once: it takes one value.")
    if rest and (inner := getattr(command, "commands", {}).get(rest[0])):
        _refuse_lost_values(inner, context, rest[1:])


app = typer.Typer(
    cls=_Commands,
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
    """Turn bad input or full memory into one line and exit status 1, and warnings into notes.

    Yields the list of notes so far, for commands that also put them in JSON or a report.
    """
    notes: list[str] = []

    def keep(message: Warning | str, *_: object) -> None:
        if (note := str(message)) not in notes:
            notes.append(note)

    spelling = SPELLING.set(_as_option)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", SubjfairWarning)
            warnings.showwarning = keep  # type: ignore[assignment]
            yield notes
    except (InputError, SolverError, OSError, MemoryError) as error:
        _say(f"Error: {_OUT_OF_MEMORY if _ran_out_of_memory(error) else error}")
        raise typer.Exit(1) from None
    finally:
        SPELLING.reset(spelling)
    for note in notes:
        _say(f"Note: {note}")


def _ran_out_of_memory(error: BaseException | None) -> bool:
    """Look behind an error too, since a reader blames the file for whatever stopped it."""
    if error is None:
        return False
    return isinstance(error, MemoryError) or _ran_out_of_memory(error.__context__)


def _as_option(argument: Argument) -> str:
    name = _OPTIONS.get(argument.name, argument.name).replace("_", "-")
    return argument.as_option.format(f"--{name}")


def _say(line: str) -> None:
    from subjfair.base.display import printable

    typer.echo(printable(" ".join(line.splitlines())), err=True)


def refuse_overwriting(inputs: Iterable[Path | None], **outputs: Path | None) -> None:
    """Refuse, before any work, an output that cannot be written or would cost another file.

    Each output comes under the name of its kind, such as ``report`` or ``table``.
    """
    from subjfair.base.atomic import check_output
    from subjfair.tables.files.finding import find_files
    from subjfair.tables.files.writing import table_suffix

    taken = {file.resolve() for path in filter(None, inputs) for file in find_files(path)}
    for kind, path in outputs.items():
        if path is None:
            continue
        if path.resolve() in taken:
            raise InputError(f"Writing {path} would replace a file that this command also uses.")
        taken.add(path.resolve())
        if kind == "table":
            table_suffix(path)
        check_output(path, kind)
