"""The centre and scale of each feature, which a few wild values do not move."""

from typing import Any, NamedTuple, Self

import numpy as np

from subjfair.base.types import BoolArray, FloatArray

_WILD = 100  # times the range of the middle 98%, from the median
_ROUNDING = 1e-12  # of a feature's size. One that varies less is constant.
_UNEVEN = 20  # times, by which one feature's spread may pass another's without a caveat


class Survey(NamedTuple):
    """For each feature: its `mean` and `scale`, and the `reach` of values that are not wild."""

    mean: FloatArray
    scale: FloatArray
    reach: FloatArray
    varies: BoolArray

    @classmethod
    def of(cls, people: FloatArray) -> Self:
        """Survey ``people[row, feature]``."""
        low, median, high = np.quantile(people, [0.01, 0.5, 0.99], axis=0, method="nearest")
        size = np.maximum(np.abs(median), 1)
        inner = high - low
        whole = np.ptp(people, axis=0)
        least = _ROUNDING * np.abs(median)
        reach = _WILD * np.select([inner > least, whole > least], [inner, whole], size)
        tame = np.where(np.abs(people - median) <= reach, people, median)
        low = tame.min(axis=0)
        high = tame.max(axis=0)
        # A rare yes has a tiny standard deviation, which would allow it any effect at all.
        two_valued = ((tame == low) | (tame == high)).all(axis=0)
        scale = np.where(two_valued, (high - low) / 2, tame.std(axis=0))
        varies = whole > least
        return cls(tame.mean(axis=0), np.where(varies, scale, size), reach, varies)

    def wild(self, people: FloatArray) -> BoolArray:
        """Return which values would decide a slope by themselves."""
        return np.abs(people - self.mean) > self.reach


def oddities(survey: Survey, extremes: Any, labels: list[Any]) -> dict[str, str]:
    """Return caveats on features that have wild `extremes`, or that drown the others."""
    found = {}
    scale = survey.scale * survey.varies
    if len(wild := np.argwhere(survey.wild(np.array(extremes)))):
        end, feature = wild[0]
        found["wild"] = (
            f"The feature {labels[feature]!r} has been {extremes[end][feature]:g}, far from its "
            "other values. Such people are decided on, but not learned from. Is that a code for a "
            "missing value?"
        )
    if scale.max() > _UNEVEN * scale[survey.varies].min(initial=np.inf):
        found["uneven"] = (
            f"The feature {labels[scale.argmax()]!r} varies over {_UNEVEN} times as much as "
            "another, so it nearly alone says who is similar, and decisions can barely follow the "
            "other. If that is not meant, scale the features."
        )
    return found
