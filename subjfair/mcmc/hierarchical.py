"""The hierarchical Dirichlet network: whole, and with each group's own table integrated out."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from subjfair.base.types import FloatArray
from subjfair.mcmc.chains import Coords
from subjfair.mcmc.networks import observe_counts
from subjfair.measures import pooling
from subjfair.measures.tables import normalised
from subjfair.tables.space import DIMS


def collapsed_model(counts: FloatArray, coords: Coords) -> Any:
    """Return the model of the hyperparameters alone, given ``counts[cell, outcome, group]``."""
    totals = counts.sum(axis=0)
    entries = np.moveaxis(counts, 0, -1).ravel()
    seen = np.flatnonzero(entries)
    with pm.Model(coords=coords) as model:
        alpha, borrowed = _pseudo_counts(totals)
        alpha = alpha.ravel()[seen]
        # The Dirichlet-multinomial's log likelihood, to which empty entries add nothing.
        # Unlike pm.DirichletMultinomial this skips them, and takes fractional weights.
        by_entry = pt.gammaln(alpha + entries[seen]) - pt.gammaln(alpha)
        by_table = pt.gammaln(borrowed + totals) - pt.gammaln(borrowed)
        pm.Potential("counts", by_entry.sum() - by_table.sum())
    return model


def full_model(counts: FloatArray, coords: Coords) -> Any:
    """Return the model with every table in it, which has the same posterior and samples slowly."""
    totals = counts.sum(axis=0)
    with pm.Model(coords=coords) as model:
        alpha, _ = _pseudo_counts(totals)
        cells = pm.Dirichlet("p_cell_given_outcome_and_group", alpha, dims=(*DIMS[1:], "cell"))
        shares = pm.Dirichlet("p_outcome_and_group", np.full(totals.size, pooling.SHARE_PRIOR))
        joint = cells.transpose(2, 0, 1) * shares.reshape(totals.shape)
        observe_counts(pm.Deterministic("joint", joint, dims=DIMS), counts)
    return model


def _pseudo_counts(totals: FloatArray) -> tuple[Any, Any]:
    """Add the hyperparameters. Return ``α[outcome, group, cell]``, and its sum for each group."""
    model = pm.modelcontext(None)
    model.add_coord("towards", model.coords["outcome"][1:])
    shared = pm.Normal("shared", 0, pooling.SHARED_SCALE, dims=("outcome", "cell"))
    tilt = pm.Deterministic("tilt", _centred_tilts(totals), dims=("outcome", "group", "towards"))
    borrowed = pm.LogNormal("pooling", *pooling.POOLING_PRIOR, dims="group")
    return pooling.pooled_prior(shared, tilt, borrowed, xp=pt), borrowed


def _centred_tilts(totals: FloatArray) -> Any:
    """Tilt each group against the largest, then centre the tilts on the average case.

    The first step removes a ridge, and the second keeps the tilts from trading off with the shared
    profile. NUTS mixes slowly without either.
    """
    n_outcomes, n_groups = totals.shape
    others = np.delete(np.eye(n_groups), totals.sum(axis=0).argmax(), axis=1)
    centred = others - (normalised(totals, axis=1) @ others)[:, None]
    shape = n_outcomes, n_groups - 1, n_outcomes - 1
    against = pm.Normal("tilt_against_largest", 0, pooling.TILT_SCALE, shape=shape)
    return (centred[..., None] * against[:, None]).sum(axis=2)
