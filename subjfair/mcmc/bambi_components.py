"""The components of a formula's term, such as ``log(income)`` or ``C(town)``, as plain data."""

import inspect
import operator
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulae import transforms
from formulae.terms.call_resolver import (
    LazyCall,
    LazyOperator,
    LazyVariable,
    get_function_from_module,
)
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from subjfair.base.types import FloatArray, Label
from subjfair.measures.splines import change_of_basis, points_between
from subjfair.tables.column import as_label
from subjfair.tables.designs.expressions import (
    OPERATORS,
    Expression,
    Lookup,
    Operation,
    RowReader,
    evaluate,
    n_operands,
)
from subjfair.tables.designs.factors import Coding, DesignFactor
from subjfair.tables.designs.terms import Basis

_ACCURACY = 1e-8  # of a change of basis
_SINGLE_PRECISION = 1e-4  # what a float32 column may lose in formulae's arithmetic
_SYMBOLS = [
    (operator.add, "add"),
    (operator.sub, "subtract"),
    (operator.mul, "multiply"),
    (operator.truediv, "divide"),
    (operator.pow, "power"),
    (operator.neg, "negative"),
    (operator.pos, "positive"),
    (operator.eq, "equal"),
    (operator.ne, "not_equal"),
    (operator.lt, "less"),
    (operator.le, "less_equal"),
    (operator.gt, "greater"),
    (operator.ge, "greater_equal"),
    (np.round, "rint"),
]
# By the object, so that a user's own function called log is never taken for NumPy's.
_NAMES = {id(function): name for function, name in _SYMBOLS}
_NAMES |= {id(function): name for name, function in OPERATORS.items()}
# These only say how their first argument is used.
_WRAPPERS = (transforms.I, transforms.C, transforms.S, transforms.T, transforms.offset)


class NotData(Exception):
    """Why a component cannot be held as data."""


class Summand(NamedTuple):
    """A share of formulae's columns: ours times ``change[ours, theirs]``. None is a constant."""

    reads: DesignFactor | Basis | None
    change: FloatArray


