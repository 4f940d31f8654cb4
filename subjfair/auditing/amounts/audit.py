"""The audit of amounts, group by group."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from subjfair.auditing.amounts.means import group_means
from subjfair.auditing.amounts.result import AmountAudit
from subjfair.auditing.amounts.signs import AmountSigns
from subjfair.auditing.amounts.strata import StrataMix
from subjfair.auditing.numeric.figures import GroupFigure
from subjfair.auditing.numeric.result import row_assumptions, row_reading
from subjfair.auditing.numeric.samples import QUANTILES, quantile_figures, samples_by_group
from subjfair.auditing.numeric.signs import unplaced_groups
from subjfair.auditing.numeric.tables import gaps_table, group_table, reference_table
from subjfair.base.checks import check_bound_credibility, refusal, whole_seed
from subjfair.base.limits import MAX_NUMERIC_GROUPS
from subjfair.base.types import BoolArray, FloatArray, Seed
from subjfair.promises.bounds import Bound
from subjfair.tables.assumptions import OUTCOMES, Assumptions
from subjfair.tables.cases import Cases
from subjfair.tables.combinations import refuse_options
from subjfair.tables.groups import GroupOptions
from subjfair.tables.reading import read_cases, read_numbers

_TRUTH = "y_true (the true amounts)"  # as messages call it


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
    y_true : array or Series of shape (cases,), or None
        The true amounts, if `amounts` predicts them.
    amounts : array or Series of shape (cases,)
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
    refuse_options("audit_amounts", others)
    if rng is not None:
        whole_seed(rng)
    credibility = check_bound_credibility(credibility)
    if tolerance is not None and not (isinstance(tolerance, Real) and 0 <= tolerance < np.inf):
        raise refusal("tolerance", f"must be a finite number of 0 or more, not {tolerance!r}.")
    optional = {_TRUTH: y_true, "strata": strata}
    given = {"amounts": amounts, "sensitive_features": sensitive_features}
    given |= {name: value for name, value in optional.items() if value is not None}
    cases = read_cases(
        given,
        data=data,
        sample_weight=sample_weight,
        counts=counts,
        clusters=clusters,
        assume=assume,
        audited=True,
        cut_at=cut_at,
    )
    cases = cases.comparing(GroupOptions(pool, leave_out, reference), MAX_NUMERIC_GROUPS).relative()
    values = {"mean": read_numbers(cases, "amounts", "Fill those in or leave them out.")}
    truth = None
    if y_true is not None:
        advice = "Leave rows out only if that is at random. Otherwise audit the amounts alone."
        truth = read_numbers(cases, _TRUTH, advice, name="y_true")
        errors = values["mean"] - truth
        values |= {"bias": errors, "absolute_error": np.abs(errors)}
    mix = None if strata is None else StrataMix.of(cases)
    signs = AmountSigns(cases, values, mix)
    assumptions = cases.assumptions.plus(signs.of_rows(truth))
    unplaced = unplaced_groups(cases.groups, assumptions)
    means = {
        name: group_means(cases, each, mix, unplaced, signed=name == "bias" or bool(each.min() < 0))
        for name, each in values.items()
    }
    figures = {name: each.figure for name, each in means.items()}
    if mix is None:
        figures |= _quantiles(cases, values["mean"], unplaced)

    bounds = {}
    limits: dict[str, float] = {}
    uncompared = signs.unplaced_share(assumptions)
    for name, figure in figures.items():
        observed, lower, upper = figure.gap(cases.groups.n_compared, credibility)
        if uncompared:  # The gap among them could be any, either way.
            unseen = uncompared * float(np.ptp(values[name][cases.compared]))
            lower = max(0.0, (1 - uncompared) * lower - unseen)
            upper += unseen
        bounds[name] = Bound(observed, lower, upper)
        if tolerance is not None:
            limits[name] = tolerance + _rounding(cases, values["mean"], figure)
    verdicts: dict[str, str] = {
        name: bounds[name].verdict((0, limit)) for name, limit in limits.items()
    }
    within = {name: limits[name] for name in means if verdicts.get(name) == "within"}
    doubts = [*signs.against_within(means, within, credibility)]
    assumptions = assumptions.plus(doubts)
    idle = [each.sign for each in doubts if each.status == "stated" and each.sign]
    for name, verdict in verdicts.items():
        topics = {name, OUTCOMES} if name in ("bias", "absolute_error") else {name}
        verdicts[name] = assumptions.withhold(verdict, topics)
    gaps = gaps_table({name: (*each, verdicts.get(name)) for name, each in bounds.items()})
    return AmountAudit(
        by_group=group_table(figures, cases.groups, figures["mean"].n, credibility),
        gaps=gaps,
        against_reference=reference_table(figures, cases.groups, credibility),
        tolerance=None if tolerance is None else float(tolerance),
        credibility=credibility,
        assumed=_assumed(cases, values, assumptions),
        reading=row_reading(cases),
        ranges=_ranges(cases, values),
        overall_means=None if mix is None else _means(cases, values["mean"]),
        caveats=(*assumptions.caveats, *idle),
        columns={"y_true" if role == _TRUTH else role: n for role, n in cases.columns.items()},
        groups=cases.groups,
        people=cases.count_people(cases.group, len(cases.groups)),
        assumptions=assumptions,
    )


def _quantiles(cases: Cases, amounts: FloatArray, unplaced: BoolArray) -> dict[str, GroupFigure]:
    groups = samples_by_group(cases, amounts)
    points = (np.array([each.from_bottom(q) for each in groups]) for q in QUANTILES.values())
    effects = cases.design_effect((1, amounts <= at[cases.group]) for at in points)
    return quantile_figures(groups, effects, unplaced)


def _rounding(cases: Cases, amounts: FloatArray, figure: GroupFigure) -> float:
    """Return what a computer may add to a gap: it puts prices of 1.1 and 1.0 over 0.1 apart."""
    roles = [role for role in ("amounts", _TRUTH) if role in cases.rows.frames]
    is_single = any(map(cases.rows.is_single, roles))
    observed = figure.observed[: cases.groups.n_compared]
    size = np.abs([amounts[cases.compared].mean(), *observed]).max()
    return float(size * (np.finfo(np.float32).eps if is_single else 4 * np.finfo(float).eps))


def _assumed(cases: Cases, values: Mapping[str, FloatArray], assumptions: Assumptions) -> list[str]:
    """List what any verdict takes for granted."""
    assumed = row_assumptions(cases, assumptions, outcomes="bias" in values)
    if "strata" in cases.coded:
        assumed.append("the strata are a fair ground for differences")
    return assumed


def _ranges(cases: Cases, values: Mapping[str, FloatArray]) -> dict[str, tuple[float, float]]:
    named = {"amounts": "mean", "errors": "bias"}
    seen = {name: values[key][cases.compared] for name, key in named.items() if key in values}
    return {name: (float(each.min()), float(each.max())) for name, each in seen.items()}


def _means(cases: Cases, amounts: FloatArray) -> FloatArray:
    means = cases.total(cases.weight * amounts) / cases.total(cases.weight)
    return np.asarray(means[: cases.groups.n_compared])
