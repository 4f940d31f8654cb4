"""From checked cases to an audit's counts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from subjfair.auditing.groups.layers import Layers, Strata, band_scores, bin_proxy
from subjfair.auditing.groups.tally import Records, Tally
from subjfair.auditing.listing import Choice, list_groups
from subjfair.base.checks import listing, refusal
from subjfair.base.errors import Argument, InputError, warn
from subjfair.base.limits import MAX_AUDIT_ENTRIES, MAX_STRATIFIED_ENTRIES
from subjfair.base.types import IntArray, Label
from subjfair.promises.labels import Labels, merge_selected, read_labels
from subjfair.tables.axis import Axis
from subjfair.tables.cases import Cases
from subjfair.tables.column import MISSING, as_label, positions_in
from subjfair.tables.spelling import match_spellings

_LONGEST_SCALE = 5  # More numbers than this, as decisions, are more likely a score.


def count_decisions(
    cases: Cases,
    positive: Any,
    selected: Any,
    choice: Choice | None = None,
    proxied: Sequence[Label] = (),
) -> Tally:
    """Count the rows of an audit. `proxied` names the groups of its probabilities, if not they."""
    found = {role: coded.axis.labels for role, coded in cases.coded.items()}
    outcomes = found.get("outcomes")
    decisions = found.get("decisions", [0, 1])
    _refuse_swapped(outcomes or [], decisions)
    actions, selected = merge_selected(decisions, selected)
    labels = read_labels(outcomes, [*dict.fromkeys(actions)], positive, selected)
    weight = cases.rows.weights
    if "group_probabilities" in cases.rows.frames:
        axis, group = _groups_of_proxy(cases, proxied)
        proxy, layer = bin_proxy(cases.rows, some_known=bool((group < len(axis) - 1).any()))
        layers: Layers = proxy
        sizes = np.bincount(layer, weight).astype(float) @ np.nan_to_num(proxy.means)
    else:
        (axis, group, _), (layers, layer) = cases.coded["groups"], _layers(cases)
        sizes = cases.count("groups")
    _check_size(labels, len(axis), layers)
    if cases.chances is None and selected is None:
        _warn_if_scores(labels.actions)
    outcome = np.zeros_like(group)
    if outcomes:  # The labels may have gained an outcome or a decision that no row has.
        places = np.append(positions_in(labels.outcomes, outcomes), len(labels.outcomes))
        outcome = places[cases.coded["outcomes"].entries]
    # The decisions as they were given, and then any that no row has.
    places = positions_in(
        labels.actions, [*actions, *(a for a in labels.actions if a not in actions)]
    )
    if cases.chances is None:
        action = cases.coded["decisions"].entries
    else:  # Each row is partly refused, and partly selected.
        action = np.repeat([0, 1], len(group))
        weight = np.concatenate([weight * (1 - cases.chances), weight * cases.chances])
        outcome, group, layer = (np.tile(each, 2) for each in (outcome, group, layer))
    person = None if cases.people is None else np.resize(cases.people, len(group))
    surveyed = cases.rows.weighting == "sample_weight"
    return Tally(
        records=Records(action, outcome, group, layer, weight, person).merged(),
        actions=places,
        entries=np.arange(len(axis)),
        axis=axis,
        choice=choice or Choice(),
        groups=list_groups(axis, sizes, choice) if choice else Choice().listing(axis, sizes),
        labels=labels,
        layers=layers,
        weighted=cases.rows.weighted,
        survey_weights=np.resize(cases.rows.weights, len(group)) if surveyed else None,
        probabilities=cases.chances is not None,
        assumptions=cases.assumptions,
    )


def _refuse_swapped(outcomes: Sequence[Label], decisions: Sequence[Label]) -> None:
    """Refuse outcomes that look like probabilities, of which the decisions are no guess."""
    fractions = [y for y in outcomes if isinstance(y, float) and 0 < y < 1]
    if len(fractions) > 2 and set(fractions).isdisjoint(decisions):
        raise InputError(
            Argument("y_true", "{}"),
            f" holds {listing(fractions, most=3)}. If those are scores or probabilities, they go "
            "second, as the decisions. If each is an outcome of its own, name them in text.",
        )


def _warn_if_scores(actions: Sequence[Label]) -> None:
    # Any gap that a cut-off makes is within the gap over all the numbers, but a ratio need not be.
    if len(actions) > _LONGEST_SCALE and not any(isinstance(action, str) for action in actions):
        warn(
            f"Each of the {len(actions)} numbers was read as a decision of its own. If they are "
            "scores, audit the scores at the cut-off that will be used, with ",
            Argument("cutoff"),
            ", or at every cut-off with audit_scores (subjfair audit-scores).",
        )


def _layers(cases: Cases) -> tuple[Layers, IntArray]:
    if "strata" in cases.coded:
        return Strata(cases.coded["strata"].axis), cases.coded["strata"].entries
    if "scores" in cases.rows.frames:
        return band_scores(cases.rows.frames["scores"], cases.rows.weights)
    return Layers(), np.zeros(len(cases.rows.weights), dtype=int)


def _groups_of_proxy(cases: Cases, proxied: Sequence[Label]) -> tuple[Axis, IntArray]:
    """Return the proxy's groups and then the unknown, with each row's place among them."""
    names = [*map(as_label, proxied or cases.rows.frames["group_probabilities"].columns), MISSING]
    if "groups" not in cases.coded:
        return Axis.from_labels(names), np.full(len(cases.rows.weights), len(names) - 1)
    known, entries, _ = cases.coded["groups"]
    labels = [
        MISSING if gap else name for name, gap in zip(known.labels, known.missing, strict=True)
    ]
    found = match_spellings(labels, names)
    if others := [label for label in labels if label not in found]:
        raise refusal(
            "group_probabilities",
            f"is for the groups {listing(names[:-1], 20)}, but some rows are known to be in "
            f"{listing(others)}. Name its columns after the groups.",
        )
    return Axis.from_labels(names), positions_in(names, map(found.__getitem__, labels))[entries]


def _check_size(labels: Labels, n_groups: int, layers: Layers) -> None:
    actions, outcomes, n_layers = len(labels.actions), len(labels.outcomes or [None]), len(layers)
    size = actions * outcomes * n_groups
    sizes = f"{actions:,} decisions × {outcomes:,} outcomes × {n_groups:,} groups"
    for made_of, entries, most in (
        (sizes, size, MAX_AUDIT_ENTRIES),
        (f"{sizes} × {n_layers:,} strata", size * n_layers, MAX_STRATIFIED_ENTRIES),
    ):
        if entries > most:
            raise InputError(
                f"{made_of} make {entries:,} entries, past the audit's limit of {most:,}."
            )
