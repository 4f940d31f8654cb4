"""A user's own regression, as a belief."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.beliefs.belief import Belief
from subjfair.beliefs.chained import DRAW_NUMBER
from subjfair.beliefs.regressions.belief import RegressionBelief
from subjfair.beliefs.regressions.columns import varied
from subjfair.beliefs.regressions.regression import Regression
from subjfair.mcmc.chains import Chains
from subjfair.mcmc.diagnostics import Diagnostics, diagnose
from subjfair.measures.probabilities import with_outcomes
from subjfair.tables.cases import Cases
from subjfair.tables.counts import Counts

# Probabilities of the fitted rows. Past this, the joint tables use fewer of the draws.
_HELD = 20_000_000
_CHECKED_ROWS = 20
_MOST_CHECKED = 200  # entries of a variable whose chains are checked


@dataclass(frozen=True, eq=False, repr=False)
class UsersBelief(RegressionBelief):
    """The posterior of a user's model of the outcome, beside a logistic model of the groups."""

    model: Regression
    observed: Counts
    fitted_rows: pd.DataFrame  # [cell], as the user gave them
    _entries: IntArray  # [case], among the cells and outcomes
    labelled: Collection[Label]
    fit: Chains | None  # None for a function
    pymc: Callable[[], Any] | None

    @property
    def _title(self) -> str:  # type: ignore[override]
        return f"Posterior of {self.model.source}"

    @cached_property
    def regression(self) -> Regression:
        draws = with_outcomes(self._probe)
        # Unequal weights, so that it matters which row and which draw has which probabilities.
        by_draw, by_row = (np.cos(np.arange(n) ** 2) / n**0.5 for n in draws.shape[:2])
        mean = draws.mean(axis=0)
        moments = [mean.mean(axis=0), by_row @ mean, by_draw @ (by_row @ draws)]
        return replace(self.model, fingerprint=(len(draws), *np.concatenate(moments).tolist()))

    @property
    def rows(self) -> pd.DataFrame:
        return self.fitted_rows

    @property
    def categories(self) -> Collection[Label]:
        return self.labelled

    @cached_property
    def mcmc(self) -> Chains:  # type: ignore[override]
        chains = self.fit or Chains({})
        n = self.model.n_draws
        shape = self.fit.shape if self.fit else (1, n)
        posterior = {**chains.posterior, DRAW_NUMBER: np.arange(n).reshape(shape)}
        chains = replace(chains, posterior=posterior, dims={**chains.dims, DRAW_NUMBER: ()})
        room = _HELD // (len(self.rows) * (len(self.model.outcomes) - 1) * shape[0])
        return chains.thinned(shape[0], min(max(room, 1), shape[1]))

    @cached_property
    def diagnostics(self) -> Diagnostics | None:  # type: ignore[override]
        """The checks on the parameters, and on some rows' probabilities. A function has none."""
        if self.fit is None:
            return None
        own = {n: a for n, a in self.fit.posterior.items() if a[0, 0].size <= _MOST_CHECKED}
        probabilities = self._probe[:, :_CHECKED_ROWS].reshape(*self.fit.shape, -1)
        return diagnose({"p_outcome_given_cell": probabilities, **own}, self.fit.divergences)

    def update(
        self,
        x: Any,
        y: Any,
        z: Any,
        data: Any = None,
        weights: Any = None,
        *,
        counts: Any = None,
        clusters: Any = None,
        assume: Any = None,
    ) -> Belief:
        raise InputError("Fit the model again on all of the cases, and call from_regression anew.")

    def to_pymc(self) -> Any:
        if self.pymc is None:
            raise InputError("This belief comes from a function, so it has no PyMC model.")
        return self.pymc()

    def outcome_probabilities(self, chains: Chains, at: Any) -> FloatArray:
        return with_outcomes(self._probabilities[self._among_held(chains, at)])

    def conditionals(self, chains: Chains, at: Any) -> FloatArray:
        probabilities = self.outcome_probabilities(chains, at)[..., None]
        if self.reads_group:
            return np.asarray(probabilities * (self.observed.table.sum(axis=1, keepdims=True) > 0))
        slopes = np.moveaxis(self._group_slopes[self._among_held(chains, at)], 1, -1)
        groups = softmax(slopes @ self.group_posterior.design.T, axis=-2)
        return np.asarray(probabilities * np.moveaxis(groups, -1, 1))

    @property
    def _case_order(self) -> IntArray:
        return self._entries

    def _in_likelihood(self, rows: Cases) -> FloatArray:
        return rows.weight  # The user's model saw every row in full.

    def _outcome_given_group(self, at: IntArray) -> FloatArray:
        # The model of the groups is not the user's, and must not hide where theirs is wrong.
        probabilities = self.outcome_probabilities(self.mcmc, at)[..., None]
        return np.broadcast_to(probabilities, (len(at), *self.space.shape))

    def _among_held(self, chains: Chains, at: Any) -> IntArray:
        return np.searchsorted(self.mcmc.pooled(DRAW_NUMBER), chains.pooled(DRAW_NUMBER)[at])

    @cached_property
    def _probe(self) -> FloatArray:
        return np.concatenate([*self.model.batches(varied(self.rows))], axis=1)

    @cached_property
    def _probabilities(self) -> FloatArray:
        held = self.mcmc.pooled(DRAW_NUMBER)
        return np.concatenate([draws[held] for draws in self.model.batches(self.rows)], axis=1)

    @cached_property
    def _group_slopes(self) -> FloatArray:
        return self.group_posterior.draws(self.mcmc.size, np.random.default_rng(0))
