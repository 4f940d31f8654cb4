"""The columns and costs that `subjfair fit` is given, turned into a belief and a utility."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.checks import check_columns, check_count, check_share, listing
from subjfair.base.errors import InputError, warn
from subjfair.base.types import Label
from subjfair.beliefs.dirichlet import DirichletBelief, DirichletNetwork
from subjfair.promises.labels import find_positive
from subjfair.tables.bins import is_quantity
from subjfair.tables.files.reading import read_table
from subjfair.tables.spelling import find_label, fold

# This many whole numbers, all different and close together, are a running id and not an amount.
_MANY_IDS = 50
# More different numbers than this are an amount, not a scale of outcomes.
_LONGEST_SCALE = 20


def read_belief(
    path: Path,
    *,
    outcome: str,
    sensitive: Sequence[str],
    features: Sequence[str] | None,
    categorical: Sequence[str],
    bins: int,
    weights: str | None,
    positive: str | None,
    **layout: Any,
) -> tuple[DirichletBelief, Label | None]:
    """Return a file's belief, and its positive outcome if any. `layout` goes to `read_table`."""
    roles = [outcome, *sensitive, *filter(None, [weights])]
    if fold(outcome) in map(fold, [*roles[1:], *(features or ())]):
        raise InputError(f"Column {outcome!r} is the outcome, so it can have no other role.")
    named = [*roles, *(features or ()), *categorical]
    table = read_table(
        path, columns=named, others=features is None, rest=True, codes=categorical, **layout
    )
    if features is None:
        features = sorted((name for name in table.columns if name not in roles), key=fold)
    if not features:
        raise InputError("The rule has no column to read. Name some with --features.")
    check_columns(categorical, features)
    if is_quantity(table[outcome]) and table[outcome].nunique() > _LONGEST_SCALE:
        raise InputError(
            f"The outcome {outcome!r} has {table[outcome].nunique():,} different numbers, and a "
            "rule predicts a category. Cut it into a few bands, or name another column."
        )

    amounts = [name for name in features if name not in categorical and is_quantity(table[name])]
    for name in amounts:
        if _is_running_id(table[name]):
            raise InputError(
                f"Column {name!r} numbers the rows, like an id. Leave it out of --features."
            )
    cuts = dict.fromkeys(amounts, check_count("bins", bins, least=2))
    belief = DirichletNetwork().fit(features, outcome, sensitive, table, weights, bins=cuts)

    for what, axis in (("outcome", belief.space.outcomes), ("group", belief.space.groups)):
        if len(axis) == 1:
            raise InputError(
                f"Every case has the same {what} in {listing(axis.names)}, {axis.labels[0]!r}. "
                "A fair rule needs two or more."
            )
    if read := [name for name in sensitive if name in features]:
        warn(f"The rule reads {listing(read)} when it decides, which is often unlawful.")
    labels = belief.space.outcomes.labels
    at = find_positive(labels, None if positive is None else find_label(positive, labels))
    return belief, None if at is None else labels[at]


def find_groups(belief: DirichletBelief, typed: Sequence[str] | None) -> list[Label] | None:
    """Return the groups that were typed, as the belief spells them."""
    return [find_label(name, belief.space.groups.labels) for name in typed] if typed else None


def error_costs(
    belief: DirichletBelief,
    positive: Label | None,
    false_positive: float | None,
    false_negative: float | None,
) -> pd.DataFrame | None:
    """Return the utility that charges for each kind of error, or None for plain accuracy."""
    if false_positive is None and false_negative is None:
        return None
    labels = belief.space.outcomes.labels
    if len(labels) != 2:
        raise InputError(f"Costs of errors need two outcomes, but there are {listing(labels)}.")
    if positive is None:
        raise InputError(f"Costs of errors need --positive: one of {listing(labels)}.")
    costs = [1.0 if cost is None else cost for cost in (false_positive, false_negative)]
    if not all(0 < cost < np.inf for cost in costs):
        raise InputError(f"The costs of errors must be positive numbers, not {listing(costs)}.")
    if labels[0] == positive:
        costs.reverse()
    return pd.DataFrame([[0, -costs[0]], [-costs[1], 0]], labels, labels)


def weight_for_costs(weight: float, costs: pd.DataFrame | None) -> float:
    """Return the λ that makes `weight` mean the same in any currency: per average error."""
    if costs is None:
        return weight
    scaled = check_share("fairness_weight", weight) * -costs.to_numpy().sum() / 2
    return float(scaled / (scaled + 1 - weight))


def _is_running_id(values: pd.Series) -> bool:
    whole = pd.api.types.is_integer_dtype(values)
    return bool(
        whole and len(values) > _MANY_IDS and values.is_unique and np.ptp(values) < 2 * len(values)
    )
