"""The utility that a rule is chosen by: a table, or a function."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from subjfair.base.checks import check_numbers, listing, refusal, unlabelled_array
from subjfair.base.errors import Argument, InputError, warn
from subjfair.base.limits import MAX_OUTCOMES
from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.measures.quadrature import OfOutcome
from subjfair.promises.labels import Labels, find_positive
from subjfair.rules.utility_function import UtilityFunction
from subjfair.tables.axis import Axis
from subjfair.tables.column import as_label, as_values, positions_in
from subjfair.tables.naming import as_items
from subjfair.tables.rows import as_frame
from subjfair.tables.space import check_size


@dataclass(frozen=True, eq=False)
class Utility:
    """``table[outcome, action]`` or a `function`, with the labels of its outcomes and actions."""

    table: FloatArray | None
    outcomes: Axis
    actions: Axis
    function: UtilityFunction | None = None
    #: ``[draw, cell, action]``: the function's expectations, if they go with one sampled belief.
    by_draw: FloatArray | None = None

    @classmethod
    def of_function(cls, function: UtilityFunction, outcomes: Axis) -> "Utility":
        """Return a function's utility. Its actions are in order, from the least favourable."""
        actions = Axis.from_labels(function.actions)
        check_size(actions, "actions", MAX_OUTCOMES)
        return cls(None, outcomes, actions, function)

    @classmethod
    def of(cls, utility: Any, outcomes: Axis, expected: Sequence[Label] = ()) -> "Utility":
        """Read a user's table, or put a rule's own utility to other `outcomes`.

        None pays 1 for the action that names the outcome. A frame is matched to the outcomes by
        its index, and its columns name the actions. An array's actions are the `expected` ones if
        there are as many, and are otherwise numbered from 0. Its rows need outcomes in an order.
        """
        if isinstance(utility, Utility) and utility.function:
            return replace(utility, outcomes=outcomes)
        if callable(utility):
            raise refusal("utility", "must be a table here, not a function.")
        if _is_one_band(outcomes):
            raise InputError(
                "The outcome is a number, so ",
                Argument("utility"),
                " must be a function, such as lambda y, rows: {'refuse': 0, 'admit': y}. For a "
                "table, give from_regression ",
                Argument("outcome_bands"),
                ".",
            )
        if isinstance(utility, Utility):
            utility = utility.to_pandas()
        if utility is None:
            return cls(np.eye(len(outcomes)), outcomes, Axis.from_labels(outcomes.labels))
        if isinstance(utility, xr.DataArray) and utility.ndim == 2 and utility.indexes:
            utility = utility.transpose("outcome", ..., missing_dims="ignore").to_pandas()
        values = check_numbers("utility", utility, signed=True)
        if values.ndim != 2 or values.size == 0:
            raise InputError(f"utility must be shaped [outcome, action], not {values.shape}.")
        if isinstance(utility, pd.DataFrame):
            values = values[_rows_for(outcomes, Axis.from_labels(utility.index))]
            actions = Axis.from_labels(utility.columns)
        elif len(values) == len(outcomes):
            actions = Axis.from_labels(_column_labels(utility, values.shape[1], outcomes, expected))
            if outcomes.is_alphabetical:
                raise unlabelled(outcomes, actions)
        else:
            raise InputError(
                f"utility has {len(values)} rows, but needs one for each of the outcomes "
                f"{listing(outcomes.labels)}."
            )
        check_size(actions, "actions", MAX_OUTCOMES)
        return cls(values, outcomes, actions)

    @property
    def values(self) -> FloatArray:
        """The `table`, for whatever cannot take a function."""
        if self.table is None:
            raise refusal("utility", "must be a table here, not a function.")
        return self.table

    @property
    def columns(self) -> list[Label]:
        """The columns of a person's row that it reads."""
        return [*self.function.columns] if self.function and self.by_draw is None else []

    @property
    def edges(self) -> tuple[float, ...] | None:
        """Where a numeric outcome is cut into bands, or None if the outcomes are labels."""
        return self.outcomes.columns[0].edges

    def require_outcomes(self, purpose: str) -> None:
        """Refuse to compare people with the same outcome, if no bands say who those are."""
        if _is_one_band(self.outcomes):
            raise InputError(
                f"{purpose} compares people with the same outcome, and this outcome is a number. "
                "Give from_regression ",
                Argument("outcome_bands"),
                ", or promise only selection rates, as by promises=sf.Ratio().",
            )

    def on(self, rows: pd.DataFrame) -> OfOutcome:
        """Return the function from ``y[..., row]`` and those rows' places to ``[action, ...]``."""
        if self.function:
            return self.function.on(rows)

        def looked_up(y: Any, _: IntArray) -> FloatArray:
            if self.edges is not None:
                return np.asarray(self.values.T[:, np.searchsorted(self.edges, y)])
            at = pd.Index(as_values(self.outcomes.labels)).get_indexer(y.ravel())
            return np.asarray(self.values.T[:, at.reshape(y.shape)])

        return looked_up

    def gains_on(self, rows: pd.DataFrame) -> OfOutcome:
        """Return the same for what each later action gains over the first."""
        utilities = self.on(rows)

        def gains(y: Any, at: IntArray) -> FloatArray:
            values = utilities(y, at)
            with np.errstate(invalid="ignore"):
                return np.asarray(values[1:] - values[0])

        return gains

    def for_actions(self, actions: Axis) -> "Utility":
        """Return the table with its columns in the order of another rule's `actions`."""
        if self.function:
            if self.actions.labels != actions.labels:
                raise refusal("utility", f"must give {listing(actions.labels)}, in that order.")
            return self
        order = positions_in(self.actions.labels, actions.labels)
        if len(order) != len(self.actions) or (order < 0).any():
            raise InputError(f"utility must have a column for each of {listing(actions.labels)}.")
        return Utility(self.values[:, order], self.outcomes, actions)

    def labels(self, positive: Any = None) -> Labels:
        """Return the outcomes and actions. The action that names the `positive` outcome selects."""
        outcomes = [] if _is_one_band(self.outcomes) else self.outcomes.labels
        actions = self.actions.labels
        if self.edges and positive is None and len(outcomes) == 2:
            positive = outcomes[1]  # As 1 is, beside 0.
        elif self.edges and isinstance(positive, Real):
            positive = outcomes[np.searchsorted(self.edges, float(positive))]
        at = find_positive(outcomes, positive)
        selected = actions.index(outcomes[at]) if at is not None and self.predicts else None
        return Labels(tuple(outcomes), tuple(actions), at, selected)

    def selecting(self, positive: Any, selected: Any) -> Labels:
        """Find the actions that select: those given, or else the best at the positive outcome."""
        labels = self.labels(positive)
        if selected is not None:
            first, *others = _selecting(labels.actions, selected)
            return replace(labels, selected=first, also_selected=tuple(others))
        labels = replace(labels, is_guessed=not self.function)  # A function's are in order.
        if self.function:
            return replace(labels, selected=1 if len(labels.actions) == 2 else None)
        if labels.selected is not None or labels.positive is None:
            return labels
        values = self.values[labels.positive]
        best = np.flatnonzero(values == values.max())
        return labels if len(best) > 1 else replace(labels, selected=int(best[0]))

    @property
    def predicts(self) -> bool:
        """Whether the actions name the outcomes, so that an action is right or wrong."""
        return set(self.actions.labels) == set(self.outcomes.labels)

    @property
    def is_accuracy(self) -> bool:
        """Whether the table pays 1 for naming the outcome, and otherwise nothing."""
        right = [[y == a for a in self.actions.labels] for y in self.outcomes.labels]
        return self.table is not None and np.array_equal(self.table, right)

    def to_pandas(self) -> pd.DataFrame:
        """Return the table, outcomes by actions."""
        outcomes = pd.Index(self.outcomes.labels, name="outcome")
        return pd.DataFrame(self.values, outcomes, self.actions.index("action"), copy=True)


