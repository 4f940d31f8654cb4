"""The draws of a linear predictor for any rows."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from subjfair.base.types import BoolArray, FloatArray, IntArray
from subjfair.tables.designs.expressions import Known, RowReader
from subjfair.tables.designs.terms import DesignTerm

_MOST_DENSE_CELLS = 40  # With more, to fetch a row's coefficient is quicker than to multiply all.
_IN_CACHE = 2**15  # numbers


@dataclass(frozen=True, eq=False)
class DesignRows:
    """A design matrix, whose terms with many levels are kept as positions and values."""

    dense: FloatArray
    positions: IntArray
    values: FloatArray

    def __len__(self) -> int:
        return len(self.dense)

    def __getitem__(self, rows: slice | IntArray | BoolArray) -> "DesignRows":
        return DesignRows(self.dense[rows], self.positions[rows], self.values[rows])


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    """A sum of one or more terms, which share their draws and any axis of the response."""

    terms: tuple[DesignTerm, ...]

    @property
    def n_draws(self) -> int:
        """The number of draws."""
        return len(self.terms[0].coefficients)

    @property
    def response_shape(self) -> tuple[int, ...]:
        """``(k,)`` if each row has k predictors, as for a categorical outcome, and else ``()``."""
        return self.terms[0].coefficients.shape[3:]

    @property
    def columns(self) -> list[str]:
        """The columns that it reads."""
        return [*self.levels]

    @cached_property
    def levels(self) -> dict[str, Known]:
        """Each column's known labels; ``()`` if it may hold new ones; None if it holds numbers."""
        levels: dict[str, Known] = {}
        for term in self.terms:
            for name, known in term.columns():
                # Of two uses of a column, the stricter says what it may hold.
                if known or levels.get(name, ()) == ():
                    levels[name] = known
        return levels

    def __call__(self, rows: pd.DataFrame) -> FloatArray:
        """Return a new array, ``eta[draw, row]`` or ``eta[draw, row, k]``."""
        return self.times(self.design(rows))

    def design(self, rows: pd.DataFrame) -> DesignRows:
        """Check and encode rows. The result can be sliced by rows."""
        reader = RowReader(rows)
        dense = np.zeros((len(rows), self._dense.shape[1]))
        positions, values = _entries(self._narrow_terms, reader)
        np.put_along_axis(dense, positions, values, axis=1)
        return DesignRows(dense, *_entries(self._wide_terms, reader))

    def times(self, design: DesignRows) -> FloatArray:
        """Return the predictor of encoded rows."""
        eta = self._dense @ design.dense.T
        if self._wide_terms and len(design):
            _add_fetched(eta, self._wide, design)
        if not self.response_shape:
            return eta
        by_response = eta.reshape(self.n_draws, *self.response_shape, len(design))
        return np.ascontiguousarray(by_response.swapaxes(1, 2))

    @cached_property
    def _narrow_terms(self) -> list[DesignTerm]:
        return [term for term in self.terms if term.n_cells <= _MOST_DENSE_CELLS]

    @cached_property
    def _wide_terms(self) -> list[DesignTerm]:
        return [term for term in self.terms if term.n_cells > _MOST_DENSE_CELLS]

    @cached_property
    def _dense(self) -> FloatArray:
        return self._side_by_side(self._narrow_terms)

    @cached_property
    def _wide(self) -> FloatArray:
        return self._side_by_side(self._wide_terms)

    def _side_by_side(self, terms: list[DesignTerm]) -> FloatArray:
        """Return ``coefficients[draw and response, position]``."""
        height = self.n_draws * math.prod(self.response_shape)
        blocks: list[FloatArray] = [np.empty((height, 0))]
        for term in terms:
            blocks.append(np.moveaxis(term.coefficients, (1, 2), (-2, -1)).reshape(height, -1))
        return np.ascontiguousarray(np.hstack(blocks))


def _entries(terms: list[DesignTerm], rows: RowReader) -> tuple[IntArray, FloatArray]:
    """Return the positions and the values of each row's entries in the terms' design matrix."""
    positions: list[IntArray] = [np.empty((len(rows), 0), dtype=np.intp)]
    values: list[FloatArray] = [np.empty((len(rows), 0))]
    start = 0
    for term in terms:
        positions.append(start + term.positions(rows))
        values.append(term.values(rows))
        start += term.n_cells * term.n_functions
    return np.hstack(positions), np.hstack(values)


def _add_fetched(eta: FloatArray, coefficients: FloatArray, design: DesignRows) -> None:
    """Add the terms with many levels, a few draws at a time so that the work stays in the cache."""
    positions = np.ascontiguousarray(design.positions.T)
    values = np.ascontiguousarray(design.values.T)
    is_slope = (values != 1).any(axis=1)
    step = max(1, _IN_CACHE // len(design))
    for start in range(0, len(eta), step):
        draws = slice(start, start + step)
        for entry, chosen in enumerate(positions):
            fetched = coefficients[draws].take(chosen, axis=1, mode="clip")  # It skips a check.
            if is_slope[entry]:
                fetched *= values[entry]
            eta[draws] += fetched