class FormulaComponent:
    """A variable or a call that formulae has evaluated on the `fitted` rows."""

    def __init__(self, component: Any, fitted: pd.DataFrame) -> None:
        self._component = component
        self._fitted = fitted
        self._env = getattr(component, "env", None)
        call = getattr(component, "call", None)
        self._root = self._unwrapped(LazyVariable(component.name) if call is None else call)

    def summands(self) -> list[Summand]:
        """Return what adds up to the component's columns of the design matrix."""
        if self._component.kind == "categoric":
            factor = DesignFactor((self.coding(),), "common")
            return [Summand(factor, self._component.contrast_matrix.matrix.astype(float))]
        transform = getattr(self._root, "stateful_transform", None)
        if type(transform) in (transforms.BSpline, transforms.Polynomial):
            return self._curve(transform)
        return [Summand(Basis(self._checked(self._root)), np.ones((1, 1)))]

    def coding(self) -> Coding:
        """Return the levels of a categorical component."""
        root = self._root
        source = root.name if isinstance(root, LazyVariable) else self._checked(root)
        if isinstance(root, LazyVariable) and source not in self._fitted:
            raise NotData(f"{root} is not a column")
        return Coding(source, _labels(self._component.levels))

    def _curve(self, transform: Any) -> list[Summand]:
        """Change a spline or a polynomial to a basis that knows nothing of the column's range."""
        arguments = self._arguments(self._root)
        source = self._checked(arguments["x"])
        options = {name: self._value(node) for name, node in arguments.items()}
        x = np.asarray(options["x"], dtype=float)
        if isinstance(transform, transforms.BSpline):
            degree = options.get("degree", 3)
            knots, edges = _pieces(options, degree, x.std())
        else:
            degree = options.get("degree", 1)
            knots = np.empty(0)
            edges = np.array([x.min(), x.max()])
        centre = float(x.mean())
        scale = float(x.std()) or 1.0
        basis = Basis(source, centre, scale, degree, tuple(((knots - centre) / scale).tolist()))
        points = points_between(edges, degree)
        change = change_of_basis(basis.at(points), transform.eval(points))

        points = np.concatenate([points, np.unique(x)])
        wanted = transform.eval(points)
        error = change[0] + basis.at(points) @ change[1:] - wanted
        if not (np.abs(error) <= _ACCURACY * np.abs(wanted).max(axis=0).clip(min=1)).all():
            raise NotData("its basis cannot be reproduced accurately")
        # The constant joins the intercept. Beside the spline it would betray the column's minimum,
        # as the one place where every draw of the term is zero.
        return [Summand(None, change[:1]), Summand(basis, change[1:])]

    def _checked(self, node: Any) -> Expression:
        """Return an expression that agrees with formulae on every fitted row."""
        expression = self._expression(node)
        ours = evaluate(expression, RowReader(self._fitted))
        theirs = np.asarray(self._value(node), dtype=float)
        # Small integers overflow in NumPy, for one, and ours never do.
        if not np.allclose(ours, theirs, rtol=0, atol=_SINGLE_PRECISION * np.abs(ours).max()):
            raise NotData(f"{node} has other values in floating point")
        return expression

    def _expression(self, node: Any) -> Expression:
        node = self._unwrapped(node)
        columns = self._columns(node)
        if not columns:
            return _constant(self._value(node), node)
        if isinstance(node, LazyVariable):
            if not is_numeric_dtype(self._fitted[node.name]):
                raise NotData(f"it computes with the labels of {node}")
            return str(node.name)
        function = self._function(node)
        if function in (transforms.Center, transforms.Scale):
            return self._standardised(node)
        if function is transforms.binary or isinstance(node, LazyOperator):
            operands = [self._unwrapped(each) for each in _operands(node)]
            is_plain = all(isinstance(x, LazyVariable) or not self._columns(x) for x in operands)
            if is_plain and len(columns) == 1 and not is_numeric_dtype(self._fitted[columns[0]]):
                return self._lookup(node, columns[0])
        if function is transforms.binary:
            return self._binary(node)
        name = _NAMES.get(id(function))
        if name is None or getattr(node, "kwargs", None) or len(node.args) != n_operands(name):
            raise NotData(f"{node} is not among the functions that a file can hold")
        if name == "add" and is_bool_dtype(self._value(node)):
            name = "logical_or"  # which is what NumPy makes of a sum of truth values
        return Operation(name, tuple(self._expression(each) for each in node.args))

    def _standardised(self, node: Any) -> Expression:
        state = node.stateful_transform
        number = self._expression(self._arguments(node)["x"])
        centred = Operation("subtract", (number, float(state.mean)))
        if isinstance(state, transforms.Center):
            return centred
        return Operation("divide", (centred, float(state.std)))

    def _binary(self, node: Any) -> Expression:
        arguments = self._arguments(node)
        success = self._value(arguments["success"]) if "success" in arguments else None
        if success is None:
            success = self._value(arguments["x"]).min()
        return Operation("equal", (self._expression(arguments["x"]), _constant(success, node)))

    def _lookup(self, node: Any, column: str) -> Lookup:
        """Tabulate a comparison of labels, in an order that says nothing of the rows' order."""
        rows = self._fitted.drop_duplicates(column).sort_values(column)
        values = node.eval(rows, self._env)
        if not is_numeric_dtype(values):
            raise NotData(f"{node} makes new labels")
        return Lookup(column, _labels(rows[column]), tuple(np.asarray(values, float).tolist()))

    def _unwrapped(self, node: Any) -> Any:
        while isinstance(node, LazyCall) and self._function(node) in _WRAPPERS:
            node = next(iter(self._arguments(node).values()))
        return node

    def _function(self, node: Any) -> Any:
        if isinstance(node, LazyOperator):
            return node.op
        return get_function_from_module(node.callee, self._env)

    def _arguments(self, call: Any) -> dict[str, Any]:
        """Return the arguments that were given, by name and in the function's order."""
        signature = inspect.signature(call.stateful_transform or self._function(call))
        return dict(signature.bind(*call.args, **call.kwargs).arguments)

    def _columns(self, node: Any) -> list[str]:
        if isinstance(node, LazyVariable):
            return [node.name] if node.name in self._fitted else []
        return [*{name: None for each in _operands(node) for name in self._columns(each)}]

    def _value(self, node: Any) -> Any:
        with np.errstate(all="ignore"):
            return node.eval(self._fitted, self._env)


def _operands(node: Any) -> list[Any]:
    return [*getattr(node, "args", ()), *getattr(node, "kwargs", {}).values()]


def _constant(value: Any, node: Any) -> float:
    if not isinstance(value, Real | np.bool_) or not np.isfinite(float(value)):
        raise NotData(f"{node} is neither a column nor a finite number")
    return float(value)


def _labels(levels: Any) -> tuple[Label, ...]:
    labels = tuple(as_label(level) for level in levels)
    if len(set(labels)) < len(labels):
        raise NotData("two of its levels are the same label")
    return labels


def _pieces(options: dict[str, Any], degree: int, spread: float) -> tuple[FloatArray, FloatArray]:
    """Return the interior knots of ``bs(**options)``, and edges that enclose each polynomial."""
    x = options["x"]
    knots = options.get("knots")
    if knots is None:
        n_knots = options["df"] - degree - bool(options.get("intercept"))
        knots = np.percentile(x, 100 * np.linspace(0, 1, n_knots + 2)[1:-1])
    distinct, repeats = np.unique(np.asarray(knots, dtype=float), return_counts=True)
    lower = np.min(x) if options.get("lower_bound") is None else options["lower_bound"]
    upper = np.max(x) if options.get("upper_bound") is None else options["upper_bound"]
    # Ties can put an interior knot on a boundary, beyond which formulae's basis drops to zero.
    repeats[(distinct == lower) | (distinct == upper)] = degree + 1
    first = lower - spread if lower in distinct else lower
    last = upper + spread if upper in distinct else upper
    return np.repeat(distinct, repeats.clip(max=degree + 1)), np.array([first, *distinct, last])
