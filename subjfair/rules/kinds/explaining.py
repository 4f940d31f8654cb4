"""Where each person stands in a lottery, and which features count against them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from subjfair.base.types import BoolArray, FloatArray
from subjfair.rules.kinds.models import Estimates

REASONS = ("reason_1", "reason_2", "reason_3")
_DIGITS = 40  # binary digits of its range, to which a score is found
_SCANNED = 4  # of those, by trying every value, since blind odds can rise and fall again
_ROUNDING = 1e-12


def score_weights(advantage: FloatArray) -> FloatArray:
    """Weigh the outcomes' chances: of two, the better one's alone, and of more, by their gains."""
    return np.eye(2)[advantage.argmax()] if len(advantage) == 2 else advantage


def most_against(contributions: pd.DataFrame | None, names: tuple[str, ...]) -> dict[str, pd.Index]:
    """Name the columns of each row's most negative contributions, and then None."""
    if contributions is None:
        return {}
    # Columns of zeros come first, so that they win a tie and pad a short list.
    labels = pd.Index([*[None] * len(names), *contributions.columns], dtype=object)
    values = np.hstack(
        [np.zeros((len(contributions), len(names))), contributions.to_numpy().round(9)]
    )
    order = values.argsort(axis=1, kind="stable")
    return {name: labels[order[:, rank]] for rank, name in enumerate(names)}


@dataclass(frozen=True, eq=False)
class Standing:
    """Each person's odds of selection as a function of their score, with all else as it is."""

    odds: Callable[[list[Estimates]], FloatArray]
    folds: list[Estimates]
    weights: FloatArray  # [outcome], of the score

    def columns(self, rising: bool) -> dict[str, FloatArray]:
        """Return each person's score, cut-off, margin and probability.

        Odds that are `rising` in each fold's score need not rise in the mean of those. So the
        score is then the one which, in every fold, would give the person the odds that they have.
        """
        own, scores = (
            self.odds(self.folds),
            np.array([self.weights @ f.chances for f in self.folds]),
        )
        low, high, chances = scores.min(0), scores.max(0), Estimates.mean(self.folds).chances
        score = mean = scores.mean(axis=0).clip(low, high)

        def matches(at: FloatArray) -> BoolArray:
            more = self._odds_at(at, chances) - own
            return np.asarray((more > _ROUNDING) | ((more >= -_ROUNDING) & (at >= mean)))

        if rising and (low < high).any():
            score = np.fmin(self._lowest(matches, 0), high).clip(low)

        def reaches(at: FloatArray) -> BoolArray:
            # The margin takes its sign from the person's real odds, even where the folds disagree.
            half = self._odds_at(at, chances) >= 0.5
            return np.where(own >= 0.5, half | (at >= score), half & (at > score))

        cutoff = self._lowest(reaches, _SCANNED)
        cutoff = np.where(own >= 0.5, np.fmin(cutoff, score), cutoff)
        return {"score": score, "cutoff": cutoff, "margin": score - cutoff, "probability": own}

    def _odds_at(self, score: FloatArray, chances: FloatArray) -> FloatArray:
        """Move the chances straight towards the best or the worst outcome, as far as `score`."""
        gap = score - (start := self.weights @ chances)
        end = np.where(gap > 0, self.weights.argmax(), self.weights.argmin())
        way = self.weights[end] - start
        step = np.divide(gap, way, out=np.zeros_like(gap), where=way != 0)
        moved = chances + step * (np.eye(len(chances))[:, end] - chances)
        return self.odds([fold._replace(chances=moved) for fold in self.folds])

    def _lowest(self, holds: Callable[[FloatArray], BoolArray], scanned: int) -> FloatArray:
        """Return each row's lowest score at which something `holds`, or NaN if there is none.

        Everyone is searched on one grid, so that rounding cannot put two people out of order.
        """
        grid = np.linspace(self.weights.min(), self.weights.max(), 2**scanned + 1)
        found = np.array([holds(np.full(self.folds[0].chances.shape[1], at)) for at in grid])
        first = found.argmax(axis=0)
        low, high = grid[(first - 1).clip(0)], grid[first]
        for _ in range(_DIGITS - scanned):
            there = holds(middle := (low + high) / 2)
            low, high = np.where(there, low, middle), np.where(there, middle, high)
        return np.where(found.any(axis=0), high, np.nan)
