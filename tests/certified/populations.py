"""Small populations whose true rates are known, and a gap measured without the product."""

import numpy as np
from scipy.special import softmax

from tests.worlds import example


def population(cells=6, outcomes=2, groups=2, seed=0, shares=None):
    """Return a joint table in which both the outcome and the group depend on the cell."""
    rng = example(seed)  # The population stays under --reseed, and its samples change.
    level = np.linspace(-1, 1, cells)[:, None]
    outcome = softmax(level * np.linspace(-1.2, 1.2, outcomes), axis=1)
    lean = (level + rng.normal(size=(cells, 1)) / 2) * np.linspace(-0.6, 0.6, groups)
    group = softmax(lean + np.log(shares or 1), axis=1)
    return outcome[:, :, None] * group[:, None, :] / cells


def sample(joint, n, seed=0):
    return np.random.default_rng(seed).multinomial(n, joint.ravel()).reshape(joint.shape)


def true_gap(policy, joint, criterion="equalized_odds"):
    """Return the gap in each world of ``joint[..., cell, outcome, group]``."""
    if criterion == "accuracy_parity":
        right = np.einsum("xy,...xyz->...z", policy, joint) / joint.sum(axis=(-3, -2))
        return np.ptp(right, axis=-1)
    if criterion == "demographic_parity":
        joint = joint.sum(axis=-2, keepdims=True)
    elif criterion == "equal_opportunity":
        joint = joint[..., 1:2, :]
    elif criterion == "false_positive_rate":
        joint = joint[..., :1, :]
    rates = np.einsum("xa,...xyz->...ayz", policy, joint / joint.sum(axis=-3, keepdims=True))
    return np.ptp(rates, axis=-1).max(axis=(-2, -1))


def true_utility(policy, joint, utility=None):
    utility = np.eye(joint.shape[1]) if utility is None else utility
    return np.einsum("xa,xyz,ya->", policy, joint, utility)


def best_utility(worlds, mean, tolerance, utility=None):
    """Return the most that a rule can earn with every pairwise difference within tolerance."""
    import cvxpy as cp

    utility = np.eye(mean.shape[1]) if utility is None else utility
    policy = cp.Variable((len(mean), utility.shape[1]), nonneg=True)
    shares = np.moveaxis(worlds / worlds.sum(axis=1, keepdims=True), 1, -1)
    differences = (shares[:, :, :, None] - shares[:, :, None]).reshape(-1, len(mean))
    return cp.Problem(
        cp.Maximize(cp.sum(cp.multiply(mean.sum(axis=2) @ utility, policy))),
        [cp.sum(policy, axis=1) == 1, differences @ policy <= tolerance],
    ).solve(cp.CLARABEL)
