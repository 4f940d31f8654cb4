"""Divergences between distributions, and between Dirichlet posteriors."""

from collections.abc import Callable

import numpy as np
from scipy.special import digamma, log_softmax

from subjfair.base.types import FloatArray
from subjfair.measures.networks import CELL, GROUP, Network, log_beta
from subjfair.measures.tables import draw_log_gamma


def kl_divergence(p: FloatArray, q: FloatArray) -> FloatArray:
    """Return KL(p ‖ q) over the last axis.

    Each term is q ((1 + δ) log(1 + δ) − δ) with δ = p / q − 1. The plain sum of p log(p / q)
    cancels to noise when p is near q, which is where smoothness and learning rates are read.
    """
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        excess = p - q
        # Dividing by a q of −0.0 would lose the infinity.
        terms = p * np.log1p(np.maximum(excess / np.abs(q), np.nextafter(-1, 0))) - excess
    return np.maximum(np.where(p > 0, terms, q).sum(axis=-1), 0)


def total_variation(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return ½ Σ |P − Q| along the last axis."""
    return np.asarray(np.abs(first - second).sum(axis=-1) / 2)


DIVERGENCES: dict[str, Callable[[FloatArray, FloatArray], FloatArray]] = {
    "kl": kl_divergence,
    "total_variation": total_variation,
}


def network_kl(
    network: Network, first: FloatArray, second: FloatArray, *, given_cell: bool
) -> FloatArray:
    """Return KL(β ‖ β′) for two concentrations of one network, as a value for each cell.

    Conditioning on x weights β by P_θ(x), which adds 1 / α_x − 1 / Σα to E log θ for the cell's
    own entries, and −1 / Σα for the others.
    """
    divergence = np.zeros(len(first))
    for alpha, other in zip(_parts(network, first), _parts(network, second), strict=True):
        mean_logs = digamma(alpha) - digamma(alpha.sum(axis=-1, keepdims=True))
        divergence += log_beta(other) - log_beta(alpha) + ((alpha - other) * mean_logs).sum()
    if given_cell:
        cells = first.sum(axis=(1, 2))
        others = second.sum(axis=(1, 2))
        divergence += others.sum() / cells.sum() - others / cells
        divergence += np.log(others / others.sum()) - np.log(cells / cells.sum())
    return divergence.clip(0)


def network_total_variation(
    network: Network,
    first: FloatArray,
    second: FloatArray,
    n: int,
    rng: np.random.Generator,
    *,
    given_cell: bool,
) -> FloatArray:
    """Estimate the total variation E_β[(1 − β′ / β)₊] from `n` draws, as a value for each cell."""
    parts = list(zip(_parts(network, first), _parts(network, second), strict=True))
    logs = [log_softmax(draw_log_gamma(alpha, n, rng), axis=-1) for alpha, _ in parts]
    log_ratio = np.zeros((n, len(first)))
    for (alpha, other), log in zip(parts, logs, strict=True):
        log_ratio += ((other - alpha) * log).reshape(n, -1).sum(axis=1, keepdims=True)
        log_ratio += log_beta(alpha) - log_beta(other)
    weights: FloatArray = np.ones(log_ratio.shape)
    if given_cell:
        shares, others = (table.sum(axis=(1, 2)) / table.sum() for table in (first, second))
        weights = np.exp(logs[0]).reshape(n, len(first), -1).sum(axis=2) / shares
        log_ratio += np.log(shares / others)
    return np.asarray((weights * -np.expm1(np.minimum(log_ratio, 0))).mean(axis=0))


def _parts(network: Network, concentration: FloatArray) -> list[FloatArray]:
    """Split a network into independent Dirichlets: one over (x, y), and those of z given them."""
    group = next(factor for factor in network if factor.child == GROUP)
    # P(z | y) P(x | y, z) restricts nothing, so there z may as well be given both x and y.
    free = any(factor.child == CELL and GROUP in factor.parents for factor in network)
    return [
        concentration.sum(axis=2).ravel(),
        concentration if free else group.marginal(concentration),
    ]
