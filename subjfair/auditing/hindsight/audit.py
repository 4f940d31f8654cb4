"""An audit of anyone's decisions for fairness in hindsight or across time."""

from dataclasses import dataclass
from decimal import ROUND_CEILING, Context
from typing import Any

import numpy as np
import pandas as pd

from subjfair.auditing.hindsight.log import Log, read_log
from subjfair.auditing.hindsight.scan import Scan, all_earlier, best_so_far, scan
from subjfair.auditing.hindsight.search import search
from subjfair.base.checks import check_choice, check_numbers
from subjfair.base.limits import MAX_TABLE_CONTEXTS
from subjfair.base.types import FloatArray, IntArray
from subjfair.online.precedents.distances import ContextSpace, MetricSpace, as_space
from subjfair.online.precedents.floor import CRITERIA, Allowance, Lipschitz, check_direction, fading
from subjfair.presenting import units
from subjfair.presenting.blocks import Block, Detail, Field, Section, Table
from subjfair.presenting.findings import Findings
from subjfair.presenting.result import DetailedResult

_SHOWN = 10
_FIELDS = [
    Field("Decision", "id", units.TEXT),
    Field("Got", "decision", units.EXACT),
    Field("Precedent", "precedent", units.TEXT),
    Field("Which got", "precedent_decision", units.EXACT),
    Field("Distance", "distance", units.EXACT),
    Field("Limit", "limit", units.EXACT),
    Field("Shortfall", "shortfall", units.EXACT),
]


@dataclass(frozen=True, eq=False, repr=False)
class HindsightAudit(DetailedResult):
    """What `audit_hindsight` found.

    Attributes
    ----------
    criterion : {"hindsight", "across_time"}
    n : int
        The number of decisions.
    violations : DataFrame
        One row for each unfair decision, by id, from first to last: its ``context`` and
        ``decision``; the ``precedent`` that it breaks by most, with ``precedent_context``,
        ``precedent_decision`` and the ``distance`` to it; the ``limit`` that this sets; and the
        ``shortfall`` from that limit. Across time, ``direction`` says whether the decision was
        "worse" or "better" than allowed, and ``unavoidable`` that no decision would have passed.
    smallest_lipschitz : float
        The least constant K at which the log passes, at this `fade`. It is infinite if a decision
        breaks a precedent at distance zero.
    fade : float
        How much a precedent weakened with each later decision.
    """

    criterion: str
    n: int
    violations: pd.DataFrame
    smallest_lipschitz: float
    fade: float = 0.0

    @property
    def passed(self) -> bool:
        """Whether no decision breaks a precedent."""
        return self.violations.empty

    def findings(self, hide_under: int = 0) -> Findings:
        """Return the verdict and the largest shortfalls, each of which is about one person."""
        names_people = hide_under <= 1
        worst = self.violations.nlargest(_SHOWN, "shortfall")
        blocks: list[Block] = [Table("The largest shortfalls", worst, _FIELDS)]
        if not names_people:
            blocks = ["Each shortfall is one person's, so none is shown."] * (not self.passed)
        return Findings(
            kind="hindsight_audit",
            title="Audit in hindsight",
            headline=self._headline(names_people),
            sections=[Section("", lambda: blocks, Detail.BRIEF)],
            settings={"criterion": self.criterion, "fade": self.fade},
            data=lambda: {
                "n": self.n,
                "passed": self.passed,
                "smallest_lipschitz": self.smallest_lipschitz,
                "violations": self.violations,
            },
        )

    def _headline(self, names_people: bool) -> str:
        """Give the verdict, the worst case, and the K that would pass."""
        fair = "fair in hindsight" if self.criterion == "hindsight" else "fair across time"
        verdict = f"All {self.n:,} decisions are {fair}{fading(self.fade)}."
        if not self.passed:
            broken = f"{len(self.violations):,} of {self.n:,} decisions break a precedent"
            verdict = f"Not {fair}: {broken}{fading(self.fade)}."
        if not self.passed and names_people:
            row = self.violations.shortfall.argmax()
            worst = self.violations.iloc[row]
            verdict += (
                f" The worst is {self.violations.index[row]}, which got {worst.decision:,.10g} "
                f"where {self.violations.precedent.iloc[row]} had set a limit of "
                f"{worst.limit:,.10g}."
            )
        if np.isinf(self.smallest_lipschitz):
            return f"{verdict} No K would pass, since decisions differ between identical contexts."
        # Rounded up, so that the number as printed passes too.
        shown = Context(6, ROUND_CEILING).create_decimal(self.smallest_lipschitz * (1 - 1e-13))
        return f"{verdict} The smallest constant K that passes is {float(shown):.12g}."

    def to_pandas(self) -> pd.DataFrame:
        """Return `violations`."""
        return self.violations.copy()


