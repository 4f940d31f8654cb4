"""Arithmetic as data: a likelihood or a link that NumPy can work out, and that a file can hold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray


def _sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))  # NumPy's exponential is several times quicker than SciPy's expit.


def _log1mexp(x: Any) -> Any:
    return np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


_IN_NUMPY = (
    "add", "subtract", "multiply", "divide", "floor_divide", "mod", "power", "maximum", "minimum",
    "negative", "reciprocal", "square", "sqrt", "absolute", "sign", "floor", "ceil", "trunc",
    "rint", "exp", "expm1", "log", "log1p", "log2", "log10", "logaddexp", "sin", "cos", "tan",
    "sinh", "cosh", "tanh", "arcsin", "arccos", "arctan", "arctan2", "arcsinh", "arccosh",
    "arctanh", "equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "isnan",
    "isinf", "logical_and", "logical_or", "logical_xor", "logical_not",
)  # fmt: skip
_IN_SCIPY = (
    "gamma", "gammaln", "psi", "gammainc", "gammaincc", "betainc", "erf", "erfc", "erfcx",
    "erfinv", "erfcinv", "i0", "i0e", "i1", "i1e", "iv", "ive", "kve", "owens_t",
)  # fmt: skip

#: All that a calculation can do. Each works entry by entry, so no row can depend on another.
OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _IN_NUMPY},
    **{name: getattr(special, name) for name in _IN_SCIPY},
    "where": np.where,
    "clip": np.clip,
    "float": lambda x: 1.0 * x,
    "sigmoid": _sigmoid,
    "softplus": lambda x: np.logaddexp(0, x),
    "log1mexp": _log1mexp,
}
_TAKES = {"where": 3, "clip": 3, "float": 1, "sigmoid": 1, "softplus": 1, "log1mexp": 1}


class Step(NamedTuple):
    """An operation on earlier values."""

    operation: str
    arguments: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Calculation:
    """Values are numbered in turn: the inputs, then the constants, and then each step's result."""

    n_inputs: int
    constants: tuple[float, ...]
    steps: tuple[Step, ...]
    outputs: tuple[int, ...]

    def __post_init__(self) -> None:
        known = self.n_inputs + len(self.constants)
        for operation, arguments in self.steps:
            if operation not in OPERATIONS:
                raise InputError(f"{operation!r} is not an operation that a likelihood may use.")
            # A further argument would be taken for the array to write to.
            takes = _TAKES.get(operation) or OPERATIONS[operation].nin  # type: ignore[attr-defined]
            if len(arguments) != takes or not all(0 <= at < known for at in arguments):
                raise InputError(f"the step {operation!r} has the wrong arguments.")
            known += 1
        if not all(0 <= at < known for at in self.outputs):
            raise InputError("a calculation gives a value that it does not have.")

    def __call__(self, inputs: Sequence[FloatArray]) -> list[FloatArray]:
        """Return the outputs, from inputs that broadcast together."""
        values: list[Any] = [*inputs, *map(np.float64, self.constants)]
        # Both branches of a `where` are worked out, and the one that is not taken may overflow.
        with np.errstate(all="ignore"):
            for step, spent in zip(self.steps, self._spent, strict=True):
                values.append(OPERATIONS[step.operation](*(values[at] for at in step.arguments)))
                for at in spent:
                    values[at] = None
        return [values[at] for at in self.outputs]

    @cached_property
    def _spent(self) -> list[list[int]]:
        """The values that each step is the last to need, whose memory can then be used again."""
        last = {at: turn for turn, step in enumerate(self.steps) for at in step.arguments}
        spent: list[list[int]] = [[] for _ in self.steps]
        for at in last.keys() - set(self.outputs):
            spent[last[at]].append(at)
        return spent
