"""Arithmetic on a row's columns, as a tree of named operations."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import special

from subjfair.base.checks import called, check_columns, listing
from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.base.wording import counted
from subjfair.tables.column import Column, as_numbers, factorize, positions_in

_NUMPY = (
    "add", "subtract", "multiply", "divide", "power", "negative", "positive", "floor_divide",
    "remainder", "minimum", "maximum", "absolute", "sign", "floor", "ceil", "trunc", "rint",
    "square", "sqrt", "cbrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p",
    "sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "arcsinh", "arctanh",
    "equal", "not_equal", "less", "less_equal", "greater", "greater_equal",
    "logical_and", "logical_or", "logical_not", "where", "clip",
)  # fmt: skip

#: All that a saved expression can call. Each works on one row at a time.
OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _NUMPY},
    "expit": special.expit,
    "logit": special.logit,
}


def n_operands(operator: str) -> int:
    """Return how many operands one of the `OPERATORS` takes."""
    return getattr(OPERATORS[operator], "nin", 3)  # Only where and clip are not ufuncs.


class RowReader:
    """Rows whose columns are each converted and checked once, however many terms read them."""

    def __init__(self, rows: pd.DataFrame) -> None:
        self._rows = rows
        self._numbers: dict[str, FloatArray] = {}
        self._labels: dict[str, tuple[IntArray, list[Label]]] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def numbers(self, name: str) -> FloatArray:
        """Return a column of finite numbers."""
        if name not in self._numbers:
            numbers = as_numbers(name, self._column(name))
            if bad := int(np.count_nonzero(~np.isfinite(numbers))):
                raise InputError(
                    f"{called(name, 'The input')} is missing or infinite in {counted(bad, 'row')}. "
                    "Fill those in or leave them out."
                )
            self._numbers[name] = numbers
        return self._numbers[name]

    def labels(self, name: str) -> tuple[IntArray, list[Label]]:
        """Return each row's position in a list of the column's labels."""
        if name not in self._labels:
            self._labels[name] = factorize(self._column(name))
        return self._labels[name]

    def _column(self, name: str) -> pd.Series:
        check_columns([name], self._rows.columns)
        column = self._rows[name]
        if column.ndim > 1:
            raise InputError(f"The rows have more than one column called {name!r}.")
        return column


@dataclass(frozen=True)
class Lookup:
    """A number for each label of a column, as when it is compared with one of them."""

    column: str
    levels: tuple[Label, ...]
    values: tuple[float, ...]


@dataclass(frozen=True)
class Operation:
    """One of the `OPERATORS`, applied to other expressions."""

    operator: str
    operands: tuple["Expression", ...]


#: Text is the name of a column, and a float is a constant.
Expression: TypeAlias = str | float | Lookup | Operation
#: A column's known labels; no labels, if it may hold new ones; or None, if it holds numbers.
Known: TypeAlias = tuple[Label, ...] | None


def columns_of(expression: Expression) -> Iterator[tuple[str, Known]]:
    """Yield each column that an expression reads, with what it may hold."""
    if isinstance(expression, str):
        yield expression, None
    elif isinstance(expression, Lookup):
        yield expression.column, expression.levels
    elif isinstance(expression, Operation):
        for operand in expression.operands:
            yield from columns_of(operand)


def evaluate(expression: Expression, rows: RowReader) -> FloatArray:
    """Return an expression's value in each row, which must be finite."""
    with np.errstate(all="ignore"):
        values = _evaluate(expression, rows)
    check_finite(values, [expression])
    return values


def check_finite(values: FloatArray, expressions: list[Expression]) -> None:
    """Refuse ``values[row, ...]`` that are not finite, and name the columns that gave them."""
    finite = np.isfinite(values)
    if finite.all():
        return
    bad = int(np.count_nonzero(~finite.reshape(len(values), -1).all(axis=1)))
    names = {name: None for each in expressions for name, _ in columns_of(each)}
    raise InputError(
        f"The model's transform of {listing(names)} is undefined or infinite in "
        f"{counted(bad, 'row')}, as the logarithm of 0 would be. Correct those or leave them out."
    )


def _evaluate(expression: Expression, rows: RowReader) -> FloatArray:
    if isinstance(expression, str):
        return rows.numbers(expression)
    if isinstance(expression, Lookup):
        codes, labels = rows.labels(expression.column)
        known = Column(expression.column, expression.levels)
        positions = positions_in(known.levels, labels)
        if (positions < 0).any():
            raise known.refusal(known.name, labels, codes)
        return np.array(expression.values)[positions[codes]]
    if not isinstance(expression, Operation):
        return np.full(len(rows), expression)
    operands = [_evaluate(operand, rows) for operand in expression.operands]
    values = np.array(OPERATORS[expression.operator](*operands), dtype=float)
    # A comparison would hide an undefined operand. The branch that `where` leaves does no harm.
    for operand in operands[:1] if expression.operator == "where" else operands:
        values[np.isnan(operand)] = np.nan
    return values
