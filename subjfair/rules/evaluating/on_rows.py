"""A rule's decisions in the populations that some rows may have come from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy.sparse import issparse

from subjfair.base.checks import check_columns, check_numbers, listing, refusal
from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray, IntArray
from subjfair.measures.tables import draw_dirichlet, expected_utility
from subjfair.promises.clusters import Clusters
from subjfair.rules.evaluating.worlds import Decided
from subjfair.rules.kinds.base import DecisionRule
from subjfair.rules.kinds.cutoff import CutoffRule
from subjfair.rules.utility import Utility
from subjfair.tables.assumptions import Assumptions
from subjfair.tables.cases import Cases, read_cases
from subjfair.tables.column import positions_in
from subjfair.tables.rows import aligned_frames, as_frame


@dataclass(frozen=True, eq=False)
class DecidedRows:
    """Rows, with what a rule does and earns on each."""

    cases: Cases
    policy: FloatArray  # [row, action]
    outcome: IntArray  # 0 throughout, if none is known
    values: FloatArray  # the utility table, or one row of NaN
    stakes: FloatArray | None
    scores: FloatArray | None = None  # by which the rule ranks the rows, if it has two actions

    @classmethod
    def read(
        cls, rule: DecisionRule, x: Any, columns: dict[str, Any], assume: Any, payoffs: Utility
    ) -> "DecidedRows":
        """Apply a rule to `x`. The other `columns` are values, or the names of its own."""
        given = {name: _column(value, x) for name, value in columns.items() if value is not None}
        table = rule.probabilities(x, given["sensitive_features"])
        policy = table.to_numpy()
        aligned_frames({"x": table if isinstance(x, pd.Series | pd.DataFrame) else policy, **given})
        features = table if issparse(x) else as_frame("x", x)
        cases = read_cases(
            {name: given[name] for name in ("y_true", "sensitive_features") if name in given},
            weights=given.get("sample_weight"),
            counts=given.get("counts"),
            clusters=given.get("clusters"),
            assume=assume,
            features=features,
        )
        kept = slice(None) if cases.rows.positions is None else cases.rows.positions
        stakes = None
        if (column := rule.settings.get("stakes")) is not None:
            check_columns([column], features.columns)
            stakes = check_numbers("stakes", features[column])[kept]
        policy = policy[kept]
        if "outcomes" not in cases.coded:
            unknown = np.full((1, policy.shape[1]), np.nan)
            return cls(cases, policy, np.zeros(len(policy), dtype=int), unknown, stakes)
        scores = policy[:, 1] if policy.shape[1] == 2 else None
        if isinstance(rule, CutoffRule):
            scores = rule.explain(x, given["sensitive_features"])["score"].to_numpy()[kept]
        return cls(cases, policy, _outcomes(cases, payoffs), payoffs.values, stakes, scores)

    @cached_property
    def table(self) -> FloatArray:
        """The expected weight in ``[action, outcome, group]``."""
        groups, group, _ = self.cases.coded["groups"]
        shape = len(self.values), len(groups)
        kind = np.ravel_multi_index((self.outcome, group), shape)
        weighted = self.policy.T * self.cases.rows.weights
        return np.reshape([np.bincount(kind, w, np.prod(shape)) for w in weighted], (-1, *shape))

    @property
    def earned(self) -> FloatArray:
        """Each row's expected utility."""
        earned = (self.policy * self.values[self.outcome]).sum(axis=1)
        return np.asarray(earned if self.stakes is None else earned * self.stakes)

    def draw(self, assumptions: Assumptions, n: int, rng: np.random.Generator) -> Decided:
        """Take `n` posterior draws."""
        groups, group, _ = self.cases.coded["groups"]
        shape = len(self.values), len(groups)
        kind = np.ravel_multi_index((self.outcome, group), shape)
        overall, by_group = self.design_effects
        weights = self.cases.rows.weights
        draws = weights / by_group[group]
        counts = np.bincount(kind, draws, np.prod(shape)).astype(float)

        # One pseudo-count in each group, however many outcomes there are.
        sizes = np.bincount(group, weights, len(groups)) / overall
        group_shares = draw_dirichlet(sizes + 1, n, rng)
        outcome_shares = draw_dirichlet(counts.reshape(shape).T + 1 / len(self.values), n, rng)
        people = (group_shares[..., None] * outcome_shares).swapaxes(1, 2)
        rates = draw_dirichlet(_concentration(self.policy, kind, draws, counts), n, rng)
        decisions = people[:, None] * rates.swapaxes(1, 2).reshape(n, -1, *shape)

        earned = self.earned
        mean = float(np.average(earned, weights=weights))
        utility = expected_utility(decisions, self.values)
        if self.stakes is not None:  # A table of decisions does not hold them.
            utility = _draw_means(earned, weights, sizes.sum(), n, rng)
        is_survey = self.cases.rows.weighting == "sample_weight"
        cases = np.bincount(kind, None if is_survey else weights, np.prod(shape))
        return Decided(
            decisions=decisions,
            weights=np.full(n, 1 / n),
            utility=utility,
            mean_utility=mean,
            cases=cases.reshape(shape).astype(float),
            groups=groups.labels,
            assumptions=assumptions,
        )

    @cached_property
    def design_effects(self) -> tuple[float, FloatArray]:
        """How much weight counts as one draw among everyone, and in each group."""
        groups, group, _ = self.cases.coded["groups"]
        people = self.cases.people
        if people is None:
            return 1.0, np.ones(len(groups))
        weights = self.cases.rows.weights
        means = [(weights, values) for values in (*self.policy.T, np.nan_to_num(self.earned))]
        given_outcomes = [
            (weights * (self.outcome == outcome), probabilities)
            for outcome in range(len(self.values))
            for probabilities in self.policy.T
        ]
        everyone = Clusters.of(people, np.zeros_like(group), 1)
        overall = float(everyone.largest_design_effect(means)[0])
        clusters = Clusters.of(people, group, len(groups))
        by_group = clusters.largest_design_effect([*means, *given_outcomes])
        # Groups are drawn apart, so a cluster that spans many must not seem many in their total.
        shortfall = overall / float(np.average(by_group[group], weights=weights))
        return overall, by_group * max(shortfall, 1)


