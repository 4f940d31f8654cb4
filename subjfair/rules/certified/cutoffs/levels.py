"""Cut-offs for three or more actions in order: one level after another, from the lowest.

A level is a choice between two actions, to move up or not, among those who reached the level below.
Its rates are still shares of each whole group. Each level has an equal part of alpha, so that
the promises hold at all of them together.
"""

from dataclasses import replace

import numpy as np

from subjfair.base.errors import Argument, InputError
from subjfair.base.types import FloatArray
from subjfair.measures.choice import level_gains
from subjfair.promises.promise import Share
from subjfair.rules.certificate import Certificate
from subjfair.rules.certified.blanks import with_blanks_judged
from subjfair.rules.certified.cutoffs.audited import needs_audit
from subjfair.rules.certified.cutoffs.choosing import CutoffChoice
from subjfair.rules.certified.cutoffs.gains import smooth_amounts
from subjfair.rules.certified.cutoffs.planning import Plan
from subjfair.rules.certified.grounds import Grounds
from subjfair.rules.certified.scored import earned_in
from subjfair.rules.certified.terms import Terms
from subjfair.rules.kinds.cutoff import highest_level
from subjfair.tables.cases import Cases


def cutoffs_by_level(
    cases: Cases, terms: Terms, grounds: Grounds, *, aware: bool, exact: bool | None, seed: int
) -> tuple[FloatArray, Certificate]:
    """Return ``cutoffs[level, group]``, and their certificate.

    The cases may have "expected" and "final_expected", each action's utility by a model, as
    ``[row, action]``. A level's score is then what it is expected to gain, and not their "score".
    """
    _refuse_what_needs_two_actions(cases, terms, exact)
    cases = cases.assign(earned=earned_in(cases, terms))
    choices: list[CutoffChoice] = []
    cutoffs: list[FloatArray] = []
    for level, own in enumerate(_at_each_level(cases), start=1):
        if choices:
            below = choices[-1].plan
            final = below.final and below.final.selects(cutoffs[-1])
            own = own.assign(eligible=below.selects(cutoffs[-1]), final_eligible=final)
        choices.append(CutoffChoice(Plan(own, _terms_at(terms, level), aware), False, seed))
        cutoffs.append(_best(choices[-1], level, terms, cutoffs))

    # A level that nobody reaches has no ratio to show, and nothing to be unfair in.
    used = [level for level, own in enumerate(cutoffs, start=1) if level == 1 or own.min() < np.inf]
    terms = replace(terms, labels=replace(terms.labels, levels=tuple(used)))
    free = _policies(choices, [choice.free for choice in choices])[0]
    whole = CutoffChoice(Plan(cases, terms, aware), False, seed)
    grounds = grounds._replace(randomized=False)
    policies = _policies(choices, cutoffs)
    certificate = whole.issued(policies, free, None, grounds)
    certificate = with_blanks_judged(certificate, cases, terms, policies[0].T[: len(cases)])
    return np.array([np.resize(own, len(terms.groups)) for own in cutoffs]), certificate


def _refuse_what_needs_two_actions(cases: Cases, terms: Terms, exact: bool | None) -> None:
    needs: dict[str | Argument, bool] = {
        Argument("exact", "{}=True"): bool(exact),
        Argument("strata"): "strata" in cases.coded,
        "a promise about accuracy": terms.right is not None,
        "a promise about missing outcomes or groups": needs_audit(cases, terms),
    }
    for name in filter(needs.get, needs):
        fault = "Cut-offs for more than two actions have no valid method with "
        raise InputError(fault, name, ".", code="no_method")


def _at_each_level(cases: Cases) -> list[Cases]:
    """Return the cases with each level's score, and with what moving up to it would have gained."""
    earned = cases["earned"].T
    if cases.get("expected") is None:
        smoothed = [smooth_amounts(cases, own).gains for own in earned]
        gained = level_gains(earned, np.array(smoothed))
        scores: list[dict[str, FloatArray]] = [{}] * len(gained)
    else:
        gained = level_gains(earned, cases["expected"].T)
        names = {"score": "expected", "final_score": "final_expected"}
        found = {
            new: level_gains(cases[old].T) for new, old in names.items() if old in cases.values
        }
        scores = [{name: own[at] for name, own in found.items()} for at in range(len(gained))]
    return [
        cases.assign(earned=np.column_stack([0 * gain, gain]), stakes=None, **own)
        for gain, own in zip(gained, scores, strict=True)
    ]


def _terms_at(terms: Terms, level: int) -> Terms:
    """Return the terms of moving up to a level. A budget is for the lowest action that selects."""
    labels = terms.labels
    counts = level == labels.selected
    promises = [each for each in terms.promises if counts or not isinstance(each, Share)]
    two = replace(
        labels,
        actions=labels.actions[level - 1 : level + 1],
        selected=1,
        also_selected=(),
        levels=(),
    )
    credibility = 1 - (1 - terms.credibility) / len(labels.levels)
    return replace(
        terms,
        promises=(*promises,) or (Share(),),
        credibility=credibility,
        labels=two,
        utility=None,
        by_gains=True,
    )


def _best(choice: CutoffChoice, level: int, terms: Terms, below: list[FloatArray]) -> FloatArray:
    """Return a level's best cut-offs. Above the first, that may be for nobody to move up."""
    least = max((each.at_least for each in terms.promises if isinstance(each, Share)), default=0)
    may_be_empty = level > 1 and not (least and level <= (terms.labels.selected or 0))
    nobody = np.full(len(choice.free), np.inf)
    if may_be_empty and below[-1].min() == np.inf:
        return nobody
    if may_be_empty and (choice.best is None or choice.gained(choice.best) <= 0):
        return nobody
    if choice.best is None:
        raise choice.refusal()
    return choice.best


def _policies(choices: list[CutoffChoice], cutoffs: list[FloatArray]) -> list[FloatArray]:
    """Return ``policy[action, point]`` for each version of the scores, as `CutoffChoice` does."""
    by_level = []
    for choice, own in zip(choices, cutoffs, strict=True):
        cases = choice.plan.cases.assign(eligible=None, final_eligible=None)
        by_level.append(replace(choice, plan=replace(choice.plan, cases=cases)).policies(own))
    moves_up = np.array(by_level)[:, :, 1] > 0  # [level, version, point]
    return [np.eye(len(choices) + 1)[:, own] for own in highest_level(moves_up)]
