"""Ordering cut-offs from the surest to keep the promises to the most useful."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from subjfair.base.types import FloatArray, IntArray
from subjfair.promises.promise import Parity, Promise
from subjfair.rules.certified.cutoffs.gains import smooth_gains
from subjfair.rules.certified.cutoffs.shapes import AveragedCutoffs, Ladder, OwnCutoffs, Shape
from subjfair.rules.certified.limits import Limits
from subjfair.rules.certified.proxies import group_shares
from subjfair.rules.certified.scored import outcome_counts
from subjfair.rules.certified.terms import Terms
from subjfair.rules.kinds.cutoff import averaged_cutoffs
from subjfair.tables.cases import Cases

# Safety is in standard errors. The path is finest where a check will just pass.
_LEVELS = np.concatenate(
    [np.arange(10, 4, -0.25), np.arange(4, 0.5, -0.04), np.arange(0.5, -8, -0.25)]
)
_CHILDREN = 300
_ROUNDS = 6
_WAY = np.linspace(0, 1, 33)[:, None]
# In standard errors: room for the optimism of the chosen rule, and more for one that stands alone.
_FOR_CHOOSING = 0.15
_PLAINLY = 1.6


class Path(NamedTuple):
    """Candidates, each more useful and less safe than the one before."""

    settings: FloatArray  # [candidate, setting]
    safety: FloatArray  # the normal quantile of the chance that the promises hold


@dataclass(frozen=True, eq=False)
class Plan:
    """What some cases suggest of every candidate. Nothing here is relied on by a promise."""

    cases: Cases
    terms: Terms
    aware: bool

    @cached_property
    def gains(self) -> FloatArray:
        """What selecting each row is expected to gain."""
        return smooth_gains(self.cases, self.terms).gains

    @cached_property
    def table(self) -> FloatArray:
        """``[row, column]``: what selecting a row adds to each rate's hits, and last its gain."""
        added = self._hits(selected=True)
        if self.terms.right is not None:
            added -= self._hits(selected=False)
        table = np.column_stack([added, self.gains])
        eligible = self.cases.get("eligible")
        return table if eligible is None else table * eligible[:, None]

    @cached_property
    def floor(self) -> FloatArray:
        """Each rate's hits if nobody is selected. Only accuracy has any."""
        if self.terms.right is None:
            return np.zeros(self.table.shape[1] - 1)
        return np.asarray(self._hits(selected=False).sum(axis=0))

    def _hits(self, *, selected: bool) -> FloatArray:
        """Return each row's hits in each rate, if it is or is not `selected`."""
        terms = self.terms
        action = int(terms.labels.selected == selected)

        def hit(promise: Promise) -> Any:
            right = promise.rates(terms.labels).right
            return selected if right is None else np.equal(right, action)

        return self._parts(hit)

    def _parts(self, counted: Callable[[Promise], Any]) -> FloatArray:
        """Return ``[row, rate]``: the cases behind each rate whose outcomes are `counted`."""
        terms = self.terms
        columns = []
        for promise in terms.promises:
            by_condition = self._counts @ (terms.conditions(promise) * counted(promise)).T
            part = by_condition[:, :, None] * self._members(promise)[:, None]
            if "strata" in self.cases.coded and isinstance(promise, Parity):
                part = part * self._standardising(promise)
            columns.append(part.reshape(len(part), np.prod(part.shape[1:])))
        return np.hstack(columns)

    def _members(self, promise: Promise) -> FloatArray:
        """Return each row's part in each compared group, as ``[row, compared]``."""
        members = self.terms.members(promise)
        if "proxy" in self.cases.values and isinstance(promise, Parity):
            return np.asarray(group_shares(self.cases) @ members)
        return np.asarray(members[self.cases.group])

    def _standardising(self, promise: Parity) -> FloatArray:
        """Return ``[row, condition, group]``: factors that give every group one mix of strata.

        The mix is that of an audit of two groups, and stands in for each pair's own among more.
        """
        cases = self.cases
        axis, stratum = cases.coded["strata"]
        counts = np.zeros((len(axis), self._counts.shape[1], len(self.terms.groups)))
        np.add.at(counts.swapaxes(1, 2), (stratum, cases.group), self._counts)
        sizes = self.terms.by_condition(counts * ~axis.missing[:, None, None], promise)
        everyone = sizes.sum(axis=2, keepdims=True)
        overlap = everyone - (sizes**2).sum(axis=2, keepdims=True) / everyone.clip(1e-300)
        mix = overlap.clip(0) * (sizes > 0)
        mix *= sizes.sum(axis=0) / mix.sum(axis=0).clip(1e-300)
        return np.asarray(mix / sizes.clip(1e-300))[stratum]

    @cached_property
    def _counts(self) -> FloatArray:
        return outcome_counts(self.cases, self.terms)

    @cached_property
    def sizes(self) -> FloatArray:
        """The cases behind each rate."""
        parts = self._parts(lambda _: True)
        return np.asarray(np.ones(len(parts)) @ parts)

    @cached_property
    def blocks(self) -> list[IntArray]:
        """The rows that share a cut-off: each group's if the rule reads it, or else everyone's."""
        blocks = range(len(self.terms.groups) if self.aware else 1)
        return [np.flatnonzero(self.cases.group * self.aware == block) for block in blocks]

    @cached_property
    def ladders(self) -> list[Ladder]:
        """Each block's cut-offs, with their sums of the `table`."""
        return self.ladders_of(self.table)

    @cached_property
    def shape(self) -> Shape:
        """The family that the cases allow."""
        cases = self.cases
        if cases.get("shares") is None:
            return OwnCutoffs(self.ladders)
        return AveragedCutoffs.of(cases["score"], cases["shares"], cases.weight, self.table)

    @cached_property
    def limits(self) -> Limits:
        """The promises, as limits on the rates."""
        return Limits.of(self.terms, self.terms.promises)

    def ladders_of(self, table: FloatArray) -> list[Ladder]:
        """Return each block's cut-offs, with their sums of ``table[row, column]``."""
        score = self.cases["score"]
        weight = self.cases.weight
        return [Ladder.of(score[rows], weight[rows], table[rows]) for rows in self.blocks]

    def parted(self, aside: FloatArray) -> tuple["Plan", "Plan"]:
        """Return plans that know only the weight set `aside` in each row, and only the rest."""
        one, other = (self.cases.weighted(w) for w in (aside, self.cases.weight - aside))
        return replace(self, cases=one), replace(self, cases=other)

    def selects(self, cutoffs: FloatArray) -> FloatArray:
        """Return 1 for each row that reaches its cut-off, and 0 for the others."""
        cases = self.cases
        if cases.get("shares") is not None:
            own = averaged_cutoffs(cutoffs, cases["shares"].T)
        else:
            own = cutoffs[cases.group * self.aware]
        return np.asarray((cases["score"] >= own) * cases.values.get("eligible", 1.0), float)

    @cached_property
    def final(self) -> "Plan | None":
        """The cases with the rule's own scores, if these are from fits that left each one out."""
        values = self.cases.values
        if "final_score" not in values:
            return None
        own = {name: values.get(f"final_{name}") for name in ("score", "shares", "eligible")}
        return replace(self, cases=self.cases.assign(**own))

    def by_action(self, selected: FloatArray, everyone: FloatArray | float) -> FloatArray:
        """Lay ``selected[..., rate]`` out beside the rest, as the `limits` index them."""
        both = [everyone - selected, selected]
        events = both if self.terms.labels.selected else both[::-1]
        if self.terms.right is not None:
            events.append(selected)
        return np.concatenate(events, axis=-1)

    def path(self, shape: Shape, draws: FloatArray, rng: np.random.Generator) -> Path:
        """Find the most useful candidate at each safety, if each rate will rest on `draws`.

        Each round breeds new candidates from those on the path, by steps of every size.
        """
        settings = shape.nearest(shape.seeds())
        best = self._best(settings, *self.judged(shape, settings, draws))
        wanted = ndtri(self.terms.credibility)
        n_settings = settings.shape[1]
        for _ in range(_ROUNDS * min(n_settings, 20)):
            fitness = 0.1 + 1 / (1 + (best[1] - wanted - 0.3) ** 4)
            parents = best[0][rng.choice(len(fitness), _CHILDREN, p=fitness / fitness.sum())]
            alone = rng.normal(size=parents.shape) * (rng.random(parents.shape) < 2 / n_settings)
            sizes = 10 ** rng.uniform(-3, -0.8, (2, _CHILDREN, 1))
            steps = sizes[0] * alone + sizes[1] * rng.normal(size=(_CHILDREN, 1))
            children = shape.nearest(parents + steps)
            found = zip(best, (children, *self.judged(shape, children, draws)), strict=True)
            best = self._best(*map(np.concatenate, found))
        return Path(*best[:2])

    def likely(self, draws: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Return the cut-offs that may pass on these same cases, from the most useful.

        Among many that just break a promise, one will look safe by chance. So unless it is plainly
        safe, a candidate needs every rule on the way to it from a safer one to look safe too.
        """
        shape = self.shape
        wanted = ndtri(self.terms.credibility) + _FOR_CHOOSING
        settings, safety = self.path(shape, draws, rng)
        kept = [*settings[safety >= max(min(wanted + _PLAINLY, safety[0]), wanted)]]
        for setting in settings[safety >= wanted][len(kept) :]:
            way = shape.nearest(kept[-1] + _WAY * (setting - kept[-1]))
            if self.judged(shape, way, draws)[0].min() >= wanted:
                kept.append(setting)
        return shape.cutoffs(np.reshape(kept[::-1], (-1, settings.shape[1])))

    def judged(
        self, shape: Shape, settings: FloatArray, draws: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return each candidate's safety, if each rate will rest on `draws`, and its gain."""
        results = shape.results(settings)
        rates = ((self.floor + results[:, :-1]) / self.sizes.clip(1e-300)).clip(0, 1)
        # Half a case of each kind, so that a rate of 0 or 1 is not taken to be certain.
        rates = self.by_action((rates * draws + 0.5) / (draws + 1), 1)
        variance = rates * (1 - rates) / np.tile(draws + 2, self.terms.n_events)
        past, sd = self.limits.excess(rates, variance)
        margins = -past / sd
        alpha = ndtr(-margins.clip(None, 12)).sum(axis=1)
        safety = np.where(
            alpha < 0.5, -ndtri(alpha.clip(0, 0.5)), margins.min(axis=1).clip(None, 0)
        )
        return safety, results[:, -1]

    @staticmethod
    def _best(settings: FloatArray, safety: FloatArray, gain: FloatArray) -> list[FloatArray]:
        """Keep the most useful candidate at or above each level, and the safest of all."""
        order = np.lexsort([-gain, -safety])
        leads = gain[order] > np.append(-np.inf, np.maximum.accumulate(gain[order])[:-1])
        front = order[leads]
        reached = np.searchsorted(-safety[front], -np.append(_LEVELS, -np.inf), side="right")
        kept = front[np.unique((reached - 1).clip(0))]
        return [settings[kept], safety[kept], gain[kept]]
