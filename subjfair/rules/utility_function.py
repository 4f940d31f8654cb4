"""A user's utility as a function of the outcome and the person's row."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.checks import check_columns, listing, refusal
from subjfair.base.errors import Argument, InputError
from subjfair.base.limits import MAX_OUTCOMES
from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.measures.quadrature import OfOutcome
from subjfair.tables.column import as_label, as_numbers, as_values
from subjfair.tables.stand_ins import fingerprint, stand_ins, usual_values

_TRIED_ROWS = 64
_TRIED_OUTCOMES = 129  # of a numeric outcome, in a fingerprint
_SHAPE = (
    "must return a dict from each of two or more actions to its utility, such as "
    "{'refuse': 0, 'admit': y}. Each is a number, or an array that broadcasts with y"
)


@dataclass(frozen=True, eq=False)
class UtilityFunction:
    """``utility(y, rows)``, with what it reads and returns, and what tells it from any other."""

    code: Callable[..., Any] | None  # None in a rule that was opened without it
    actions: tuple[Label, ...]
    #: Each column that it reads: "number", "whole number", "number or gap", "truth" or "label".
    columns: Mapping[Label, str]
    stand_ins: pd.DataFrame  # made-up rows
    outcomes: list[Any]  # and outcomes, on which its values have the `fingerprint`
    fingerprint: FloatArray

    @classmethod
    def of(cls, code: Callable[..., Any], rows: pd.DataFrame, outcomes: Any) -> "UtilityFunction":
        """Try a function on some of the `rows` that it may read, and on some `outcomes`."""
        spaced = np.unique(np.linspace(0, len(rows) - 1, _TRIED_ROWS).astype(int))
        tried = Columns(rows.iloc[spaced])
        y = _usual_outcomes(outcomes)
        actions = tuple(map(as_label, _called(code, _as_grid(y[:2], len(spaced)), tried)))
        if len(set(actions)) < 2:
            raise refusal("utility", f"{_SHAPE}.")
        columns = {name: _kind(rows[name]) for name in rows if name in tried.read}
        made_up = stand_ins(rows[[*columns]])
        own = cls(code, actions, columns, made_up, y, np.empty(0))
        own._check_each_by_itself(rows.iloc[spaced])
        return cls(code, actions, columns, made_up, y, own.measured())

    @property
    def takes_counts(self) -> bool:
        """Whether its outcomes are integers, with which it may index."""
        return isinstance(self.outcomes[0], int)

    @property
    def seems_reversed(self) -> bool:
        """Whether the outcome matters to the first action and not to the last, as to a refusal."""
        if self.code is None:
            return False
        values = np.nan_to_num(self._tried())
        first, *_, last = (values != values[:, :1]).any(axis=(1, 2))
        return bool(first and not last)

    def measured(self) -> FloatArray:
        """Return the fingerprint of the code that this holds."""
        return fingerprint(self._tried())

    def _tried(self) -> FloatArray:
        n_rows = len(self.stand_ins)
        y = _as_grid(self.outcomes, n_rows)
        if y.dtype.kind == "f":  # Each row tries other outcomes, so that a step cannot move unseen.
            y = np.sort(y, axis=0)
            y[:-1] += np.diff(y, axis=0) * np.arange(n_rows) / n_rows
        return self.on(self.stand_ins)(y, np.arange(n_rows))

    def on(self, rows: pd.DataFrame) -> OfOutcome:
        """Return the function from ``y[..., row]`` and those rows' places to ``[action, ...]``."""
        code = self.code
        if code is None:
            raise InputError(
                "This rule's utility is a function, which its file could not hold. Give it to "
                "load as ",
                Argument("utility"),
                ".",
            )
        check_columns([*self.columns], rows.columns)
        arrays = {name: _array(rows[name], kind) for name, kind in self.columns.items()}

        def utilities(y: Any, at: IntArray) -> FloatArray:
            found = _called(code, y, {name: values[at] for name, values in arrays.items()})
            if tuple(map(as_label, found)) != self.actions:
                raise refusal(
                    "utility", f"must always give {listing(self.actions)}, in that order."
                )
            values = np.empty((len(found), *y.shape))
            try:
                for own, given in zip(values, found.values(), strict=True):
                    own[...] = given
            except (TypeError, ValueError) as error:
                raise refusal("utility", f"{_SHAPE}: {error}.") from None
            return values

        return utilities

    def _check_each_by_itself(self, rows: pd.DataFrame) -> None:
        utilities = self.on(rows)
        y = _as_grid(self.outcomes, len(rows))
        together = utilities(y, np.arange(len(rows)))
        for turn in range(len(rows)):
            at = turn * len(y) // len(rows)
            alone = utilities(y[at, turn : turn + 1], np.array([turn]))[:, 0]
            if not np.allclose(alone, together[:, at, turn], rtol=1e-6, equal_nan=True):
                raise refusal(
                    "utility",
                    "changes from call to call, or with the other rows or outcomes, so no decision "
                    "could be repeated. Fix any mean, scale or seed that it uses.",
                )


