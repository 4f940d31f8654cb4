"""State that is a function of a list of events, kept in memory or shared through a ledger."""

import copy
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self
from weakref import WeakValueDictionary

from subjfair.base.errors import FormatError, InputError
from subjfair.base.types import FilePath
from subjfair.online.ledger.events import Event
from subjfair.online.ledger.file import Ledger
from subjfair.online.ledger.identity import Description, differences, same

_RECORDERS: "WeakValueDictionary[int, Recorder]" = WeakValueDictionary()


class Recorder(ABC):
    """The base of policies and the guard.

    An event is made from up-to-date state, committed, and only then absorbed into the state. So
    reopening, catching up on another process and carrying on are all the same computation.
    """

    def _open(self, ledger: FilePath | None, describe: Callable[[], Description]) -> None:
        self._new_lock()
        self._events: list[Event] = []
        self._ledger = None if ledger is None else Ledger(ledger)
        self._absorbed: int | None = None
        if self._ledger is None:
            self._events.append(Event("setup", 0))
        else:
            description = describe()
            with self._ledger.transaction(self._events) as added:
                if not self._events:
                    added.append(Event("setup", 0, setup=description))
            self._check_setup(self._events[self._latest_setup()].setup, description)
        self._own_setup = self._latest_setup()
        self._absorb_new()

    @abstractmethod
    def _reset(self) -> None:
        """Return to the state before any event."""

    @abstractmethod
    def _absorb(self, event: Event, position: int) -> None:
        """Bring the state up to date with one more event."""

    def _record(self, make: Callable[[], Event]) -> Event:
        """Make an event and commit it, while no other thread or process can."""
        with self._lock:
            if self._ledger is None:
                self._absorb_new()
                event = make()
                self._events.append(event)
            else:
                with self._ledger.transaction(self._events) as added:
                    self._absorb_new()
                    event = make()
                    added.append(event)
            return event

    def _catch_up(self) -> None:
        """Take in everything recorded so far, by this process or another."""
        with self._lock:
            if self._ledger is not None:
                with self._ledger.transaction(self._events):
                    pass
            self._absorb_new()

    def _absorb_new(self) -> None:
        # If this is interrupted, the state is half changed, and the next call rebuilds it.
        start = self._absorbed
        self._absorbed = None
        if start is None:
            self._reset()
        for position in range(start or 0, len(self._events)):
            self._absorb(self._events[position], position)
        self._absorbed = len(self._events)

    def _latest_setup(self) -> int:
        setups = [position for position, event in enumerate(self._events) if event.kind == "setup"]
        self._check_intact(bool(setups) and not setups[0], 0)
        return setups[-1]

    def _check_setup(self, stored: Any, present: Description) -> None:
        self._check_intact(isinstance(stored, dict), self._latest_setup())
        if stored.get("kind") != present["kind"]:
            raise self._mismatch(f"it was written by {stored.get('kind')}, not {present['kind']}")
        if changed := differences(stored, present):
            raise self._mismatch(f"they differ in {', '.join(changed)}")

    def _check_witness(self, event: Event, witness: float | None, functions: str) -> None:
        """Refuse functions that now give another value at a decision that was really made."""
        if self._ledger is not None and not same(event.witness, witness):
            raise self._mismatch(f"{functions} gave another value at decision {event.decision}")

    def _check_intact(self, condition: bool, position: int) -> None:
        if not condition:
            raise FormatError(f"The ledger is damaged: event {position + 1} makes no sense.")

    def _mismatch(self, reason: str) -> InputError:
        where = self._ledger.path if self._ledger else "This record"
        return InputError(
            f"{where} belongs to a different problem: {reason}. "
            "Open it with the problem and settings that wrote it."
        )

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Return a copy with every precedent so far and no ledger, to try decisions out on."""
        twin = memo[id(self)] = object.__new__(type(self))
        with self._lock:
            self._catch_up()
            twin.__setstate__(copy.deepcopy(vars(self) | {"_lock": None, "_ledger": None}, memo))
        return twin

    def __copy__(self) -> Self:
        # A shallow copy would share the precedents.
        return copy.deepcopy(self)

    def __getstate__(self) -> dict[str, Any]:
        # A pickle may be meant for real decisions or for trials, and a wrong guess harms either.
        if self._ledger is not None:
            raise InputError(
                f"A {type(self).__name__} with a ledger cannot be pickled. For real decisions, "
                f"open it again with ledger={str(self._ledger.path)!r}. To try decisions out or "
                "to simulate, pickle copy.deepcopy() of it, which has no ledger."
            )
        return vars(self) | {"_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._new_lock()

    def _new_lock(self) -> None:
        self._lock = threading.RLock()
        _RECORDERS[id(self)] = self

    @staticmethod
    def _after_fork() -> None:
        """Replace locks that threads left behind in the parent may hold.

        State that such a thread had half changed is rebuilt, as after an interrupt.
        """
        for recorder in list(_RECORDERS.values()):
            recorder._new_lock()

    if hasattr(os, "register_at_fork"):  # Windows has no fork.
        os.register_at_fork(after_in_child=_after_fork)
