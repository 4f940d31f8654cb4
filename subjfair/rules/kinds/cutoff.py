"""A rule that selects whoever reaches a cut-off, with no coin flips."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd

from subjfair.base.checks import called, check_columns, listing, refusal
from subjfair.base.errors import Argument, InputError
from subjfair.base.types import BoolArray, FloatArray, IntArray, Label
from subjfair.base.wording import counted
from subjfair.beliefs.regressions.regression import Regression
from subjfair.measures.choice import level_gains, with_first
from subjfair.presenting import units
from subjfair.presenting.blocks import MOST_ROWS, Block, Detail, Field, Section, Table
from subjfair.presenting.common import group_field
from subjfair.presenting.findings import Findings
from subjfair.presenting.units import Unit
from subjfair.rules.certificate import Certificate
from subjfair.rules.kinds.base import DecisionRule, index_of
from subjfair.rules.kinds.explaining import REASONS, at_level, most_against
from subjfair.rules.kinds.expressions import (
    first_that_holds,
    is_plain_number,
    level_reached,
    memberships,
)
from subjfair.rules.kinds.improvement import Improvement
from subjfair.rules.kinds.models import Estimates, ScoreModels, has_group_model
from subjfair.rules.kinds.scorecard import Scorecard
from subjfair.rules.utility import Utility
from subjfair.tables.axis import Axis
from subjfair.tables.column import as_numbers
from subjfair.tables.extending import EngineColumns
from subjfair.tables.rows import Rows, aligned_frames, as_frame, first_row


class WeightedScore(NamedTuple):
    """A score from fitted models: the outcomes' probabilities, weighted, times any stakes.

    With no `weights` there is a score for each level: what it is expected to gain.
    """

    models: ScoreModels
    weights: FloatArray | None  # [outcome]

    def of(self, estimates: Estimates) -> FloatArray:
        """Return each row's score, or ``scores[level, row]``."""
        return score_of(estimates, self.weights)


def score_of(estimates: Estimates, weights: FloatArray | None) -> FloatArray:
    """Return a `WeightedScore`."""
    if weights is None:
        assert estimates.gains is not None
        return level_gains(with_first(estimates.gains))
    stakes = 1 if estimates.stakes is None else estimates.stakes
    return np.asarray(weights @ estimates.probabilities * stakes)


