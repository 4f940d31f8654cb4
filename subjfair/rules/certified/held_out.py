"""Cases that check what a belief proposes: held out from its fit, or left out one at a time."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subjfair.base.checks import check_columns, listing, refusal
from subjfair.base.errors import Argument, InputError
from subjfair.base.types import IntArray
from subjfair.base.wording import counted
from subjfair.beliefs.belief import Belief
from subjfair.beliefs.regressions.belief import RegressionBelief
from subjfair.evidence.signs.past_decisions import past_decision_signs
from subjfair.measures.tables import is_whole
from subjfair.rules.certified.folds import (
    N_FOLDS,
    into_folds,
    without_empty_folds,
)
from subjfair.rules.certified.scored import for_certifying
from subjfair.rules.evaluating.earning import earned_by, with_sides
from subjfair.rules.kinds.models import Estimates
from subjfair.rules.kinds.regression_scores import RegressionScores
from subjfair.rules.utility import Utility
from subjfair.tables.assumptions import Assumption, Assumptions, refuted
from subjfair.tables.axis import Axis
from subjfair.tables.cases import Cases
from subjfair.tables.column import positions_in
from subjfair.tables.counts import Counts
from subjfair.tables.overlap import fit_too_well, marks_of
from subjfair.tables.reading import given_among, read_cases
from subjfair.tables.rows import as_frame

GIVE_OTHERS = "give cases that it never saw as ", Argument("held_out"), "."
UNSEEN = "The held-out cases played no part in fitting the model, or in choosing it."
_LEFT_OUT = (
    "Each person was scored as if they had been left out of the fit, by importance sampling. So "
    "the draws must be the model's posterior, and its prior and form not chosen on these cases."
)


class HeldOut(NamedTuple):
    """A user's held-out cases, and what they said of those rows."""

    rows: Any
    design: Mapping[str, Any]  # any sample_weight, counts, clusters and strata
    assume: Any

    def read(self, belief: Belief, payoffs: Utility, rng: np.random.Generator) -> Cases:
        """Read a frame with the belief's columns, or features, outcomes and groups in a tuple.

        The cases come in folds, under the belief's labels and with the value "features". Under
        a utility function they have "earned" too.
        """
        space = belief.space
        given, frame = self._arguments(belief)
        design = self._design(belief.observed, frame)
        given |= given_among({"strata": design.pop("strata", None)})
        design |= {"assume": self.assume, "outcome_edges": payoffs.edges}
        cases = read_cases(given, data=frame, amounts=True, **design)
        x = cases.rows.frames["x"]
        outcome = _positions(space.outcomes, cases, "outcomes")
        group = _positions(space.groups, cases, "groups")
        if belief.reads_group:
            features = space.cells.select(x).set_axis(space.cells.names, axis="columns")
            if (space.groups.find(features) != group).any():
                raise refusal("held_out", "has groups that differ from those among its features.")
        signs = past_decision_signs(
            frame, given["y"] if payoffs.edges is None else None, design.get("counts")
        )
        signs.append(_unseen(belief, cases, frame, outcome, group))
        cases = cases.assuming(signs).assign(features=x)
        cases.assumptions.require()
        cases = cases.labelled("outcomes", space.outcomes, outcome)
        cases = cases.labelled("groups", space.groups, group)
        regression = belief.regression if isinstance(belief, RegressionBelief) else None
        cases = with_sides(cases, regression, frame)
        if payoffs.function:
            rows = space.cells.select(x).set_axis(space.cells.names, axis="columns")
            cases = cases.assign(earned=earned_by(cases, rows, payoffs, regression))
        cases = into_folds(for_certifying(cases), rng)
        if len(np.unique(cases["fold"])) < N_FOLDS:
            raise refusal("held_out", f"has too few people to fill {N_FOLDS} folds.")
        return cases

    def _arguments(self, belief: Belief) -> tuple[dict[str, Any], pd.DataFrame | None]:
        if isinstance(self.rows, tuple) and len(self.rows) == 3:
            return dict(zip("xyz", self.rows, strict=True)), None
        if not all(axis.is_named for axis in belief.space.axes):
            raise refusal(
                "held_out", "must be a tuple (x, y, z), since the belief has unnamed columns."
            )
        given = {name: axis.names for name, axis in zip("xyz", belief.space.axes, strict=True)}
        frame = as_frame("held_out", self.rows)
        check_columns([name for names in given.values() for name in names], frame.columns)
        return given, frame

    def _design(self, fitted: Counts, frame: pd.DataFrame | None) -> dict[str, Any]:
        """Add the columns that gave the fitted rows their weights, counts or clusters."""
        weighting = {"sample_weight", "counts"}
        design = dict(self.design)
        for name, columns in fitted.design.items():
            is_given = name in self.design or (name in weighting and weighting & self.design.keys())
            if not is_given and columns and frame is not None and set(columns) <= set(frame):
                design[name] = columns
        if "sample_weight" in fitted.design and not weighting & design.keys():
            raise InputError(
                "The belief was fitted with survey weights, so give the held-out cases' as ",
                Argument("sample_weight"),
                ". If they are a simple random sample, give each a weight of 1.",
            )
        return design


