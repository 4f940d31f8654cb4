"""Where each person stands in a lottery, and which features count against them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.types import BoolArray, FloatArray, IntArray, Label
from subjfair.contributions.reasons import N_REASONS
from subjfair.measures.choice import level_gains, with_first
from subjfair.rules.kinds.selection_curve import Mixing, SelectionCurve, SoftLogits

REASONS = tuple(f"reason_{rank + 1}" for rank in range(N_REASONS))
_DIGITS = 40  # binary digits of its range, to which a score is found
_SCANNED = 4  # of those, by trying every value, since a blind rule's probability can fall again
_ROUNDING = 1e-12
_FURTHEST = 16.0  # A cut-off on gains is sought within the sinh of this, in their unit.

_Rows = IntArray | slice
#: What is asked of some rows, given a score for each and its probability of selection there.
_Condition = Callable[[FloatArray, FloatArray, _Rows], BoolArray]


def score_weights(advantage: FloatArray) -> FloatArray:
    """Weigh the outcomes: of two, the better one alone, and of more, each by its gain."""
    return np.eye(2)[advantage.argmax()] if len(advantage) == 2 else advantage


def break_even(advantage: FloatArray) -> float:
    """Return the score at which selection is expected to gain nothing."""
    if len(advantage) > 2:
        return 0.0
    if advantage[0] == advantage[1]:
        return -np.inf if advantage[0] > 0 else np.inf
    return float(-advantage.min() / np.ptp(advantage))


def most_against(contributions: pd.DataFrame | None, names: tuple[str, ...]) -> dict[str, pd.Index]:
    """Name the columns of each row's most negative contributions, and then None."""
    if contributions is None:
        return {}
    # A column of zeros comes first, so that it wins a tie and pads a short list.
    labels = pd.Index([None, *contributions.columns], dtype=object)
    values = np.zeros((len(contributions), len(labels)))
    values[:, 1:] = np.fmin(contributions.to_numpy().round(9), 0)
    reasons = {}
    for name in names:
        worst = values.argmin(axis=1)
        reasons[name] = labels[worst]
        values[np.arange(len(values)), worst] = 0
    return reasons


