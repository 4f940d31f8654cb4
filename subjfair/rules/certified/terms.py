"""The terms of a certificate: what is promised, to whom, and how surely."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from subjfair.base.checks import check_bound_credibility, check_choice, check_share
from subjfair.base.types import FloatArray, Label
from subjfair.promises.criteria import CERTIFIABLE
from subjfair.promises.grouping import Grouping, read_grouping
from subjfair.promises.labels import Labels
from subjfair.promises.promise import Gap
from subjfair.rules.utility import Utility


@dataclass(frozen=True, eq=False)
class Terms:
    """A promise between the groups of a `grouping`, and the utility to be earned within it."""

    promise: Gap
    credibility: float
    grouping: Grouping
    labels: Labels
    utility: FloatArray  # [outcome, action]

    @property
    def conditions(self) -> FloatArray:
        """The outcomes behind each compared rate, as ``conditions[condition, outcome]``."""
        return self.promise.rates(self.labels).conditions

    def by_condition(self, table: FloatArray) -> FloatArray:
        """Turn ``table[..., outcome, group]`` into ``table[..., condition, compared group]``."""
        return np.asarray(self.conditions @ table[..., : len(self.grouping.compared)])


def read_terms(
    payoffs: Utility,
    groups: list[Label],
    criterion: str,
    tolerance: float,
    credibility: float,
    positive: Any = None,
    pool: Any = None,
    leave_out: Any = None,
) -> Terms:
    """Check a user's arguments against the labels of their data."""
    gap = Gap(
        check_choice("criterion", criterion, CERTIFIABLE), check_share("tolerance", tolerance)
    )
    credibility, labels = check_bound_credibility(credibility), payoffs.labels(positive)
    gap.rates(labels)  # A missing label is asked for before any work is done.
    return Terms(gap, credibility, read_grouping(groups, pool, leave_out), labels, payoffs.values)
