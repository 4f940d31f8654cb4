"""A linear predictor: its terms, what they read from a row, and their draws."""

from typing import Annotated, Self, Union

import msgspec
import numpy as np
from msgspec import Struct

from subjfair.base.checks import check_choice, check_numbers
from subjfair.base.errors import InputError
from subjfair.base.types import Label
from subjfair.storage.documents import Numbers
from subjfair.tables.designs.expressions import (
    OPERATORS,
    Expression,
    Lookup,
    Operation,
    n_operands,
)
from subjfair.tables.designs.factors import Coding, DesignFactor, FactorKind
from subjfair.tables.designs.predictor import LinearPredictor
from subjfair.tables.designs.terms import Basis, DesignTerm


class SavedLookup(Struct, tag="lookup"):
    """A number for each label of a column."""

    column: str
    levels: tuple[Label, ...]
    values: tuple[float, ...]


class SavedOperation(Struct, tag="operation"):
    """A named operator, and what it is applied to."""

    operator: str
    operands: list[Union[str, float, SavedLookup, "SavedOperation"]]


SavedExpression = str | float | SavedLookup | SavedOperation


class SavedCoding(Struct):
    """The levels of a column or an expression."""

    source: SavedExpression
    levels: tuple[Label, ...]


class SavedDesignFactor(Struct):
    """Crossed levels, and what becomes of a new one."""

    codings: Annotated[list[SavedCoding], msgspec.Meta(min_length=1)]
    kind: FactorKind

    @classmethod
    def of(cls, factor: DesignFactor) -> Self:
        codings = [SavedCoding(_saved(each.source), each.levels) for each in factor.codings]
        return cls(codings, factor.kind)

    def opened(self) -> DesignFactor:
        codings = [Coding(_opened(each.source), _distinct(each.levels)) for each in self.codings]
        return DesignFactor(tuple(codings), self.kind)


class SavedBasis(Struct, omit_defaults=True):
    """A number, its powers, or a spline with interior knots in standardised units."""

    source: SavedExpression
    centre: float = 0.0
    scale: Annotated[float, msgspec.Meta(gt=0)] = 1.0
    degree: Annotated[int, msgspec.Meta(ge=0)] = 1
    knots: tuple[float, ...] = ()

    @classmethod
    def of(cls, basis: Basis) -> Self:
        return cls(_saved(basis.source), basis.centre, basis.scale, basis.degree, basis.knots)

    def opened(self) -> Basis:
        check_numbers("A basis", [self.centre, self.scale, *self.knots], signed=True)
        if (np.diff(self.knots) < 0).any():
            raise InputError("the knots of a spline are out of order.")
        return Basis(_opened(self.source), self.centre, self.scale, self.degree, self.knots)


class SavedDesignTerm(Struct):
    """Factors and bases, with ``coefficients[draw][cell][function]`` and perhaps ``[k]``."""

    factors: list[SavedDesignFactor]
    bases: list[SavedBasis]
    coefficients: Numbers

    @classmethod
    def of(cls, term: DesignTerm) -> Self:
        factors = [SavedDesignFactor.of(factor) for factor in term.factors]
        bases = [SavedBasis.of(basis) for basis in term.bases]
        return cls(factors, bases, term.coefficients)

    def opened(self) -> DesignTerm:
        factors = tuple(factor.opened() for factor in self.factors)
        bases = tuple(basis.opened() for basis in self.bases)
        term = DesignTerm(factors, bases, self.coefficients)
        shape = self.coefficients.shape
        if shape[1:3] != (term.n_cells, term.n_functions) or len(shape) > 4 or 0 in shape:
            raise InputError("a term's coefficients do not match its levels and functions.")
        return term


class SavedPredictor(Struct):
    """A sum of terms."""

    terms: list[SavedDesignTerm]

    @classmethod
    def of(cls, predictor: LinearPredictor) -> Self:
        return cls([SavedDesignTerm.of(term) for term in predictor.terms])

    def opened(self) -> LinearPredictor:
        terms = tuple(term.opened() for term in self.terms)
        shapes = {(len(term.coefficients), term.coefficients.shape[3:]) for term in terms}
        if len(shapes) != 1:
            raise InputError("its predictor has no terms, or terms with different draws.")
        return LinearPredictor(terms)


def _saved(expression: Expression) -> SavedExpression:
    if isinstance(expression, Lookup):
        return SavedLookup(expression.column, expression.levels, expression.values)
    if isinstance(expression, Operation):
        return SavedOperation(expression.operator, [_saved(each) for each in expression.operands])
    return expression


def _opened(saved: SavedExpression) -> Expression:
    if isinstance(saved, SavedLookup):
        if len(check_numbers("A lookup", saved.values, signed=True)) != len(saved.levels):
            raise InputError(f"the labels of {saved.column!r} do not match their numbers.")
        return Lookup(saved.column, _distinct(saved.levels), saved.values)
    if isinstance(saved, SavedOperation):
        operator = check_choice("An operator", saved.operator, OPERATORS)
        if len(saved.operands) != n_operands(operator):
            raise InputError(f"the operator {operator!r} has the wrong number of operands.")
        return Operation(operator, tuple(_opened(each) for each in saved.operands))
    return saved


def _distinct(levels: tuple[Label, ...]) -> tuple[Label, ...]:
    if not levels or len(set(levels)) < len(levels):
        raise InputError("a column's labels are absent or repeated.")
    return levels
