"""A rule that selects whoever reaches a cut-off, with no coin flips."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subjfair.base.checks import called, check_columns, refusal
from subjfair.base.errors import Argument, InputError
from subjfair.base.types import BoolArray, FloatArray, IntArray, Label
from subjfair.base.wording import counted
from subjfair.presenting.blocks import Block, Field, Table
from subjfair.presenting.common import group_field
from subjfair.presenting.units import Unit
from subjfair.rules.certificate import Certificate
from subjfair.rules.kinds.base import DecisionRule, index_of
from subjfair.rules.kinds.explaining import REASONS, most_against
from subjfair.rules.kinds.models import Estimates, ScoreModels
from subjfair.rules.utility import Utility
from subjfair.tables.axis import Axis
from subjfair.tables.column import as_numbers
from subjfair.tables.rows import Rows, aligned_frames, as_frame, first_row


class WeightedScore(NamedTuple):
    """A score from fitted models: the outcomes' probabilities, weighted, times any stakes."""

    models: ScoreModels
    weights: FloatArray  # [outcome]

    def of(self, estimates: Estimates) -> FloatArray:
        """Return each row's score."""
        stakes = 1 if estimates.stakes is None else estimates.stakes
        return np.asarray(self.weights @ estimates.probabilities * stakes)


@dataclass(frozen=True, eq=False, repr=False)
class CutoffRule(DecisionRule):
    """Selects whoever's score reaches their cut-off. `cutoff_rule` makes one, and `load` opens one.

    It is also the rule of a `FairClassifier` with ``randomized=False``. If that is group-blind, a
    person's cut-off is the average of the groups', weighted by how likely their features make each.

    Attributes
    ----------
    group_aware : bool
        Whether deciding reads the group.
    lower_is_better : bool
        Whether scores at or below the cut-off are selected, in place of those at or above it.
    """

    #: What gives the scores: models, or the name of the column if it had one.
    source: WeightedScore | Label | None
    groups: Axis
    positions: IntArray  # [group], among the cut-offs
    values: FloatArray  # the cut-offs
    group_aware: bool
    lower_is_better: bool
    payoffs: Utility
    selected: int
    settings: Mapping[str, Any]
    certificate: Certificate | None

    method = "cut-off"

    @property
    def cutoffs(self) -> pd.Series:
        """Each group's cut-off. An infinite one selects everyone, or nobody."""
        return pd.Series(self.values[self.positions], self.groups.index("group"), name="cutoff")

    def explain(self, x: Any, sensitive_features: Any = None) -> pd.DataFrame:
        """Return each row's ``score``, ``cutoff`` and ``margin``, and its ``decision``.

        The margin is how far the score is on the right side of the cut-off. The default learner
        adds reasons, as `FairClassifier.explain` describes.
        """
        score, cutoff = self._scores_and_cutoffs(x, sensitive_features)
        actions = self._actions[np.where(self._selects(score, cutoff), *self._sides)]
        margin = cutoff - score if self.lower_is_better else score - cutoff
        columns = {"score": score, "cutoff": cutoff, "margin": margin, "decision": actions}
        if isinstance(self.source, WeightedScore):
            models, weights = self.source
            columns |= most_against(models.contributions(x, weights), REASONS)
            columns |= most_against(models.contributions(x, -self.values, True), ("cutoff_reason",))
        return pd.DataFrame(columns, index_of(x))

    def policy_for(self, x: Any, sensitive_features: Any) -> FloatArray:
        selected = self._selects(*self._scores_and_cutoffs(x, sensitive_features))
        return np.asarray(np.eye(2)[np.where(selected, *self._sides)])

    def statement(self) -> list[Block]:
        side = "below" if self.lower_is_better else "above"
        selected, refused = (self.payoffs.actions.labels[at] for at in self._sides)
        cutoffs = self.to_pandas().set_axis(
            pd.Index(self.groups.labels, name="group", dtype=object)
        )
        whose = "their group's cut-off"
        group = group_field(self.groups.names if self.groups.is_named else ())
        if len(set(self.values)) == 1:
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

        text = (
            f"A person gets the decision {selected!r} if their score is at or {side} {whose}. "
            f"Everyone else gets the decision {refused!r}.{self._what_the_score_is()}"
        )
        scores = Field("Scores that are selected", "cutoff", Unit("score", who))
        return [text, Table("The cut-offs", cutoffs, [group, scores])]

    def _what_the_score_is(self) -> str:
        if not isinstance(self.source, WeightedScore):
            return "" if self.source is None else f" The score is the column {self.source!r}."
        weights = self.source.weights
        score = "what a model expects to gain by selecting them"
        if sorted(weights) == [0, 1] and "stakes" not in self.settings:
            outcome = self.payoffs.outcomes.labels[weights.argmax()]
            score = f"a model's estimate of the probability of the outcome {outcome!r}"
        return f" The score is {score}.{self._what_it_reads()}"

    def data(self) -> dict[str, Any]:
        # JSON has no infinity.
        cutoffs = [each if np.isfinite(each) else str(each) for each in self.cutoffs.tolist()]
        pairs = zip(self.groups.labels, cutoffs, strict=True)
        return {"cutoffs": [{"group": group, "cutoff": cutoff} for group, cutoff in pairs]}

    def fingerprints(self) -> dict[str, tuple[Any, FloatArray]]:
        return {} if isinstance(self.source, WeightedScore) else super().fingerprints()

    @property
    def moved_by_proxy(self) -> str:
        return "cut-offs" if len(set(self.values)) > 1 else ""

    def to_pandas(self) -> pd.DataFrame:
        """Return `cutoffs`."""
        return self.cutoffs.to_frame()

    @property
    def levels(self) -> dict[Label, tuple[Label, ...] | None]:
        if isinstance(self.source, WeightedScore):
            return self.source.models.levels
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

    def _selects(self, score: FloatArray, cutoff: FloatArray) -> BoolArray:
        return score <= cutoff if self.lower_is_better else score >= cutoff

    def _scores_and_cutoffs(self, x: Any, groups: Any) -> tuple[FloatArray, FloatArray]:
        if isinstance(self.source, WeightedScore):
            estimates = Estimates.mean(self.source.models.estimates(x, groups))
            return self.source.of(estimates), averaged_cutoffs(self.values, estimates.shares)
        table = as_frame(
            "scores", np.atleast_1d(x) if isinstance(x, int | float | np.number) else x
        )
        named = self.source is not None and (table.shape[1] > 1 or self.source in table)
        if named:
            check_columns([self.source], table.columns)
        score = read_scores(table[[self.source]] if named else table)
        if not self.group_aware:
            return score, np.full(len(score), self.values[0])
        if groups is None:
            if not self.groups.is_named or not set(self.groups.names) <= set(table.columns):
                raise InputError("A group-aware rule needs ", Argument("sensitive_features"), ".")
            groups = table[self.groups.names]
        groups = [groups] if np.isscalar(groups) and len(score) == 1 else groups
        rows = x if isinstance(x, pd.Series | pd.DataFrame) else score
        frame = aligned_frames({"scores": rows, "sensitive_features": groups})["sensitive_features"]
        return score, self.values[self.positions[self.groups.locate_known(frame, "group")]]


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
