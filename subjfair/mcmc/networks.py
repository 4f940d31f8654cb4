"""PyMC models of the beliefs whose posterior is also known exactly."""

import itertools
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from subjfair.base.types import FloatArray
from subjfair.mcmc.chains import Coords
from subjfair.measures.networks import Factor, Network
from subjfair.measures.tables import is_whole
from subjfair.tables.space import DIMS


def network_model(network: Network, prior: FloatArray, counts: FloatArray, coords: Coords) -> Any:
    """Return a model with one Dirichlet for each factor, and a multinomial over the counts."""
    with pm.Model(coords=coords) as model:
        product = pt.ones(counts.shape)
        for factor in network:
            product = product * _factor_table(factor, prior)
        observe_counts(pm.Deterministic("joint", product, dims=DIMS), counts)
    return model


def draws_model(joint: FloatArray, weights: FloatArray, coords: Coords) -> Any:
    """Return a model that picks one of finitely many draws."""
    with pm.Model(coords=coords) as model:
        joint_draw = pm.Categorical("world", p=weights)
        pm.Deterministic("joint", pt.as_tensor(joint)[joint_draw], dims=DIMS)
    return model


def observe_counts(joint: Any, counts: FloatArray) -> None:
    """Add the likelihood of ``counts[cell, outcome, group]`` to the model in context."""
    if not is_whole(counts):
        # Fractional weights have the multinomial's log likelihood, but cannot be drawn from it.
        seen = np.flatnonzero(counts)
        pm.Potential("counts", pt.dot(counts.ravel()[seen], pt.log(joint.ravel()[seen])))
        return
    model = pm.modelcontext(None)
    entries = itertools.product(*(model.coords[dim] for dim in DIMS))
    model.add_coord("entry", [" | ".join(map(str, entry)) for entry in entries])
    observed = counts.ravel().astype(np.int64)
    pm.Multinomial("counts", n=observed.sum(), p=joint.ravel(), observed=observed, dims="entry")


def _factor_table(factor: Factor, prior: FloatArray) -> Any:
    """Add one factor, such as ``p_cell_given_outcome``, and line it up with the joint table."""
    axes = [*factor.parents, factor.child]
    sizes = [prior.shape[axis] for axis in axes]
    alpha = np.moveaxis(factor.marginal(prior), axes, range(len(axes))).reshape(sizes)
    if prior.shape[factor.child] == 1:  # A variable with one value has nothing to sample.
        return 1.0
    name = f"p_{DIMS[factor.child]}"
    if factor.parents:
        name += "_given_" + "_and_".join(DIMS[parent] for parent in factor.parents)
    table = pm.Dirichlet(name, a=alpha, dims=[DIMS[axis] for axis in axes])
    return table.dimshuffle([axes.index(axis) if axis in axes else "x" for axis in range(3)])
