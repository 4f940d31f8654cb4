"""One labelled column: its values in order, and its bins if it is numeric."""

import datetime
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.checks import called, listing
from subjfair.base.errors import InputError, warn
from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.base.wording import counted
from subjfair.tables.spelling import meaning_of

MISSING = "(missing)"
EXACT_BELOW = 2**53  # From here on, one float stands for several whole numbers.
_SINGLE_BELOW = 2**24  # The same, in single precision.
_LISTED = 10  # levels in a message


def as_label(value: Any) -> Label:
    """Return the plain value that stands for `value`, whichever library held it."""
    if isinstance(value, str):
        return str(value) if value.strip() else MISSING
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, Integral):
        return int(value)
    if pd.isna(value) is True:
        return MISSING
    if isinstance(value, Real | Decimal) and np.isfinite(number := float(value)):
        if isinstance(value, Decimal) and value == value.to_integral_value():
            return int(value)
        # A whole-number column becomes floats as soon as one value is missing.
        return int(number) if number.is_integer() else number
    if isinstance(value, datetime.date | np.datetime64):
        return str(pd.Timestamp(value).isoformat().removesuffix("T00:00:00"))
    return str(value)


def as_values(labels: Sequence[Label]) -> Any:
    """Return labels as an array: of numbers or truths if they all are, and else of objects."""
    return np.array(labels, dtype=object if any(isinstance(each, str) for each in labels) else None)


def positions_in(known: Iterable[Label], labels: Iterable[Label]) -> IntArray:
    """Return where each label stands among the `known` ones, or -1."""
    position = {label: i for i, label in enumerate(known)}
    return np.array([position.get(label, -1) for label in labels], dtype=np.intp)


def factorize(values: pd.Series) -> tuple[IntArray, list[Label]]:
    """Return each row's position in a list of labels, which may hold repeats."""
    try:
        codes, distinct = pd.factorize(_as_written(values), use_na_sentinel=False)
    except TypeError as error:
        raise InputError(
            f"{called(values.name, 'The input')} must hold plain labels: {error}."
        ) from None
    return codes, [as_label(value) for value in distinct.tolist()]


def check_exact_ids(ids: pd.Series) -> None:
    """Refuse ids that a float has rounded, or would, since several people may then share one."""
    if (rounded := _rounded(ids)) is not None:
        raise InputError(
            f"{called(ids.name, 'ids')} holds {rounded}, which has more digits than a float keeps, "
            "so different ids may have become one. Read them from their source as text or integers."
        )


def _rounded(values: pd.Series) -> Any:
    """Return a number whose label may stand for other numbers too, if there is one."""
    held = values.cat.categories if isinstance(values.dtype, pd.CategoricalDtype) else values
    if held.dtype.kind == "f":
        large = held[
            abs(held) >= (EXACT_BELOW if held.dtype.itemsize >= 8 else _SINGLE_BELOW)
        ].dropna()
        return next((number for number in large if np.isfinite(number)), None)
    if held.dtype.kind != "O" or pd.api.types.infer_dtype(held) in ("string", "integer"):
        return None
    for value in held:
        if isinstance(value, float) and EXACT_BELOW <= abs(value) < np.inf:
            return value
        if isinstance(value, Decimal) and value.is_finite():
            label = as_label(value)
            if label != value and Decimal(str(label)) != value:
                return value
    return None


