"""Discrete Bayesian networks over (x, y, z), as products of Dirichlet factors."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from subjfair.base.types import FloatArray
from subjfair.measures.tables import draw_dirichlet, normalised

CELL, OUTCOME, GROUP = range(3)

# No drawn probability is smaller, so that a group with no cases stays in every draw and its gaps.
_RAREST = 1e-100


class Factor(NamedTuple):
    """P(child | parents). Variables go by their axis in the joint table."""

    child: int
    parents: tuple[int, ...] = ()

    def marginal(self, table: FloatArray) -> FloatArray:
        """Sum out the variables that the factor does not involve, keeping their axes."""
        others = {CELL, OUTCOME, GROUP} - {self.child, *self.parents}
        return np.asarray(table.sum(axis=tuple(others), keepdims=True))


Network = tuple[Factor, ...]

STRUCTURES: dict[str, Network] = {
    "full": (Factor(OUTCOME), Factor(GROUP, (OUTCOME,)), Factor(CELL, (OUTCOME, GROUP))),
    "y->x->z": (Factor(OUTCOME), Factor(CELL, (OUTCOME,)), Factor(GROUP, (CELL,))),
    "x<-y->z": (Factor(OUTCOME), Factor(CELL, (OUTCOME,)), Factor(GROUP, (OUTCOME,))),
}


def network_mean(network: Network, concentration: FloatArray) -> FloatArray:
    """Return the mean joint table. The factors are independent, so their means multiply."""
    joint = np.ones(concentration.shape)
    for factor in network:
        joint *= normalised(factor.marginal(concentration), axis=factor.child)
    return joint


def network_draws(
    network: Network, concentration: FloatArray, n: int, rng: np.random.Generator
) -> FloatArray:
    """Return ``joint[draw, cell, outcome, group]``."""
    joint = np.ones((n, *concentration.shape))
    for factor in network:
        child_last = np.moveaxis(factor.marginal(concentration), factor.child, -1)
        drawn = draw_dirichlet(child_last, n, rng)
        joint *= np.moveaxis(np.maximum(drawn, _RAREST, out=drawn), -1, 1 + factor.child)
    return joint


def network_log_evidence(network: Network, prior: FloatArray, counts: FloatArray) -> float:
    """Return the log probability of the cases, in the order seen: Σ log B(α + n) − log B(α)."""
    return sum(
        log_beta(factor.marginal(prior + counts), factor.child)
        - log_beta(factor.marginal(prior), factor.child)
        for factor in network
    )


def log_beta(alpha: FloatArray, axis: int = -1) -> float:
    """Return the summed log normalisers of the Dirichlets that lie along `axis`."""
    return float(gammaln(alpha).sum() - gammaln(alpha.sum(axis=axis)).sum())
