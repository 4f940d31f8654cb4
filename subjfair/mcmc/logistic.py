"""Bayesian logistic regressions of the outcome and of the group."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from subjfair.base.types import FloatArray
from subjfair.mcmc.chains import Coords
from subjfair.tables.space import DIMS


def logistic_model(design: FloatArray, counts: FloatArray, scale: float, coords: Coords) -> Any:
    """Return P(y | x) and P(z | x, y), given ``design[cell, term]`` and ``counts[cell, y, z]``."""
    with pm.Model(coords=coords) as model:
        outcome = _regression("outcome", design, counts.sum(axis=2), scale)
        pm.Deterministic("outcome_slopes", outcome, dims=("term", "outcome"))
        group = [
            _regression(f"group_given_{y}", design, counts[:, y], scale)
            for y in range(counts.shape[1])
        ]
        pm.Deterministic("group_slopes", pt.stack(group, axis=1), dims=("term", "outcome", "group"))
    return model


def with_joint(model: Any, design: FloatArray, sizes: FloatArray) -> Any:
    """Add the posterior of P(x) over the fitted rows, and the joint table."""
    with model:
        cell = pm.Dirichlet("p_cell", sizes, dims="cell")
        outcome, group = (
            pt.special.softmax(pt.tensordot(design, model[name], axes=1), axis=-1)
            for name in ("outcome_slopes", "group_slopes")
        )
        pm.Deterministic("joint", cell[:, None, None] * outcome[..., None] * group, dims=DIMS)
    return model


def _regression(name: str, design: FloatArray, counts: FloatArray, scale: float) -> Any:
    """Add a softmax regression whose commonest class is the baseline, and return its slopes."""
    seen = counts.any(axis=1)
    design = design[seen]
    counts = counts[seen]
    totals = counts.sum(axis=1)
    others = np.delete(np.eye(counts.shape[1]), counts.sum(axis=0).argmax(), axis=0)
    if len(others) == 0:  # A variable with one value has nothing to sample.
        return pt.zeros((design.shape[1], 1))

    # NUTS is far quicker along the design's principal axes, each in units of about its posterior
    # spread. The slopes' prior is still Normal(0, scale), which a rotation leaves alone.
    sizes, axes = np.linalg.eigh((design.T * totals) @ design)
    units = (sizes.clip(0) / 8 + scale**-2) ** -0.5
    axes, shape = axes * units, (len(axes), len(others))
    rotated = pm.Normal(f"{name}_rotated", 0, scale / units[:, None], shape=shape)
    design = design @ axes
    counts = counts @ others.T

    # The multinomial's log likelihood, written out so that it takes fractional weights.
    normaliser = pt.log1p(pt.exp(pt.dot(design, rotated)).sum(axis=1))
    pm.Potential(
        name + "_counts", (design.T @ counts * rotated).sum() - (totals * normaliser).sum()
    )
    return pt.dot(pt.dot(axes, rotated), others)
