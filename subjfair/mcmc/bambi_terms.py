"""The linear predictors of a fitted Bambi model, as data that needs no Bambi to evaluate."""

import itertools
import math
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray
from subjfair.mcmc.bambi_check import agrees_with_bambi, response_dims
from subjfair.mcmc.bambi_components import FormulaComponent, NotData, Summand
from subjfair.mcmc.chains import Chains
from subjfair.tables.designs.factors import DesignFactor
from subjfair.tables.designs.predictor import LinearPredictor
from subjfair.tables.designs.terms import Basis, DesignTerm


class NeedsCode(Exception):
    """A term cannot be held as data, so only Bambi can predict with it."""


def linear_predictors(
    model: Any, chains: Chains, sample_new_groups: bool
) -> dict[str, LinearPredictor]:
    """Return the predictor of each parameter of the likelihood that has a formula."""
    parameters = model.parameters if hasattr(model, "parameters") else model.components
    predictors = {}
    for name, parameter in parameters.items():
        if not hasattr(parameter, "design"):
            continue
        predictor = _predictor(parameter, chains, sample_new_groups)
        try:
            agrees = agrees_with_bambi(predictor, parameter, chains)
        except Exception as error:  # Whatever another release of Bambi may raise.
            raise NeedsCode(f"the terms of {name!r} cannot be checked: {error}") from error
        if not agrees:
            raise NeedsCode(f"the terms of {name!r}, as data, do not give Bambi's own predictions")
        predictors[name] = predictor
    return predictors


def _predictor(parameter: Any, chains: Chains, sample_new_groups: bool) -> LinearPredictor:
    """Translate each term, and add up those that read the same things."""
    response = response_dims(parameter, chains)
    response_shape = tuple(len(chains.coords[dim]) for dim in response)
    sums: dict[tuple[tuple[DesignFactor, ...], tuple[Basis, ...]], FloatArray] = {}
    for term in parameter.terms.values():
        summands, group = _read(term, parameter.design.data, sample_new_groups)
        widths = [each[0].change.shape[1] for each in summands]
        n_groups = len(term.groups) if group else 1
        shape = (chains.size, n_groups, *widths, *response_shape)
        is_offset = term.term.kind == "offset" and not group
        draws = np.ones(shape) if is_offset else _draws(term, chains, response, shape)
        if group and sample_new_groups:
            draws = _with_new_group(draws, term)
        for part in _expanded(summands, group, draws):
            key = part.factors, part.bases
            sums[key] = sums.get(key, 0.0) + part.coefficients
    if not sums:  # An ordinal model may have nothing but its thresholds.
        sums[(), ()] = np.zeros((chains.size, 1, 1))
    return LinearPredictor(tuple(DesignTerm(*key, draws) for key, draws in sums.items()))


def _read(
    term: Any, fitted: pd.DataFrame, sample_new_groups: bool
) -> tuple[list[list[Summand]], DesignFactor | None]:
    """Return the summands of each of a term's components, and any factor that groups it."""
    effect = getattr(term.term, "expr", term.term)
    try:
        components = getattr(effect, "components", [])  # An intercept has none.
        summands = [FormulaComponent(each, fitted).summands() for each in components]
        if effect is term.term:
            return summands, None
        codings = [FormulaComponent(each, fitted).coding() for each in term.term.factor.components]
    except (NotData, InputError) as error:
        raise NeedsCode(f"the term {term.name!r} cannot be held as data: {error}") from None
    return summands, DesignFactor(tuple(codings), "open" if sample_new_groups else "group")


def _draws(term: Any, chains: Chains, response: list[str], shape: tuple[int, ...]) -> FloatArray:
    """Return a term's draws with this `shape`: draws, groups, each component, and the response."""
    name = term.alias or term.name
    if name not in chains.posterior:
        raise InputError(f"The fit has no draws of the model's term {name!r}. Is it another's fit?")
    draws = chains.pooled(name)
    if draws.size != math.prod(shape):
        raise InputError(f"The draws of {name!r} do not match its levels. Is it another's fit?")
    if not np.isfinite(draws).all():
        raise InputError(f"The draws of {name!r} have missing or infinite values.")
    ranks = [(dim in response) - dim.endswith("__factor_dim") for dim in chains.dims[name]]
    axes = 1 + np.argsort(ranks, kind="stable")
    return draws.transpose(0, *axes).reshape(shape).astype(float)


def _with_new_group(draws: FloatArray, term: Any) -> FloatArray:
    """Add a last group, which in each draw has the effect of one of the fitted groups."""
    # Seeded by the factor, so that all its terms pick alike, and other factors independently.
    rng = np.random.default_rng(zlib.crc32(term.term.factor.name.encode()))
    picked = rng.choice(np.unique(term.group_index), size=len(draws))
    effects = draws[np.arange(len(draws)), picked]
    return np.concatenate([draws, effects[:, None]], axis=1)


def _expanded(
    summands: list[list[Summand]], group: DesignFactor | None, draws: FloatArray
) -> Iterator[DesignTerm]:
    """Multiply out a product of sums, folding contrasts and changes of basis into the draws."""
    for chosen in itertools.product(*summands):
        coefficients = draws
        for axis, summand in enumerate(chosen, start=2):
            changed = np.tensordot(summand.change, coefficients, axes=(1, axis))
            coefficients = np.moveaxis(changed, 0, axis)
        reads = [group, *(summand.reads for summand in chosen)]
        # Factors come first, and all in a fixed order, so that a:b and b:a are added up.
        order = sorted(range(len(reads)), key=lambda i: (type(reads[i]) is Basis, repr(reads[i])))
        factors = tuple(each for i in order if isinstance(each := reads[i], DesignFactor))
        bases = tuple(each for i in order if isinstance(each := reads[i], Basis))
        coefficients = np.moveaxis(coefficients, [1 + i for i in order], range(1, 1 + len(order)))
        n_cells = math.prod(factor.size for factor in factors)
        shape = (len(draws), n_cells, -1, *draws.shape[1 + len(reads) :])
        yield DesignTerm(factors, bases, coefficients.reshape(shape))
