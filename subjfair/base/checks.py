"""Checks of arguments, with messages that name the argument and its value."""

import difflib
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from types import UnionType
from typing import Any

import numpy as np

from subjfair.base.errors import Argument, InputError
from subjfair.base.limits import MAX_CREDIBILITY
from subjfair.base.types import FloatArray, Seed


def refusal(name: str, fault: str) -> InputError:
    """Return the error about an argument, or about whatever else `name` describes."""
    return InputError(Argument(name, "{}") if name.isidentifier() else name, f" {fault}")


def check_share(name: str, value: float, *, ends: bool = True) -> float:
    """Return a number between 0 and 1; `ends` says whether those two are allowed."""
    if not isinstance(value, Real) or not (0 <= value <= 1 if ends else 0 < value < 1):
        between = "between" if ends else "strictly between"
        raise refusal(name, f"must be {between} 0 and 1, not {value!r}.")
    return float(value)


def check_count(name: str, value: int, *, least: int = 1) -> int:
    """Return a whole number no smaller than `least`."""
    if not isinstance(value, Integral) or value < least:
        raise refusal(name, f"must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def whole_seed(rng: Seed) -> int:
    """Return a seed that can be written down, so that even an unseeded run can be repeated."""
    if isinstance(rng, Real | str):
        return check_count("rng", rng, least=0)
    return int(np.random.default_rng(rng).integers(2**32))


def check_choice(name: str, value: str, choices: Collection[str]) -> str:
    """Return one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise refusal(name, f"must be one of {listing(choices, most=20)}, not {value!r}.")
    return value


def check_numbers(name: str, values: Any, *, signed: bool = False) -> FloatArray:
    """Return a read-only copy of finite numbers, which may be negative only if `signed`."""
    try:
        array = np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise refusal(name, f"must hold numbers: {error}.") from None
    if not np.isfinite(array).all():
        raise refusal(name, f"has {(~np.isfinite(array)).sum():,} missing or infinite values.")
    if not signed and (array < 0).any():
        raise refusal(name, f"has {(array < 0).sum():,} negative values.")
    array.flags.writeable = False
    return array


def check_columns(wanted: Iterable[Any], present: Collection[Any]) -> None:
    """Refuse a column name that is not present, and suggest the nearest ones."""
    for name in wanted:
        if name not in present:
            folded = {str(column).casefold(): column for column in present}
            near = [folded[key] for key in difflib.get_close_matches(str(name).casefold(), folded)]
            hint = (
                f"Did you mean {listing(near)}?"
                if near
                else f"The columns are {listing(present, most=20)}."
            )
            raise InputError(f"There is no column {name!r}. {hint}")


def listing(values: Iterable[Any], most: int = 5) -> str:
    """Quote the first few values, for a message."""
    items = [value.item() if isinstance(value, np.generic) else value for value in values]
    shown = ", ".join(repr(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def called(column: object, otherwise: str) -> str:
    """Open a message with a column's name, if the user gave it one."""
    return f"Column {column!r}" if isinstance(column, str) else otherwise


def too_many_values(where: str, most: int) -> InputError:
    """Return the refusal of a column that has more labels than its limit."""
    return InputError(
        f"{where} has more than {most:,} different values, which is the limit. "
        "Is it an id, or a number that needs bins?"
    )


def unlabelled_array(name: str, words: Iterable[Any], instead: str) -> InputError:
    """Return the refusal of an array that would be matched to words in alphabetical order."""
    doubt = f"has no labels, and nothing says in which order it takes {listing(words)}."
    return refusal(name, f"{doubt} Give {instead}.")


def check_kind(name: str, value: Any, kind: type | UnionType, wanted: str) -> None:
    """Refuse an argument that is not of a `kind`, which `wanted` describes."""
    if not isinstance(value, kind):
        given = f"the class {value.__name__}" if isinstance(value, type) else type(value).__name__
        raise refusal(name, f"must be {wanted}, not {given}.")


def check_bound_credibility(credibility: float) -> float:
    """Return a credibility at which a one-sided bound means something, and can be drawn."""
    if not isinstance(credibility, Real) or not 0.5 <= credibility <= MAX_CREDIBILITY:
        limits = f"must be from 0.5 to {MAX_CREDIBILITY}, not {credibility!r}."
        raise refusal("credibility", f"{limits} For an error rate of 5%, give 0.95.")
    return float(credibility)