@dataclass(frozen=True, eq=False, repr=False)
class CutoffRule(DecisionRule):
    """Selects whoever's score reaches their cut-off. `cutoff_rule` makes one, and `load` opens one.

    It is also the rule of a `FairClassifier` with ``randomized=False``. If that is group-blind, a
    person's cut-off is the average of the groups', weighted by how likely their features make each.

    With more than two actions, in order, each after the first has cut-offs of its own. A person
    moves up from one action to the next for as long as they reach its cut-off.

    Attributes
    ----------
    group_aware : bool
        Whether deciding reads the group.
    lower_is_better : bool
        Whether scores at or below the cut-off are selected, in place of those at or above it.
    improvement : Improvement or None
        What `search_alternatives` showed of the rule, if that made it.
    """

    #: What gives the scores: models, a scorecard, or the name of the column if it had one.
    source: WeightedScore | Scorecard | Label | None
    groups: Axis
    positions: IntArray  # [group], among the cut-offs
    values: FloatArray  # the cut-offs, or ``[level, cut-off]`` for more than two actions
    group_aware: bool
    lower_is_better: bool
    payoffs: Utility
    selected: int
    settings: Mapping[str, Any]
    certificate: Certificate | None
    improvement: Improvement | None = None

    method = "cut-off"

    @property
    def cutoffs(self) -> Any:
        """Each group's cut-off. An infinite one selects everyone, or nobody.

        With more than two actions it is a frame, with a column for each after the first.
        """
        groups = self.groups.index("group")
        if self.values.ndim == 1:
            return pd.Series(self.values[self.positions], groups, name="cutoff")
        return pd.DataFrame(self.values.T[self.positions], groups, self._actions[1:])

    @property
    def scorecard(self) -> pd.DataFrame | None:
        """The ``points`` at each feature and value, if the score is a sum of those.

        A number's points are interpolated between the values listed, and are flat beyond them.
        """
        return self.source.to_pandas() if isinstance(self.source, Scorecard) else None

    def explain(self, x: Any, sensitive_features: Any = None) -> pd.DataFrame:
        """Return each row's ``score``, ``cutoff`` and ``margin``, and its ``decision``.

        The margin is how far the score is on the right side of the cut-off. A classifier's rule
        adds reasons, as `FairClassifier.explain` describes. With more than two actions, each level
        has its own columns, such as ``score_from_large``.
        """
        scores, cutoffs = self._scores_and_cutoffs(x, sensitive_features)
        columns: dict[str, Any] = {}
        for level, (score, cutoff) in enumerate(zip(scores, cutoffs, strict=True), start=1):
            margin = cutoff - score if self.lower_is_better else score - cutoff
            found = {"score": score, "cutoff": cutoff, "margin": margin}
            columns |= at_level(found, self.payoffs.actions.labels, level)
        columns["decision"] = self._actions[self._chosen(scores, cutoffs)]
        if isinstance(self.source, WeightedScore) and self.source.weights is not None:
            models = self.source.models
            columns |= most_against(models.contributions(x, self.source.weights), REASONS)
            columns |= most_against(models.contributions(x, -self.values, True), ("cutoff_reason",))
        if isinstance(self.source, Scorecard):
            columns |= most_against(self.source.contributions(x), REASONS)
        return pd.DataFrame(columns, index_of(x))

    def findings(self, hide_under: int = 0) -> Findings:
        findings = super().findings(hide_under)
        if isinstance(self.source, Scorecard):
            points = Section("The scorecard", self._points, Detail.REPORT)
            findings = replace(findings, sections=[*findings.sections, points])
        return self.improvement.added_to(findings, hide_under) if self.improvement else findings

    def _points(self) -> list[Block]:
        fields = [
            Field("Feature", "feature", units.TEXT),
            Field("Value", "value"),
            Field("Points", "points", units.CHANGE),
        ]
        text = "A number's points are interpolated between these values, and are flat beyond them."
        return [text, Table("", self.scorecard, fields)]

    @property
    def explains(self) -> bool:
        return True

    @property
    def regression(self) -> Regression | None:
        return getattr(getattr(self.source, "models", None), "regression", None)

    def policy_for(self, x: Any, sensitive_features: Any) -> FloatArray:
        chosen = self._chosen(*self._scores_and_cutoffs(x, sensitive_features))
        return np.asarray(np.eye(len(self.payoffs.actions))[chosen])

    def expression(self, x: EngineColumns, groups: EngineColumns) -> nw.Expr | None:
        if isinstance(self.source, WeightedScore | Scorecard):
            return None
        header = pd.DataFrame(columns=[*x])
        score, *others = (x[name] for name in self._score_in(header))
        if others or not is_plain_number(score):
            return None
        cutoffs = np.atleast_2d(self.values).T
        actions = [level_reached(score, own, self.lower_is_better) for own in cutoffs]
        if self.values.ndim == 1 and self.selected == 0:
            actions = [1 - each for each in actions]
        chosen = actions[0]
        if self.group_aware:
            given = pd.DataFrame(columns=[*groups]) if groups else self._groups_in(header)
            columns = [(groups or x)[name] for name in self.groups.select(given)]
            if (members := memberships(self.groups, columns)) is None:
                return None
            chosen = first_that_holds(members, [actions[at] for at in self.positions])
        return first_that_holds([score.values.is_finite()], [chosen])

    def statement(self) -> list[Block]:
        side = "below" if self.lower_is_better else "above"
        cutoffs = self.to_pandas().set_axis(
            pd.Index(self.groups.labels, name="group", dtype=object)
        )
        whose = "their group's cut-off"
        group = group_field(self.groups.names if self.groups.is_named else ())
        if self._is_the_same_for_all:
            cutoffs = cutoffs.head(1).set_axis(pd.Index(["Everyone"], name="group"))
            group = group_field()
            whose = "the cut-off, which is the same for everyone"
        elif not self.group_aware:
            group = group._replace(heading="If the features left no doubt of the group")
            whose = (
                "their own cut-off. That is the average of the groups' cut-offs, weighted by how "
                "likely their features make each group"
            )

        def who(cutoff: float) -> str:
            if np.isinf(cutoff):
                return "all" if (cutoff > 0) == self.lower_is_better else "none"
            return f"{cutoff:,.8g} or {side}"

        actions = self.payoffs.actions.labels
        unit = Unit("score", who)
        if self.values.ndim == 1:
            selected, refused = (actions[at] for at in self._sides)
            text = (
                f"A person gets the decision {selected!r} if their score is at or {side} {whose}. "
                f"Everyone else gets the decision {refused!r}."
            )
            fields = [Field("Scores that are selected", "cutoff", unit)]
        else:
            text = (
                f"Everyone starts at the decision {actions[0]!r}, and moves up through "
                f"{listing(actions[1:], most=MOST_ROWS)} for as long as their score for the next "
                f"is at or {side} {whose}."
            )
            cutoffs = cutoffs.add_prefix("Scores that move up to ")
            fields = [Field(name, name, unit) for name in cutoffs]
        return [text + self._what_the_score_is(), Table("The cut-offs", cutoffs, [group, *fields])]

    def _what_the_score_is(self) -> str:
        if isinstance(self.source, Scorecard):
            base = f"{self.source.base:.6g}"
            return f" The score is {base}, plus points for each feature.{self._what_it_reads()}"
        if not isinstance(self.source, WeightedScore):
            return "" if self.source is None else f" The score is the column {self.source!r}."
        weights = self.source.weights
        score = "what a model expects to gain by selecting them"
        if self.values.ndim > 1:
            score = "what a model expects that decision, or a better one, to gain over those below"
        if weights is not None and sorted(weights) == [0, 1] and "stakes" not in self.settings:
            outcome = self.payoffs.outcomes.labels[weights.argmax()]
            score = f"a model's estimate of the probability of the outcome {outcome!r}"
        return f" The score is {score}.{self._what_it_reads()}"

    def data(self) -> dict[str, Any]:
        pairs = zip(
            self.groups.labels, as_plain_cutoffs(self.values.T[self.positions]), strict=True
        )
        return {"cutoffs": [{"group": group, "cutoff": cutoff} for group, cutoff in pairs]}

    def fingerprints(self) -> dict[str, tuple[Any, FloatArray]]:
        if isinstance(self.source, WeightedScore):
            return {}
        found = super().fingerprints()
        if (points := self.scorecard) is not None:
            found["Scorecard"] = points.index.tolist(), points.to_numpy()
        return found

    @property
    def moved_by_proxy(self) -> str:
        return "" if self._is_the_same_for_all else "cut-offs"

    @property
    def _holds_group_model(self) -> bool:
        return isinstance(self.source, WeightedScore) and has_group_model(self.source.models)

    def to_pandas(self) -> pd.DataFrame:
        """Return `cutoffs`."""
        return pd.DataFrame(self.cutoffs)

    @property
    def levels(self) -> dict[Label, tuple[Label, ...] | None]:
        if isinstance(self.source, WeightedScore):
            return self.source.models.levels
        if isinstance(self.source, Scorecard):
            return self.source.levels
        read = {c.name: c.levels for c in self.groups.columns if self.group_aware}
        return {0 if self.source is None else self.source: None, **read}

    @property
    def known_groups(self) -> tuple[Label, ...]:
        return tuple(self.groups.labels)

    @property
    def lottery_key(self) -> bytes:
        return b""

    @property
    def _sides(self) -> tuple[int, int]:
        return self.selected, 1 - self.selected

    @property
    def _is_the_same_for_all(self) -> bool:
        return bool((self.values == self.values[..., :1]).all())

    def _chosen(self, scores: FloatArray, cutoffs: FloatArray) -> IntArray:
        reaches = scores <= cutoffs if self.lower_is_better else scores >= cutoffs
        if self.values.ndim == 1:
            return np.where(reaches[0], *self._sides)
        return highest_level(reaches)

    def _scores_and_cutoffs(self, x: Any, groups: Any) -> tuple[FloatArray, FloatArray]:
        """Return both as ``[level, row]``."""
        by_level = np.atleast_2d(self.values)
        if isinstance(self.source, WeightedScore):
            estimates = Estimates.mean(self.source.models.estimates(x, groups))
            cutoffs = np.array([averaged_cutoffs(own, estimates.shares) for own in by_level])
            return np.atleast_2d(self.source.of(estimates)), cutoffs
        score, positions = self._given_scores(x, groups)
        return np.tile(score, (len(by_level), 1)), by_level[:, positions]

    def _given_scores(self, x: Any, groups: Any) -> tuple[FloatArray, IntArray]:
        """Return each row's score, and its place among the cut-offs."""
        if isinstance(self.source, Scorecard):
            score = self.source.scores(x)
            return score, np.zeros(len(score), dtype=int)
        table = as_frame(
            "scores", np.atleast_1d(x) if isinstance(x, int | float | np.number) else x
        )
        score = read_scores(self._score_in(table))
        if not self.group_aware:
            return score, np.zeros(len(score), dtype=int)
        if groups is None:
            groups = self._groups_in(table)
        groups = [groups] if np.isscalar(groups) and len(score) == 1 else groups
        rows = x if isinstance(x, pd.Series | pd.DataFrame) else score
        frame = aligned_frames({"scores": rows, "sensitive_features": groups})["sensitive_features"]
        return score, self.positions[self.groups.locate_known(frame, "group")]

    def _score_in(self, table: pd.DataFrame) -> pd.DataFrame:
        """Pick the score by its name. A table's only column may have any name."""
        if self.source is None or (table.shape[1] <= 1 and self.source not in table):
            return table
        check_columns([self.source], table.columns)
        return table[[self.source]]

    def _groups_in(self, table: pd.DataFrame) -> pd.DataFrame:
        if not self.groups.is_named or not set(self.groups.names) <= set(table.columns):
            raise InputError("A group-aware rule needs ", Argument("sensitive_features"), ".")
        return table[self.groups.names]


