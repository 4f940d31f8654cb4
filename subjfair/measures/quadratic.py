"""Expected dependence at p = q = 2, as a quadratic form in the policy."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from subjfair.base.types import FloatArray

# Imbalances are differences of probabilities, so one this small is rounding.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Quadratic:
    """Q = diag(`diagonal`) + `basis` `coupling` `basis`ᵀ, with dependence Σ_a π_aᵀ Q π_a.

    Q is positive semidefinite, though `coupling` alone need not be.
    """

    diagonal: FloatArray  # [cell]
    basis: FloatArray  # [cell, rank]
    coupling: FloatArray  # [rank, rank]

    def times(self, policy: FloatArray) -> FloatArray:
        """Return Q π, without forming Q."""
        coupled = self.basis @ (self.coupling @ (self.basis.T @ policy))
        return self.diagonal[:, None] * policy + coupled

    def scaled(self, factor: float) -> "Quadratic":
        """Return `factor` times Q."""
        return Quadratic(factor * self.diagonal, self.basis, factor * self.coupling)

    def with_gradient(self, policy: FloatArray) -> tuple[float, FloatArray]:
        """Return the dependence of ``policy[cell, action]``, and its gradient."""
        slope = self.times(policy)
        return float(np.vdot(policy, slope)), 2 * slope

    def __call__(self, policy: FloatArray) -> float:
        """Return the dependence of ``policy[cell, action]``."""
        return max(float(np.vdot(policy, self.times(policy))), 0.0)


def sum_of_squares(batches: Iterable[FloatArray]) -> Quadratic:
    """Return Q = Σ r rᵀ over batches of ``rows[row, cell]``, in an orthonormal basis.

    Rows are folded together as they come, so memory does not grow with their number.
    """
    kept: FloatArray | None = None
    for rows in batches:
        kept = rows if kept is None else np.vstack([kept, rows])
        if len(kept) > 2 * kept.shape[1]:
            kept = np.asarray(np.linalg.qr(kept, mode="r"))
    assert kept is not None
    _, sizes, directions = np.linalg.svd(kept, full_matrices=False)
    real = sizes > _ROUNDING
    return Quadratic(np.zeros(kept.shape[1]), directions[real].T, np.diag(sizes[real] ** 2))


def dirichlet_dependence(concentration: FloatArray) -> Quadratic:
    """Return E[C], exactly, when the joint table is Dirichlet(`concentration`).

    Given y, the group shares s and each group's distribution over cells are independent, and an
    action's imbalance is c_z = s_z (e_z − s) · R, where R_z is its rate in group z. R_z has mean
    r_z = m_z · π and variance (m_z · π² − r_z²) / (α_z + 1), with α_z the group's total
    concentration and m_z its mean over cells. So E Σ_z c_z² = rᵀ M r + Σ_z M_zz Var R_z, with
    M = Σ_z E[s_z² (e_z − s)(e_z − s)ᵀ].
    """
    n_cells, n_outcomes, n_groups = concentration.shape
    columns = concentration.reshape(n_cells, -1)
    totals = (np.ones(n_cells) @ columns).reshape(n_outcomes, n_groups)
    basis = columns / totals.ravel()
    coupling = np.zeros((n_outcomes, n_groups, n_outcomes, n_groups))
    for outcome, group_totals in enumerate(totals):
        coupling[outcome, :, outcome] = _share_moments(group_totals)
    moments = coupling.reshape(totals.size, totals.size)
    variance_weights = moments.diagonal() / (totals.ravel() + 1)
    return Quadratic(basis @ variance_weights, basis, moments - np.diag(variance_weights))


def _share_moments(alpha: FloatArray) -> FloatArray:
    """Return M. Weighting Dirichlet(α) by s_z² gives Dirichlet(α + 2 e_z), so two moments do."""
    total = alpha.sum()
    identity = np.eye(len(alpha))
    weights = alpha * (alpha + 1) / (total * (total + 1))
    means = (alpha + 2 * identity) / (total + 2)
    offsets = identity - means
    covariance = (np.diag(weights @ means) - (means.T * weights) @ means) / (total + 3)
    return np.asarray((offsets.T * weights) @ offsets + covariance)
