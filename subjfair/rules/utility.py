"""The utility table that a rule is chosen by."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from subjfair.base.checks import check_numbers, listing, refusal
from subjfair.base.errors import Argument, InputError, warn
from subjfair.base.limits import MAX_OUTCOMES
from subjfair.base.types import FloatArray, Label
from subjfair.promises.labels import Labels, find_positive
from subjfair.tables.axis import Axis
from subjfair.tables.column import as_label, positions_in
from subjfair.tables.naming import as_items
from subjfair.tables.rows import as_frame
from subjfair.tables.space import check_size
from subjfair.tables.spelling import fold

_REFUSING = re.compile(r"0|-1|no?|false|deny|(not|refus|reject|declin|deni).*")


@dataclass(frozen=True, eq=False)
class Utility:
    """``values[outcome, action]``, with its labels."""

    values: FloatArray
    outcomes: Axis
    actions: Axis

    @classmethod
    def of(cls, utility: Any, outcomes: Axis, expected: Sequence[Label] = ()) -> "Utility":
        """Read a user's table.

        None pays 1 for the action that names the outcome. A frame is matched to the outcomes by
        its index, and its columns name the actions. An array's actions are the `expected` ones if
        there are as many, and are otherwise numbered from 0.
        """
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
        else:
            raise InputError(
                f"utility has {len(values)} rows, but needs one for each of the outcomes "
                f"{listing(outcomes.labels)}."
            )
        check_size(actions, "actions", MAX_OUTCOMES)
        return cls(values, outcomes, actions)

    def for_actions(self, actions: Axis) -> "Utility":
        """Return the table with its columns in the order of another rule's `actions`."""
        order = positions_in(self.actions.labels, actions.labels)
        if len(order) != len(self.actions) or (order < 0).any():
            raise InputError(f"utility must have a column for each of {listing(actions.labels)}.")
        return Utility(self.values[:, order], self.outcomes, actions)

    def labels(self, positive: Any = None) -> Labels:
        """Return the outcomes and actions. The action that names the `positive` outcome selects."""
        outcomes = self.outcomes.labels
        actions = self.actions.labels
        at = find_positive(outcomes, positive)
        selected = actions.index(outcomes[at]) if at is not None and self.predicts else None
        return Labels(tuple(outcomes), tuple(actions), at, selected)

    def selecting(self, positive: Any, selected: Any) -> Labels:
        """Find the actions that select: those given, or else the best at the positive outcome."""
        labels = self.labels(positive)
        if selected is not None:
            first, *others = _selecting(labels.actions, selected)
            return replace(labels, selected=first, also_selected=tuple(others))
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
        return np.array_equal(self.values, right)

    def to_pandas(self) -> pd.DataFrame:
        """Return the table, outcomes by actions."""
        outcomes = pd.Index(self.outcomes.labels, name="outcome")
        return pd.DataFrame(self.values, outcomes, self.actions.index("action"), copy=True)


def refuse_unless_plain(payoffs: Utility, labels: Labels, purpose: str) -> None:
    """Refuse to guess who is selected, since a ratio of refusals clears what offers would not."""
    if len(labels.actions) > 2:
        raise InputError(
            f"{purpose} needs to know which of {listing(labels.actions)} count as selected. Give ",
            Argument("selected"),
            ", with one of them or a list of several.",
        )
    if labels.selected is None or labels.positive is None:
        raise labels.unselected(purpose)
    guess = labels.actions[labels.selected]
    earned = payoffs.values[labels.positive]
    # An action that names the positive outcome, and suits it best, is a prediction of it.
    predicts = payoffs.predicts and earned[labels.selected] >= earned.max()
    if not predicts and _REFUSING.fullmatch(fold(str(guess))):
        raise InputError(
            f"The positive outcome is {labels.outcomes[labels.positive]!r}, but the decision "
            f"{guess!r} need not be the one that selects a person. Give ",
            Argument("selected"),
            f" too: one of {listing(labels.actions)}.",
        )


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


def refuse_unless_right(payoffs: Utility, labels: Labels) -> None:
    """Refuse to count as right a decision that the utility says is a mistake."""
    for outcome, action in enumerate(labels.right or ()):
        if payoffs.values[outcome, action] < payoffs.values[outcome].max():
            raise InputError(
                f"Accuracy would take the decision {labels.actions[action]!r} to be right for the "
                f"outcome {labels.outcomes[outcome]!r}, where the utility prefers another. Give ",
                Argument("positive"),
                ", the outcome for which it is right to select.",
            )
