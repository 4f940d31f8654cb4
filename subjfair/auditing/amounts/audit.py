"""The audit of amounts, group by group."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from subjfair.auditing.amounts.means import GroupMeans, StrataMix, group_means
from subjfair.auditing.listing import Choice
from subjfair.auditing.numeric import result as shared
from subjfair.auditing.numeric.findings import gap_text, number, on_gaps, ranged, spelled
from subjfair.auditing.numeric.margins import GroupFigure
from subjfair.auditing.numeric.rows import GroupedRows, check_keywords
from subjfair.auditing.numeric.samples import QUANTILES, SortedSample, quantile_figures
from subjfair.base.checks import check_bound_credibility, refusal
from subjfair.base.types import FloatArray, Seed
from subjfair.base.wording import ENOUGH_CASES, TextTable, counted, joined, some
from subjfair.tables.cases import read_cases

_TRUTH = "y_true (the true amounts)"  # as messages call it
_FEWEST_CARRIERS = 5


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
    difference between two groups. Where the rows are too few or too skewed to bound a mean, a
    caveat says so, and its verdict is never "within".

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
    if y_true is not None:
        advice = "Leave rows out only if that is at random. Otherwise audit the amounts alone."
        errors = values["mean"] - rows.numbers(_TRUTH, "y_true", advice)
        values |= {"bias": errors, "absolute_error": np.abs(errors)}
    mix = None if strata is None else StrataMix.of(rows)
    means = {
        name: group_means(rows, each, mix, signed=name == "bias" or bool(each.min() < 0))
        for name, each in values.items()
    }
    figures = {name: each.figure for name, each in means.items()}
    if mix is None:
        figures |= _quantiles(rows, values["mean"])

    doubts = [*_doubts(rows, means, mix)]
    single = rows.is_single("amounts") or (y_true is not None and rows.is_single(_TRUTH))
    judged, n = {}, rows.groups.n_compared
    for name, figure in figures.items():
        observed, lower, upper = figure.gap(n, credibility)
        if mix is not None:  # Where a group was not seen, its gap could be any, either way.
            unseen = mix.lacking * float(np.ptp(values[name][rows.compared]))
            lower, upper = max(0.0, (1 - mix.lacking) * lower - unseen), upper + unseen
        # Prices of 1.1 and 1.0 are 0.1 apart, though a computer makes it a little more.
        size = np.abs([values["mean"][rows.compared].mean(), *figure.observed[:n]]).max()
        rounding = size * float(np.finfo(np.float32).eps if single else 4 * np.finfo(float).eps)
        verdict = None if tolerance is None else shared.judge(lower, upper, tolerance + rounding)
        doubted = verdict == "within" and any(name in barred for _, barred in doubts)
        # One tiny group can narrow the comparison to a few strata that are unlike the rest.
        if doubted or (verdict and mix and mix.too_narrow):
            verdict = "undecided"
        verdict = verdict and cases.assumptions.verdict(verdict, {name})
        judged[name] = observed, lower, upper, verdict
    gaps = shared.gaps_table(judged)
    seen = {"amounts": values["mean"], "errors": values.get("bias")}
    assumed = shared.row_assumptions(rows, outcomes=y_true is not None)
    for name, each in seen.items():
        if each is not None:
            extremes = f"{number(each[rows.compared].min())} to {number(each[rows.compared].max())}"
            assumed.append(f"{name} far outside those seen ({extremes}) are too rare to matter")
    return AmountAudit(
        by_group=shared.group_table(figures, rows.groups, credibility),
        gaps=gaps,
        against_reference=shared.reference_table(figures, rows.groups, credibility),
        tolerance=None if tolerance is None else float(tolerance),
        credibility=credibility,
        findings=_findings(gaps, tolerance, mix),
        assumed=assumed + ["the strata are a fair ground for differences"] * (mix is not None),
        reading=shared.row_reading(rows) + _strata_reading(rows, values["mean"], mix),
        caveats=(*shared.row_caveats(rows), *(caveat for caveat, _ in doubts)),
        columns={"y_true" if role == _TRUTH else role: n for role, n in cases.columns.items()},
        groups=rows.groups,
        people=rows.count_people(),
        assumptions=cases.assumptions,
    )


def _quantiles(rows: GroupedRows, amounts: FloatArray) -> dict[str, GroupFigure]:
    order = np.argsort(amounts)
    everyone = SortedSample(amounts[order], rows.weights[order])
    groups = everyone.split(rows.group[order], len(rows.groups))
    points = (np.array([each.quantile(q) for each in groups]) for q in QUANTILES.values())
    return quantile_figures(groups, rows.effects((1, amounts <= at[rows.group]) for at in points))


def _doubts(
    rows: GroupedRows, means: Mapping[str, GroupMeans], mix: StrataMix | None
) -> Iterator[tuple[str, list[str]]]:
    """Yield each caveat, with the metrics that it keeps from being "within"."""
    draws = np.min([each.draws for each in means.values()], axis=0) + 1e-9
    if small := [g for g, n in zip(rows.groups.compared, draws, strict=False) if n < ENOUGH_CASES]:
        few = f"The cases of {some(small)} are worth under {ENOUGH_CASES} independent ones"
        yield f"{few}, too few to clear a gap in means.", [*means]
    if skewed := [name for name, each in means.items() if each.carriers < _FEWEST_CARRIERS]:
        few = f"Fewer than {_FEWEST_CARRIERS} cases carry the spread behind the "
        yield f"{few}{joined(map(spelled, skewed))}, so these rows cannot clear that gap.", skewed
    if mix is not None and mix.left_out:
        lost = f"Strata that are unknown or lack a group keep {counted(mix.left_out)} out"
        advice = ", too many for a verdict. Use coarser strata, or leave out the smallest groups"
        yield f"{lost} of the comparison{advice * mix.too_narrow}.", []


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
    means = (rows.total(rows.weights * amounts) / rows.groups.sizes)[: rows.groups.n_compared]
    high, low = (rows.groups.names[at] for at in (means.argmax(), means.argmin()))
    return [
        f"Without the strata, the mean of {high} is {number(np.ptp(means))} above that of {low}."
    ]
