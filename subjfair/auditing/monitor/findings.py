"""What a monitor has found so far, in tables and in words."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from subjfair.auditing.contrasts import harm, verdict_field
from subjfair.auditing.monitor.batches import Batches
from subjfair.auditing.monitor.classes import ClassBatches, by_class
from subjfair.auditing.monitor.readings import Reading
from subjfair.auditing.monitor.state import MonitorState
from subjfair.auditing.scopes import axis_label, counted_groups, unknown_in
from subjfair.base.types import BoolArray, FloatArray, Label
from subjfair.base.wording import counted, joined, level, some, words
from subjfair.evidence.bracket import ENDS, OVERSHOOT
from subjfair.presenting import charts, units
from subjfair.presenting.blocks import (
    MOST_PLOTS,
    Block,
    Bullets,
    Detail,
    Field,
    Figure,
    Section,
    Table,
)
from subjfair.presenting.common import CASES, CRITERION, assumed_of_cases
from subjfair.presenting.findings import Findings
from subjfair.presenting.hiding import Hidden, is_small
from subjfair.presenting.units import Unit
from subjfair.promises.harms import ratios_of_selection
from subjfair.promises.promise import Parity, Ratio
from subjfair.tables.assumptions import CODES
from subjfair.tables.scope import Scope

NO_BATCHES = "The monitor has had no batch yet."
_MISSED = 5  # cases that a group would have had, before its absence is pointed out
_TITLE = "Fairness monitor"
_SHOWN_BATCHES = 36
_OBSERVED = ("observed", *ENDS)
_ENDS = [Field(end.title(), end, units.of_criterion) for end in ENDS]
_EVIDENCE = Field("Evidence", "evidence", Unit("factor", "{:.3g}".format))
_ASSUMED = [
    "People are independent, but for those found in several batches. The rates may drift.",
    "The promises were chosen before the batches were seen, and no batch was held back.",
]
_MEANING = [
    "An alarm says that some batch broke the promise by more than chance explains. It stands for "
    "good: after a repair, start a new monitor.",
    "A promise that is kept is kept by the batches of its period, taken together: both pooled, "
    "and on average batch by batch. That says nothing of earlier or later batches, and a change "
    "takes some batches to show.",
    "No alarm is not a clean bill. The data may be too few to tell.",
]
_OF_PROXY = (
    "Weighting by the probabilities of groups shrinks a gap, and regressing on them tends to "
    "stretch it. A promise is kept only at both of these ends. An alarm needs even the inner end "
    f"to be past the limit, by {100 * OVERSHOOT:g} points more, so a real gap may never raise one."
)
_UNITS = {
    "row": "each row is a different person",
    "count": "each count is of real people",
    "cluster": "the clusters are independent",
}


def monitor_findings(state: MonitorState, hide_under: int) -> Findings:
    """Lay a monitor out, with the verdicts first."""
    batches = state.batches
    settings = batches.settings
    if not state.readings:
        return Findings(kind="monitor_status", title=_TITLE, headline=NO_BATCHES)
    classes = by_class(batches)
    uncovered = [*dict.fromkeys(said for own in classes.values() for said in own.listed.scope())]
    in_batch, in_period = _with_small_groups(state, classes, hide_under)
    small: dict[Label, float | None] = {}
    for own in classes.values():
        small |= Hidden.among(own.listed, _draws(own).sum(axis=0), hide_under).groups
    hidden = Hidden(small, gaps=bool(in_batch.any()), verbatim=uncovered)
    caveats = (*batches.caveats, *state.assumptions.caveats, *_unknown_to(state, classes))
    _, *assumed = assumed_of_cases(outcomes=settings.needs_outcomes)
    meaning = [*_MEANING, _OF_PROXY] if settings.by_proxy else _MEANING
    return Findings(
        kind="monitor_status",
        title=_TITLE,
        headline=" ".join([*_verdicts(state, classes), *uncovered, *caveats]),
        context=_context(batches, classes),
        sections=[
            Section("The verdicts", partial(_latest, state, hidden, in_period), Detail.BRIEF),
            Section("What they mean", lambda: [Bullets(meaning)], Detail.REPORT),
            Section("Batch by batch", partial(_history, state, hidden, in_batch, in_period)),
        ],
        caveats=caveats,
        assumptions=state.assumptions,
        assumed=[*_ASSUMED, *assumed],
        settings=vars(settings),
        columns=batches.columns,
        data=lambda: {
            "verdict": state.verdict,
            "settings": vars(settings) | settings.as_pairs,
            "batches": len(batches),
            "cases": classes[settings.scopes[0]].listed.sizes.sum(),
            "gaps": state.gaps(),
            "history": state.history(),
        },
        hidden=hidden,
    )


def history_figure(history: pd.DataFrame, promise: Parity, reading: Reading, ax: Any = None) -> Any:
    """Draw one promise's rows of a monitor's history, with its latest `reading`."""
    ax = charts.draw_history(
        history.xs(promise.name, level="criterion"),
        name=promise.spelled,
        limit=promise.stated,
        verdict=reading.verdict,
        period=(reading.first_batch, reading.last_batch),
        ax=ax,
    )
    ax.set_ylabel(axis_label(promise))
    return ax


def _verdicts(state: MonitorState, classes: Mapping[Scope, ClassBatches]) -> Iterator[str]:
    settings = state.batches.settings
    for promise, reading in zip(settings.promises, state.latest, strict=True):
        yield _verdict(state, classes[promise.scope], promise, reading)
    if any(reading.verdict != "undecided" for reading in state.latest):
        needs = ["each batch is a random sample of those decided on"]
        needs += dict.fromkeys(_UNITS[batch.unit] for batch in state.batches.each)
        needs += ["outcomes are recorded correctly"] * settings.needs_outcomes
        yield f"This assumes that {joined(needs)}."
    if settings.by_proxy:
        bracket = CODES["proxy_bracket"].statement
        yield f"The groups come from a proxy, and it is assumed that {bracket}."


def _verdict(state: MonitorState, batches: ClassBatches, promise: Parity, reading: Reading) -> str:
    kept, broken = _limits(promise)
    figure = f"the {promise.spelled}"
    metric = words(reading.metric or "")
    if reading.last_batch is None:
        why = "under two groups" if batches.can_judge(promise) else "no outcomes"
        if batches.lacks_reference:
            why = f"no cases of {promise.reference!r}"
        return f"It is undecided whether {figure} is {kept}: {why} were seen."
    apart: Any = reading.group, reading.higher_group
    pair = map(batches.listed.called, apart)
    if reading.verdict == "exceeds":
        return (
            f"Alarm at batch {_batch(batches, reading.last_batch)}: {figure} {broken}, "
            f"most plainly in {_batches(reading)}. {harm(reading.metric or '', *pair)}"
        )
    if reading.verdict == "within":
        if ratios_of_selection([promise]):
            figure = batches.labels.for_guess(figure)
        together = ", taken together" * (reading.first_batch != reading.last_batch)
        return f"In {_batches(reading)}{together}, {figure} is {kept}."
    if reading.outer_exceeds and reading.metric:
        return (
            f"Warning: at the outer end of the proxy's bracket, {figure} {broken} in "
            f"{_batches(reading)}, by more than chance explains. {harm(reading.metric, *pair)} "
            "The verdict is undecided, since an alarm needs the inner end too. An audit of the "
            "true groups of a random few could settle it."
        )
    if state.assumptions.against(promise.topics):  # The caveats give the cause.
        return f"It is undecided whether {figure} is {kept}."
    why = ""
    if batches.settings.by_proxy and reading.higher_group is None:
        why = " Both ends of the proxy's bracket must surely keep that limit."
    elif reading.evidence >= 1 / batches.settings.alpha:
        why = " Single batches look past it, but with clusters, weights or people who come "
        why += "back, the pooled rows must agree."
    elif reading.higher_group is not None:
        why = (
            f" The pooled rows keep that limit, but batch by batch it is not shown for the "
            f"{metric} of groups {reading.group!r} and {reading.higher_group!r}."
        )
    elif reading.metric is not None:
        why = f" The least known rate is the {metric} of group {reading.group!r}."
    elif np.count_nonzero(batches.table.sum(axis=(1, 2, 3))) > 1:
        why = f" It looks worse in {_batches(reading)} than before."
    return f"There is no alarm, but it is undecided whether {figure} is {kept}.{why}"


def _context(batches: Batches, classes: Mapping[Scope, ClassBatches]) -> str:
    groups = {scope: own.listed for scope, own in classes.items()}
    n_cases = next(iter(groups.values())).sizes.sum()
    read = (
        f"Monitored {counted(n_cases)} in {len(batches):,} batch{'es' * (len(batches) > 1)} and "
        f"{counted_groups(groups)}. The verdicts have {level(batches.settings.credibility)} "
        "credibility, however often they are read."
    )
    return " ".join([read, *batches.labels.reading, *unknown_in(groups)])


def _latest(state: MonitorState, hidden: Hidden, in_period: BoolArray) -> Iterator[Block]:
    settings = state.batches.settings
    frame = state.gaps().assign(period=[*map(_batches, state.latest)])
    # An alarm is a test, and has no bound.
    frame["bound"] = frame["bound"].astype(object).where(frame["verdict"] != "exceeds", None)
    fields = [
        CRITERION,
        Field("Period", "period", units.TEXT),
        *(_ENDS if settings.by_proxy else [Field("Observed", "observed", units.of_criterion)]),
        Field("At worst", "bound", units.of_criterion),
        _EVIDENCE,
        *_outer_field(state),
        verdict_field(settings.promises),
    ]
    heading = (
        f"Gaps are in percentage points. Evidence of {1 / settings.alpha:.4g} raises the alarm"
    )
    yield hidden.figures(Table(heading, frame, fields), _figures(frame), in_period[-len(frame) :])


def _history(
    state: MonitorState, hidden: Hidden, in_batch: BoolArray, in_period: BoolArray
) -> Iterator[Block]:
    batches = state.batches
    promises = batches.settings.promises
    history = state.history()
    own = {name: history[name].mask(in_batch) for name in _OBSERVED if name in history}
    plotted = history.assign(**own, bound=history["bound"].mask(in_period))
    figure = Field("Its own figure", "observed", units.of_criterion)
    for promise, reading in zip(promises[:MOST_PLOTS], state.latest, strict=False):
        draw = partial(history_figure, plotted, promise, reading)
        yield Figure(draw, f"The {promise.spelled}, batch by batch.")
    fields = [
        Field("Batch", "batch", Unit("batch", partial(_batch, batches))),
        CRITERION,
        CASES,
        *(_ENDS if batches.settings.by_proxy else [figure]),
        _EVIDENCE,
        *_outer_field(state),
        verdict_field(promises, "Verdict then"),
    ]
    is_whole = len(batches) <= _SHOWN_BATCHES
    heading = "Each batch" if is_whole else f"The latest {_SHOWN_BATCHES} batches"
    shown = history.tail(_SHOWN_BATCHES * len(promises))
    yield hidden.figures(Table(heading, shown, fields), _figures(shown), in_batch[-len(shown) :])


def _figures(table: pd.DataFrame) -> list[str]:
    """Return the columns that could give a small group's rate away."""
    return [name for name in (*_OBSERVED, "bound", "evidence") if name in table]