@dataclass(frozen=True, eq=False)
class Standing:
    """A lottery between two actions, and what it knows of each person."""

    own: FloatArray  # [row], the probability of selection
    probabilities: FloatArray  # [fold, outcome, row]
    weights: FloatArray  # [outcome], of the score
    soft: SoftLogits
    mixing: Mixing

    def columns(self, rising: bool) -> dict[str, FloatArray]:
        """Return each person's score, cut-off, margin and probability.

        A probability that is `rising` in each fold's score need not rise in the mean of those. So
        the score is then the one which, in every fold, would give the person the probability that
        they have.
        """
        scores = np.array([self.weights @ fold for fold in self.probabilities])
        low = scores.min(axis=0)
        high = scores.max(axis=0)
        score = scores.mean(axis=0).clip(low, high)
        curve = self._curve()
        if rising and (low < high).any():
            score = np.fmin(self._matching_score(curve, score), high).clip(low)
        cutoff = self._cutoff(curve, score)
        return {"score": score, "cutoff": cutoff, "margin": score - cutoff, "probability": self.own}

    def _curve(self) -> SelectionCurve:
        """Move the outcomes' probabilities towards the best or the worst, with the score."""
        certain = np.eye(len(self.weights))[..., None].repeat(len(self.own), axis=2)
        low = certain[self.weights.argmin()]
        high = certain[self.weights.argmax()]
        if len(self.weights) > 2:  # The path bends at the person, and the cut-off is on one side.
            probabilities = self.probabilities.mean(axis=0)
            low = np.where(self.own >= 0.5, low, probabilities)
            high = np.where(self.own >= 0.5, probabilities, high)
        ends = np.array([self.weights @ low, self.weights @ high])
        soft = self.soft.between(low, high)
        return SelectionCurve(soft, ends, self.mixing)

    def _matching_score(self, curve: SelectionCurve, mean: FloatArray) -> FloatArray:
        """Return the score nearest to the `mean` that gives each person their own probability."""

        def matches(at: FloatArray, selection: FloatArray, rows: _Rows) -> BoolArray:
            more = selection - self.own[rows]
            return np.asarray((more > _ROUNDING) | ((more >= -_ROUNDING) & (at >= mean[rows])))

        at_mean = curve.at(mean)
        nearest = at_mean.clip(self.own - _ROUNDING, self.own + _ROUNDING)
        moved = np.flatnonzero(nearest != at_mean)
        guess = mean.copy()
        guess[moved] = curve.take(moved).guess(nearest[moved])
        return self._lowest(curve, matches, guess, scanned=0)

    def _cutoff(self, curve: SelectionCurve, score: FloatArray) -> FloatArray:
        """Return the lowest score at which each person's probability reaches a half."""
        # The margin takes its sign from the person's real probability, even where folds disagree.
        is_likely = self.own >= 0.5

        def reaches(at: FloatArray, selection: FloatArray, rows: _Rows) -> BoolArray:
            half = selection >= 0.5
            return np.where(is_likely[rows], half | (at >= score[rows]), half & (at > score[rows]))

        # Under an aware rule, a whole group has one curve.
        distinct, place = curve.distinct()
        halfway = distinct.guess(np.full(distinct.ends.shape[1], 0.5))[place]
        guess = np.where(is_likely, np.fmin(halfway, score), np.fmax(halfway, score))
        cutoff = self._lowest(curve, reaches, guess, _SCANNED)
        return np.where(is_likely, np.fmin(cutoff, score), cutoff)

    def _lowest(
        self, curve: SelectionCurve, holds: _Condition, guess: FloatArray, scanned: int
    ) -> FloatArray:
        """Return each row's lowest score at which something `holds`, or NaN if there is none.

        Everyone's is on one grid, so that rounding cannot put two people out of order. Where the
        curve never falls, two neighbouring points confirm a `guess`. The other rows are searched.
        """
        last = 2**_DIGITS
        start = self.weights.min()
        spacing = np.ptp(self.weights) / last

        def holds_at(some: SelectionCurve, rows: _Rows, point: IntArray) -> BoolArray:
            at = start + spacing * point
            return (holds(at, some.at(at), rows) & (point >= 0)) | (point > last)

        for_all = partial(holds_at, curve, slice(None))
        steps = np.nan_to_num((guess - start) / (spacing or 1))
        point = np.ceil(steps).clip(0, last).astype(np.int64)
        there = for_all(point)
        beside = for_all(np.where(there, point - 1, point + 1))
        point += ~there
        if len(unsure := np.flatnonzero((there == beside) | ~curve.never_falls())):
            for_unsure = partial(holds_at, curve.take(unsure), unsure)
            point[unsure] = _first_point(for_unsure, len(unsure), scanned)
        return np.where(point > last, np.nan, start + spacing * point)


def _first_point(holds: Callable[[IntArray], BoolArray], n_rows: int, scanned: int) -> IntArray:
    """Scan the grid coarsely and then bisect. A row that never `holds` gets a point beyond it."""
    stride = 2 ** (_DIGITS - scanned)
    found = [holds(np.full(n_rows, at * stride)) for at in range(2**scanned + 2)]
    point = np.argmax(found, axis=0) * stride
    while stride := stride // 2:
        point -= stride * holds(point - stride)
    return np.asarray(point)


def standing_by_gains(
    policy: Callable[[FloatArray], FloatArray], gains: FloatArray, unit: float, actions: list[Label]
) -> dict[str, FloatArray]:
    """Return the columns of `Standing` at each level, for a `policy` from ``gains[action, row]``.

    A level's score is what it, or a better one, is expected to gain over those below it.
    """
    own = policy(gains)
    columns: dict[str, FloatArray] = {}
    for level, score in enumerate(level_gains(with_first(gains)), start=1):
        is_raised = (np.arange(1, len(actions)) >= level)[:, None]
        low = np.full(len(score), -_FURTHEST)
        high = -low
        for _ in range(_DIGITS):
            middle = (low + high) / 2
            reaches = policy(gains + is_raised * np.sinh(middle))[level:].sum(axis=0) >= 0.5
            low = np.where(reaches, low, middle)
            high = np.where(reaches, middle, high)
        # A mixture with a constant may keep everyone on one side of a half.
        margin = np.where(low == -_FURTHEST, np.inf, -np.sinh(high))
        margin = np.where(high == _FURTHEST, np.nan, margin)
        found = {
            "score": score * unit,
            "cutoff": (score - margin) * unit,
            "margin": margin * unit,
            "probability": own[level:].sum(axis=0),
        }
        columns |= at_level(found, actions, level)
    return columns


def at_level(columns: dict[str, Any], actions: list[Label], level: int) -> dict[str, Any]:
    """Name columns after their level, if there are several."""
    suffix = f"_from_{actions[level]}" if len(actions) > 2 else ""
    return {name + suffix: values for name, values in columns.items()}