@dataclass(frozen=True)
class Column:
    """The values that a column takes. With `edges` they are bins, each closed on the right."""

    name: Label
    levels: tuple[Label, ...] = ()
    edges: tuple[float, ...] | None = None
    is_ordered: bool = field(default=False, compare=False)  # by the user. A file does not keep it.

    @classmethod
    def binned(cls, name: Label, edges: Iterable[float]) -> "Column":
        """Return a column that cuts numbers at `edges`, and is open at both ends."""
        cuts = tuple(float(edge) for edge in edges)
        text = [f"{as_label(cut)}" for cut in cuts]
        inner = [f"({low}, {high}]" for low, high in pairwise(text)]
        levels = (f"<= {text[0]}", *inner, f"> {text[-1]}") if cuts else ("any",)
        return cls(name, levels, cuts)

    @property
    def is_alphabetical(self) -> bool:
        """Whether only their spelling orders the levels, so that a position says nothing."""
        if self.is_ordered or self.edges is not None or len(self.levels) < 2:
            return False
        if list(self.levels) != sorted(self.levels, key=_order):
            return False
        # Text such as "no" and "yes", or "1" and "2", has the order of its numbers.
        meanings = [meaning_of(level) for level in self.levels if level != MISSING]
        are_words = any(isinstance(each, str) for each in meanings)
        has_text = any(isinstance(level, str) for level in self.levels)
        return has_text and (are_words or meanings != sorted(meanings))

    def learn(self, values: pd.Series) -> tuple["Column", IntArray]:
        """Return this column with any new values added, and each row's level in it."""
        codes, labels = self._factorize(values)
        long = any(isinstance(label, int) and abs(label) >= _SINGLE_BELOW for label in labels)
        if long and (rounded := _rounded(values)) is not None:
            warn(
                f"{called(values.name, 'The input')} holds {rounded}, which has more digits than a "
                "float keeps, so different labels may have become one. Use text or integers."
            )
        known = set(self.levels)
        levels = [*self.levels, *(label for label in dict.fromkeys(labels) if label not in known)]
        is_ordered = self.is_ordered and len(levels) == len(self.levels)
        if isinstance(values.dtype, pd.CategoricalDtype) and values.dtype.ordered:
            is_ordered = True
            rank = {as_label(value): i for i, value in enumerate(values.dtype.categories)}
            levels.sort(key=lambda label: rank.get(label, len(rank)))
        elif self.edges is None and list(self.levels) == sorted(self.levels, key=_order):
            levels.sort(key=_order)
        column = replace(self, levels=tuple(levels), is_ordered=is_ordered)
        return column, positions_in(column.levels, labels)[codes]

    def encode(self, values: pd.Series) -> IntArray:
        """Return each row's level, and refuse a value that the column has never held."""
        codes, labels = self._factorize(values)
        levels = positions_in(self.levels, labels)
        if (levels < 0).any():
            raise self.refusal(values.name, labels, codes)
        return np.asarray(levels[codes])

    def refusal(self, name: object, labels: list[Label], codes: IntArray) -> InputError:
        """Name the values that the column has never held, among the rows ``labels[codes]``."""
        new = np.flatnonzero(positions_in(self.levels, labels) < 0)
        unknown = [labels[at] for at in new]
        rows = counted(np.isin(codes, new).sum(), "row")
        where = called(name, called(self.name, "The input"))
        if set(unknown) == {MISSING}:
            return InputError(
                f"{where} is missing in {rows}, and never was in the fitted data. "
                "Fill those in or leave them out."
            )
        amount = len(self.levels) > _LISTED and not any(isinstance(u, str) for u in unknown)
        return InputError(
            f"{where} holds {listing(unknown)} in {rows}, which the fitted data never did. "
            f"It held {listing(self.levels, most=_LISTED)}."
            + (" If it is an amount, cut it into bins when fitting." if amount else "")
        )

    def _factorize(self, values: pd.Series) -> tuple[IntArray, list[Label]]:
        if self.edges is None:
            return factorize(values)
        numbers = as_numbers(self.name, values)
        bins = np.searchsorted(self.edges, numbers, side="left")
        names = self.levels[: len(self.edges) + 1]
        if np.isnan(numbers).any():
            return np.where(np.isnan(numbers), len(names), bins), [*names, MISSING]
        return bins, list(names)


def as_numbers(name: Label, values: pd.Series) -> FloatArray:
    """Return a numeric column, with NaN where a value is missing."""
    try:
        return np.asarray(_as_written(values).to_numpy(dtype=float, na_value=np.nan))
    except (TypeError, ValueError) as error:
        raise InputError(f"{called(name, 'The input')} must hold numbers: {error}.") from None


def _as_written(values: pd.Series) -> pd.Series:
    """Widen single precision through its shortest decimal, so that its 0.7 is a file's 0.7."""
    if values.dtype.kind != "f" or values.dtype.itemsize >= 8:
        return values
    distinct, rows = np.unique(values.to_numpy(np.float32, na_value=np.nan), return_inverse=True)
    return pd.Series(distinct.astype(str).astype(float)[rows], name=values.name)


def _order(label: Label) -> tuple[bool, bool, Any]:
    """Sort numbers, then text, then the missing value."""
    return label == MISSING, isinstance(label, str), label
