"""From cases with decisions to their tally."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.checks import listing, refusal
from subjfair.base.errors import Argument, InputError, warn
from subjfair.base.limits import MAX_AUDIT_ENTRIES, MAX_STRATIFIED_ENTRIES
from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.evidence.layers import Layers, Strata, band_scores, bin_proxy, read_proxy
from subjfair.evidence.tally import Tally
from subjfair.promises.labels import Labels, merge_selected, read_labels
from subjfair.tables.axis import Axis
from subjfair.tables.cases import Cases
from subjfair.tables.column import MISSING, as_label, positions_in
from subjfair.tables.groups import GroupOptions, Groups
from subjfair.tables.scope import Scope
from subjfair.tables.spelling import match_spellings

_LONGEST_SCALE = 5  # More numbers than this, as decisions, are more likely a score.


def count_decisions(cases: Cases, positive: Any, selected: Any) -> Tally:
    """Count the decisions that a user gave, once it is plain what their labels mean."""
    outcomes = cases.labels("outcomes")
    probability = cases.get("probability")
    decisions = cases.labels("decisions") or [0, 1]
    if probability is None:
        column: Label | None = cases.coded["decisions"].axis.names[0]
    else:
        (column,) = cases.columns.get("decisions", [None])
    _refuse_swapped(outcomes, decisions)
    actions, selected = merge_selected(decisions, selected)
    labels = read_labels(outcomes or None, [*dict.fromkeys(actions)], positive, selected)
    cases, layers = _with_layers(cases)
    _check_size(labels, len(cases.groups.axis), layers)
    if probability is None and selected is None:
        _warn_if_scores(labels.actions)
    if outcomes:  # The labels may have gained an outcome that no row has.
        places = np.append(positions_in(labels.outcomes, outcomes), -1)
        cases = cases.labelled("outcomes", Axis.from_labels(labels.outcomes), places[cases.outcome])
    if probability is not None:
        policy = np.column_stack([1 - probability, probability])
        cases = cases.randomized(policy, Axis.from_labels(decisions))
    # The decisions as they were given, and then any that no row has.
    unseen = [action for action in labels.actions if action not in actions]
    places = positions_in(labels.actions, [*actions, *unseen])
    return Tally(
        _counted(cases),
        labels,
        places,
        layers,
        probabilities=probability is not None,
        decisions_column=column,
    )


def count_policy(cases: Cases, policy: FloatArray, labels: Labels) -> Tally:
    """Count what a rule's ``policy[row, action]`` is expected to decide, within any strata."""
    cases, layers = _with_layers(cases)
    _check_size(labels, len(cases.groups), layers)
    if not labels.outcomes:
        cases = cases.labelled("outcomes", Axis.from_labels([0]), np.zeros(len(cases), dtype=int))
    decided = cases.randomized(policy, Axis.from_labels(labels.actions))
    decided = decided.weighted(decided.weight)
    return Tally(_counted(decided), labels, np.arange(len(labels.actions)), layers)


def with_proxy(
    cases: Cases, options: GroupOptions, scope: Scope, names: Sequence[Label] = ()
) -> Cases:
    """List the groups of the cases' probabilities, which have these `names` if not their own.

    The probabilities become the value "proxy", as ``[row, group]`` before any are pooled.
    """
    cases = cases.labelled("groups", *_groups_of_proxy(cases, names))
    cases = cases.assign(proxy=read_proxy(cases.rows))
    expected = cases.weight @ np.nan_to_num(cases["proxy"])
    weights = np.append(expected, 0)
    sizes = weights * cases.sampled.sum() / cases.weight.sum()
    # The probabilities are of one class, whatever it is called.
    whole = scope._replace(by=())
    groups, _ = Groups.of_class(cases.groups.axis, weights, options, whole, sizes=sizes)
    return cases.grouped(groups.checked())


def _counted(cases: Cases) -> Cases:
    """Keep only what a tally reads, and add up the rows that are then alike."""
    kept = {name: cases[name] for name in ("controls", "proxy") if name in cases.values}
    cases = replace(cases, values={"layer": cases["layer"], **kept}, source=None)
    if cases.cluster is not None or kept:  # Few such rows are alike.
        return cases
    roles = "decisions", "outcomes", "groups"
    return cases.merged([*map(cases.entries, roles), cases["layer"]])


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


def _with_layers(cases: Cases) -> tuple[Cases, Layers]:
    """Split the cases by their strata, or by whatever stands in for missing groups or outcomes."""
    frames = cases.source.frames if cases.source else {}
    layers: Layers
    if "strata" in cases.coded:
        layers = Strata(cases.coded["strata"].axis)
        layer = cases.entries("strata")
    elif "proxy" in cases.values:
        layers, layer = bin_proxy(cases["proxy"], cases.weight, some_known=not cases.blank.all())
    elif "scores" in frames:
        layers, layer = band_scores(frames["scores"], cases.weight)
    elif "extrapolated_from" in cases.values:  # A rule's cases have lost their frames.
        layers, layer = band_scores(pd.DataFrame(cases["extrapolated_from"]), cases.weight)
    else:
        layers = Layers()
        layer = np.zeros(len(cases), dtype=int)
    return cases.assign(layer=layer), layers


def _groups_of_proxy(cases: Cases, proxied: Sequence[Label]) -> tuple[Axis, IntArray]:
    """Return the proxy's groups and then the unknown, with each row's place among them."""
    names = [*map(as_label, proxied or cases.rows.frames["group_probabilities"].columns), MISSING]
    if "groups" not in cases.coded:
        return Axis.from_labels(names), np.full(len(cases), len(names) - 1)
    known, entries = cases.coded["groups"]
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
    actions = len(labels.actions)
    outcomes = len(labels.outcomes or [None])
    n_layers = len(layers)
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
