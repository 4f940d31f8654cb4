"""The monitor: add a batch, and read a verdict as often as you like."""

import hashlib
import json
import threading
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from filelock import BaseFileLock, FileLock

from subjfair.auditing.contrasts import refuse_keywords
from subjfair.auditing.monitoring.adding import add_batch, read_batch
from subjfair.auditing.monitoring.batches import Batches
from subjfair.auditing.monitoring.findings import NO_BATCHES, MonitorFindings, readings_table
from subjfair.auditing.monitoring.settings import MonitorSettings
from subjfair.auditing.monitoring.upgrading import upgrade
from subjfair.auditing.monitoring.verdicts import Reading, read_promise, reread
from subjfair.base.display import Result
from subjfair.base.errors import InputError, warn
from subjfair.base.storage import Document, check_output, read_document, write_document
from subjfair.base.types import FilePath
from subjfair.promises.promise import Promise
from subjfair.tables.assumptions import Assumptions
from subjfair.tables.column import as_label

FORMAT = "subjfair.monitor"


class _State(NamedTuple):
    """All that a batch changes. It is replaced whole, so no thread can see half of an update."""

    batches: Batches
    readings: tuple[Sequence[Reading], ...] = ()  # [batch, promise]
    assumptions: Assumptions = Assumptions()  # of the latest readings

    @property
    def latest(self) -> Sequence[Reading]:
        if not self.readings:
            return [Reading()] * len(self.batches.settings.promises)
        return self.readings[-1]

    def after(self, batches: Batches, judged: Iterable[tuple[Reading, Assumptions]]) -> "_State":
        """Return the state in which these are the latest batch's readings."""
        readings, assumed = zip(*judged, strict=True)
        assumptions = Assumptions().plus(each for some in assumed for each in some)
        return _State(batches, (*self.readings[: len(batches) - 1], readings), assumptions)