def _outer_field(state: MonitorState) -> list[Field]:
    unit = Unit("flag", lambda exceeds: "past the limit" if exceeds else "")
    return [Field("Outer end", "outer_exceeds", unit)] if state.batches.settings.by_proxy else []


def _with_small_groups(
    state: MonitorState, classes: Mapping[Scope, ClassBatches], under: int
) -> tuple[BoolArray, BoolArray]:
    """Say of each row of the history whether a group is small in its batch, and in its period."""
    by_promise = [_draws(classes[promise.scope]) for promise in state.batches.settings.promises]
    in_batch = []
    in_period = []
    for at, readings in enumerate(state.readings):
        for draws, reading in zip(by_promise, readings, strict=True):
            period = draws[(reading.first_batch or 1) - 1 : reading.last_batch or 0].sum(axis=0)
            in_batch.append(is_small(draws[at], under).any())
            in_period.append(is_small(period, under).any())
    return np.array(in_batch), np.array(in_period)


def _draws(batches: ClassBatches) -> FloatArray:
    """Return ``[batch, compared group]`` in independent draws, since a monitor keeps no ids."""
    return np.asarray(batches.table.sum(axis=(0, 1)) / batches.effects)[
        :, : batches.listed.n_compared
    ]


def _batch(batches: Batches, number: int) -> str:
    name = batches.each[number - 1].name
    return f"{number}" if name is None else f"{number} ({name})"


