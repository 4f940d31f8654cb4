"""Cut-offs whose promises are theorems: some cases plan them, and the rest check them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from subjfair.base.types import FloatArray
from subjfair.promises.promise import Share
from subjfair.rules.certified.cutoffs.planning import Plan
from subjfair.rules.certified.cutoffs.ranks import Box
from subjfair.rules.certified.cutoffs.sequence import passes_exactly
from subjfair.rules.certified.cutoffs.shapes import Ladder, OwnCutoffs
from subjfair.rules.certified.scored import ScoredCases, split
from subjfair.rules.certified.terms import Terms
from subjfair.rules.kinds.cutoff import averaged_cutoffs

PLANNING = 0.2  # of the cases
_COARSE = 0.04  # Ranks cannot be set among ties that hold this share of a group.
_FEW_TIED = 3
_NEARBY = 0.08
_BEYOND = np.arange(1, 11)[:, None] / 100


@dataclass(frozen=True, eq=False)
class Proving:
    """Everything that is tested, and its order, comes from the `plan` and from counts of people."""

    plan: Plan
    checking: ScoredCases
    rng: np.random.Generator

    @classmethod
    def of(cls, everyone: Plan, rng: np.random.Generator) -> "Proving":
        """Set some of the cases aside to plan with."""
        cases = everyone.cases
        aside = split(cases.weight, None, PLANNING, rng)
        plan = Plan(cases.weighted(aside), everyone.terms, everyone.aware)
        return cls(plan, cases.weighted(cases.weight - aside), rng)

    @property
    def terms(self) -> Terms:
        """What is promised."""
        return self.plan.terms

    def proved(self, free: FloatArray) -> list[FloatArray]:
        """Return cut-offs that all keep the promises at once, with the stated credibility."""
        if not len(self.plan.cases.score) or not len(self.checking.score):
            return []
        draws = self.plan.sizes * (1 - PLANNING) / PLANNING
        if self._has_one_rate_for_each_cutoff:
            shape = OwnCutoffs(self.plan.ladders, between=True)
            settings, safety = self.plan.path(shape, draws, self.rng)
            likely = settings[safety > ndtri(self.terms.credibility) - 1]
            ties = self._ties(likely[-1] if len(likely) else settings[0])
            if ties.max() < _COARSE:
                return self._by_rank(likely, ties, free)
        settings = self.plan.path(self.plan.shape, draws, self.rng).settings
        # The cases that planned may have stopped short, and trying further costs nothing.
        onward = settings[-1] - settings[0]
        further = settings[-1] + _BEYOND * onward / (np.abs(onward).max() or 1)
        return [*self._in_sequence(self.plan.shape.cutoffs(np.vstack([settings, further])))]

    @cached_property
    def _condition(self) -> FloatArray:
        """The outcomes behind all of the promised rates, as rows without repeats."""
        return np.unique(np.vstack([*map(self.terms.conditions, self.terms.promises)]), axis=0)

    @property
    def _has_one_rate_for_each_cutoff(self) -> bool:
        only_a_budget = all(isinstance(promise, Share) for promise in self.terms.promises)
        own = self.plan.cases.shares is None and (self.plan.aware or only_a_budget)
        return own and len(self._condition) == 1

    def _ladders(self, cases: ScoredCases, gains: FloatArray) -> list[Ladder]:
        """Return each block's ladder of the people behind its rate, and of the gains."""
        behind = cases.weight * self._condition[0][cases.outcome]
        table, blocks = np.column_stack([behind, gains]), cases.group * self.plan.aware
        each = (np.flatnonzero(blocks == block) for block in range(len(self.plan.ladders)))
        return [Ladder.of(cases.score[b], cases.weight[b], table[b]) for b in each]

    def _ties(self, shares: FloatArray) -> FloatArray:
        """Return the largest share of each block that is tied near its planned cut-off."""
        cases, found = self.plan.cases, []
        for block, share in enumerate(shares):
            own = cases.group * self.plan.aware == block
            tied = np.bincount(
                np.unique(-cases.score[own], return_inverse=True)[1], cases.weight[own], 1
            )
            ends, size = tied.cumsum() / max(tied.sum(), 1), tied / max(tied.sum(), 1)
            largest = tied[(ends > share - _NEARBY) & (ends - size < share + _NEARBY)].max(
                initial=1
            )
            tie = max(largest - 1, 0) / max(tied.sum(), 1)
            found.append(min(tie, 0.99 * _COARSE) if largest <= _FEW_TIED else tie)
        return np.array(found)

    def _by_rank(self, path: FloatArray, ties: FloatArray, free: FloatArray) -> list[FloatArray]:
        checking, risk = self.checking, 1 - self.terms.credibility
        planned = self._ladders(self.plan.cases, self.plan.gains)
        gains = Plan(checking, self.terms, self.plan.aware).gains
        ladders = self._ladders(checking, gains)
        sizes = np.array([ladder.sums[-1, 0] for ladder in ladders])
        # Wide enough that some cut-off lands within it, past a tie or a long ladder's rung.
        widths = np.ceil(2 + sizes * np.maximum(1.5 * ties, 1e-3))

        def box(shares: FloatArray, times: int = 1) -> Box:
            rates = [
                np.interp(share, ladder.shares, (ladder.sums[:, 0] + 1e-9 * ladder.shares))
                / (ladder.sums[-1, 0] + 1e-9)
                for share, ladder in zip(shares, planned, strict=True)
            ]
            return Box.around(np.array(rates), times * widths, sizes)

        shares = next((each for each in path[::-1] if box(each).risk(self.terms) <= risk), None)
        if shares is None:
            return []
        times = 1
        while (times * widths < sizes).any() and box(shares, 2 * times).risk(self.terms) <= risk:
            times *= 2
        fewest, most, _ = box(shares, times)
        best, keeps_free = [], True
        for block, ladder in enumerate(ladders):
            within = (fewest[block] <= ladder.sums[:, 0]) & (ladder.sums[:, 0] <= most[block])
            if not within.any():
                return []
            best.append(ladder.cutoffs[np.where(within, ladder.sums[:, 1], -np.inf).argmax()])
            own = (checking.group * self.plan.aware == block) & (checking.score >= free[block])
            selected = checking.weight[own] @ self._condition[0][checking.outcome[own]]
            keeps_free &= bool(fewest[block] <= selected <= most[block])
        return [free] if keeps_free else [np.array(best)]

    def _in_sequence(self, path: FloatArray) -> Iterator[FloatArray]:
        plan = Plan(self.checking, self.terms, self.plan.aware)
        sizes, risk = np.tile(plan.sizes, 2).round(), 1 - self.terms.credibility
        for cutoffs in path:
            hits = plan.by_action(selects(self.checking, cutoffs) @ plan.table[:, :-1], plan.sizes)
            if np.isinf(cutoffs).all() and len(set(cutoffs)) == 1:
                continue  # A constant rule needs no test.
            if not passes_exactly(hits.round(), sizes, plan.limits, risk):
                return
            yield cutoffs


def selects(cases: ScoredCases, cutoffs: FloatArray) -> FloatArray:
    """Return 1 for each row that reaches its cut-off, of which there may be one for everyone."""
    if cases.shares is not None:
        return (cases.score >= averaged_cutoffs(cutoffs, cases.shares.T)).astype(float)
    return (cases.score >= cutoffs[cases.group if len(cutoffs) > 1 else 0]).astype(float)
