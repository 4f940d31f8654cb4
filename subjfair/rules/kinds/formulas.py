"""How a rule from a regression decides on rows that it never saw."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from subjfair.base.checks import check_choice, check_count, check_numbers
from subjfair.base.errors import InputError
from subjfair.base.storage import Document
from subjfair.base.types import FloatArray
from subjfair.beliefs.regressions.regression import Regression
from subjfair.measures.chances import how_often_best
from subjfair.measures.choice import best_actions, relative_to_best
from subjfair.measures.thresholds import soft_policy
from subjfair.rules.kinds.regression_scores import RegressionScores


class FromDraws(NamedTuple):
    """The Bayes, dominance or Thompson rule, computed from each row's draws."""

    regression: Regression
    method: str
    k: int = 1
    draws: int = 1  # sets of k, which are the same for every row
    seed: int = 0

    def odds(self, x: Any, utility: FloatArray) -> FloatArray:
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

    def to_document(self) -> Document:
        """Return the formula as plain values, for saving."""
        return self._asdict() | {"regression": self.regression.to_document()}

    def _sets(self) -> Any:
        """Return the matrix that averages each set of draws."""
        # NumPy keeps only this generator's stream fixed, and a saved rule must not change.
        generator, n = np.random.RandomState(self.seed), self.regression.n_draws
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

    def odds(self, x: Any, utility: FloatArray) -> FloatArray:
        """Return ``policy[row, action]``."""
        return soft_policy(self.parameters, self.scores.joint(x)).T

    def to_document(self) -> Document:
        """Return the formula as plain values, for saving."""
        return {**self.scores.to_document(), "parameters": self.parameters.tolist()}


Formula = FromDraws | FromScores


def read_formula(document: Document, offered: Regression | None, shape: tuple[int, ...]) -> Formula:
    """Rebuild a saved formula, for a utility of this `shape`."""
    formula: Formula
    if "parameters" in document:
        scores = RegressionScores.from_document(document, offered)
        formula = FromScores(
            scores, check_numbers("parameters", document["parameters"], signed=True)
        )
        if formula.parameters.shape != (shape[1], np.prod(scores.shape[1:])):
            raise InputError("its threshold does not match its models.")
    else:
        formula = FromDraws(
            Regression.from_document(document["regression"], offered),
            check_choice("method", document["method"], ("bayes", "dominance", "thompson")),
            check_count("k", document["k"]),
            check_count("draws", document["draws"]),
            check_count("seed", document["seed"], least=0),
        )
    if len(formula.regression.outcomes) != shape[0]:
        raise InputError("its regression does not match its outcomes.")
    return formula
