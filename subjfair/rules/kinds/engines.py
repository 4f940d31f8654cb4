"""Deciding on a table in the engine that holds it, as `decide` would in pandas."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import narwhals as nw
import numpy as np
import pandas as pd

from subjfair.base.checks import check_columns, refusal
from subjfair.base.errors import Argument, InputError
from subjfair.base.types import IntArray, Seed
from subjfair.rules.kinds.lottery import actions_at
from subjfair.tables.column import as_values
from subjfair.tables.engines import EngineSource, as_engine_table, may_be_stream
from subjfair.tables.extending import EngineColumns, NewColumn
from subjfair.tables.uniforms import key_from, seed_of, uniforms_of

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
    ids: str | None
    key: bytes  # of people's uniform draws

    @property
    def reads(self) -> list[str]:
        """The names of all those columns."""
        return [*dict.fromkeys([*self.features, *self.groups, *_names("ids", self.ids)])]

    def choose(self, rows: pd.DataFrame) -> IntArray:
        """Return the position of each row's action, which does not depend on the other rows."""
        policy = self.rule.policy_for(rows[self.features], self._groups_in(rows))
        if self.ids is not None and self.key:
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

    def try_on(self, source: EngineSource) -> None:
        """Refuse now what the first rows show, and ids that do not name people."""
        first = source.first_of(self.reads)
        if len(first):
            self.choose(first)
        if self.ids is None or not self.key:
            return
        # A batch cannot tell whether its ids come again in the others.
        rows = source.most_repeated(self.reads, self.ids)
        if len(rows):
            groups = self._groups_in(rows)
            self.rule.decide(rows[self.features], ids=rows[self.ids], sensitive_features=groups)

    def _groups_in(self, rows: pd.DataFrame) -> pd.DataFrame | None:
        return rows[self.groups] if self.groups else None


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
        ids=ids,
        key=key_from(seed_of(rng)) if key and rng is not None else key,
    )
    check_columns(deciding.reads, present)
    if may_be_stream(data):
        data = data.materialize()
    deciding.try_on(EngineSource(data))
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
