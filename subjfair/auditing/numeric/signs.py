"""Signs against an assumption that scores and amounts show alike."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from subjfair.base.errors import Argument
from subjfair.base.types import BoolArray, FloatArray
from subjfair.base.wording import share
from subjfair.evidence.signs.counts import Split, unknown_are_unusual
from subjfair.measures.sorted_sample import SortedSample
from subjfair.tables.assumptions import Assumption, Assumptions, allowed_for, refuted
from subjfair.tables.cases import Cases
from subjfair.tables.groups import Groups

#: The quantiles at which two sets of people are told apart.
PROBED = np.array([0.005, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98, 0.995])
_UNKNOWN_GROUPS = "groups_missing_at_random"


def unknown_group_signs(
    cases: Cases, rates: Iterable[Split], effects: FloatArray
) -> list[Assumption]:
    """Look for people of unknown group whose `rates`, by group, are no mix of the known ones."""
    groups = cases.groups
    unknown = groups.is_unknown
    if not unknown.any():
        return []
    is_unusual = partial(
        unknown_are_unusual, design_effect=effects, n_compared=groups.n_compared, unknown=unknown
    )
    if not any(map(is_unusual, rates)):
        return [Assumption(_UNKNOWN_GROUPS)]
    size = share(groups.unknown / groups.sizes.sum())
    sign = f"The group is unknown for {size} of the cases, who fare unlike any mix of the groups."
    return [widened_for(_UNKNOWN_GROUPS, sign, "Find their groups", cases)]


def widened_for(code: str, sign: str, remedy: str, cases: Cases) -> Assumption:
    """Return an assumption about unplaced cases that the bounds do without, unless overruled."""
    if code in cases.assumptions.overruled:
        return refuted(code, sign)
    option = Argument("assume", f"{{}}=[{code!r}]", f"{{}} {code}")
    widened = "The bounds are widened to hold wherever they belong."
    return allowed_for(
        code, f"{sign} {widened}", f"{remedy}, or if that is innocent give ", option, "."
    )


def is_allowed_for(code: str, assumptions: Assumptions) -> bool:
    """Whether the bounds must hold without an assumption."""
    return any(each.code == code and each.status == "allowed for" for each in assumptions)


def unplaced_groups(groups: Groups, assumptions: Assumptions) -> BoolArray:
    """Mark the unknown groups, if the bounds must hold wherever their cases belong."""
    return groups.is_unknown & is_allowed_for(_UNKNOWN_GROUPS, assumptions)


def at_or_above(samples: Sequence[SortedSample], points: FloatArray) -> Split:
    """Return the weight that reaches each point and the rest, as ``[1, point, sample]``."""
    under = np.transpose([each.below(points) for each in samples])[None]
    sizes = np.array([each.n for each in samples])
    return Split(sizes - under, under)
