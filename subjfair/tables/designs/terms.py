"""A term of a linear predictor: numbers of a row, times the coefficients that its labels choose."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from subjfair.base.types import FloatArray, IntArray
from subjfair.measures.splines import spline_basis
from subjfair.tables.designs.expressions import (
    Expression,
    Known,
    RowReader,
    check_finite,
    columns_of,
    evaluate,
)
from subjfair.tables.designs.factors import DesignFactor


@dataclass(frozen=True)
class Basis:
    """A number, its powers or a spline of it. The `knots` are in the standardised units."""

    source: Expression
    centre: float = 0.0
    scale: float = 1.0
    degree: int = 1
    knots: tuple[float, ...] = ()

    @property
    def size(self) -> int:
        """The number of functions."""
        return self.degree + len(self.knots)

    def at(self, numbers: FloatArray) -> FloatArray:
        """Return ``values[number, function]``."""
        return spline_basis((numbers - self.centre) / self.scale, self.knots, self.degree)


@dataclass(frozen=True, eq=False)
class DesignTerm:
    """Draws of ``coefficients[draw, cell, function]``, with a last axis if the response has one.

    The cells cross the `factors`, and the functions are the products of the `bases`. In both the
    last varies fastest. With neither, the term is an intercept.
    """

    factors: tuple[DesignFactor, ...]
    bases: tuple[Basis, ...]
    coefficients: FloatArray

    @property
    def n_cells(self) -> int:
        """The number of crossed levels."""
        return math.prod(factor.size for factor in self.factors)

    @property
    def n_functions(self) -> int:
        """The number of coefficients in each cell."""
        return math.prod(basis.size for basis in self.bases)

    def columns(self) -> Iterator[tuple[str, Known]]:
        """Yield each column that it reads, with what it may hold."""
        for factor in self.factors:
            yield from factor.columns()
        for basis in self.bases:
            yield from columns_of(basis.source)

    def positions(self, rows: RowReader) -> IntArray:
        """Return ``positions[row, function]`` of each row's coefficients among the term's."""
        cells = np.zeros(len(rows), dtype=np.intp)
        for factor in self.factors:
            cells = cells * factor.size + factor.cells(rows)
        return cells[:, None] * self.n_functions + np.arange(self.n_functions)

    def values(self, rows: RowReader) -> FloatArray:
        """Return ``values[row, function]``, by which those coefficients are multiplied."""
        values = np.ones((len(rows), 1))
        with np.errstate(all="ignore"):
            for basis in self.bases:
                functions = basis.at(evaluate(basis.source, rows))
                products = values[:, :, None] * functions[:, None, :]
                values = products.reshape(len(rows), values.shape[1] * basis.size)
        check_finite(values, [basis.source for basis in self.bases])
        return values
