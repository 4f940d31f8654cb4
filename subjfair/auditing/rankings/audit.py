"""The audit of scores, group by group and at every cut-off."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from subjfair.auditing.listing import Choice
from subjfair.auditing.numeric import result as shared
from subjfair.auditing.numeric.findings import on_gaps
from subjfair.auditing.numeric.rows import GroupedRows, check_keywords
from subjfair.auditing.numeric.samples import SortedSample, quantile_figures
from subjfair.auditing.rankings.band import CutoffBand
from subjfair.auditing.rankings.findings import on_cutoffs, on_diagonal
from subjfair.auditing.rankings.quality import ScoreBins, auc_figure, rate_figure
from subjfair.auditing.rankings.result import ScoreAudit
from subjfair.auditing.rankings.verdicts import CutoffJudge
from subjfair.base.checks import check_bound_credibility, check_kind, check_share, listing, refusal
from subjfair.base.errors import Argument, InputError, warn
from subjfair.base.types import FloatArray, IntArray, Seed
from subjfair.promises.clusters import Clusters
from subjfair.promises.labels import Labels, read_labels
from subjfair.promises.promise import Gap, Parity, Promise, Ratio, read_promises, usual_gaps
from subjfair.tables.assumptions import OUTCOMES
from subjfair.tables.cases import Cases, read_cases
from subjfair.tables.column import positions_in

_IF_MISSING = (
    "If outcomes are known only for high scores, the rest cannot be left out. Audit the scores "
    "alone, on every row, with ",
    Argument("y_true", "{}=None", "no {}"),
    ".",
)
_PROBED = np.array([0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98])  # for design effects


def audit_scores(
    y_true: Any,
    scores: Any,
    *,
    sensitive_features: Any,
    data: Any = None,
    positive: Any = None,
    lower_is_better: bool = False,
    promises: Promise | Sequence[Promise] | None = None,
    tolerance: float = 0.05,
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
) -> ScoreAudit:
    """Say whether a score treats groups alike, at whichever cut-off it is used.

    Each group gets its AUC, its calibration and its quantiles. Each promise gets a band that holds
    at all cut-offs at once, so its verdicts stand for a cut-off that is picked after looking.

    Parameters
    ----------
    y_true : array or Series of shape (rows,), or None
        Which of two outcomes each person had. With None, only selection is compared.
    scores : array or Series of shape (rows,)
        Numbers on any scale. Those at or above a cut-off are selected.
    lower_is_better : bool
        Select those at or below it, as for a score of risk. Low scores should then go with the
        `positive` outcome.
    promises : Gap, Ratio or a list of them, optional
        What to judge. By default four fifths, and against `tolerance` demographic parity, equal
        opportunity, equalized odds, AUC and calibration.
    sensitive_features, data, positive, tolerance, credibility : optional
        As in `audit`.
    sample_weight, counts, clusters, assume : optional
        As in `audit`.
    reference : label, optional
        The group that ``against_reference`` sets each other beside.
    leave_out, pool : list of labels, or float, optional
        Groups to show but not compare, and groups to compare as one. A fraction stands for all
        with less than that share of the rows.
    cut_at : float, list or dict, optional
        Where to cut a numeric sensitive column into groups. A dict names the columns.
    rng : int or Generator, optional
        Taken as `audit` takes it. Nothing is drawn, so it changes nothing.
    **others
        Any other keyword of `audit` has no method here, and raises an `InputError`.

    Returns
    -------
    ScoreAudit
        With the tables ``by_group``, ``gaps``, ``cutoffs`` and ``calibration``.

    Examples
    --------
    >>> import subjfair as sf
    >>> score, sex = [*range(1, 61), *range(40, 100)] * 5, (["f"] * 60 + ["m"] * 60) * 5
    >>> result = sf.audit_scores(None, score, sensitive_features=sex)
    >>> result.at(50)[["observed", "verdict"]]
                               observed  verdict
    criterion          cutoff
    demographic_parity 50.0        0.65  exceeds
    impact_ratio       50.0        0.22  exceeds
    """
    check_keywords("audit_scores", others, rng)
    tolerance = check_share("tolerance", tolerance)
    credibility = check_bound_credibility(credibility)
    check_kind("lower_is_better", lower_is_better, bool | np.bool_, "True or False")
    given = {} if y_true is None else {"y_true": y_true}
    cases = read_cases(
        given | {"scores": scores, "sensitive_features": sensitive_features},
        data=data,
        weights=sample_weight,
        counts=counts,
        clusters=clusters,
        assume=assume,
        if_missing=_IF_MISSING,
        audited=True,
        cut_at=cut_at,
    )
    rows = GroupedRows.of(cases, Choice(pool, leave_out, reference))
    labels, outcome = _read_outcomes(cases, positive)
    judged = _read_promises(promises, labels, tolerance)
    sign, groups, n = -1 if lower_is_better else 1, rows.groups, rows.groups.n_compared
    turned = sign * rows.numbers("scores", "scores", "A cut-off cannot decide on those.")

    order = np.argsort(turned)
    everyone, group = SortedSample(turned[order], rows.weights[order]), rows.group[order]
    by_group = everyone.split(group, len(groups))
    cells = [by_group]
    if labels.outcomes:
        both = everyone.split(outcome[order] * len(groups) + group, 2 * len(groups))
        cells = [both[: len(groups)], both[len(groups) :]]
    probed = everyone.quantile(_PROBED)
    effects = rows.effects(_rates(turned, outcome, probed))
    widest, overall, heaviest = effects, 1.0, rows.heaviest()
    if rows.people is not None:
        tails = _tail_effects(rows.people, rows.weights, turned, outcome)
        widest, overall = np.maximum(effects, tails), _overall_effect(cases, turned, probed)
    compared = [each[:n] for each in cells]
    band = CutoffBand(everyone, compared, labels, widest[:n], overall, credibility, heaviest[:n])
    judge = CutoffJudge(band, judged, sign, rows.is_single("scores"), cases.assumptions)

    as_given = [SortedSample(sign * g.values[::sign], g.weights[::sign]) for g in by_group]
    figures, calibration, verdicts = quantile_figures(as_given, effects), None, {}
    side = "below" if lower_is_better else "above"
    reading = [*shared.row_reading(rows), f"Selected means a score at or {side} the cut-off."]
    caveats = shared.row_caveats(rows)
    if not band.varied:
        caveats.append("Every score is the same, so these rows cannot clear the scores.")
    if labels.positive is not None:
        outcomes = cells[1 - labels.positive], cells[labels.positive]
        auc = auc_figure(*outcomes, effects, heaviest)
        bins = ScoreBins.of(outcomes, everyone, band.distinct, effects, sign, heaviest)
        base_rate = rate_figure(bins.hits.sum(axis=0), bins.misses.sum(axis=0), effects, heaviest)
        figures = {"auc": auc, "base_rate": base_rate} | figures
        calibration = bins.table(groups.names, credibility)
        reading.append(f"The positive outcome is {labels.outcomes[labels.positive]!r}.")
        reading += on_diagonal(bins, groups.compared, credibility)
        caveats += _if_reversed(auc.limits((1 - credibility) / n), n)
        for name, figure in () if promises else (("auc", auc), ("calibration_by_bin", bins)):
            observed, lower, upper = figure.gap(n, credibility)
            verdict = shared.judge(lower, upper, tolerance) if band.varied else "undecided"
            verdict = cases.assumptions.verdict(verdict, {name, OUTCOMES})
            verdicts[name] = observed, lower, min(upper, 1), verdict
    gaps = shared.gaps_table({**judge.worst(), **verdicts})
    further = [on_gaps(gaps["verdict"][[*verdicts]], tolerance)] if verdicts else []
    return ScoreAudit(
        by_group=shared.group_table(figures, groups, credibility),
        gaps=gaps,
        cutoffs=judge.listed(),
        calibration=calibration,
        against_reference=shared.reference_table(figures, groups, credibility),
        tolerance=tolerance,
        credibility=credibility,
        findings=[*on_cutoffs(judged, gaps), *further],
        assumed=shared.row_assumptions(rows, outcomes=bool(labels.outcomes))
        + ["the score was not fitted to these rows"] * bool(labels.outcomes),
        reading=reading,
        caveats=tuple(caveats),
        assumptions=cases.assumptions,
        columns=cases.columns,
        groups=groups,
        people=rows.count_people(),
        judge=judge,
    )


def _read_outcomes(cases: Cases, positive: Any) -> tuple[Labels, IntArray]:
    """Return the labels, with 1 as the decision that selects, and each row's outcome."""
    if "outcomes" not in cases.coded:
        if positive is not None:
            raise InputError(
                Argument("positive"), " names an outcome: give ", Argument("y_true"), "."
            )
        return read_labels(None, [0, 1], None, 1), np.zeros(len(cases.rows.weights), dtype=int)
    axis, entries, _ = cases.coded["outcomes"]
    if len(axis) > 2:
        fault = f"must hold two outcomes, not {listing(axis.labels)}."
        raise refusal("y_true", f"{fault} If they are amounts, audit them as amounts.")
    labels = read_labels(axis.labels, [0, 1], positive, 1)
    return labels, positions_in(labels.outcomes, axis.labels)[entries]


