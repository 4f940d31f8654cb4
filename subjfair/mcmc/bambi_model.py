"""Predictions for new rows from a Bambi model, by its own `predict`."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from formulae import model_description

from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray
from subjfair.mcmc.chains import Chains
from subjfair.mcmc.containers import container

_ROWS = "__obs__"


class BambiModel:
    """A fitted model of the Bernoulli or the categorical family."""

    def __init__(self, model: Any, chains: Chains, sample_new_groups: bool) -> None:
        if model.family.name not in ("bernoulli", "categorical"):
            raise InputError(
                f"The Bambi model's family must be 'bernoulli' or 'categorical', not "
                f"{model.family.name!r}."
            )
        self._model, self._sample_new_groups = model, sample_new_groups
        term = getattr(model, "response_term", None) or model.response_component.term
        observed = np.asarray(term.data).reshape(len(term.data), -1)
        self.observed = observed.argmax(axis=1) if observed.shape[1] > 1 else observed[:, 0]
        terms = model_description(model.formula.main).terms
        read = {name for each in terms for name in each.var_names}
        #: The columns that the formula reads.
        self.columns = [name for name in model.data if name in read]
        kept = [name for name in chains.posterior if _ROWS not in chains.dims[name]]
        self._posterior = {"posterior": {name: chains.posterior[name] for name in kept}}
        self._labels = {
            "coords": {dim: chains.coords[dim] for name in kept for dim in chains.dims[name]},
            "dims": {name: chains.dims[name] for name in kept},
        }
        self._factors = [
            name
            for each in model_description(model.formula.main).group_terms
            for name in each.factor.var_names
        ]

    def predict(self, rows: pd.DataFrame) -> FloatArray:
        """Return ``chances[draw, row]`` of a Bernoulli's 1, or ``[draw, row, category]``."""
        if not self._sample_new_groups or not self._factors:
            return self._predict(rows)
        # Bambi's draws for one factor's new level depend on which other factors have any.
        new = [~rows[name].isin(self._model.data[name]) for name in self._factors]
        parts = [*rows.groupby(new).indices.values()]
        found = np.concatenate([self._predict(rows.iloc[part]) for part in parts], axis=1)
        return found[:, np.concatenate(parts).argsort()]

    def _predict(self, rows: pd.DataFrame) -> FloatArray:
        fit = container(self._posterior, **self._labels)
        options = {"sample_new_groups": True, "random_seed": 0} if self._sample_new_groups else {}
        with warnings.catch_warnings():
            for kind in (DeprecationWarning, FutureWarning):  # They are for Bambi to act on.
                warnings.simplefilter("ignore", kind)
            self._model.predict(fit, data=rows.reset_index(drop=True), **options)
        parent = self._model.family.likelihood.parent
        name = self._model.components[parent].alias or parent
        chances = fit.posterior[name].transpose("chain", "draw", _ROWS, ...).to_numpy()
        return np.asarray(chances.reshape(-1, *chances.shape[2:]))