def audit_hindsight(
    contexts: Any,
    decisions: Any,
    *,
    distance: Any,
    lipschitz: Lipschitz = 1.0,
    fade: float = 0.0,
    labels: Any = None,
    higher_is_better: bool = True,
    criterion: str = "hindsight",
    tolerance: float = 0.0,
    times: Any = None,
    ids: Any = None,
    data: Any = None,
) -> HindsightAudit:
    r"""Check that nobody was treated worse than a similar person before them.

    .. math:: x_t \ge x_s - K(t - s)\, d(c_t, c_s) - \text{fade} \cdot (t - s)
        \quad \text{for all } s < t

    Fairness across time also forbids treating them better. With a constant K and at most 1,000
    distinct contexts, the work is linear in the rows. With more, a named metric takes up to a
    million rows. Otherwise all pairs are compared, up to 50,000 rows (5,000 if `distance` is a
    function and there are over 1,000 contexts).

    Parameters
    ----------
    contexts : array, Series or DataFrame, shape (decisions,) or (decisions, features)
    decisions : array or Series, shape (decisions,)
        In any units, from first to last unless `times` is given.
    distance : DataFrame, array, str or callable
        A table of distances between contexts; "euclidean", "cityblock" or "chebyshev" for
        numeric features; or a symmetric function of two contexts, which gets a row of numbers
        as an array.
    lipschitz : float or callable
        K, in units of decision per unit of distance, or a function K(s) of how many decisions
        ago the precedent was.
    fade : float
        How much a precedent weakens with each later decision, in units of decision. Above zero
        the promise is weaker: even an identical person may get less than an earlier one did.
    labels : list, optional
        The contexts, in the order of a plain table of distances. By default 0, 1, 2 and so on.
    higher_is_better : bool
        False for prices or sentences.
    criterion : {"hindsight", "across_time"}
    tolerance : float
        A shortfall to overlook, such as 0.01 for amounts rounded to the cent. Rounding error, to
        one part in 10¹², is always overlooked.
    times : array or Series, optional
        Numbers or dates by which to order the rows. Ties keep their order, with a warning.
    ids : array or Series, optional
        Names for the decisions. By default their pandas index, or their position.
    data : DataFrame, optional
        If given, `contexts`, `decisions`, `times` and `ids` name its columns.

    Returns
    -------
    HindsightAudit

    Examples
    --------
    >>> import subjfair as sf
    >>> ages, loans = [30, 32, 50], [5000, 4000, 3500]
    >>> result = sf.audit_hindsight(ages, loans, distance="euclidean", lipschitz=100)
    >>> result.violations[["decision", "precedent", "limit", "shortfall"]]
        decision  precedent   limit  shortfall
    id
    1     4000.0          0  4800.0      800.0
    >>> result.smallest_lipschitz
    500.0
    """
    check_choice("criterion", criterion, CRITERIA)
    tolerance = float(check_numbers("tolerance", tolerance))
    space = as_space(distance, labels)
    allowance = Allowance(lipschitz, fade)
    columns = {"contexts": contexts, "decisions": decisions, "times": times, "ids": ids}
    log = read_log(space, data, columns, varying_k=allowance.varies)
    sign = check_direction(higher_is_better)
    signs = [sign] if criterion == "hindsight" else [sign, -sign]
    scans = _scan_log(log, space, allowance, tolerance, signs)
    return HindsightAudit(
        criterion=criterion,
        n=len(log.values),
        violations=_violations(log, scans, np.array(signs), tolerance),
        smallest_lipschitz=max(found.smallest_lipschitz for found in scans),
        fade=allowance.fade,
    )


def _scan_log(
    log: Log, space: ContextSpace, allowance: Allowance, tolerance: float, signs: list[int]
) -> list[Scan]:
    rows = len(log.values)
    few = len(log.points) <= MAX_TABLE_CONTEXTS
    linear = few and not allowance.varies
    if isinstance(space, MetricSpace) and not (few or allowance.varies):
        return search(log, space, allowance, tolerance, signs)
    table = space.between(log.points, log.points) if few else np.empty(0)
    points = np.empty(0) if few else log.points[log.codes]

    def between(these: IntArray, those: IntArray) -> FloatArray:
        if few:
            return table[log.codes[these]][:, log.codes[those]]
        return space.between(points[these], points[: len(those)])

    def scan_one(values: FloatArray) -> Scan:
        blocks = (
            best_so_far(values, log.codes, table, allowance.fade)
            if linear
            else all_earlier(rows, between)
        )
        return scan(values, blocks, allowance, tolerance)

    return [scan_one(sign * log.values) for sign in signs]


def _violations(log: Log, scans: list[Scan], signs: IntArray, tolerance: float) -> pd.DataFrame:
    """List the broken rows, each on the side where it is broken by more."""
    floors = np.array([found.floor for found in scans])
    overlooked = tolerance + np.array([found.noise for found in scans])
    shortfalls = floors - signs[:, None] * log.values
    rows = np.flatnonzero((shortfalls > overlooked).any(axis=0))
    floors = floors[:, rows]
    shortfalls = shortfalls[:, rows]
    side = shortfalls.argmax(axis=0)
    worse = side, np.arange(len(rows))
    precedents = np.array([found.precedent[rows] for found in scans])[worse]
    columns = {
        "context": log.labels(rows),
        "decision": log.values[rows],
        "precedent": log.ids[precedents],
        "precedent_context": log.labels(precedents),
        "precedent_decision": log.values[precedents],
        "distance": np.array([found.distance[rows] for found in scans])[worse],
        "limit": signs[side] * floors[worse] + 0.0,
        "shortfall": shortfalls[worse],
    }
    if len(scans) == 2:
        columns["direction"] = np.array(["worse", "better"])[side]
        # The second floor is the ceiling, negated.
        columns["unavoidable"] = floors.sum(axis=0) > overlooked[:, rows].sum(axis=0)
    return pd.DataFrame(columns, index=log.ids[rows])