def _read_promises(promises: Any, labels: Labels, tolerance: float) -> list[Parity]:
    if promises is None:
        parity, *rest = usual_gaps(labels, tolerance, of="decision")
        return [parity, Ratio(), *rest]
    listed = read_promises(promises)
    if tolerance not in (Gap.at_most, *(promise.allowed[1] for promise in listed)):
        raise refusal("tolerance", "has no effect here, since each promise has its own limit.")
    if len(chosen := [promise for promise in listed if isinstance(promise, Parity)]) < len(listed):
        raise refusal("promises", "cannot hold a Share in audit_scores: the cut-off sets it.")
    return chosen


def _rates(scores: FloatArray, outcome: IntArray, cutoffs: FloatArray) -> Iterator[tuple[Any, Any]]:
    """Yield the rates at some cut-offs, each as the rows that it is about and those that count."""
    for cutoff in cutoffs:
        selected = scores >= cutoff
        yield from ((among, selected) for among in (1, outcome == 0, outcome == 1))
        yield from ((among, outcome) for among in (selected, ~selected))


def _tail_effects(
    people: Clusters, weights: FloatArray, scores: FloatArray, outcome: IntArray
) -> FloatArray:
    """Return each group's largest Kish's effect among those on one side of any cut-off.

    A few large clusters may hold the very highest scores, and barely show in a wider share.
    """
    most, rising = np.zeros(people.n_groups), np.argsort(scores)
    for sign, part in product((1, -1), (0 * outcome, outcome)):
        order = rising[::sign]
        unit, weight, turned = people.unit[order], weights[order], sign * scores[order]
        so_far = pd.Series(weight).groupby(2 * unit + part[order]).cumsum().to_numpy()
        squares = people.weight[unit] * weight * (2 * so_far - weight)
        cell, n_cells = 2 * people.group[unit] + part[order], 2 * people.n_groups
        split = (SortedSample(turned, each).split(cell, n_cells) for each in (squares, weight))
        for at, (top, bottom) in enumerate(zip(*split, strict=True)):
            kish = top.below(top.values, "right") / bottom.below(top.values, "right")
            most[at // 2] = kish.max(initial=most[at // 2])
    return most


def _overall_effect(cases: Cases, scores: FloatArray, cutoffs: FloatArray) -> float:
    """Return how many cases count as one draw in the share of everyone who is selected."""
    assert cases.people is not None
    same, weights = np.zeros_like(cases.people), cases.rows.weights
    people = Clusters.of(cases.people, same, 1)
    probed = [people.design_effect(weights, 1.0 * (scores >= cutoff)) for cutoff in cutoffs]
    return float(np.max([*probed, _tail_effects(people, weights, scores, same)]))


def _if_reversed(auc_limits: tuple[FloatArray, FloatArray], n_compared: int) -> list[str]:
    """Warn if the scores that are selected go with the outcome that is not the positive one."""
    least, most = (limit[:n_compared] for limit in auc_limits)
    if (least > 0.5).any() or not (most < 0.5).any():
        return []
    caveat = "The scores that are selected have the positive outcome less often than the others."
    check = Argument("lower_is_better"), " and ", Argument("positive")
    warn(f"{caveat} Check ", *check, ".")
    return [caveat]
