"""The likelihood of an observed variable, apart from whatever gives its parameters."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import clone_replace
from pytensor.graph.traversal import walk
from pytensor.raise_op import CheckAndRaise

from subjfair.base.errors import InputError
from subjfair.base.types import IntArray
from subjfair.mcmc.tracing import is_arithmetic, is_random, trace
from subjfair.measures.calculation import Calculation

ONE_OUTCOME = (
    "The model's outcome must be one number or label for each case, and independent between cases "
    "given the parameters. A vector for each case, as a multinomial has, is not."
)
_STACKING = ("Join", "MakeVector", "DimShuffle", "Alloc", "SpecifyShape", "ViewOp")

Shape = tuple[int, ...]


def distribution_of(variable: Any) -> Any:
    """Return the operation that draws a variable, whether or not it has named dimensions."""
    return getattr(variable.owner.op, "core_op", variable.owner.op)


def is_labelled(variable: Any) -> bool:
    """Whether the outcomes are labels, each with its probability. An ordinal outcome's are."""
    return isinstance(distribution_of(variable), pm.Bernoulli | pm.Categorical)


def is_discrete(variable: Any) -> bool:
    """Whether the outcomes are whole numbers. Censoring at a float gives counts a float's type."""
    if isinstance(distribution_of(variable), pm.Censored):
        variable = variable.owner.inputs[0]
    return np.dtype(variable.dtype).kind != "f"


def read_by(outputs: Sequence[Any]) -> set[Any]:
    """Return the variables whose values, and not only shapes, some outputs depend on."""

    def inputs(each: Any) -> list[Any]:
        is_shape = each.owner is None or type(each.owner.op).__name__ in ("Shape", "Shape_i")
        return [] if is_shape else list(each.owner.inputs)

    return set(walk(outputs, inputs))


def parameters_of(variable: Any, sources: Collection[Any]) -> list[Any]:
    """Return the few quantities through which the `sources` reach a variable's distribution.

    They are taken from before any link or stacking, where there are fewest, and where a row's
    expectations are smoothest in them.
    """

    def varies(each: Any) -> bool:
        return not read_by([each]).isdisjoint(sources)

    def varying_inputs(each: Any) -> list[Any]:
        inputs = each.owner.inputs
        return [*filter(varies, inputs[:1] if isinstance(each.owner.op, CheckAndRaise) else inputs)]

    def behind(variables: Iterable[Any]) -> list[Any]:
        """Look past whatever only draws from its inputs, or stacks them."""
        found = []
        for each in variables:
            passes_on = each not in sources and (is_random(each) or _is_stacking(each))
            found += behind(varying_inputs(each)) if passes_on else [each]
        return [*dict.fromkeys(found)]

    def simplified(found: list[Any]) -> list[Any]:
        for each in found:
            if each not in sources and _is_link(each, inputs := varying_inputs(each)):
                earlier = behind([*(other for other in found if other is not each), *inputs])
                if len(earlier) <= len(found):
                    return simplified(earlier)
        return found

    return simplified(behind([variable]))


def _is_stacking(variable: Any) -> bool:
    op = variable.owner.op
    return type(op).__name__ in _STACKING or isinstance(op, CheckAndRaise)


def _is_link(variable: Any, varying: list[Any]) -> bool:
    """Whether a variable is known arithmetic on the `varying` ones, with no array of constants."""
    others = [each for each in variable.owner.inputs if each not in varying]
    return is_arithmetic(variable) and all(all(each.type.broadcastable) for each in others)


def log_density(
    variable: Any,
    parameters: Mapping[Any, Shape],
    by_row: Collection[Any],
    n_rows: int,
    known: Mapping[Any, Any],
) -> Calculation:
    """Return a variable's log density, in the outcome and then each entry of the `parameters`.

    Those that are `by_row` have the rows as their first axis.
    """
    # PyMC rewrites some graphs to find their density, and would lose a parameter within one.
    stand_ins = {each: each.type() for each in parameters}
    outcome = pt.vector(dtype=variable.dtype)
    try:
        density = pm.logp(clone_replace(variable, stand_ins), outcome, warn_rvs=False)
    except NotImplementedError as error:
        raise InputError(f"PyMC has no log density for the outcome: {error}") from None
    numbers = _numbered(parameters, by_row, first=1)
    inputs = {outcome: np.zeros(n_rows, dtype=int)}
    inputs |= dict(zip(stand_ins.values(), numbers, strict=True))
    return trace(density, inputs, known)


def probabilities(
    variable: Any, parameters: Mapping[Any, Shape], by_row: Collection[Any]
) -> Calculation:
    """Return the probability of a Bernoulli's 1, or of each category."""
    numbers = _numbered(parameters, by_row, first=0)
    (given,) = variable.owner.op.dist_params(variable.owner)
    return trace(given, dict(zip(parameters, numbers, strict=True)), {})


def _numbered(shapes: Mapping[Any, Shape], by_row: Collection[Any], first: int) -> list[IntArray]:
    """Number the entries of some parameters, so that every row has the same numbers."""
    numbers: list[IntArray] = []
    for parameter, shape in shapes.items():
        own = shape[1:] if parameter in by_row else shape
        numbers.append(np.broadcast_to(first + np.arange(math.prod(own)).reshape(own), shape))
        first += math.prod(own)
    return numbers
