"""The cases learned from, and the posterior as it stood at any moment.

A posterior is a function of a `Moment`, and not of the one before it. So none is computed until it
is needed, and reopening a ledger fits only the last.
"""

from array import array
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from subjfair.base.types import FloatArray
from subjfair.online.models.misfit import has_changed
from subjfair.online.regression.gaussian import Gaussian, weak_prior, with_intercept
from subjfair.online.regression.stakes import usual_break_even
from subjfair.online.regression.survey import Survey

_SCALING = 2000  # The first so many people are surveyed.
_RECENT = 500  # people, who stand for those to come
_FOLDED = 2000  # Cases too old to tell of today's level join the prior, so many at a time.
_AGES = np.array([1 / 8, 1 / 4, 1 / 2, 1, 2, 4])  # in memories
_DRIFT = 0.03  # the variance of the intercept's random walk over one memory


class Moment(NamedTuple):
    """How many people, cases and decisions there had been."""

    people: int = 0
    cases: int = 0
    made: int = 0
    complete: int = 0  # decisions that no longer held up learning


class Applicants(NamedTuple):
    """Some people, and the coefficients of the `break_even` that is usual among them."""

    features: FloatArray
    stakes: FloatArray
    break_even: FloatArray


class Casebook:
    """People seen and cases learned, in order. With a finite `memory`, the intercept drifts."""

    def __init__(self, prior: Gaussian | None, memory: float) -> None:
        self._prior = prior
        self.memory = memory
        self.width = 0 if prior is None else len(prior.mean) - 1
        self._people = array("d")
        self._stakes = array("d")  # each person's gain and loss
        self._cases = array("d")  # A case is its id, outcome and features.
        self._surveyed: tuple[int, Survey] | None = None
        self._centred: tuple[int, FloatArray] | None = None
        self.extremes: list[Sequence[float]] = []  # each feature's lowest value, and its highest
        self._folded: tuple[tuple[int, int], Gaussian] | None = None

    def meet(self, features: Sequence[float], stakes: FloatArray) -> None:
        """Note a person, and their gain and loss."""
        self.width = len(features)
        self._people.extend(features)
        self._stakes.extend(stakes)
        low, high = self.extremes or (features, features)
        self.extremes = [[*map(min, low, features)], [*map(max, high, features)]]

    def add(self, features: Sequence[float], outcome: int, id: float) -> None:
        """Note the outcome of decision `id`, which is −∞ for a past case."""
        self._cases.extend((id, outcome, *features))

    def moment(self, made: int, complete: int) -> Moment:
        """Return the present moment."""
        people = len(self._people) // max(self.width, 1)
        return Moment(people, len(self._cases) // (self.width + 2), made, complete)

    def recent(self, moment: Moment) -> Applicants:
        """Return the latest people."""
        return self._applicants(max(moment.people - _RECENT, 0), moment)

    def model(self, moment: Moment, start: int = 0) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the design and the outcomes from case `start` on, and the spread of each drift.

        A drift is a step in the intercept that only cases under some age share with today.
        """
        cases = self._tame_cases(moment, start)
        design = with_intercept(cases[:, 2:])
        if np.isinf(self.memory):
            return design, cases[:, 1], np.empty(0)
        ages = _AGES * self.memory
        variance = _DRIFT * np.diff(_AGES) * np.minimum(1, moment.made / ages[1:])
        return (
            np.hstack([design, moment.made - cases[:, :1] < ages[:-1]]),
            cases[:, 1],
            variance**0.5,
        )

    def prior(self, moment: Moment, width: float = 1.0) -> Gaussian:
        """Return the user's prior, or else the weak one made `width` times as wide."""
        if self._prior:
            return self._prior
        count = min(moment.people, _SCALING)
        if not self._centred or self._centred[0] != count:
            self._centred = count, self._applicants(0, Moment(people=count)).break_even
        return weak_prior(self.survey(moment), self._centred[1], width)

    def survey(self, moment: Moment) -> Survey:
        """Return what the first people show of the features."""
        count = min(moment.people, _SCALING)
        if not self._surveyed or self._surveyed[0] != count:
            self._surveyed = count, Survey.of(self._rows(self._people, self.width, 0, count))
        return self._surveyed[1]

    def posterior(self, moment: Moment) -> Gaussian:
        """Return the belief about the coefficients that hold at a moment."""
        start, prior = self._old_cases_folded(moment)
        design, good, drifts = self.model(moment, start)
        if not len(drifts):
            return prior.given(design, good)
        terms = len(prior.mean)
        wider = Gaussian(np.pad(prior.mean, (0, len(drifts))), block_diag(prior.root, *drifts))
        mean, root = wider.given(design, good)
        mean[0] = mean[0] + mean[terms:].sum()
        root[0] = root[0] + root[terms:].sum(axis=0)
        return Gaussian(mean[:terms], root[:terms])

    def has_changed(self, moment: Moment) -> bool:
        """Say whether the cases refute one fixed regression, or the user's prior."""
        cases = self._tame_cases(moment, 0)
        design = with_intercept(cases[:, 2:])
        good = cases[:, 1]
        # The weak prior is widened, since a market that merely surprises it has not changed.
        fit = self.prior(moment, width=10).given(design, good)
        return bool(len(good)) and has_changed(design, good, *fit)

    def _applicants(self, start: int, moment: Moment) -> Applicants:
        features = self._rows(self._people, self.width, start, moment.people)
        stakes = self._rows(self._stakes, 2, start, moment.people)
        return Applicants(features, stakes, usual_break_even(features, stakes, self.survey(moment)))

    def _old_cases_folded(self, moment: Moment) -> tuple[int, Gaussian]:
        """Keep the frequent fits of a drifting intercept from growing with the whole history."""
        if np.isinf(self.memory) or moment.cases <= _FOLDED:
            return 0, self.prior(moment)
        ids = np.frombuffer(self._cases[: moment.cases * (self.width + 2) : self.width + 2])
        recent = np.append(moment.made - ids < _AGES[-2] * self.memory, True)
        old = int(recent.argmax()) // _FOLDED * _FOLDED
        key = old, min(moment.people, _SCALING)
        if not self._folded or self._folded[0] != key:
            design, good, _ = self.model(moment._replace(cases=old))
            self._folded = key, self.prior(moment).given(design[:, : self.width + 1], good)
        return old, self._folded[1]

    def _tame_cases(self, moment: Moment, start: int) -> FloatArray:
        """Leave out cases with a wild feature, which biases no regression on the features."""
        cases = self._rows(self._cases, self.width + 2, start, moment.cases)
        return cases[~self.survey(moment).wild(cases[:, 2:]).any(axis=1)] if len(cases) else cases

    @staticmethod
    def _rows(values: "array[float]", width: int, start: int, stop: int) -> FloatArray:
        return np.frombuffer(values[start * width : stop * width]).reshape(-1, max(width, 1))
