"""Cut-offs on a score that already exists."""

from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.checks import check_columns, listing, refusal, whole_seed
from subjfair.base.errors import Argument, InputError
from subjfair.base.types import FloatArray, Seed
from subjfair.evidence.outcomes import Extrapolated
from subjfair.evidence.proxy_options import check_proxy
from subjfair.evidence.signs.past_decisions import past_decision_signs
from subjfair.promises.promise import Ratio, Share, is_by_class
from subjfair.rules.certified.cutoffs.choosing import (
    certified_cutoffs,
    first_selecting,
)
from subjfair.rules.certified.cutoffs.gains import smooth_amounts, smooth_gains
from subjfair.rules.certified.cutoffs.levels import cutoffs_by_level
from subjfair.rules.certified.extrapolation import extrapolating, gamma_of, with_other_scores
from subjfair.rules.certified.grounds import filled_in, grounds_of
from subjfair.rules.certified.proxies import by_proxy, check_promises_by_proxy
from subjfair.rules.certified.scored import claimed_probability, earned_in, for_certifying, in_order
from subjfair.rules.certified.signs import LEAVES, is_never_wrong, matches_its_leaves, seen_rows
from subjfair.rules.certified.terms import Terms, read_terms, settings_of
from subjfair.rules.evaluating.earning import earned_by
from subjfair.rules.kinds.cutoff import CutoffRule, read_scores
from subjfair.rules.utility import Utility
from subjfair.rules.utility_function import UtilityFunction
from subjfair.tables.assumptions import Assumption
from subjfair.tables.axis import Axis
from subjfair.tables.bins import is_quantity
from subjfair.tables.cases import Cases
from subjfair.tables.checks import USE_THE_REST
from subjfair.tables.column import as_label, as_values
from subjfair.tables.combinations import refuse_options
from subjfair.tables.cuts import plain_cuts
from subjfair.tables.engines import rereadable
from subjfair.tables.reading import given_among, read_cases
from subjfair.tables.rows import as_frame

_FROZEN = "The score was neither trained nor chosen on these cases."
_MOST_LABELS = 10  # Under a utility function, more outcomes than this are numbers.
_PLAINLY_FALLS = -3.0  # standard errors


