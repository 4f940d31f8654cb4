"""Rules certified together at several limits, so that the promise survives picking one."""

import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from subjfair.base.checks import check_bound_credibility, check_share, listing, refusal
from subjfair.base.errors import InputError, NoRuleError
from subjfair.base.limits import MAX_CREDIBILITY
from subjfair.base.progress import track
from subjfair.base.wording import counted, joined, level, words
from subjfair.presenting import charts
from subjfair.presenting.result import Result
from subjfair.promises.promise import Gap, Parity, Promise, Ratio, read_promises
from subjfair.rules.certificate import Certificate
from subjfair.rules.certified.from_belief import certified_rule
from subjfair.rules.certified.from_scores import cutoff_rule
from subjfair.rules.certified.terms import promised

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LOOSENESS = (0.5, 1, 1.5, 2)


class Offer(NamedTuple):
    """What certifying one limit gave, and the warnings that wait for it to be picked."""

    result: Any  # a rule, a fitted classifier or a NoRuleError
    doubts: list[Warning]


@dataclass(frozen=True, eq=False, repr=False)
class CertifiedFrontier(Result):
    """The best rule found at each limit of a promise. All of their promises hold at once.

    Attributes
    ----------
    table : DataFrame
        For each limit: whether a rule is ``certified``, its ``utility`` for each person, its
        ``cost`` beside the rule that promises nothing, and the ``share_selected`` of the groups
        that it compares, or of everyone if it compares by class. The figures are estimates, and
        NaN where there is no rule. The share is NaN too for a rule with more than two actions.
    promise : Gap, Ratio or Share
        The promise whose limit varies.
    credibility : float
        The probability with which every rule keeps its promises, and so whichever is picked.
    """

    table: pd.DataFrame
    promise: Promise
    credibility: float
    _offers: Mapping[float, Offer]

    def pick(self, limit: float) -> Any:
        """Return the rule, or the fitted classifier, at one of the limits, with its warnings.

        Where there is no rule, `NoRuleError` says why.
        """
        check_share("limit", limit)
        if (offer := self._offers.get(round(float(limit), 9))) is None:
            limits = listing(self._offers, most=20)
            raise refusal("limit", f"must be one of those certified, {limits}, not {limit!r}.")
        if isinstance(offer.result, NoRuleError):
            raise offer.result
        for doubt in offer.doubts:
            warnings.warn(doubt, stacklevel=2)
        return offer.result

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the utility against the limit."""
        promised = f"{self.promise.spelled} {words(self.promise.side)}"
        return charts.draw_limits(self.table, promised, self.credibility, ax)

    def describe(self) -> str:
        """Say what may be picked."""
        name = self.promise.spelled
        return (
            f"A rule is certified at {self.table['certified'].sum()} of "
            f"{counted(len(self.table), 'limit')} on the {name}. Whichever is picked keeps its "
            f"promises with {level(self.credibility)} credibility."
        )

    def to_pandas(self) -> pd.DataFrame:
        """Return `table`."""
        return self.table.copy()


def certified_frontier(
    make: Any, /, *args: Any, limits: Sequence[float] | None = None, **kwargs: Any
) -> CertifiedFrontier:
    """Certify a rule at each of several limits, so that one can be picked by what it earns.

    Trying limits one at a time and keeping the most pleasing rule voids its promise. Here each of
    the m rules is certified at 1 − (1 − credibility) / m, so all of them hold at once (Bonferroni).
    Each further limit costs a little utility, and they must be chosen before any result is seen.

    Parameters
    ----------
    make : `cutoff_rule`, `certified_rule` or a FairClassifier
        What makes each rule. A classifier is cloned, and left as it is.
    *args, **kwargs
        The arguments of that function, or of the classifier's `fit`. ``promises=`` and
        ``credibility=`` replace a classifier's own.
    limits : list of float, optional
        Limits for the first promise; any others stay as they are. By default its own, and those
        half, 1.5 times and twice as loose: for four fifths, 0.6, 0.7, 0.8 and 0.9.

    Examples
    --------
    >>> import subjfair as sf
    >>> cases = sf.datasets.make_lending(5000, rng=0)
    >>> belief = sf.DirichletNetwork().fit("income", "repaid", "group", data=cases)
    >>> options = sf.certified_frontier(
    ...     sf.certified_rule, belief, promises=[sf.Ratio()], limits=[0.7, 0.8, 0.9]
    ... )
    >>> print(options.pick(0.8).certificate.promise)
    With 95% credibility, the impact ratio between ... is at least 0.8 in the population...
    """
    options, build = _builder(make, args, kwargs)
    asked = options["promises"]
    reset = {}
    if "tolerance" in options:
        asked = promised(asked, options["criterion"], options["tolerance"])
        reset = {"criterion": Gap.criterion, "tolerance": Gap.at_most}
    first, *others = read_promises(Ratio() if asked is None else asked)
    credibility = check_bound_credibility(options["credibility"])
    restated = {limit: first.restated(limit) for limit in _limits(first, limits)}
    if (raised := round(1 - (1 - credibility) / len(restated), 12)) > MAX_CREDIBILITY:
        fault = f"are too many: each would need a credibility past {MAX_CREDIBILITY}."
        raise refusal("limits", fault)
    note = (
        f"Only its limit was picked, from {counted(len(restated), 'limit')} "
        f"({joined(f'{limit:g}' for limit in restated)}) that were certified together. Each was "
        f"held to {level(round(raised, 6))}, as its intervals are, so that all hold at once."
    )
    offers = {}
    rows = []
    for limit in track([*restated], "Certifying each limit"):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                result = build(**reset, promises=[restated[limit], *others], credibility=raised)
            except NoRuleError as error:
                offers[limit] = Offer(error, [])
                rows.append((False, np.nan, np.nan, np.nan))
                continue
        result, certificate = _after_picking(result, credibility, note)
        doubts: dict[str, Any] = {str(each.message): each.message for each in caught}
        offers[limit] = Offer(result, [*doubts.values()])
        rows.append((True, certificate.utility, certificate.utility_given_up, _share(certificate)))
    columns = ["certified", "utility", "cost", "share_selected"]
    table = pd.DataFrame(rows, pd.Index(offers, name="limit"), columns)
    return CertifiedFrontier(table, first, credibility, offers)


def _builder(
    make: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[dict[str, Any], Callable[..., Any]]:
    """Return the user's settings, and a function that makes a rule with some of them changed."""
    options: dict[str, Any] = {}
    if hasattr(make, "__sklearn_clone__") and not isinstance(make, type):
        own = {name: kwargs.pop(name) for name in ("promises", "credibility") if name in kwargs}
        options = make.get_params(deep=False) | own
        if kwargs.get("sensitive_features") is None:
            raise refusal("sensitive_features", "is needed, or there is nothing to promise.")

        def build(**changes: Any) -> Any:
            return make.__sklearn_clone__().set_params(**changes).fit(*args, **kwargs)

    elif make is cutoff_rule or make is certified_rule:
        bound = inspect.signature(make).bind(*args, **kwargs)
        bound.apply_defaults()
        options = dict(bound.arguments)
        options |= options.pop("refused", {})

        def build(**changes: Any) -> Any:
            return make(**options | changes)

    if not {"promises", "credibility"} <= options.keys():
        given = getattr(make, "__name__", type(make).__name__)
        raise InputError(
            "The first argument must be sf.cutoff_rule, sf.certified_rule or an instance of "
            f"FairClassifier, not {given}."
        )
    return options, build


