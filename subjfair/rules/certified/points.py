"""Scored cases, as the points on which a rule is tuned and checked."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree

from subjfair.base.types import BoolArray, FloatArray, IntArray
from subjfair.promises.people import People
from subjfair.rules.certified.terms import Terms

_POINTS_PER_SCORE = 128


class Points(NamedTuple):
    """Points, each a row or a cell, with scores that were fitted without their cases.

    A point with no cases still shows what a rule can do to someone not yet seen.
    """

    scores: FloatArray  # [outcome × group, point]: an estimate of P(y, z | x)
    counts: FloatArray  # [point, outcome, group]
    support: BoolArray  # [group or 1, point]: whether a member of the group could be there
    people: IntArray | None = None  # [point]: whose row it is, if someone may have several

    @classmethod
    def join(cls, parts: Sequence["Points"]) -> "Points":
        """Put several sets of points end to end."""
        scores, counts, support, people = zip(*parts, strict=True)
        whose = None if people[0] is None else np.concatenate(people)
        return cls(np.hstack(scores), np.concatenate(counts), np.hstack(support), whose)

    def summary(self) -> "Points":
        """Merge points with like scores, so that tuning costs the same however many there are."""
        n_points, budget = len(self.counts), _POINTS_PER_SCORE * len(self.scores)
        if n_points <= budget:
            return self
        kinds = 0 if len(self.support) == 1 else np.arange(1, len(self.support) + 1) @ self.support
        # Cuts fall across the widest coordinate, so points of unlike support are parted first.
        where = np.vstack([np.sqrt(self.scores), np.broadcast_to(2.0 * kinds, n_points)]).T
        leaves = _leaves(cKDTree(where, leafsize=-(-n_points // budget)).tree)
        labels = np.empty(n_points, dtype=np.intp)
        labels[np.concatenate(leaves)] = np.repeat(np.arange(len(leaves)), list(map(len, leaves)))
        labels = labels * (len(self.support) + 1) + kinds
        # Each score's highest point stays apart, since the prior sits at a rule's extremes.
        labels[self.scores.argmax(axis=1)] = -1 - np.arange(len(self.scores))
        _, first, labels = np.unique(labels, return_index=True, return_inverse=True)
        merge = sparse.csr_array((np.ones(n_points), (labels, np.arange(n_points))))
        weights = self.counts.sum(axis=(1, 2)) + 1e-9
        scores = (merge @ (self.scores * weights).T).T / (merge @ weights)
        counts = (merge @ self.counts.reshape(n_points, -1)).reshape(-1, *self.counts.shape[1:])
        return Points(np.ascontiguousarray(scores), counts, self.support[:, first])

    def mass(self, terms: Terms, policy: Iterable[FloatArray | None] = (None,)) -> FloatArray:
        """Return the draws behind a policy's rates, as ``mass[condition, group, point]``."""
        cases = np.ascontiguousarray(np.moveaxis(terms.by_condition(self.counts), 0, -1))
        if self.people is None:
            return cases
        people = People.of(
            self.people, self.counts.sum(axis=1).argmax(axis=1), self.counts.shape[2]
        )
        for own in cases:
            effects = [people.rows_per_draw(own.sum(axis=0), odds) for odds in policy]
            own /= np.max(effects, axis=0)[: len(own), None].clip(1)
        return cases


def _leaves(node: Any) -> list[IntArray]:
    return [node.indices] if node.lesser is None else _leaves(node.lesser) + _leaves(node.greater)
