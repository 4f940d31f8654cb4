"""A table's cells as points, and keeping their probabilities in the order of their scores."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from subjfair.base.types import FloatArray, IntArray
from subjfair.beliefs.belief import Belief
from subjfair.measures.tables import normalised
from subjfair.rules.certified.points import Points
from subjfair.rules.certified.terms import Terms
from subjfair.rules.effects import Ranking


class CellOrder(NamedTuple):
    """The belief's own cells and the fallback, ranked, and how a rule must follow that order."""

    population: Points
    ranking: Ranking
    terms: Terms
    rising: bool  # Whether the probability of selection may not fall as the score rises.
    by_score_alone: bool

    @classmethod
    def of(cls, belief: Belief, terms: Terms, monotone: bool) -> "CellOrder":
        """Rank cells by the belief's mean: group by group, if the group is among the features."""
        mean = terms.groups.merge(belief.mean_joint())
        block = _groups_of_cells(belief)
        # A cell that the belief rules out is scored like the population as a whole.
        padded = np.pad(mean, [(0, 1), (0, 0), (0, 0)]) + 1e-12 * mean.sum(axis=0)
        population = cell_points(normalised(padded, axis=(1, 2)), mean)
        ranking = population.ranking(terms)
        if block is None:
            return cls(population, ranking, terms, monotone, monotone)
        ranking = ranking._replace(block=np.append(block, 0))
        return cls(population, ranking, terms, terms.has_one_score, False)

    def read(self, points: Points) -> Points:
        """Hide from a rule what its scores say of the group, if it must go by the outcome alone."""
        if not self.by_score_alone:
            return points
        return points._replace(scores=points.scores.reshape(2, -1, len(points.counts)).sum(axis=1))

    def kept(self, policy: FloatArray) -> FloatArray:
        """Return the nearest policy to the given one that follows the order, if it must."""
        if not self.rising:
            return policy
        at = 1 if self.terms.labels.selected is None else self.terms.labels.selected
        selected = policy[at].copy()
        people = self.population.counts.sum(axis=(1, 2)) + 1e-300
        score, block = (each[:-1] for each in self.ranking)
        for cells in (np.flatnonzero(block == own) for own in np.unique(block)):
            _, tie = np.unique(score[cells].round(12), return_inverse=True)
            weights = np.bincount(tie, people[cells])
            means = np.bincount(tie, people[cells] * selected[cells]) / weights
            selected[cells] = isotonic_regression(means, weights=weights).x[tie].clip(0, 1)
        return np.array([1 - selected, selected] if at else [selected, 1 - selected])


def cell_points(
    scores: FloatArray, counts: FloatArray, squares: FloatArray | None = None
) -> Points:
    """Return cells as points. ``scores[cell, outcome, group]`` has a last row for the fallback.

    `squares` are what the cases add to the variance, if they are weighted or clustered.
    """
    flat = np.ascontiguousarray(scores.reshape(len(scores), -1).T)
    fallback = [(0, 1), (0, 0), (0, 0)]
    points = Points(flat, np.pad(counts, fallback), np.ones((1, len(scores)), bool))
    if squares is None:
        return points
    one_outcome = np.eye(counts.shape[1])[..., None]
    return points._replace(products=np.pad(squares, fallback)[:, None] * one_outcome)


def with_fallback(policy: FloatArray, table: FloatArray) -> FloatArray:
    """Turn ``policy[cell, action]`` about, and append its average over the people in `table`."""
    return np.column_stack([policy.T, table.sum(axis=(1, 2)) @ policy / table.sum()])


def _groups_of_cells(belief: Belief) -> IntArray | None:
    cells = belief.space.cells
    groups = belief.space.groups
    if not belief.reads_group:
        return None
    codes = cells.codes[:, [cells.names.index(name) for name in groups.names]]
    return np.unique(codes, axis=0, return_inverse=True)[1].ravel()
