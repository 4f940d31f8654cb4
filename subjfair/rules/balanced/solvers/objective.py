"""The balanced objective over a fixed set of draws."""

from dataclasses import dataclass

import numpy as np

from subjfair.base.types import FloatArray
from subjfair.measures.dependence import norms, powered_norms


@dataclass(frozen=True)
class Objective:
    """f(π) = (1 − λ) Σ π · gains − λ Σ_θ weight(θ) ‖c_θ‖_p^q, with c_θ = D_θ π."""

    gains: FloatArray  # [cell, action]
    imbalances: FloatArray  # D as [draw, outcome × group, cell]
    weights: FloatArray  # [draw]
    fairness_weight: float
    p: float
    q: float

    def parts(self, policy: FloatArray) -> tuple[float, float, float]:
        """Return the objective, the utility and the dependence."""
        utility = float(np.vdot(policy, self.gains))
        dependence = float(self.weights @ powered_norms(self._imbalance(policy), self.p, self.q))
        weight = self.fairness_weight
        return (1 - weight) * utility - weight * dependence, utility, dependence

    def gradient(self, policy: FloatArray) -> FloatArray:
        """Return ∂f/∂π; at p = q = 2 it is (1 − λ) gains − 2λ Σ c D. At a kink, a subgradient."""
        c = self._imbalance(policy)
        size = norms(c, self.p)[:, None]
        relative = np.divide(np.abs(c), size, out=np.zeros_like(c), where=size > 0)
        pull = self.q * size ** (self.q - 1) * relative ** (self.p - 1) * np.sign(c)
        pull = (self.weights[:, None] * pull).reshape(-1, policy.shape[1])
        weight = self.fairness_weight
        return np.asarray((1 - weight) * self.gains - weight * (self.rows.T @ pull))

    @property
    def rows(self) -> FloatArray:
        """The imbalances of all the draws, stacked."""
        return self.imbalances.reshape(-1, len(self.gains))

    def _imbalance(self, policy: FloatArray) -> FloatArray:
        return (self.rows @ policy).reshape(len(self.weights), -1)
