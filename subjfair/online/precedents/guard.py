"""A guard that makes any model's decisions fair in hindsight."""

import math
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.checks import check_choice
from subjfair.base.errors import InputError
from subjfair.base.types import FilePath
from subjfair.online.labels import by_name
from subjfair.online.ledger.events import Event
from subjfair.online.ledger.identity import Description
from subjfair.online.ledger.recorder import Recorder
from subjfair.online.precedents.distances import TableSpace, as_space
from subjfair.online.precedents.floor import (
    CRITERIA,
    ROUNDING,
    Allowance,
    Limit,
    Lipschitz,
    Precedents,
    check_direction,
    fading,
)
from subjfair.presenting.result import Result


@dataclass(frozen=True)
class GuardedDecision:
    """Decision `id`: the `value` for a `context`, and the one `proposed`.

    `precedent` is the id of the decision that changed it, or None.
    """

    id: int
    context: Any
    value: float
    proposed: float
    precedent: int | None


class HindsightGuard(Recorder, Result):
    r"""Lifts each proposed decision to the floor that precedent sets.

    .. math:: x_t = \max\big(\text{proposed}_t,\
        \max_{s < t} x_s - K(t - s)\, d(c_t, c_s) - \text{fade} \cdot (t - s)\big)

    That is the least change that keeps the decisions fair in hindsight. They may be in any units.

    Parameters
    ----------
    distance : DataFrame, array, str or callable
        A table of distances between at most 1,000 contexts; "euclidean", "cityblock" or
        "chebyshev" for contexts that are rows of numbers; or a function of two contexts, which
        gets a row of numbers as an array.
    lipschitz : float or callable
        K, in units of decision per unit of distance, or a function K(s) of how many decisions
        ago the precedent was.
    fade : float
        How much a precedent weakens with each later decision, in units of decision. Above zero
        the promise is weaker: even an identical person may get less than an earlier one did.
    labels : list, optional
        The contexts, in the order of a plain table of distances. By default 0, 1, 2 and so on.
    higher_is_better : bool
        False for prices or sentences, which precedent then caps.
    criterion : {"hindsight", "across_time"}
        "across_time" also holds back a proposal that is too much better than a precedent. Under
        K(s) there may then be no fair decision, and `decide` raises an error that says so.
    ledger : path, optional
        A SQLite file in which each decision is committed before it is returned. If it exists,
        the guard resumes from it. Several processes may share one.

    Examples
    --------
    >>> import subjfair as sf
    >>> guard = sf.HindsightGuard("euclidean", lipschitz=100)
    >>> guard.decide([30, 2], 5000).value
    5000.0
    >>> guard.decide([33, 6], 3000)
    GuardedDecision(id=2, context=(33.0, 6.0), value=4500.0, proposed=3000.0, precedent=1)
    """

    _last_limits: tuple[Any, tuple[Limit, Limit]] | None  # kept from making to absorbing an event

    def __init__(
        self,
        distance: Any,
        lipschitz: Lipschitz = 1.0,
        *,
        fade: float = 0.0,
        labels: Any = None,
        higher_is_better: bool = True,
        criterion: str = "hindsight",
        ledger: FilePath | None = None,
    ) -> None:
        self._space = as_space(distance, labels)
        self._allowance = Allowance(lipschitz, fade)
        self._criterion = check_choice("criterion", criterion, CRITERIA)
        self._sign = check_direction(higher_is_better)
        self._open(ledger, self._description)

    def decide(self, context: Any, proposed: float) -> GuardedDecision:
        """Record and return the fair decision nearest to `proposed`.

        Features in a Series, a dict or a one-row frame are matched by name to those of the first
        such context. Otherwise they go by position.
        """
        if not isinstance(proposed, Real | Decimal) or not math.isfinite(proposed):
            raise InputError(f"The proposed decision must be a finite number, not {proposed!r}.")
        with self._lock:
            event = self._record(lambda: self._guarded(context, float(proposed)))
            self._absorb_new()
            precedent = self._causes[event.decision - 1]
        label = self._space.label(event.context)
        return GuardedDecision(event.decision, label, event.value, event.proposed, precedent)

    def floor(self, context: Any) -> float:
        """Return the worst decision that would be fair now, without recording anything.

        It is the highest if lower is better, and infinite while no precedent binds.
        """
        with self._lock:
            self._catch_up()
            key, _ = self._read(context)
            return self._sign * self._limits(key)[0].value

    def history(self) -> pd.DataFrame:
        """Return each ``decision`` by id, with its ``context``, ``proposed`` and ``precedent``."""
        with self._lock:
            self._catch_up()
            made = self._events[1:]
            columns = {
                "context": [self._space.label(event.context) for event in made],
                "decision": np.array([event.value for event in made], dtype=float),
                "proposed": np.array([event.proposed for event in made], dtype=float),
                "precedent": pd.array(self._causes, dtype="Int64"),
            }
            return pd.DataFrame(columns, index=pd.RangeIndex(1, len(made) + 1, name="id"))

    def describe(self) -> str:
        """Say how often precedent has changed a proposal."""
        self._catch_up()
        changed = len(self._causes) - self._causes.count(None)
        return (
            f"Precedent has changed {changed:,} of {len(self._causes):,} proposed decisions"
            f"{fading(self._allowance.fade)}."
        )

    def to_pandas(self) -> pd.DataFrame:
        """Return `history`."""
        return self.history()

    def _read(self, context: Any) -> tuple[Any, list[str] | None]:
        """Return a context's key, and the names of its features if it has any."""
        features, names = by_name(context, self._features)
        return self._space.key(features), names

    def _limits(self, key: Any) -> tuple[Limit, Limit]:
        """Return the floor and the ceiling, on the scale where higher is better."""
        if self._last_limits is None or self._last_limits[0] != key:
            self._last_limits = key, (self._floors.limit(key), self._ceilings.limit(key))
        return self._last_limits[1]

    def _guarded(self, context: Any, proposed: float) -> Event:
        key, names = self._read(context)
        floor, ceiling = self._limits(key)
        if floor.value - ceiling.value > ROUNDING * self._largest:
            raise InputError(
                f"No decision for {self._space.label(key)!r} is fair across time: decision "
                f"{floor.precedent} demands {self._sign * floor.value:g} or better, and decision "
                f"{ceiling.precedent} allows no better than {self._sign * ceiling.value:g}."
            )
        value = self._sign * max(min(self._sign * proposed, ceiling.value), floor.value) + 0.0
        now = len(self._causes) + 1
        setup = {"features": names} if names and not self._features else None
        return Event("decision", now, key, value, proposed, witness=floor.value, setup=setup)

    def _description(self) -> Description:
        lipschitz = self._allowance.lipschitz
        if self._allowance.varies:
            lipschitz = np.nan_to_num(self._allowance.rates(np.arange(1, 17))).tolist()
        return {
            "kind": "HindsightGuard",
            **self._space.description,
            "lipschitz": lipschitz,
            "higher_is_better": self._sign > 0,
            "criterion": self._criterion,
            # Left out at zero, so that ledgers which know nothing of fading still match.
            **({"fade": self._allowance.fade} if self._allowance.fade else {}),
        }

    def _reset(self) -> None:
        self._causes: list[int | None] = []
        self._features: list[str] = []
        self._largest = 0.0
        self._floors = Precedents(self._space, self._allowance)
        self._ceilings = Precedents(self._space, self._allowance, sign=-1)
        self._last_limits = None

    def _absorb(self, event: Event, position: int) -> None:
        if not position:
            return
        listed = self._space.labels if isinstance(self._space, TableSpace) else None
        known = listed is None or event.context in range(len(listed))
        whole = None not in (event.context, event.value, event.proposed)
        self._check_intact(known and whole and event.decision == position, position)
        if event.setup is not None:
            named = isinstance(event.setup, dict) and "features" in event.setup
            self._check_intact(named, position)
            self._features = event.setup["features"]
        floor, ceiling = self._limits(event.context)
        self._check_witness(event, floor.value, "distance or lipschitz")
        value = self._sign * event.value
        proposed = self._sign * event.proposed
        cause = floor if value > proposed else ceiling
        self._causes.append(None if value == proposed else cause.precedent)
        self._floors.add(event.context, value)
        if self._criterion == "across_time":
            self._ceilings.add(event.context, value)
            self._largest = max(self._largest, abs(value))
        self._last_limits = None
