"""Signs that the decision which was guessed to select is the harm, and not the benefit.

A ratio of refusals can clear decisions whose ratio of approvals fails, and the other way round.
Nothing in a column of 0 and 1 says which is good, so the signs are its name and the outcomes.
"""

import re
from collections.abc import Iterable

import numpy as np

from subjfair.base.errors import Argument, InputError
from subjfair.base.types import FloatArray, Label
from subjfair.promises.labels import Labels, is_code
from subjfair.promises.promise import Promise, Ratio
from subjfair.tables.spelling import meaning_of

_BENEFIT = 1
_HARM = -1
_UNCLEAR = 2
# The first that a name holds decides, as in "offer_declined" and "passed_fraud_check".
_SENSES = {
    r"den(y|ied|ials?)|(reject|declin|refus|detain|detention|disapprov|ineligib)\w*": _HARM,
    r"(approv|accept|admi[ts]|grant|offer|releas|select|promot)\w*|hired?|funded": _BENEFIT,
    r"pass(ed)?|repaid|eligible": _BENEFIT,
    r"(default|recid|reoffen|rearrest|arrest|delinquen|fraud|bankrupt|evict|fail)\w*": _HARM,
    r"charged? ?off|bad|flagged|risky?|adverse|fired": _HARM,
}
_NEGATION = "(not?|non|never|without|low) |un|non"
_PLAINLY = 3.1  # standard errors
_FEWEST_EXPECTED = 7  # outcomes, for having none to be a 1 in 1,000 event

SAY_WHICH = "Give ", Argument("selected"), ", the decision that a person hopes for."


def ratios_of_selection(promises: Iterable[Promise]) -> list[str]:
    """Name the promises that would be about refusals if the wrong decision selected."""
    return [each.name for each in promises if isinstance(each, Ratio) and each.has_levels]


def sign_of_harm(
    labels: Labels,
    decisions: Label | None,
    outcomes: Label | None = None,
    draws: FloatArray | None = None,
) -> str:
    """Say why a guessed decision seems to be the harm, given the columns' names, or say nothing.

    ``draws[action, outcome]`` has the missing outcome last. Without it, the decision is taken to go
    with the positive outcome.
    """
    if not labels.is_guessed or labels.selected is None:
        return ""
    action = labels.actions[labels.selected]
    doubt = f"The decision {action!r} counts as selected, but may be the harm"
    outcome = 0 if labels.positive is None else labels.outcomes[labels.positive]
    outcome_sense = _sense(outcome, outcomes)
    if draws is None and outcome_sense == _BENEFIT:  # A risk score may well be high for the safe.
        return ""
    if sense := _sense(action, decisions):
        return "" if sense == _BENEFIT else f"{doubt}, by the name {_name(action, decisions)!r}."
    if labels.positive is None:
        return ""
    if draws is not None and _only_others_have_outcomes(draws, labels.selected):
        return f"{doubt}, since only the others have outcomes."
    is_bad = outcome_sense == _HARM
    lead = 0.0 if draws is None else _lead(draws[:, :-1], labels.selected, labels.positive)
    if is_bad and lead >= -_PLAINLY:
        return f"{doubt}, since it seems to predict {_name(outcome, outcomes)!r}."
    if not is_bad and lead < -_PLAINLY:
        return f"{doubt}, since those who get it have the positive outcome less often."
    return ""


def refuse_harm(sign: str, *remedy: str | Argument) -> None:
    """Ask which decision selects, if there is a `sign` against the guess."""
    if sign:
        raise InputError(f"{sign} A ratio would then compare rates of harm. ", *SAY_WHICH, *remedy)


def _name(label: Label, column: Label | None) -> str:
    """Return what a label is called: a word by itself, and 1 or "yes" by its column."""
    if not is_code(label):
        return str(label)
    return column if meaning_of(label) in (1, "y", "t") and isinstance(column, str) else ""


def _sense(label: Label, column: Label | None) -> int:
    """Say whether a label is named as a benefit, as a harm or unclearly, or else return 0."""
    words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", _name(label, column))).lower()
    for pattern, sense in _SENSES.items():
        if re.search(rf"\b(({_NEGATION})({pattern})|({pattern}) free)\b", words):
            return -sense
        if found := re.search(rf"\b({pattern})\b", words):
            # A negation further off may be about something else, so it can only raise a doubt.
            if re.search(r"\b(not?|never|without|free of)\b", words[: found.start()]):
                return _HARM if sense == _BENEFIT else _UNCLEAR
            return _HARM if re.search(r"\b((?<!or )not|never)\b", words) else sense
    return 0


def _only_others_have_outcomes(draws: FloatArray, selected: int) -> bool:
    """Whether none of the selected has an outcome, where by the others' share many would."""
    known = draws[:, :-1]
    others = np.delete(draws, selected, axis=0)
    if known[selected].any() or not known.any():
        return False
    return bool(draws[selected].sum() * known.sum() / others.sum() >= _FEWEST_EXPECTED)


def _lead(draws: FloatArray, selected: int, positive: int) -> float:
    """Return by how many standard errors the selected have the positive outcome more often.

    It is NaN, which is no sign either way, if only one decision has outcomes.
    """
    total = draws.sum()
    with np.errstate(divide="ignore", invalid="ignore"):
        chosen = draws[selected].sum() / total
        base_rate = draws[:, positive].sum() / total
        surplus = draws[selected, positive] - total * chosen * base_rate
        variance = total * chosen * (1 - chosen) * base_rate * (1 - base_rate)
        return float(surplus / np.sqrt(variance)) if variance > 1e-9 else np.nan
