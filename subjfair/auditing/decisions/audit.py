"""The audit of anyone's decisions, group by group."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from subjfair.auditing.classes import ClassAudit, one_result
from subjfair.auditing.decisions.pooling import Pooling, read_pooling
from subjfair.auditing.decisions.result import Audit, audit_counts
from subjfair.auditing.decisions.tables import Question
from subjfair.base.checks import (
    check_bound_credibility,
    check_kind,
    check_share,
    refusal,
    whole_seed,
)
from subjfair.base.errors import InputError, warn
from subjfair.base.limits import MAX_POOLED_CREDIBILITY
from subjfair.base.types import Seed
from subjfair.evidence.counting import count_decisions, with_proxy
from subjfair.evidence.outcomes import Extrapolated
from subjfair.evidence.proxy_options import check_proxy, require_grounds
from subjfair.evidence.signs.fitted_proxy import is_fitted_on_columns
from subjfair.evidence.signs.followed_up import picked_by
from subjfair.promises.promise import Gap, Promise, by_scope, read_promises
from subjfair.tables.combinations import refuse_options
from subjfair.tables.cuts import Cutoff
from subjfair.tables.groups import GroupOptions
from subjfair.tables.reading import given_among, read_cases


def audit(
    y_true: Any,
    decisions: Any,
    *,
    sensitive_features: Any = None,
    data: Any = None,
    positive: Any = None,
    selected: Any = None,
    cutoff: Cutoff | None = None,
    randomized: bool = False,
    counts: Any = None,
    sample_weight: Any = None,
    clusters: Any = None,
    assume: str | Sequence[str] | None = None,
    promises: Promise | Sequence[Promise] | None = None,
    reference: Any = None,
    leave_out: Any = None,
    pool: Any = None,
    cut_at: Any = None,
    strata: Any = None,
    controls: Any = None,
    missing_outcomes: Extrapolated | str | None = None,
    group_probabilities: Any = None,
    proxy_assumption: str | None = None,
    tolerance: float = 0.05,
    credibility: float = 0.95,
    pooling: bool | Pooling = False,
    rng: Seed = None,
) -> Audit | ClassAudit:
    """Say whether decisions treat groups alike, allowing for how little a small group shows.

    A rate with k hits in n cases has the posterior Beta(k + 1, n − k + 1). A criterion's gap is
    the largest difference in its rates between two groups. The verdict is "exceeds" if the gap's
    lower bound is past `tolerance`, "within" if its upper bound is not, and otherwise "undecided".
    The lower bound allows for the number of pairs, so noise in tiny groups cannot raise it.

    Parameters
    ----------
    y_true : array or Series of shape (rows,), or None
        What happened to each person. With None, only the rates of the decisions are compared.
    decisions : array or Series of shape (rows,)
        Labels of any kind, or scores with a `cutoff`, or probabilities if `randomized`.
    sensitive_features : array, Series or DataFrame of shape (rows,) or (rows, columns)
        Each person's group. Several columns are crossed. Rows with a missing value are counted
        and shown, but not compared.
    data : pandas, Polars, PyArrow, DuckDB or Dask table, optional
        With it, each argument that has a value for every row is given as column names. The
        table's own engine counts the rows.
    positive : label, optional
        The positive outcome, and the decision of the same name. By default 1, among 0 and 1.
    selected : label or list of labels, optional
        The decisions that select a person, where they are not named as the positive outcome is.
        Several are merged into one. With a `cutoff`, 0 selects the scores below it.
    cutoff : float, "median" or mapping from group to float, optional
        Reads `decisions` as scores. The decision is 1 at or above this, or above their median.
    randomized : bool
        Reads `decisions` as probabilities: each person gets the decision 1 by a draw.
    counts : array or Series of shape (rows,), optional
        How many real people each row is, as in a table of totals.
    sample_weight : array or Series of shape (rows,), optional
        Survey weights: each row is one sampled person, who stands for that many.
    clusters : array or Series of shape (rows,), optional
        Whose row it is, where one person or household has several. They count as one draw.
    assume : str or list of str, optional
        The codes of assumptions to keep although the rows show a sign against them.
    promises : Gap, Ratio, Share or a list of them, optional
        What to judge, each with its own limit. By default, the usual criteria and four fifths.
    reference : label or mapping from column to label, optional
        The group that ``against_reference`` sets the others against. By default, the largest.
        With ``{"race": "White", "sex": "Male"}``, the verdicts too are of each class against its
        reference, as if every gap and ratio had that `by` and `reference`.
    leave_out : label, list of labels or float, optional
        Groups to show but not compare. A fraction stands for all under that share of the rows.
    pool : list of labels, list of such lists, or float, optional
        Groups to compare as one. A fraction stands for all under that share of the rows.
    cut_at : number, list of numbers, or mapping from column to either, optional
        Where to cut a numeric column of groups or strata. 40 gives "under 40" and "40 and over".
    strata : array, Series or DataFrame, optional
        What makes people comparable, such as the job applied for. Gaps are then within strata.
    controls : array, Series or DataFrame, optional
        Numbers and labels that make people comparable, such as income and loan-to-value. Gaps are
        then among people with like controls, and like `strata`. A blank is a value of its own.
    missing_outcomes : {"unknown", "at_random"} or Extrapolated, optional
        What to assume of outcomes that are missing: nothing, that they are like the known ones of
        the same group and decision, or that a score predicts them. By default they are refused.
        With `group_probabilities`, "at_random" means at random whatever the group.
    group_probabilities : DataFrame, or mapping from group to column, optional
        Each person's probability of being in each group. `sensitive_features` is then None, or
        known for a random few and missing for the rest.
    proxy_assumption : {"bracket", "calibrated"}, optional
        Needed where nobody's group is known. "calibrated" states that of the people given a
        probability p of being in a group, a share p are in it. "bracket" adds that the truth lies
        between weighting by the probabilities and regressing on them, as it tends to for BISG.
        It judges only rates among everyone, such as selection rates. Known groups can refute it.
    tolerance : float
        The largest acceptable gap. The impact ratio is held to four fifths instead.
    credibility : float
        How sure each interval and each bound is.
    pooling : bool or Pooling
        Estimate the rates with a hierarchical PyMC model, in which small groups borrow from those
        that share a trait. A `Pooling` sets its prior and sampler. It is far slower, and never
        changes a verdict or its bounds. `credibility` is at most 0.999.
    rng : int or Generator, optional
        The source of the draws behind each gap's mean and upper bound, and of the controls' folds.

    Returns
    -------
    Audit or ClassAudit
        With the tables ``by_group``, ``gaps``, ``reasons``, ``selection`` and others. It is a
        `ClassAudit` if the promises differ in whom they compare.

    Examples
    --------
    >>> import subjfair as sf
    >>> hired = [1] * 12 + [0] * 28 + [1] * 48 + [0] * 32
    >>> result = sf.audit(None, hired, sensitive_features=["f"] * 40 + ["m"] * 80, rng=0)
    >>> result.gaps[["observed", "verdict"]]
                        observed    verdict
    criterion
    demographic_parity       0.3    exceeds
    impact_ratio             0.5  undecided
    """
    tolerance = check_share("tolerance", tolerance)
    credibility = check_bound_credibility(credibility)
    check_kind("randomized", randomized, bool | np.bool_, "True or False")
    settings = read_pooling(pooling)
    if pooling and credibility > MAX_POOLED_CREDIBILITY:
        raise InputError(
            f"With pooling, credibility can be at most {MAX_POOLED_CREDIBILITY}: "
            f"{credibility} needs too many draws."
        )
    chosen = None if promises is None else read_promises(promises, reference)
    if chosen and tolerance not in (Gap.at_most, *(promise.allowed[1] for promise in chosen)):
        raise refusal("tolerance", "has no effect here, since each promise has its own limit.")
    _check_assumption(missing_outcomes, y_true)
    if sensitive_features is None and group_probabilities is None:
        raise refusal("sensitive_features", "must give each person's group.")
    refuse_options(
        "audit",
        {},
        strata=strata,
        controls=controls,
        group_probabilities=group_probabilities,
        missing_outcomes=missing_outcomes,
        Extrapolated=isinstance(missing_outcomes, Extrapolated),
        pooling=bool(pooling),
        cut_at=cut_at,
        clusters=None if proxy_assumption == "bracket" else clusters,
    )

    group_probabilities, proxied = check_proxy(group_probabilities, proxy_assumption, data)
    scores = None
    if isinstance(missing_outcomes, Extrapolated):
        scores = missing_outcomes.scores
        missing_outcomes = replace(missing_outcomes, scores=None)  # The result keeps no rows.
    elif cutoff is not None and missing_outcomes == "at_random" and group_probabilities is None:
        scores = decisions  # They show if the outcomes are those of another cut-off.
    arguments = {
        "y_true": y_true,
        "decisions": decisions,
        "sensitive_features": sensitive_features,
        "strata": strata,
        "controls": controls,
        "group_probabilities": group_probabilities,
        "scores": scores,
    }
    cases = read_cases(
        given_among(arguments, required="decisions"),
        data=data,
        sample_weight=sample_weight,
        counts=counts,
        clusters=clusters,
        assume=assume,
        randomized=randomized,
        missing_outcomes="at_random" if missing_outcomes else None,
        audited=True,
        cut_at=cut_at,
        cutoffs={"decisions": cutoff},
    )
    if missing_outcomes and not cases.labels("outcomes"):
        raise refusal("y_true", "is missing in every row. Audit the decisions without it.")
    options = GroupOptions(pool, leave_out, reference)
    asked = by_scope(chosen, reference)
    if group_probabilities is not None and len({scope.by for scope in asked}) > 1:
        raise refusal("group_probabilities", "is of one class, but the promises are by several.")
    question = Question(
        promises=chosen,
        tolerance=tolerance,
        credibility=credibility,
        seed=whole_seed(rng),
        pooling=settings,
        missing_outcomes=missing_outcomes,
        proxy_assumption=proxy_assumption,
        is_part=len(asked) > 1,
    ).cut(cases, "decisions", cutoff)

    audits = {}
    for scope, own in asked.items():
        if group_probabilities is None:
            compared = cases.comparing(options, scope=scope)
        else:
            compared = with_proxy(cases, options, scope, proxied)
            require_grounds(compared, proxy_assumption)
        tally = count_decisions(compared, positive, selected)
        if missing_outcomes == "at_random" and not tally.proxy:
            tally = replace(tally, picked_by=picked_by(compared, data, question.cutoff))
        if proxy_assumption == "bracket":
            tally = replace(tally, has_fitted_proxy=is_fitted_on_columns(compared, data))
        audits[scope] = audit_counts(tally, replace(question, promises=own or None, scope=scope))
        if audits[scope].ranged:  # The bracket serves only some of the promises.
            refuse_options("audit", {}, group_probabilities=group_probabilities, clusters=clusters)
        if checks := audits[scope].diagnostics:
            # No verdict rests on the fit, but the estimates do.
            for problem in checks.failures:
                warn(problem)
    return one_result(audits)


def _check_assumption(assumed: Any, y_true: Any) -> None:
    if isinstance(assumed, Extrapolated):
        if assumed.scores is None:
            raise refusal("scores", "must give each person's score, to extrapolate from.")
    elif not isinstance(assumed, str | None) or assumed not in (None, "unknown", "at_random"):
        choices = "'unknown', 'at_random' or Extrapolated(scores)"
        raise refusal("missing_outcomes", f"must be {choices}, not {assumed!r}.")
    if assumed and y_true is None:
        raise refusal("missing_outcomes", "has no effect here, since no outcomes were given.")
