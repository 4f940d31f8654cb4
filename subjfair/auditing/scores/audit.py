"""The audit of scores, group by group and at every cut-off."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from subjfair.auditing.classes import ClassAudit, one_result
from subjfair.auditing.numeric.result import gap_name, row_assumptions, row_reading
from subjfair.auditing.numeric.samples import quantile_figures
from subjfair.auditing.numeric.signs import unplaced_groups
from subjfair.auditing.numeric.tables import gaps_table, group_table, reference_table
from subjfair.auditing.scores.quality import on_diagonal, rate_figure
from subjfair.auditing.scores.ranked import RankedScores
from subjfair.auditing.scores.result import ScoreAudit
from subjfair.auditing.scores.signs import score_signs
from subjfair.auditing.scores.verdicts import CutoffJudge
from subjfair.base.checks import (
    check_bound_credibility,
    check_kind,
    check_share,
    listing,
    refusal,
    whole_seed,
)
from subjfair.base.errors import Argument, InputError
from subjfair.base.limits import MAX_NUMERIC_GROUPS
from subjfair.base.types import Seed
from subjfair.measures.sorted_sample import SortedSample
from subjfair.promises.labels import Labels, read_labels
from subjfair.promises.promise import (
    Gap,
    Parity,
    Promise,
    Ratio,
    by_scope,
    read_promises,
    usual_gaps,
)
from subjfair.tables.assumptions import BASE_RATES, CODES, OUTCOMES
from subjfair.tables.axis import Axis
from subjfair.tables.cases import Cases, Coded
from subjfair.tables.column import positions_in
from subjfair.tables.combinations import refuse_options
from subjfair.tables.groups import GroupOptions
from subjfair.tables.reading import read_cases, read_numbers

_IF_MISSING = (
    "If outcomes are known only for high scores, the rest cannot be left out. Audit the scores "
    "alone, on every row, with ",
    Argument("y_true", "{}=None", "no {}"),
    ".",
)
_TOPICS = {"auc": {OUTCOMES}, "calibration_by_bin": {OUTCOMES, BASE_RATES}}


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
) -> ScoreAudit | ClassAudit:
    """Say whether a score treats groups alike, at whichever cut-off it is used.

    Each group gets its AUC, its calibration and its quantiles. Each promise gets a band that holds
    at all cut-offs at once, so its verdicts stand for a cut-off that is picked after looking.

    Parameters
    ----------
    y_true : array or Series of shape (cases,), or None
        Which of two outcomes each person had. With None, only selection is compared.
    scores : array or Series of shape (cases,)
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
    reference : label or mapping from column to label, optional
        The group that ``against_reference`` sets each other beside. With
        ``{"race": "White", "sex": "Male"}``, the verdicts too are of each class against its own.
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
    ScoreAudit or ClassAudit
        With the tables ``by_group``, ``gaps``, ``cutoffs`` and ``calibration``. It is a
        `ClassAudit` if several classes are compared.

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
    refuse_options("audit_scores", others)
    if rng is not None:
        whole_seed(rng)
    tolerance = check_share("tolerance", tolerance)
    credibility = check_bound_credibility(credibility)
    check_kind("lower_is_better", lower_is_better, bool | np.bool_, "True or False")
    given = {} if y_true is None else {"y_true": y_true}
    cases = read_cases(
        given | {"scores": scores, "sensitive_features": sensitive_features},
        data=data,
        sample_weight=sample_weight,
        counts=counts,
        clusters=clusters,
        assume=assume,
        if_missing=_IF_MISSING,
        audited=True,
        cut_at=cut_at,
    )
    labels, outcomes = _read_outcomes(cases, positive)
    sign = -1 if lower_is_better else 1
    turned = sign * read_numbers(cases, "scores", "A cut-off cannot decide on those.")
    cases = cases.relative().labelled("outcomes", *outcomes).assign(turned=turned)
    options = GroupOptions(pool, leave_out, reference)
    asked = by_scope(_read_promises(promises, reference, labels, tolerance), reference)
    audits = {}
    for scope, own in asked.items():
        audits[scope] = _audit_class(
            RankedScores.of(cases.comparing(options, MAX_NUMERIC_GROUPS, scope), labels),
            [promise for promise in own if isinstance(promise, Parity)],
            sign=sign,
            tolerance=tolerance,
            credibility=credibility,
            judges_quality=promises is None,
            is_part=len(asked) > 1,
        )
    return one_result(audits)


