"""Writing the certificate of the rule that a search chose."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from subjfair.base.errors import warn
from subjfair.base.types import FloatArray
from subjfair.measures.choice import FEW_PEOPLE, variety
from subjfair.measures.intervals import SUMMARY, summarise
from subjfair.promises.posterior import Posterior
from subjfair.promises.promise import usual_gaps
from subjfair.rules.certificate import Certificate
from subjfair.rules.certified.search import Search

# A rule is also nearly constant if it keeps this little of the unconstrained rule's variety.
_SMALL_PART = 0.1


def issue(
    search: Search, policy: FloatArray, basis: str, cases: FloatArray, caveats: Iterable[str]
) -> Certificate:
    """Certify a policy on ``cases[outcome, group]``, and warn if it is nearly constant."""
    terms, free = search.terms, search.family.unconstrained.policy
    promise, rows = terms.promise, {}
    for gap in dict.fromkeys([*usual_gaps(terms.labels, promise.at_most, "decision"), promise]):
        bound, posterior = search.strictest(policy, gap)
        gaps, weights = posterior.gaps(gap), posterior.weights
        within = min(weights[gaps <= promise.at_most + 1e-9].sum(), 1.0)
        rows[gap.name] = [*summarise(gaps, weights, terms.credibility), bound, within]
    table = pd.DataFrame.from_dict(rows, "index", columns=[*SUMMARY, "bound", "probability"])

    shares = search.family.population.sum(axis=(1, 2)) / search.family.population.sum()
    faint = variety(policy.T, shares) <= max(FEW_PEOPLE, _SMALL_PART * variety(free.T, shares))
    condition, group = _least_known(search.unconstrained[1])
    given = terms.conditions[condition]
    certificate = Certificate(
        criterion=promise.criterion,
        tolerance=promise.at_most,
        credibility=terms.credibility,
        gaps=table.rename_axis("criterion"),
        utility=search.value(policy),
        unconstrained_utility=search.value(free),
        constant_utility=search.floor,
        constrained=not np.array_equal(policy, free),
        near_constant=bool(faint or (policy @ shares).max() >= 1 - FEW_PEOPLE),
        limiting_group=terms.grouping.compared[group],
        limiting_outcome=terms.labels.outcomes[given.argmax()] if given.sum() == 1 else None,
        limiting_cases=float(terms.by_condition(cases)[condition, group]),
        groups=tuple(terms.grouping.compared),
        pooled=terms.grouping.pooled,
        left_out=terms.grouping.left_out,
        basis=basis,
        caveats=tuple(dict.fromkeys(caveats)),
    )
    if certificate.near_constant:
        warn(certificate.why_constant())
    return certificate


def _least_known(posterior: Posterior) -> tuple[int, int]:
    """Return the condition and group of the least certain rate, or if all are sure the oddest."""
    rates = np.nan_to_num(posterior.rates)
    mean = rates @ posterior.weights
    sd = np.sqrt((rates - mean[..., None]) ** 2 @ posterior.weights)
    oddness = np.abs(mean - np.median(mean, axis=-1, keepdims=True))
    condition, _, group = np.unravel_index((sd + 1e-6 * oddness).argmax(), sd.shape)
    return int(condition), int(group)
