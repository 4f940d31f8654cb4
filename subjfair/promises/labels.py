"""Which outcome is the positive one, and which decision selects a person."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from subjfair.base.checks import listing
from subjfair.base.errors import Argument, InputError, warn
from subjfair.base.types import FloatArray, Label
from subjfair.tables.column import as_label
from subjfair.tables.naming import pool_name
from subjfair.tables.spelling import find_label, fold, meaning_of

_UNSEEN = "(anything else)"
_NO = {"0", "-1", "no", "n", "false", "f"}


@dataclass(frozen=True)
class Labels:
    """The outcomes and actions, with the positions of the two that rates are named by."""

    outcomes: tuple[Label, ...]  # Empty if none were given.
    actions: tuple[Label, ...]
    positive: int | None
    selected: int | None
    also_selected: tuple[int, ...] = ()  # further actions of a rule that select
    #: Where a rule's actions are in order: those whose rates, with any better action's, count.
    levels: tuple[int, ...] = ()
    is_guessed: bool = field(default=False, compare=False)  # Nobody said which action selects.

    @property
    def by_level(self) -> FloatArray:
        """``[level, action]``: whether the action is at each of the `levels`, or above it."""
        return 1.0 * (np.arange(len(self.actions)) >= np.array(self.levels, int)[:, None])

    @property
    def selecting(self) -> tuple[int, ...]:
        """The positions of all the actions that select."""
        return () if self.selected is None else (self.selected, *self.also_selected)

    @property
    def right(self) -> tuple[int, ...] | None:
        """The decision that is right for each outcome, if the labels leave no doubt."""
        same = None
        if set(self.actions) == set(self.outcomes):
            same = tuple(map(self.actions.index, self.outcomes))
        if (
            len(self.outcomes) != 2
            or len(self.actions) != 2
            or self.selected is None
            or self.positive is None
        ):
            return same
        meant = tuple(int((outcome == self.positive) == self.selected) for outcome in range(2))
        if same in (None, meant):
            return meant
        # Words that name the outcomes are guesses at them. But 1 may flag a default, or lend.
        if set(self.actions) not in ({0, 1}, {"no", "yes"}):
            return same
        # Where 0 selects and 1 is positive, either reading is likely, and they have opposite signs.
        return meant if self.actions[self.selected] in (1, "yes") else None

    @property
    def reading(self) -> list[str]:
        """What the labels were taken to mean, in sentences."""
        said = []
        if self.selected is not None:
            said.append(f"Selected means the decision {self.actions[self.selected]!r}.")
        if self.positive is not None:
            said.append(f"The positive outcome is {self.outcomes[self.positive]!r}.")
        return said

    @property
    def guessed_code(self) -> Label | None:
        """The decision that was guessed to select, if it is a code that does not explain itself."""
        if not self.is_guessed or self.selected is None:
            return None
        action = self.actions[self.selected]
        return action if is_code(action) else None

    def for_guess(self, figure: str) -> str:
        """Add to a figure's name which decision it is about, if that is a `guessed_code`."""
        code = self.guessed_code
        return figure if code is None else f"{figure} for the decision {code!r}"

    def unselected(self, purpose: str) -> InputError:
        """Return the error for rates that need a decision that selects, where none is known."""
        return _asking(self.actions, "selected", purpose)


def is_code(label: Label) -> bool:
    """Whether a label is a number, a yes or no, or a letter, which does not say what it means."""
    meaning = meaning_of(label)
    return not isinstance(meaning, str) or len(meaning) == 1


def find_positive(labels: Sequence[Label], positive: Any = None) -> int | None:
    """Return the position of `positive`, or else of 1 among labels 0 and 1, or else None."""
    if positive is None:
        return labels.index(1) if set(labels) == {0, 1} else None
    if as_label(positive) not in labels:
        raise InputError(f"The positive label {positive!r} is not one of {listing(labels)}.")
    return labels.index(as_label(positive))


def require_positive(labels: Sequence[Label], positive: Any, purpose: str) -> int:
    """Return the position of the positive label, and ask for it if it is not plain."""
    position = find_positive(labels, positive)
    if position is None:
        raise _asking(labels, "positive", purpose)
    return position


