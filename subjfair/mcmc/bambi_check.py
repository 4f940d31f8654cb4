"""Bambi's own linear predictor, against which its translation into data is checked."""

import copy
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from subjfair.base.types import FloatArray
from subjfair.mcmc.chains import Chains
from subjfair.tables.designs.predictor import LinearPredictor

_ROWS = "__obs__"
_DRAWS = 5
_SPREAD = 100  # rows that are checked, and as many again for the levels of each column
_AGREEMENT = 1e-7


def response_dims(parameter: Any, chains: Chains) -> list[str]:
    """Return the dimension of the response that a parameter's coefficients have, if any."""
    model = parameter.spec
    response = getattr(model, "response_term", None) or model.response_component.term
    names = [term.alias or term.name for term in parameter.terms.values()]
    used = {dim for name in names for dim in chains.dims.get(name, ())}
    return [dim for dim in response.coords if dim in used]


def agrees_with_bambi(predictor: LinearPredictor, parameter: Any, chains: Chains) -> bool:
    """Compare a few draws on varied rows of the fitted data."""
    rows = _varied(parameter.design.data, predictor.columns)
    draws = np.unique(np.linspace(0, chains.size - 1, _DRAWS).astype(int))
    few = tuple(replace(term, coefficients=term.coefficients[draws]) for term in predictor.terms)
    ours = LinearPredictor(few)(rows)
    theirs = _own_predictor(parameter, chains, draws, rows)
    tolerance = _AGREEMENT * max(1.0, np.abs(theirs).max())
    return ours.shape == theirs.shape and bool((np.abs(ours - theirs) <= tolerance).all())


def _varied(fitted: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Return rows from all over the table, with each column's ends and many of its values."""
    chosen = [np.linspace(0, len(fitted) - 1, _SPREAD).astype(int)]
    for name in columns:
        codes = pd.factorize(fitted[name], sort=True)[0]
        firsts = np.unique(codes, return_index=True)[1]
        chosen.append(firsts[np.linspace(0, len(firsts) - 1, _SPREAD).astype(int)])
    return fitted.iloc[np.unique(np.concatenate(chosen))]


def _own_predictor(parameter: Any, chains: Chains, draws: Any, rows: pd.DataFrame) -> FloatArray:
    """Return ``eta[draw, row, ...]`` by the two halves of Bambi's `predict`, before its link."""
    response = response_dims(parameter, chains)
    offsets = parameter.offset_terms
    parameter = _without_offsets(parameter)
    variables = {}
    for term in parameter.terms.values():
        name = term.alias or term.name
        variables[name] = ("chain", "draw", *chains.dims[name]), chains.pooled(name)[None, draws]
    coords = {dim: list(chains.coords[dim]) for name in variables for dim in chains.dims[name]}
    posterior = xr.Dataset(variables, {"chain": [0], "draw": draws, **coords})
    options = {
        "posterior": posterior,
        "data": rows,
        "in_sample": False,
        "to_stack_dims": ("chain", "draw", *response),
        "design_matrix_dims": (_ROWS, "__variables__"),
    }
    eta = xr.DataArray(np.zeros((1, len(draws), len(rows))), dims=("chain", "draw", _ROWS))
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # They are of Bambi's code, on rows that it has fitted.
        if parameter.common_terms or parameter.intercept_term:
            eta = eta + parameter.predict_common(**options, hsgp_dict={})
        if parameter.group_specific_terms:
            eta = eta + parameter.predict_group_specific(
                **options, sample_new_groups=False, random_seed=0
            )
        for term in offsets.values():
            eta = eta + xr.DataArray(np.ravel(term.term.eval_new_data(rows)), dims=_ROWS)
    return np.asarray(eta.transpose("chain", "draw", _ROWS, *response))[0]


def _without_offsets(parameter: Any) -> Any:
    """Return a copy, since Bambi's `predict` loses its place among the columns after an offset."""
    bare = copy.copy(parameter)
    offsets = parameter.offset_terms
    if offsets:
        bare.terms = {name: term for name, term in bare.terms.items() if name not in offsets}
        bare.design = copy.copy(bare.design)
        common = bare.design.common = copy.copy(bare.design.common)
        common.terms = {name: term for name, term in common.terms.items() if name not in offsets}
    return bare