def fitted_assumptions(belief: Belief, assume: Any, on_cases: bool = True) -> Assumptions:
    """Return what a promise assumes that rests on the belief's fit, and perhaps on its cases."""
    cases = belief.observed
    found = [*cases.assumptions]
    if belief.failures:
        found.append(refuted("chains_converged", " ".join(belief.failures), "Or ", *GIVE_OTHERS))
    if on_cases and cases.sample is None and not is_whole(cases.table):
        sign = (
            "The belief's counts are not whole numbers, so they do not say how many were sampled."
        )
        found.append(refuted("independent_rows", sign, "Fit it to the rows, with their weights."))
    return Assumptions.given(assume).plus(found)


def leave_one_out(
    belief: RegressionBelief, scores: RegressionScores, assume: Any, rng: np.random.Generator
) -> tuple[Cases, Estimates, list[str]]:
    """Return the belief's own cases, what it would say of each had it not seen them, and notes."""
    if belief.diagnostics is None:
        raise InputError(
            "Nothing shows that a function's draws were fitted to these cases, so ", *GIVE_OTHERS
        )
    assumptions = fitted_assumptions(belief, assume)
    assumptions.require()
    sample = belief.observed.sample
    cases = belief.own_cases()
    cases = replace(cases, assumptions=assumptions)
    cases = without_empty_folds(into_folds(cases, rng))
    x = belief.rows.iloc[cases.entries("cells")].reset_index(drop=True)
    utility = scores.utility
    found, unreliable = belief.left_out(cases, utility.gains_on(belief.rows) if utility else None)
    probabilities, gains = np.split(found, [belief.space.shape[1]], axis=1)
    if utility and utility.function:
        cases = cases.assign(earned=earned_by(cases, x, utility, belief.regression))
    notes = [_LEFT_OUT]
    if unreliable:
        notes.append(f"That is rough for {counted(unreliable)}, under 1% of any group.")
    if scores.group_model is None:
        given = scores.given_outcome(x)
    else:
        effective = np.ones(len(x)) if sample is None else belief.observed.effective_weights
        given = belief.group_posterior.left_out(cases, effective)
    estimates = scores.combined(probabilities, gains.T if utility else None, given)
    return cases.relative().assign(features=x), estimates, notes


def _positions(own: Axis, cases: Cases, role: str) -> IntArray:
    given, entries = cases.coded[role]
    if ((at := positions_in(own.labels, given.labels)) < 0).any():
        new = listing(label for label, i in zip(given.labels, at, strict=True) if i < 0)
        raise refusal("held_out", f"has {role} that the belief lacks: {new}.")
    return np.asarray(at[entries])


def _unseen(
    belief: Belief, cases: Cases, frame: pd.DataFrame | None, outcome: IntArray, group: IntArray
) -> Assumption:
    """Look for the belief's own cases among the held-out ones."""
    cell = belief.space.cells.find(cases.rows.frames["x"])
    size = cases.weight
    if cases.cluster is not None:
        size = np.zeros(len(cell))
        size[np.unique(cases.cluster, return_index=True)[1]] = 1
    people = np.zeros(np.add(belief.space.shape, [1, 0, 0]))
    np.add.at(people, (cell, outcome, group), size)  # The last cell holds those that are new.
    if belief.observed.table.any():
        seen = belief.observed.shares_people_with(marks_of(cases.rows, frame), people)
    else:  # Draws from elsewhere give away their cases by lying too close to them.
        seen = fit_too_well(belief.mean_joint(), people[:-1])
    if not seen:
        return Assumption("unseen_rows")
    sign = "These are cases that the belief was fitted to, so they cannot check it."
    return refuted("unseen_rows", sign, "Give only other people as ", Argument("held_out"), ".")
