"""Predictions for new rows from a ``pm.Model`` whose features are ``pm.Data``."""

from collections.abc import Mapping
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph import ancestors, graph_replace, rewrite_graph, vectorize_graph

from subjfair.base.checks import listing
from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray
from subjfair.mcmc.chains import Chains
from subjfair.mcmc.likelihoods import (
    ONE_OUTCOME,
    distribution_of,
    is_discrete,
    is_labelled,
    log_density,
    parameters_of,
    read_by,
)
from subjfair.mcmc.sampling import without_noise
from subjfair.measures.calculation import Calculation
from subjfair.measures.likelihood import entries


class DataModel:
    """The graph from a model's parameters and data to its outcome's distribution.

    The graph is copied, so the model and its data stay as they are.
    """

    def __init__(self, model: Any, outcome: Any) -> None:
        variable = _outcome_variable(model, outcome)
        base = variable.name.removesuffix("_observed")
        if f"{base}_unobserved" in model.named_vars:
            raise InputError(
                f"The model imputes missing values of {base!r}. If those people are like the rest, "
                "and not ones whom an earlier rule refused, fit it to only the others."
            )
        self.observed = np.asarray(model.rvs_to_values[variable].eval(mode="FAST_COMPILE"))
        if self.observed.ndim != 1 or distribution_of(variable).ndim_supp:
            raise InputError(ONE_OUTCOME)
        self.name = variable.name
        self.is_labelled = is_labelled(variable)
        self.is_discrete = is_discrete(variable)
        target = _probabilities_of(variable) if self.is_labelled else variable
        others = [each for each in model.basic_RVs if each is not variable]
        behind = set(ancestors([target], blockers=others)) - {variable}
        if read := [each.name for each in model.observed_RVs if each in behind]:
            raise InputError(f"The outcome depends on {listing(read)}, which must be pm.Data.")
        free = [each for each in model.free_RVs if each in behind]
        data = [each for each in model.data_vars if each in behind]
        stand_ins = {each: _plain(each) for each in (*free, *data)}
        self._free = [stand_ins[each] for each in free]
        self._data = {stand_ins[each]: each.eval(mode="FAST_COMPILE") for each in data}
        self._target = _in_terms_of(target, stand_ins)
        self._outputs = [self._target]
        if not self.is_labelled:
            self._outputs = parameters_of(self._target, {*stand_ins.values()})
        # Data that give only a shape, as the outcome's own often do, are no features.
        used = read_by(self._outputs)
        #: The data that have an entry for each case.
        self.features = {
            each.name: values
            for each, values in self._data.items()
            if each in used and values.shape[:1] == self.observed.shape
        }
        if not self.features:
            raise InputError(
                f"The outcome {variable.name!r} depends on no pm.Data with a row for each case, "
                "so the model cannot be asked about anyone else. Wrap each feature in pm.Data."
            )

    def needed(self, chains: Chains) -> Chains:
        """Return the draws of the variables that the outcome depends on."""
        names = [each.name for each in self._free]
        if lacking := [name for name in names if name not in chains.posterior]:
            raise InputError(f"The fit has no draws of {listing(lacking)}. Is it this model's?")
        return Chains({name: chains.posterior[name] for name in names})

    def log_density(self, chains: Chains) -> Calculation:
        """Return a numeric outcome's log density, in the parameters that `predict` gives."""
        first = [draws[0] for draws in self._draws(chains)]
        known = dict(zip(self._free, first, strict=True)) | self._data
        shapes = {
            each: draws.shape[1:]
            for each, draws in zip(self._outputs, self._run(chains.thinned(1, 1), {}), strict=True)
        }
        by_row = [*compress(self._outputs, self._by_row)]
        for each in by_row:
            if shapes[each][:1] != self.observed.shape:
                raise InputError(
                    "Each parameter of the likelihood must come from a case's features in pm.Data, "
                    "or be the same for all cases. Wrap any array with a row for each in pm.Data."
                )
        return log_density(self._target, shapes, by_row, len(self.observed), known)

    def predict(self, chains: Chains, features: Mapping[str, Any]) -> Any:
        """Return a numeric outcome's parameters, or else probabilities.

        Those are ``[draw, row]`` of a Bernoulli's 1, or ``[draw, row, category]``.
        """
        found = self._run(chains, features)
        if self.is_labelled:
            return found[0]
        return [own for pair in zip(found, self._by_row, strict=True) for own in entries(*pair)]

    def _draws(self, chains: Chains) -> list[Any]:
        chains = self.needed(chains)
        return [chains.pooled(each.name).astype(each.dtype, copy=False) for each in self._free]

    def _run(self, chains: Chains, features: Mapping[str, Any]) -> list[FloatArray]:
        data = [
            _like(own, features[each.name], each.name) if each.name in features else own
            for each, own in self._data.items()
        ]
        found = self._function(*self._draws(chains), *data)
        # What depends on the data alone, such as a number of trials, has no axis of draws.
        return [
            np.asarray(values, float) if values.ndim > output.ndim else 1.0 * values[None]
            for values, output in zip(found, self._outputs, strict=True)
        ]

    @cached_property
    def _by_row(self) -> list[bool]:
        features = {each for each in self._data if each.name in self.features}
        return [not features.isdisjoint(ancestors([each])) for each in self._outputs]

    @cached_property
    def _function(self) -> Any:
        draws = {v: pt.tensor(dtype=v.dtype, shape=(None, *v.type.shape)) for v in self._free}
        with without_noise():
            outputs = vectorize_graph(self._outputs, replace=draws)
            inputs = [*draws.values(), *self._data]
            return pytensor.function(inputs, outputs, on_unused_input="ignore")