def cutoff_rule(
    scores: Any,
    y_true: Any = None,
    *,
    sensitive_features: Any = None,
    data: Any = None,
    promises: Any = None,
    utility: Any = None,
    group_aware: bool = False,
    credibility: float = 0.95,
    missing_outcomes: Extrapolated | str | None = None,
    lower_is_better: bool = False,
    exact: bool | None = None,
    positive: Any = None,
    selected: Any = None,
    sample_weight: Any = None,
    counts: Any = None,
    clusters: Any = None,
    assume: Any = None,
    cut_at: Any = None,
    strata: Any = None,
    pool: Any = None,
    leave_out: Any = None,
    group_probabilities: Any = None,
    proxy_assumption: str | None = None,
    rng: Seed = 0,
    **refused: Any,
) -> CutoffRule:
    """Return the most useful cut-offs found on a score that credibly keep the promises.

    Nothing is refitted and nothing is left to chance: whoever reaches the cut-off is selected, and
    equal scores get equal decisions. The rows must be ones that the score was not trained on.

    Parameters
    ----------
    scores, y_true, sensitive_features
        Each person's score, outcome and group: values or, with `data`, the names of columns. A
        promise about selection rates needs no outcomes. Without them, scores from 0 to 1 are read
        as probabilities of the positive outcome, and any others need a `Share` as a budget to fill.
    data : DataFrame or another table, optional
        Whatever holds the named columns.
    promises : list of Gap, Ratio or Share, optional
        What must hold together in the population; by default four fifths.
    utility : array, DataFrame or function, optional
        As in `bayes_rule`; by default 1 for naming the outcome. Under a function, which may read
        `data`, outcomes may be any numbers. Three or more actions are in order, from the least
        favourable, and the promises then hold at each level.
    group_aware : bool
        Whether each group has a cut-off of its own. That gains utility, and is often unlawful.
    credibility : float
        The probability with which all of the promises must hold.
    missing_outcomes : {None, "at_random"} or Extrapolated
        Whether to refuse rows that have no outcome, to take them to be like the others, or, where
        only the approved have one, to extrapolate from the score. The utility then has a range.
    lower_is_better : bool
        Whether to select scores at or below the cut-off, as for a score of risk.
    exact : bool, optional
        Whether a finite-sample theorem backs the promises, or a posterior on all of the rows, which
        gains a little utility. By default it is the theorem wherever that applies.
    positive, selected, pool, leave_out, rng
        As in `certified_rule`.
    sample_weight, counts, clusters, assume, cut_at, strata : optional
        As in `audit`. With `strata`, gaps and ratios are promised within them, and not overall.
    group_probabilities, proxy_assumption : optional
        As in `audit`, where the groups are known by proxy. `sensitive_features` is then left out,
        or known for a random few. The rule is one cut-off, which reads neither group nor proxy.

    Returns
    -------
    CutoffRule
        With its ``cutoffs`` and its ``certificate``.

    Raises
    ------
    NoRuleError
        If no cut-offs can be certified, and neither can selecting everyone or nobody.

    Examples
    --------
    >>> import numpy as np, subjfair as sf
    >>> rng = np.random.default_rng(0)
    >>> group = rng.choice(["a", "b"], 5000)
    >>> score = rng.normal(np.where(group == "a", 660, 630), 50).round()
    >>> repaid = rng.logistic(score, 25) > 650
    >>> rule = sf.cutoff_rule(score, repaid, sensitive_features=group, group_aware=True)
    >>> print(rule.certificate.promise)
    With 95% credibility, the impact ratio between 'a' and 'b' is at least 0.8 in the ...
    >>> rule.decide([700, 580], sensitive_features=["b", "a"]).tolist()
    [True, False]
    """
    refuse_options(
        "cutoff_rule",
        refused,
        cut_at=cut_at,
        group_aware=bool(group_aware),
        strata=strata,
        exact=exact,
        missing_outcomes=missing_outcomes,
        group_probabilities=group_probabilities,
    )
    group_probabilities, proxied = check_proxy(group_probabilities, proxy_assumption, data)
    has_proxy = group_probabilities is not None
    gamma = gamma_of(missing_outcomes)
    data = rereadable(data)
    function = None
    edges = None
    if callable(utility):
        data = None if data is None else as_frame("data", data)
        function, edges = read_utility_function(utility, data, y_true, missing_outcomes)
    arguments = {
        "y_true": y_true,
        "sensitive_features": sensitive_features,
        "strata": strata,
        "group_probabilities": group_probabilities,
        "missing_outcomes": getattr(missing_outcomes, "scores", None),
    }
    required = None if has_proxy else "sensitive_features"
    cases = read_cases(
        {"scores": scores} | given_among(arguments, required=required),
        data=data,
        sample_weight=sample_weight,
        counts=counts,
        clusters=clusters,
        assume=assume,
        missing_outcomes="at_random" if missing_outcomes else None,
        if_missing=USE_THE_REST,
        audited=has_proxy or is_by_class(promises),
        cut_at=cut_at,
        outcome_edges=edges,
    )
    frame = cases.rows.frames["scores"]
    score = read_scores(frame, cases.rows)
    if has_proxy:
        cases = by_proxy(cases, data, promises, proxy_assumption, proxied)
    if gamma is not None:
        cases = extrapolating(with_other_scores(cases), score)
    if not cases.labels("outcomes"):
        cases = cases.labelled("outcomes", Axis.from_labels([0, 1]), np.full(len(cases), -1))
    outcomes = cases.coded["outcomes"].axis
    if len(outcomes) < 2 and edges is None:
        fault = f"needs two outcomes or more, but is always {listing(outcomes.labels)}."
        raise refusal("y_true", fault)

    if function:
        payoffs = Utility.of_function(function, outcomes)
        kept = slice(None) if cases.rows.positions is None else cases.rows.positions
        rows = frame if data is None else data.iloc[kept]
        cases = cases.assign(earned=earned_by(cases, rows, payoffs))
    else:
        payoffs = Utility.of(utility, outcomes, outcomes.labels)
    terms = read_terms(
        payoffs,
        cases.groups,
        Ratio() if promises is None else promises,
        credibility,
        positive=positive,
        selected=selected,
        pool=pool,
        leave_out=leave_out,
        cutoffs=True,
        gamma=gamma,
        proxy_assumption=proxy_assumption,
        scores=None if lower_is_better else frame.columns[0],
    )
    if has_proxy:
        check_promises_by_proxy("cutoff_rule", cases, terms)
    action = first_selecting(terms)
    if terms.labels.levels and (cases.outcome < 0).all():
        raise refusal("y_true", "is needed, to place the cut-offs of more than two actions.")

    sign = -1 if lower_is_better else 1
    cases = cases.grouped(terms.groups).assign(score=sign * score)
    if (cases.outcome < 0).all():
        cases = cases.assign(probabilities=_as_probabilities(score, lower_is_better, terms))
    cases = in_order(for_certifying(cases).simplified())
    labelled = y_true if edges is None else None
    past = past_decision_signs(data, labelled, counts, extrapolated=gamma is not None)
    cases = cases.assuming([*past, _unseen_rows(cases)])
    _check_direction(cases, terms, lower_is_better)
    grounds = grounds_of(cases, terms, "posterior", aware=group_aware, notes=[_FROZEN])
    certified = cutoffs_by_level if terms.labels.levels else certified_cutoffs
    cutoffs, certificate = certified(
        cases, terms, grounds, aware=group_aware, exact=exact, seed=whole_seed(rng)
    )
    name = frame.columns[0]
    return CutoffRule(
        source=as_label(name) if isinstance(name, str) else None,
        groups=terms.groups.axis,
        positions=terms.groups.positions,
        values=sign * cutoffs,
        group_aware=bool(group_aware),
        lower_is_better=bool(lower_is_better),
        payoffs=payoffs,
        selected=action,
        settings=settings_of(terms, positive, selected, cut_at=plain_cuts(cut_at)),
        certificate=certificate,
    )


