"""Reading the ids that a lottery draws by, and refusing whatever does not name people."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

import narwhals as nw
import numpy as np
import pandas as pd

from subjfair.base.checks import called, check_columns
from subjfair.base.errors import Argument, InputError, warn
from subjfair.base.types import FloatArray
from subjfair.tables.column import factorize
from subjfair.tables.rows import aligned_frames, as_frame

Method = TypeVar("Method", bound=Callable[..., Any])

IDS = Argument("ids", "{}", "--id")
_FEW_DRAWS = 30  # do not average out
_MOST_ROWS_OF_ONE = 30  # A person may come every month for two years.
_SMALL_BATCH = 100
_ROUNDING = 1e-9

# For each rule, the last small batch that was numbered from the start, and how many such batches
# have differed from the one before. No single batch can show that its numbers restart.
_NUMBERED: WeakKeyDictionary[Any, tuple[FloatArray, int]] = WeakKeyDictionary()


def groups_or_ids(decide: Method) -> Method:
    """Let a rule's `decide` take the groups after `x`, where it otherwise takes ids."""

    @wraps(decide)
    def either(rule: Any, *given: Any, **named: Any) -> Any:
        if len(given) < 2 or given[1] is None or named.get("sensitive_features") is not None:
            return decide(rule, *given, **named)
        x, second, *rest = given
        framed = nw.dependencies.is_into_dataframe(x)
        if framed and np.isscalar(second) and second in (table := as_frame("x", x)):
            second = table[second]
        needed = getattr(rule, "group_aware", False) and not framed
        if needed or "ids" in named or _are_groups(second, rule):
            ids = named.pop("ids", None)
            return decide(rule, x, ids, *rest, **named | {"sensitive_features": second})
        return decide(rule, *given, **named)

    return cast(Method, either)


def check_ids(x: Any, ids: Any, n_rows: int) -> pd.Series | None:
    """Return the ids as one column whose rows are those of `x`, of which it may name a column."""
    if ids is None:
        return None
    if np.isscalar(ids):
        table = as_frame("x", x)
        check_columns([ids], table.columns)
        return table[ids]
    rows = x if isinstance(x, pd.Series | pd.DataFrame) else np.empty((n_rows, 1))
    frame = aligned_frames({"x": rows, "ids": ids})["ids"]
    if frame.shape[1] > 1:
        raise InputError("ids must be one column.")
    return frame.squeeze(axis="columns") if frame.shape[1] else pd.Series([])


def refuse_shared_ids(ids: pd.Series, uniforms: FloatArray, probabilities: FloatArray) -> None:
    """Refuse a few ids that stand for many rows, and point out one person's rows that differ."""
    person = pd.factorize(uniforms)[0]
    values = f"{called(ids.name, 'ids')} has {ids.nunique():,} different values in {len(ids):,}"
    rows_of_one = np.bincount(person)[person].mean()
    if rows_of_one > _MOST_ROWS_OF_ONE and len(person) / rows_of_one < _FEW_DRAWS:
        raise InputError(
            f"{values} rows, and so many rows share one that they cannot be one person's. They "
            "would share one draw, and the rule's rates and any promise would not hold. Give ",
            IDS,
            " only for a column that names each person.",
        )
    last = np.empty(len(person), dtype=int)
    last[person] = np.arange(len(person))
    if (np.abs(probabilities - probabilities[last[person]]) > _ROUNDING).any():
        warn(
            f"{values} rows, some shared by rows with different features. Rows with one id are "
            "taken for one person's, and share one draw."
        )


def refuse_restarted_ids(ids: pd.Series, probabilities: FloatArray, rule: Any) -> None:
    """Refuse a rule's third small batch of other people whose ids count from 0 or 1 again."""
    if len(ids) >= _SMALL_BATCH or not counts_from_the_start(ids):
        return
    before, restarts = _NUMBERED.get(rule, (probabilities, 0))
    both = min(len(before), len(probabilities))
    differs = bool((np.abs(before[:both] - probabilities[:both]) > _ROUNDING).any())
    if differs and restarts:
        raise row_numbers_refusal(ids)
    _NUMBERED[rule] = probabilities, restarts + differs


def counts_from_the_start(ids: pd.Series) -> bool:
    """Whether the ids are 0, 1, 2, … or 1, 2, 3, …."""
    written = [str(label) for label in ids.tolist()]
    numbers = [str(number) for number in range(len(ids) + 1)]
    return bool(written) and written in (numbers[:-1], numbers[1:])


def row_numbers_refusal(ids: pd.Series) -> InputError:
    """Return the error about ids that only number the rows of each batch."""
    return InputError(
        f"{called(ids.name, 'ids')} holds row numbers, so the first person of every batch would "
        "share one draw, and the rule's rates and any promise would not hold. Give ",
        IDS,
        " only for a column that names each person for good, or leave it out for fresh draws.",
    )


def _are_groups(values: Any, rule: Any) -> bool:
    """Tell groups from ids, and refuse what could be either if it matters."""
    frame = as_frame("ids", [values] if np.isscalar(values) else values)
    if frame.shape[1] != 1 or frame.empty:
        return frame.shape[1] > 1  # Groups can be crossed, and ids cannot.
    known = {str(label) for label in rule.known_groups}
    known |= {part for label in known for part in label.split(" / ")}
    codes, labels = factorize(frame.iloc[:, 0])
    familiar = np.array([str(label) in known for label in labels])
    if familiar.all():
        return True
    if len(labels) > len(codes) / 2:
        return False
    if familiar[codes].mean() > 0.5 or not rule.lottery_key:
        return True
    raise InputError(
        f"The argument after x has {len(labels):,} different values in {len(codes):,} rows, so it "
        "could be groups or ids. Give it as ",
        Argument("sensitive_features"),
        " or as ",
        IDS,
        ".",
    )
