"""The result of an audit."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from subjfair.auditing.decisions.estimates import (
    count_metrics,
    rates_table,
    reference_table,
    selection_table,
)
from subjfair.auditing.decisions.findings import audit_findings
from subjfair.auditing.decisions.pooling import Pooled, sample_pooled_rates
from subjfair.auditing.decisions.strata import strata_caveats, strata_table
from subjfair.auditing.decisions.tables import AuditTables, Question
from subjfair.auditing.decisions.verdicts import gap_tables, sensitivity_table
from subjfair.base.errors import InputError
from subjfair.base.types import Label
from subjfair.evidence.evidence import Evidence
from subjfair.evidence.layers import Strata
from subjfair.evidence.outcomes import Extrapolated
from subjfair.evidence.signs.finding import find_assumptions
from subjfair.evidence.signs.strata import disagreement
from subjfair.evidence.tally import Tally
from subjfair.presenting.findings import Findings
from subjfair.promises.promise import Promise, Ratio, usual_gaps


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
        and base_rate. Other rates have names such as ``P(decision=2 | outcome=1)``.
    gaps : DataFrame
        Index criterion; columns observed, mean, lower, upper and verdict. Each of the two bounds
        holds with the audit's credibility. The row ``impact_ratio`` is the lowest selection rate
        over the highest, and "exceeds" there means that it is surely under four fifths.
    reasons : DataFrame
        Index criterion; columns metric, group, higher_group and more_rows. For "exceeds", the
        rate and the pair that are furthest apart or, if that could be chance, surest to be. For
        "undecided", the least well known rate and its group, and roughly how many more rows, from
        the smallest groups, would settle it: NaN if there are no cases to go by or an assumption
        is refuted, and infinite if the gap seems to lie on the limit. With missing outcomes or
        groups, it is how many of the incomplete rows to complete at random.
    against_reference : DataFrame
        Index (group, metric); columns ratio, ratio_lower, ratio_upper, and the same for
        difference. Each is the group's rate against that of `reference`, within any strata.
    by_stratum : DataFrame or None
        Index (stratum, group, metric); columns n, observed, weight, and the difference from the
        reference with its interval.
    sensitivity : DataFrame or None
        With extrapolated outcomes. Index (criterion, gamma); columns lower, upper and verdict. It
        includes the largest Γ at which each verdict holds.
    selection : DataFrame or None
        The table of a hiring audit, if one decision selects. Index group; columns n, selected,
        selection_rate, impact_ratio and below_four_fifths, all as observed.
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
        """An unpooled audit by each sensitive column alone, of those with two or more values."""
        tallies = {name: self.tally.along(i) for i, name in enumerate(self.groups.axis.names)}
        question = replace(self.question, pooling=False)
        return {
            name: audit_counts(tally, question)
            for name, tally in tallies.items()
            if tally.groups.n_compared >= 2
        }

    @cached_property
    def overall(self) -> "Audit":
        """The same audit without its strata."""
        stratified = isinstance(self.tally.layers, Strata)
        return audit_counts(self.tally.flattened(), self.question) if stratified else self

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

    def to_arviz(self) -> Any:
        """Return draws of ``rate[metric, group]`` in ArviZ's container.

        A pooled audit adds the ``spread`` of each set of effects, and the sampler's statistics.
        Without pooling, each rate is drawn by itself from its Beta posterior.
        """
        from subjfair.mcmc.containers import container

        if chains := self.mcmc:
            groups = {"posterior": chains.posterior, "sample_stats": chains.sample_stats}
            return container(groups, coords=chains.coords, dims=chains.dims)
        if self.tally.is_incomplete:
            raise InputError(
                "With missing outcomes or groups, a rate has a range and no one posterior to draw "
                "from. Its interval is in by_group."
            )
        metrics = count_metrics(self.tally, self.promises)
        hits, misses = np.stack([*metrics.values()], axis=1)
        draws = np.random.default_rng(self.seed).beta(hits + 1, misses + 1, (4, 500, *hits.shape))
        return container(
            {"posterior": {"rate": draws}},
            coords={"metric": list(metrics), "group": self.groups.names},
            dims={"rate": ["metric", "group"]},
        )


def audit_counts(tally: Tally, question: Question) -> Audit:
    """Estimate the rates, and judge the promises that were chosen or else the usual ones."""
    labels = tally.labels
    credibility = question.credibility
    promises: list[Promise] = [*(question.promises or usual_gaps(labels, question.tolerance))]
    if not question.promises and labels.selected is not None:
        promises.insert(1, Ratio())
    evidence = Evidence(tally, promises, credibility, question.seed, question.missing_outcomes)
    chains = pooled = None
    if question.pooling:
        chains = sample_pooled_rates(tally, promises, credibility, question.seed)
        evidence.complete = pooled = Pooled(evidence.complete, chains)

    judged = {promise: evidence.judged[promise] for promise in evidence.rates}
    assumptions = find_assumptions(evidence)
    if pooled:
        cleared = [promise for promise, each in judged.items() if each.verdict == "within"]
        assumptions = assumptions.plus(pooled.signs(cleared))
    gaps, reasons = gap_tables(evidence, assumptions)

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
        by_group=rates_table(evidence),
        gaps=gaps,
        reasons=reasons,
        selection=selection_table(tally),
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
        mcmc=chains,
    )