def read_utility_function(
    utility: Any, data: pd.DataFrame | None, y_true: Any, missing_outcomes: Any
) -> tuple[UtilityFunction, tuple[float, ...] | None]:
    """Return a utility function, and no edges if its outcome is a number and not a label."""
    if y_true is None or missing_outcomes:
        fault = "A utility function needs every outcome, as "
        raise InputError(fault, Argument("y_true"), ".", code="no_method")
    if is_named := data is not None and np.isscalar(y_true):
        assert data is not None
        check_columns([y_true], data.columns)
        y = data[y_true]
    else:
        y = as_frame("y_true", y_true).iloc[:, 0]
    rows = pd.DataFrame(index=range(len(y))) if data is None else data
    rows = rows.drop(columns=[y_true] if is_named else [])
    is_number = is_quantity(y) and y.nunique() > _MOST_LABELS
    values = (
        y.dropna().to_numpy() if is_number else as_values([*map(as_label, y.dropna().unique())])
    )
    return UtilityFunction.of(utility, rows, values), () if is_number else None


def _as_probabilities(score: FloatArray, lower_is_better: bool, terms: Terms) -> FloatArray | None:
    """Read scores from 0 to 1 as probabilities. Others say only who is first within a budget."""
    if score.min() >= 0 and score.max() <= 1:
        good = 1 - score if lower_is_better else score
        return np.column_stack([1 - good, good] if terms.labels.positive else [good, 1 - good])
    budget = any(isinstance(promise, Share) and promise.at_most < 1 for promise in terms.promises)
    if not budget and not terms.needs_outcomes:
        raise InputError(
            "Without outcomes, these scores do not say how many are worth selecting. Give ",
            Argument("y_true"),
            ", scores that are probabilities, or a budget, as by ",
            Argument("promises", "sf.Share(at_most=0.3)", "--max-share 0.3"),
            ".",
        )
    return None


def _unseen_rows(cases: Cases) -> Assumption:
    """Look for probabilities that fit two outcomes as only those of a model's own rows do."""
    known = cases.outcome >= 0
    claimed = claimed_probability(cases)
    if claimed is not None and cases.outcome.max() == 1:
        rows = claimed[known], cases.outcome[known].astype(float), cases.draws(known)[known]
        if matches_its_leaves(*rows):
            return seen_rows(LEAVES)
        if is_never_wrong(*rows):
            return seen_rows("it is wrong far less often than its own probabilities say")
    return Assumption("unseen_rows")


def _check_direction(cases: Cases, terms: Terms, lower_is_better: bool) -> None:
    if terms.labels.levels:  # It is enough to compare the best action with the worst.
        earned = earned_in(cases, terms)
        trend = smooth_amounts(cases, earned[:, -1] - earned[:, 0])
    else:
        trend = smooth_gains(cases, terms)
    if trend.rise < _PLAINLY_FALLS:
        # Good outcomes filled in for the refused turn the trend too, and reversing is no remedy.
        cases.assumptions.plus(filled_in(cases)).require()
        first = "Lower" if lower_is_better else "Higher"
        action = terms.labels.actions[terms.labels.selected or 0]
        raise InputError(
            f"{first} scores would get the decision {action!r}, but the outcomes show that it "
            f"suits them less. {'Leave out' if lower_is_better else 'Give'} ",
            Argument("lower_is_better", "{}=True"),
            ", or name the other outcome with ",
            Argument("positive"),
            ".",
        )
