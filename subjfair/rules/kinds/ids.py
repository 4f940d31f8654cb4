"""Reading the ids that a lottery draws by, and refusing whatever does not name people."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast
from weakref import WeakKeyDictionary

import narwhals as nw
import numpy as np
import pandas as pd

from subjfair.base.checks import called, check_columns
from subjfair.base.errors import Argument, InputError, warn
from subjfair.base.types import BoolArray, FloatArray, IntArray
from subjfair.tables.column import factorize
from subjfair.tables.rows import aligned_frames, as_frame

Method = TypeVar("Method", bound=Callable[..., Any])

IDS = Argument("ids", "{}", "--id")
_FEW_DRAWS = 30  # do not average out
MOST_ROWS_OF_ONE = 30  # A person may come every month for two years.
_SMALL_BATCH = 100
_ROUNDING = 1e-9

# For each rule, the last small batch that was numbered from the start, and how many such batches
# have differed from the one before. No single batch can show that its numbers restart.
_NUMBERED: WeakKeyDictionary[Any, tuple[FloatArray, int]] = WeakKeyDictionary()


class IdCounts(NamedTuple):
    """How a whole table's rows share ids."""

    n_rows: int
    n_ids: int
    n_drawn: int = 0  # rows that are left to chance
    n_pairs: int = 0  # of drawn rows with one id, each row with itself too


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


def is_drawn(probabilities: FloatArray) -> BoolArray:
    """Whether each row's decision is left to chance."""
    return np.asarray((probabilities < 1).all(axis=1))


def refuse_shared_ids(name: Any, parts: Iterable[tuple[FloatArray, FloatArray]]) -> None:
    """Count the ids for `judge_ids`.

    Each part is some people's uniform draws and probabilities, and has all of their rows.
    """
    n_rows = 0
    n_ids = 0
    n_drawn = 0
    n_pairs = 0
    differ = False
    for uniforms, probabilities in parts:
        person, distinct = pd.factorize(uniforms)
        n_rows += len(person)
        n_ids += len(distinct)
        drawn = is_drawn(probabilities)
        n_drawn += drawn.sum()
        n_pairs += (np.bincount(person[drawn]) ** 2).sum()
        if len(distinct) < len(person):
            differ |= rows_differ(person[drawn], probabilities[drawn])
    judge_ids(name, IdCounts(n_rows, n_ids, n_drawn, n_pairs), differ=differ)


def judge_ids(name: Any, counts: IdCounts, *, differ: bool) -> None:
    """Refuse a few ids that stand for many rows, and point out one person's rows that `differ`."""
    values = f"{called(name, 'ids')} has {counts.n_ids:,} different values in {counts.n_rows:,}"
    rows_of_one = counts.n_pairs / max(counts.n_drawn, 1)
    if rows_of_one > MOST_ROWS_OF_ONE and counts.n_drawn / rows_of_one < _FEW_DRAWS:
        raise InputError(
            f"{values} rows, and so many rows share one that they cannot be one person's. They "
            "would share one draw, and the rule's rates and any promise would not hold. Give ",
            IDS,
            " only for a column that names each person.",
        )
    if differ:
        warn(
            f"{values} rows, some shared by rows with different features. Rows with one id are "
            "taken for one person's, and share one draw."
        )


def rows_differ(person: IntArray, probabilities: FloatArray) -> bool:
    """Whether any row's probabilities are not those of its person's last row."""
    last = np.empty(person.max(initial=0) + 1, dtype=int)
    last[person] = np.arange(len(person))
    return bool((np.abs(probabilities - probabilities[last[person]]) > _ROUNDING).any())


def refuse_restarted_ids(ids: pd.Series, probabilities: FloatArray, rule: Any) -> None:
    """Refuse a rule's third small batch of other people whose ids count from 0 or 1 again."""
    if len(ids) >= _SMALL_BATCH or not (counts_from(ids, 0) or counts_from(ids, 1)):
        return
    before, restarts = _NUMBERED.get(rule, (probabilities, 0))
    both = min(len(before), len(probabilities))
    differs = bool((np.abs(before[:both] - probabilities[:both]) > _ROUNDING).any())
    if differs and restarts:
        raise row_numbers_refusal(ids)
    _NUMBERED[rule] = probabilities, restarts + differs


def counts_from(ids: pd.Series, start: int) -> bool:
    """Whether the ids are `start` and the numbers that follow it."""
    return all(str(label) == str(number) for number, label in enumerate(ids.tolist(), start))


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
