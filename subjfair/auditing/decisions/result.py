"""The result of an audit."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from subjfair.auditing.decisions.draws import audit_container
from subjfair.auditing.decisions.estimates import (
    pooled_selection,
    ranged_metrics,
    rates_table,
    reference_table,
    selection_table,
)
from subjfair.auditing.decisions.findings import audit_findings
from subjfair.auditing.decisions.pooled import Pooled, sample_pooled_rates
from subjfair.auditing.decisions.strata import strata_caveats, strata_table
from subjfair.auditing.decisions.tables import AuditTables, Question
from subjfair.auditing.decisions.verdicts import gap_tables, sensitivity_table
from subjfair.base.types import Label
from subjfair.evidence.evidence import Evidence
from subjfair.evidence.layers import Strata
from subjfair.evidence.outcomes import Extrapolated
from subjfair.evidence.signs.finding import find_assumptions
from subjfair.evidence.signs.strata import disagreement
from subjfair.evidence.tally import Tally
from subjfair.presenting.findings import Findings
from subjfair.promises.promise import Parity, Promise, Ratio, usual_gaps
from subjfair.tables.scope import CROSSED


@dataclass(frozen=True, eq=False, repr=False)
class Audit(AuditTables):
    """What `audit` found. A rate or gap with no data behind it is NaN.

    Attributes
    ----------
    by_group : DataFrame
        Index (group, metric); columns n, observed, mean, lower and upper. `n` counts the cases
        behind the rate, without any survey weights, and the interval is equal-tailed. Where
        missing data leave a rate no estimate, it has only the interval. Where `positive` and
        `selected` are known, the metrics are selection_rate, true_positive_rate,
        false_positive_rate, false_negative_rate, positive_predictive_value, false_omission_rate
        and base_rate. Other rates have names such as ``P(decision=2 | outcome=1)``. Under a
        proxy's bracket, the columns weighted and regressed give each rate at its two ends.
    gaps : DataFrame
        Index criterion; columns observed, mean, lower, upper and verdict. Each of the two bounds
        holds with the audit's credibility. The row ``impact_ratio`` is the lowest selection rate
        over the highest, and "exceeds" there means that it is surely under four fifths. With
        pooling, `mean` is the model's, and so are three more columns that decide no verdict: the
        bounds model_lower and model_upper, and model_probability_past_limit. Under a proxy's
        bracket, the columns weighted and regressed give the figure at its two ends.
    reasons : DataFrame
        Index criterion; columns metric, group, higher_group and more_rows. For "exceeds", the
        rate and the pair that are furthest apart or, if that could be chance, surest to be. For
        "undecided", the least well known rate and its group, and roughly how many more rows, from
        the smallest groups, would settle it: NaN if there are no cases to go by or an assumption
        is refuted, and infinite if the gap seems to lie on the limit. With missing outcomes or
        groups, it is how many of the incomplete rows to complete at random.
    against_reference : DataFrame
        Index (group, metric); columns ratio, ratio_lower, ratio_upper, and the same for
        difference; p_value and shortfall. Each is the group's rate against that of `reference`,
        given any strata or controls. The shortfall is in people, and is negative for a group above
        the reference. With pooling the ratios and differences are those of the model.
    by_stratum : DataFrame or None
        Index (stratum, group, metric); columns n, observed, weight, and the difference from the
        reference with its interval.
    sensitivity : DataFrame or None
        With extrapolated outcomes. Index (criterion, gamma); columns lower, upper and verdict. It
        includes the largest Γ at which each verdict holds.
    selection : DataFrame or None
        The table of a hiring audit, if one decision selects. Index group; columns n, selected,
        selection_rate, impact_ratio and below_four_fifths, all as observed. With pooling the last
        three rest on the means of `by_group`, and the observed ones follow ``observed_``.
    assumptions : Assumptions
        What the verdicts rest on. One that rests on an assumption in its ``refuted`` is undecided.
    caveats : tuple of str
        What the rows show against those, with the remedies. The headline ends with them.
    promises : list
        What was judged, in the order of `gaps`.
    diagnostics : Diagnostics or None
        The checks on a pooled audit's MCMC fit.
    credibility : float
        As given.
    """

    @cached_property
    def by_column(self) -> dict[Label, "Audit"]:
        """The audit by each sensitive column alone, of those with two or more values.

        With pooling, the model is fitted again to each of several columns.
        """
        if len(self.groups.axis.columns) == 1:
            return {self.groups.axis.names[0]: self}
        # A reference that crosses the columns is a group of none of them.
        promises = self.question.promises and [
            promise.within(CROSSED) if isinstance(promise, Parity) else promise
            for promise in self.question.promises
        ]
        question = replace(self.question, promises=promises, scope=CROSSED)
        tallies = {name: self.tally.along(i) for i, name in enumerate(self.groups.axis.names)}
        return {
            name: audit_counts(tally, question)
            for name, tally in tallies.items()
            if tally.groups.n_compared >= 2
        }

    @cached_property
    def overall(self) -> "Audit":
        """The same audit without its strata or controls."""
        return audit_counts(self.tally.flattened(), self.question) if self.adjusted_for else self

    @property
    def columns_alone(self) -> dict[Label, "Audit"]:
        """`by_column`, if several were crossed."""
        return self.by_column if len(self.groups.axis.columns) > 1 else {}

    def findings(self, hide_under: int = 0) -> Findings:
        """Return the verdicts with their reasons, and then the rates."""
        return audit_findings(self, hide_under)

    def to_pandas(self) -> pd.DataFrame:
        """Return `gaps`."""
        return self.gaps.copy()

    def to_arviz(self, metric: str | None = None) -> Any:
        """Return draws of ``rate[metric, group]`` in ArviZ's container.

        Without pooling, each rate is drawn by itself from its Beta posterior. A pooled audit adds
        the ``intercept``, the ``spread`` of each set of effects, the sampler's statistics and, for
        a column such as race, ``race_effect`` and ``race_contrast`` in log odds.

        Parameters
        ----------
        metric : str, optional
            The only metric to keep, without that dimension, as ArviZ 0.23's ``summary`` needs. A
            pooled audit has the log likelihood of this metric's cases, or else of the first's.
        """
        return audit_container(self, metric)


def audit_counts(tally: Tally, question: Question) -> Audit:
    """Estimate the rates, and judge the promises that were chosen or else the usual ones."""
    credibility = question.credibility
    promises = [*(question.promises or _usual_promises(tally, question))]
    evidence = Evidence(
        tally,
        promises,
        credibility,
        question.seed,
        question.missing_outcomes,
        question.proxy_assumption,
    )
    chains = pooled = None
    if question.pooling:
        chains = sample_pooled_rates(tally, promises, question.pooling, credibility, question.seed)
        evidence.complete = pooled = Pooled(evidence.complete, chains)

    judged = {promise: evidence.judged[promise] for promise in evidence.rates}
    assumptions = find_assumptions(evidence)
    gaps, reasons = gap_tables(evidence, assumptions)
    by_group = rates_table(evidence)
    selection = selection_table(tally)
    if pooled:
        assumptions = assumptions.plus(pooled.signs(evidence))
        gaps = pooled.with_model(gaps)
        if selection is not None:
            selection = pooled_selection(selection, by_group, tally.groups.n_compared)

    caveats = assumptions.caveats
    by_stratum = sensitivity = None
    if isinstance(tally.layers, Strata):
        by_stratum = strata_table(tally, promises, credibility)
        caveats = (*strata_caveats(tally, promises, credibility), *caveats)
        if "strata_agree" not in assumptions.refuted:
            caveats += tuple(disagreement(tally, judged, credibility))
    if isinstance(question.missing_outcomes, Extrapolated):
        sensitivity = sensitivity_table(evidence, assumptions)
    return Audit(
        by_group=by_group,
        gaps=gaps,
        reasons=reasons,
        selection=selection,
        against_reference=reference_table(evidence),
        by_stratum=by_stratum,
        sensitivity=sensitivity,
        diagnostics=pooled.diagnostics if pooled else None,
        credibility=credibility,
        caveats=caveats,
        assumptions=assumptions,
        columns=tally.cases.columns,
        groups=tally.groups,
        question=question,
        tally=tally,
        promises=promises,
        ranged={p: kind.plan(evidence.rates[p]) for p, kind in evidence.incomplete.items()},
        ranged_metrics=ranged_metrics(evidence),
        bracketed=[*evidence.bracketed],
        mcmc=chains,
    )


def _usual_promises(tally: Tally, question: Question) -> list[Promise]:
    usual: list[Parity] = [*usual_gaps(tally.labels, question.tolerance)]
    if question.proxy_assumption == "bracket" and tally.cases.blank.all():
        usual = [promise for promise in usual if promise.compared.given == "any"]
    if tally.labels.selected is not None:
        usual.insert(1, Ratio())
    return [promise.within(question.scope) for promise in usual]
