"""What a monitor has found so far, in tables and in words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from subjfair.auditing.audited import Audited
from subjfair.auditing.contrasts import reading_of
from subjfair.auditing.monitoring.batches import Batches
from subjfair.auditing.monitoring.verdicts import Reading, observe
from subjfair.base.errors import InputError
from subjfair.base.wording import (
    NO_DATA,
    TextTable,
    count,
    counted,
    joined,
    level,
    some,
    title,
    words,
)
from subjfair.promises.promise import Parity, Ratio
from subjfair.tables.assumptions import Assumptions

Readings = Sequence[Sequence[Reading]]  # [batch, promise]

NO_BATCHES = "The monitor has had no batch yet."
_MISSED = 5  # cases that a group would have had, before its absence is pointed out
_UNITS = {
    "row": "each row is another person",
    "count": "each count is of real people",
    "cluster": "the clusters are independent",
}


@dataclass(frozen=True, eq=False, repr=False)
class MonitorFindings(Audited):
    """A monitor as it stands after one or more batches."""

    batches: Batches
    readings: Readings

    @classmethod
    def of(
        cls, batches: Batches, readings: Readings, assumptions: Assumptions
    ) -> "MonitorFindings":
        """Gather what there is to show."""
        if not readings:
            raise InputError(NO_BATCHES)
        return cls(
            batches,
            readings,
            credibility=batches.settings.credibility,
            caveats=(*batches.caveats, *assumptions.caveats, *_scope(batches, readings[-1])),
            assumptions=assumptions,
            columns=batches.columns,
            groups=batches.listed,
        )

    @property
    def latest(self) -> list[tuple[Parity, Reading]]:
        """Each promise with its verdict."""
        return list(zip(self.batches.settings.promises, self.readings[-1], strict=True))

    def headline(self) -> str:
        """Give the verdicts, with what they assume and whatever puts them in doubt."""
        said = [self._verdict(promise, reading) for promise, reading in self.latest]
        if any(reading.verdict != "undecided" for reading in self.readings[-1]):
            needs = ["each batch is a random sample of those decided on"]
            needs += dict.fromkeys(_UNITS[batch.unit] for batch in self.batches.each)
            needs += ["outcomes are recorded rightly"] * self.batches.settings.needs_outcomes
            said.append(f"This assumes that {joined(needs)}.")
        return " ".join([*said, *self.groups.scope(), *self.caveats])

    def context(self) -> str:
        """Say what was counted, and how sure the verdicts are."""
        n = len(self.batches)
        read = (
            f"Monitored {counted(self.groups.sizes.sum())} in {n:,} batch{'es' * (n > 1)} and "
            f"{counted(self.groups.n_compared, 'group')}. The verdicts have "
            f"{level(self.credibility)} credibility, however often they are read."
        )
        return " ".join([read, *reading_of(self.batches.labels, self.groups)])

    def describe(self) -> str:
        """Give the verdicts, and how the batches were read."""
        return f"{self.headline()}\n{self.context()}"

    def to_pandas(self) -> pd.DataFrame:
        """Return the verdicts after the latest batch."""
        return readings_table(self.batches.settings.promises, self.readings[-1])

    def history(self) -> pd.DataFrame:
        """Return each batch's own figure, and the verdict that followed it."""
        batches = self.batches
        promises = batches.settings.promises
        comparable = [p for p in promises if batches.can_judge(p) and batches.listed.n_compared]
        counts = {promise.name: batches.split(promise) for promise in comparable}
        rows = {}
        for at, (batch, readings) in enumerate(zip(batches.each, self.readings, strict=True)):
            for promise, reading in zip(promises, readings, strict=True):
                own = [each[[at]] for each in counts.get(promise.name, ())]
                observed = observe(promise, *own) if own else None
                rest = reading.bound, reading.evidence, reading.verdict
                rows[at + 1, promise.name] = batch.name, batch.n, observed, *rest
        index = pd.MultiIndex.from_tuples(rows, names=["batch", "criterion"])
        columns = ["name", "n", "observed", "bound", "evidence", "verdict"]
        table = pd.DataFrame(rows.values(), index, columns, dtype=object)
        return table.astype(dict.fromkeys(columns[1:-1], float))

    def verdicts_table(self) -> TextTable:
        """Return the verdicts as text."""
        rows = [
            [
                title(promise.name),
                _batches(reading),
                _figure(promise, reading.observed),
                "" if reading.bound is None else _figure(promise, reading.bound),
                f"{reading.evidence:.3g}",
                _shown(promise, reading.verdict),
            ]
            for promise, reading in self.latest
        ]
        alarm = f"Evidence of {1 / self.batches.settings.risk:.4g} raises the alarm"
        header = ["Criterion", "Period", "Observed", "At worst", "Evidence", "Verdict"]
        return TextTable(f"Gaps are in percentage points. {alarm}", header, rows)

    def history_table(self, most: int) -> TextTable:
        """Return the latest batches as text."""
        promises = {promise.name: promise for promise in self.batches.settings.promises}
        rows = [
            [
                self._batch(batch),
                title(name),
                count(row.n),
                _figure(promises[name], row.observed),
                f"{row.evidence:.3g}",
                _shown(promises[name], row.verdict),
            ]
            for (batch, name), row in self.history().tail(most * len(promises)).iterrows()
        ]
        header = ["Batch", "Criterion", "Cases", "Its own figure", "Evidence", "Verdict then"]
        which = "Each batch" if len(self.batches) <= most else f"The latest {most} batches"
        return TextTable(which, header, rows)

    def _batch(self, number: int) -> str:
        name = self.batches.each[number - 1].name
        return f"{number}" if name is None else f"{number} ({name})"

    def _verdict(self, promise: Parity, reading: Reading) -> str:
        kept, broken = _limits(promise)
        figure, metric = f"the {promise.spelled}", words(reading.metric or "")
        if reading.last_batch is None:
            why = "under two groups" if self.batches.can_judge(promise) else "no outcomes"
            return f"It is undecided whether {figure} is {kept}: {why} were seen."
        if reading.verdict == "exceeds":
            return (
                f"Alarm at batch {self._batch(reading.last_batch)}: {figure} {broken}. The "
                f"{metric} is lower for group {reading.group!r} than for {reading.higher_group!r}, "
                f"most plainly in {_batches(reading)}."
            )
        if reading.verdict == "within":
            together = ", taken together" * (reading.first_batch != reading.last_batch)
            return f"In {_batches(reading)}{together}, {figure} is {kept}."
        if self.assumptions.against(promise.topics):  # The caveats give the cause.
            return f"It is undecided whether {figure} is {kept}."
        why = ""
        if reading.evidence >= 1 / self.batches.settings.risk:
            why = " Single batches look past it, but with clusters, weights or people who come "
            why += "back, the pooled rows must agree."
        elif reading.higher_group is not None:
            why = (
                f" The pooled rows keep that limit, but batch by batch it is not shown for the "
                f"{metric} of groups {reading.group!r} and {reading.higher_group!r}."
            )
        elif reading.metric is not None:
            why = f" The least known rate is the {metric} of group {reading.group!r}."
        elif np.count_nonzero(self.batches.table.sum(axis=(1, 2, 3))) > 1:
            why = f" It looks worse in {_batches(reading)} than before."
        return f"There is no alarm, but it is undecided whether {figure} is {kept}.{why}"


