"""Reading posterior draws, and making hypotheses of them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.checks import check_columns, check_numbers
from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray, IntArray


def variables_of(fit: Any) -> Mapping[Any, Any]:
    """Return a fit's posterior draws by variable, as they are."""
    if isinstance(fit, pd.DataFrame):
        fit = dict(fit.items())
    posterior = getattr(fit, "posterior", fit)
    variables = getattr(posterior, "data_vars", posterior)
    # An InferenceData with no posterior is a mapping too, but of groups.
    if not isinstance(variables, Mapping) or not variables or hasattr(variables, "groups"):
        raise InputError(
            "fit must hold posterior draws: what pymc.sample returned, or a dict of arrays."
        )
    return variables


def draws_of(fit: Any, names: Sequence[str] | None) -> dict[str, FloatArray]:
    """Return each named variable with its draws first, and warn if their chains are poor."""
    variables = variables_of(fit)
    names = [names] if isinstance(names, str) else list(names or variables)
    check_columns(names, variables)
    arrays = {
        name: np.atleast_1d(check_numbers(str(name), _draws_first(variables[name]), signed=True))
        for name in names
    }
    lengths = {name: len(array) for name, array in arrays.items()}
    if not lengths[names[0]] or len(set(lengths.values())) > 1:
        raise InputError(f"Each variable needs the same draws along its first axis: {lengths}.")
    if hasattr(fit, "posterior"):
        from subjfair.mcmc.hypotheses import check_fit

        check_fit(fit, names)
    return arrays


def hypotheses_from(
    fit: Any, most: int, names: Sequence[str] | None
) -> tuple[list[dict[str, Any]], IntArray]:
    """Return up to `most` distinct draws, each a dict by variable, and how often each came."""
    arrays = draws_of(fit, names)
    total = len(next(iter(arrays.values())))
    kept = np.linspace(0, total - 1, min(most, total)).round().astype(int)
    # A sampler that rejects a move repeats its draw. Repeats are one hypothesis, of more weight.
    rows = np.hstack([array[kept].reshape(len(kept), -1) for array in arrays.values()])
    _, first, repeats = np.unique(rows, axis=0, return_index=True, return_counts=True)
    order = first.argsort()
    hypotheses = [
        {name: array[i] if array.ndim > 1 else array[i].item() for name, array in arrays.items()}
        for i in kept[first[order]]
    ]
    return hypotheses, repeats[order]


def _draws_first(variable: Any) -> Any:
    """Put the chains of a labelled array end to end. Plain arrays are that way already."""
    sampled = [dim for dim in ("chain", "draw", "sample") if dim in getattr(variable, "dims", ())]
    if not sampled:
        return variable
    values = variable.transpose(*sampled, ...).to_numpy()
    return values.reshape(-1, *values.shape[len(sampled) :])
