"""Promises: a criterion and a limit, which turn rates into a bound and a verdict."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from subjfair.base.checks import check_choice, check_kind, check_share, refusal
from subjfair.base.errors import InputError
from subjfair.base.types import BoolArray, FloatArray
from subjfair.base.wording import title, words
from subjfair.promises.bounds import Bound
from subjfair.promises.criteria import CRITERIA, USUAL, Criterion
from subjfair.promises.labels import Labels, require_positive
from subjfair.promises.rates import FEW_EVENTS, Rates, observed_rates, rates_of, total_variation
from subjfair.tables.assumptions import BASE_RATES, OUTCOMES

FOUR_FIFTHS = 0.8
_NOBODY = 1e-9  # A rate below this is rounding.


class Inequality(NamedTuple):
    """`high` · (the highest group's rate) − `low` · (the lowest's) is at `most` this."""

    high: float
    low: float
    most: float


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
    def spelled(self) -> str:
        """What the figure is called in a sentence."""
        return words(self.name) + " gap" * isinstance(self, Gap)

    @property
    def allowed(self) -> tuple[float, float]:
        """The least and the most that the figure may be."""
        return getattr(self, "at_least", 0.0), getattr(self, "at_most", 1.0)

    @property
    def compared(self) -> Criterion:
        """The rates behind the figure."""
        criterion = CRITERIA[self.criterion]
        return criterion if criterion.event == "right" else criterion._replace(event="positive")

    @property
    def has_levels(self) -> bool:
        """Whether it compares groups' decisions, and so can hold at each level of ordered ones."""
        compared = self.compared
        return isinstance(self, Parity) and compared.of == "decision" and compared.event != "right"

    @property
    def topics(self) -> set[str]:
        """The kinds of figure that this is, which say what assumptions it rests on."""
        if self.compared.of == "outcome" or self.compared.event == "right":
            return {self.name, OUTCOMES, BASE_RATES}
        return {self.name, BASE_RATES if self.compared.given == "any" else OUTCOMES}

    def rates(self, labels: Labels) -> Rates:
        """Return the rates under these labels, and ask for whatever they need."""
        if found := rates_of(self.compared, labels):
            return found
        needs = self.compared.given if self.compared.of == "decision" else self.compared.event
        is_right = self.compared.event == "right"
        if (needs != "any" or is_right) and not labels.outcomes:
            raise InputError(f"{title(self.name)} needs each person's outcome.")
        if is_right:
            raise InputError(
                f"{title(self.name)} needs to know which decision is right for each outcome. Name "
                "the decisions after the outcomes that they predict."
            )
        if needs in ("positive", "negative") and labels.positive is None:
            require_positive(labels.outcomes, None, title(self.name))
        raise labels.unselected(title(self.name))

    @property
    @abstractmethod
    def inequalities(self) -> list[Inequality]:
        """The promise as limits that are linear in the rates, and so in a rule."""

    @abstractmethod
    def figures(self, rates: FloatArray) -> FloatArray:
        """Return the figure in each draw of ``rates[condition, event, group, draw]``."""

    @abstractmethod
    def claim(self, groups: str) -> str:
        """Say what is promised of the `groups`."""

    def excess(self, rates: FloatArray) -> FloatArray:
        """Return how far each draw is past each of the `inequalities`, as ``[limit, draw]``."""
        high = np.fmax.reduce(rates, axis=2)
        low = np.fmin.reduce(rates, axis=2)
        past = [each.high * high - each.low * low - each.most for each in self.inequalities]
        return np.nan_to_num(np.fmax.reduce(past, axis=(1, 2)), nan=-1)

    @property
    def side(self) -> str:
        """The name of the limit that is stated first."""
        return "at_most" if self.allowed[1] < 1 or not hasattr(self, "at_least") else "at_least"

    @property
    def stated(self) -> float:
        """The value of that limit."""
        return float(getattr(self, self.side))

    def restated(self, limit: float, side: str | None = None) -> Self:
        """Return the same promise with another limit."""
        return type(self)(**vars(self) | {side or self.side: limit})


class Parity(Promise):
    """A promise that every two groups' rates are close."""

    @abstractmethod
    def distance(self, high: FloatArray, low: FloatArray) -> FloatArray:
        """Return how far apart two rates are, from 0 to 1."""

    def figure(self, distance: Any) -> Any:
        """Turn a distance into the promise's own figure, or back."""
        return distance

    @property
    def limit(self) -> float:
        """The largest distance that is allowed."""
        return float(max(map(self.figure, self.allowed)))

    def bound(self, observed: float, least: float, most: float) -> Bound:
        """Turn a distance and its limits into a bound on the promise's own figure."""
        lower, upper = sorted(map(self.figure, (least, most)))
        return Bound(self.figure(observed), lower, upper)

    def widest(self, rates: FloatArray) -> FloatArray:
        """Return the largest distance in ``rates[condition, event, group, ...]``, or NaN."""
        apart = self.distance(np.fmax.reduce(rates, axis=2), np.fmin.reduce(rates, axis=2))
        compared = (~np.isnan(rates)).sum(axis=2) >= 2
        return np.asarray(np.fmax.reduce(np.where(compared, apart, np.nan), axis=(0, 1)))

    def figures(self, rates: FloatArray) -> FloatArray:
        return np.asarray(self.figure(np.nan_to_num(self.widest(rates))))

    def in_draws(self, decisions: FloatArray, labels: Labels) -> FloatArray:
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

    @property
    def inequalities(self) -> list[Inequality]:
        return [Inequality(1, 1, self.at_most)]

    def excess(self, rates: FloatArray) -> FloatArray:
        return self.figures(rates)[None] - self.at_most

    def claim(self, groups: str) -> str:
        name = self.criterion.replace("_", "-")
        return f"the {name} gap between {groups} is at most {self.at_most:g}"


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

    def figure(self, distance: Any) -> Any:
        return 1 - distance

    @property
    def inequalities(self) -> list[Inequality]:
        return [Inequality(self.at_least, 1, 0)]

    def figures(self, rates: FloatArray) -> FloatArray:
        return np.where(_selects_nobody(rates), 0, super().figures(rates))

    def excess(self, rates: FloatArray) -> FloatArray:
        # Zero is four fifths of zero, but a rule that selects nobody has no ratio to show.
        least = np.where(_selects_nobody(rates), 1e-3 * self.at_least, -np.inf)
        return np.asarray(np.maximum(super().excess(rates), least))

    def claim(self, groups: str) -> str:
        own = self.criterion == Ratio.criterion
        name = "impact ratio" if own else f"{self.criterion.replace('_', '-')} ratio"
        return f"the {name} between {groups} is at least {self.at_least:g}"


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

    @property
    def inequalities(self) -> list[Inequality]:
        floor = [Inequality(0, 1, -self.at_least)] if self.at_least else []
        return floor if floor and self.at_most == 1 else [Inequality(1, 0, self.at_most), *floor]

    def figures(self, rates: FloatArray) -> FloatArray:
        return np.asarray(rates[0, 0, 0])

    def claim(self, groups: str) -> str:
        limits = [
            f"at most {each.most:g}" if each.high else f"at least {-each.most:g}"
            for each in reversed(self.inequalities)
        ]
        return f"the share of everyone who is selected is {' and '.join(limits)}"


def _selects_nobody(rates: FloatArray) -> BoolArray:
    return np.asarray((np.fmax.reduce(rates, axis=2) < _NOBODY).any(axis=(0, 1)))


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
