"""What every learning policy keeps: its decisions, their outcomes, and its warnings."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd

from subjfair.base.checks import check_choice, check_count
from subjfair.base.errors import InputError, warn
from subjfair.online.ledger.events import Event
from subjfair.online.ledger.recorder import Recorder
from subjfair.presenting.result import Result


class Learner(Recorder, Result):
    """The base of `Policy` and `RegressionRatchet`."""

    def __init__(self, horizon: int, on_misfit: str) -> None:
        self._horizon = check_count("horizon", horizon)
        self._holds = check_choice("on_misfit", on_misfit, ("warn", "hold")) == "hold"
        self._announced: set[str] = set()

    @abstractmethod
    def decide(self, context: Any) -> Any:
        """Make the next decision."""

    @abstractmethod
    def observe(self, id: int, outcome: int) -> None:
        """Report a decision's outcome."""

    def skip(self, id: int) -> None:
        """Stop waiting for an outcome that will never be known, so that learning can go on.

        The decision stays a precedent. Skipping for a reason tied to the outcome biases learning.
        """
        self._report(id, None)

    @property
    def horizon(self) -> int:
        """The number of decisions planned for."""
        return self._horizon

    @property
    def caveats(self) -> tuple[str, ...]:
        """What is wrong now: outcomes that do not fit, or learning that is stuck.

        Each is also a warning, once, from `decide` or `observe`.
        """
        with self._lock:
            self._catch_up()
            return tuple(self._troubles().values())

    @property
    def misfit_at(self) -> int | None:
        """How many decisions had been made when the outcomes were found not to fit, or None."""
        with self._lock:
            self._catch_up()
            return self._misfit_at()

    def restarted(self) -> Self:
        """Return a copy that has made no decisions."""
        return copy.deepcopy(self)._start_again([])

    def _start_again(self, events: list[Event]) -> Self:
        self._events = [Event("setup", 0), *events]
        self._own_setup = 0
        self._announced = set()
        self._absorbed = None
        self._absorb_new()
        return self

    @abstractmethod
    def _misfit_at(self) -> int | None:
        """Return `misfit_at`, from the state as it is."""

    @abstractmethod
    def _troubles(self) -> dict[str, str]:
        """Return each present caveat, under a name for its kind."""

    @abstractmethod
    def _outcome_event(self, id: int, outcome: int | None) -> Event:
        """Return the record of an outcome."""

    def _misfit_caveat(self, finding: str) -> dict[str, str]:
        if (at := self._misfit_at()) is None:
            return {}
        answer = (
            "Decisions have stopped rising."
            if self._holds
            else "Decisions may still rise, and set precedents: on_misfit='hold' stops that."
        )
        test = "Up to about 5% of sound models are accused, if outcomes go missing only by chance."
        return {"misfit": f"{finding}, as of decision {at:,}. {test} {answer}"}

    def _announce(self) -> None:
        for kind, caveat in self._troubles().items():
            if kind not in self._announced:
                self._announced.add(kind)
                warn(caveat)

    def _decide(self, make: Callable[[], Event]) -> Event:
        def warned_first() -> Event:  # A warning that is an error must not lose a decision.
            self._announce()
            return make()

        return self._record(warned_first)

    def _report(self, id: int, outcome: int | None) -> Event:
        def checked() -> Event:
            count = len(self._made)
            if isinstance(id, bool) or not isinstance(id, Integral) or not 1 <= id <= count:
                raise InputError(
                    f"The decision id {id!r} is unknown: {count:,} have been made, numbered from 1."
                )
            if id in self._outcomes:
                raise InputError(f"The outcome of decision {id} has already been recorded.")
            return self._outcome_event(int(id), outcome)

        with self._lock:
            event = self._record(checked)
            self._absorb_new()
            self._announce()
        return event

    def _reset(self) -> None:
        self._made: list[Event] = []
        self._outcomes: dict[int, Event] = {}

    def _file(self, event: Event, position: int, outcomes: int) -> None:
        """Keep a decision or an outcome, if it can follow those so far."""
        if event.kind == "decision":
            in_turn = event.decision == len(self._made) + 1
            self._check_intact(in_turn and event.value is not None, position)
            self._made.append(event)
        else:
            made = 1 <= event.decision <= len(self._made)
            known = (event.outcome or 0) in range(outcomes)
            self._check_intact(made and known and event.decision not in self._outcomes, position)
            self._outcomes[event.decision] = event

    def _history(self, contexts: Any, complete: int) -> pd.DataFrame:
        """Return the decisions, of which the first `complete` hold up no learning."""
        ids = pd.RangeIndex(1, len(self._made) + 1, name="id")
        outcomes = [self._outcomes[id].outcome if id in self._outcomes else None for id in ids]
        columns = {
            "context": contexts,
            "decision": np.array([event.value for event in self._made], dtype=float),
            "outcome": pd.array(outcomes, dtype="Int64"),
            "pending": ~ids.isin(list(self._outcomes)),
            "learned": (ids <= complete) & pd.notna(np.array(outcomes, dtype=float)),
        }
        return pd.DataFrame(columns, index=ids)

    def _progress(self, waiting: int) -> str:
        return (
            f"{type(self).__name__} has made {len(self._made):,} of {self._horizon:,} decisions, "
            f"with {waiting:,} awaiting an outcome."
        )
