"""A user's own regression, as a belief."""

import warnings
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from subjfair.base.checks import check_columns
from subjfair.base.errors import InputError, SubjfairWarning
from subjfair.base.limits import MAX_ENTRIES
from subjfair.base.types import FloatArray, IntArray, Label, Seed
from subjfair.beliefs.belief import CHECKED_DRAWS, Belief
from subjfair.beliefs.chained import DRAW_NUMBER
from subjfair.beliefs.predictive import PredictiveCheck
from subjfair.beliefs.regressions.belief import RegressionBelief
from subjfair.beliefs.regressions.columns import varied
from subjfair.beliefs.regressions.past import PastCases, even_edges
from subjfair.beliefs.regressions.predictors import Linear, as_array
from subjfair.beliefs.regressions.regression import Regression
from subjfair.mcmc.chains import Chains
from subjfair.mcmc.diagnostics import Diagnostics, diagnose
from subjfair.measures.probabilities import with_outcomes
from subjfair.tables.axis import Axis
from subjfair.tables.cases import Cases
from subjfair.tables.column import as_label, as_values
from subjfair.tables.counts import Counts
from subjfair.tables.reading import label_columns
from subjfair.tables.stand_ins import stand_ins

# Probabilities of the fitted rows. Past this, the joint tables use fewer of the draws.
_HELD = 20_000_000
_CHECKED_ROWS = 20
_CHECKED_BANDS = 4
_MOST_CHECKED = 200  # entries of a variable whose chains are checked


