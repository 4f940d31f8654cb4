"""The errors and the warning that subjfair raises."""

import sys
import warnings
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple, Self


class Argument(NamedTuple):
    """An argument that a message names, so that the command line can name its option instead."""

    name: str
    written: str = "{}="
    as_option: str = "{}"


class _Message(Exception):
    """A message made of text and of arguments."""

    def __init__(self, *parts: str | Argument) -> None:
        self._parts = parts
        super().__init__(self.spelled(lambda argument: argument.written.format(argument.name)))

    @property
    def argument(self) -> str | None:
        """The name of the argument that is at fault, or that would mend it, if there is one."""
        return next((part.name for part in self._parts if isinstance(part, Argument)), None)

    def after(self, opening: str) -> Self:
        """Return the same message, with an `opening` that says where it arose."""
        return type(self)(opening, *self._parts)

    def spelled(self, spell: Callable[[Argument], str]) -> str:
        """Return the message with each argument as `spell` writes it."""
        return "".join(spell(p) if isinstance(p, Argument) else str(p) for p in self._parts)


class InputError(_Message, ValueError):
    """The data or an argument cannot be used. The message names the cause.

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
        frame, depth = frame.f_back, depth + 1
    warnings.warn(SubjfairWarning(*parts), stacklevel=depth)