def _draw_means(
    values: FloatArray, weights: FloatArray, size: float, n: int, rng: np.random.Generator
) -> FloatArray:
    """Draw the mean of `size` independent values, with a pseudo-count at either extreme.

    The draws have three moments of the Bayesian bootstrap. The pseudo-counts allow for a large
    stake, of which a sample often has too few.
    """
    from scipy.stats import pearson3  # Slow to import, and seldom needed.

    if np.isnan(values).any():
        return np.full(n, np.nan)
    values = np.append(values, [values.min(), values.max()])
    weights = np.append(weights * size / weights.sum(), [1, 1])
    mean = np.average(values, weights=weights)
    second, third = (np.average((values - mean) ** k, weights=weights) for k in (2, 3))
    if not second:
        return np.full(n, mean)
    sd = np.sqrt(second / (size + 3))
    skew = 2 * third / ((size + 3) * (size + 4)) / sd**3
    return np.asarray(pearson3.rvs(skew, mean, sd, size=n, random_state=rng))


def _outcomes(cases: Cases, payoffs: Utility) -> IntArray:
    """Return each row's place among the rule's outcomes."""
    seen, entries, _ = cases.coded["outcomes"]
    known = payoffs.outcomes.labels
    at = positions_in(known, seen.labels)
    if (at < 0).any():
        fault = f"holds {listing(seen.labels)}, but the rule's outcomes are {listing(known)}."
        raise refusal("y_true", fault)
    return at[entries]


def _concentration(
    policy: FloatArray, kind: IntArray, weights: FloatArray, counts: FloatArray
) -> FloatArray:
    """Return ``α[kind, action]``, the Dirichlet of the mean policy among each kind of people.

    It has the mean and variance of the Bayesian bootstrap, with one pseudo-count that is shared
    among the actions. So the prior does not grow with the number of probabilities, and for those of
    0 and 1 this is Jeffreys' posterior. With many actions, the least certain one sets the spread.
    """
    size = counts[:, None] + 1

    def average(values: FloatArray) -> FloatArray:
        sums = [np.bincount(kind, weights * column, len(counts)) for column in values.T]
        return (np.column_stack(sums) + 1 / policy.shape[1]) / size

    mean = average(policy)
    spread = (average(policy**2) - mean**2).clip(1e-300)
    worth = (size + 1) * (mean * (1 - mean) / spread).min(axis=1, keepdims=True) - 1
    return np.asarray(mean * np.maximum(worth, size))


def _column(value: Any, x: Any) -> Any:
    """Look names up in a frame, and leave values as they are."""
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        return value
    if not nw.dependencies.is_into_dataframe(x):
        if isinstance(value, str):
            raise InputError(f"{value!r} names a column, so the rows must be a frame that has it.")
        return value
    frame = as_frame("x", x)
    if len(names) == len(frame) and names is value and not set(names) <= set(frame.columns):
        return value
    check_columns(names, frame.columns)
    return frame[names]
