"""What a rule with two actions does to people, beside the rule that promises nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from subjfair.base.checks import check_numbers, listing
from subjfair.base.display import Result
from subjfair.base.storage import Document
from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.base.wording import points, share

SURE = 0.99  # A decision with these odds is not counted as left to chance.
PASSED_OVER = 0.1  # A smaller fall in the odds is not counted as an inversion.
_LARGE_FALL, _MANY_PEOPLE = 0.25, 0.05
_NO_CHANGE = 0.005


class Ranking(NamedTuple):
    """Each point's score, and the block of points within which scores can be compared."""

    score: FloatArray
    block: IntArray


class Inversions(NamedTuple):
    """How far people lose to others with lower scores. The figures are those of `Effects`."""

    by_chance: float
    largest: float
    passed_over: float

    @classmethod
    def of(cls, selected: FloatArray, shares: FloatArray, ranking: Ranking) -> "Inversions":
        """Measure the probability of being `selected` at each point, over its share of people."""
        there = shares > 1e-12
        falls = _falls(selected[there], Ranking(ranking.score[there], ranking.block[there]))
        return cls(
            by_chance=float(shares @ (np.maximum(selected, 1 - selected) < SURE)),
            largest=float(falls.max()),
            passed_over=float(shares[there] @ (falls > PASSED_OVER)),
        )

    @property
    def are_large(self) -> bool:
        """Whether they should give pause."""
        return self.largest > _LARGE_FALL and self.passed_over > _MANY_PEOPLE

    def describe(self) -> str:
        """Say who loses to people with lower scores, or nothing if nobody does."""
        if self.largest < _NO_CHANGE:
            return ""
        if not self.by_chance:
            return (
                f"The odds of selection can fall as the score rises: {share(self.passed_over)} of "
                "people are refused though someone with a lower score is selected."
            )
        return (
            f"The odds of selection can fall as the score rises, by up to {points(self.largest)} "
            f"percentage points. For {share(self.passed_over)} of people they are over "
            f"{100 * PASSED_OVER:g} points below those of someone with a lower score."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Effects(Result):
    """Who is selected before and after the promises, who is left to chance, and who is passed over.

    The figures describe the cases that the rule was fitted to. They are estimates, not promises.

    Attributes
    ----------
    by_group : DataFrame
        Each group's share of the ``people``; its selection rate ``before`` and ``after``; each of
        those over the highest group's, as ``ratio_before`` and ``ratio_after``; and the shares of
        it who are ``newly_selected`` and ``newly_refused``.
    by_chance : float
        The share of people whose likelier decision has odds under 99%.
    largest_inversion : float
        The most by which someone's odds of selection are below those of a person with a lower
        score: in their own group, if the rule reads the group.
    passed_over : float
        The share of people for whom that is over 10 percentage points.
    """

    by_group: pd.DataFrame
    by_chance: float
    largest_inversion: float
    passed_over: float

    @classmethod
    def of(
        cls,
        before: FloatArray,
        after: FloatArray,
        people: FloatArray,
        groups: Sequence[Label],
        ranking: Ranking,
    ) -> "Effects":
        """Measure two rules' odds of selection at each point, over ``people[point, group]``.

        Columns of `people` past the named `groups` count only towards the overall figures.
        """
        people, change = people / people.sum(), after - before
        sizes, everyone = people.sum(axis=0)[: len(groups)], people.sum(axis=1)
        odds = {"before": before, "after": after}
        odds |= {"newly_selected": change.clip(0), "newly_refused": (-change).clip(0)}
        index = pd.Index(groups, name="group")
        table = pd.DataFrame({n: (v @ people)[: len(groups)] for n, v in odds.items()}, index)
        table = table.div(sizes, axis="index")
        for at, name in enumerate(("before", "after"), start=2):
            table.insert(at, f"ratio_{name}", table[name] / table[name].max())
        table.insert(0, "people", sizes)
        return cls(table, *Inversions.of(after, everyone, ranking))

    def inversions(self) -> str:
        """Say who has worse odds than people with lower scores, or nothing if nobody has."""
        return self._inversions.describe()

    @property
    def _inversions(self) -> Inversions:
        return Inversions(self.by_chance, self.largest_inversion, self.passed_over)

    @property
    def has_large_inversions(self) -> bool:
        """Whether the odds fall by over 25 points somewhere, and 5% of people are passed over."""
        return self._inversions.are_large

    def levelling_down(self) -> str:
        """Say if the groups were brought closer only by selecting fewer, or nothing if not."""
        table = self.by_group
        change = table["after"] - table["before"]
        closer = np.ptp(table["after"]) < np.ptp(table["before"]) - _NO_CHANGE
        if not closer or change.max() > _NO_CHANGE:
            return ""
        return (
            f"The gap is closed only by selecting fewer of "
            f"{listing(table.index[change < -_NO_CHANGE], most=12)}. No group is selected more "
            "often than with no promise. If selection is a benefit, that levels down."
        )

    def describe(self) -> str:
        """Say how many are left to chance, and whatever should give pause."""
        who = f"{share(self.by_chance)} of people are" if self.by_chance else "Nobody is"
        parts = [f"{who} decided by chance.", self.inversions(), self.levelling_down()]
        return " ".join(part for part in parts if part)

    def to_pandas(self) -> pd.DataFrame:
        """Return `by_group`."""
        return self.by_group.copy()

    def to_document(self) -> Document:
        """Return the figures as plain values, for saving."""
        table = self.by_group.astype(object).where(self.by_group.notna(), None)
        return vars(self) | {"by_group": table.reset_index().to_dict("list")}

    @classmethod
    def from_document(cls, document: Document) -> "Effects":
        """Rebuild saved figures."""
        table = pd.DataFrame(document["by_group"]).set_index("group").astype(float)
        shares = [document[name] for name in ("by_chance", "largest_inversion", "passed_over")]
        return cls(table, *check_numbers("effects", shares).tolist())


def _falls(odds: FloatArray, ranking: Ranking) -> FloatArray:
    """Return how far each point's odds are below the best of any lower score in its block."""
    order = np.lexsort([odds, ranking.score.round(12), ranking.block])
    lifted = odds[order] + 2.0 * ranking.block[order]  # so that each block starts afresh
    falls = np.empty(len(odds))
    falls[order] = np.maximum.accumulate(lifted) - lifted
    return falls
