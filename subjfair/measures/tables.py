"""Operations on joint tables, shaped ``joint[..., cell, outcome, group]``."""

import numpy as np

from subjfair.base.types import FloatArray


def normalised(table: FloatArray, axis: int | tuple[int, ...], empty: float = 0.0) -> FloatArray:
    """Scale a table to sum to one over `axis`, giving `empty` where there is nothing to scale."""
    total = table.sum(axis=axis, keepdims=True)
    return np.divide(table, total, out=np.full(table.shape, empty), where=total > 0)


def apply_policy(policy: FloatArray, joint: FloatArray) -> FloatArray:
    """Return ``decisions[..., action, outcome, group]``, P(a, y, z) = Σ_x π(a | x) P(x, y, z)."""
    *batch, n_cells, n_outcomes, n_groups = joint.shape
    decisions = policy.T @ joint.reshape(*batch, n_cells, n_outcomes * n_groups)
    return decisions.reshape(*batch, policy.shape[1], n_outcomes, n_groups)


def expected_utility(decisions: FloatArray, utility: FloatArray) -> FloatArray:
    """Return Σ P(a, y, z) U(y, a), for ``utility[outcome, action]``."""
    return np.asarray(np.einsum("...ayz,ya->...", decisions, utility))


def action_gains(joint: FloatArray, utility: FloatArray) -> FloatArray:
    """Return ``gains[..., cell, action]``, P(x) E[U | x, a], so that utility is Σ π · gains."""
    return by_action(without_groups(joint), utility)


def by_action(weights: FloatArray, utility: FloatArray) -> FloatArray:
    """Sum ``utility[(cell,) outcome, action]`` over outcomes by ``weights[..., cell, outcome]``."""
    if utility.ndim == 2:
        return weights @ utility
    return np.asarray(np.einsum("...xy,xya->...xa", weights, utility))


def without_groups(joint: FloatArray) -> FloatArray:
    """Return P(x, y). NumPy's sum is several times slower over so short an axis."""
    return np.asarray(np.einsum("...z->...", joint))


def accuracy_in_and_out_of_sample(counts: FloatArray) -> tuple[float, float]:
    """Score the majority vote in ``counts[cell, outcome]`` with each case in, and then left out."""
    most = counts.max(axis=1, keepdims=True)
    total = counts.sum()
    # Without one of its cases, a leading outcome ties with those one behind, and loses to equals.
    sole = (counts == most).sum(axis=1) == 1
    still_right = most[:, 0] * sole / (1 + (counts == most - 1).sum(axis=1))
    return float(most.sum() / total), float(still_right.sum() / total)


def draw_dirichlet(concentration: FloatArray, n: int, rng: np.random.Generator) -> FloatArray:
    """Draw `n` times from the Dirichlets that lie along the last axis."""
    logs = draw_log_gamma(concentration, n, rng)
    logs -= logs.max(axis=-1, keepdims=True)
    draws = np.exp(logs, out=logs)
    draws /= draws.sum(axis=-1, keepdims=True)
    return draws


def draw_log_gamma(concentration: FloatArray, n: int, rng: np.random.Generator) -> FloatArray:
    """Draw the logarithms of `n` arrays of Gamma variates.

    Gamma variates of small shape underflow to zero, so they are made as logarithms, from
    Gamma(α) = Gamma(α + 1) · U^(1/α).
    """
    shape = (n, *concentration.shape)
    logs = np.log(rng.standard_gamma(concentration + 1, shape))
    with np.errstate(divide="ignore"):  # A concentration of zero gives a probability of zero.
        logs -= rng.standard_exponential(shape) / concentration
    return logs


def is_whole(counts: FloatArray) -> bool:
    """Say whether counts are whole numbers, which weights need not leave them."""
    return np.array_equal(counts, counts.round())
