"""The monitor: add a batch, and read a verdict as often as you like."""

import threading
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from subjfair.auditing.monitor.adding import add_batch, read_batch
from subjfair.auditing.monitor.batches import Batches
from subjfair.auditing.monitor.bets import BetLedger
from subjfair.auditing.monitor.classes import by_class
from subjfair.auditing.monitor.findings import monitor_findings
from subjfair.auditing.monitor.settings import MonitorSettings
from subjfair.auditing.monitor.signs import refuse_if_harmful
from subjfair.auditing.monitor.state import MonitorState
from subjfair.auditing.monitor.verdicts import read_promise
from subjfair.base.checks import listing
from subjfair.base.errors import InputError, warn
from subjfair.base.types import FilePath
from subjfair.presenting.findings import Findings
from subjfair.presenting.result import DetailedResult
from subjfair.promises.promise import Promise
from subjfair.tables.assumptions import Assumptions
from subjfair.tables.column import as_label
from subjfair.tables.combinations import refuse_options
from subjfair.tables.groups import Groups


class Monitor(DetailedResult):
    """Watch decisions batch by batch, with a verdict that is valid however often it is read.

    "exceeds" is an alarm that some batch broke a promise, and it stands for good. "within" is
    about the latest batches taken together, and says which. The chance of ever a false alarm is
    at most 1 − `credibility`, and so is the chance of ever a false "within". Threads may share
    a monitor.

    Parameters
    ----------
    promises : Gap, Ratio or a list of them
        What to watch, in any classes and against any references. A list shares alpha.
    credibility : float
        How sure the verdicts are, over the monitor's whole life.
    positive, selected, cutoff, randomized, cut_at, leave_out, pool : optional
        As in `audit`, for every batch. They are fixed in advance, so `cutoff` is a number, and
        `leave_out` and `pool` name their groups.
    reference : mapping from column to label, optional
        With ``{"race": "White", "sex": "Male"}``, each class is watched against its reference, as
        if every promise had that `by` and `reference`.
    assume : str or list of str, optional
        As in `audit`, for every batch. `update` takes it for one.
    proxy_assumption : {"bracket"}, optional
        Every batch gives `group_probabilities`, and each group's selection rate is assumed to lie
        between weighting by them and regressing on them. An alarm is withdrawn if later batches
        refute that.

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
        reference: Mapping[Any, Any] | None = None,
        assume: Any = None,
        proxy_assumption: str | None = None,
        **refused: Any,
    ) -> None:
        refuse_options("Monitor", refused)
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
            reference=reference,
            assume=assume,
            proxy_assumption=proxy_assumption,
        )
        self._resume(MonitorState(Batches.empty(settings)))

    def __getstate__(self) -> dict[str, Any]:
        return {"_state": self._state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._resume(state["_state"])

    def _resume(self, state: MonitorState) -> None:
        self._state = state
        self._ledgers = {promise: BetLedger(promise) for promise in state.batches.settings.promises}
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
        group_probabilities: Any = None,
        **refused: Any,
    ) -> "Monitor":
        """Add a batch, and return the monitor. A batch that is refused changes nothing.

        The arguments are those of `audit`, but settings such as `selected` are given to `Monitor`.
        `name`, such as "2027-03", tells the batch from others.
        A batch that has been given before draws a warning, and is not counted again. One that had
        no outcomes may be given again with them. People in several batches count as one draw.
        Beside `group_probabilities`, any `sensitive_features` are those of a random few, and serve
        only to test the bracket.
        """
        settings = self.batches.settings
        settings.refuse_changes({k: refused.pop(k) for k in vars(settings) if k in refused})
        refuse_options("Monitor", refused)
        cases, table = read_batch(
            settings,
            {
                "y_true": y_true,
                "decisions": decisions,
                "sensitive_features": sensitive_features,
                "group_probabilities": group_probabilities,
            },
            data,
            sample_weight=sample_weight,
            counts=counts,
            clusters=clusters,
            assume=assume,
        )
        name = None if name is None else str(as_label(name))
        with self._updating:
            state = self._state
            if (batches := add_batch(state.batches, cases, table, name)) is not None:
                refuse_if_harmful(batches)
                _warn_of_unseen_names(batches)
                self._state = state.after(batches, partial(read_promise, ledgers=self._ledgers))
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
        return self._state.verdict

    @property
    def gaps(self) -> pd.DataFrame:
        """Each promise's `verdict`, by criterion.

        `first_batch` and `last_batch` are the period that it is about, counted from 1. `observed`
        is the plain figure there, and `bound` the most that a gap can be, or the least for a
        ratio. An alarm is raised when `evidence` reaches the number of promises over
        1 − credibility. Then `last_batch` raised it, because `metric` is lower for `group` than
        for `higher_group`. While it is undecided, `metric` and `group` are the least known rate,
        or with `higher_group` the pair that is not cleared batch by batch.

        By proxy nothing is `observed`, and `weighted` and `regressed` are the bracket's two ends.
        `outer_exceeds` says that the outer end is credibly past the limit, for those two groups.
        """
        return self._state.gaps()

    @property
    def history(self) -> pd.DataFrame:
        """Each batch's `name`, `n` and own `observed` figure, by batch and criterion.

        `bound`, `evidence` and `verdict` are as they stood after it. By proxy, `weighted` and
        `regressed` are the batch's own two ends.
        """
        return self._state.history() if self._state.readings else pd.DataFrame()

    def findings(self, hide_under: int = 0) -> Findings:
        """Return the verdicts with the period that each covers, and then each batch."""
        return monitor_findings(self._state, hide_under)

    @property
    def state(self) -> MonitorState:
        """The batches and their verdicts, which a later update leaves as they are."""
        return self._state

    def to_pandas(self) -> pd.DataFrame:
        """Return `gaps`."""
        return self.gaps

    def save(self, path: FilePath) -> None:
        """Write the counts and verdicts as JSON, whole or not at all. `load` opens it.

        If the file is a monitor's and holds a batch that this one lacks, as when another program
        has added one, nothing is written, and `InputError` says so.
        """
        from subjfair.storage.monitors import save_monitor  # The formats depend on this class.

        save_monitor(self, path)

    @classmethod
    def restored(cls, state: MonitorState) -> "Monitor":
        """Return a monitor that goes on from a saved `state`."""
        monitor = cls(state.batches.settings.promises)
        monitor._resume(state)
        return monitor


def _warn_of_unseen_names(batches: Batches) -> None:
    """Point out, once, a reference, or a group to pool or leave out, that may be misspelt."""
    if len(batches) > 1:
        return
    for scope, own in by_class(batches).items():
        if own.lacks_reference:
            warn(
                f"The reference {scope.reference!r} is not among the groups so far, which are "
                f"{listing(own.listed.compared, 20)}. There is no verdict until it appears."
            )
    try:
        Groups.of(
            batches.groups, batches.counts.sum(axis=(0, 1, 2)), batches.settings.group_options
        )
    except InputError as error:
        warn(f"So far, {error} It applies once such a group appears.")
