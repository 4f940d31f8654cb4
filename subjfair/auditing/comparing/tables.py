"""From the joint rows to a comparison's tables."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from subjfair.auditing.comparing.changes import estimate_means, margin, most_change
from subjfair.auditing.comparing.joint import JointRows
from subjfair.auditing.contrasts import single_rates
from subjfair.base.checks import listing, refusal
from subjfair.base.types import FloatArray, Label
from subjfair.promises.labels import Labels
from subjfair.promises.promise import Parity, Ratio
from subjfair.rules.utility import Utility
from subjfair.tables.axis import Axis
from subjfair.tables.column import positions_in
from subjfair.tables.spelling import match_spellings

_FIGURES = ["baseline", "observed", "change", "lower", "upper"]


def changes_table(
    rows: JointRows, models: Sequence[Label], promises: Sequence[Parity], credibility: float
) -> pd.DataFrame:
    """Return ``changes``. The models and the promises share the risk."""
    pairs = list(product(range(1, len(models)), promises))
    risk = (1 - credibility) / len(pairs)
    found = {(models[at], p.name): _change(rows, at, p, risk) for at, p in pairs}
    index = pd.MultiIndex.from_tuples(found, names=["model", "criterion"])
    return pd.DataFrame(found.values(), index, [*_FIGURES, "verdict"])


def _change(rows: JointRows, model: int, promise: Parity, risk: float) -> tuple[Any, ...]:
    rates, values, weights = single_rates(promise, rows.labels)[0], [], []
    for action in rows.actions[[0, model]]:
        event, given = (action, rows.outcome)[:: 1 if rates.of == "decision" else -1]
        for condition, members in product(rates.conditions, rates.events):
            values.append(members[event])
            weights.append(condition[given] * rows.weight)
    group = rows.group.clip(max=rows.groups.n_compared)  # All the rest are one, which is not read.
    n_groups = rows.groups.n_compared + 1
    means = estimate_means(np.array(values), np.array(weights), group, n_groups, rows.people)
    old, new = np.arange(len(means.values)).reshape(2, -1, n_groups)[..., :-1]
    before, after = (promise.figure(promise.widest(means.values[at][:, None])) for at in (old, new))
    least = -most_change(means, new, old, promise, risk)
    most = most_change(means, old, new, promise, risk)
    verdict = "fairer" if most < 0 else "less fair" if least > 0 else "undecided"
    bounds = (-most, -least) if isinstance(promise, Ratio) else (least, most)
    return float(before), float(after), float(after - before), *bounds, verdict


def costs_table(
    rows: JointRows, models: Sequence[Label], utility: Any, credibility: float
) -> pd.DataFrame:
    """Return ``costs``. The intervals are two-sided, and allow for the number of models."""
    risk, found = (1 - credibility) / (2 * (len(models) - 1)), {}
    payoffs = _payoffs(rows.labels, utility)
    for at, (name, payoff) in product(range(1, len(models)), payoffs.items()):
        old, new = payoff[rows.outcome, rows.actions[[0, at]]]
        values = np.array([old, new, new - old])
        weights = np.broadcast_to(rows.weight, values.shape)
        means = estimate_means(values, weights, 0 * rows.group, 1, rows.people)
        largest = np.ptp(payoff, axis=1).max()  # that one person's decision can change
        doubt = float(margin(means.covariance[2, 2], largest * means.step[2], risk))
        bounds = np.clip(means.values[2] + np.array([-doubt, doubt]), -largest, largest)
        found[models[at], name] = *means.values, *bounds
    index = pd.MultiIndex.from_tuples(found, names=["model", "figure"])
    return pd.DataFrame([*found.values()], index, _FIGURES)


def right_decisions(labels: Labels) -> list[int] | None:
    """Return the decision that is right for each outcome, if the labels leave no doubt."""
    alike = set(labels.actions) == set(labels.outcomes)
    same = positions_in(labels.actions, labels.outcomes).tolist() if alike else None
    if len(labels.outcomes) != 2 or len(labels.actions) != 2:
        return same
    meant = [int((y == labels.positive) == labels.selected) for y in range(2)]
    if same in (None, meant):
        return meant
    # Words that name the outcomes are guesses at them. But 1 may flag a default, or grant a loan.
    if set(labels.actions) not in ({0, 1}, {"no", "yes"}):
        return same
    # Where 0 selects and 1 is positive, either reading is likely, and they have opposite signs.
    return meant if labels.actions[labels.selected or 0] in (1, "yes") else None


def _payoffs(labels: Labels, utility: Any) -> dict[str, FloatArray]:
    """Return each figure that the labels allow, as ``payoff[outcome, action]``."""
    found, shape = {}, (len(labels.outcomes) or 1, len(labels.actions))
    outcome, action = np.indices(shape)
    if utility is not None:
        found["utility"] = _read_utility(utility, labels)
    elif (right := right_decisions(labels)) is not None:
        found["accuracy"] = action == np.array(right)[outcome]
    if labels.selected is not None:
        found["share_selected"] = action == labels.selected
    return {name: payoff.astype(float) for name, payoff in found.items()}


def _read_utility(utility: Any, labels: Labels) -> FloatArray:
    if not labels.outcomes:
        raise refusal("utility", "needs each person's outcome.")
    if isinstance(utility, pd.DataFrame):
        utility = utility.rename(
            index=match_spellings([*utility.index], labels.outcomes),
            columns=match_spellings([*utility.columns], labels.actions),
        )
    # An array follows the sorted labels, whichever of them happened to be seen first.
    outcomes, actions = (Axis.of(pd.DataFrame(x))[0] for x in (labels.outcomes, labels.actions))
    table = Utility.of(utility, outcomes, actions.labels)
    columns = positions_in(table.actions.labels, labels.actions)
    if (columns < 0).any():
        raise refusal("utility", f"needs a column for each of {listing(actions.labels)}.")
    return table.values[np.ix_(positions_in(outcomes.labels, labels.outcomes), columns)]


def switches_table(rows: JointRows, models: Sequence[Label]) -> pd.DataFrame:
    """Return ``switches``."""
    old, selected, tables = rows.actions[0], rows.labels.selected, {}
    for name, new in zip(models[1:], rows.actions[1:], strict=True):
        kinds = {"n": 1, "changed": new != old}
        if selected is not None:
            kinds["gained"] = (new == selected) & (old != selected)
            kinds["lost"] = (new != selected) & (old == selected)
        counts = {kind: np.bincount(rows.group, rows.sampled * x) for kind, x in kinds.items()}
        tables[name] = pd.DataFrame(counts, pd.Index(rows.groups.names, dtype=object))
    return pd.concat(tables, names=["model", "group"])