def _audit_class(
    ranked: RankedScores,
    judged: Sequence[Parity],
    *,
    sign: int,
    tolerance: float,
    credibility: float,
    judges_quality: bool,
    is_part: bool,
) -> ScoreAudit:
    """Audit the groups of one class. If it `judges_quality`, AUC and calibration get verdicts."""
    cases = ranked.cases
    labels = ranked.labels
    scope = judged[0].scope
    signs = score_signs(ranked, judged, credibility, is_guessed=sign > 0)
    assumptions = cases.assumptions.plus(signs)
    unplaced = unplaced_groups(cases.groups, assumptions)
    band = ranked.band(unplaced, credibility)
    judge = CutoffJudge(band, judged, sign, cases.rows.is_single("scores"), assumptions)

    groups = cases.groups
    as_given = [SortedSample(sign * g.values[::sign], g.weights[::sign]) for g in ranked.by_group]
    figures = quantile_figures(as_given, ranked.effects, unplaced)
    side = "below" if sign < 0 else "above"
    reading = [*row_reading(cases), f"Selected means a score at or {side} the cut-off."]
    assumed = row_assumptions(cases, assumptions, outcomes=bool(labels.outcomes))
    assumed.append(CODES["refused_included"].statement)
    calibration = None
    verdicts = {}
    if labels.positive is not None:
        auc = ranked.auc(unplaced)
        bins, sizes = ranked.bins(sign, unplaced)
        hits = bins.hits.sum(axis=0)
        misses = bins.misses.sum(axis=0)
        base_rate = rate_figure(hits, misses, ranked.effects, ranked.heaviest, unplaced)
        figures = {"auc": auc, "base_rate": base_rate} | figures
        calibration = bins.table(groups.names, sizes, credibility)
        reading.append(f"The positive outcome is {labels.outcomes[labels.positive]!r}.")
        reading += on_diagonal(bins, groups.compared, credibility)
        assumed.append("the score was not fitted to these rows")
        pairs = Gap().within(scope).pairs(groups.n_compared)
        for name, figure in (("auc", auc), ("calibration_by_bin", bins)) if judges_quality else ():
            bound = figure.gap(groups.n_compared, credibility, pairs)
            verdict = assumptions.withhold(bound.verdict((0, tolerance)), _TOPICS[name])
            row = bound.estimate, bound.lower, min(bound.upper, 1), verdict
            verdicts[gap_name(name, scope)] = row
    gaps = gaps_table({**judge.worst(), **verdicts})
    return ScoreAudit(
        by_group=group_table(figures, groups, groups.sizes, credibility),
        gaps=gaps,
        cutoffs=judge.listed(),
        calibration=calibration,
        against_reference=reference_table(figures, groups, credibility),
        tolerance=tolerance,
        credibility=credibility,
        assumed=assumed,
        reading=reading,
        caveats=assumptions.caveats,
        assumptions=assumptions,
        columns=cases.columns,
        groups=groups,
        people=cases.count_people(cases.group, len(cases.groups)),
        judge=judge,
        scope=scope,
        is_part=is_part,
    )


def _read_outcomes(cases: Cases, positive: Any) -> tuple[Labels, Coded]:
    """Return the labels, with 1 as the decision that selects, and the outcomes under them."""
    if "outcomes" not in cases.coded:
        if positive is not None:
            raise InputError(
                Argument("positive"), " names an outcome: give ", Argument("y_true"), "."
            )
        return read_labels(None, [0, 1], None, 1), Coded(Axis.from_labels([0]), cases.outcome)
    axis, entries = cases.coded["outcomes"]
    if len(axis) > 2:
        fault = f"must hold two outcomes, not {listing(axis.labels)}."
        raise refusal("y_true", f"{fault} If they are amounts, audit them as amounts.")
    labels = read_labels(axis.labels, [0, 1], positive, 1)
    outcome = positions_in(labels.outcomes, axis.labels)[entries]
    return labels, Coded(Axis.from_labels(labels.outcomes), outcome)


def _read_promises(
    promises: Any, reference: Any, labels: Labels, tolerance: float
) -> list[Promise]:
    if promises is None:
        parity, *rest = usual_gaps(labels, tolerance, of="decision")
        return read_promises([parity, Ratio(), *rest], reference)
    listed = read_promises(promises, reference)
    if tolerance not in (Gap.at_most, *(promise.allowed[1] for promise in listed)):
        raise refusal("tolerance", "has no effect here, since each promise has its own limit.")
    if not all(isinstance(promise, Parity) for promise in listed):
        raise refusal("promises", "cannot hold a Share in audit_scores: the cut-off sets it.")
    return listed
