"""What each action would have earned, on cases whose outcomes are recorded."""

import numpy as np
import pandas as pd

from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray
from subjfair.beliefs.regressions.outcomes import check_defined
from subjfair.beliefs.regressions.regression import Regression
from subjfair.rules.utility import Utility
from subjfair.tables.cases import Cases
from subjfair.tables.column import as_values


def with_sides(cases: Cases, regression: Regression | None, frame: pd.DataFrame | None) -> Cases:
    """Mark the censored outcomes, if a regression has any, among cases just read from a `frame`."""
    if regression is None or (column := regression.outcome.censored_by) is None:
        return cases
    if frame is None or column not in frame:
        raise InputError(
            f"The outcome may be censored, so the rows must be a frame with the column {column!r}."
        )
    kept = slice(None) if cases.rows.positions is None else cases.rows.positions
    sides = regression.outcome.sides(frame.iloc[kept])
    regression.outcome.check_bands(cases["y"], sides)
    return cases.assign(sides=sides)


def earned_by(
    cases: Cases, rows: pd.DataFrame, payoffs: Utility, regression: Regression | None = None
) -> FloatArray:
    """Return ``earned[row, action]``. A censored outcome earns what the model expects of it."""
    y = cases.get("y")
    if y is None:
        y = as_values(cases.labels("outcomes"))[cases.outcome]
    elif y.dtype.kind == "f" and payoffs.function and payoffs.function.takes_counts:
        y = y.astype(int) if (y % 1 == 0).all() else y
    if regression is None:
        return check_defined(payoffs.on(rows)(y, np.arange(len(y)))).T
    return regression.realised(payoffs.on(rows), rows, y, cases.get("sides")).T