class Columns(Mapping[Label, Any]):
    """A frame's columns as arrays, which notes those that are read."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame = frame
        self.read: set[Label] = set()

    def __getitem__(self, name: Label) -> Any:
        values = self._frame[name]
        self.read.add(name)
        return _array(values, _kind(values))

    def __iter__(self) -> Iterator[Label]:
        return iter(self._frame.columns)

    def __len__(self) -> int:
        return self._frame.shape[1]


def _called(code: Callable[..., Any], y: Any, rows: Mapping[Label, Any]) -> Mapping[Any, Any]:
    try:
        # It is also asked about outcomes that are all but impossible, where it may overflow.
        with np.errstate(all="ignore"):
            found = code(y, rows)
    except KeyError as error:
        fault = (
            f"reads {error}, which is not among the columns that a rule can know here: "
            f"{listing(rows, most=20) or 'there are none'}."
        )
        raise refusal("utility", fault) from error
    except (TypeError, ValueError, AttributeError, IndexError) as error:
        fault = (
            f"is called as utility(y, rows), with an array of outcomes and a dict of arrays, and "
            f"failed: {error}"
        )
        raise refusal("utility", fault) from error
    if not isinstance(found, Mapping):
        raise refusal("utility", f"{_SHAPE}.")
    return found


def _kind(values: pd.Series) -> str:
    held = pd.api.types.infer_dtype(values.astype(object) if values.dtype == "category" else values)
    if held == "boolean" and values.notna().all():
        return "truth"
    if held in ("integer", "floating", "mixed-integer-float", "decimal"):
        if values.isna().any():
            return "number or gap"
        return "whole number" if held == "integer" else "number"
    return "label"


def _array(values: pd.Series, kind: str) -> Any:
    """Return a column as it was in fitting, whichever file or frame it has come from since."""
    if kind == "label":
        return values.astype(object).where(values.notna(), None).to_numpy()
    numbers = as_numbers(values.name, values)
    if kind != "number or gap" and np.isnan(numbers).any():
        raise InputError(
            f"Column {values.name!r} has missing values, and the utility reads it. It had none in "
            "fitting."
        )
    if kind == "truth":
        return numbers != 0
    return numbers.astype(int) if kind == "whole number" and (numbers % 1 == 0).all() else numbers


def _usual_outcomes(outcomes: Any) -> list[Any]:
    """Return every label, or numbers from across the outcomes' range that are nobody's own."""
    if len(set(outcomes)) == len(outcomes) <= MAX_OUTCOMES and outcomes.dtype.kind != "f":
        return [*outcomes.tolist()]
    usual = np.sort(usual_values(pd.Series(outcomes)))
    places = np.linspace(0, len(usual) - 1, _TRIED_OUTCOMES)
    inner = np.interp(places, np.arange(len(usual)), usual)
    beyond = np.ptp(usual) * np.array([0.1, 0.3, 1])
    if outcomes.dtype.kind != "f":
        return [*map(round, inner)]
    return [*np.concatenate([inner, usual[0] - beyond, usual[-1] + beyond]).tolist()]


def _as_grid(outcomes: list[Any], n_rows: int) -> Any:
    return as_values(outcomes)[:, None].repeat(n_rows, axis=1)
