"""Scored cases, as the points on which a rule is tuned and checked."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from subjfair.base.types import BoolArray, FloatArray, IntArray
from subjfair.evidence.posterior import Mass
from subjfair.measures.neighbours import neighbourhoods
from subjfair.promises.promise import Promise
from subjfair.rules.certified.terms import Terms
from subjfair.rules.effects import Ranking
from subjfair.tables.clusters import Clusters

_POINTS_PER_SCORE = 128


class Points(NamedTuple):
    """Points, each a row or a cell, with scores that were fitted without their cases.

    A point with no cases still shows what a rule can do to someone not yet seen.
    """

    scores: FloatArray  # [outcome × group, point]: an estimate of P(y, z | x)
    counts: FloatArray  # [point, outcome, group]
    support: BoolArray  # [group or 1, point]: whether a member of the group could be there
    cluster: IntArray | None = None  # [point]: whose row it is, or −1 for a pseudo-count
    #: ``[point, action]``: the cases' total utility, if the table by itself does not give it.
    earned: FloatArray | None = None
    #: ``[point, outcome, outcome, group]``: sums of products of each case's counts, where outcomes
    #: are estimated, so that a case is not a 1 at one outcome.
    products: FloatArray | None = None

    @classmethod
    def join(cls, parts: Sequence["Points"]) -> "Points":
        """Put several sets of points end to end."""
        scores, counts, support, *others = zip(*parts, strict=True)
        joined: list[Any] = [None if each[0] is None else np.concatenate(each) for each in others]
        return cls(np.hstack(scores), np.concatenate(counts), np.hstack(support), *joined)

    def take(self, points: IntArray) -> "Points":
        """Return some of the points."""
        others: list[Any] = [None if each is None else each[points] for each in self[3:]]
        return Points(self.scores[:, points], self.counts[points], self.support[:, points], *others)

    def worth(self, terms: Terms) -> FloatArray:
        """Return the cases' total utility, as ``worth[point, action]``."""
        if self.earned is not None:
            return self.earned
        assert terms.utility is not None
        return np.asarray(self.counts.sum(axis=2) @ terms.utility)

    def ranking(self, terms: Terms) -> Ranking:
        """Rank the points by what selection gains. Groups with points of their own rank apart."""
        block = self.support.argmax(axis=0)
        if len(terms.labels.actions) != 2:
            return Ranking(np.zeros(len(block)), block)
        if terms.advantage is None or terms.by_gains:
            return Ranking(self.scores[-1] * (-1 if terms.labels.selected == 0 else 1), block)
        probabilities = self.scores.reshape(terms.n_outcomes, -1, len(block)).sum(axis=1)
        return Ranking(terms.advantage @ probabilities / probabilities.sum(axis=0), block)

    def with_pseudo_counts(self, scores: FloatArray, support: BoolArray) -> "Points":
        """Add points that hold no cases."""

        def padded(values: Any, fill: float = 0) -> Any:
            widths = [(0, scores.shape[1])] + [(0, 0)] * (values.ndim - 1)
            return np.pad(values, widths, constant_values=fill)

        return Points(
            np.hstack([self.scores, scores]),
            padded(self.counts),
            np.hstack([self.support, support]),
            None if self.cluster is None else padded(self.cluster, -1),
            *(None if each is None else padded(each) for each in (self.earned, self.products)),
        )

    def summary(self, budget: int | None = None) -> "Points":
        """Merge points with like scores, so that tuning costs the same however many there are."""
        n_points = len(self.counts)
        budget = budget or _POINTS_PER_SCORE * len(self.scores)
        if n_points <= budget:
            return self
        kinds = 0 if len(self.support) == 1 else np.arange(1, len(self.support) + 1) @ self.support
        # Cuts fall across the widest coordinate, so points of unlike support are parted first.
        roots = np.sign(self.scores) * np.sqrt(np.abs(self.scores))
        where = np.vstack([roots, np.broadcast_to(2.0 * kinds, n_points)]).T
        labels = neighbourhoods(where, budget) * (len(self.support) + 1) + kinds
        # Each score's highest point stays apart, since the prior sits at a rule's extremes.
        labels[self.scores.argmax(axis=1)] = -1 - np.arange(len(self.scores))
        return self.merged(labels)

    def merged(self, labels: IntArray) -> "Points":
        """Merge the points that share a label, which must share their support too."""
        _, first, labels = np.unique(labels, return_index=True, return_inverse=True)
        merge = sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))

        def summed(values: Any) -> Any:
            flat = merge @ values.reshape(len(labels), -1)
            return flat.reshape(-1, *values.shape[1:])

        weights = self.counts.sum(axis=(1, 2)) + 1e-9
        scores = summed((self.scores * weights).T).T / summed(weights)
        sums = [None if each is None else summed(each) for each in (self.earned, self.products)]
        where = np.ascontiguousarray(scores), summed(self.counts), self.support[:, first]
        return Points(*where, None, *sums)

    def by_outcome(self, terms: Terms) -> "Points":
        """Give each outcome's cases their own copy of the points, if the terms' events need it."""
        if terms.right is None:
            return self
        n_points, n_outcomes, _ = self.counts.shape
        copies = self.take(np.tile(np.arange(n_points), n_outcomes))
        own = np.eye(n_outcomes).repeat(n_points, axis=0)[..., None]
        copies = copies._replace(counts=copies.counts * own)
        if copies.cluster is not None:
            has_cases = copies.counts.any(axis=(1, 2))
            copies = copies._replace(cluster=np.where(has_cases, copies.cluster, -1))
        if copies.products is not None:
            copies = copies._replace(products=copies.products * own[:, None] * own[..., None])
        return copies

    def mass(
        self, terms: Terms, promise: Promise, policy: Iterable[FloatArray | None] = (None,)
    ) -> Mass:
        """Return the draws behind a policy's rates."""
        cases = squares = _points_last(terms.by_condition(self.counts, promise))
        if self.products is not None:
            given = terms.conditions(promise)
            squares = np.einsum("cy,pyxz,cx->pcz", given, self.products, given, optimize=True)
            squares = _points_last(squares @ terms.members(promise))
        unit = np.ones(cases.shape[:2])  # the cases that are worth one draw
        if self.cluster is not None:
            group = (terms.members(promise) @ np.arange(1, cases.shape[1] + 1)).astype(int)
            group = group[np.abs(self.counts).sum(axis=1).argmax(axis=1)]  # 0 if it is left out
            clusters = Clusters.of(self.cluster + 1, group, cases.shape[1] + 1)
            for at, own in enumerate(zip(cases.sum(axis=1), squares.sum(axis=1), strict=True)):
                effects = [
                    clusters.design_effect(own[0], of_action, own[1]) for of_action in policy
                ]
                largest = np.max(effects, axis=0)[1:]  # It is under 1 where the weights are.
                unit[at] = np.where(largest > 0, largest, 1)
        if self.products is None:
            return Mass(cases / unit[..., None])
        # Kish's size: a case whose outcome stands in for others' weighs more than one draw.
        each = (squares.sum(axis=-1) + 1e-300) / (cases.sum(axis=-1) + 1e-300)
        return Mass(cases / (unit * each)[..., None], squares / (unit * each**2)[..., None])

    def spreads(
        self, terms: Terms, promise: Promise, of_action: FloatArray, rates: FloatArray
    ) -> FloatArray:
        """Return ``[group, condition, condition]``: how a group's rates covary, up to their scales.

        Rows of one person may covary in other ways, so their rates are left independent.
        """
        given = terms.conditions(promise)
        errors = of_action[:, None, None] - rates
        if self.products is None or self.cluster is not None:
            return np.tile(np.eye(len(given)), (rates.shape[1], 1, 1))
        products = self.products @ terms.members(promise)
        paths = "cy,pyxz,dx,pcz,pdz->zcd"
        return np.asarray(np.einsum(paths, given, products, given, errors, errors, optimize=True))

    def support_of(self, terms: Terms, promise: Promise) -> BoolArray:
        """Return the `support` of the groups that a promise compares."""
        if len(self.support) == 1:
            return self.support
        return np.asarray(terms.members(promise).T @ self.support > 0)


def _points_last(table: FloatArray) -> FloatArray:
    return np.ascontiguousarray(np.moveaxis(table, 0, -1))
