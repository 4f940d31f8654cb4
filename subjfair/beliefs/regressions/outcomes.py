"""What a regression predicts, and its draws for a batch of rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.checks import check_columns, listing
from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.measures.interpolation import of_rows
from subjfair.measures.likelihood import Likelihood, Parameters
from subjfair.measures.probabilities import mean_probabilities, with_outcomes
from subjfair.measures.quadrature import OfOutcome
from subjfair.tables.column import Column, as_values, positions_in

_SIDES = {"left": -1, "none": 0, "right": 1}


@dataclass(frozen=True, eq=False)
class Outcome:
    """Labels with a probability each, or numbers with a likelihood.

    A utility takes the outcome itself. A criterion compares people in the same band of it.
    """

    own_labels: Sequence[Label] = ()
    likelihood: Likelihood | None = None
    edges: tuple[float, ...] | None = None  # between the bands. A likelihood has 0 or more.
    censored_by: str | None = None  # the column that says which recorded outcomes are only limits

    @property
    def labels(self) -> list[Label]:
        """The bands, or the model's own labels if it has no bands."""
        return [*(self.own_labels if self.edges is None else Column.binned(0, self.edges).levels)]

    def in_bands(self, y: FloatArray, _: IntArray) -> FloatArray:
        """Return ``[band, ..., row]``: 1 for the band of each outcome, or else for its label."""
        if self.edges is None:
            return 1.0 * np.equal.outer(as_values(self.own_labels), y)
        return 1.0 * np.equal.outer(np.arange(len(self.edges) + 1), np.searchsorted(self.edges, y))

    def sides(self, rows: pd.DataFrame) -> IntArray | None:
        """Return on which side of its recorded value each outcome lies, if any may be censored."""
        if self.censored_by is None:
            return None
        check_columns([self.censored_by], rows.columns)
        status = rows[self.censored_by].astype(object)
        if not (is_known := status.isin(_SIDES)).all():
            raise InputError(
                f"Column {self.censored_by!r} must hold {listing(_SIDES)}, not "
                f"{listing(status[~is_known].unique())}."
            )
        return np.asarray(status.map(_SIDES), dtype=int)

    def check_bands(self, y: FloatArray, sides: IntArray | None) -> None:
        """Refuse censored outcomes that could be in more than one band."""
        if sides is None or not self.edges:
            return
        is_open = np.where(sides > 0, y < self.edges[-1], y > self.edges[0]) & (sides != 0)
        is_open |= (sides > 0) & (y == self.edges[-1])
        if is_open.any():
            raise InputError(
                f"{is_open.sum():,} censored outcomes could be in more than one band. Put every "
                "edge of outcome_bands where nobody is yet censored, or leave the bands out."
            )


@dataclass(frozen=True, eq=False)
class Predicted(ABC):
    """The draws for a batch of rows. A function of the outcome knows them by their `rows`."""

    outcome: Outcome
    rows: IntArray
    n_draws: int

    @property
    def probabilities(self) -> FloatArray:
        """The draws of each band's or label's probability, as in `measures.probabilities`."""
        n_bands = len(self.outcome.labels)
        if n_bands == 1:
            return np.ones((self.n_draws, len(self.rows), 1))
        if n_bands == 2:
            return self.expect(lambda y, rows: self.outcome.in_bands(y, rows)[1:])[0].clip(0, 1)
        return np.moveaxis(self.expect(self.outcome.in_bands).clip(0, 1), 0, -1)

    @abstractmethod
    def at(self, draws: IntArray) -> "Predicted":
        """Return only some of the draws."""

    @abstractmethod
    def expect(self, function: OfOutcome) -> FloatArray:
        """Return a function's expectation in each draw, as ``[output, draw, row]``."""

    @abstractmethod
    def mean_of(self, function: OfOutcome) -> FloatArray:
        """Return its expectation under the posterior predictive, as ``[output, row]``."""

    @abstractmethod
    def log_likelihood(self, y: Any, sides: IntArray | None) -> FloatArray:
        """Return ``[draw, row]``, given what was recorded of this batch's outcomes."""

    def mean_if_censored(self, function: OfOutcome, y: FloatArray, sides: IntArray) -> FloatArray:
        """Return ``[output, row]``: a function's mean, given that each outcome is beyond `y`."""

        def beyond(outcomes: FloatArray, rows: IntArray) -> FloatArray:
            own = np.searchsorted(self.rows, rows)
            is_possible = 1.0 * ((outcomes - y[own]) * sides[own] >= 0)[None]
            values = np.where(is_possible, function(outcomes, rows), 0)
            return np.concatenate([is_possible, values])

        means = self.mean_of(beyond)
        # Where the model all but rules that out, the outcome is just past its limit.
        at_limit = np.array(function(y, self.rows), dtype=float)
        return np.divide(means[1:], means[0], out=at_limit, where=means[0] > 1e-6)


