"""A decision rule: a table of action probabilities, ready to apply and to save."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.checks import check_numbers
from subjfair.base.errors import InputError, warn
from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.base.wording import joined
from subjfair.beliefs.regressions.regression import Regression
from subjfair.presenting import units
from subjfair.presenting.blocks import Block, Table
from subjfair.rules.certificate import Certificate
from subjfair.rules.kinds.base import DecisionRule, index_of
from subjfair.rules.kinds.formulas import Formula, FromScores
from subjfair.rules.kinds.models import has_group_model
from subjfair.rules.kinds.standing import standing_in
from subjfair.rules.utility import Utility
from subjfair.tables.axis import Axis
from subjfair.tables.column import Column
from subjfair.tables.rows import as_frame
from subjfair.tables.uniforms import key_from


@dataclass(frozen=True, eq=False, repr=False)
class Rule(DecisionRule):
    """A rule π(a | x). Functions such as `credible_rule` make one, and `load` opens one.

    Examples
    --------
    >>> import subjfair as sf
    >>> cases = sf.datasets.make_lending(2000, rng=0)
    >>> belief = sf.DirichletNetwork().fit("income", "repaid", "group", data=cases)
    >>> rule = sf.bayes_rule(belief)
    >>> rule.decide(["low", "high"], ids=["A17", "B02"]).tolist()
    [0, 1]
    """

    cells: Axis
    payoffs: Utility
    policy: FloatArray  # [cell, action]
    fallback_policy: FloatArray  # [action], for a combination of values that fitting never saw
    method: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    policy_error: FloatArray | None = None
    steps: Mapping[str, FloatArray] | None = None
    certificate: Certificate | None = None
    key: bytes | None = None  # of people's uniform draws
    #: What decides any row, if the cells are only those that a regression was fitted to.
    formula: Formula | None = None
    table_first: bool = False  # Whether a fitted row keeps its own entry, not the formula's.
    #: Those entries by the rows' digests, once the rule has been saved without its rows.
    by_digest: Mapping[str, list[float]] | None = None
    #: ``[level, cell]``: what each cell is expected to gain, if `explain` is to read a table.
    scores: FloatArray | None = None
    _groups: tuple[Label, ...] = ()
    _notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        n_actions = len(self.payoffs.actions)
        shapes = {"policy": (len(self.cells), n_actions), "fallback_policy": (n_actions,)}
        for name, shape in shapes.items():
            values = check_numbers("Probabilities", getattr(self, name))
            if values.shape != shape or (np.abs(values.sum(axis=-1) - 1) > 1e-9).any():
                raise InputError(f"Probabilities must have shape {shape}, and rows that sum to 1.")
            object.__setattr__(self, name, values)
        if self.scores is not None and self.scores.shape != (n_actions - 1, len(self.cells)):
            raise InputError("There must be a score for each cell, at each level.")
        # NumPy's scalars become Python's, which JSON can hold.
        plain = {name: np.asarray(value).tolist() for name, value in self.settings.items()}
        object.__setattr__(self, "settings", plain)
        super().__post_init__()

    @property
    def table(self) -> pd.DataFrame:
        """The probability of each action in each cell.

        A regression's cells are its fitted rows, so a saved rule has none.
        """
        return self._by_cell(self.policy)

    @property
    def fallback(self) -> pd.Series:
        """The probabilities for a combination of known values that fitting never saw."""
        return pd.Series(self.fallback_policy, self._actions, name="fallback", copy=True)

    @property
    def standard_error(self) -> pd.DataFrame:
        """The Monte Carlo error of a sampling rule's `table`; zero where nothing was estimated."""
        errors = self.policy_error
        return self._by_cell(np.zeros(self.policy.shape) if errors is None else errors)

    @property
    def trace(self) -> pd.DataFrame | None:
        """The objective, utility and dependence at each step, if gradient ascent was used."""
        return None if self.steps is None else pd.DataFrame(self.steps).rename_axis("step")

    @property
    def bins(self) -> dict[Label, list[float]]:
        """The edges of each binned feature, in the form that `DirichletNetwork.fit` takes."""
        return {c.name: list(c.edges) for c in self.cells.columns if c.edges is not None}

    def explain(self, x: Any, sensitive_features: Any = None) -> pd.DataFrame:
        """Return each row's ``score``, ``cutoff`` and ``margin``, and its ``probability``.

        This is for credible and marginal rules. The score is what selection is expected to gain.
        The cut-off is the score at which the probability of selection reaches one half, or NaN if
        there is no such score. With more than two actions in order, each level has its own
        columns, such as ``score_from_large``.
        """
        if not self.explains:
            raise InputError(
                "explain is for a credible or marginal rule whose actions are two, or are in "
                "order. Use this rule's probabilities instead."
            )
        policy = self.policy_for(x, sensitive_features)
        if self.formula:
            x = self.formula.regression.with_groups(x, sensitive_features)
        return pd.DataFrame(standing_in(self, x, policy), index_of(x))

    @property
    def explains(self) -> bool:
        is_ranked = len(self.payoffs.actions) == 2 or self.payoffs.function or self.is_monotone
        is_scored = self.formula or self.scores is not None
        return bool(self.method in ("credible", "marginal") and is_ranked and is_scored)

    @property
    def is_monotone(self) -> bool:
        """Whether the rule was asked to rise with the score."""
        return bool(self.settings.get("monotone"))

    @property
    def regression(self) -> Regression | None:
        return self.formula.regression if self.formula else None

    @property
    def _holds_group_model(self) -> bool:
        return isinstance(self.formula, FromScores) and has_group_model(self.formula.scores)

    def without_rows(self) -> "Rule":
        """Drop a regression's table, whose cells can be the fitted people's own features."""
        if not self.formula:
            return self
        binned = any(column.edges is not None for column in self.cells.columns)
        if self.table_first and (binned or None not in self.levels.values()):
            return self  # Its cells are combinations of labels, like those of any table.
        by_digest = self.by_digest
        if self.table_first:
            by_digest = dict(zip(self._digests(self.cells), self.policy.tolist(), strict=True))
        return replace(
            self,
            cells=Axis.empty(Column(name) for name in self.cells.names),
            policy=np.empty((0, len(self.payoffs.actions))),
            policy_error=None,
            scores=None,
            key=self.lottery_key,
            table_first=False,
            by_digest=by_digest,
        )

    def _digests(self, cells: Axis) -> list[str]:
        """Return keyed hashes, by which rows can be known again but not read."""
        digests = []
        for codes in cells.codes:
            labels = [
                column.levels[code] for column, code in zip(cells.columns, codes, strict=True)
            ]
            row = json.dumps([int(label) if isinstance(label, bool) else label for label in labels])
            digests.append(blake2b(row.encode(), key=self.lottery_key, digest_size=8).hexdigest())
        return digests

    def statement(self) -> list[Block]:
        if self.formula:  # Its table is of real people, whom a report must not show.
            return [
                "The rule works out each person's probability of each decision from "
                f"{self.formula.regression.source} of the outcome, and draws one."
                f"{self._what_it_reads()}"
            ]
        names = self.cells.names if self.cells.is_named else ["features"]
        text = (
            f"The rule looks a person up by their {joined(names)}, and draws the decision with the "
            "probabilities in their row."
        )
        labels = self.cells.labels
        policy = self.policy
        if not self.cells.is_complete:
            labels = ["Any combination not listed", *labels]
            policy = np.vstack([self.fallback_policy, policy])
        index = pd.Index(labels, name=" / ".join(map(str, names)), dtype=object)
        frame = pd.DataFrame(policy, index, self._actions).add_prefix("Decision ")
        return [text, Table.of("The probability of each decision", frame, units.SHARE)]

    def data(self) -> dict[str, Any]:
        return {"bins": self.bins}

    def fingerprints(self) -> dict[str, tuple[Any, FloatArray]]:
        return {"Rule": (self.cells.labels, np.round(self.policy, 6))}

    @property
    def draws_lots(self) -> bool:
        return bool((self.policy.max(axis=1) < 1 - 1e-6).any())

    @property
    def caveats(self) -> tuple[str, ...]:
        """Reasons to doubt the regression that the rule rests on, if it does."""
        return self.formula.regression.caveats if self.formula else ()

    def to_pandas(self) -> pd.DataFrame:
        """Return `table`."""
        return self.table

    def policy_for(self, x: Any, sensitive_features: Any) -> FloatArray:
        if self.formula:
            x = self.formula.regression.with_groups(x, sensitive_features)
            policy = self.formula.policy_for(x, self.payoffs)
            if self.table_first:
                entries = self.cells.find(as_frame("x", x))
                policy[entries >= 0] = self.policy[entries[entries >= 0]]
            elif self.by_digest and len(policy):
                distinct, _, entries = self.cells.learn(as_frame("x", x))
                digests = self._digests(distinct)
                for row, entry in enumerate(entries):
                    policy[row] = self.by_digest.get(digests[entry], policy[row])
            return policy
        entries = self.cells.locate(as_frame("x", x))
        warn_of_fallback((entries < 0).sum(), len(entries))
        return self._rows(entries)

    def policy_on(self, cells: Axis, sensitive_features: Any = None) -> FloatArray:
        if cells is self.cells:
            return self.policy.copy()
        if self.formula:
            return super().policy_on(cells)
        entries = self.cells.match(cells)
        if unseen := (entries < 0).sum():
            warn(f"{unseen:,} of the belief's cells are new to the rule, and get its fallback.")
        return self._rows(entries)

    @property
    def levels(self) -> dict[Label, tuple[Label, ...] | None]:
        if self.formula:
            return dict(self.formula.regression.levels)
        return {c.name: c.levels if c.edges is None else None for c in self.cells.columns}

    @property
    def lottery_key(self) -> bytes:
        return self.key or key_from(self.policy.astype("<f8").tobytes())

    def _rows(self, entries: IntArray) -> FloatArray:
        return np.vstack([self.policy, self.fallback_policy])[entries]  # -1 is the fallback.

    def _by_cell(self, values: FloatArray) -> pd.DataFrame:
        return pd.DataFrame(values, self.cells.index("cell"), self._actions, copy=True)


def warn_of_fallback(n_unseen: int, n_rows: int) -> None:
    """Say how many rows get a table's fallback, if any do."""
    if n_unseen:
        warn(
            f"{n_unseen:,} of {n_rows:,} rows combine feature values in a way that fitting "
            "never saw. They get the rule's fallback probabilities."
        )
