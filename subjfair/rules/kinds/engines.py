"""Deciding on a table in the engine that holds it, as `decide` would in pandas."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import narwhals as nw
import numpy as np
import pandas as pd

from subjfair.base.checks import check_columns, refusal
from subjfair.base.errors import Argument, InputError
from subjfair.base.types import FloatArray, IntArray, Seed
from subjfair.rules.kinds.ids import (
    MOST_ROWS_OF_ONE,
    IdCounts,
    is_drawn,
    judge_ids,
    refuse_restarted_ids,
    rows_differ,
)
from subjfair.rules.kinds.lottery import actions_at, key_of
from subjfair.tables.column import as_values
from subjfair.tables.engines import EngineSource, as_engine_table, may_be_stream
from subjfair.tables.extending import EngineColumns, NewColumn
from subjfair.tables.uniforms import uniforms_of

if TYPE_CHECKING:
    from subjfair.rules.kinds.base import DecisionRule

_CERTAIN = 1 - 1e-6  # A solver leaves less than this to chance only by rounding.
_REFUSAL = (
    "A score is missing or infinite, or a group is one that the rule was not fitted on. "
    "A cut-off cannot decide on those."
)


@dataclass(frozen=True)
class Deciding:
    """A rule, with the names of the columns that it is given."""

    rule: "DecisionRule"
    features: Sequence[str]
    groups: Sequence[str]
    ids: str | None  # None too if the rule draws no lots
    key: bytes  # of people's uniform draws

    @property
    def reads(self) -> list[str]:
        """The names of all those columns."""
        return [*dict.fromkeys([*self.features, *self.groups, *_names("ids", self.ids)])]

    def choose(self, rows: pd.DataFrame) -> IntArray:
        """Return the position of each row's action, which does not depend on the other rows."""
        policy = self._policy(rows)
        if self.ids is not None:
            uniforms = uniforms_of(rows[self.ids], self.key)
            return np.asarray(actions_at(pd.DataFrame(policy), uniforms))
        if self.key and (policy.max(axis=1) < _CERTAIN).any():
            raise InputError(
                "This rule leaves some decisions to chance, so give ",
                Argument("ids"),
                " the name of a column that identifies each person. Their decision is then the "
                "same however the table is split, and however often it is read.",
            )
        return np.asarray(policy.argmax(axis=1))

    def express(self, columns: EngineColumns) -> nw.Expr | None:
        """Return `choose` as an expression, if the rule has one for columns of these types."""
        features = {name: columns[name] for name in self.features}
        return self.rule.expression(features, {name: columns[name] for name in self.groups})

    def try_on(self, source: EngineSource, spare_name: str) -> None:
        """Refuse now what the first rows show, and ids that do not name people."""
        first = source.first_of(self.reads)
        if len(first):
            self.choose(first)
        if self.ids is None:
            return
        # A batch cannot tell whether its ids come again in the others.
        rows = source.most_repeated(self.reads, self.ids)
        if not len(rows):
            return
        person, _ = pd.factorize(uniforms_of(rows[self.ids], self.key))
        policy = self._policy(rows)
        drawn = is_drawn(policy)
        differ = rows_differ(person[drawn], policy[drawn])
        judge_ids(self.ids, self._count_ids(source, spare_name), differ=differ)
        if drawn.any():
            refuse_restarted_ids(rows[self.ids], policy, self.rule)

    def _count_ids(self, source: EngineSource, spare_name: str) -> IdCounts:
        sizes = source.id_sizes(self.ids)
        counts = IdCounts(
            n_rows=sum(size * n_ids for size, n_ids in sizes.items()), n_ids=sum(sizes.values())
        )
        # Finding the drawn rows takes a pass through the rule, and cannot refuse ids this rare.
        if max(sizes, default=0) <= MOST_ROWS_OF_ONE:
            return counts
        drawn = NewColumn(
            name=spare_name,
            labels=[0, 1],
            reads=self.reads,
            choose=lambda rows: is_drawn(self._policy(rows)).astype(int),
            express=lambda _: None,
            refusal=_REFUSAL,
        )
        sizes = EngineSource(drawn.added_to(source.data)).id_sizes(self.ids, where=spare_name)
        return counts._replace(
            n_drawn=sum(size * n_ids for size, n_ids in sizes.items()),
            n_pairs=sum(size**2 * n_ids for size, n_ids in sizes.items()),
        )

    def _policy(self, rows: pd.DataFrame) -> FloatArray:
        return self.rule.policy_for(rows[self.features], rows[self.groups] if self.groups else None)