def readings_table(promises: Sequence[Parity], readings: Sequence[Reading]) -> pd.DataFrame:
    """Return a monitor's ``gaps``."""
    index = pd.Index([promise.name for promise in promises], name="criterion")
    # As objects, or whole numbers would turn into floats beside None.
    table = pd.DataFrame(map(tuple, readings), index, Reading._fields, dtype=object)
    return table.astype(dict.fromkeys(["observed", "bound", "evidence"], float))


def _scope(batches: Batches, readings: Sequence[Reading]) -> Iterator[str]:
    """Say which batches and groups the verdicts know nothing of."""
    waiting = np.flatnonzero(~batches.has_outcomes) + 1
    if batches.settings.needs_outcomes and len(waiting):
        which = f"batch{'es' * (len(waiting) > 1)} {some(waiting.tolist())}"
        yield f"There are no outcomes yet in {which}, which promises that need them pass over."
    if all(reading.verdict != "within" for reading in readings):
        return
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


def _shown(promise: Parity, verdict: str) -> str:
    if not isinstance(promise, Ratio):
        return verdict
    least = f"{promise.at_least:g}"
    return {"exceeds": f"below {least}", "within": f"{least} or more"}.get(verdict, verdict)


def _figure(promise: Parity, value: float | None) -> str:
    if value is None or np.isnan(value):
        return NO_DATA
    return f"{value:.3f}" if isinstance(promise, Ratio) else f"{100 * value:.1f}"


def _batches(reading: Reading) -> str:
    first, last = reading.first_batch, reading.last_batch
    return (
        "" if last is None else f"batch {last}" if first == last else f"batches {first} to {last}"
    )
