"""The monitor: add a batch, and read a verdict as often as you like."""

import hashlib
import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from subjfair.auditing.contrasts import refuse_keywords
from subjfair.auditing.monitoring.batches import Batches
from subjfair.auditing.monitoring.findings import NO_BATCHES, MonitorFindings, readings_table
from subjfair.auditing.monitoring.locking import sole_writer
from subjfair.auditing.monitoring.repeats import columns_differ, is_repeat, log_chance
from subjfair.auditing.monitoring.settings import MonitorSettings
from subjfair.auditing.monitoring.upgrading import upgrade
from subjfair.auditing.monitoring.verdicts import Reading, read_promise
from subjfair.base.checks import refusal
from subjfair.base.display import Result
from subjfair.base.errors import Argument, FormatError, InputError, warn
from subjfair.base.storage import Document, read_document, write_document
from subjfair.base.types import FilePath
from subjfair.promises.promise import Promise
from subjfair.tables.cases import read_cases
from subjfair.tables.checks import Advice
from subjfair.tables.column import as_label

FORMAT = "subjfair.monitor"
_OPENING = json.dumps({"format": FORMAT})[:-1].encode()
_IF_MISSING = (
    "A monitor needs every row's. Wait for those that are late, and if the refused have no "
    "outcome, watch the decisions alone. Leaving rows out could hide a gap.",
)


class Monitor(Result):
    """Watch decisions batch by batch, with a verdict that is valid however often it is read.

    "exceeds" is an alarm that some batch broke a promise, and it stands for good. "within" is
    about the latest batches taken together, and says which. The chance of ever a false alarm is
    at most 1 − `credibility`, and so is the chance of ever a false "within".

    Parameters
    ----------
    promises : Gap, Ratio or a list of them
        What to watch. A list shares the risk.
    credibility : float
        How sure the verdicts are, over the monitor's whole life.
    positive, selected, cutoff, randomized, cut_at, leave_out, pool : optional
        As in `audit`, for every batch. They are fixed in advance, so `cutoff` is a number, and
        `leave_out` and `pool` name their groups.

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
        **refused: Any,
    ) -> None:
        refuse_keywords("A Monitor", refused)
        labels = {"positive": positive, "selected": selected, "cutoff": cutoff}
        labels["randomized"] = randomized
        groups = {"cut_at": cut_at, "leave_out": leave_out, "pool": pool}
        settings = MonitorSettings.of(
            promises=promises, credibility=credibility, **labels, **groups
        )
        self.batches = Batches.empty(settings)
        self._readings: list[list[Reading]] = []
        self._files: set[Path] = set()  # that it was opened from or saved to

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
        A batch that has been given before draws a warning, and is not counted again.
        """
        settings = self.batches.settings
        settings.refuse_changes({k: refused.pop(k) for k in vars(settings) if k in refused})
        refuse_keywords("A Monitor", refused)
        given = {} if y_true is None else {"y_true": y_true}
        cases = read_cases(
            given | {"decisions": decisions, "sensitive_features": sensitive_features},
            data=data,
            weights=sample_weight,
            counts=counts,
            clusters=clusters,
            assume=assume,
            randomized=settings.randomized,
            if_missing=_IF_MISSING,
            audited=True,
            cut_at=settings.cut_at,
            cutoff=settings.cutoff,
        )
        batches = self.batches.plus(cases, data, None if name is None else str(as_label(name)))
        if _repeats_a_batch(batches):
            return self
        pairs = zip(settings.promises, self._latest, strict=True)
        readings = [read_promise(batches, promise, before) for promise, before in pairs]
        _warn_of_unseen_names(batches)
        self.batches, self._readings = batches, [*self._readings, readings]
        return self

    @property
    def verdict(self) -> str:
        """The worst of the promises' verdicts: "exceeds", "undecided" or "within"."""
        verdicts = {reading.verdict for reading in self._latest}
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
        return readings_table(self.batches.settings.promises, self._latest)

    @property
    def history(self) -> pd.DataFrame:
        """Each batch's `name`, `n` and own `observed` figure, by batch and criterion.

        `bound`, `evidence` and `verdict` are as they stood after it.
        """
        return self.findings.history() if self._readings else pd.DataFrame()

    @property
    def findings(self) -> MonitorFindings:
        """What the terminal, the plot and the report show."""
        return MonitorFindings.of(self.batches, self._readings)

    @property
    def columns(self) -> dict[str, list[str]]:
        """The names of the columns that each argument gave."""
        return self.batches.columns

    @property
    def _latest(self) -> list[Reading]:
        return (self._readings or [[Reading()] * len(self.batches.settings.promises)])[-1]

    def describe(self) -> str:
        """Give the verdicts, with the period that each covers."""
        return self.findings.describe() if self._readings else NO_BATCHES

    def to_pandas(self) -> pd.DataFrame:
        """Return `gaps`."""
        return self.gaps

    def save(self, path: FilePath) -> None:
        """Write the counts and verdicts as JSON, whole or not at all. `load` opens it.

        If the file is a monitor's and holds a batch that this one lacks, as when another program
        has added one, nothing is written, and `InputError` says so.
        """
        file = Path(path).resolve()
        body = self.batches.to_document()
        for batch, readings in zip(body["batches"], self._readings, strict=True):
            batch["verdicts"] = [reading._asdict() for reading in readings]
        with sole_writer(file):
            if self._would_lose(file):
                raise InputError(
                    f"{path} holds a batch that this monitor lacks, which saving would lose. "
                    "Load it, and add your batch to that. To start anew, save under another name."
                )
            write_document(path, FORMAT, body | {"checksum": _checksum(body)})
        self._files.add(file)

    def _would_lose(self, file: Path) -> bool:
        if not file.is_file():
            return False
        try:
            own, theirs = self.batches, self.open(file).batches
        except FormatError:
            if file in self._files or file.read_bytes().startswith(_OPENING):
                raise  # It may yet be mended, or opened by a later release.
            return False
        return theirs.each != own.each[: len(theirs)] or any(
            theirs.cells(at) != own.cells(at) for at in range(len(theirs))
        )

    @classmethod
    def open(cls, path: FilePath) -> "Monitor":
        """Open a file that must be a monitor's."""
        return read_document(path, {FORMAT: partial(cls.from_document, path=path)}, "a monitor")

    @classmethod
    def from_document(cls, document: Document, path: FilePath) -> "Monitor":
        """Rebuild the monitor that was saved at `path`."""
        body = {k: v for k, v in document.items() if k not in ("format", "version", "checksum")}
        if document["checksum"] != _checksum(body):
            raise ValueError("it does not match its checksum.")
        batches = Batches.from_document(upgrade(document))
        monitor = cls(batches.settings.promises)
        monitor.batches, monitor._files = batches, {Path(path).resolve()}
        monitor._readings = [[Reading(**r) for r in b["verdicts"]] for b in document["batches"]]
        return monitor


