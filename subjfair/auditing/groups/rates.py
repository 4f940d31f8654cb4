"""The rates that an audit reports, and which of them each criterion compares."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from subjfair.auditing.groups.labels import Labels
from subjfair.base.types import BoolArray, FloatArray, IntArray

IMPACT_RATIO = "impact_ratio"
FOUR_FIFTHS = 0.8

Events = dict[str, BoolArray]


class Rate(NamedTuple):
    """hits / (hits + misses), each a set of the flattened entries of ``[action, outcome]``."""

    hits: IntArray
    misses: IntArray


def below_four_fifths(ratio: Any) -> Any:
    """Say whether a ratio is under four fifths by more than floating-point error."""
    return ratio < FOUR_FIFTHS - 1e-12


def summing_matrices(rates: Sequence[Rate], n_entries: int) -> list[csr_array]:
    """Return the matrices that sum a table's entries into each rate's hits, and its misses."""
    matrices = []
    for entries in zip(*rates, strict=True):
        starts = np.cumsum([0, *map(len, entries)])
        ones = np.ones(starts[-1]), np.concatenate(entries), starts
        matrices.append(csr_array(ones, shape=(len(rates), n_entries)))
    return matrices


def split_all(rates: Sequence[Rate], table: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Sum ``table[action, outcome, group]`` into ``hits[rate, group]`` and the misses."""
    flat = table.reshape(-1, table.shape[-1])
    hits, misses = summing_matrices(rates, len(flat))
    return hits @ flat, misses @ flat


def plan_rates(labels: Labels) -> tuple[dict[str, Rate], dict[str, list[str]]]:
    """Return each rate by name, and the names of those that each criterion compares."""
    actions, outcomes = labels.actions, labels.outcomes
    selected, positive = labels.selected, labels.positive
    action, outcome = np.indices((len(actions), len(outcomes) or 1)).reshape(2, -1)
    everyone = np.ones(len(action), dtype=bool)
    rates: dict[str, Rate] = {}

    def add(name: str, event: BoolArray, among: BoolArray) -> str:
        hit = event & among
        rates[name] = Rate(np.flatnonzero(hit), np.flatnonzero(hit ^ among))
        return name

    if selected is not None:
        chosen = action == selected
        add("selection_rate", chosen, everyone)
        if positive is not None:
            good = outcome == positive
            add("true_positive_rate", chosen, good)
            add("false_positive_rate", chosen, ~good)
            add("false_negative_rate", ~chosen, good)
            add("positive_predictive_value", good, chosen)
            add("false_omission_rate", good, ~chosen)
            add("base_rate", good, everyone)

    # Of two labels one is enough: the other's rate is its complement, with the same gap.
    decisions = {f"decision={label}": action == a for a, label in enumerate(actions)}
    results = {f"outcome={label}": outcome == y for y, label in enumerate(outcomes)}
    compared_decisions = _without_complement(decisions, selected)
    compared_results = _without_complement(results, positive)

    def conditional(events: Events, givens: Events) -> list[str]:
        return [add(f"P({e} | {g})", events[e], givens[g]) for g in givens for e in events]

    criteria = {"demographic_parity": ["selection_rate"]}
    if len(actions) > 2:
        criteria["demographic_parity"] = [add(f"P({d})", decisions[d], everyone) for d in decisions]
    if selected is not None:
        criteria[IMPACT_RATIO] = ["selection_rate"]
    if not outcomes:
        return rates, criteria

    if len(actions) == len(outcomes) == 2:
        odds = ["true_positive_rate", "false_positive_rate"]
        calibration = ["positive_predictive_value", "false_omission_rate"]
    else:
        odds = conditional(compared_decisions, results)
        calibration = conditional(compared_results, decisions)
    if positive is not None:
        criteria["equal_opportunity"] = (
            ["true_positive_rate"]
            if len(actions) == 2
            else odds[positive * len(actions) : (positive + 1) * len(actions)]
        )
    criteria["equalized_odds"] = odds
    if positive is not None and selected is not None:
        criteria["predictive_parity"] = ["positive_predictive_value"]
    criteria["calibration"] = calibration
    return rates, criteria


def _without_complement(events: Events, kept: int | None) -> Events:
    return dict([list(events.items())[kept or 0]]) if len(events) == 2 else events