def highest_level(reaches: BoolArray) -> IntArray:
    """Return how far each row moves up, given whether it ``reaches[level, row]`` each cut-off."""
    return np.asarray(np.logical_and.accumulate(reaches, axis=0).sum(axis=0))


def as_plain_cutoffs(cutoffs: FloatArray) -> Any:
    """Return lists for JSON, which has no infinity."""
    return np.where(np.isfinite(cutoffs), cutoffs.astype(object), cutoffs.astype(str)).tolist()


def averaged_cutoffs(cutoffs: FloatArray, shares: FloatArray) -> FloatArray:
    """Return each row's cut-off, given ``shares[group, row]``. A share of 0 ignores an infinity."""
    if len(set(cutoffs)) == 1:  # Exactly that one, whatever rounding does to the shares.
        return np.full(shares.shape[1], cutoffs[0])
    return np.asarray((np.where(shares > 0, cutoffs[:, None], 0) * shares).sum(axis=0))


def read_scores(frame: pd.DataFrame, rows: Rows | None = None) -> FloatArray:
    """Return one column of finite numbers, which may be one of some gathered `rows`."""
    if frame.shape[1] != 1:
        raise refusal("scores", f"must be one column, not {frame.shape[1]}.")
    name = frame.columns[0]
    scores = as_numbers(name, frame.iloc[:, 0])
    if (faulty := ~np.isfinite(scores)).any():
        unknown = counted(faulty.sum() if rows is None else rows.sizes[faulty].sum(), "row")
        first = first_row(frame.index, faulty) if rows is None else rows.first_of(faulty)
        raise InputError(
            f"{called(name, 'scores')} is missing or infinite in {unknown}{first}. "
            "A cut-off cannot decide on those."
        )
    return scores
