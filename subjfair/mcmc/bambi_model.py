"""A Bambi model's predictions by its own `predict`, for terms that cannot be held as data."""

import re
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from formulae import model_description

from subjfair.base.checks import listing
from subjfair.base.errors import Argument, InputError
from subjfair.base.types import FloatArray
from subjfair.mcmc.chains import Chains
from subjfair.mcmc.containers import container

_ROWS = "__obs__"
# What xarray and pandas say of Bambi's own code, which neither subjfair nor its user can change.
_FOR_BAMBI = r"DataTree\.ds is deprecated|Constructing a Categorical with a dtype and values"
_BINARY = re.compile(r"\b(binary|B)\(")


def formula_columns(model: Any) -> list[str]:
    """Return the columns that a model's formulas read, for any parameter."""
    return columns_in([term for each in _formulas(model) for term in each.terms], model.data)


def fitted_rows(model: Any) -> pd.DataFrame:
    """Return the rows that were fitted, which under ``dropna=True`` are not all of the model's."""
    if not model.dropna:
        return model.data
    response = model_description(model.formula.main).response
    read = [*formula_columns(model), *columns_in([response], model.data)]
    return model.data.dropna(subset=read)


def _formulas(model: Any) -> list[Any]:
    return [*map(model_description, model.formula.get_all_formulas())]


class BambiPredictions:
    """The draws of a fitted model's parameters, for any rows."""

    def __init__(self, model: Any, chains: Chains, sample_new_groups: bool) -> None:
        self._model = model
        self._parameters = model.parameters if hasattr(model, "parameters") else model.components
        self._sample_new_groups = sample_new_groups
        self._rows = fitted_rows(model)
        formulas = _formulas(model)
        terms = [term for each in formulas for term in each.terms]
        offsets = [term for term in terms if term.name.startswith("offset(")]
        if len(offsets) > (model.family.name not in ("cumulative", "sratio")):
            raise InputError(
                "Only Bambi can predict with some term of this model, and its predictions are "
                "wrong under several offsets, or an ordinal model's. Make that term a column."
            )
        kept = [name for name in chains.posterior if _ROWS not in chains.dims[name]]
        #: The draws that predictions need. Those for each fitted row are left out.
        self.draws = Chains(
            posterior={name: chains.posterior[name] for name in kept},
            dims={name: chains.dims[name] for name in kept},
            coords={dim: chains.coords[dim] for name in kept for dim in chains.dims[name]},
        )
        #: The parameters that depend on the row.
        self.with_formulas = [n for n, own in self._parameters.items() if hasattr(own, "design")]
        factors = [term.factor for each in formulas for term in each.group_terms]
        self._factors = columns_in(factors, model.data)
        # binary() looks for its level among the rows that it is given, so every level goes along.
        coded = columns_in([term for term in terms if _BINARY.search(term.name)], model.data)
        columns = formula_columns(model)
        self._companions = self._rows.drop_duplicates(coded)[columns] if coded else None

    def predict(self, parameter: str, rows: pd.DataFrame) -> FloatArray:
        """Return a parameter's ``[draw, row]``, or ``[draw, row, category]``, after its link."""
        is_new = {name: ~rows[name].isin(self._rows[name]) for name in self._factors}
        with_new = [name for name, new in is_new.items() if new.any()]
        if not with_new:
            return self._predict(parameter, rows, has_new_groups=False)
        if not self._sample_new_groups:
            raise InputError(
                f"These rows have new groups of {listing(with_new)}, for which the model has no "
                "effect. To draw one from the known groups', give from_regression ",
                Argument("sample_new_groups", "{}=True"),
                ".",
            )
        # Bambi's draws for one factor's new level depend on which other factors have any.
        parts = [*rows.groupby([*is_new.values()]).indices.values()]
        found = [self._predict(parameter, rows.iloc[part], has_new_groups=True) for part in parts]
        return np.concatenate(found, axis=1)[:, np.concatenate(parts).argsort()]

    def _predict(self, parameter: str, rows: pd.DataFrame, has_new_groups: bool) -> FloatArray:
        model = self._model
        fit = container(
            {"posterior": self.draws.posterior}, coords=self.draws.coords, dims=self.draws.dims
        )
        asked = pd.concat([rows, self._companions], ignore_index=True)
        own = self._parameters[parameter]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", _FOR_BAMBI)
            if has_new_groups:  # Model.predict takes this keyword only with a warning, since 0.21.
                options = {"hsgp_dict": {}, "sample_new_groups": True, "random_seed": 0}
                predicted = own.predict(fit, asked, **options)
            else:
                model.predict(fit, data=asked)
                predicted = fit.posterior[own.alias or parameter]
        draws = predicted.transpose("chain", "draw", _ROWS, ...).to_numpy()[:, :, : len(rows)]
        return np.asarray(draws.reshape(-1, *draws.shape[2:]))


def columns_in(terms: Iterable[Any], data: pd.DataFrame) -> list[str]:
    """Return the columns of `data` that some terms of a formula read."""
    read = {name for term in terms for name in term.var_names}
    return [name for name in data if name in read]
