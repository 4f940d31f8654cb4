"""The format of a monitor, and how its writers take turns."""

from pathlib import Path
from typing import Self

import numpy as np
from filelock import BaseFileLock, FileLock
from msgspec import Struct

from subjfair.auditing.monitor.batches import Batch, Batches
from subjfair.auditing.monitor.marks import Marks
from subjfair.auditing.monitor.monitor import Monitor
from subjfair.auditing.monitor.proxy.sums import ProxySums
from subjfair.auditing.monitor.readings import OF_PROXY, Reading
from subjfair.auditing.monitor.settings import MonitorSettings
from subjfair.auditing.monitor.sketches import Sketch
from subjfair.auditing.monitor.state import MonitorState
from subjfair.auditing.monitor.verdicts import reread
from subjfair.base.atomic import check_output
from subjfair.base.checks import check_numbers
from subjfair.base.errors import InputError
from subjfair.base.types import FilePath, FloatArray, Label
from subjfair.promises.labels import Labels
from subjfair.storage.documents import (
    Document,
    Numbers,
    as_document,
    as_schema,
    read_document,
    write_document,
)
from subjfair.storage.migrations import upgraded_monitor
from subjfair.storage.parts import (
    SavedAssumption,
    SavedAxis,
    opened_assumptions,
    opened_promise,
    saved_assumptions,
    saved_promise,
)

FORMAT = "subjfair.monitor"


class SavedSketch(Struct):
    """A sketch of a batch's people, whose slots are 16-bit numbers in base 64."""

    source: str
    n: int
    ties: int
    slots: bytes
    roll: tuple[int, ...]

    @classmethod
    def of(cls, sketch: Sketch) -> Self:
        slots = sketch.slots.astype("<u2").tobytes()
        return cls(sketch.source, sketch.n, sketch.ties, slots, sketch.roll)

    def opened(self) -> Sketch:
        slots = np.frombuffer(self.slots, "<u2").astype(np.int64)
        return Sketch(self.source, self.n, self.ties, slots, self.roll)


class SavedProxy(Struct):
    """A batch's `ProxySums`."""

    products: Numbers
    squares: Numbers
    heaviest: float

    def opened(self) -> ProxySums:
        return ProxySums(self.products, self.squares, self.heaviest)


class SavedBatch(Struct, omit_defaults=True):
    """A batch's counts, and the verdicts that followed it."""

    name: Label | None
    n: int | float
    unit: str
    order: str | None
    ids: list[str]
    sketches: list[SavedSketch]
    assumptions: list[SavedAssumption]
    counts: Numbers
    design_effect: Numbers
    returns: Numbers
    verdicts: list[Document]
    proxy: SavedProxy | None = None

    @classmethod
    def of(cls, state: MonitorState, at: int) -> Self:
        batches = state.batches
        batch = batches.each[at]
        unused = () if batch.proxy else OF_PROXY
        return cls(
            name=batch.name,
            n=batch.n,
            unit=batch.unit,
            order=batch.marks.order,
            ids=batch.marks.ids,
            sketches=[*map(SavedSketch.of, batch.sketches)],
            assumptions=saved_assumptions(batch.assumptions),
            counts=batches.counts[at],
            design_effect=batches.design_effect[at].ravel(),
            returns=batches.returns[at].ravel(),
            verdicts=[
                {key: value for key, value in reading._asdict().items() if key not in unused}
                for reading in state.readings[at]
            ],
            proxy=SavedProxy(**vars(batch.proxy)) if batch.proxy else None,
        )

    def opened(self) -> Batch:
        return Batch(
            name=self.name,
            n=self.n,
            unit=self.unit,
            marks=Marks(self.order, self.ids),
            sketches=tuple(sketch.opened() for sketch in self.sketches),
            assumptions=opened_assumptions(self.assumptions),
            proxy=self.proxy.opened() if self.proxy else None,
        )