@dataclass(frozen=True, eq=False, repr=False)
class UsersBelief(RegressionBelief):
    """The posterior of a user's model of the outcome, beside a logistic model of the groups."""

    model: Regression  # whose columns are not yet filled in
    past: PastCases
    cases: Cases  # of those, whose cells are the columns that a rule will read
    fit: Chains | None  # None for a function
    pymc: Callable[[], Any] | None
    _wider: dict[frozenset[Label], "UsersBelief"] = field(default_factory=dict, init=False)
    _narrower: "UsersBelief | None" = None

    @property
    def _title(self) -> str:  # type: ignore[override]
        return f"Posterior of {self.model.source}"

    @cached_property
    def observed(self) -> Counts:  # type: ignore[override]
        return self.past.counted(self.cases)

    @cached_property
    def regression(self) -> Regression:
        rows = self.rows
        levels = {name: _levels(rows[name]) if name in self.categories else None for name in rows}
        inner = getattr(self.model.predict, "model", None)
        for predictor in inner.predictors if isinstance(inner, Linear) else ():
            levels |= {name: known for name, known in predictor.levels.items() if known}
        made_up = None if isinstance(inner, Linear) else stand_ins(self.past.frame[[*rows]])
        return replace(self.model, levels=levels, dtypes=rows.dtypes.to_dict(), stand_ins=made_up)

    @cached_property
    def rows(self) -> pd.DataFrame:
        cells, cell = self.cases.coded["cells"]
        first = np.unique(cell, return_index=True)[1]
        return self.past.frame[cells.names].iloc[first].reset_index(drop=True)

    @cached_property
    def categories(self) -> Collection[Label]:
        return [column.name for column in label_columns(self.space.cells, self.rows)]

    @property
    def readable_rows(self) -> pd.DataFrame:
        unknown = [self.past.outcome, self.model.outcome.censored_by]
        return self.past.frame.drop(columns=unknown, errors="ignore")

    @property
    def outcome_values(self) -> Any:
        if self.model.outcome.likelihood is None:
            return as_values(self.model.outcome.own_labels)
        return self._recorded

    def reading(self, columns: Collection[Label]) -> "UsersBelief":
        own = self.space.cells.names
        if not (more := frozenset(columns) - set(own)):
            return self
        if more not in self._wider:
            check_columns([*more], self.readable_rows.columns)
            wanted = [*own, *(name for name in self.past.frame if name in more)]
            with warnings.catch_warnings(action="ignore", category=SubjfairWarning):  # Said before.
                cases = self.past.read(self.past.readable(wanted, "The utility"))
            self._wider[more] = replace(self, cases=cases, _narrower=self)
        return self._wider[more]

    def own_cases(self) -> Cases:
        if self.past.edges is None:
            return super().own_cases()
        cases = self.observed.sample
        if cases is None:  # The counts have lost each outcome's own value.
            cases = Cases(self.cases.weight, self.cases.sampled, self.cases.coded)
        return cases.assign(y=self._recorded, sides=self._sides)

    def predictive_check(self, *, rng: Seed = None) -> PredictiveCheck:
        """Compare the outcomes seen in each group, at each level of score, with those expected.

        A numeric outcome is cut at its `outcome_bands`, or without any at its quartiles.
        """
        if self.past.edges != ():
            return super().predictive_check(rng=rng)
        generator = np.random.default_rng(rng)
        edges = tuple(even_edges(self.cases["y"], _CHECKED_BANDS).tolist())
        outcome = replace(self.model.outcome, edges=edges)
        banded = replace(self.regression, outcome=outcome)
        cell = self.cases.entries("cells")
        seen = banded.realised(outcome.in_bands, self.rows.iloc[cell], self._recorded, self._sides)
        table = np.zeros((len(self.rows), len(self.space.groups), len(seen)))
        np.add.at(table, (cell, self.cases.group), seen.T / self.observed.design_effect)
        space = replace(self.space, outcomes=Axis.from_labels(outcome.labels))
        kept = generator.permutation(self.mcmc.pooled(DRAW_NUMBER))[:CHECKED_DRAWS]
        draws = np.concatenate(
            [each.at(kept).probabilities for each in banded.predicted(self.rows)], axis=1
        )
        draws = with_outcomes(draws)[..., None]
        mean = np.broadcast_to(draws.mean(axis=0), space.shape)
        batches = (np.broadcast_to(own, (len(own), *space.shape)) for own in self._batches(draws))
        return PredictiveCheck.of(Counts(space, table.swapaxes(1, 2)), mean, batches, generator)

    @cached_property
    def mcmc(self) -> Chains:  # type: ignore[override]
        chains = self.fit or Chains({})
        n = self.model.n_draws
        shape = self.fit.shape if self.fit else (1, n)
        posterior = {**chains.posterior, DRAW_NUMBER: np.arange(n).reshape(shape)}
        chains = replace(chains, posterior=posterior, dims={**chains.dims, DRAW_NUMBER: ()})
        room = _HELD // (len(self.rows) * max(len(self.model.outcomes) - 1, 1) * shape[0])
        return chains.thinned(shape[0], min(max(room, 1), shape[1]))

    @cached_property
    def diagnostics(self) -> Diagnostics | None:  # type: ignore[override]
        """The checks on the parameters, and on some rows' probabilities. A function has none."""
        if self.fit is None:
            return None
        if self._narrower:
            return self._narrower.diagnostics
        own = {n: a for n, a in self.fit.posterior.items() if a[0, 0].size <= _MOST_CHECKED}
        draws = self.probe[:, :_CHECKED_ROWS].reshape(*self.fit.shape, -1)
        draws = np.nan_to_num(draws, posinf=0, neginf=0)
        is_labelled = self.model.outcome.likelihood is None
        name = "p_outcome_given_cell" if is_labelled else "parameters_given_cell"
        return diagnose({name: draws, **own}, self.fit.divergences)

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

    @cached_property
    def _misfits(self) -> tuple[str, ...]:
        return self._narrower._misfits if self._narrower else super()._misfits

    @cached_property
    def _recorded(self) -> Any:
        """Each case's outcome, as a utility function gets it."""
        outcome = self.model.outcome
        is_whole = outcome.likelihood.is_discrete if outcome.likelihood else True
        y = self.cases["y"]
        return y.astype(int) if is_whole and (y % 1 == 0).all() else y

    @cached_property
    def _sides(self) -> IntArray | None:
        return self.model.outcome.sides(self.past.frame)

    def _log_likelihood(self, chains: Chains) -> dict[str, dict[str, Any]]:
        cases = self.cases
        if len(cases) * chains.size > MAX_ENTRIES:
            return {}
        y = self.outcome_values[cases.outcome] if self.past.edges is None else self._recorded
        kept = chains.pooled(DRAW_NUMBER)
        parts = []
        for batch in self.regression.predicted(self.rows.iloc[cases.entries("cells")]):
            sides = None if self._sides is None else self._sides[batch.rows]
            parts.append(batch.log_likelihood(y[batch.rows], sides)[kept])
        return {"log_likelihood": {"outcomes": np.hstack(parts).reshape(*chains.shape, -1)}}

    def _in_likelihood(self, rows: Cases) -> FloatArray:
        return rows.weight  # The user's model saw every row in full.

    def _outcome_given_group(self, at: IntArray) -> FloatArray:
        # The model of the groups is not the user's, and must not hide where theirs is wrong.
        probabilities = self.outcome_probabilities(self.mcmc, at)[..., None]
        return np.broadcast_to(probabilities, (len(at), *self.space.shape))

    def _among_held(self, chains: Chains, at: Any) -> IntArray:
        return np.searchsorted(self.mcmc.pooled(DRAW_NUMBER), chains.pooled(DRAW_NUMBER)[at])

    @cached_property
    def probe(self) -> FloatArray:
        """The model's draws for a few varied rows."""
        return as_array(self.model.predict(self.regression.read(varied(self.rows))))

    @cached_property
    def _probabilities(self) -> FloatArray:
        held = self.mcmc.pooled(DRAW_NUMBER)
        if len(self.model.outcomes) == 1:
            return np.broadcast_to(1.0, (len(held), len(self.rows), 1))
        return np.concatenate(
            [each.at(held).probabilities for each in self.regression.predicted(self.rows)], axis=1
        )

    @cached_property
    def _group_slopes(self) -> FloatArray:
        return self.group_posterior.draws(self.mcmc.size, np.random.default_rng(0))


def _levels(values: pd.Series) -> tuple[Label, ...] | None:
    """Say how a file's column of labels is to be read: as text, as yes and no, or as numbers."""
    labels = [as_label(value) for value in values.dropna().unique()]
    if any(isinstance(label, str) for label in labels):
        return ()
    return (False, True) if all(isinstance(label, bool) for label in labels) else None
