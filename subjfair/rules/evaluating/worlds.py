"""A rule's decisions in each of many worlds, from a belief or from rows."""

from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd

from subjfair.base.checks import check_columns, check_numbers, listing, refusal
from subjfair.base.errors import InputError, warn
from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.beliefs.belief import Belief
from subjfair.measures.tables import apply_policy, draw_dirichlet, expected_utility
from subjfair.promises.clusters import Clusters
from subjfair.rules.evaluating.statement import reads_group
from subjfair.rules.kinds.base import DecisionRule
from subjfair.rules.kinds.table import Rule
from subjfair.rules.utility import Utility
from subjfair.tables.assumptions import Assumptions
from subjfair.tables.cases import read_cases
from subjfair.tables.column import positions_in
from subjfair.tables.features import rows_of
from subjfair.tables.rows import aligned_frames, as_frame

_NO_STAKES = "Under a belief, the utility leaves out the stakes. Evaluate the rule on rows."


class Decided(NamedTuple):
    """Weighted worlds of decisions, and the cases behind them."""

    decisions: FloatArray  # [draw, action, outcome, group], with one outcome if none is known
    weights: FloatArray  # [draw]
    utility: FloatArray  # [draw]
    mean_utility: float  # It is exact, unlike the mean of the draws.
    cases: FloatArray  # [outcome, group]
    groups: list[Label]
    #: ``[cell, action]``, if the rule is one table over a belief's cells.
    policy: FloatArray | None = None
    caveats: tuple[str, ...] = ()
    assumptions: Assumptions = Assumptions()


def in_belief(
    rule: DecisionRule, belief: Belief, payoffs: Utility, n: int, rng: np.random.Generator
) -> Decided:
    """Apply a rule to a belief's worlds."""
    space, policy = belief.space, None
    caveats = (_NO_STAKES,) if "stakes" in rule.settings else ()
    for caveat in caveats:
        warn(caveat)
    in_the_cells = belief.reads_group and space.groups.among(rule.levels)
    if isinstance(rule, Rule) or in_the_cells or not reads_group(rule):
        policy = rule.policy_on(space.cells)
        decisions, weights = belief.decided_worlds(policy, n, rng)
        mean = apply_policy(policy, belief.mean_joint())
    else:
        groups, cells = rows_of(space.groups), np.zeros(len(space.cells), int)
        each = [groups.iloc[cells + z].reset_index(drop=True) for z in range(len(groups))]
        odds = np.array([rule.policy_on(space.cells, members) for members in each])

        def decide(joint: FloatArray) -> FloatArray:
            return np.asarray(np.einsum("zxa,...xyz->...ayz", odds, joint, optimize=True))

        batches = [(decide(joint), weights) for joint, weights in belief.worlds(n, rng)]
        decisions, weights = map(np.concatenate, zip(*batches, strict=True))
        mean = decide(belief.mean_joint())
    earned, on_average = (expected_utility(each, payoffs.values) for each in (decisions, mean))
    cases, names = belief.observed.table.sum(axis=0), space.groups.labels
    return Decided(decisions, weights, earned, float(on_average), cases, names, policy, caveats)


def on_rows(
    rule: DecisionRule,
    x: Any,
    columns: dict[str, Any],
    payoffs: Utility,
    n: int,
    rng: np.random.Generator,
) -> Decided:
    """Draw the worlds that rows may have come from, given their outcomes, groups and weights."""
    given = {name: value for name, value in columns.items() if value is not None}
    assume = given.pop("assume", None)
    given = {name: _column(value, x) for name, value in given.items()}
    table = rule.probabilities(x, given["sensitive_features"])
    odds = table.to_numpy()
    aligned_frames({"x": table if isinstance(x, pd.Series | pd.DataFrame) else odds, **given})
    weights = given.pop("sample_weight", None)
    sampling = {name: given.pop(name, None) for name in ("counts", "clusters")}
    cases = read_cases(given, weights=weights, assume=assume, **sampling)
    kept = slice(None) if cases.rows.positions is None else cases.rows.positions
    odds, weights, (groups, group, _) = odds[kept], cases.rows.weights, cases.coded["groups"]
    if cases.people is not None:
        weights = weights / Clusters.of(cases.people, 0 * group, 1).design_effect(weights)
    outcome, values = 0 * group, np.full((1, odds.shape[1]), np.nan)
    if "outcomes" in cases.coded:
        seen, entries, _ = cases.coded["outcomes"]
        known = payoffs.outcomes.labels
        if ((at := positions_in(known, seen.labels)) < 0).any():
            fault = f"holds {listing(seen.labels)}, but the rule's outcomes are {listing(known)}."
            raise refusal("y_true", fault)
        outcome, values = at[entries], payoffs.values

    shape = len(values), len(groups)
    kind = np.ravel_multi_index((outcome, group), shape)
    counts = np.bincount(kind, weights, np.prod(shape)).astype(float)
    # One imagined person in each group, however many outcomes there are.
    people = draw_dirichlet(counts + 1 / len(values), n, rng)
    rates = draw_dirichlet(_concentration(odds, kind, weights, counts), n, rng)
    decisions = (people[..., None] * rates).swapaxes(1, 2).reshape(n, -1, *shape)

    earned, draws = (odds * values[outcome]).sum(axis=1), expected_utility(decisions, values)
    if (stakes := rule.settings.get("stakes")) is not None:
        check_columns([stakes], (frame := as_frame("x", x)).columns)
        earned *= check_numbers("stakes", frame[stakes])[kept]
    mean = float(np.average(earned, weights=weights))
    if stakes is not None:  # A table of decisions does not hold them, so it is drawn apart.
        variance = np.average((earned - mean) ** 2, weights=weights) / (weights.sum() + 1)
        draws = mean + np.sqrt(variance) * rng.standard_normal(n)
    uniform, totals = np.full(n, 1 / n), counts.reshape(shape)
    return Decided(
        decisions,
        uniform,
        draws,
        mean,
        totals,
        groups.labels,
        None,
        cases.caveats,
        cases.assumptions,
    )


def _concentration(
    odds: FloatArray, kind: IntArray, weights: FloatArray, counts: FloatArray
) -> FloatArray:
    """Return ``α[kind, action]``, the Dirichlet of the mean odds among each kind of people.

    It has the mean and variance of the Bayesian bootstrap, with one imagined person who is shared
    among the actions. So the prior does not grow with the number of distinct odds, and for odds of
    0 and 1 this is Jeffreys' posterior. With many actions, the least certain one sets the spread.
    """
    size = counts[:, None] + 1

    def average(values: FloatArray) -> FloatArray:
        sums = [np.bincount(kind, weights * column, len(counts)) for column in values.T]
        return (np.column_stack(sums) + 1 / odds.shape[1]) / size

    mean = average(odds)
    spread = (average(odds**2) - mean**2).clip(1e-300)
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