class SavedMonitor(Struct):
    """A monitor's settings and batches."""

    settings: Document
    decisions: list[Label]
    outcomes: list[Label]
    groups: SavedAxis | None
    labels: Document
    columns: dict[str, list[str]]
    key: str | None
    caveats: tuple[str, ...]
    batches: list[SavedBatch]
    assumptions: list[SavedAssumption]

    @classmethod
    def of(cls, state: MonitorState) -> Self:
        batches = state.batches
        settings = vars(batches.settings) | batches.settings.as_pairs
        settings["promises"] = [*map(saved_promise, batches.settings.promises)]
        return cls(
            settings=settings,
            decisions=batches.decisions,
            outcomes=batches.outcomes,
            groups=SavedAxis.of(batches.groups) if batches.each else None,
            labels=vars(batches.labels),
            columns=batches.columns,
            key=batches.key,
            caveats=batches.caveats,
            batches=[SavedBatch.of(state, at) for at in range(len(batches))],
            assumptions=saved_assumptions(state.assumptions),
        )

    def opened(self) -> MonitorState:
        readings = tuple([Reading(**each) for each in batch.verdicts] for batch in self.batches)
        return MonitorState(self._batches(), readings, opened_assumptions(self.assumptions))

    def _settings(self) -> MonitorSettings:
        given = dict(self.settings)
        given["promises"] = [*map(opened_promise, given["promises"])]
        given["cut_at"] = dict(given["cut_at"])
        given["reference"] = {
            tuple(by) if isinstance(by, list) else by: group
            for by, group in given.get("reference", ())
        }
        return MonitorSettings.of(**given)

    def _batches(self) -> Batches:
        settings = self._settings()
        if not self.batches:
            return Batches.empty(settings)
        if self.groups is None:
            raise KeyError("groups")
        if any((batch.proxy is None) == settings.by_proxy for batch in self.batches):
            raise KeyError("proxy")

        def stacked(name: str) -> FloatArray:
            return check_numbers(name, [getattr(batch, name) for batch in self.batches])

        by_scope = len(self.batches), len(settings.scopes), -1
        labels = Labels(
            outcomes=tuple(self.labels["outcomes"]),
            actions=tuple(self.labels["actions"]),
            positive=self.labels["positive"],
            selected=self.labels["selected"],
            is_guessed=not settings.selected,
        )
        return Batches(
            settings=settings,
            each=tuple(batch.opened() for batch in self.batches),
            counts=stacked("counts"),
            design_effect=stacked("design_effect").reshape(by_scope),
            returns=stacked("returns").reshape(by_scope),
            decisions=self.decisions,
            outcomes=self.outcomes,
            groups=self.groups.opened(),
            labels=labels,
            columns=self.columns,
            key=self.key,
            caveats=self.caveats,
        )


def save_monitor(monitor: Monitor, path: FilePath) -> None:
    """Write a monitor, unless the file holds a batch that it lacks."""
    with writing_lock(path):
        state = monitor.state
        file = Path(path)
        is_taken = file.exists() and file.stat().st_size
        if is_taken and not _holds(state.batches, open_monitor(path).batches):
            raise InputError(
                f"{path} holds a batch that this monitor lacks, which saving would lose. "
                "Load it, and add your batch to that. To start anew, save under another name."
            )
        write_document(path, as_document(FORMAT, SavedMonitor.of(state)))


def open_monitor(path: FilePath) -> Monitor:
    """Open a file that must be a monitor's."""
    return read_document(path, {FORMAT: opened_monitor}, "a monitor")


def opened_monitor(document: Document) -> Monitor:
    """Rebuild a monitor of any version."""
    state = as_schema(upgraded_monitor(document), SavedMonitor).opened()
    batches = state.batches
    if document["version"] == 1 and batches.each:  # Its verdicts knew nothing of assumptions.
        state = state.after(batches, reread)
    return Monitor.restored(state)


def writing_lock(path: FilePath) -> BaseFileLock:
    """Return the lock by which a monitor's writers take turns. It may be nested."""
    check_output(path, "monitor")
    # The monitor's own file is replaced on saving, so it cannot hold the lock.
    file = Path(path).resolve()
    # Whoever may write the monitor must be able to open its lock, which holds nothing.
    return FileLock(file.with_name(f".{file.name}.lock"), mode=0o666, is_singleton=True)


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
