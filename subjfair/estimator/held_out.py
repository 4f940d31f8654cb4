"""Scoring each row by models that never saw its person."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray, IntArray, Label
from subjfair.estimator.frozen import UNSEEN_ROWS, is_frozen
from subjfair.estimator.inputs import Inputs
from subjfair.estimator.leaks import outcome_among_features, seen_in_training
from subjfair.estimator.learners import Learners
from subjfair.estimator.models import FoldModels
from subjfair.estimator.scoring import Scorer
from subjfair.estimator.training import Training
from subjfair.rules.certified.scored import ScoredCases, split
from subjfair.rules.certified.terms import Terms
from subjfair.rules.kinds.models import Estimates
from subjfair.rules.utility import Utility
from subjfair.tables.assumptions import Assumption, Assumptions

_SET_ASIDE = 0.4


class HeldOut(NamedTuple):
    """Rows, each with its fold and with what that fold's models say of it."""

    models: FoldModels
    rows: Training
    fold: IntArray
    estimates: Estimates
    assumptions: Assumptions  # with any signs that the estimates show

    def cases(self, score: FloatArray) -> ScoredCases:
        """Return the rows with a score each."""
        _, outcome, group, weight, people, stakes, blank = self.rows
        chances = self.estimates.chances.T
        cases = ScoredCases(score, group, outcome, weight, people, stakes, chances, blank=blank)
        return cases.simplified()


@dataclass(frozen=True, eq=False)
class Fitting:
    """Everything that one call of `fit` has read."""

    learners: Learners
    inputs: Inputs
    rows: Training
    classes: Any
    payoffs: Utility
    terms: Terms
    aware: bool
    monotone: bool
    stakes: Label | None  # the column, if the rule reads it
    settings: Mapping[str, Any]
    assumptions: Assumptions
    rng: np.random.Generator

    @property
    def frozen(self) -> bool:
        """Whether the user's model, or a part of it, is not refitted."""
        return bool(self.learners.prefit) or is_frozen(self.learners.outcome)

    @property
    def frozen_whole(self) -> bool:
        """Whether no part of it is."""
        return bool(self.learners.prefit) or clone(self.learners.outcome) is self.learners.outcome

    @property
    def caveats(self) -> list[str]:
        """The conditions of the promise that no rows could prove."""
        return [UNSEEN_ROWS] if self.frozen else []

    def with_group_learner(self, learner: Any) -> "Fitting":
        """Return the same, with a learner of the groups."""
        return replace(self, learners=self.learners._replace(group=learner))

    def cross_fitted(self) -> HeldOut:
        """Fit models without each fold, and score that fold with them."""
        rows, fold = self.rows.dealt(self.rng)
        fold = np.unique(fold, return_inverse=True)[1]
        scorers, parts = [], []
        for held in range(fold.max() + 1):
            scorers.append(self._scorer(rows.take(np.flatnonzero(fold != held))))
            parts.append(self._estimates(scorers[-1], rows.take(np.flatnonzero(fold == held))))
        back = np.argsort(fold, kind="stable").argsort()
        chances, shares = (np.hstack(each)[:, back] for each in [*zip(*parts, strict=True)][:2])
        return self._held_out(scorers, rows, fold, Estimates(chances, shares))

    def fitted_once(self) -> HeldOut:
        """Fit one pair of models on rows that are then set aside, and score the others."""
        rows = aside = self.rows
        if not self.frozen_whole or self.learners.group is not None:
            weight = split(rows.weight, rows.people, _SET_ASIDE, self.rng, rows[1:4])
            if not weight.any() or (weight == rows.weight).all():
                raise InputError("There are too few rows to fit on some and check on the others.")
            aside, rows = rows.weighted(weight), rows.weighted(rows.weight - weight)
        scorer = self._scorer(aside)
        rows, fold = rows.dealt(self.rng)
        fold = np.unique(fold, return_inverse=True)[1]
        return self._held_out([scorer], rows, fold, self._estimates(scorer, rows))

    def _scorer(self, rows: Training) -> Scorer:
        group_model = self.learners.of_groups(rows, self.rng)
        outcome_model = self.learners.of_outcomes(rows, self.classes, self.rng)
        scorer = Scorer(outcome_model, group_model, self.classes, len(self.terms.grouping))
        return scorer.plain(self.inputs, rows.X, rows.weight)

    def _estimates(self, scorer: Scorer, rows: Training) -> Estimates:
        return scorer.estimates(rows.X, rows.group if self.aware else None)

    def _held_out(
        self, scorers: list[Scorer], rows: Training, fold: IntArray, estimates: Estimates
    ) -> HeldOut:
        assumptions = self.assumptions.plus(self._signs(rows, estimates))
        if self.stakes is None or rows.stakes is None:
            return HeldOut(FoldModels(self.inputs, scorers), rows, fold, estimates, assumptions)
        unit = float(rows.stakes.mean()) or 1.0
        models = FoldModels(self.inputs, scorers, self.stakes, unit)
        estimates = estimates._replace(stakes=rows.stakes / unit)
        return HeldOut(models, rows, fold, estimates, assumptions)

    def _signs(self, rows: Training, estimates: Estimates) -> Iterator[Assumption]:
        """Look for estimates that know the outcomes better than they will know new people's."""
        known = np.flatnonzero(rows.outcome >= 0)
        outcomes = np.unique(rows.outcome[known])
        if self.learners.prefit == "unseen":
            yield Assumption("unseen_rows", "overruled")
        elif self.frozen:
            yield Assumption("unseen_rows")
        if len(outcomes) < 2:
            return
        rows = rows.take(known)
        chances = estimates.chances[outcomes][:, known]
        yield from outcome_among_features(rows.X, rows.outcome, chances)
        vouched = self.learners.prefit == "unseen" or "unseen_rows" in self.assumptions.overruled
        if self.frozen and not vouched:
            yield from seen_in_training(rows.X, rows.outcome, rows.weight, chances, self.rng)
