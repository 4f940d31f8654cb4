"""What every belief that rests on a regression offers."""

from abc import abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.errors import Argument, InputError
from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.base.wording import counted
from subjfair.beliefs.belief import ARVIZ_DIMS, CHECKED_DRAWS, ScoredRule, pointwise
from subjfair.beliefs.chained import DRAW_NUMBER, ChainedBelief
from subjfair.beliefs.regressions.groups import GroupPosterior
from subjfair.beliefs.regressions.regression import Regression
from subjfair.mcmc.chains import Chains, Draws
from subjfair.measures.probabilities import with_outcomes
from subjfair.measures.quadrature import OfOutcome
from subjfair.measures.tables import draw_dirichlet, is_whole, normalised
from subjfair.tables.cases import Cases
from subjfair.tables.features import rows_of

_UNRELIABLE = 0.01  # of a group's cases, past which leave-one-out is refused
_DRAWS_AT_ONCE = 8_000_000  # numbers


class RegressionBelief(ChainedBelief):
    """The network P(x) P(y | x) P(z | x, y), whose rules apply to rows that it never saw.

    P(x) is the Bayesian bootstrap of the fitted rows, which are the belief's cells.
    """

    @property
    @abstractmethod
    def regression(self) -> Regression:
        """The posterior of P(y | x)."""

    @property
    @abstractmethod
    def categories(self) -> Collection[Label]:
        """The features that hold labels, not amounts."""

    @abstractmethod
    def outcome_probabilities(self, chains: Chains, at: Any) -> FloatArray:
        """Return P(y | x) at the pooled draws `at`, as ``[draw, cell, outcome]``."""

    @abstractmethod
    def conditionals(self, chains: Chains, at: Any) -> FloatArray:
        """Return P(y, z | x) at the pooled draws `at`, as ``[draw, cell, outcome, group]``."""

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The features of each cell."""
        return rows_of(self.space.cells)

    @property
    def readable_rows(self) -> pd.DataFrame:
        """The rows, with the columns that a utility function may read."""
        return self.rows.infer_objects()

    @cached_property
    def cell_sizes(self) -> FloatArray:
        """The number of cases in each cell."""
        return np.asarray(self.observed.table.sum(axis=(1, 2)))

    @cached_property
    def group_posterior(self) -> GroupPosterior:
        """A model of the groups that can be asked about any rows."""
        return GroupPosterior.of(self.observed, self.categories)

    @property
    def caveats(self) -> tuple[str, ...]:  # type: ignore[override]
        """The checks that the fit failed, and any group that it fits badly."""
        return (*(self.diagnostics.problems if self.diagnostics else ()), *self._misfits)

    @property
    def doubted_regression(self) -> Regression:
        """The regression with what else a rule must carry: the caveats, and where the group is."""
        read = tuple(self.space.groups.names) if self.reads_group else ()
        return replace(self.regression, caveats=self.caveats, group_columns=read)

    def mean_joint(self) -> FloatArray:
        """Return the marginal draw."""
        return self._mean_conditionals * normalised(self.cell_sizes, axis=0)[:, None, None]

    def own_cases(self) -> Cases:
        """Return the fitted cases, each with its outcome as the value "y"."""
        cases = self.observed.as_cases()
        return cases.assign(y=self.outcome_values[cases.outcome])

    def left_out(self, rows: Cases, function: OfOutcome | None = None) -> tuple[FloatArray, int]:
        """Return ``probabilities[row, outcome]`` as if each fitted row's cluster had been left out.

        The expectations of any `function`, which knows rows by their cells, are further columns.
        Also return how many cases have an unreliable estimate, if they are few enough. Where the
        belief's cases are independent, a row is as many of them as its weight.
        """
        group = rows.entries("groups")
        if self.observed.sample is None:  # Cases that are alike need one estimate between them.
            alike = [rows.entries("cells"), pd.factorize(rows["y"])[0]]
            alike += [] if rows.get("sides") is None else [rows["sides"]]
            _, first, back = np.unique(alike, axis=1, return_index=True, return_inverse=True)
            alone = np.arange(len(first))
            found = self._without(rows.take(first), alone, np.ones(len(alone)), function)
            probabilities, failed = (each[back.ravel()] for each in found)
            weight = rows.weight
        else:
            assert rows.cluster is not None
            power = self._in_likelihood(rows)
            probabilities, failed = self._without(rows, rows.cluster, power, function)
            weight = self.observed.effective_weights
        unreliable, sizes = (np.bincount(group, weight * each) for each in (failed, 1))
        if (unreliable > _UNRELIABLE * sizes).any():
            worst = (unreliable / sizes.clip(1e-300)).argmax()
            raise InputError(
                f"Leave-one-out fails its Pareto diagnostic for {counted(unreliable[worst])} of "
                f"{sizes[worst]:,.0f} in the group {self.space.groups.labels[worst]!r}: the fit "
                "leans too hard on each of them. Simplify the model, take more draws, or give ",
                Argument("held_out"),
                ".",
            )
        return probabilities, round(unreliable.sum())

    def describe(self) -> str:
        """Say what the belief rests on, and whether it passed its checks."""
        checks = self.diagnostics.describe() if self.diagnostics else "Its draws were not checked."
        parts = [f"{self._title} over {self.space}.", checks, *self._misfits]
        return " ".join([*parts, "Mean shares by group and outcome:"])

    def _without(
        self, rows: Cases, cluster: IntArray, power: FloatArray, function: OfOutcome | None
    ) -> tuple[FloatArray, FloatArray]:
        """Leave out each cluster by PSIS, a batch of whole clusters at a time."""
        from subjfair.mcmc.importance import leave_one_out

        size = _DRAWS_AT_ONCE // (self.regression.n_draws * (self.space.shape[1] + 1)) + 1
        batch = (np.bincount(cluster).cumsum() // size)[cluster]
        parts = [*pd.Series(batch).groupby(batch).indices.values()]
        found = [
            leave_one_out(*self._draws_of(rows.take(own), function), cluster[own], power[own])
            for own in parts
        ]
        back = np.concatenate(parts).argsort()
        values, failed = (np.concatenate(each)[back] for each in zip(*found, strict=True))
        return values, failed

    def _draws_of(self, rows: Cases, function: OfOutcome | None) -> tuple[FloatArray, FloatArray]:
        """Return some cases' ``values[draw, row, value]``, and their log likelihood."""
        cell = rows.entries("cells")
        values = []
        log_likelihood = []
        for batch in self.regression.predicted(self.rows.iloc[cell]):
            own = rows.take(batch.rows)
            log_likelihood.append(batch.log_likelihood(own["y"], own.get("sides")))
            draws = [with_outcomes(batch.probabilities)]
            if function:
                by_cell = replace(batch, rows=cell[batch.rows])
                draws.append(np.moveaxis(by_cell.expect(function), 0, -1))
            values.append(np.concatenate(draws, axis=2))
        return np.hstack(values), np.hstack(log_likelihood)

    def conditionals_at(self, at: IntArray) -> Iterator[FloatArray]:
        """Yield the `conditionals` of some of the belief's own draws, in batches."""
        return (self.conditionals(self.mcmc, some) for some in self._batches(at))

    def held_expectations(self, function: OfOutcome, at: Any = slice(None)) -> FloatArray:
        """Return ``[output, draw, cell]``, for the draws that the belief holds or some of those."""
        held = np.arange(self.mcmc.size)
        if DRAW_NUMBER in self.mcmc.posterior:
            held = self.mcmc.pooled(DRAW_NUMBER)
        batches = self.regression.predicted(self.rows)
        return np.concatenate([each.at(held[at]).expect(function) for each in batches], axis=2)

    def _in_likelihood(self, rows: Cases) -> FloatArray:
        """Return the power to which the fit raised each row's likelihood."""
        return self.observed.effective_weights

    def _log_likelihood(self, chains: Chains) -> dict[str, dict[str, Any]]:
        batches = self._batches(np.arange(chains.size))
        probabilities = (self.outcome_probabilities(chains, at) for at in batches)
        return pointwise("outcomes", self.observed.table.sum(axis=2), probabilities, chains.shape)

    @cached_property
    def _misfits(self) -> tuple[str, ...]:
        # The seed is fixed so that a belief's verdict on itself never changes.
        return self.predictive_check(rng=0).problems

    def _predicted(self, rng: np.random.Generator) -> Iterator[FloatArray]:
        for at in self._batches(rng.permutation(self.mcmc.size)[:CHECKED_DRAWS]):
            yield self._outcome_given_group(at)

    def _outcome_given_group(self, at: IntArray) -> FloatArray:
        return normalised(self.conditionals(self.mcmc, at), axis=2)

    def _joint_at(self, chains: Chains, at: Any, rng: np.random.Generator) -> FloatArray:
        """Pair the regressions of the draws `at` with fresh draws of P(x)."""
        shares = draw_dirichlet(self.cell_sizes, len(at), rng)
        return shares[..., None, None] * self.conditionals(chains, at)

    def _exported(
        self, chains: Chains, rule: ScoredRule | None, rng: np.random.Generator
    ) -> tuple[dict[str, dict[str, Any]], dict[str, Any]]:
        """Leave out the table over every row, and count cases by outcome and group alone."""
        totals = self.observed.table.sum(axis=0)

        def measure(joint: FloatArray) -> Draws:
            shares = joint.sum(axis=1).reshape(len(joint), -1)
            counts = rng.multinomial(round(totals.sum()), shares).reshape(-1, *totals.shape)
            return {**self._derived(joint, rule), "counts": counts}

        posterior = self._along(chains, measure, rng)
        groups: dict[str, dict[str, Any]] = {
            "posterior_predictive": {"counts": posterior.pop("counts")},
            "observed_data": {"counts": totals.astype(int) if is_whole(totals) else totals},
            "posterior": posterior,
            **self._log_likelihood(chains),
        }
        return groups, {**ARVIZ_DIMS, "counts": ("outcome", "group")}

    @cached_property
    def _mean_conditionals(self) -> FloatArray:
        batches = self.conditionals_at(np.arange(self.mcmc.size))
        return np.asarray(sum(each.sum(axis=0) for each in batches) / self.mcmc.size)