def _limits(promise: Promise, given: Sequence[float] | None) -> list[float]:
    if given is None:
        if isinstance(promise, Parity):
            near = [promise.figure(times * promise.limit) for times in _LOOSENESS]
        else:
            near = [times * promise.stated for times in _LOOSENESS]
        least = promise.allowed[0] if promise.side == "at_most" else 0
        given = [promise.stated, *(limit for limit in near if least < limit < 1)]
    limits = {round(check_share("Each limit", limit), 9) for limit in np.ravel(given).tolist()}
    if not limits:
        raise refusal("limits", "is empty.")
    return sorted(limits)


def _after_picking(result: Any, credibility: float, note: str) -> tuple[Any, Certificate]:
    """Make a certificate claim no more than holds for a rule that is picked among others."""
    rule = getattr(result, "rule_", result)
    gaps = rule.certificate.to_pandas()
    notes = (note, *rule.certificate.notes)
    gaps.loc[[promise.name for promise in rule.certificate.promises], "probability"] = credibility
    certificate = replace(
        rule.certificate, credibility=credibility, gaps=gaps, probability=credibility, notes=notes
    )
    picked = replace(rule, certificate=certificate)  # It adds to its certificate as it is made.
    if rule is result:
        return picked, picked.certificate
    result.rule_ = picked
    result.certificate_ = picked.certificate
    return result, picked.certificate


def _share(certificate: Certificate) -> float:
    if certificate.effects is None:
        return np.nan
    if certificate.classes and certificate.effects.overall is not None:
        return float(certificate.effects.overall.loc["selection_rate", "after"])
    groups = certificate.effects.by_group.dropna(subset="after")
    return float(np.average(groups["after"], weights=groups["people"]))
