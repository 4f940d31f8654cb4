"""What every rule does, whichever kind it is."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from subjfair.base.checks import listing
from subjfair.base.errors import InputError
from subjfair.base.types import FilePath, FloatArray, Label, Seed
from subjfair.beliefs.regressions.regression import Regression
from subjfair.measures.dependence import dependence
from subjfair.measures.tables import apply_policy, expected_utility
from subjfair.presenting.blocks import MOST_ROWS, Block
from subjfair.presenting.findings import Findings
from subjfair.presenting.hiding import Hidden
from subjfair.presenting.result import DetailedResult
from subjfair.promises.promise import Gap, Parity, usual_gaps
from subjfair.rules.certificate import Certificate
from subjfair.rules.kinds.engines import add_decisions
from subjfair.rules.kinds.findings import rule_findings, use_of_group
from subjfair.rules.kinds.ids import check_ids, groups_or_ids
from subjfair.rules.kinds.lottery import draw_actions
from subjfair.rules.utility import Utility
from subjfair.tables.axis import Axis
from subjfair.tables.extending import EngineColumns
from subjfair.tables.features import rows_of
from subjfair.tables.space import Space


class DecisionRule(DetailedResult):
    """Anything that gives each row the probability of each action.

    Attributes
    ----------
    method : str
        How the rule was chosen, such as "bayes", "parametric" or "certified".
    settings : mapping
        The arguments that it was chosen with, and what its solver reported.
    certificate : Certificate or None
        The promise of a certified rule.
    """

    payoffs: Utility
    method: str
    settings: Mapping[str, Any]
    certificate: Certificate | None
    _groups: tuple[Label, ...] = ()  # in fitting, if no certificate names them
    _notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # A certificate is also read by itself, and an earlier release's file does not say this.
        if self.certificate:
            certificate = replace(
                self.certificate,
                reads_group=self.reads_group,
                infers_groups=self.infers_groups,
                use_of_group=use_of_group(self),
            )
            object.__setattr__(self, "certificate", certificate)

    @property
    def utility(self) -> Any:
        """What the rule was chosen by: a table of outcomes by actions, or a function."""
        function = self.payoffs.function
        return function.code if function else self.payoffs.to_pandas()

    def probabilities(self, x: Any, sensitive_features: Any = None) -> pd.DataFrame:
        """Return the probability of each action for each row of `x`.

        A frame's columns are found by name, and its others are ignored. A label that fitting never
        saw is refused, and so is a gap in a column that had none. A `Rule` gives a new combination
        of known values its `fallback`, with a warning. Only a group-aware rule reads the groups.
        """
        return pd.DataFrame(self.policy_for(x, sensitive_features), index_of(x), self._actions)

    @groups_or_ids
    def decide(
        self, x: Any, ids: Any = None, rng: Seed = None, *, sensitive_features: Any = None
    ) -> pd.Series:
        """Draw an action for each row of `x`.

        With `ids`, a person's decision depends only on their id, their features and the key: not
        on the order of the rows or on who else is in the batch. The key is the rule's own, or
        comes from `rng`. An id must belong to one person for good, so row numbers that restart in
        each batch are not ids.

        Without `ids`, each row is a fresh draw. A seed repeats the draws for the same batch, unless
        the batch is so small that other people could look the same. Cut-offs draw nothing.

        As in `probabilities`, the groups may follow `x` with no keyword.
        """
        probabilities = self.probabilities(x, sensitive_features)
        return draw_actions(probabilities, check_ids(x, ids, len(probabilities)), rng, self)

    def with_decisions(
        self,
        data: Any,
        *,
        ids: str | None = None,
        rng: Seed = None,
        features: str | Sequence[str] | None = None,
        sensitive_features: str | Sequence[str] | None = None,
        name: str = "decision",
    ) -> Any:
        """Return a table with a further column of decisions, made by the table's own engine.

        Each id gets the decision that `decide` gives it. A lazy table stays lazy, so a bad row
        beyond the first ones is refused when the result is read.

        Parameters
        ----------
        data : pandas, Polars, PyArrow, DuckDB or Dask table
            The people to decide on. The result is a table of the same kind.
        ids : str, optional
            The column that identifies people. It is needed if any decision is left to chance.
        rng : int or numpy.random.Generator, optional
            As in `decide`.
        features : str or list of str, optional
            The columns of the features, or of the score, if they had no names in fitting.
        sensitive_features : str or list of str, optional
            The columns of the groups, likewise. Only a group-aware rule reads them.
        name : str
            What to call the new column.
        """
        return add_decisions(
            self,
            data,
            ids=ids,
            rng=rng,
            features=features,
            sensitive_features=sensitive_features,
            name=name,
        )

    def expression(self, x: EngineColumns, groups: EngineColumns) -> nw.Expr | None:
        """Return the position of each row's action, if an engine can work it out by itself.

        It is −1 for a row that `policy_for` would refuse.
        """
        return None

    def save(self, path: FilePath) -> None:
        """Write the rule as versioned JSON, whole or not at all. `load` opens it."""
        from subjfair.storage.rules import save_rule  # The formats depend on this class.

        save_rule(self, path)

    def findings(self, hide_under: int = 0) -> Findings:
        """Return the promise and the rule itself, and then what it does to people."""
        if certificate := self.certificate:
            return rule_findings(self, certificate.effects, certificate.hidden(hide_under))
        return rule_findings(self, None, Hidden())

    @abstractmethod
    def statement(self) -> list[Block]:
        """Say how the rule decides, and set it out in a table."""

    def data(self) -> dict[str, Any]:
        """Return what programs read of this kind of rule, among its findings."""
        return {}

    def fingerprints(self) -> dict[str, tuple[Any, FloatArray]]:
        """Return the labelled numbers that are the whole rule, unless a model stands behind it."""
        table = self.to_pandas()
        return {"Rule": (table.index.tolist(), np.round(table.to_numpy(), 6))}

    @abstractmethod
    def policy_for(self, x: Any, sensitive_features: Any) -> FloatArray:
        """Return ``policy[row, action]``."""

    @property
    @abstractmethod
    def levels(self) -> dict[Label, tuple[Label, ...] | None]:
        """The labels of each column that a saved rule reads: None for numbers, () for free text."""

    @property
    @abstractmethod
    def lottery_key(self) -> bytes:
        """The key of people's draws when no seed is given. It is empty if nothing is drawn."""

    def policy_on(self, cells: Axis, sensitive_features: Any = None) -> FloatArray:
        """Return ``policy[cell, action]`` for a belief's cells, which need not be the rule's."""
        if binned := [column.name for column in cells.columns if column.edges is not None]:
            raise InputError(
                f"The belief has binned {binned[0]!r}, and this rule reads exact values. "
                "Use a belief from LogisticNetwork."
            )
        return self.policy_for(rows_of(cells), sensitive_features)

    @property
    def regression(self) -> Regression | None:
        """The regression that scores people for the rule, if one does."""
        return None

    @property
    def explains(self) -> bool:
        """Whether `explain` can say where each person stands."""
        return False

    @property
    def notes(self) -> tuple[str, ...]:
        """What a rule with no certificate should say of itself, such as large inversions."""
        return self._notes

    @property
    def caveats(self) -> tuple[str, ...]:
        """Reasons to doubt the regression that the rule rests on, if it does."""
        return ()

    @property
    def reads_group(self) -> bool:
        """Whether the rule is known to read the group, by itself or among its features."""
        return bool(getattr(self, "group_aware", False) or self.settings.get("reads_group"))

    @property
    def infers_groups(self) -> bool:
        """Whether the rule holds a model of the groups, or moves decisions by one."""
        return self._holds_group_model or bool(self.moved_by_proxy and not self.reads_group)

    @property
    def _holds_group_model(self) -> bool:
        return False

    @property
    def moved_by_proxy(self) -> str:
        """What the rule moves by what people's features say of their group, if anything."""
        if self.settings.get("monotone"):
            return ""
        is_moved = self.settings.get("fairness_weight")
        if self.certificate:
            compares = any(isinstance(each, Parity) for each in self.certificate.promises)
            is_moved = self.certificate.constrained and compares
        return "probabilities" if is_moved else ""

    @property
    def draws_lots(self) -> bool:
        """Whether any decision may be left to chance."""
        return bool(self.lottery_key)

    def selection(self, positive: Any = None) -> int:
        """Return which of two actions counts as selection: the second, if nothing says."""
        positive = self.positive_outcome(positive)
        selected = self.payoffs.selecting(positive, self.settings.get("selected")).selected
        return 1 if selected is None else selected

    def _what_it_reads(self) -> str:
        named = [name for name in self.levels if isinstance(name, str)]
        return f" The rule reads {listing(named, most=MOST_ROWS)}." if named else ""

    @property
    def known_groups(self) -> tuple[Label, ...]:
        """The labels of the groups in fitting, as far as the rule recorded them."""
        if self.certificate is None:
            return self._groups
        pooled = [member for pool in self.certificate.pooled for member in pool]
        return (*self.certificate.groups, *self.certificate.left_out, *pooled)

    @property
    def _actions(self) -> pd.Index:
        return self.payoffs.actions.index("action")

    @property
    def powers(self) -> tuple[float, float]:
        """The p and q of the rule's own measure of dependence."""
        return self.settings.get("p", 2), self.settings.get("q", 2)

    @property
    def criteria(self) -> list[str]:
        """The criteria that the rule makes a promise about."""
        promises = self.certificate.promises if self.certificate else ()
        return list(dict.fromkeys(promise.criterion for promise in promises))

    def positive_outcome(self, given: Any = None) -> Any:
        """Return the positive outcome that was given, or else the rule's own if it has one."""
        return self.settings.get("positive") if given is None else given

    def scores_in(self, space: Space, joint: FloatArray) -> dict[str, FloatArray]:
        """Return the rule's utility, dependence and gaps in each draw."""
        decisions = apply_policy(self.policy_on(space.cells), joint)
        payoffs = Utility.of(self.payoffs, space.outcomes)
        labels = payoffs.labels(self.positive_outcome())
        gaps = dict.fromkeys([*usual_gaps(labels, of="decision"), *map(Gap, self.criteria)])
        scores = {
            "dependence": dependence(decisions, *self.powers),
            **{gap.name: gap.in_draws(decisions, labels) for gap in gaps},
        }
        if not labels.outcomes:
            del scores["dependence"]
        # A table of decisions does not hold what is at stake for each person.
        if payoffs.table is None or "stakes" in self.settings:
            return scores
        return {"utility": expected_utility(decisions, payoffs.table), **scores}


def index_of(x: Any) -> pd.Index | None:
    """Return the index that results about the rows of `x` should have."""
    return x.index if isinstance(x, pd.Series | pd.DataFrame) else None
