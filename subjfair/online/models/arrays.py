"""A problem as policies and simulations compute with it: by position, in arrays."""

from numbers import Integral, Number
from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.checks import listing
from subjfair.base.errors import InputError
from subjfair.base.limits import MAX_PAIRED_HYPOTHESES
from subjfair.base.types import FloatArray
from subjfair.online.labels import as_key
from subjfair.online.ledger.identity import scattered, sketch
from subjfair.online.models.information import pairwise_divergence
from subjfair.online.models.lipschitz import LipschitzSolver
from subjfair.online.models.outcomes import OutcomeModel
from subjfair.online.precedents.distances import TableSpace

# The decisions at which a problem is checked when it is made, and recognised by a ledger.
# They are part of the ledger's format.
_PROBES = np.r_[0.0, 1.0, scattered(15)]


class ProblemArrays:
    """The checked parts of a `UtilityModel`, and what is worked out from them once."""

    def __init__(
        self, model: OutcomeModel, names: pd.Index, space: TableSpace, lipschitz: float
    ) -> None:
        self.model = model
        self.names = names
        self.space = space
        self.lipschitz = lipschitz
        self.text_names = [str(name) for name in names]  # as PyMC and ArviZ label them
        self.solver = LipschitzSolver(lipschitz * space.table)
        self.rules: dict[float, FloatArray] = {}  # the best ones, by floor

        tables = [model.tabulate(_PROBES, context) for context in range(len(model.contexts))]
        probabilities, payoffs = (np.array(part) for part in zip(*tables, strict=True))
        probabilities = np.moveaxis(probabilities, 2, 0)  # [hypothesis, context, probe, outcome]
        seen = probabilities[:, model.weights > 0].round(12).reshape(len(names), -1)
        # Hypotheses that no outcome tells apart are of one kind.
        self.kinds = np.unique(seen, axis=0, return_inverse=True)[1].ravel()
        self.description = space.description | {
            "lipschitz": lipschitz,
            "context_weights": model.weights.tolist(),
            "prior": model.prior.tolist(),
            "probabilities": sketch(probabilities),
            "payoffs": sketch(payoffs),
        }

    def separation(self, x: float) -> FloatArray:
        """Return the mean divergences among the first 64 hypotheses, infinite within a kind."""
        some = slice(MAX_PAIRED_HYPOTHESES)
        table = pairwise_divergence(self.model.everywhere(x)[:, some], self.model.weights)
        return np.where(self.kinds[some, None] == self.kinds[some], np.inf, table)

    def position(self, hypothesis: Any) -> int | None:
        """Return where a hypothesis, or its name, is listed, if it is."""
        for position, listed in enumerate(self.model.hypotheses):
            if _equal(listed, hypothesis):
                return position
        # Among numeric hypotheses, a whole number is another parameter and not a position.
        numeric = any(isinstance(listed, Number) for listed in self.model.hypotheses)
        if not numeric and isinstance(hypothesis, Integral) and hypothesis in self.names:
            return int(hypothesis)
        return None

    def under(self, hypothesis: Any) -> OutcomeModel:
        """Return the model under one hypothesis, which need not be listed unless it is a name."""
        position = self.position(hypothesis)
        if position is None and isinstance(hypothesis, str):
            raise InputError(f"The hypothesis {hypothesis!r} is not one of {listing(self.names)}.")
        # The user's function gets the object that it was written for: an array, not its name.
        return self.model.under(hypothesis if position is None else self.model.hypotheses[position])


def _equal(one: Any, other: Any) -> bool:
    """Compare hypotheses, among which may be arrays and dicts of arrays."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_equal(one[key], other[key]) for key in one)
    try:
        return one is other or bool(as_key(one) == as_key(other))
    except ValueError:  # Objects that hold arrays are equal only to themselves.
        return False
