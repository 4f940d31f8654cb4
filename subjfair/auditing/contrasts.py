"""A promise as single rates, in each of which two groups can be set against each other."""

from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

import numpy as np

from subjfair.base.errors import Argument, InputError
from subjfair.base.types import FloatArray, Label
from subjfair.base.wording import joined, share, title, words
from subjfair.presenting import units
from subjfair.presenting.blocks import Field
from subjfair.presenting.units import Unit
from subjfair.promises.criteria import METRICS
from subjfair.promises.labels import Labels
from subjfair.promises.promise import Parity, Promise, Ratio
from subjfair.promises.rates import FEW_EVENTS, Rates, with_names
from subjfair.tables.column import as_label
from subjfair.tables.groups import Groups
from subjfair.tables.naming import as_items, pool_name
from subjfair.tables.spelling import match_spellings

_MANY_UNKNOWN = 0.05
_MOST_EVENTS = 6  # Each set of them is a rate of its own, and six make 31.


def single_rates(promise: Parity, labels: Labels) -> tuple[Rates, list[str]]:
    """Return named rates whose widest distance between two groups is the promise's figure."""
    rates = promise.rates(labels)
    if (n := len(rates.events)) <= FEW_EVENTS:
        return with_names(rates, labels)
    if n > _MOST_EVENTS:
        fault = f"{title(promise.name)} takes up to {_MOST_EVENTS} {rates.of}s here, not {n}."
        advice = " If they are scores, give ", Argument("cutoff"), "."
        raise InputError(fault, *(advice if rates.of == "decision" else ()))
    values = np.array(labels.actions if rates.of == "decision" else labels.outcomes, dtype=object)
    # A set and its complement have the same gap, so the last label stays out of every set.
    sets = np.array([[*members, 0] for members in product([0.0, 1.0], repeat=n - 1)][1:])
    opening = f"P({rates.of}={values[0]}"
    of_first = with_names(rates._replace(events=rates.events[:1]), labels)[1]
    endings = [name[len(opening) :] if name.startswith(opening) else ")" for name in of_first]
    events = [" or ".join(map(str, values[members > 0])) for members in sets]
    names = [f"P({rates.of}={event}{ending}" for ending in endings for event in events]
    return rates._replace(events=sets), names


def name_selected(decisions: list[Label], selected: Any) -> tuple[list[Label], Any]:
    """Give one name to the decisions that select, which need not all be there. Also return it."""
    chosen = [as_label(each) for each in as_items(selected)]
    if len(chosen) < 2:
        return decisions, next(iter(chosen), None)
    name = pool_name(chosen)
    found = match_spellings(chosen, decisions).values()
    return [name if decision in found else decision for decision in decisions], name


def absent_among(decisions: Iterable[Label], selected: Any) -> list[Label]:
    """List those of several `selected` labels that are none of the decisions."""
    chosen = [as_label(each) for each in as_items(selected)]
    found = match_spellings(chosen, [*dict.fromkeys(decisions)])
    return [label for label in chosen if label not in found] if len(chosen) > 1 else []


def many_unknown(groups: Groups, sizes: FloatArray) -> list[str]:
    """Say if enough of the cases, whose `sizes` are by listed group, are in no known group."""
    if (
        not groups.unknown
        or (unknown := sizes[groups.is_unknown].sum() / sizes.sum()) < _MANY_UNKNOWN
    ):
        return []
    return [f"The group is unknown for {share(unknown)} of the cases, who could change that."]


def on_controls(names: Iterable[str]) -> str:
    """Say what a gap given these controls takes for granted."""
    return (
        f"Gaps are among people who are alike in {joined(names)}. A control that is itself a "
        "product of discrimination explains that discrimination away, so read the raw gap too."
    )


def harm(metric: str, lower: str, higher: str) -> str:
    """Say who is harmed by a rate that is `lower` for one group than for another."""
    compared = f"The {words(metric)} is lower for {lower} than for {higher}"
    if metric.startswith("accuracy"):
        return f"{compared}, so {lower} is harmed by more mistakes."
    criterion = METRICS.get(metric)
    if criterion is None or criterion.of == "outcome":
        return f"{compared}."
    # No data can show whether a decision, such as a loan or an arrest, is wanted.
    return f"{compared}. So {lower} is harmed if selection is a benefit, and {higher} if a burden."


def verdict_field(promises: Iterable[Promise], heading: str = "Verdict") -> Field:
    """Return the field of verdicts, in which a ratio is below its limit and not over it."""
    ratios = {promise.name: promise for promise in promises if isinstance(promise, Ratio)}

    def unit(row: Mapping[str, Any]) -> Unit:
        if row["criterion"] not in ratios:
            return units.TEXT
        least = f"{ratios[row['criterion']].at_least:g}"
        said = {"exceeds": f"below {least}", "within": f"{least} or more"}
        return Unit("verdict", lambda verdict: said.get(verdict, verdict))

    return Field(heading, "verdict", unit)


def bound_fields(unit: Any = units.of_criterion) -> list[Field]:
    """Return the fields of a gap as it was observed, and of its two bounds."""
    return [
        Field("Observed", "observed", unit),
        Field("At least", "lower", unit),
        Field("At most", "upper", unit),
    ]


def controlled_fields(unit: Any = units.of_criterion) -> list[Field]:
    """Return the fields that stand for the observed gap where there are controls."""
    return [Field("Raw", "raw", unit), Field("Controlled", "observed", unit)]