class Monitor(Result):
    """Watch decisions batch by batch, with a verdict that is valid however often it is read.

    "exceeds" is an alarm that some batch broke a promise, and it stands for good. "within" is
    about the latest batches taken together, and says which. The chance of ever a false alarm is
    at most 1 − `credibility`, and so is the chance of ever a false "within". Threads may share
    a monitor.

    Parameters
    ----------
    promises : Gap, Ratio or a list of them
        What to watch. A list shares the risk.
    credibility : float
        How sure the verdicts are, over the monitor's whole life.
    positive, selected, cutoff, randomized, cut_at, leave_out, pool : optional
        As in `audit`, for every batch. They are fixed in advance, so `cutoff` is a number, and
        `leave_out` and `pool` name their groups.
    assume : str or list of str, optional
        As in `audit`, for every batch. `update` takes it for one.

    Examples
    --------
    >>> import subjfair as sf
    >>> monitor = sf.Monitor(sf.Gap("demographic_parity", at_most=0.05))
    >>> sex = ["f"] * 100 + ["m"] * 100
    >>> for women in (30, 25, 20):
    ...     hired = [1] * women + [0] * (100 - women) + [1] * 55 + [0] * 45
    ...     print(monitor.update(None, hired, sensitive_features=sex).verdict)
    undecided
    exceeds
    exceeds
    """

    def __init__(
        self,
        promises: Promise | Sequence[Promise],
        credibility: float = 0.95,
        *,
        positive: Any = None,
        selected: Any = None,
        cutoff: float | None = None,
        randomized: bool = False,
        cut_at: Any = None,
        leave_out: Any = None,
        pool: Any = None,
        assume: Any = None,
        **refused: Any,
    ) -> None:
        refuse_keywords("A Monitor", refused)
        settings = MonitorSettings.of(
            promises=promises,
            credibility=credibility,
            positive=positive,
            selected=selected,
            cutoff=cutoff,
            randomized=randomized,
            cut_at=cut_at,
            leave_out=leave_out,
            pool=pool,
            assume=assume,
        )
        self._state = _State(Batches.empty(settings))
        self._updating = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return {"_state": self._state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._state = state["_state"]
        self._updating = threading.Lock()

    def update(
        self,
        y_true: Any,
        decisions: Any,
        *,
        sensitive_features: Any = None,
        data: Any = None,
        sample_weight: Any = None,
        counts: Any = None,
        clusters: Any = None,
        assume: Any = None,
        name: Any = None,
        **refused: Any,
    ) -> "Monitor":
        """Add a batch, and return the monitor. A batch that is refused changes nothing.

        The arguments are those of `audit`. `name`, such as "2027-03", tells the batch from others.
        A batch that has been given before draws a warning, and is not counted again. One that had
        no outcomes may be given again with them. People in several batches count as one draw.
        """
        settings = self.batches.settings
        settings.refuse_changes({k: refused.pop(k) for k in vars(settings) if k in refused})
        refuse_keywords("A Monitor", refused)
        cases, table = read_batch(
            settings,
            {"y_true": y_true, "decisions": decisions, "sensitive_features": sensitive_features},
            data,
            weights=sample_weight,
            counts=counts,
            clusters=clusters,
            assume=assume,
        )
        name = None if name is None else str(as_label(name))
        with self._updating:
            state = self._state
            if (batches := add_batch(state.batches, cases, table, name)) is not None:
                _warn_of_unseen_names(batches)
                judged = map(partial(read_promise, batches), settings.promises, state.latest)
                self._state = state.after(batches, judged)
        return self

    @property
    def batches(self) -> Batches:
        """The settings, and each batch's counts."""
        return self._state.batches

    @property
    def assumptions(self) -> Assumptions:
        """What the verdicts rest on. One that rests on a refuted assumption is undecided."""
        return self._state.assumptions

    @property
    def verdict(self) -> str:
        """The worst of the promises' verdicts: "exceeds", "undecided" or "within"."""
        verdicts = {reading.verdict for reading in self._state.latest}
        return next(each for each in ("exceeds", "undecided", "within") if each in verdicts)

    @property
    def gaps(self) -> pd.DataFrame:
        """Each promise's `verdict`, by criterion.

        `first_batch` and `last_batch` are the period that it is about, counted from 1. `observed`
        is the plain figure there, and `bound` the most that a gap can be, or the least for a
        ratio. An alarm is raised when `evidence` reaches the number of promises over
        1 − credibility. Then `last_batch` raised it, because `metric` is lower for `group` than
        for `higher_group`. While it is undecided, `metric` and `group` are the least known rate,
        or with `higher_group` the pair that is not cleared batch by batch.
        """
        return readings_table(self.batches.settings.promises, self._state.latest)

    @property
    def history(self) -> pd.DataFrame:
        """Each batch's `name`, `n` and own `observed` figure, by batch and criterion.

        `bound`, `evidence` and `verdict` are as they stood after it.
        """
        return self.findings.history() if self._state.readings else pd.DataFrame()

    @property
    def findings(self) -> MonitorFindings:
        """What the terminal, the plot and the report show."""
        return MonitorFindings.of(*self._state)

    @property
    def columns(self) -> dict[str, list[str]]:
        """The names of the columns that each argument gave."""
        return self.batches.columns

    def describe(self) -> str:
        """Give the verdicts, with the period that each covers."""
        return self.findings.describe() if self._state.readings else NO_BATCHES

    def to_pandas(self) -> pd.DataFrame:
        """Return `gaps`."""
        return self.gaps

    def save(self, path: FilePath) -> None:
        """Write the counts and verdicts as JSON, whole or not at all. `load` opens it.

        If the file is a monitor's and holds a batch that this one lacks, as when another program
        has added one, nothing is written, and `InputError` says so.
        """
        with writing_lock(path):
            batches, readings, assumptions = self._state
            file = Path(path)
            if (
                file.exists()
                and file.stat().st_size
                and not _holds(batches, self.open(path).batches)
            ):
                raise InputError(
                    f"{path} holds a batch that this monitor lacks, which saving would lose. "
                    "Load it, and add your batch to that. To start anew, save under another name."
                )
            body = batches.to_document() | {"assumptions": assumptions.to_document()}
            for batch, own in zip(body["batches"], readings, strict=True):
                batch["verdicts"] = [reading._asdict() for reading in own]
            write_document(path, FORMAT, body | {"checksum": _checksum(body)})

    @classmethod
    def open(cls, path: FilePath) -> "Monitor":
        """Open a file that must be a monitor's."""
        return read_document(path, {FORMAT: cls.from_document}, "a monitor")

    @classmethod
    def from_document(cls, document: Document) -> "Monitor":
        """Rebuild a saved monitor."""
        body = {k: v for k, v in document.items() if k not in ("format", "version", "checksum")}
        if document["checksum"] != _checksum(body):
            raise ValueError("it does not match its checksum.")
        batches = Batches.from_document(upgrade(document))
        promises = batches.settings.promises
        saved = [batch["verdicts"] for batch in document["batches"]]
        state = _State(batches, tuple([Reading(**each) for each in own] for own in saved))
        if document["version"] > 1:
            state = state._replace(assumptions=Assumptions.from_document(document["assumptions"]))
        elif saved:
            state = state.after(batches, map(partial(reread, batches), promises, state.latest))
        monitor = cls(promises)
        monitor._state = state
        return monitor


def writing_lock(path: FilePath) -> BaseFileLock:
    """Return the lock by which a monitor's writers take turns. It may be nested."""
    check_output(path, "monitor")
    # The monitor's own file is replaced on saving, so it cannot hold the lock.
    file = Path(path).resolve()
    # Whoever may write the monitor must be able to open its lock, which holds nothing.
    return FileLock(file.with_name(f".{file.name}.lock"), mode=0o666, is_singleton=True)


def _checksum(body: Document) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()


def _holds(own: Batches, theirs: Batches) -> bool:
    """Whether some batches begin with all of `theirs`, to which they may have added outcomes."""
    if len(theirs) > len(own):
        return False
    for at, batch in enumerate(theirs.each):
        completed = own.has_outcomes[at] and not theirs.has_outcomes[at]
        mine = own.each[at]
        if (batch.name, batch.n, batch.marks) != (mine.name, mine.n, mine.marks):
            return False
        if not completed and own.cells(at) != theirs.cells(at):
            return False
    return True


def _warn_of_unseen_names(batches: Batches) -> None:
    """Point out, once, a group to pool or leave out that may be misspelt."""
    if len(batches) > 1:
        return
    try:
        batches.settings.choice.listing(batches.groups, batches.counts.sum(axis=(0, 1, 2)))
    except InputError as error:
        warn(f"So far, {error} It applies once such a group appears.")
