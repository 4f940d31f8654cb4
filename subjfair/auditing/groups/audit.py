"""The audit of anyone's decisions, group by group."""

from collections.abc import Sequence
from typing import Any

from subjfair.auditing.groups.caveats import find_caveats
from subjfair.auditing.groups.counts import count_decisions
from subjfair.auditing.groups.result import Audit, audit_counts
from subjfair.base.checks import check_bound_credibility, check_share, refusal, whole_seed
from subjfair.base.errors import InputError, warn
from subjfair.base.limits import MAX_POOLED_CREDIBILITY
from subjfair.base.types import Seed
from subjfair.promises.promise import Gap, Promise, read_promises
from subjfair.tables.cases import read_cases


def audit(
    y_true: Any,
    decisions: Any,
    *,
    sensitive_features: Any,
    data: Any = None,
    positive: Any = None,
    selected: Any = None,
    sample_weight: Any = None,
    clusters: Any = None,
    promises: Promise | Sequence[Promise] | None = None,
    tolerance: float = 0.05,
    credibility: float = 0.95,
    pooling: bool = False,
    rng: Seed = None,
) -> Audit:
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
        Labels of any kind, or each person's probability of the decision 1.
    sensitive_features : array, Series or DataFrame of shape (rows,) or (rows, columns)
        Each person's group. Several columns are crossed. Rows with a missing value are counted
        and shown, but not compared.
    data : pandas, Polars, PyArrow, DuckDB or Dask table, optional
        With it, the three arguments above, `sample_weight` and `clusters` are column names. The
        table's own engine counts the rows.
    positive : label, optional
        The positive outcome, and the decision of the same name. By default 1, among 0 and 1.
    selected : label, optional
        The decision that selects a person, where it is not named as the positive outcome is.
    sample_weight : array or Series of shape (rows,), optional
        How many people each row stands for.
    clusters : array or Series of shape (rows,), optional
        Whose row it is, where one person or household has several. They count as one draw.
    promises : Gap, Ratio, Share or a list of them, optional
        What to judge, each with its own limit. By default, the usual criteria and four fifths.
    tolerance : float
        The largest acceptable gap. The impact ratio is held to four fifths instead.
    credibility : float
        How sure each interval and each bound is.
    pooling : bool
        Estimate the rates with a hierarchical PyMC model, in which small groups borrow from those
        that share a trait. It is far slower, and never changes an "exceeds".
    rng : int or Generator, optional
        The source of the draws behind each gap's mean and upper bound.

    Returns
    -------
    Audit
        With the tables ``by_group``, ``gaps``, ``reasons`` and ``selection``.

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
    if pooling and credibility > MAX_POOLED_CREDIBILITY:
        raise InputError(
            f"With pooling, credibility can be at most {MAX_POOLED_CREDIBILITY}: "
            f"{credibility} needs too many draws."
        )
    chosen = None if promises is None else read_promises(promises)
    if chosen and tolerance not in (Gap.at_most, *(promise.allowed[1] for promise in chosen)):
        raise refusal("tolerance", "has no effect here, since each promise has its own limit.")
    given = {} if y_true is None else {"y_true": y_true}
    given |= {"decisions": decisions, "sensitive_features": sensitive_features}
    cases = read_cases(given, data=data, weights=sample_weight, clusters=clusters, audited=True)
    tally = count_decisions(cases, positive, selected)
    result = audit_counts(tally, chosen, tolerance, credibility, whole_seed(rng), pooling=pooling)
    for caveat, advice in find_caveats(tally, result.promises, [*result.gaps["verdict"]]):
        if advice:
            warn(f"{caveat} {advice}")
    for problem in result.diagnostics.problems if result.diagnostics else ():
        warn(problem)
    return result
