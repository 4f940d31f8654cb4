"""Dependence estimated from a sample of rows: equations 19 to 22 of "Subjective Fairness"."""

from dataclasses import dataclass

import numpy as np

from subjfair.base.types import FloatArray
from subjfair.measures.dependence import imbalance
from subjfair.measures.tables import normalised


@dataclass(frozen=True, eq=False)
class EmpiricalDependence:
    """E[C] at p = q = 2, from n rows drawn from P(x) and several draws of P(y, z | x).

    With t_i = [P(z | y, x_i) − P(z | y)] P(y | x_i) / P(y), the imbalance is estimated by

        ĉ(a, y, z) = (1/n) Σ_i π(a | x_i) t_i.

    The paper's equation 22 leaves out the 1/n. The square of ĉ exceeds c² by its variance, even
    for a balanced rule, so that is taken off. P(z | y) comes from the same rows, which makes the
    t_i sum to zero and the variance, for small c, mean_i[(π(a | x_i) − P(a | y))² t_i²] / (n − 1).
    The bias that remains is of order c / n, and vanishes for a balanced rule.
    """

    terms: FloatArray  # [draw · outcome · group, row]: t_i, times the row's share
    given_outcome: FloatArray  # [draw · outcome, row]: P(x_i | y)
    noise: FloatArray  # [draw · outcome, row]: Σ_z t_i² / (n − 1), times the row's share
    n_draws: int

    @classmethod
    def of(cls, conditionals: FloatArray, sizes: FloatArray) -> "EmpiricalDependence":
        """Prepare ``conditionals[draw, row, outcome, group]``, each row seen `sizes` times."""
        shares = normalised(sizes, axis=0)
        joint = conditionals * shares[:, None, None]
        terms = imbalance(joint)
        noise = (terms**2).sum(axis=-1) / (shares[:, None] * (sizes.sum() - 1))
        parts = terms, normalised(joint.sum(axis=-1), axis=1), noise
        terms, given, noise = (np.moveaxis(a, 1, -1).reshape(-1, len(sizes)) for a in parts)
        return cls(terms, given, noise, len(conditionals))

    def imbalance(self, policy: FloatArray) -> FloatArray:
        """Return ĉ for ``policy[row, action]``, as ``[draw · outcome · group, action]``."""
        return self.terms @ policy

    def __call__(self, policy: FloatArray) -> tuple[float, FloatArray]:
        """Return the estimate, which can fall slightly below zero, and its gradient."""
        rates = self.given_outcome @ policy
        # Σ_i noise_i (π_i − rate)² is a quadratic form in π, as Σ ĉ² is. Both are π · slope.
        excess = self.noise @ policy - self.noise.sum(axis=1, keepdims=True) * rates
        variance = self.noise.sum(axis=0)[:, None] * policy - self.noise.T @ rates
        variance -= self.given_outcome.T @ excess
        slope = (self.terms.T @ self.imbalance(policy) - variance) / self.n_draws
        return float(np.vdot(policy, slope)), 2 * slope
