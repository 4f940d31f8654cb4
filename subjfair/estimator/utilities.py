"""A classifier's utility, read against its classes and the columns of X."""

from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.checks import listing, refusal
from subjfair.base.errors import Argument, InputError
from subjfair.estimator.inputs import Inputs
from subjfair.rules.utility import Utility
from subjfair.rules.utility_function import UtilityFunction
from subjfair.tables.cases import Cases
from subjfair.tables.column import as_values, factorize


def read_table(utility: Any, cases: Cases, *, ordered: bool) -> Utility:
    """Read a table. Actions that name the classes are sorted, unless they are to be `ordered`."""
    outcomes = cases.coded["outcomes"].axis
    payoffs = Utility.of(utility, outcomes, outcomes.labels)
    if not payoffs.predicts:
        return payoffs
    if not ordered or len(outcomes) == 2:
        return payoffs.for_actions(outcomes)
    if not hasattr(utility, "columns") and any(isinstance(each, str) for each in outcomes.labels):
        raise InputError(
            f"Cut-offs and monotone rules need two actions, or else actions in order, and nothing "
            f"says the order of {listing(outcomes.labels)}. Give ",
            Argument("utility"),
            " as a frame whose columns run from the least favourable to the most.",
        )
    return payoffs


def read_function(code: Any, inputs: Inputs, cases: Cases, *, aware: bool) -> Utility:
    """Read a function of the class and the row. Only an `aware` rule's may read the group."""
    if cases.get("stakes") is not None:
        raise refusal("stakes", "is for a table. A utility function can read that column itself.")
    if (cases.outcome < 0).any():
        fault = "A utility function needs every outcome. Give a table, and any "
        raise InputError(fault, Argument("stakes"), ".", code="no_method")
    outcomes = cases.coded["outcomes"].axis
    rows = inputs.rows(cases["features"])
    function = UtilityFunction.of(code, rows, as_values(outcomes.labels))
    if "groups" in cases.coded and not aware:
        for name in function.columns:
            if _is_the_group(rows[name], cases):
                raise InputError(
                    f"The utility reads {name!r}, which is the group, so decisions would too. "
                    "If they may, give ",
                    Argument("group_aware", "{}=True"),
                    ".",
                )
    return Utility.of_function(function, outcomes)


def _is_the_group(column: pd.Series, cases: Cases) -> bool:
    """Whether a column is a sensitive feature: by its name, or by parting the rows alike."""
    groups = cases.groups.axis
    if groups.is_named and column.name in groups.names:
        return True
    own = pd.factorize(factorize(column)[0])[0]  # numbered in order of appearance
    traits = [cases.group, *groups.codes[cases.group].T]
    return any(own.any() and np.array_equal(own, pd.factorize(each)[0]) for each in traits)