def unlabelled(outcomes: Axis, actions: Axis) -> InputError:
    """Return the error for an array whose rows or columns would be matched to sorted words."""
    words = outcomes if outcomes.is_alphabetical else actions
    frame = f"pd.DataFrame(utility, index={outcomes.labels}, columns={actions.labels})"
    instead = f"a frame, such as {frame}, with the labels in the order of your rows and columns"
    return unlabelled_array("utility", words.labels, instead)


def _is_one_band(outcomes: Axis) -> bool:
    return outcomes.columns[0].edges == ()


def _selecting(actions: Sequence[Label], selected: Any) -> list[int]:
    """Return the positions of one action, or of each in a list."""
    given = as_items(selected)
    for action in given:
        if as_label(action) not in actions:
            raise refusal("selected", f"is {action!r}, not one of {listing(actions)}.")
    positions = sorted({actions.index(as_label(action)) for action in given})
    if not 0 < len(positions) < max(len(actions), 2):
        raise refusal("selected", f"must name some of {listing(actions)}, and not all of them.")
    return positions


def _column_labels(utility: Any, n_actions: int, outcomes: Axis, expected: Sequence[Label]) -> Any:
    if hasattr(utility, "columns"):  # A frame of a library that has no row labels.
        return as_frame("utility", utility).columns
    if len(expected) == n_actions:
        return expected
    # Where the outcomes are the same numbers, column i must name outcome i, whatever their order.
    numbers = set(range(n_actions))
    if set(outcomes.labels) == numbers:
        return [int(label) for label in outcomes.labels]
    if n_actions == len(outcomes) and numbers & set(outcomes.labels):
        warn(
            f"An array's actions are numbered from 0, so they do not name the outcomes "
            f"{listing(outcomes.labels)}. Give utility as a DataFrame whose columns name them."
        )
    return range(n_actions)


def _rows_for(outcomes: Axis, rows: Axis) -> Any:
    positions = positions_in(rows.labels, outcomes.labels)
    if absent := [label for label, at in zip(outcomes.labels, positions, strict=True) if at < 0]:
        raise InputError(
            f"utility has no row for the outcome {listing(absent)}. "
            f"Its rows are {listing(rows.labels)}."
        )
    return positions
