"""Predictions for new rows from a ``pm.Model`` whose features are ``pm.Data``."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import ancestors, graph_replace, rewrite_graph, vectorize_graph

from subjfair.base.checks import listing
from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray
from subjfair.mcmc.chains import Chains
from subjfair.mcmc.sampling import without_noise


class DataModel:
    """The graph from a model's parameters and data to its outcome's probabilities.

    The graph is copied, so the model and its data stay as they are.
    """

    def __init__(self, model: Any, outcome: Any) -> None:
        variable = _outcome_variable(model, outcome)
        self.observed = np.asarray(model.rvs_to_values[variable].eval(mode="FAST_COMPILE"))
        self._probabilities = _probabilities_of(variable)
        behind = set(ancestors([self._probabilities], blockers=model.basic_RVs))
        if read := [each.name for each in model.observed_RVs if each in behind]:
            raise InputError(f"The chances depend on {listing(read)}, which must be pm.Data.")
        self._parameters = [each for each in model.free_RVs if each in behind]
        self._data = {
            each: each.eval(mode="FAST_COMPILE") for each in model.data_vars if each in behind
        }
        #: The data that have an entry for each case.
        self.features = {
            each.name: values
            for each, values in self._data.items()
            if self.observed.ndim == 1 and values.shape[:1] == self.observed.shape
        }
        if not self.features:
            raise InputError(
                f"The chances of {variable.name!r} depend on no pm.Data with a row for each case, "
                "so the model cannot be asked about anyone else. Wrap each feature in pm.Data."
            )

    def predict(self, chains: Chains, features: Mapping[str, Any]) -> FloatArray:
        """Return ``probabilities[draw, row]`` of a Bernoulli's 1, or ``[draw, row, category]``."""
        if lacking := [each.name for each in self._parameters if each.name not in chains.posterior]:
            raise InputError(f"The fit has no draws of {listing(lacking)}. Is it this model's?")
        draws = [
            chains.pooled(each.name).astype(each.dtype, copy=False) for each in self._parameters
        ]
        data = [_like(own, features.get(d.name, own), d.name) for d, own in self._data.items()]
        return np.asarray(self._function(*draws, *data))

    @cached_property
    def _function(self) -> Any:
        inputs = [*self._parameters, *self._data]
        plain = [pt.tensor(dtype=each.dtype, shape=each.type.shape) for each in inputs]
        stand_ins = {
            each: _with_dims_of(each, own) for each, own in zip(inputs, plain, strict=True)
        }
        parameters = plain[: len(self._parameters)]
        data = plain[len(self._parameters) :]
        draws = {v: pt.tensor(dtype=v.dtype, shape=(None, *v.type.shape)) for v in parameters}
        with without_noise():
            probabilities = graph_replace(self._probabilities, stand_ins, strict=False)
            if any(map(_has_dims, inputs)):
                probabilities = rewrite_graph(probabilities, include=["lower_xtensor"])
            probabilities = vectorize_graph(probabilities, replace=draws)
            return pytensor.function(
                [*draws.values(), *data], probabilities, on_unused_input="ignore"
            )


def _has_dims(variable: Any) -> bool:
    """Whether a variable comes from ``pymc.dims``, whose axes go by name and not by position."""
    return hasattr(variable.type, "dims")


def _with_dims_of(variable: Any, tensor: Any) -> Any:
    if not _has_dims(variable):
        return tensor
    from pytensor.xtensor import as_xtensor

    return as_xtensor(tensor, dims=variable.type.dims)


def _distribution(variable: Any) -> Any:
    return getattr(variable.owner.op, "core_op", variable.owner.op)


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
    kinds = pm.Bernoulli, pm.Categorical
    found = [each for each in model.observed_RVs if isinstance(_distribution(each), kinds)]
    if len(found := [each for each in found if each.name == outcome] or found) != 1:
        has = listing(each.name for each in model.observed_RVs) or "none"
        raise InputError(
            f"The model needs one observed pm.Bernoulli or pm.Categorical, or one that is named "
            f"{outcome!r}. Its observed variables are {has}. For another likelihood, give a "
            "function from a frame to draws of the probabilities."
        )
    return found[0]