@dataclass(frozen=True, eq=False)
class PredictedLabels(Predicted):
    """Draws of the probabilities of the model's own labels."""

    draws: FloatArray

    @property
    def probabilities(self) -> FloatArray:
        return self.draws if self.outcome.edges is None else super().probabilities

    def at(self, draws: IntArray) -> Predicted:
        return replace(self, n_draws=len(draws), draws=self.draws[draws])

    def expect(self, function: OfOutcome) -> FloatArray:
        values = self._at_each_label(function)
        if self.draws.ndim == 2:
            return np.asarray(values[:, :1] + self.draws * (values[:, 1:] - values[:, :1]))
        return np.asarray((self.draws.swapaxes(0, 1) @ values.T).T)

    def mean_of(self, function: OfOutcome) -> FloatArray:
        values = self._at_each_label(function)
        return np.asarray((values * mean_probabilities(self.draws).T).sum(axis=1))

    def log_likelihood(self, y: Any, sides: IntArray | None) -> FloatArray:
        seen = positions_in(self.outcome.own_labels, y.tolist())
        return np.log(with_outcomes(self.draws)[:, np.arange(len(seen)), seen].clip(1e-300))

    def _at_each_label(self, function: OfOutcome) -> FloatArray:
        labels = as_values(self.outcome.own_labels)
        values = function(labels[:, None].repeat(len(self.rows), axis=1), self.rows)
        return check_defined(values)


@dataclass(frozen=True, eq=False)
class PredictedNumbers(Predicted):
    """Draws of the parameters of a likelihood."""

    parameters: Parameters

    @cached_property
    def _likelihood(self) -> Likelihood:
        assert self.outcome.likelihood is not None
        return self.outcome.likelihood

    def at(self, draws: IntArray) -> Predicted:
        parameters = [each[draws] if len(each) > 1 else each for each in self.parameters]
        return replace(self, n_draws=len(draws), parameters=parameters)

    def expect(self, function: OfOutcome) -> FloatArray:
        return self._likelihood.expect(function, self.parameters, self.rows, self.n_draws)

    def mean_of(self, function: OfOutcome) -> FloatArray:
        return self._likelihood.expect(function, self.parameters, self.rows, 1)[:, 0]

    def log_likelihood(self, y: Any, sides: IntArray | None) -> FloatArray:
        found = self._likelihood.log_likelihood(1.0 * y, self.parameters)
        found = np.array(np.broadcast_to(found, (self.n_draws, len(y))))
        for side in () if sides is None else set(sides.tolist()) - {0}:
            (own,) = np.nonzero(sides == side)
            parameters = [of_rows(each, own) for each in self.parameters]
            found[:, own] = self._likelihood.log_beyond(1.0 * y[own], side, parameters)
        return found


def check_defined(utilities: FloatArray) -> FloatArray:
    """Refuse utilities of outcomes that can happen, unless they are finite."""
    if not np.isfinite(utilities).all():
        raise InputError("The utility is undefined or infinite for some outcome of some row.")
    return utilities
