"""The prior that a hierarchical network gives each group's distribution over cells."""

from types import ModuleType
from typing import Any

import numpy as np

SHARE_PRIOR = 1.0  # One pseudo-count for each outcome and group.
SHARED_SCALE = 1.5  # Cells commonly differ in size by a factor of 20, either way.
TILT_SCALE = 3.0  # Wide enough to move nearly all of a group to either end of the risks.
POOLING_PRIOR = (3.5, 1.5)  # Log-normal: from 2 to 600 borrowed cases.


def pooled_prior(shared: Any, tilt: Any, pooling: Any, xp: ModuleType = np) -> Any:
    """Return the pseudo-counts ``α[..., outcome, group, cell]``, in NumPy or in PyTensor (`xp`).

    α = κ_z softmax_x(s(y, x) + Σ_v t(y, z, v) risk(v, x)), where risk(·, x) = softmax_y s(·, x)
    and v runs over the outcomes after the first. The arguments are ``s[..., outcome, cell]``,
    ``t[..., outcome, group, v]`` and ``κ[..., group]``.
    """
    odds = xp.exp(shared)
    risk = odds[..., 1:, :] / odds.sum(axis=-2, keepdims=True)
    lean = (tilt[..., None] * risk[..., None, None, :, :]).sum(axis=-2)
    sizes = odds[..., None, :] * xp.exp(lean)
    return sizes * (pooling[..., None, :, None] / sizes.sum(axis=-1, keepdims=True))