def add_decisions(
    rule: "DecisionRule",
    data: Any,
    *,
    ids: str | None,
    rng: Seed,
    features: Any,
    sensitive_features: Any,
    name: str,
) -> Any:
    """Return `DecisionRule.with_decisions`."""
    present = as_engine_table(data).collect_schema().names()
    if not isinstance(name, str) or not name:
        raise refusal("name", f"must be a name for the column of decisions, not {name!r}.")
    if name.lower() in {str(each).lower() for each in present}:  # DuckDB ignores case.
        raise InputError(
            f"The table has a column {name!r} already. Give another ", Argument("name"), "."
        )
    if not isinstance(ids, str | None):
        raise refusal("ids", "must be the name of one column.")
    groups = _names("sensitive_features", sensitive_features)
    key = rule.lottery_key
    deciding = Deciding(
        rule=rule,
        features=_names("features", features) or _own_features(rule, present, bool(groups)),
        groups=groups,
        ids=ids if key else None,
        key=key_of(rule, rng) if key else key,
    )
    check_columns([*deciding.reads, *_names("ids", ids)], present)
    if deciding.ids is not None:
        _check_type_of_ids(data, deciding.ids)
    if may_be_stream(data):
        data = data.materialize()
    deciding.try_on(EngineSource(data), spare_name=name)
    labels = as_values(rule.payoffs.actions.labels)
    column = NewColumn(
        name=name,
        labels=(labels.astype(str) if labels.dtype == object else labels).tolist(),
        reads=deciding.reads,
        choose=deciding.choose,
        express=deciding.express,
        refusal=_REFUSAL,
    )
    return column.added_to(data)


def _check_type_of_ids(data: Any, ids: str) -> None:
    """Refuse ids that an engine may spell otherwise than pandas, since a draw hashes their text."""
    table = as_engine_table(data)
    if table.implementation.is_pandas() or table.implementation.is_dask():
        return
    dtype = table.collect_schema()[ids]
    is_text = dtype in (nw.String, nw.Categorical, nw.Enum)
    is_integer = dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)
    if not (is_text or is_integer or dtype.is_float()):
        raise refusal(
            "ids",
            f"must name a column of text, floats or integers of up to 64 bits, and {ids!r} is not "
            "one. Engines spell other types in their own ways, which would change people's "
            "decisions. Cast the ids to text, in the same way wherever you decide.",
        )


def _names(argument: str, given: Any) -> list[str]:
    if given is None:
        return []
    if isinstance(given, str):
        return [given]
    if not isinstance(given, list | tuple) or not all(isinstance(each, str) for each in given):
        raise refusal(argument, "must be the name of a column, or a list of names.")
    return [*given]


def _own_features(rule: "DecisionRule", present: Sequence[str], has_groups: bool) -> list[str]:
    """Return the columns that a rule was fitted to. Groups that are given may have other names."""
    first, *others = [*rule.levels] or present[:1]  # A rule may read nothing.
    if not isinstance(first, str):
        raise InputError(
            "The rule was fitted to columns with no names. Name them in order, with ",
            Argument("features"),
            ".",
        )
    named = [name for name in others if isinstance(name, str)]
    return [first, *(name for name in named if name in present or not has_groups)]
