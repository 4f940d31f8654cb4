"""Which of a utility's actions select, are right, or are in order, where that is not a guess."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from subjfair.base.checks import listing, refusal
from subjfair.base.errors import Argument, InputError
from subjfair.base.types import Label
from subjfair.promises.harms import ratios_of_selection, refuse_harm, sign_of_harm
from subjfair.promises.labels import Labels
from subjfair.promises.promise import Promise
from subjfair.rules.utility import Utility
from subjfair.tables.spelling import fold

_REFUSING = re.compile(r"0|-1|no?|false|deny|(not|refus|reject|declin|deni).*")


def refuse_unless_plain(payoffs: Utility, labels: Labels, purpose: str) -> None:
    """Refuse to guess who is selected, since a ratio of refusals clears what offers would not."""
    if len(labels.actions) > 2:
        raise InputError(
            f"{purpose} needs to know which of {listing(labels.actions)} count as selected. Give ",
            Argument("selected"),
            ", with one of them or a list of several.",
        )
    if payoffs.function:
        refuse_unless_in_order(payoffs, labels)
        _refuse_if_reversed(payoffs)
        return
    if labels.selected is None or labels.positive is None:
        raise labels.unselected(purpose)
    guess = labels.actions[labels.selected]
    earned = payoffs.values[labels.positive]
    # An action that names the positive outcome, and suits it best, is a prediction of it.
    predicts = payoffs.predicts and earned[labels.selected] >= earned.max()
    # Whatever its name, an action that earns the same at every outcome may well be the refusal.
    is_flat = not payoffs.predicts and np.ptp(payoffs.values[:, labels.selected]) == 0
    if is_flat or (not predicts and _REFUSING.fullmatch(fold(str(guess)))):
        raise InputError(
            f"The positive outcome is {labels.outcomes[labels.positive]!r}, but the decision "
            f"{guess!r} need not be the one that selects a person. Give ",
            Argument("selected"),
            f" too: one of {listing(labels.actions)}.",
        )


def refuse_ratio_of_harms(
    payoffs: Utility, labels: Labels, promises: Iterable[Promise], scores: Label | None = None
) -> None:
    """Refuse a ratio whose guessed action is named as a harm, or suits an outcome that is.

    `scores` names the column whose high values get that action, if there is one.
    """
    if not ratios_of_selection(promises) or not labels.is_guessed:
        return
    if labels.positive is not None and payoffs.values[labels.positive].argmax() != labels.selected:
        labels = replace(labels, positive=None)  # The action does not foretell that outcome.
    sign = sign_of_harm(labels, scores, payoffs.outcomes.names[0])
    remedy: list[str | Argument] = [" Or name the good outcome with ", Argument("positive"), "."]
    if scores is not None:
        remedy += [" If high scores are bad, add ", Argument("lower_is_better", "{}=True"), "."]
    refuse_harm(sign, *remedy)


def refuse_unless_in_order(payoffs: Utility, labels: Labels) -> None:
    """Refuse actions that do not seem to run from the least favourable to the most."""
    first, *later = (bool(_REFUSING.fullmatch(fold(str(each)))) for each in labels.actions)
    is_in_order = first or not any(later)
    if payoffs.table is not None and labels.positive is not None:
        is_in_order &= bool((np.diff(payoffs.table[labels.positive]) >= 0).all())
    if not is_in_order:
        raise refusal(
            "utility",
            f"must list its actions from the least favourable to the most, and "
            f"{listing(labels.actions)} do not seem to be in that order.",
        )


def _refuse_if_reversed(payoffs: Utility) -> None:
    if payoffs.function and payoffs.function.seems_reversed:
        last = payoffs.actions.labels[-1]
        raise InputError(
            f"The utility's last action, {last!r}, would count as the most favourable, but it is "
            "worth the same whatever the outcome, as a refusal is. List the actions from the least "
            "favourable. If they already are, say which count by ",
            Argument("selected"),
            ".",
        )


def at_each_level(payoffs: Utility, labels: Labels) -> Labels:
    """Have rates be those of each action or a better one. Any that select must be the best few."""
    n_actions = len(labels.actions)
    selecting = labels.selecting or tuple(range(1, n_actions))
    if selecting != tuple(range(n_actions - len(selecting), n_actions)):
        fault = (
            f"must be the last of {listing(labels.actions)}, which are in order, or the last few."
        )
        raise refusal("selected", fault)
    refuse_unless_in_order(payoffs, labels)
    if not labels.selecting:
        _refuse_if_reversed(payoffs)
    levels = tuple(range(1, n_actions))
    return replace(labels, selected=selecting[0], also_selected=selecting[1:], levels=levels)


def refuse_unless_right(payoffs: Utility, labels: Labels) -> None:
    """Refuse to count as right a decision that the utility says is a mistake."""
    for outcome, action in enumerate(labels.right or ()):
        if payoffs.function:
            raise refusal("utility", "must be a table for accuracy, to say which action is right.")
        if payoffs.values[outcome, action] < payoffs.values[outcome].max():
            raise InputError(
                f"Accuracy would take the decision {labels.actions[action]!r} to be right for the "
                f"outcome {labels.outcomes[outcome]!r}, where the utility prefers another. Give ",
                Argument("positive"),
                ", the outcome for which it is right to select.",
            )
