"""How a rule from a regression decides on rows that it never saw."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from subjfair.base.types import FloatArray, IntArray
from subjfair.beliefs.regressions.regression import Regression
from subjfair.measures.choice import best_actions, best_by_gains, relative_to_best, share_best
from subjfair.measures.probabilities import how_often_best
from subjfair.measures.tables import normalised
from subjfair.measures.thresholds import soft_policy
from subjfair.rules.kinds.regression_scores import RegressionScores
from subjfair.rules.utility import Utility

_USUAL_ACTIONS = 4  # With more, batches are smaller.


class FromDraws(NamedTuple):
    """The Bayes, dominance or Thompson rule, computed from each row's draws."""

    regression: Regression
    method: str
    k: int = 1
    draws: int = 1  # sets of k, which are the same for every row
    seed: int = 0

    def policy_for(self, x: Any, utility: Utility) -> FloatArray:
        """Return ``policy[row, action]``."""
        if utility.function:
            return self._by_function(self.regression.read(x), utility).T
        values = relative_to_best(utility.values)
        if self.method == "bayes":
            return best_actions(self.regression.mean(x) @ values)
        if self.method == "dominance":
            return self.regression.mean(x) @ best_actions(values)
        batches = self.regression.batches(x, self.draws)
        if self.k > 1:
            sets = self._sets()
            batches = ((sets @ p.reshape(len(p), -1)).reshape(-1, *p.shape[1:]) for p in batches)
        return np.vstack(
            [np.empty((0, values.shape[1])), *(how_often_best(p, values) for p in batches)]
        )

    def _by_function(self, rows: pd.DataFrame, utility: Utility) -> FloatArray:
        """Return ``policy[action, row]``."""
        gains = utility.gains_on(rows)
        n_actions = len(utility.actions)

        def best_for(y: Any, at: IntArray) -> FloatArray:
            with np.errstate(invalid="ignore"):
                return best_by_gains(gains(y, at))[1:]

        if self.method == "bayes":
            return best_by_gains(self.regression.mean_of(gains, rows, n_actions - 1))
        if self.method == "dominance":
            later = self.regression.mean_of(best_for, rows, n_actions - 1)
            return normalised(np.vstack([1 - later.sum(axis=0), later]).clip(0), axis=0)
        width = max(self.draws, self.regression.n_draws) * -(-n_actions // _USUAL_ACTIONS)
        batches = (batch.expect(gains) for batch in self.regression.predicted(rows, width))
        if self.k > 1:
            sets = self._sets()
            batches = (np.array([sets @ own for own in draws]) for draws in batches)
        return np.hstack([np.empty((n_actions, 0)), *map(share_best, batches)])

    def _sets(self) -> Any:
        """Return the matrix that averages each set of draws."""
        # NumPy keeps only this generator's stream fixed, and a saved rule must not change.
        generator = np.random.RandomState(self.seed)
        n = self.regression.n_draws
        picks = generator.randint(n, size=self.draws * self.k, dtype=np.int64)
        entries = np.full(len(picks), 1 / self.k), picks, np.arange(self.draws + 1) * self.k
        return sparse.csr_array(entries, (self.draws, n))


class FromScores(NamedTuple):
    """A soft threshold on the posterior mean of P(y, z | x), and of any gains."""

    scores: RegressionScores
    parameters: FloatArray
    rising: bool = False  # Whether it reads only the gains, and the group if it may.

    @property
    def regression(self) -> Regression:
        """The posterior of P(y | x)."""
        return self.scores.regression

    def policy_for(self, x: Any, utility: Utility) -> FloatArray:
        """Return ``policy[row, action]``."""
        return soft_policy(self.parameters, self.scores_for(x)).T

    def scores_for(self, x: Any) -> FloatArray:
        """Return what the threshold reads."""
        if self.rising:
            return self.scores.estimates(x, None)[0].by_gains_alone().scores
        return self.scores.joint(x)


Formula = FromDraws | FromScores
