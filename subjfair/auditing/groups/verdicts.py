"""From an audit's bounds to its verdicts."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from subjfair.auditing.groups.methods.choosing import Methods
from subjfair.auditing.groups.methods.ranged import Ranged
from subjfair.auditing.groups.tally import Tally
from subjfair.base.types import Label
from subjfair.promises.bounds import exact_limits
from subjfair.promises.promise import Parity, Promise
from subjfair.promises.rates import with_names
from subjfair.tables.assumptions import Assumptions

_GAMMAS = (1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 7, 10)
_ANY_GAMMA = 1e9


class Judgement(NamedTuple):
    """A row of ``gaps``, and then its row of ``reasons``."""

    observed: float
    mean: float
    lower: float
    upper: float
    verdict: str
    metric: str | None = None
    group: Label | None = None
    higher_group: Label | None = None
    more_rows: float = np.nan


def judge(tally: Tally, promise: Promise, methods: Methods, credibility: float) -> Judgement:
    """Judge a promise by its bounds, as if every assumption held."""
    if isinstance(promise, Parity):
        return _judge_parity(tally, promise, methods)
    return _judge_share(tally, promise, credibility)


def gap_tables(
    judged: Mapping[Promise, Judgement], assumptions: Assumptions
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return ``gaps`` and ``reasons``, without the verdicts that rest on a refuted assumption."""
    rows = {}
    for promise, row in judged.items():
        if assumptions.verdict(row.verdict, promise.topics) != row.verdict:
            row = Judgement(row.observed, row.mean, row.lower, row.upper, "undecided")
        if assumptions.against(promise.topics):  # No number of rows would mend that.
            row = row._replace(more_rows=np.nan)
        rows[promise.name] = row
    # As objects, or whole-number labels would turn into floats beside None.
    index = pd.Index(list(rows), name="criterion")
    table = pd.DataFrame(map(tuple, rows.values()), index, Judgement._fields, dtype=object)
    return table.iloc[:, :5].infer_objects(), table.iloc[:, 5:].astype({"more_rows": float})


def _judge_parity(tally: Tally, promise: Parity, methods: Methods) -> Judgement:
    rates, metrics = with_names(promise.rates(tally.labels), tally.labels)
    method, groups = methods.of(rates), tally.groups.names
    observed, mean, proof, most, clearable = method.bound(promise, rates)
    # Pooling may not explain away what the counts alone prove.
    lower, upper = sorted(map(promise.figure, (proof.bound, max(most, proof.bound))))
    figures = promise.figure(observed), promise.figure(mean), lower, upper
    verdict = promise.verdict(lower, upper)
    if verdict == "exceeds":
        pair = groups[proof.lower], groups[proof.higher]
        return Judgement(*figures, verdict, metrics[proof.rate], *pair)
    if verdict == "within" and clearable:
        return Judgement(*figures, verdict)
    rate, group, more = method.wait(promise, rates)
    return Judgement(*figures, "undecided", metrics[rate], groups[group], None, more)


def _judge_share(tally: Tally, promise: Promise, credibility: float) -> Judgement:
    """Judge the share of everyone, those of unknown group too, who is selected."""
    hits, misses = (part.sum() for part in promise.rates(tally.labels).split(tally.everyone))
    each = tally.together().design_effect[0]
    lower, upper = map(float, exact_limits(hits / each, misses / each, 1 - credibility))
    mean = (hits + each) / (hits + misses + 2 * each)
    return Judgement(hits / (hits + misses), mean, lower, upper, promise.verdict(lower, upper))


def sensitivity_table(
    tally: Tally, methods: Mapping[Parity, Ranged], assumptions: Assumptions
) -> pd.DataFrame:
    """Return each promise's bounds over a range of Γ, and at the last Γ that keeps its verdict."""
    rows = [
        (promise.name, gamma, *row)
        for promise, method in methods.items()
        for gamma, row in _by_gamma(tally, promise, method, assumptions).items()
    ]
    table = pd.DataFrame(rows, columns=["criterion", "gamma", "lower", "upper", "verdict"])
    return table.set_index(["criterion", "gamma"])


def _by_gamma(
    tally: Tally, promise: Parity, method: Ranged, assumptions: Assumptions
) -> dict[float, tuple[float, float, str]]:
    rates = with_names(promise.rates(tally.labels), tally.labels)[0]

    def at(gamma: float) -> tuple[float, float, str]:
        lower, upper = sorted(map(promise.figure, method.bounds_at(promise, rates, gamma)))
        verdict = promise.verdict(lower, upper)
        return lower, upper, assumptions.verdict(verdict, promise.topics)

    found = {float(gamma): at(gamma) for gamma in (*_GAMMAS, method.gamma)}
    found[np.inf] = at(np.inf)
    if found[1][2] != found[np.inf][2] == "undecided":
        lost = min(gamma for gamma, row in found.items() if row[2] == "undecided")
        kept, lost = max(gamma for gamma in found if gamma < lost), min(lost, _ANY_GAMMA)
        while (middle := round(np.sqrt(kept * lost), 2)) not in (
            kept,
            lost,
        ) and lost > 1.001 * kept:
            kept, lost = (kept, middle) if at(middle)[2] == "undecided" else (middle, lost)
        found[kept] = at(kept)
    return dict(sorted(found.items()))
