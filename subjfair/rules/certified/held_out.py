"""Cases that check what a belief proposes: held out from its fit, or left out one at a time."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subjfair.base.checks import check_columns, listing, refusal
from subjfair.base.errors import Argument, InputError, warn
from subjfair.base.types import FloatArray, IntArray
from subjfair.base.wording import counted
from subjfair.beliefs.belief import Belief
from subjfair.beliefs.regressions.belief import RegressionBelief
from subjfair.measures.tables import is_whole
from subjfair.rules.certified.families.counted import deal
from subjfair.rules.certified.families.soft import N_FOLDS
from subjfair.rules.kinds.models import Estimates
from subjfair.rules.kinds.regression_scores import RegressionScores
from subjfair.tables.axis import Axis
from subjfair.tables.cases import read_cases
from subjfair.tables.column import positions_in
from subjfair.tables.rows import as_frame

_UNSEEN = "The held-out cases played no part in fitting the model, or in choosing it."
_LEFT_OUT = (
    "Each case was scored as if it had been left out of the fit, by importance sampling. So the "
    "draws must be the model's posterior, and its prior and form not chosen on these cases."
)


class CheckingCases(NamedTuple):
    """Rows of cases, each with its features, its positions in the belief, its weight and fold."""

    x: pd.DataFrame
    outcome: IntArray
    group: IntArray
    weight: FloatArray
    fold: IntArray
    caveats: tuple[str, ...]
    notes: tuple[str, ...]


def read_held_out(belief: Belief, held_out: Any, rng: np.random.Generator) -> CheckingCases:
    """Read a frame with the belief's columns, or features, outcomes and groups in a tuple."""
    space = belief.space
    if isinstance(held_out, tuple) and len(held_out) == 3:
        cases = read_cases(dict(zip("xyz", held_out, strict=True)), amounts=True)
    elif all(axis.is_named for axis in space.axes):
        given = {name: axis.names for name, axis in zip("xyz", space.axes, strict=True)}
        frame = as_frame("held_out", held_out)
        check_columns([name for names in given.values() for name in names], frame.columns)
        cases = read_cases(given, data=frame, amounts=True)
    else:
        raise refusal(
            "held_out", "must be a tuple (x, y, z), since the belief has unnamed columns."
        )
    x, weight = cases.rows.frames["x"], cases.rows.weights
    outcome, group = (
        _positions(own, cases.coded[role].axis, role)[cases.coded[role].entries]
        for own, role in ((space.outcomes, "outcomes"), (space.groups, "groups"))
    )
    if belief.reads_group:
        features = space.cells.select(x).set_axis(space.cells.names, axis="columns")
        if (space.groups.find(features) != group).any():
            raise refusal("held_out", "has groups that differ from those among its features.")
    _refuse_fitted_cases(belief, x, outcome, group)
    fold = np.unique(rng.permutation(len(x)) % N_FOLDS, return_inverse=True)[1]
    if fold.max() < N_FOLDS - 1:
        raise refusal("held_out", f"needs {N_FOLDS} cases or more, not {len(x)}.")
    return CheckingCases(x, outcome, group, weight, fold, cases.caveats, (_UNSEEN,))


def leave_one_out(
    belief: RegressionBelief, scores: RegressionScores, rng: np.random.Generator
) -> tuple[CheckingCases, Estimates]:
    """Return the belief's own cases, and what it would say of each had it not seen that one."""
    advice = " Give cases that it never saw as ", Argument("held_out"), "."
    if belief.diagnostics is None:
        raise InputError(
            "Nothing shows that a function's draws were fitted to these cases.", *advice
        )
    if problems := belief.diagnostics.problems:
        raise InputError(f"Leave-one-out needs a sound fit. {' '.join(problems)}", *advice)
    if not is_whole(belief.observed.table):
        raise InputError("Leave-one-out needs the weights to count whole people.", *advice)
    dealt = deal(belief.observed.table, rng)
    fold, cell, outcome, group = at = np.nonzero(dealt)
    chances, unreliable = belief.left_out(cell, outcome, group, dealt[at])
    x, notes = belief.rows.iloc[cell].reset_index(drop=True), [_LEFT_OUT]
    if unreliable:
        notes.append(f"That is rough for {counted(unreliable)}, under 1% of any group.")
    guessed = scores.group_model is not None
    given = (
        belief.group_posterior.left_out(cell, outcome, group)
        if guessed
        else scores.given_outcome(x)
    )
    for caveat in belief.observed.caveats:
        warn(caveat)
    fold = np.unique(fold, return_inverse=True)[1]
    cases = CheckingCases(x, outcome, group, dealt[at], fold, belief.observed.caveats, tuple(notes))
    return cases, scores.combined(chances, given)


def _positions(own: Axis, given: Axis, role: str) -> IntArray:
    if ((at := positions_in(own.labels, given.labels)) < 0).any():
        new = listing(label for label, i in zip(given.labels, at, strict=True) if i < 0)
        raise refusal("held_out", f"has {role} that the belief lacks: {new}.")
    return at


def _refuse_fitted_cases(
    belief: Belief, x: pd.DataFrame, outcome: IntArray, group: IntArray
) -> None:
    """Refuse cases that are too like the fitted ones to be others.

    By Good and Turing, new cases are unlike any fitted one about as often as those are unique.
    """
    if not (fitted := belief.observed.table).any():
        return
    cell = belief.space.cells.find(x)
    seen = (cell >= 0) & (fitted[cell, outcome, group] > 0)
    table = np.zeros(fitted.shape)
    np.add.at(table, (cell[seen], outcome[seen], group[seen]), 1)
    n = fitted.sum()
    unique, twice = (fitted == 1).sum() / n, 2 * (fitted == 2).sum() / n
    error = np.sqrt((unique * (1 - unique) + twice + 2 / n) * (1 / n + 1 / len(x)))
    if (table == fitted).all() or 1 - seen.mean() < unique - 5 * error:
        raise refusal(
            "held_out",
            "holds cases that the belief was fitted to, so they cannot check it. Give only others.",
        )
