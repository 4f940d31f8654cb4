"""Labels of contexts and hypotheses, and the arrays that users give for them."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.checks import check_numbers, listing
from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray


def as_list(name: str, values: Any, limit: int) -> list[Any]:
    """Return between one and `limit` items, in the order given."""
    if isinstance(values, str | Set | Mapping | pd.DataFrame) or not isinstance(values, Iterable):
        raise InputError(f"{name} must be a list, not a {type(values).__name__}.")
    items = list(values)
    if not items:
        raise InputError(f"{name} is empty.")
    if len(items) > limit:
        raise InputError(f"There are {len(items):,} {name}, and the limit is {limit:,}.")
    return items


def as_key(label: Any) -> Any:
    """Give one spelling to a label: vectors become tuples, and NumPy's scalars Python's."""
    if isinstance(label, np.generic | np.ndarray | pd.Series):
        label = label.tolist()
    return tuple(as_key(part) for part in label) if isinstance(label, list | tuple) else label


def as_index(labels: Iterable[Any], name: str) -> pd.Index:
    """Return an index of distinct labels, in which a tuple is one label."""
    index = pd.Index([as_key(label) for label in labels], name=name, tupleize_cols=False)
    if index.hasnans:
        raise InputError(f"A {name} cannot be None or NaN. Give it a name, such as 'unknown'.")
    try:
        repeated = index[index.duplicated()]
    except TypeError:
        raise InputError(f"Each {name} must be text, a number or a tuple of those.") from None
    if len(repeated):
        raise InputError(f"The {name} {listing(repeated)} is listed more than once.")
    return index


def aligned(name: str, given: Iterable[Any], wanted: pd.Index) -> list[int]:
    """Return where each wanted label stands among the given ones, which must be the same set."""
    position = {as_key(label): i for i, label in enumerate(given)}
    missing = [label for label in wanted if label not in position]
    if missing:
        raise InputError(f"{name} has no entry for the {wanted.name} {listing(missing)}.")
    if max(position.values()) >= len(wanted):
        raise InputError(f"{name} must have exactly one entry for each {wanted.name}.")
    return [position[label] for label in wanted]


def as_shares(name: str, values: Any, labels: pd.Index) -> FloatArray:
    """Return one share a label: equal if None, by label if labelled, and otherwise in order."""
    if values is None:
        values = np.ones(len(labels))
    elif isinstance(values, pd.Series | Mapping):
        keys, numbers = zip(*values.items(), strict=True) if len(values) else ((), ())
        values = [numbers[position] for position in aligned(name, keys, labels)]
    weights = check_numbers(name, values)
    if weights.shape != (len(labels),):
        raise InputError(
            f"{name} needs one number for each {labels.name}, {len(labels):,} in all, "
            f"but has shape {weights.shape}."
        )
    if not weights.any():
        raise InputError(f"{name} is all zeros.")
    return check_numbers(name, weights / weights.sum())


def by_name(context: Any, known: list[str]) -> tuple[Any, list[str] | None]:
    """Return a context's features in the `known` order, and their names if it has any."""
    if isinstance(context, pd.DataFrame) and len(context) == 1:
        context = context.iloc[0]
    named = dict(context.items()) if isinstance(context, pd.Series | Mapping) else {}
    if not any(isinstance(name, str) for name in named):
        return context, None
    given = {str(name): value for name, value in named.items()}
    names = known or list(given)
    if set(given) != set(names) or len(context) != len(names):
        raise InputError(
            f"The context has the features {listing(context.keys(), most=20)}, "
            f"and needs one each of {listing(names, most=20)}."
        )
    values = [given[name] for name in names]
    return values if len(values) > 1 else values[0], names
