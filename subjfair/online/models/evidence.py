"""Past cases, as evidence about the hypotheses."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from subjfair.base.checks import check_share
from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray, IntArray
from subjfair.online.models.arrays import ProblemArrays
from subjfair.online.models.information import safe_log
from subjfair.tables.rows import check_same_rows


class Observations(NamedTuple):
    """Cases, grouped by their situation: a context and a decision."""

    probabilities: FloatArray  # [hypothesis, situation, outcome]
    situations: IntArray  # [case]
    outcomes: IntArray  # [case]

    def log_likelihood(self) -> FloatArray:
        """Return the log-likelihood of each hypothesis."""
        counts = np.zeros(self.probabilities.shape[1:])
        np.add.at(counts, (self.situations, self.outcomes), 1)
        return np.tensordot(safe_log(self.probabilities), counts)


def check_outcome(outcome: Any, count: int) -> int:
    """Return the index of an outcome."""
    if not isinstance(outcome, Real | np.bool_) or outcome not in range(count):
        raise InputError(f"An outcome is its index, from 0 to {count - 1}, not {outcome!r}.")
    return int(outcome)  # type: ignore[arg-type]


def read_observations(
    arrays: ProblemArrays, contexts: Any, decisions: Any, outcomes: Any
) -> Observations:
    """Check past cases, and look up the probabilities that each was drawn from."""
    check_same_rows({"contexts": contexts, "decisions": decisions, "outcomes": outcomes})
    model = arrays.model
    space = arrays.space
    numbers: dict[tuple[float, int], int] = {}
    situations = [
        numbers.setdefault((check_share("A decision", x), space.key(context)), len(numbers))
        for context, x in zip(contexts, decisions, strict=True)
    ]
    table = np.empty((len(model.hypotheses), len(numbers), model.outcomes))
    for situation, number in numbers.items():
        table[:, number] = model.at(*situation).probabilities
    indexes = [check_outcome(outcome, model.outcomes) for outcome in outcomes]
    return Observations(table, np.array(situations, dtype=int), np.array(indexes, dtype=int))
