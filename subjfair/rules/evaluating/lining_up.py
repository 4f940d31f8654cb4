"""Lining a rule up with a belief or with rows: by which utility it is judged, and what selects."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from subjfair.base.checks import check_kind, listing
from subjfair.base.errors import Argument, InputError
from subjfair.base.types import FloatArray
from subjfair.beliefs.belief import Belief
from subjfair.promises.harms import ratios_of_selection
from subjfair.promises.labels import Labels
from subjfair.promises.promise import Gap, Promise, Ratio, Share
from subjfair.rules.building import read_problem
from subjfair.rules.kinds.base import DecisionRule
from subjfair.rules.selecting import at_each_level, refuse_ratio_of_harms, refuse_unless_plain
from subjfair.rules.utility import Utility
from subjfair.rules.utility_function import UtilityFunction
from subjfair.tables.column import as_values
from subjfair.tables.rows import as_frame


def policy_and_payoffs(
    rule: DecisionRule, belief: Belief, utility: Any
) -> tuple[Belief, FloatArray, Utility]:
    """Line a rule and its utility up with a belief's cells and outcomes."""
    check_kind("rule", rule, DecisionRule, "a Rule")
    belief, payoffs = payoffs_in(rule, utility, belief)
    payoffs.require_outcomes("This check")
    return belief, rule.policy_on(belief.space.cells), payoffs


def payoffs_in(rule: DecisionRule, utility: Any, belief: Belief) -> tuple[Belief, Utility]:
    """Return a belief whose cells suit the rule, and the rule's own utility or another."""
    actions = rule.payoffs.actions
    belief, payoffs = read_problem(
        belief, rule.payoffs if utility is None else utility, actions.labels
    )
    promised = rule.certificate.promises if rule.certificate else ()
    if payoffs.edges != rule.payoffs.edges and any(p.compared.given != "any" for p in promised):
        raise InputError(
            f"The rule's promise is within the bands {listing(rule.payoffs.outcomes.labels)}. Give "
            "this belief the same ",
            Argument("outcome_bands"),
            ".",
        )
    if rule.regression:  # It decides by whatever its own utility reads.
        belief = belief.reading(rule.payoffs.columns)
    return belief, payoffs.for_actions(actions)


def payoffs_on_rows(rule: DecisionRule, utility: Any, x: Any, y_true: Any) -> Utility:
    """Return the rule's own utility, or another that may read the rows `x`."""
    own = rule.payoffs
    if utility is None:
        return own
    if not callable(utility):
        return Utility.of(utility, own.outcomes, own.actions.labels).for_actions(own.actions)
    outcomes = own.outcomes.labels
    if own.edges is not None:
        outcomes = own.function.outcomes if own.function else [*own.edges]
    rows = as_frame("x", x).drop(columns=[y_true] if np.isscalar(y_true) else [], errors="ignore")
    function = UtilityFunction.of(utility, rows, as_values(outcomes))
    return Utility.of_function(function, own.outcomes).for_actions(own.actions)


def labels_of(
    rule: DecisionRule,
    payoffs: Utility,
    positive: Any,
    selected: Any,
    has_outcomes: bool,
    asked: Iterable[Promise] = (),
) -> Labels:
    """Name the positive outcome and, where that is given or plain, the actions that select."""
    labels = payoffs.labels(rule.positive_outcome(positive))
    levels = rule.certificate.levels if rule.certificate and selected is None else ()
    selected = rule.settings.get("selected") if selected is None else selected
    promised = rule.certificate.promises if rule.certificate else ()
    is_promised = not all(isinstance(each, Gap) for each in promised)
    counts_selected = not all(isinstance(each, Gap) for each in asked)
    # Selection is the rule's own, whatever utility judges it, and a promise has settled it.
    own = rule.payoffs.selecting(rule.positive_outcome(None if is_promised else positive), selected)
    if not ratios_of_selection(promised):
        refuse_ratio_of_harms(rule.payoffs, own, asked)
    has_ratio = any(isinstance(each, Ratio) for each in asked)
    has_budget = any(isinstance(each, Share) for each in asked)
    is_ordered = rule.payoffs.function and len(own.actions) > 2 and selected is None
    if levels and (selected is not None or not has_budget):
        own = at_each_level(
            rule.payoffs, own if selected is not None else replace(own, selected=None)
        )
        own = replace(own, levels=tuple(map(own.actions.index, levels)))
    elif is_ordered and has_ratio and not has_budget:
        own = at_each_level(rule.payoffs, own)
    elif selected is None and (levels or not is_promised):
        try:
            refuse_unless_plain(rule.payoffs, own, "A ratio or a share")
            is_known = counts_selected or labels.selected is not None
        except InputError:
            if counts_selected:
                raise
            is_known = False
        if not is_known:  # The rates are then named by their actions.
            own = replace(own, selected=None)
    labels = replace(own, outcomes=labels.outcomes, positive=labels.positive)
    return labels if has_outcomes else replace(labels, outcomes=(), positive=None)
