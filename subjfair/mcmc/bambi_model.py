"""Predictions for new rows from a Bambi model, by its own `predict`."""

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


class BambiModel:
    """A fitted model of the Bernoulli or the categorical family."""

    def __init__(self, model: Any, chains: Chains, sample_new_groups: bool) -> None:
        if model.family.name not in ("bernoulli", "categorical"):
            raise InputError(
                f"The Bambi model's family must be 'bernoulli' or 'categorical', not "
                f"{model.family.name!r}."
            )
        self._model = model
        self._sample_new_groups = sample_new_groups
        term = getattr(model, "response_term", None) or model.response_component.term
        observed = np.asarray(term.data).reshape(len(term.data), -1)
        self.observed = observed.argmax(axis=1) if observed.shape[1] > 1 else observed[:, 0]
        formula = model_description(model.formula.main)
        #: The columns that the formula reads.
        self.columns = _columns_in(formula.terms, model.data)
        #: The rows that were fitted, which under ``dropna=True`` are not all of the model's.
        self.rows = model.data
        if model.dropna:
            self.rows = model.data.dropna(subset=_columns_in([formula], model.data))
        kept = [name for name in chains.posterior if _ROWS not in chains.dims[name]]
        self._posterior = {"posterior": {name: chains.posterior[name] for name in kept}}
        self._labels = {
            "coords": {dim: chains.coords[dim] for name in kept for dim in chains.dims[name]},
            "dims": {name: chains.dims[name] for name in kept},
        }
        self._factors = _columns_in([each.factor for each in formula.group_terms], model.data)
        # binary() looks for its level among the rows that it is given, so every level goes along.
        binary = [each for each in formula.terms if _BINARY.search(each.name)]
        coded = _columns_in(binary, model.data)
        self._companions = self.rows.drop_duplicates(coded)[self.columns] if coded else None

    def predict(self, rows: pd.DataFrame) -> FloatArray:
        """Return ``probabilities[draw, row]`` of a Bernoulli's 1, or ``[draw, row, category]``."""
        is_new = {name: ~rows[name].isin(self.rows[name]) for name in self._factors}
        with_new = [name for name, new in is_new.items() if new.any()]
        if not with_new:
            return self._predict(rows, has_new_groups=False)
        if not self._sample_new_groups:
            raise InputError(
                f"These rows have new groups of {listing(with_new)}, for which the model has no "
                "effect. To draw one from the known groups', give from_regression ",
                Argument("sample_new_groups", "{}=True"),
                ".",
            )
        # Bambi's draws for one factor's new level depend on which other factors have any.
        parts = [*rows.groupby([*is_new.values()]).indices.values()]
        found = [self._predict(rows.iloc[part], has_new_groups=True) for part in parts]
        return np.concatenate(found, axis=1)[:, np.concatenate(parts).argsort()]

    def _predict(self, rows: pd.DataFrame, has_new_groups: bool) -> FloatArray:
        model = self._model
        fit = container(self._posterior, **self._labels)
        asked = pd.concat([rows, self._companions], ignore_index=True)
        parent = model.family.likelihood.parent
        parameters = model.parameters if hasattr(model, "parameters") else model.components
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", _FOR_BAMBI)
            if has_new_groups:  # Model.predict takes this keyword only with a warning, since 0.21.
                options = {"hsgp_dict": {}, "sample_new_groups": True, "random_seed": 0}
                predicted = parameters[parent].predict(fit, asked, **options)
            else:
                model.predict(fit, data=asked)
                predicted = fit.posterior[parameters[parent].alias or parent]
        probabilities = predicted.transpose("chain", "draw", _ROWS, ...).to_numpy()[
            :, :, : len(rows)
        ]
        return np.asarray(probabilities.reshape(-1, *probabilities.shape[2:]))


def _columns_in(terms: Iterable[Any], data: pd.DataFrame) -> list[str]:
    read = {name for term in terms for name in term.var_names}
    return [name for name in data if name in read]