def _checksum(body: Document) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()


def _repeats_a_batch(batches: Batches) -> bool:
    """Say whether the latest batch was given before, and warn if it may have been."""
    *before, (name, _, marks) = batches.each
    counts, table = batches.counts[:-1], batches.counts[-1]
    # The same rows may come once with their outcomes, and once without.
    equal = np.isclose(counts.sum(axis=2), table.sum(axis=1), rtol=1e-9).all(axis=(1, 2))
    coarse = counts[:, :, 0].any(axis=(1, 2)) | table[:, 0].any()
    equal &= coarse | np.isclose(counts, table, rtol=1e-9).all(axis=(1, 2, 3))
    names = [batch.name for batch in before]
    if name is not None and name in names:
        if not equal[at := names.index(name)]:
            raise refusal("name", f"is {name!r}, but so is that of batch {at + 1}, which differs.")
        warn(f"Batch {at + 1} is already {name!r}, so it is not counted again.")
        return True
    # The groups' sizes are a further coincidence, unless they seem to be set by design.
    sizes = table.sum(axis=(0, 1))
    designed = not (sizes % 5).any() or (counts.sum(axis=(1, 2)) == sizes).all(axis=1).sum() > 1
    of_sizes = 0 if designed else log_chance(sizes[:, None])
    advice: Advice = () if name else (" To tell batches apart, give each a ", Argument("name"), ".")
    matches = np.flatnonzero(equal)[::-1]
    for at in matches:
        # Any of the batches since then could have matched too.
        chance = log_chance(table.sum(axis=1) if coarse[at] else table) + np.log10(len(before) - at)
        if is_repeat(chance + of_sizes, table.sum(), marks, before[at].marks, name is not None):
            warn(f"This repeats batch {at + 1}, so it is not counted again.", *advice)
            return True
    if alike := [at + 1 for at in matches if not columns_differ(marks, before[at].marks)]:
        warn(f"This has the same counts as batch {alike[0]}, and is counted as another.", *advice)
    return False


def _warn_of_unseen_names(batches: Batches) -> None:
    """Point out, once, a group to pool or leave out that may be misspelt."""
    if len(batches) > 1:
        return
    try:
        batches.settings.choice.listing(batches.groups, batches.counts.sum(axis=(0, 1, 2)))
    except InputError as error:
        warn(f"So far, {error} It applies once such a group appears.")
