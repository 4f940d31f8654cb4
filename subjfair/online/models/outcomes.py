"""The user's two functions, turned into checked arrays. Contexts here are positions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray
from subjfair.online.models.information import safe_log

_SUM_TOLERANCE = 1e-6
_CACHED_NUMBERS = 2_000_000


class Response(NamedTuple):
    """What follows from one decision in one context, under each hypothesis."""

    probabilities: FloatArray  # [hypothesis, outcome]
    log_probabilities: FloatArray  # [hypothesis, outcome]
    utility: FloatArray  # [hypothesis]


def _mean_payoff(probabilities: FloatArray, payoffs: FloatArray) -> FloatArray:
    """Return ``ū[x, hypothesis]``, exactly zero at break-even, where rounding would break ties."""
    mean, size = (np.einsum("xwo,xo->xw", probabilities, g) for g in (payoffs, np.abs(payoffs)))
    return np.where(np.abs(mean) > 1e-14 * size, mean, 0)


@dataclass(eq=False)
class OutcomeModel:
    """Evaluates `probabilities` and `payoffs`, and refuses any value that cannot be right."""

    probabilities: Callable[[float, Any, Any], Any]
    payoffs: Callable[[float, Any], Any]
    contexts: Sequence[Any]
    weights: FloatArray
    hypotheses: Sequence[Any]
    prior: FloatArray

    def __post_init__(self) -> None:
        if not (callable(self.probabilities) and callable(self.payoffs)):
            raise InputError("probabilities and payoffs must both be functions.")
        self.outcomes = np.size(self.probabilities(0.5, self.contexts[0], self.hypotheses[0]))
        self._responses: dict[tuple[float, int], Response] = {}

    def under(self, hypothesis: Any) -> "OutcomeModel":
        """Return the same functions with one hypothesis."""
        return replace(self, hypotheses=[hypothesis], prior=np.ones(1))

    def tabulate(self, decisions: FloatArray, context: int) -> tuple[FloatArray, FloatArray]:
        """Return ``probabilities[x, hypothesis, outcome]`` and ``payoffs[x, outcome]``."""
        label = self.contexts[context]
        xs = decisions.tolist()
        rows = [self.probabilities(x, label, w) for x in xs for w in self.hypotheses]
        table = self._array("probabilities", rows, label).reshape(len(xs), -1, self.outcomes)
        totals = table.sum(axis=2)
        # 1 − p − q can come out a hair below zero.
        valid = (np.abs(totals - 1) <= _SUM_TOLERANCE) & (table.min(axis=2) >= -1e-12)
        if not valid.all():
            row, w = np.argwhere(~valid)[0]
            raise InputError(
                f"probabilities({xs[row]:g}, {label!r}, {self.hypotheses[w]!r}) gave "
                f"{table[row, w].tolist()}. They must be non-negative and sum to one."
            )
        payoffs = self._array("payoffs", [self.payoffs(x, label) for x in xs], label)
        if not np.isfinite(payoffs).all():
            row = np.argwhere(~np.isfinite(payoffs))[0, 0]
            raise InputError(
                f"payoffs({xs[row]:g}, {label!r}) gave {payoffs[row].tolist()}: not all finite."
            )
        return np.maximum(table, 0) / totals[..., None], payoffs

    def utilities(self, decisions: FloatArray) -> FloatArray:
        """Take ``decisions[context, point]`` to ``P(context) ū[context, point, hypothesis]``."""
        tables = (self.tabulate(row, context) for context, row in enumerate(decisions))
        return self.weights[:, None, None] * np.array([_mean_payoff(*table) for table in tables])

    def at(self, x: float, context: int) -> Response:
        """Return the response to one decision. Policies repeat few decisions, so it is kept."""
        response = self._responses.get((x, context))
        if response is None:
            if len(self._responses) * (len(self.hypotheses) + 50) > _CACHED_NUMBERS:
                self._responses.clear()
            (table,), (payoffs,) = self.tabulate(np.array([x]), context)
            response = Response(table, safe_log(table), table @ payoffs)
            self._responses[x, context] = response
        return response

    def everywhere(self, x: float) -> FloatArray:
        """Return ``probabilities[context, hypothesis, outcome]`` at one decision."""
        return np.array([self.at(x, c).probabilities for c in range(len(self.contexts))])

    def _array(self, name: str, rows: list[Any], context: Any) -> FloatArray:
        problem = (
            f"{name} must return one number for each outcome, {self.outcomes} every time, "
            f"and did not for the context {context!r}."
        )
        try:
            array = np.array(rows, dtype=float)
        except (TypeError, ValueError):
            raise InputError(f"{problem} Its first result was {rows[0]!r}.") from None
        if array.shape != (len(rows), self.outcomes):
            raise InputError(f"{problem} It gave {rows[0]!r}.")
        return array
