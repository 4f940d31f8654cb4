"""The user's two functions, turned into checked arrays. Contexts here are positions."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray, IntArray
from subjfair.online.ledger.identity import Description, scattered, sketch
from subjfair.online.models.information import safe_log

# The decisions at which a problem is checked when it is made, and recognised by a ledger.
# They are part of the ledger's format.
_PROBES = np.r_[0.0, 1.0, scattered(15)]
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


class OutcomeModel:
    """Evaluates `probabilities` and `payoffs`, and refuses any value that cannot be right."""

    def __init__(
        self,
        probabilities: Callable[[float, Any, Any], Any],
        payoffs: Callable[[float, Any], Any],
        contexts: Sequence[Any],
        hypotheses: Sequence[Any],
        weights: FloatArray,
    ) -> None:
        if not (callable(probabilities) and callable(payoffs)):
            raise InputError("probabilities and payoffs must both be functions.")
        self._probabilities, self._payoffs = probabilities, payoffs
        self.contexts, self.hypotheses, self.weights = contexts, hypotheses, weights
        self.outcomes = np.size(probabilities(0.5, contexts[0], hypotheses[0]))
        self._responses: dict[tuple[float, int], Response] = {}

    def under(self, hypotheses: Sequence[Any]) -> "OutcomeModel":
        """Return the same functions with other hypotheses."""
        return OutcomeModel(
            self._probabilities, self._payoffs, self.contexts, hypotheses, self.weights
        )

    def tabulate(self, decisions: FloatArray, context: int) -> tuple[FloatArray, FloatArray]:
        """Return ``probabilities[x, hypothesis, outcome]`` and ``payoffs[x, outcome]``."""
        label, xs = self.contexts[context], decisions.tolist()
        rows = [self._probabilities(x, label, w) for x in xs for w in self.hypotheses]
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
        payoffs = self._array("payoffs", [self._payoffs(x, label) for x in xs], label)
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

    @cached_property
    def kinds(self) -> IntArray:
        """A number for each hypothesis, shared by those that no outcome tells apart."""
        seen = self._probed[0][:, self.weights > 0].round(12)
        return np.unique(seen.reshape(len(seen), -1), axis=0, return_inverse=True)[1].ravel()

    def twins(self) -> list[IntArray]:
        """Return each set of hypotheses that no outcome tells apart."""
        shared = np.flatnonzero(np.bincount(self.kinds) > 1)
        return [np.flatnonzero(self.kinds == kind) for kind in shared]

    def description(self) -> Description:
        """Digest the functions' values at the probes."""
        probabilities, payoffs = self._probed
        return {"probabilities": sketch(probabilities), "payoffs": sketch(payoffs)}

    @cached_property
    def _probed(self) -> tuple[FloatArray, FloatArray]:
        """``probabilities[hypothesis, context, probe, outcome]``, and the payoffs by context."""
        tables = [self.tabulate(_PROBES, context) for context in range(len(self.contexts))]
        probabilities, payoffs = (np.array(part) for part in zip(*tables, strict=True))
        return np.moveaxis(probabilities, 2, 0), payoffs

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
