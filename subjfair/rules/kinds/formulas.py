"""How a rule from a regression decides on rows that it never saw."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from subjfair.base.types import FloatArray
from subjfair.beliefs.regressions.regression import Regression
from subjfair.measures.choice import best_actions, relative_to_best
from subjfair.measures.probabilities import how_often_best
from subjfair.measures.thresholds import soft_policy
from subjfair.rules.kinds.regression_scores import RegressionScores


class FromDraws(NamedTuple):
    """The Bayes, dominance or Thompson rule, computed from each row's draws."""

    regression: Regression
    method: str
    k: int = 1
    draws: int = 1  # sets of k, which are the same for every row
    seed: int = 0

    def policy_for(self, x: Any, utility: FloatArray) -> FloatArray:
        """Return ``policy[row, action]``."""
        values = relative_to_best(utility)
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

    def _sets(self) -> Any:
        """Return the matrix that averages each set of draws."""
        # NumPy keeps only this generator's stream fixed, and a saved rule must not change.
        generator = np.random.RandomState(self.seed)
        n = self.regression.n_draws
        picks = generator.randint(n, size=self.draws * self.k, dtype=np.int64)
        entries = np.full(len(picks), 1 / self.k), picks, np.arange(self.draws + 1) * self.k
        return sparse.csr_array(entries, (self.draws, n))


class FromScores(NamedTuple):
    """A soft threshold on the posterior mean of P(y, z | x)."""

    scores: RegressionScores
    parameters: FloatArray

    @property
    def regression(self) -> Regression:
        """The posterior of P(y | x)."""
        return self.scores.regression

    def policy_for(self, x: Any, utility: FloatArray) -> FloatArray:
        """Return ``policy[row, action]``."""
        return soft_policy(self.parameters, self.scores.joint(x)).T


Formula = FromDraws | FromScores
