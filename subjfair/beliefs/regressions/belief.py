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
from subjfair.beliefs.chained import ChainedBelief
from subjfair.beliefs.regressions.groups import GroupPosterior
from subjfair.beliefs.regressions.regression import Regression
from subjfair.mcmc.chains import Chains, Draws
from subjfair.measures.probabilities import with_outcomes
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

    def left_out(self, rows: Cases) -> tuple[FloatArray, int]:
        """Return ``probabilities[row, outcome]`` as if each fitted row's cluster had been left out.

        Also return how many cases have an unreliable estimate, if they are few enough. Where the
        belief's cases are independent, a row is as many of them as its weight.
        """
        cell, outcome, group = map(rows.entries, ("cells", "outcomes", "groups"))
        if self.observed.sample is None:  # Cases that are alike need one estimate between them.
            pairs, back = np.unique([cell, outcome], axis=1, return_inverse=True)
            alone = np.arange(pairs.shape[1])
            found = self._without(pairs[0], pairs[1], alone, np.ones(len(alone)))
            probabilities, failed = (each[back.ravel()] for each in found)
            weight = rows.weight
        else:
            assert rows.cluster is not None
            probabilities, failed = self._without(
                cell, outcome, rows.cluster, self._in_likelihood(rows)
            )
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
        self, cell: IntArray, outcome: IntArray, cluster: IntArray, power: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Leave out each cluster by PSIS, a batch of whole clusters at a time."""
        from subjfair.mcmc.importance import leave_one_out

        probabilities = np.empty((len(cell), self.space.shape[1]))
        failed = np.empty(len(cell))
        size = _DRAWS_AT_ONCE // (self.regression.n_draws * self.space.shape[1]) + 1
        batch = (np.bincount(cluster).cumsum() // size)[cluster]
        for own in pd.Series(batch).groupby(batch).indices.values():
            draws = np.concatenate([*self.regression.batches(self.rows.iloc[cell[own]])], axis=1)
            probabilities[own], failed[own] = leave_one_out(
                with_outcomes(draws), outcome[own], cluster[own], power[own]
            )
        return probabilities, failed

    def _in_likelihood(self, rows: Cases) -> FloatArray:
        """Return the power to which the fit raised each row's likelihood."""
        return self.observed.effective_weights

    @property
    def _case_order(self) -> IntArray | None:
        return None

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
        probabilities = (
            self.outcome_probabilities(chains, at) for at in self._batches(np.arange(chains.size))
        )
        groups: dict[str, dict[str, Any]] = {
            "posterior_predictive": {"counts": posterior.pop("counts")},
            "observed_data": {"counts": totals.astype(int) if is_whole(totals) else totals},
            "posterior": posterior,
            **pointwise(
                "outcomes",
                self.observed.table.sum(axis=2),
                probabilities,
                chains.shape,
                self._case_order,
            ),
        }
        return groups, {**ARVIZ_DIMS, "counts": ("outcome", "group")}

    @cached_property
    def _mean_conditionals(self) -> FloatArray:
        every = np.arange(self.mcmc.size)
        total = np.zeros(self.space.shape)
        for at in self._batches(every):
            total += self.conditionals(self.mcmc, at).sum(axis=0)
        return total / len(every)
