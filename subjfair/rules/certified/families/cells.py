"""A table's cells as points, and keeping their probabilities in the order of their scores."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from subjfair.base.types import FloatArray, IntArray
from subjfair.beliefs.belief import Belief
from subjfair.measures.choice import level_gains, with_first
from subjfair.measures.tables import by_action, normalised
from subjfair.measures.thresholds import unit_of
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
    values: FloatArray  # the utility, as ``[(cell,) outcome, action]``

    @classmethod
    def of(cls, belief: Belief, terms: Terms, values: FloatArray, monotone: bool) -> "CellOrder":
        """Rank cells by the belief's mean: group by group, if the group is among the features."""
        mean = terms.groups.merge(belief.mean_joint())
        population = cell_points(shares_in_cells(mean), mean)
        if terms.by_gains:
            gains = gains_in_cells(population.scores, terms, values)
            earned = by_action(population.counts.sum(axis=2), _with_mean(values))
            ranking = population._replace(scores=gains).ranking(terms)
            population = population._replace(earned=earned)
        else:
            ranking = population.ranking(terms)
        if (block := _groups_of_cells(belief)) is None:
            return cls(population, ranking, terms, monotone, monotone, values)
        ranking = ranking._replace(block=np.append(block, 0))
        has_one_score = terms.has_one_score or (terms.by_gains and len(terms.labels.actions) == 2)
        return cls(population, ranking, terms, monotone or has_one_score, False, values)

    def read(self, points: Points) -> Points:
        """Return cells as a rule may see them: with any gains, and by their score if it must."""
        scores = points.scores
        if not self.terms.by_gains:
            by_outcome = scores.reshape(self.terms.n_outcomes, -1, scores.shape[1]).sum(axis=1)
            return points._replace(scores=by_outcome) if self.by_score_alone else points
        gains = gains_in_cells(scores, self.terms, self.values) / unit_of(self._gains)
        scores = np.ones((1, scores.shape[1])) if self.by_score_alone else scores
        earned = by_action(points.counts.sum(axis=2), _with_mean(self.values))
        return points._replace(scores=np.vstack([scores, gains]), earned=earned)

    def kept(self, policy: FloatArray) -> FloatArray:
        """Return the nearest policy to the given one that follows the order, if it must."""
        if not self.rising:
            return policy
        if len(policy) == 2:
            at = 1 if self.terms.labels.selected is None else self.terms.labels.selected
            selected = self._rising(policy[at], self.ranking.score)
            return np.array([1 - selected, selected] if at else [selected, 1 - selected])
        scores = level_gains(with_first(self._gains))
        reached = [np.ones(policy.shape[1])]
        for own, score in zip(self.terms.labels.by_level @ policy, scores, strict=True):
            # A level cannot outnumber the one below, and each level has an order of its own.
            most = self._least_above(reached[-1], score)
            reached.append(np.minimum(self._rising(own, score), most))
        return -np.diff(reached, axis=0, append=0)

    @property
    def _gains(self) -> FloatArray:
        return gains_in_cells(self.population.scores, self.terms, self.values)

    def _rising(self, selected: FloatArray, score: FloatArray) -> FloatArray:
        selected = selected.copy()
        people = self.population.counts.sum(axis=(1, 2)) + 1e-300
        for cells, tie in self._ranks(score):
            weights = np.bincount(tie, people[cells])
            means = np.bincount(tie, people[cells] * selected[cells]) / weights
            selected[cells] = isotonic_regression(means, weights=weights).x[tie].clip(0, 1)
        return selected

    def _least_above(self, reached: FloatArray, score: FloatArray) -> FloatArray:
        """Return the least probability among the cells that score as high as each, or higher."""
        least = reached.copy()
        for cells, tie in self._ranks(score):
            by_rank = np.ones(tie.max() + 1)
            np.minimum.at(by_rank, tie, reached[cells])
            least[cells] = np.minimum.accumulate(by_rank[::-1])[::-1][tie]
        return least

    def _ranks(self, score: FloatArray) -> Iterator[tuple[IntArray, IntArray]]:
        """Yield the cells that are ranked together, and their ranks. Equal scores share one."""
        block = self.ranking.block[:-1]
        for cells in (np.flatnonzero(block == own) for own in np.unique(block)):
            yield cells, np.unique(score[cells].round(12), return_inverse=True)[1]


def shares_in_cells(mean: FloatArray) -> FloatArray:
    """Return P(y, z | x). The fallback, and a cell that is ruled out, is like everyone together."""
    padded = np.pad(mean, [(0, 1), (0, 0), (0, 0)]) + 1e-12 * mean.sum(axis=0)
    return normalised(padded, axis=(1, 2))


def gains_in_cells(scores: FloatArray, terms: Terms, values: FloatArray) -> FloatArray:
    """Return ``gains[action, cell]`` over the first, from ``scores[outcome × group, cell]``."""
    probabilities = scores.reshape(terms.n_outcomes, -1, scores.shape[1]).sum(axis=1)
    worth = by_action(probabilities.T, _with_mean(values)).T
    return np.asarray(worth[1:] - worth[0])


def _with_mean(values: FloatArray) -> FloatArray:
    """Give the fallback the average utility, if cells have their own."""
    return values if values.ndim == 2 else np.concatenate([values, values.mean(axis=0)[None]])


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
