"""The audit of amounts, group by group."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from subjfair.auditing.amounts.means import group_means
from subjfair.auditing.amounts.signs import AmountSigns
from subjfair.auditing.amounts.strata import StrataMix
from subjfair.auditing.listing import Choice
from subjfair.auditing.numeric import result as shared
from subjfair.auditing.numeric.findings import gap_text, number, on_gaps, ranged
from subjfair.auditing.numeric.margins import GroupFigure
from subjfair.auditing.numeric.rows import GroupedRows, check_keywords
from subjfair.auditing.numeric.samples import QUANTILES, quantile_figures
from subjfair.auditing.numeric.signs import unplaced_groups
from subjfair.base.checks import check_bound_credibility, refusal
from subjfair.base.types import BoolArray, FloatArray, Seed
from subjfair.base.wording import TextTable
from subjfair.tables.assumptions import OUTCOMES, Assumptions
from subjfair.tables.cases import read_cases

_TRUTH = "y_true (the true amounts)"  # as messages call it


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AmountAudit(shared.NumericAudit):
    """What `audit_amounts` found, in the units of the amounts.

    Attributes
    ----------
    by_group : DataFrame
        Index (group, metric); columns n, observed, mean, lower and upper. The metrics are mean,
        bias (the amount less the outcome), absolute_error, quantile_10, quantile_25, median,
        quantile_75 and quantile_90. A limit that too few rows cannot give is infinite.
    gaps : DataFrame
        Index criterion, which is the metric; columns observed, lower, upper and verdict. Each of
        the two bounds holds with the audit's credibility. With no tolerance, verdicts are None.
    against_reference : DataFrame or None
        Index (group, metric); columns ratio, ratio_lower, ratio_upper, difference,
        difference_lower and difference_upper. What can be negative has no ratio.
    caveats : tuple of str
        What the rows show that puts the figures in doubt. The headline ends with them.
    assumptions : Assumptions
        What the verdicts take for granted. Any that rests on a refuted one is undecided.
    tolerance, credibility : float
        As given.
    """

    def verdict_tables(self) -> list[TextTable]:
        """Return the gaps as text."""
        return [gap_text("The largest gap between two groups, in the amounts' units", self.gaps)]


def audit_amounts(
    y_true: Any,
    amounts: Any,
    *,
    sensitive_features: Any,
    data: Any = None,
    tolerance: float | None = None,
    strata: Any = None,
    sample_weight: Any = None,
    counts: Any = None,
    clusters: Any = None,
    assume: Any = None,
    reference: Any = None,
    leave_out: Any = None,
    pool: Any = None,
    cut_at: Any = None,
    credibility: float = 0.95,
    rng: Seed = None,
    **others: Any,
) -> AmountAudit:
    """Say whether prices, limits or a regression's predictions treat groups alike.

    Each group gets its mean, its quantiles and, given outcomes, its errors. A gap is the largest
    difference between two groups. A mean is never "within" if the rows are too few or too skewed
    to bound it, or if some stratum is surely past the tolerance.

    Parameters
    ----------
    y_true : array or Series of shape (rows,), or None
        The true amounts, if `amounts` predicts them.
    amounts : array or Series of shape (rows,)
        Each person's price, limit or prediction.
    tolerance : float, optional
        The largest acceptable gap, in the amounts' units. Without it there are no verdicts.
    strata : array, Series or DataFrame, optional
        Who is comparable, such as a band of risk. Each group's means are then taken at the mix of
        strata in all the compared rows, and there are no quantiles.
    sensitive_features, data, sample_weight, counts, clusters, assume, credibility : optional
        As in `audit`.
    reference, leave_out, pool, cut_at, rng, **others : optional
        As in `audit_scores`.

    Returns
    -------
    AmountAudit
        With the tables ``by_group``, ``gaps`` and ``against_reference``.

    Examples
    --------
    >>> import subjfair as sf
    >>> price, sex = [*range(100, 200), *range(130, 230)], ["f"] * 100 + ["m"] * 100
    >>> result = sf.audit_amounts(None, price, sensitive_features=sex, tolerance=10)
    >>> result.gaps.loc["mean", ["observed", "verdict"]].tolist()
    [np.float64(30.0), 'exceeds']
    """
    check_keywords("audit_amounts", others, rng)
    credibility = check_bound_credibility(credibility)
    if tolerance is not None and not (isinstance(tolerance, Real) and 0 <= tolerance < np.inf):
        raise refusal("tolerance", f"must be a finite number of 0 or more, not {tolerance!r}.")
    optional = {_TRUTH: y_true, "strata": strata}
    given = {"amounts": amounts, "sensitive_features": sensitive_features}
    given |= {name: value for name, value in optional.items() if value is not None}
    cases = read_cases(
        given,
        data=data,
        weights=sample_weight,
        counts=counts,
        clusters=clusters,
        assume=assume,
        audited=True,
        cut_at=cut_at,
    )
    rows = GroupedRows.of(cases, Choice(pool, leave_out, reference))
    values = {"mean": rows.numbers("amounts", "amounts", "Fill those in or leave them out.")}
    truth = None
    if y_true is not None:
        advice = "Leave rows out only if that is at random. Otherwise audit the amounts alone."
        truth = rows.numbers(_TRUTH, "y_true", advice)
        errors = values["mean"] - truth
        values |= {"bias": errors, "absolute_error": np.abs(errors)}
    mix = None if strata is None else StrataMix.of(rows)
    signs = AmountSigns(rows, values, mix)
    assumptions = cases.assumptions.plus(signs.of_rows(truth))
    unplaced = unplaced_groups(rows.groups, assumptions)
    means = {
        name: group_means(rows, each, mix, unplaced, signed=name == "bias" or bool(each.min() < 0))
        for name, each in values.items()
    }
    figures = {name: each.figure for name, each in means.items()}
    if mix is None:
        figures |= _quantiles(rows, values["mean"], unplaced)

    bounds = {}
    limits: dict[str, float] = {}
    uncompared = signs.unplaced_share(assumptions)
    for name, figure in figures.items():
        observed, lower, upper = figure.gap(rows.groups.n_compared, credibility)
        if uncompared:  # The gap among them could be any, either way.
            unseen = uncompared * float(np.ptp(values[name][rows.compared]))
            lower = max(0.0, (1 - uncompared) * lower - unseen)
            upper += unseen
        bounds[name] = observed, lower, upper
        if tolerance is not None:
            limits[name] = tolerance + _rounding(rows, values["mean"], figure)
    verdicts = {name: shared.judge(*bounds[name][1:], limit) for name, limit in limits.items()}
    within = {name: limits[name] for name in means if verdicts.get(name) == "within"}
    doubts = [*signs.against_within(means, within, credibility)]
    assumptions = assumptions.plus(doubts)
    idle = [each.sign for each in doubts if each.status == "stated" and each.sign]
    for name, verdict in verdicts.items():
        topics = {name, OUTCOMES} if name in ("bias", "absolute_error") else {name}
        verdicts[name] = assumptions.verdict(verdict, topics)
    gaps = shared.gaps_table({name: (*each, verdicts.get(name)) for name, each in bounds.items()})
    return AmountAudit(
        by_group=shared.group_table(figures, rows.groups, figures["mean"].n, credibility),
        gaps=gaps,
        against_reference=shared.reference_table(figures, rows.groups, credibility),
        tolerance=None if tolerance is None else float(tolerance),
        credibility=credibility,
        findings=_findings(gaps, tolerance, mix),
        assumed=_assumed(rows, values, assumptions),
        reading=shared.row_reading(rows) + _strata_reading(rows, values["mean"], mix),
        caveats=(*assumptions.caveats, *idle),
        columns={"y_true" if role == _TRUTH else role: n for role, n in cases.columns.items()},
        groups=rows.groups,
        people=rows.count_people(),
        assumptions=assumptions,
    )


def _quantiles(
    rows: GroupedRows, amounts: FloatArray, unplaced: BoolArray
) -> dict[str, GroupFigure]:
    groups = rows.by_group(amounts)
    points = (np.array([each.from_bottom(q) for each in groups]) for q in QUANTILES.values())
    effects = rows.effects((1, amounts <= at[rows.group]) for at in points)
    return quantile_figures(groups, effects, unplaced)


def _rounding(rows: GroupedRows, amounts: FloatArray, figure: GroupFigure) -> float:
    """Return what a computer may add to a gap: it puts prices of 1.1 and 1.0 over 0.1 apart."""
    roles = [role for role in ("amounts", _TRUTH) if role in rows.cases.rows.frames]
    is_single = any(map(rows.is_single, roles))
    observed = figure.observed[: rows.groups.n_compared]
    size = np.abs([amounts[rows.compared].mean(), *observed]).max()
    return float(size * (np.finfo(np.float32).eps if is_single else 4 * np.finfo(float).eps))


def _assumed(
    rows: GroupedRows, values: Mapping[str, FloatArray], assumptions: Assumptions
) -> list[str]:
    """List what any verdict takes for granted."""
    assumed = shared.row_assumptions(rows, assumptions, outcomes="bias" in values)
    for name, metric in {"amounts": "mean", "errors": "bias"}.items():
        if metric in values:
            seen = values[metric][rows.compared]
            extremes = f"{number(seen.min())} to {number(seen.max())}"
            assumed.append(f"{name} far outside those seen ({extremes}) are too rare to matter")
    if "strata" in rows.cases.coded:
        assumed.append("the strata are a fair ground for differences")
    return assumed


def _findings(gaps: pd.DataFrame, tolerance: float | None, mix: StrataMix | None) -> list[str]:
    among = "Among people of the same stratum, the" if mix else "The"
    size = f"{among} largest gap between groups' means is {ranged(*gaps.iloc[0, :3])}."
    if tolerance is None:
        return [size, "No tolerance was given, so there is no verdict."]
    return [size, on_gaps(gaps["verdict"], tolerance)]


def _strata_reading(rows: GroupedRows, amounts: FloatArray, mix: StrataMix | None) -> list[str]:
    """Give the gap that the strata set aside."""
    if mix is None:
        return []
    means = (rows.total(rows.weights * amounts) / rows.total(rows.weights))[
        : rows.groups.n_compared
    ]
    high, low = (rows.groups.names[at] for at in (means.argmax(), means.argmin()))
    return [
        f"Without the strata, the mean of {high} is {number(np.ptp(means))} above that of {low}."
    ]
