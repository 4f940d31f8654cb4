"""The errors and the warning that subjfair raises."""

import sys
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from types import FrameType
from typing import Any, NamedTuple, Self


class Argument(NamedTuple):
    """An argument that a message names, so that the command line can name its option instead."""

    name: str
    written: str = "{}="
    as_option: str = "{}"


def _as_keyword(argument: Argument) -> str:
    return argument.written.format(argument.name)


# How messages write an argument. The command line sets it, so that they name its options.
SPELLING: ContextVar[Callable[[Argument], str]] = ContextVar("spelling", default=_as_keyword)


def spell(*parts: str | Argument) -> str:
    """Join text and arguments into a message."""
    spelling = SPELLING.get()
    return "".join(spelling(part) if isinstance(part, Argument) else str(part) for part in parts)


class _Message(Exception):
    """A message made of text and of arguments."""

    def __init__(self, *parts: str | Argument, code: str | None = None) -> None:
        self._parts = parts
        self.code = code
        super().__init__(spell(*parts))

    @property
    def argument(self) -> str | None:
        """The name of the argument that is at fault, or that would mend it, if there is one."""
        return next((part.name for part in self._parts if isinstance(part, Argument)), None)

    def after(self, opening: str) -> Self:
        """Return the same message, with an `opening` that says where it arose."""
        return type(self)(opening, *self._parts, code=self.code)


class InputError(_Message, ValueError):
    """The data or an argument cannot be used. The message names the cause.

    Attributes
    ----------
    argument : str or None
        The argument that is at fault, or that would mend it.
    code : str or None
        The assumption that the rows refute, if that is the cause.

    Examples
    --------
    >>> import subjfair as sf
    >>> sf.DirichletNetwork(prior=-1)
    Traceback (most recent call last):
    subjfair.base.errors.InputError: prior must be positive and finite.
    """


class FormatError(InputError):
    """A saved file is damaged, is not subjfair's, or comes from a newer release."""


class NoRuleError(InputError):
    """No rule of the kind asked for can be certified to keep the promises, on this evidence.

    Attributes
    ----------
    promise : Gap, Ratio or Share
        The promise that is in the way.
    nearest : Gap, Ratio, Share or None
        That promise at the nearest limit which could be certified beside the others.
    rows : int or None
        About how many rows in all would certify the promises as they are. None if no number would.

    Examples
    --------
    >>> import subjfair as sf
    >>> cases = sf.datasets.make_lending(2000, rng=0)
    >>> belief = sf.DirichletNetwork().fit("income", "repaid", "group", data=cases)
    >>> sf.certified_rule(belief, promises=[sf.Ratio(), sf.Share(at_most=0)])
    Traceback (most recent call last):
    subjfair.base.errors.NoRuleError: No rule can be certified ...
    """

    promise: Any
    nearest: Any
    rows: int | None


class SolverError(RuntimeError):
    """An optimiser did not reach the optimum, so there is no answer to trust."""


class SubjfairWarning(_Message, UserWarning):
    """The result stands, with a caveat that its user should know."""


def warn(*parts: str | Argument) -> None:
    """Raise a `SubjfairWarning` that points at the first line outside this package."""
    frame: FrameType | None = sys._getframe()
    depth = 1
    while frame and frame.f_globals.get("__name__", "").startswith("subjfair."):
        frame = frame.f_back
        depth = depth + 1
    warnings.warn(SubjfairWarning(*parts), stacklevel=depth)