def read_labels(
    outcomes: list[Label] | None, actions: list[Label], positive: Any, selected: Any
) -> Labels:
    """Find the positive outcome and the selecting decision, and ask where two labels hide it."""
    outcomes = _completed(outcomes, actions) if outcomes else []
    if (
        _UNSEEN in outcomes
        and positive is not None
        and _find(positive, [*outcomes, *actions]) is None
    ):
        warn(f"Every outcome is {outcomes[0]!r}, so nobody has the positive one ({positive!r}).")
        outcomes = [outcomes[0], as_label(positive)]
    if (
        selected is None
        and len(actions) <= 2 < len(outcomes)
        and _names_outcomes(actions, outcomes)
    ):
        actions = outcomes  # A classifier of many classes, which never predicted some of them.
    actions = _completed(actions, outcomes)
    named = positive if selected is None and _find(positive, outcomes) is None else selected
    if named is not None and _UNSEEN in actions and _find(named, actions) is None:
        warn(f"Every decision is {actions[0]!r}, so nobody counts as selected ({named!r}).")
        actions = [actions[0], as_label(named)]

    if positive is not None and _find(positive, outcomes) is _find(positive, actions) is None:
        among = listing(dict.fromkeys([*outcomes, *actions]), most=10)
        raise InputError(f"The positive label {positive!r} is not one of {among}.")
    positive_at = _find(positive, outcomes)
    if positive_at is None:
        positive_at = find_positive(outcomes)
    if positive_at is None and len(outcomes) == 2:
        raise _asking(outcomes, "positive")

    selected_at = _find(positive if selected is None else selected, actions)
    if selected is not None and selected_at is None:
        raise InputError(f"The selected label {selected!r} is not one of {listing(actions)}.")
    if selected is None and selected_at is not None:
        _refuse_coincidence(Labels(tuple(outcomes), tuple(actions), positive_at, selected_at))
    if selected_at is None and len(actions) == 2:
        # Beside outcomes of 0 and 1, yes and no are as plain as they are in a file.
        plain = find_positive(outcomes) is not None
        selected_at = _find(1, actions) if plain and _find(0, actions) is not None else None
        selected_at = find_positive(actions) if selected_at is None else selected_at
        if selected_at is None:
            raise _asking(actions, "selected")
    is_guessed = selected is None
    return Labels(tuple(outcomes), tuple(actions), positive_at, selected_at, is_guessed=is_guessed)


def merge_selected(actions: list[Label], selected: Any) -> tuple[list[Label], Any]:
    """Give one name to the decisions that all select. Return each action's, and that one."""
    if not isinstance(selected, list | tuple | set):
        return actions, selected
    if len(selected) < 2:
        return actions, next(iter(selected), None)
    found = [_find(label, actions) for label in selected]
    if absent := [label for label, at in zip(selected, found, strict=True) if at is None]:
        raise InputError(f"The selected label {absent[0]!r} is not one of {listing(actions)}.")
    merged = pool_name([action for at, action in enumerate(actions) if at in found])
    return [merged if at in found else action for at, action in enumerate(actions)], merged


def _refuse_coincidence(labels: Labels) -> None:
    """Refuse a decision that would select only because it has the positive outcome's code.

    The outcome 0 may mean no default where the decision 0 refuses. Words such as "good" say what
    they mean, and so do the classes that a classifier guesses among three or more.
    """
    assert labels.selected is not None
    chosen = labels.actions[labels.selected]
    word = fold(str(chosen))
    if len(labels.actions) > 2:
        guesses = set(labels.actions) <= set(labels.outcomes)
        plain = guesses or not labels.outcomes or isinstance(chosen, str)
    elif word in _NO:
        plain = False
    elif isinstance(chosen, str) or not labels.outcomes:
        plain = True
    else:
        plain = chosen == 1 and (0 in labels.actions or set(labels.actions) == set(labels.outcomes))
    if not plain:
        raise InputError(
            f"The positive outcome is {chosen!r}, but the decision {chosen!r} need not be the one "
            "that selects a person. Give ",
            Argument("selected"),
            f" too: one of {listing(labels.actions)}.",
        )


def _asking(labels: Sequence[Label], argument: str, purpose: str = "The audit") -> InputError:
    question = f"{purpose} needs to know which of {listing(labels)} is {argument}."
    return InputError(f"{question} Give ", Argument(argument), ".")


def _names_outcomes(actions: list[Label], outcomes: list[Label]) -> bool:
    """Say whether the decisions are guesses at the outcome. Bare 0 and 1 mean no and yes."""
    return set(actions) <= set(outcomes) and not set(actions) <= {0, 1}


def _completed(labels: list[Label], others: list[Label]) -> list[Label]:
    """Give a column that holds one value, as when nobody is selected, the value it lacks."""
    if len(labels) > 1:
        return labels
    for pair in ([0, 1], others, ["no", "yes"]):
        if len(pair) == 2 and labels[0] in pair and _UNSEEN not in pair:
            return list(pair)
    return [*labels, _UNSEEN]


def _find(wanted: Any, labels: Sequence[Label]) -> int | None:
    if wanted is None or not labels:
        return None
    if as_label(wanted) in labels:
        return labels.index(as_label(wanted))
    try:
        return labels.index(find_label(str(wanted), labels))
    except InputError:
        return None
