"""How far apart two contexts are: by a table, by a named metric, or by the user's function."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from subjfair.base.checks import check_choice, check_numbers, listing
from subjfair.base.errors import InputError
from subjfair.base.limits import MAX_TABLE_CONTEXTS
from subjfair.base.types import FloatArray
from subjfair.online.labels import aligned, as_index, as_key, as_list
from subjfair.online.ledger.identity import Description, sketch

METRICS = ("euclidean", "cityblock", "chebyshev")
# Distances that were computed, not typed, miss symmetry and the triangle inequality by this much.
_ROUNDING = 1e-9


class ContextSpace(ABC):
    """Contexts with a distance. A key stands for a context in memory and in a ledger."""

    description: Description  # what a ledger keeps to recognise this space

    @abstractmethod
    def key(self, context: Any) -> Any:
        """Check a context, and return its key."""

    def label(self, key: Any) -> Any:
        """Return the context that a key stands for."""
        return key

    def points(self, keys: Sequence[Any]) -> NDArray[Any]:
        """Stack keys in the form that `between` takes."""
        return np.array(keys)

    @abstractmethod
    def between(self, these: NDArray[Any], those: NDArray[Any]) -> FloatArray:
        """Return ``distance[this, that]``."""


class TableSpace(ContextSpace):
    """Listed contexts and a table of their distances. A key is a position in the list."""

    def __init__(self, distance: Any, labels: Any) -> None:
        labelled = isinstance(distance, pd.DataFrame)
        listed = labels
        if labels is None:
            rows = len(np.atleast_1d(check_numbers("distance", distance)))
            listed = distance.index if labelled else range(rows)
        self.labels = as_index(as_list("contexts", listed, MAX_TABLE_CONTEXTS), "context")
        if labelled:
            order = aligned("The index of distance", distance.index, self.labels)
            columns = aligned("The header of distance", distance.columns, self.labels)
            distance = distance.iloc[order, columns]
        self.table = _check_metric(check_numbers("distance", distance), self.labels)
        self._positions = {label: position for position, label in enumerate(self.labels)}
        self.description = {"contexts": list(map(str, self.labels)), "distance": sketch(self.table)}

    def key(self, context: Any) -> int:
        """Return the position of a listed context."""
        try:
            return self._positions[as_key(context)]
        except (KeyError, TypeError):
            raise InputError(
                f"The context {as_key(context)!r} is not one of {listing(self.labels, most=10)}."
            ) from None

    def label(self, key: int) -> Any:
        """Return the context at a position."""
        return as_key(self.labels[key])

    def between(self, these: NDArray[Any], those: NDArray[Any]) -> FloatArray:
        """Look the distances up."""
        return self.table.take(these, axis=0).take(those, axis=1)


class MetricSpace(ContextSpace):
    """Feature vectors under a named metric. A key is a tuple of numbers."""

    def __init__(self, metric: str) -> None:
        # Not left to the first decision: a child forked during an import waits for it for ever.
        from scipy.spatial.distance import cdist

        self.metric = check_choice("distance", metric, METRICS)
        self._distances = partial(cdist, metric=metric)
        self.description = {"distance": metric}

    def key(self, context: Any) -> tuple[float, ...]:
        """Return the features as a tuple."""
        features = np.atleast_1d(check_numbers("The context", context, signed=True))
        if features.ndim != 1 or not features.size:
            raise InputError(f"A context must be one row of features, not shape {features.shape}.")
        return tuple(features.tolist())

    def between(self, these: NDArray[Any], those: NDArray[Any]) -> FloatArray:
        """Apply the metric."""
        if these.shape[1] != those.shape[1]:
            raise InputError(
                f"The context has {these.shape[1]} features, and earlier ones had {those.shape[1]}."
            )
        return self._distances(these, those)


class FunctionSpace(ContextSpace):
    """Any contexts, under the user's function of two. A key is the context itself."""

    def __init__(self, function: Callable[[Any, Any], float]) -> None:
        self.function = function
        self.description = {"distance": "function"}  # Its values are checked at each decision.

    def key(self, context: Any) -> Any:
        """Return text, a finite number or a tuple of those."""
        key = as_key(context)
        for part in key if isinstance(key, tuple) else [key]:
            if not (isinstance(part, str) or (isinstance(part, int | float) and np.isfinite(part))):
                raise InputError(f"A context must be text, numbers or a row of those, not {key!r}.")
        # A similarity in place of a distance would excuse exactly the worst cases.
        point = self.points([key])
        if (own := self.between(point, point).item()) > 1e-6:
            raise InputError(f"distance is not a metric: {key!r} is {own:g} from itself.")
        return key

    def points(self, keys: Sequence[Any]) -> NDArray[Any]:
        """Hand rows of numbers to the function as arrays, so that it can subtract them."""
        points = np.empty(len(keys), dtype=object)
        for position, key in enumerate(keys):
            numeric = isinstance(key, tuple) and all(isinstance(part, Real) for part in key)
            points[position] = check_numbers("The context", key, signed=True) if numeric else key
        return points

    def between(self, these: NDArray[Any], those: NDArray[Any]) -> FloatArray:
        """Call the function on each pair."""
        try:
            values = [self.function(this, that) for this in these for that in those]
        except (TypeError, ValueError, IndexError) as error:
            if isinstance(these[0], np.ndarray):
                error.add_note("A row of numbers reaches distance as a NumPy array of floats.")
            raise
        distances = check_numbers("The result of distance", values)
        if distances.size != len(values):
            raise InputError("distance must return one number for two contexts.")
        return distances.reshape(len(these), len(those))


def as_space(distance: Any, labels: Any) -> ContextSpace:
    """Read the `distance` argument of the guard or the audit."""
    if not (isinstance(distance, str) or callable(distance)):
        return TableSpace(distance, labels)
    if labels is not None:
        raise InputError("A list of contexts goes with a table of distances, not with a metric.")
    return MetricSpace(distance) if isinstance(distance, str) else FunctionSpace(distance)


def _check_metric(table: FloatArray, labels: pd.Index) -> FloatArray:
    """Return a symmetric copy of a metric. Distinct contexts may be at distance zero."""
    if table.shape != (len(labels),) * 2:
        raise InputError(
            f"distance needs a row and a column for each of the {len(labels):,} contexts, "
            f"but has shape {table.shape}."
        )
    names = [repr(as_key(label)) for label in labels]
    if table.diagonal().any():
        a = table.diagonal().argmax()
        raise InputError(f"distance is not a metric: {names[a]} is {table[a, a]:g} from itself.")
    reduced = table * (1 - _ROUNDING)
    if (reduced > table.T).any():
        a, b = np.argwhere(reduced > table.T)[0]
        raise InputError(
            f"distance is not a metric, as it is not symmetric: from {names[a]} to {names[b]} "
            f"is {table[a, b]:g}, and back is {table[b, a]:g}."
        )
    for via, legs in enumerate(table):
        shortcuts = reduced > legs[:, None] + legs
        if shortcuts.any():
            a, b = np.argwhere(shortcuts)[0]
            raise InputError(
                f"distance is not a metric, as it breaks the triangle inequality: from {names[a]} "
                f"to {names[b]} is {table[a, b]:.10g}, but {legs[a] + legs[b]:.10g} by way of "
                f"{names[via]}."
            )
    return check_numbers("distance", np.minimum(table, table.T))
