"""Turning a PyTensor graph into plain arithmetic, which needs no PyTensor to work out.

The graph is run once, on arrays that hold the numbers of values in place of the values. Whatever
only rearranges an array then works as usual, and whatever works entry by entry records a step. All
rows record the same steps, so what is left is the calculation for any one row.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Constant
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.random.op import RandomVariable

from subjfair.base.errors import InputError
from subjfair.base.types import IntArray
from subjfair.measures.calculation import OPERATIONS, Calculation, Step

_MOST_ENTRIES = 400  # that differ, in one array. More can only be one for each case.

# PyTensor's scalar operations, where their names in lower case are not NumPy's.
_NAMES = {
    "Sub": "subtract", "Mul": "multiply", "TrueDiv": "divide", "IntDiv": "floor_divide",
    "Pow": "power", "Neg": "negative", "Sqr": "square", "Abs": "absolute", "Switch": "where",
    "EQ": "equal", "NEQ": "not_equal", "LT": "less", "LE": "less_equal", "GT": "greater",
    "GE": "greater_equal", "AND": "logical_and", "OR": "logical_or", "XOR": "logical_xor",
    "Invert": "logical_not", "ScalarMaximum": "maximum", "ScalarMinimum": "minimum",
    "RoundHalfToEven": "rint", "Owens_t": "owens_t", "MulWithoutZeros": "multiply",
}  # fmt: skip
_CHAINED = ("add", "multiply", "maximum", "minimum", "logical_and", "logical_or")
_REARRANGING = (
    "DimShuffle", "Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1", "Reshape", "Alloc",
    "SpecifyShape", "ViewOp", "DeepCopyOp",
)  # fmt: skip


class UntraceableError(InputError):
    """A graph does something other than arithmetic on one row's values."""


class Symbols(NamedTuple):
    """An array of the numbers of values."""

    numbers: IntArray


def is_random(variable: Any) -> bool:
    """Whether a variable is a distribution's draw."""
    return variable.owner is not None and hasattr(variable.owner.op, "ndim_supp")


def is_arithmetic(variable: Any) -> bool:
    """Whether a variable is worked out entry by entry, by an operation that can be recorded."""
    op = variable.owner.op
    return isinstance(op, Elemwise) and _name_of(op.scalar_op) in {*OPERATIONS, "cast", "identity"}


def trace(output: Any, inputs: Mapping[Any, IntArray], known: Mapping[Any, Any]) -> Calculation:
    """Return the calculation of one row of `output`, whose first axis is the rows.

    Each of the `inputs` has the number of each of its entries. Other variables are `known`.
    """
    tracer = _Tracer(1 + max(int(numbers.max()) for numbers in inputs.values()))
    values = {**known, **{variable: Symbols(numbers) for variable, numbers in inputs.items()}}
    numbers = tracer.symbols(tracer.value(output, values))
    if (numbers != numbers[:1]).any():
        raise _by_case()
    return tracer.calculation(np.ravel(numbers[0]).tolist())


def _by_case() -> UntraceableError:
    return UntraceableError(
        "The likelihood has a fixed number for each fitted case, so it cannot be asked about "
        "anyone else. Wrap each such array in pm.Data."
    )


