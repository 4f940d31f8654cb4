"""A Bambi model's response, and the way to its distribution from the linear predictors.

Both are read from the PyMC model that Bambi built, so any family and any link will do.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from formulae import model_description
from pytensor.graph import ancestors
from pytensor.graph.basic import Constant, Variable

from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray
from subjfair.mcmc.bambi_model import columns_in
from subjfair.mcmc.chains import Chains
from subjfair.mcmc.likelihoods import (
    ONE_OUTCOME,
    Shape,
    is_discrete,
    is_labelled,
    log_density,
    probabilities,
)
from subjfair.mcmc.sampling import without_noise
from subjfair.measures.calculation import Calculation


class BambiResponse:
    """The observed variable of a model that was fitted to some `rows`."""

    def __init__(self, model: Any, rows: pd.DataFrame) -> None:
        if model.backend is None:  # As when its fit was read from a file.
            with without_noise():
                model.build()
        self._backend = model.backend
        (variable,) = model.backend.model.observed_RVs
        term = getattr(model, "response_term", None) or model.response_component.term
        if term.is_weighted:
            raise InputError(
                "A weighted() response leaves it unknown how many people each row is. Fit the "
                "model without it, and give certified_rule the held-out cases' weights."
            )
        if term.is_truncated:
            raise InputError(
                "A truncated() response says that people with other outcomes are missing from the "
                "data, so its rows cannot show what a rule does to everyone. If no outcome can "
                "pass those limits, write constrained() instead."
            )
        if variable.ndim != 1:
            raise InputError(ONE_OUTCOME)
        self.observed = np.asarray(model.backend.model.rvs_to_values[variable].eval())
        # Censoring is of what was seen of a case. A decision is about the outcome itself.
        self._variable = variable.owner.inputs[0] if term.is_censored else variable
        self.is_labelled = is_labelled(variable)
        self.is_discrete = is_discrete(variable)
        named = rows[columns_in([model_description(model.formula.main).response], rows)]
        #: The column that says which outcomes are censored.
        self.censored_by = _status_column(named) if term.is_censored else None
        #: The columns that the likelihood reads for itself, such as a binomial's trials.
        self.columns = self._columns_read(named)

    def calculation(
        self, shapes: Mapping[str, Shape], chains: Chains, *, linked: bool
    ) -> tuple[Calculation, list[FloatArray]]:
        """Return the log density, or the labels' probabilities, and the draws that all rows share.

        Its inputs are the parameters that have these `shapes` for each row, either `linked` or as
        linear predictors; then the shared draws; and then the `columns`.
        """
        n_rows = len(self.observed)
        parameters = {}
        for name, shape in shapes.items():
            component = self._backend.components[name]
            own = self._backend.model[_label(component)] if linked else component.output
            is_constant = own.ndim == 0 or own.type.shape[0] == 1
            parameters[own] = (1, *shape)[: own.ndim] if is_constant else (n_rows, *shape)
        by_row = [*parameters, *self.columns]
        shared = []
        for name, component in self._backend.components.items():
            if name not in shapes and isinstance(component.output, Variable):
                if _label(component) not in chains.posterior:
                    raise InputError(f"The fit has no draws of {name!r}. Is it this model's?")
                shared.append(chains.pooled(_label(component)).astype(float))
                parameters[component.output] = shared[-1].shape[1:]
        parameters |= dict.fromkeys(self.columns, (n_rows,))
        if self.is_labelled:
            return probabilities(self._variable, parameters, by_row), shared
        return log_density(self._variable, parameters, by_row, n_rows, {}), shared

    def _columns_read(self, named: pd.DataFrame) -> dict[Any, str]:
        """Find the columns of the response that Bambi put into the graph as constants."""
        components = [each.output for each in self._backend.components.values()]
        blockers = [each for each in components if isinstance(each, Variable)]
        numbers = named.select_dtypes("number")
        read: dict[Any, str] = {}
        for each in ancestors([self._variable], blockers=blockers):
            if isinstance(each, Constant) and np.shape(each.data) == self.observed.shape:
                same = [name for name, own in numbers.items() if np.array_equal(own, each.data)]
                if same:
                    read[each] = same[-1]
        return read


def _label(component: Any) -> str:
    return str(component.component.alias or component.component.name)


def _status_column(named: pd.DataFrame) -> str:
    for name, values in named.items():
        if values.isin(["left", "none", "right"]).all():
            return str(name)
    raise InputError("censored() must name a column that holds 'left', 'none' or 'right'.")