def _unknown_to(state: MonitorState, classes: Mapping[Scope, ClassBatches]) -> Iterator[str]:
    """Say which batches and groups the verdicts know nothing of."""
    batches = state.batches
    waiting = np.flatnonzero(~batches.has_outcomes) + 1
    if batches.settings.needs_outcomes and len(waiting):
        which = f"batch{'es' * (len(waiting) > 1)} {some(waiting.tolist())}"
        yield f"There are no outcomes yet in {which}, which promises that need them pass over."
    readings = zip(batches.settings.promises, state.latest, strict=True)
    kept = [promise.scope for promise, reading in readings if reading.verdict == "within"]
    yield from dict.fromkeys(said for scope in kept for said in _stale(classes[scope]))


def _stale(batches: ClassBatches) -> Iterator[str]:
    draws = batches.sizes / batches.effects
    cases = draws.sum(axis=1).cumsum()
    for group, own in zip(batches.listed.compared, draws.T, strict=False):
        last = np.flatnonzero(own)[-1]
        if own.sum() / cases[last] * (cases[-1] - cases[last]) >= _MISSED:
            yield f"Group {group!r} has no case after batch {last + 1}, so its part may be stale."


def _limits(promise: Parity) -> tuple[str, str]:
    """Say what a figure is if it keeps its promise, and what it does if not."""
    if isinstance(promise, Ratio):
        return f"at least {promise.at_least:g}", f"is below {promise.at_least:g}"
    limit = f"the tolerance of {100 * promise.limit:g} percentage points"
    return f"within {limit}", f"exceeds {limit}"


def _batches(reading: Reading) -> str:
    first = reading.first_batch
    last = reading.last_batch
    return (
        "" if last is None else f"batch {last}" if first == last else f"batches {first} to {last}"
    )
