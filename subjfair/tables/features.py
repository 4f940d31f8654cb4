"""Frames of numbers and text, turned into the terms of a linear model."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from subjfair.base.checks import listing
from subjfair.base.errors import InputError
from subjfair.base.limits import MAX_TERMS
from subjfair.base.types import FloatArray, Label
from subjfair.base.wording import counted
from subjfair.tables.axis import Axis
from subjfair.tables.column import MISSING, Column, as_numbers, factorize, positions_in


@dataclass(frozen=True)
class Number:
    """A numeric column: one standardised term, and one that marks gaps if fitting saw any."""

    name: Label
    centre: float
    scale: float
    gaps: bool

    @classmethod
    def of(cls, name: Label, values: pd.Series, weights: FloatArray) -> "Number":
        """Measure a column's mean and standard deviation."""
        numbers = _finite(name, values)
        known = ~np.isnan(numbers)
        numbers = numbers[known]
        weights = weights[known]
        centre = np.average(numbers, weights=weights)
        variance = np.average((numbers - centre) ** 2, weights=weights)
        scale = np.sqrt(variance) if np.ptp(numbers) else 1.0
        return cls(name, float(centre), float(scale), not known.all())

    @property
    def terms(self) -> list[str]:
        """The names of the terms."""
        return [str(self.name), *[f"{self.name}={MISSING}"] * self.gaps]

    def encode(self, values: pd.Series, lenient: bool = False) -> FloatArray:
        """Return ``[row, term]``. If `lenient`, a gap where there was none counts as the mean."""
        standard = (_finite(self.name, values) - self.centre) / self.scale
        missing = np.isnan(standard)
        if missing.any() and not self.gaps and not lenient:
            raise InputError(
                f"Column {self.name!r} is missing in {counted(missing.sum(), 'row')}, which it "
                "never was in the fitted data."
            )
        return np.column_stack([np.nan_to_num(standard), missing][: len(self.terms)])


@dataclass(frozen=True)
class Category:
    """A column of labels: one term for each."""

    name: Label
    levels: tuple[Label, ...]

    @property
    def terms(self) -> list[str]:
        """The names of the terms."""
        return [f"{self.name}={level}" for level in self.levels]

    def encode(self, values: pd.Series, lenient: bool = False) -> FloatArray:
        """Return ``[row, term]``. A new label is refused or, if `lenient`, gets no term."""
        if lenient:
            codes, labels = factorize(values)
            n = len(self.levels)
            return np.eye(n + 1, n)[positions_in(self.levels, labels)[codes]]
        return np.eye(len(self.levels))[Column(self.name, self.levels).encode(values)]


@dataclass(frozen=True)
class Bands(Category):
    """A numeric column cut at `edges`: one term for each bin that held a case."""

    edges: tuple[float, ...]

    @property
    def terms(self) -> list[str]:
        """The names of the terms, in which "=" would turn "> 700" into "=> 700"."""
        return [f"{self.name} {level}" for level in self.levels]

    def encode(self, values: pd.Series, lenient: bool = False) -> FloatArray:
        """Return ``[row, term]``. A bin that was empty counts as a new label."""
        bins, codes = Column.binned(self.name, self.edges).learn(values)
        return super().encode(pd.Series(np.array(bins.levels)[codes], name=values.name), lenient)


@dataclass(frozen=True)
class Features:
    """How each column of x enters a linear model, after an intercept."""

    columns: tuple[Number | Category, ...]

    @classmethod
    def of(
        cls, cells: Axis, weights: FloatArray, categories: Collection[Label], narrowed: bool = False
    ) -> "Features":
        """Plan the terms from the distinct rows. `categories` are labels even if numbers.

        Too many terms are refused or, if `narrowed`, the widest columns are left out.
        """
        frame = rows_of(cells)

        def plan(i: int, column: Column) -> Number | Category:
            if column.edges is not None:
                held = tuple(column.levels[code] for code in np.unique(cells.codes[:, i]))
                return Bands(column.name, held, column.edges)
            if column.name not in categories and holds_numbers(column):
                return Number.of(column.name, frame.iloc[:, i], weights)
            return Category(column.name, column.levels)

        features = cls(tuple(plan(i, column) for i, column in enumerate(cells.columns)))
        while len(features.terms) > MAX_TERMS:
            widest = max(features.columns, key=lambda column: len(column.terms))
            if narrowed:
                features = cls(tuple(each for each in features.columns if each is not widest))
                continue
            raise InputError(
                f"x makes {len(features.terms):,} terms, past the limit of {MAX_TERMS}. "
                f"Column {widest.name!r} makes {len(widest.terms):,} of them."
            )
        return features

    @property
    def terms(self) -> list[str]:
        """The names of the terms."""
        return ["(intercept)", *(term for column in self.columns for term in column.terms)]

    @property
    def categories(self) -> list[Label]:
        """The names of the columns of labels."""
        return [column.name for column in self.columns if isinstance(column, Category)]

    @property
    def levels(self) -> dict[Label, tuple[Label, ...] | None]:
        """The labels of each column, or None where it takes numbers."""
        return {c.name: c.levels if type(c) is Category else None for c in self.columns}

    @property
    def bins(self) -> dict[Label, list[float]]:
        """The edges of each binned column."""
        return {c.name: list(c.edges) for c in self.columns if isinstance(c, Bands)}

    def select(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Pick the columns from a frame, as a `Rule` does."""
        return Axis.empty(Column(column.name) for column in self.columns).select(frame)

    def design(self, frame: pd.DataFrame, lenient: bool = False) -> FloatArray:
        """Return ``design[row, term]``."""
        if len(frame) == 0:
            return np.empty((0, len(self.terms)))
        if not self.columns:
            return np.ones((len(frame), 1))
        frame = self.select(frame)
        parts = [column.encode(frame.iloc[:, i], lenient) for i, column in enumerate(self.columns)]
        return np.column_stack([np.ones(len(frame)), *parts])


def rows_of(cells: Axis) -> pd.DataFrame:
    """Return the feature values of each cell, with None for a missing one."""
    rows = {}
    for column, codes in zip(cells.columns, cells.codes.T, strict=True):
        values = [None if level == MISSING else level for level in column.levels]
        rows[column.name] = pd.Series(np.array(values, dtype=object)[codes], dtype=object)
    return pd.DataFrame(rows)


def members_of(cells: Axis) -> pd.DataFrame:
    """Return a row that falls in each cell. Unlike in `rows_of`, a bin gives a number in it."""
    rows = rows_of(cells)
    for column, codes in zip(cells.columns, cells.codes.T, strict=True):
        if column.edges is not None:
            rows[column.name] = np.array([*column.edges, np.inf, np.nan])[codes]
    return rows


def holds_numbers(column: Column) -> bool:
    """Say whether a column is numeric, and refuse one that is partly so."""
    values = [level for level in column.levels if level != MISSING]
    others = [value for value in values if isinstance(value, str | bool)]
    if others and len(others) < len(values):
        raise InputError(
            f"Column {column.name!r} holds {listing(others)} among its numbers. Make those "
            "missing, or make the column categorical."
        )
    return bool(values) and not others


def _finite(name: Label, values: pd.Series) -> FloatArray:
    numbers = as_numbers(name, values)
    if infinite := np.isinf(numbers).sum():
        raise InputError(f"Column {name!r} is infinite in {counted(infinite, 'row')}.")
    return numbers