def _plain(variable: Any) -> Any:
    return pt.tensor(variable.name, dtype=variable.dtype, shape=variable.type.shape)


def _in_terms_of(target: Any, stand_ins: Mapping[Any, Any]) -> Any:
    """Return a copy of a graph that starts from plain tensors, and has no named dimensions."""
    named = {each: _with_dims_of(each, own) for each, own in stand_ins.items()}
    with without_noise():
        copy = graph_replace(target.values if _has_dims(target) else target, named, strict=False)
        if any(map(_has_dims, stand_ins)):
            copy = rewrite_graph(copy, include=["lower_xtensor"])
    return copy


def _has_dims(variable: Any) -> bool:
    """Whether a variable comes from ``pymc.dims``, whose axes go by name and not by position."""
    return hasattr(variable.type, "dims")


def _with_dims_of(variable: Any, tensor: Any) -> Any:
    if not _has_dims(variable):
        return tensor
    from pytensor.xtensor import as_xtensor

    return as_xtensor(tensor, dims=variable.type.dims)


def _probabilities_of(variable: Any) -> Any:
    """Return a Bernoulli's or a Categorical's probabilities, with the cases first."""
    if not _has_dims(variable):
        return variable.owner.op.dist_params(variable.owner)[0]
    probabilities = variable.owner.inputs[-1]
    return probabilities.transpose(*variable.type.dims, ..., missing_dims="ignore").values


def _like(fitted: Any, values: Any, name: str) -> Any:
    """Give values the type of the fitted ones, unless that would change their meaning."""
    values = np.asarray(values, float)
    if fitted.dtype.kind != "f":  # They may be positions, where −1 would be the last.
        with np.errstate(invalid="ignore"):
            wrong = (values.astype(fitted.dtype) != values) | ((values < 0) & (fitted.min() >= 0))
        if wrong.any():
            raise InputError(
                f"The pm.Data {name!r} holds whole numbers from {fitted.min()}, so it cannot take "
                f"{listing(np.unique(values[wrong]))}. If it is an amount, give it floats."
            )
    return values.astype(fitted.dtype)


def _outcome_variable(model: Any, outcome: Any) -> Any:
    observed = model.observed_RVs
    named = [each for each in observed if each.name == outcome]
    for found in (named, observed, [*filter(is_labelled, observed)]):
        if len(found) == 1:
            return found[0]
    has = listing(each.name for each in observed) or "none"
    raise InputError(
        f"The model needs one observed variable, or one that is named {outcome!r}. Its observed "
        f"variables are {has}."
    )
