"""Cut-offs whose promises are theorems: some cases plan them, and the rest check them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from subjfair.base.types import FloatArray
from subjfair.promises.promise import Share
from subjfair.rules.certified.cutoffs import ordering
from subjfair.rules.certified.cutoffs.planning import Plan
from subjfair.rules.certified.cutoffs.ranks import Box
from subjfair.rules.certified.cutoffs.sequence import passes_exactly
from subjfair.rules.certified.cutoffs.shapes import Ladder, OwnCutoffs
from subjfair.tables.cases import Cases

_COARSE = 0.025  # Ranks cannot be set among ties that hold this share of a group.
_NEARBY = 0.1
_STEP = 0.001  # of the people


def proved(
    everyone: Plan, free: FloatArray, rng: np.random.Generator, others: Cases | None = None
) -> list[FloatArray] | None:
    """Return cut-offs that all keep the promises at once, with the stated credibility.

    This is None if ties hide the ranks that were planned. The `free` cut-offs are preferred where
    they are covered. Given `others` to plan on, no case is set aside for that.
    """
    terms = everyone.terms
    weight = everyone.cases.weight
    if others is None:
        share = ordering.planning_share(everyone)
        aside = ordering.set_aside(everyone.cases, share, rng)
        if not 0 < aside.sum() < weight.sum():
            return []
        plan, checking = everyone.parted(aside)
        draws = plan.sizes * (1 / share - 1)
    else:
        plan = replace(everyone, cases=others)
        checking = everyone
        draws = plan.sizes * weight.sum() / others.weight.sum()
    only_a_budget = all(isinstance(promise, Share) for promise in terms.promises)
    conditions = np.unique(np.vstack([*map(terms.conditions, terms.promises)]), axis=0)
    has_one_rate = len(conditions) == 1 and terms.right is None
    # A rank brackets a group's rate only if all of its people share a cut-off.
    are_whole = all((each.sum(axis=0) == 1).all() for each in terms.class_members.values())
    has_own_cutoffs = only_a_budget or (plan.aware and are_whole)
    if plan.cases.get("shares") is None and has_own_cutoffs and has_one_rate:
        ranks = ByRank(plan, checking, draws, conditions[0], rng)
        if ranks.ties.max() < _COARSE:
            return ranks.proved(free)
    if ordering.has_plain_order(plan):
        return [*_in_sequence(checking, ordering.rising(plan, _STEP, free))]
    return [*_in_sequence(checking, ordering.in_order_of_safety(plan, draws, rng))]


def _in_sequence(checking: Plan, candidates: Iterable[FloatArray]) -> Iterator[FloatArray]:
    sizes = np.tile(checking.sizes, checking.terms.n_events).round()
    alpha = 1 - checking.terms.credibility
    for cutoffs in candidates:
        added = checking.selects(cutoffs) @ checking.table[:, :-1]
        hits = checking.by_action(checking.floor + added, checking.sizes)
        if not passes_exactly(hits.round(), sizes, checking.limits, alpha):
            return
        yield cutoffs


@dataclass(frozen=True, eq=False)
class ByRank:
    """Each cut-off has one rate, among people with the outcomes in `condition`.

    The ranges of ranks come from the `plan`, and from how many people are `checking` each rate.
    Only the choice within those ranges looks at their scores.
    """

    plan: Plan
    checking: Plan
    draws: FloatArray  # that the plan expects behind each rate
    condition: FloatArray
    rng: np.random.Generator

    @cached_property
    def path(self) -> FloatArray:
        """The shares of each block that might pass, from the most useful to the safest."""
        plan = self.plan
        shape = OwnCutoffs(self.plan.ladders, between=True)
        settings, safety = plan.path(shape, self.draws, self.rng)
        return np.asarray(
            settings[safety >= min(ndtri(plan.terms.credibility) - 1, safety[0])][::-1]
        )

    @cached_property
    def ties(self) -> FloatArray:
        """The share of each block that is tied with a person near its planned cut-off."""
        cases = self.plan.cases
        found = []
        for rows, share in zip(self.plan.blocks, self.path[0], strict=True):
            tie = np.unique(-cases["score"][rows], return_inverse=True)[1]
            tied = np.bincount(tie, cases.weight[rows])
            n = max(cases.weight[rows].sum(), 1)
            ends = tied.cumsum() / n
            near = tied[(ends > share - _NEARBY) & (ends - tied / n < share + _NEARBY)]
            found.append(near @ (near - 1) / max(near.sum(), 1) / n)
        return np.array(found)

    def proved(self, free: FloatArray) -> list[FloatArray] | None:
        """Return the best cut-offs in the most useful box that is safe at alpha."""
        terms = self.plan.terms
        ladders = self._ladders(self.checking)
        sizes = np.array([ladder.sums[-1, 0] for ladder in ladders])
        # Wide enough that some cut-off lands within it, past a tie or a long ladder's rung.
        widths = 1 + np.floor(sizes * (4 * self.ties + 1e-3))
        boxes = (Box.around(rates, widths, sizes) for rates in self._rates())
        if not (box := next((each for each in boxes if each.is_safe(terms)), None)):
            return []
        while (box.most - box.fewest < sizes).any() and (wider := box.widened()).is_safe(terms):
            box = wider
        selected = self.checking.selects(free) * self._behind(self.checking)
        counts = np.array([selected[rows].sum() for rows in self.checking.blocks])
        if ((box.fewest <= counts) & (counts <= box.most)).all():
            return [free]
        best = []
        for ladder, fewest, most in zip(ladders, box.fewest, box.most, strict=True):
            within = (fewest <= ladder.sums[:, 0]) & (ladder.sums[:, 0] <= most)
            if not within.any():
                return None
            best.append(ladder.cutoffs[np.where(within, ladder.sums[:, 1], -np.inf).argmax()])
        return [np.array(best)]

    def _rates(self) -> FloatArray:
        """Return each block's planned rate, for each candidate on the path."""
        rates = []
        for shares, ladder in zip(self.path.T, self._ladders(self.plan), strict=True):
            hits = ladder.sums[:, 0] + 1e-9 * ladder.shares  # With nobody behind it, the share.
            rates.append(np.interp(shares, ladder.shares, hits / hits[-1]))
        return np.transpose(rates)

    def _behind(self, plan: Plan) -> FloatArray:
        return np.asarray(plan.cases.weight * self.condition[plan.cases.outcome])

    def _ladders(self, plan: Plan) -> list[Ladder]:
        """Return each block's ladder of the people behind its rate, and of the gains."""
        return plan.ladders_of(np.column_stack([self._behind(plan), plan.gains]))
