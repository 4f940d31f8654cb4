"""The result of an audit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from subjfair.auditing.groups.caveats import find_caveats
from subjfair.auditing.groups.counts import Tally
from subjfair.auditing.groups.estimates import (
    count_metrics,
    pooled_draws,
    rates_table,
    sample_pooled_rates,
    selection_table,
)
from subjfair.auditing.groups.sentences import AuditTables, describe_audit
from subjfair.auditing.groups.verdicts import gap_tables
from subjfair.auditing.listing import Choice
from subjfair.base.checks import listing
from subjfair.base.errors import InputError
from subjfair.base.types import Label
from subjfair.mcmc.diagnostics import diagnose
from subjfair.promises.promise import Promise, Ratio, usual_gaps


@dataclass(frozen=True, eq=False, repr=False)
class Audit(AuditTables):
    """What `audit` found. A rate or gap with no data behind it is NaN.

    Attributes
    ----------
    by_group : DataFrame
        Index (group, metric); columns n, observed, mean, lower and upper. `n` counts the cases
        behind the rate, and the interval is equal-tailed.
    gaps : DataFrame
        Index criterion; columns observed, mean, lower, upper and verdict. Each of the two bounds
        holds with the audit's credibility. The row ``impact_ratio`` is the lowest selection rate
        over the highest, and "exceeds" there means that it is surely under four fifths.
    reasons : DataFrame
        Index criterion; columns metric, group, higher_group and more_rows. For "exceeds", the
        rate and the pair that show it best. For "undecided", the least well known rate and its
        group, and roughly how many more rows, from the smallest groups, would settle it: NaN if
        there are no cases to go by, infinite if the gap seems to lie on the limit.
    selection : DataFrame or None
        The table of a hiring audit, if one decision selects. Index group; columns n, selected,
        selection_rate, impact_ratio and below_four_fifths, all as observed.
    caveats : tuple of str
        What the rows show that puts the verdicts in doubt. The headline ends with them.
    promises : list
        What was judged, in the order of `gaps`.
    diagnostics : Diagnostics or None
        The checks on a pooled audit's MCMC fit.
    tolerance, credibility : float
        As given.
    seed : int
        The `rng` that repeats this audit.
    """

    @cached_property
    def by_column(self) -> dict[Label, "Audit"]:
        """An unpooled audit by each sensitive column alone, of those with two or more values."""
        tallies = {name: self.tally.along(i) for i, name in enumerate(self.tally.groups.names)}
        chosen = self.promises if self.chosen else None
        return {
            name: audit_counts(tally, chosen, self.tolerance, self.credibility, self.seed)
            for name, tally in tallies.items()
            if len(tally.known) >= 2
        }

    @property
    def columns_alone(self) -> dict[Label, "Audit"]:
        """`by_column`, if several were crossed."""
        return self.by_column if len(self.tally.groups.columns) > 1 else {}

    def describe(self) -> str:
        """Give the verdicts, and what an undecided one is waiting for."""
        return describe_audit(self)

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
        metrics = count_metrics(self.tally, self.promises, self.tally.draws)
        hits, misses = np.stack([*metrics.values()], axis=1)
        draws = np.random.default_rng(self.seed).beta(hits + 1, misses + 1, (4, 500, *hits.shape))
        return container(
            {"posterior": {"rate": draws}},
            coords={"metric": list(metrics), "group": self.tally.names},
            dims={"rate": ["metric", "group"]},
        )


def audit_counts(
    tally: Tally,
    chosen: Sequence[Promise] | None,
    tolerance: float,
    credibility: float,
    seed: int,
    *,
    pooling: bool = False,
) -> Audit:
    """Estimate the rates, and judge the `chosen` promises or else the usual ones."""
    if len(tally.known) < 2:
        raise InputError(
            f"An audit compares two or more groups, but there is only {listing(tally.names)}."
        )
    promises: list[Promise] = [*(chosen or usual_gaps(tally.labels, tolerance))]
    if not chosen and tally.labels.selected is not None:
        promises.insert(1, Ratio())
    chains = pooled = diagnostics = None
    if pooling:
        metrics = count_metrics(tally, promises, tally.draws)
        chains = sample_pooled_rates(tally, metrics, credibility, seed)
        pooled = pooled_draws(chains)
        by_metric = np.moveaxis(chains.posterior["rate"], 2, 0)
        quantities = dict(zip(chains.coords["metric"], by_metric, strict=True))
        diagnostics = diagnose(quantities, chains.divergences)
    gaps, reasons = gap_tables(tally, promises, credibility, seed, pooled)
    caveats = [caveat for caveat, _ in find_caveats(tally, promises, [*gaps["verdict"]])]
    return Audit(
        by_group=rates_table(tally, promises, credibility, pooled),
        gaps=gaps,
        reasons=reasons,
        selection=selection_table(tally),
        diagnostics=diagnostics,
        tolerance=tolerance,
        credibility=credibility,
        seed=seed,
        tally=tally,
        caveats=(*tally.caveats, *caveats),
        promises=promises,
        chosen=bool(chosen),
        mcmc=chains,
        columns={},
        groups=Choice().listing(tally.groups, tally.table.sum(axis=(0, 1))),
    )
