"""The errors and the warning that subjfair raises."""

import sys
import warnings
from types import FrameType


class InputError(ValueError):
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


class SolverError(RuntimeError):
    """An optimiser did not reach the optimum, so there is no answer to trust."""


class SubjfairWarning(UserWarning):
    """The result stands, with a caveat that its user should know."""


def warn(message: str) -> None:
    """Raise a `SubjfairWarning` that points at the first line outside this package."""
    frame: FrameType | None = sys._getframe()
    depth = 1
    while frame and frame.f_globals.get("__name__", "").startswith("subjfair."):
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, SubjfairWarning, stacklevel=depth)
