"""Which method serves which rates, and the combinations that none does."""

from collections.abc import Iterable, Mapping
from itertools import combinations
from typing import Any

import numpy as np

from subjfair.auditing.groups.layers import ScoreBands, Strata
from subjfair.auditing.groups.methods.counted import GAP_DRAWS, Counted
from subjfair.auditing.groups.methods.method import Method
from subjfair.auditing.groups.methods.outcomes import Extrapolated
from subjfair.auditing.groups.methods.ranged import Ranged
from subjfair.auditing.groups.methods.ranges import Incomplete
from subjfair.auditing.groups.methods.stratified import Stratified
from subjfair.auditing.groups.tally import Tally
from subjfair.base.errors import Argument, InputError
from subjfair.base.limits import MAX_COMPARED_GROUPS, MAX_ENTRIES
from subjfair.base.wording import title
from subjfair.measures.intervals import draws_for
from subjfair.promises.promise import Parity
from subjfair.promises.rates import FEW_EVENTS, Rates

_ONE_MODEL = "The pooled model is of complete rows in one stratum."
_NO_METHOD = {
    ("pooling", "strata"): _ONE_MODEL,
    ("pooling", "missing_outcomes"): _ONE_MODEL,
    ("pooling", "group_probabilities"): _ONE_MODEL,
    ("strata", "missing_outcomes"): "Leave the outcomes out to compare selection within strata.",
    ("strata", "group_probabilities"): "The weight of a stratum depends on who is in which group.",
    ("clusters", "group_probabilities"): "Keep one row for each person.",
    ("cut_at", "group_probabilities"): "The probabilities' columns are the groups.",
}


def refuse_combinations(given: Mapping[str, Any]) -> None:
    """Refuse arguments that have no valid method together."""
    used = [name for name, value in given.items() if value is not None and value is not False]
    for pair in combinations(used, 2):
        if why := _NO_METHOD.get(pair) or _NO_METHOD.get((pair[1], pair[0])):
            raise _no_method(*pair, why)
    if isinstance(given["missing_outcomes"], Extrapolated) and "group_probabilities" in used:
        why = "Outcomes are extrapolated within each group. Assume 'at_random' or 'unknown'."
        raise _no_method("missing_outcomes", "group_probabilities", why)


def _no_method(first: str, second: str, why: str) -> InputError:
    return InputError(
        "No valid method takes ", Argument(first), " with ", Argument(second), f". {why}"
    )


class Methods:
    """The methods of one audit."""

    def __init__(
        self,
        tally: Tally,
        promises: Mapping[Parity, Rates],
        missing_outcomes: Extrapolated | str | None,
        credibility: float,
        seed: int,
    ) -> None:
        self.tally = tally
        plain = {p: rates for p, rates in promises.items() if not self._argument_for(rates)}
        self.counted = Counted(tally, plain, credibility, seed)
        self.stratified = Stratified(tally, self.counted)
        self.ranged: dict[bool, Ranged] = {}  # by whether the rates use outcomes
        for promise, rates in promises.items():
            if argument := self._argument_for(rates):
                _check_comparison(tally, promise, rates, argument)
        if tally.proxy or tally.without_outcome.any():
            draws = draws_for(credibility, GAP_DRAWS)
            counts = _incomplete(tally, missing_outcomes, draws)
            gamma = missing_outcomes.gamma if isinstance(missing_outcomes, Extrapolated) else 1.0
            for uses, each in ((True, counts), (False, counts.without_outcomes())):
                self.ranged[uses] = Ranged(tally, each, gamma, credibility, draws, seed)

    def of(self, rates: Rates) -> Method:
        """Return the method for these rates."""
        argument = self._argument_for(rates)
        if argument == "strata":
            return self.stratified
        return self.ranged[rates.uses_outcomes] if argument else self.counted

    def ranged_among(self, promises: Iterable[Parity]) -> dict[Parity, Ranged]:
        """Return the promises that missing data bear on, each with its method."""
        methods = {promise: self.of(promise.rates(self.tally.labels)) for promise in promises}
        return {promise: each for promise, each in methods.items() if isinstance(each, Ranged)}

    def _argument_for(self, rates: Rates) -> str | None:
        if isinstance(self.tally.layers, Strata):
            return "strata"
        if self.tally.proxy:
            return "group_probabilities"
        lacking = self.tally.without_outcome.any(axis=1) & rates.uses_outcomes
        if rates.of == "outcome":  # Those of one decision may all be known.
            lacking &= rates.conditions.any(axis=0)
        return "missing_outcomes" if lacking.any() else None


def _check_comparison(tally: Tally, promise: Parity, rates: Rates, argument: str) -> None:
    if len(rates.events) > FEW_EVENTS:
        raise InputError(
            "No valid method takes ",
            Argument(argument),
            f" with more than {FEW_EVENTS} {rates.of}s, and {title(promise.name).lower()} here "
            f"has {len(rates.events)}. Merge some, or cut a score with ",
            Argument("cutoff"),
            ".",
        )
    if (n := tally.groups.n_compared) > MAX_COMPARED_GROUPS:
        past = f" compares at most {MAX_COMPARED_GROUPS} groups, not {n:,}. Use "
        advice = Argument("pool"), " or ", Argument("leave_out"), " for the smallest."
        raise InputError(Argument(argument), past, *advice)


def _incomplete(tally: Tally, assumed: Extrapolated | str | None, draws: int) -> Incomplete:
    table = tally.as_given / tally.design_effect[tally.positions, None]
    merging = np.eye(len(tally.groups))[:, tally.positions]
    merging = merging[:-1, :-1] if tally.proxy else merging
    counts = Incomplete(table, tally.actions, merging, assumed == "at_random")
    if tally.probabilities and assumed != "unknown" and tally.without_outcome.any():
        raise InputError(
            "Where the decisions are probabilities, nobody is known to have been refused, so ",
            Argument("missing_outcomes", "{}"),
            " can only be 'unknown'. Audit the decisions that were drawn.",
        )
    if isinstance(tally.layers, ScoreBands) and isinstance(assumed, Extrapolated):
        if len(tally.labels.outcomes) != 2 or tally.labels.positive is None:
            n = len(tally.labels.outcomes)
            raise InputError(f"Only two outcomes can be extrapolated from a score, not {n}.")
        counts = counts._replace(scores=tally.layers.medians, positive=tally.labels.positive)
    if proxy := tally.proxy:
        errors = proxy.errors * np.sqrt(tally.design_effect.max())
        counts = counts._replace(proxy=(proxy.means, errors))
    if (entries := np.size(counts.table if proxy else counts.table[..., 0])) * draws > MAX_ENTRIES:
        raise InputError(
            f"The incomplete cases fall in {entries:,} cells, and {draws:,} draws of each are past "
            f"the limit of {MAX_ENTRIES:,}. Merge some groups, or ask for less credibility."
        )
    return counts
