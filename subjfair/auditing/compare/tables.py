"""From the joint rows to a comparison's tables."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from subjfair.auditing.compare.changes import estimate_means, margin, most_change
from subjfair.auditing.contrasts import single_rates
from subjfair.base.checks import listing, refusal
from subjfair.base.types import FloatArray, Label
from subjfair.promises.bounds import Bound
from subjfair.promises.labels import Labels
from subjfair.promises.promise import Parity, Ratio
from subjfair.rules.utility import Utility, unlabelled
from subjfair.tables.axis import Axis
from subjfair.tables.cases import Cases, Coded
from subjfair.tables.column import positions_in
from subjfair.tables.scope import Scope, distinct_names
from subjfair.tables.spelling import match_spellings

_FIGURES = ["baseline", "observed", "change", "lower", "upper"]


def changes_table(
    classes: Mapping[Scope, Cases],
    labels: Labels,
    models: Sequence[Label],
    promises: Sequence[Parity],
    credibility: float,
) -> pd.DataFrame:
    """Return ``changes``. The models and the promises share alpha."""
    pairs = list(product(range(1, len(models)), promises))
    alpha = (1 - credibility) / len(pairs)
    found = {
        (models[at], promise.name): _change(classes[promise.scope], labels, at, promise, alpha)
        for at, promise in pairs
    }
    index = pd.MultiIndex.from_tuples(found, names=["model", "criterion"])
    return pd.DataFrame(found.values(), index, [*_FIGURES, "verdict"])


def _change(
    cases: Cases, labels: Labels, model: int, promise: Parity, alpha: float
) -> tuple[Any, ...]:
    rates = single_rates(promise, labels)[0]
    values = []
    weights = []
    for action in cases["actions"].T[[0, model]]:
        for among, hits in rates.of_rows(action, cases.outcome):
            values.append(hits)
            weights.append(among * cases.weight)
    n_compared = cases.groups.n_compared
    group = cases.group.clip(max=n_compared)  # All the rest are one, which is not read.
    n_groups = n_compared + 1
    means = estimate_means(np.array(values), np.array(weights), group, n_groups, cases.cluster)
    old, new = np.arange(len(means.values)).reshape(2, -1, n_groups)[..., :-1]
    before, after = (promise.figure(promise.widest(means.values[at][:, None])) for at in (old, new))
    least = -most_change(means, new, old, promise, alpha)
    most = most_change(means, old, new, promise, alpha)
    # A model is fairer if the evidence rules out any rise in the distance, and even none.
    rise = Bound(np.nan, least, most)
    verdict = "undecided"
    if rise.verdict((0, np.inf)) == "exceeds":
        verdict = "fairer"
    elif rise.verdict((-np.inf, 0)) == "exceeds":
        verdict = "less fair"
    bounds = (-most, -least) if isinstance(promise, Ratio) else (least, most)
    return float(before), float(after), float(after - before), *bounds, verdict


def costs_table(
    cases: Cases,
    labels: Labels,
    models: Sequence[Label],
    utility: FloatArray | None,
    credibility: float,
) -> pd.DataFrame:
    """Return ``costs``. The intervals are two-sided, and allow for the number of models."""
    alpha = (1 - credibility) / (2 * (len(models) - 1))
    found = {}
    payoffs = _payoffs(labels, utility)
    for at, (name, payoff) in product(range(1, len(models)), payoffs.items()):
        old, new = payoff[cases.outcome, cases["actions"].T[[0, at]]]
        values = np.array([old, new, new - old])
        weights = np.broadcast_to(cases.weight, values.shape)
        means = estimate_means(values, weights, 0 * cases.group, 1, cases.cluster)
        largest = np.ptp(payoff, axis=1).max()  # that one person's decision can change
        reach = float(margin(means.covariance[2, 2], largest * means.step[2], alpha))
        bounds = np.clip(means.values[2] + np.array([-reach, reach]), -largest, largest)
        found[models[at], name] = *means.values, *bounds
    index = pd.MultiIndex.from_tuples(found, names=["model", "figure"])
    return pd.DataFrame([*found.values()], index, _FIGURES)


def _payoffs(labels: Labels, utility: FloatArray | None) -> dict[str, FloatArray]:
    """Return each figure that the labels allow, as ``payoff[outcome, action]``."""
    found = {}
    shape = (len(labels.outcomes) or 1, len(labels.actions))
    outcome, action = np.indices(shape)
    if utility is not None:
        found["utility"] = utility
    elif labels.right is not None:
        found["accuracy"] = action == np.array(labels.right)[outcome]
    if labels.selected is not None:
        found["share_selected"] = action == labels.selected
    return {name: payoff.astype(float) for name, payoff in found.items()}


def read_utility(
    utility: Any, labels: Labels, cases: Cases, decided: Iterable[Coded]
) -> FloatArray:
    """Return ``utility[outcome, action]`` under the `labels`, given the columns that had them."""
    if not labels.outcomes:
        raise refusal("utility", "needs each person's outcome.")
    if isinstance(utility, pd.DataFrame):
        utility = utility.rename(
            index=match_spellings([*utility.index], labels.outcomes),
            columns=match_spellings([*utility.columns], labels.actions),
        )
    outcomes = _in_order(labels.outcomes, [cases.coded["outcomes"]])
    actions = _in_order(labels.actions, decided)
    table = Utility.of(utility, outcomes, actions.labels)
    names_actions = hasattr(utility, "columns") or getattr(utility, "indexes", None)
    if actions.is_alphabetical and not names_actions:
        raise unlabelled(outcomes, actions)
    columns = positions_in(table.actions.labels, labels.actions)
    if (columns < 0).any():
        raise refusal("utility", f"needs a column for each of {listing(actions.labels)}.")
    return table.values[np.ix_(positions_in(outcomes.labels, labels.outcomes), columns)]


def _in_order(labels: Sequence[Label], columns: Iterable[Coded]) -> Axis:
    """Return the labels in the order of the first column that has them all, or else sorted."""
    for axis, _ in columns:
        if set(axis.labels) == set(labels):
            return axis
    return Axis.of(pd.DataFrame(labels))[0]


def switches_table(
    classes: Mapping[Scope, Cases], labels: Labels, models: Sequence[Label]
) -> pd.DataFrame:
    """Return ``switches``. A label that an earlier class has too is followed by its class."""
    tables = []
    names = distinct_names({scope: cases.groups.names for scope, cases in classes.items()})
    for scope, cases in classes.items():
        renamed = dict(zip(cases.groups.names, names[scope], strict=True))
        tables.append(count_switches(cases, labels, models).rename(index=renamed, level="group"))
    switches = pd.concat(tables)
    model = positions_in(models, switches.index.get_level_values("model"))
    return switches.iloc[np.argsort(model, kind="stable")]


def count_switches(cases: Cases, labels: Labels, models: Sequence[Label]) -> pd.DataFrame:
    """Count the people in each group of one class who get another decision."""
    old = cases["actions"].T[0]
    selected = labels.selected
    tables = {}
    for name, new in zip(models[1:], cases["actions"].T[1:], strict=True):
        kinds = {"n": 1, "changed": new != old}
        if selected is not None:
            kinds["gained"] = (new == selected) & (old != selected)
            kinds["lost"] = (new != selected) & (old == selected)
        counts = {kind: np.bincount(cases.group, cases.sampled * x) for kind, x in kinds.items()}
        tables[name] = pd.DataFrame(counts, pd.Index(cases.groups.names, dtype=object))
    return pd.concat(tables, names=["model", "group"])
