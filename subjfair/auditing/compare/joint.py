"""Several models' decisions, counted jointly with each person's outcome and group."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from subjfair.auditing.contrasts import name_selected
from subjfair.base.checks import listing
from subjfair.base.errors import InputError
from subjfair.base.types import Label
from subjfair.promises.labels import Labels, read_labels
from subjfair.tables.axis import Axis
from subjfair.tables.cases import Cases, Coded
from subjfair.tables.column import positions_in


def count_jointly(
    cases: Cases, decided: Mapping[Label, Coded], positive: Any, selected: Any
) -> tuple[Cases, Labels]:
    """Return the distinct rows, whose value "actions" is ``[row, model]``, and their labels."""
    outcomes = cases.labels("outcomes")
    named = {model: name_selected(own.axis.labels, selected)[0] for model, own in decided.items()}
    shared = _shared_labels(named, outcomes)
    labels = read_labels(outcomes or None, shared, positive, name_selected([], selected)[1])
    actions = [
        positions_in(labels.actions, named[model])[own.entries] for model, own in decided.items()
    ]
    if outcomes:
        outcome = positions_in(labels.outcomes, outcomes)[cases.outcome]
        cases = cases.labelled("outcomes", Axis.from_labels(labels.outcomes), outcome)
    cases = replace(cases, values={"actions": np.column_stack(actions)})
    return cases.merged([*actions, cases.group, cases.outcome]), labels


def _shared_labels(found: Mapping[Label, list[Label]], outcomes: list[Label]) -> list[Label]:
    """Return the models' decisions. One under two names would seem to change for everyone."""
    actions = [*dict.fromkeys(label for own in found.values() for label in own)]
    most = max(2, *(len(set(own)) for own in found.values()))
    if len(actions) > most and not set(actions) <= set(outcomes):
        each = "; ".join(f"{name!r} has {listing(own)}" for name, own in found.items())
        raise InputError(f"The models' decisions have different labels: {each}. Label them alike.")
    return actions
