"""Estimates of P(y | x) and P(z | x), from any probabilistic classifier."""

from typing import Any, NamedTuple

import numpy as np

from subjfair.base.checks import listing
from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray, IntArray
from subjfair.estimator.inputs import Inputs
from subjfair.estimator.linear import LinearModel
from subjfair.rules.kinds.models import Estimates
from subjfair.tables.column import as_label, positions_in

_ROUNDING = 1e-6


class FoldScorer(NamedTuple):
    """A model of the outcome and, for a rule that may not read the group, one of the group."""

    outcome_model: Any
    group_model: Any
    outcomes: Any
    n_groups: int

    def plain(
        self, inputs: Inputs, X: Any = None, weight: FloatArray | None = None
    ) -> "FoldScorer":
        """Return the default learner's models as formulas, given the rows they were fitted to."""
        if inputs.text is None:
            return self
        outcome, group = (
            None if model is None else LinearModel.of(model, inputs.text, X, weight)
            for model in self[:2]
        )
        return self._replace(outcome_model=outcome, group_model=group)

    def estimates(
        self, X: Any, groups: IntArray | None, probabilities: FloatArray | None = None
    ) -> Estimates:
        """Return what the models say of each row, given any `probabilities` that are known."""
        if probabilities is None:
            probabilities = probabilities_of(self.outcome_model, X, self.outcomes)
        if self.group_model is not None:
            return Estimates(
                probabilities, probabilities_of(self.group_model, X, np.arange(self.n_groups))
            )
        if groups is None:
            return Estimates(probabilities, np.ones((1, probabilities.shape[1])))
        return Estimates(probabilities, np.eye(self.n_groups)[:, groups])


def probabilities_of(model: Any, X: Any, labels: Any) -> FloatArray:
    """Return ``probabilities[label, row]``, with zero for a label that the model never saw."""
    known = np.asarray(model.predict_proba(X))
    if not (np.abs(known - 0.5) <= 0.5 + _ROUNDING).all():
        raise InputError(
            f"The estimator's predict_proba gave {known.min():g} to {known.max():g}, which are not "
            "probabilities. CalibratedClassifierCV can supply them."
        )
    classes = getattr(model, "classes_", ())
    at = positions_in(map(as_label, labels), map(as_label, classes))
    if len(at) != known.shape[-1] or (at < 0).any():
        raise InputError(
            f"The estimator's classes_ must name the columns of its predict_proba, each one of "
            f"{listing(labels)}, but they are {listing(classes) or 'missing'}."
        )
    full = np.zeros((len(labels), len(known)))
    full[at] = known.T.clip(0, 1)
    return full
