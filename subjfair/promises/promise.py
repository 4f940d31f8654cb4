"""Promises: a criterion and a limit, which turn rates into a bound and a verdict."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from subjfair.base.checks import check_choice, check_kind, check_share, refusal
from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray
from subjfair.base.wording import title
from subjfair.promises.criteria import CRITERIA, USUAL, Criterion
from subjfair.promises.labels import Labels, require_positive
from subjfair.promises.rates import FEW_EVENTS, Rates, observed_rates, rates_of, total_variation

FOUR_FIFTHS = 0.8


class Promise(ABC):
    """A limit on a figure that a criterion's rates give."""

    criterion: str

    def __post_init__(self) -> None:
        check_choice("criterion", self.criterion, CRITERIA)
        for name in vars(self).keys() - {"criterion"}:
            object.__setattr__(self, name, check_share(name, getattr(self, name)))

    @property
    @abstractmethod
    def name(self) -> str:
        """What the figure is called in a table."""

    @property
    def allowed(self) -> tuple[float, float]:
        """The least and the most that the figure may be."""
        return getattr(self, "at_least", 0.0), getattr(self, "at_most", 1.0)

    @property
    def compared(self) -> Criterion:
        """The rates behind the figure."""
        return CRITERIA[self.criterion]._replace(event="positive")

    def rates(self, labels: Labels) -> Rates:
        """Return the rates under these labels, and ask for whatever they need."""
        if found := rates_of(self.compared, labels):
            return found
        needs = self.compared.given if self.compared.of == "decision" else self.compared.event
        if needs != "any" and not labels.outcomes:
            raise InputError(f"{title(self.name)} needs each person's outcome.")
        if needs in ("positive", "negative") and labels.positive is None:
            require_positive(labels.outcomes, None, title(self.name))
        raise labels.unselected(title(self.name))

    def verdict(self, lower: float, upper: float) -> str:
        """Judge the figure by its bounds."""
        least, most = self.allowed
        if lower > most or upper < least:
            return "exceeds"
        return "within" if least <= lower and upper <= most else "undecided"


class Parity(Promise):
    """A promise that every two groups' rates are close."""

    @abstractmethod
    def distance(self, high: FloatArray, low: FloatArray) -> FloatArray:
        """Return how far apart two rates are, from 0 to 1."""

    def figure(self, distance: float) -> float:
        """Turn a distance into the promise's own figure, or back."""
        return distance

    @property
    def limit(self) -> float:
        """The largest distance that is allowed."""
        return max(map(self.figure, self.allowed))

    def widest(self, rates: FloatArray) -> FloatArray:
        """Return the largest distance in ``rates[condition, event, group, ...]``, or NaN."""
        apart = self.distance(np.fmax.reduce(rates, axis=2), np.fmin.reduce(rates, axis=2))
        compared = (~np.isnan(rates)).sum(axis=2) >= 2
        return np.asarray(np.fmax.reduce(np.where(compared, apart, np.nan), axis=(0, 1)))

    def in_worlds(self, decisions: FloatArray, labels: Labels) -> FloatArray:
        """Return the largest distance in each ``decisions[..., action, outcome, group]``."""
        table = np.moveaxis(decisions, (-3, -2, -1), (0, 1, 2))
        return self.widest(observed_rates(*self.rates(labels).split(table)))


@dataclass(frozen=True)
class Gap(Parity):
    """The largest difference between two groups in a `criterion`'s rates is `at_most` this.

    With many decisions it is the difference for the set of them that differs most (the total
    variation distance), so that small shifts across many decisions add up.

    Examples
    --------
    >>> import subjfair as sf
    >>> hired, sex = [1] * 12 + [0] * 28 + [1] * 48 + [0] * 32, ["f"] * 40 + ["m"] * 80
    >>> promises = [sf.Gap("demographic_parity", at_most=0.5), sf.Share(at_most=0.25)]
    >>> sf.audit(None, hired, sensitive_features=sex, promises=promises).gaps["verdict"].tolist()
    ['within', 'exceeds']
    """

    criterion: str = "equalized_odds"
    at_most: float = 0.05

    @property
    def name(self) -> str:
        return self.criterion

    @property
    def compared(self) -> Criterion:
        return CRITERIA[self.criterion]

    def distance(self, high: FloatArray, low: FloatArray) -> FloatArray:
        return high - low

    def widest(self, rates: FloatArray) -> FloatArray:
        if rates.shape[1] <= FEW_EVENTS:
            return super().widest(rates)
        return np.asarray(np.fmax.reduce(total_variation(rates), axis=0))


@dataclass(frozen=True)
class Ratio(Parity):
    """The lowest group's rate of selection over the highest is `at_least` this: four fifths.

    With another `criterion` it is each of that criterion's rates, such as the true positive rate.
    """

    criterion: str = "demographic_parity"
    at_least: float = FOUR_FIFTHS

    @property
    def name(self) -> str:
        return "impact_ratio" if self.criterion == Ratio.criterion else f"{self.criterion}_ratio"

    def distance(self, high: FloatArray, low: FloatArray) -> FloatArray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return 1 - low / high

    def figure(self, distance: float) -> float:
        return 1 - distance


@dataclass(frozen=True)
class Share(Promise):
    """The share of everyone who is selected is from `at_least` to `at_most`: a budget.

    Its `criterion` is demographic parity, whose rate it limits.
    """

    at_least: float = 0.0
    at_most: float = 1.0

    criterion = "demographic_parity"
    name = "share_selected"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.at_least > self.at_most:
            raise InputError(f"No share is at least {self.at_least} and at most {self.at_most}.")


def read_promises(promises: Any) -> list[Promise]:
    """Return one promise, or several about different figures, as a list."""
    listed = list(promises) if isinstance(promises, list | tuple) else [promises]
    for promise in listed:
        check_kind("promises", promise, Promise, "a Gap, a Ratio, a Share or a list of them")
    names = [promise.name for promise in listed]
    if not names or len(set(names)) < len(names):
        raise refusal("promises", f"must limit one or more figures once each, not {names}.")
    return listed


def usual_gaps(labels: Labels, tolerance: float = 0.05, of: str | None = None) -> list[Gap]:
    """Return the gaps that results show unasked: those that the labels allow, `of` one kind."""
    usual = [name for name in USUAL if of in (None, CRITERIA[name].of)]
    return [Gap(name, tolerance) for name in usual if rates_of(CRITERIA[name], labels)]