class _Tracer:
    def __init__(self, n_inputs: int) -> None:
        self.n_inputs = n_inputs
        #: Each constant, in hexadecimal, and each step, with its number.
        self.recorded: dict[str | Step, int] = {}

    def value(self, variable: Any, values: dict[Any, Any]) -> Any:
        """Return a variable's `Symbols`, or its plain value if it depends on no input."""
        if variable not in values:
            if isinstance(variable, Constant):
                return variable.data
            if variable.owner is None:
                return variable.get_value()
            node = variable.owner
            # A check's condition is about every row. Impossible parameters show in their total.
            needed = node.inputs[:1] if isinstance(node.op, CheckAndRaise) else node.inputs
            arguments = [self.value(each, values) for each in needed if not _is_generator(each)]
            values[variable] = self._apply(node, arguments, variable)
        return values[variable]

    def symbols(self, value: Any) -> IntArray:
        """Return the numbers of an array's values, after recording any that are constants."""
        if isinstance(value, Symbols):
            return value.numbers
        distinct, at = np.unique(np.asarray(value, dtype=float), return_inverse=True)
        if len(distinct) > _MOST_ENTRIES:
            raise _by_case()
        numbers = np.array([self._record(each.hex()) for each in distinct.tolist()], dtype=int)
        return np.asarray(numbers[at].reshape(np.shape(value)))

    def calculation(self, outputs: Sequence[int]) -> Calculation:
        """Keep what the outputs need, and number it afresh."""
        needed = set(outputs)
        for record, number in reversed(self.recorded.items()):
            if number in needed and isinstance(record, Step):
                needed.update(record.arguments)
        kept = {number: record for record, number in self.recorded.items() if number in needed}
        constants = {number: each for number, each in kept.items() if isinstance(each, str)}
        steps = {number: each for number, each in kept.items() if isinstance(each, Step)}
        place = {old: new for new, old in enumerate([*range(self.n_inputs), *constants, *steps])}
        return Calculation(
            n_inputs=self.n_inputs,
            constants=tuple(map(float.fromhex, constants.values())),
            steps=tuple(Step(name, tuple(place[n] for n in own)) for name, own in steps.values()),
            outputs=tuple(place[number] for number in outputs),
        )

    def _record(self, record: str | Step) -> int:
        return self.recorded.setdefault(record, self.n_inputs + len(self.recorded))

    def _apply(self, node: Any, arguments: list[Any], variable: Any) -> Any:
        op = node.op
        name = type(op).__name__
        plain = [each.numbers if isinstance(each, Symbols) else each for each in arguments]
        if isinstance(op, CheckAndRaise):
            return arguments[0]
        if is_random(variable):
            return np.full(_shape_of_draw(node, plain), np.nan)
        if isinstance(op, OpFromGraph):
            inner = dict(zip(op.inner_inputs, arguments, strict=True))
            return self.value(op.inner_outputs[variable.index], inner)
        if name in ("Shape", "Shape_i") or not any(isinstance(a, Symbols) for a in arguments):
            return _performed(node, plain)[variable.index]
        if isinstance(op, Elemwise):
            return self._each(op.scalar_op, arguments, node)
        if name in _REARRANGING and not any(isinstance(a, Symbols) for a in arguments[1:]):
            return Symbols(np.asarray(_performed(node, plain)[0]).astype(int))
        if name == "MakeVector":
            return Symbols(np.array([*map(self.symbols, arguments)]))
        if name == "Join":  # Before PyTensor 3 its axis is its first input.
            axis = op.axis if hasattr(op, "axis") else int(arguments.pop(0))
            return Symbols(np.concatenate([*map(self.symbols, arguments)], axis=axis))
        if isinstance(op, CAReduce):
            return Symbols(self._reduced(_name_of(op.scalar_op), plain[0], op.axis))
        if name == "Softmax":
            top = self._reduced("maximum", plain[0], op.axis, keep=True)
            powers = self._step("exp", self._step("subtract", plain[0], top))
            total = self._reduced("add", powers, op.axis, keep=True)
            return Symbols(self._step("divide", powers, total))
        raise UntraceableError(f"The likelihood uses {op}, which is not arithmetic on one row.")

    def _each(self, scalar_op: Any, arguments: list[Any], node: Any) -> Any:
        name = _name_of(scalar_op)
        if name == "second":  # It gives the second the shape of the first.
            shape = np.broadcast_shapes(*(np.shape(getattr(a, "numbers", a)) for a in arguments))
            filled = np.broadcast_to(getattr(arguments[1], "numbers", arguments[1]), shape)
            return Symbols(filled) if isinstance(arguments[1], Symbols) else filled
        numbers = [*map(self.symbols, arguments)]
        if name == "identity":
            return Symbols(numbers[0])
        if node.outputs[0].dtype != "bool":  # NumPy would add two truths up to one.
            for at, each in enumerate(node.inputs):
                if each.dtype == "bool" and (name, at) != ("where", 0):
                    numbers[at] = self._step("float", numbers[at])
        if name == "cast":
            kind = np.dtype(node.outputs[0].dtype).kind
            if kind == "b":
                return Symbols(self._step("not_equal", numbers[0], self.symbols(0)))
            return Symbols(numbers[0] if kind == "f" else self._step("trunc", numbers[0]))
        if name == "power" and (numbers[1] == self.symbols(2)).all():  # It is far quicker.
            return Symbols(self._step("square", np.broadcast_arrays(*numbers)[0]))
        if name in _CHAINED:
            return Symbols(reduce(lambda total, each: self._step(name, total, each), numbers))
        return Symbols(self._step(name, *numbers))

    def _step(self, name: str, *arguments: IntArray) -> IntArray:
        if name not in OPERATIONS:
            raise UntraceableError(f"The likelihood uses the function {name!r}, which is unknown.")
        stacked = np.stack(np.broadcast_arrays(*arguments), axis=-1)
        shape = stacked.shape[:-1]
        if shape and (stacked == stacked[:1]).all():
            stacked = stacked[:1]
        if stacked[..., 0].size > _MOST_ENTRIES:
            raise _by_case()
        entries = stacked.reshape(-1, len(arguments)).tolist()
        numbers = [self._record(Step(name, tuple(entry))) for entry in entries]
        return np.broadcast_to(np.reshape(numbers, stacked.shape[:-1]), shape)

    def _reduced(self, name: str, numbers: IntArray, axes: Any, keep: bool = False) -> IntArray:
        axes = np.arange(numbers.ndim) if axes is None else np.ravel(axes) % numbers.ndim
        for axis in sorted(axes, reverse=True):
            if numbers.shape[axis] > _MOST_ENTRIES:
                raise UntraceableError("The likelihood of one case depends on the others.")
            numbers = reduce(lambda a, b: self._step(name, a, b), np.moveaxis(numbers, axis, 0))
            numbers = np.expand_dims(numbers, axis) if keep else numbers
        return numbers


def _name_of(scalar_op: Any) -> str:
    name = type(scalar_op).__name__
    return _NAMES.get(name, name.lower())


def _is_generator(variable: Any) -> bool:
    return type(variable.type).__name__ == "RandomGeneratorType"


def _performed(node: Any, arguments: list[Any]) -> list[Any]:
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.prepare_node(node, None, None, "py")
    with np.errstate(all="ignore"):
        node.op.perform(node, arguments, storage)
    return [value for (value,) in storage]


def _shape_of_draw(node: Any, arguments: list[Any]) -> tuple[int, ...]:
    """Return the shape of a part of a mixture, which is all that a log density takes from it."""
    if not isinstance(node.op, RandomVariable):  # It is made of others, and has one for each row.
        return np.broadcast_shapes(*(np.shape(each)[:1] for each in arguments))
    size, *parameters = arguments
    if size is not None:
        return tuple(size)
    return np.broadcast_shapes(*map(np.shape, parameters))
