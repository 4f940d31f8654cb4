"""Rules that a belief proposes and real cases check, so that a wrong belief costs only utility."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from subjfair.base.errors import Argument, InputError
from subjfair.base.types import FloatArray
from subjfair.beliefs.belief import Belief
from subjfair.beliefs.regressions.belief import RegressionBelief
from subjfair.measures.tables import normalised
from subjfair.measures.thresholds import mixed_policy
from subjfair.rules.certificate import Certificate
from subjfair.rules.certified.cutoffs.choosing import certified_cutoffs, require_two_actions
from subjfair.rules.certified.held_out import CheckingCases, HeldOutCases, leave_one_out
from subjfair.rules.certified.lottery import FoldedCases, Lottery
from subjfair.rules.certified.scored import ScoredCases, blank_rows
from subjfair.rules.certified.terms import Terms
from subjfair.rules.kinds.base import DecisionRule
from subjfair.rules.kinds.cutoff import CutoffRule, ModelScore, averaged_cutoffs
from subjfair.rules.kinds.explaining import score_weights
from subjfair.rules.kinds.mixture import MixtureRule
from subjfair.rules.kinds.models import Estimates
from subjfair.rules.kinds.regression_scores import RegressionScores
from subjfair.rules.kinds.table import Rule
from subjfair.rules.utility import Utility
from subjfair.tables.assumptions import Assumptions
from subjfair.tables.axis import Axis
from subjfair.tables.luck import key_from


@dataclass(frozen=True, eq=False)
class Proposal:
    """The terms on which a belief's scores are to be made into a rule."""

    payoffs: Utility
    groups: Axis
    reads_group: bool
    terms: Terms
    monotone: bool
    randomized: bool
    exact: bool | None
    settings: Mapping[str, Any]
    rng: np.random.Generator

    def from_regression(self, belief: RegressionBelief, held_out: HeldOutCases) -> DecisionRule:
        """Return a rule for any rows, checked on `held_out` cases or else by leave-one-out."""
        positions, aware, final = self.terms.grouping.positions, belief.reads_group, None
        scores = RegressionScores.of(belief, positions, guesses=not self.monotone)
        if held_out.rows is None:
            cases, estimates = leave_one_out(belief, scores, held_out.assume, self.rng)
            (final,) = scores.estimates(cases.x, None)
        else:
            cases = held_out.read(belief, self.rng)
            (estimates,) = scores.estimates(cases.x, None)
        cases = cases._replace(caveats=belief.caveats)
        if self.randomized:
            parts, constant, rising, certificate = self._lottery(cases, estimates, aware, final)
            scores = scores._replace(n_folds=int(cases.fold.max()) + 1)
            # A seed alone could be guessed, and with it each person's draw.
            secret = key_from(self.rng.bytes(32) + estimates.chances.tobytes())
            told = secret, "certified", self.settings
            return MixtureRule(scores, self.payoffs, parts, constant, *told, certificate, rising)
        cutoffs, certificate = self._cutoffs(cases, estimates, aware, final)
        rule = ModelScore(scores, self._weights), belief.space.groups, positions, cutoffs, aware
        selected = require_two_actions(self.terms)
        return CutoffRule(*rule, False, self.payoffs, selected, self.settings, certificate)

    def from_table(self, belief: Belief, held_out: HeldOutCases) -> Rule:
        """Return a table over the belief's cells, checked on `held_out` cases."""
        space, cases = belief.space, held_out.read(belief, self.rng)
        mean = self.terms.grouping.merge(belief.mean_joint())
        # The fallback, and any cell that the belief rules out, is scored like everyone together.
        joint = normalised(
            np.pad(mean, [(0, 1), (0, 0), (0, 0)]) + 1e-12 * mean.sum(0), axis=(1, 2)
        )
        shares = np.ones((1, len(joint))) if self.monotone else joint.sum(axis=1).T
        cells, at = Estimates(joint.sum(axis=2).T, shares), space.cells.locate(cases.x)
        estimates = Estimates(cells.chances[:, at], cells.shares[:, at])
        if self.randomized:
            own = replace(self, monotone=self.monotone or belief.reads_group)
            parts, constant, rising, certificate = own._lottery(cases, estimates, False, None)
            folds = [cells.scores] * (cases.fold.max() + 1)
            policy = mixed_policy(parts, constant, folds, self.payoffs.values, rising)
        else:
            cutoffs, certificate = self._cutoffs(cases, estimates, False, None)
            chosen = self._weights @ cells.chances >= averaged_cutoffs(cutoffs, cells.shares)
            policy = np.eye(2)[(chosen == require_two_actions(self.terms)).astype(int)]
        table = policy[:-1], policy[-1], "certified", self.settings
        return Rule(space.cells, self.payoffs, *table, certificate=certificate)

    @property
    def _weights(self) -> FloatArray:
        require_two_actions(self.terms)
        return score_weights(np.asarray(self.terms.advantage))

    def _scored(self, cases: CheckingCases, score: FloatArray) -> ScoredCases:
        group = self.terms.grouping.positions[cases.group]
        return ScoredCases(score, group, cases.outcome, cases.weight, cases.people).simplified()

    def _assumptions(self, cases: CheckingCases, scored: ScoredCases) -> Assumptions:
        scored = scored._replace(blank=blank_rows(self.groups, cases.group))
        aware = self.reads_group
        signs = scored.blank_group_signs(self.terms, aware, scored_by_group=aware)
        return cases.assumptions.plus(signs)

    def _lottery(
        self, cases: CheckingCases, estimates: Estimates, aware: bool, final: Estimates | None
    ) -> Lottery:
        scored = self._scored(cases, estimates.chances[0])
        judged = scored if final is None else scored._replace(final_score=final.chances[0])
        grounds = judged.grounds(
            self.terms,
            "cross-fitting",
            self._assumptions(cases, judged),
            caveats=cases.caveats,
            notes=cases.notes,
        )
        seed = int(self.rng.integers(2**63))
        folded = FoldedCases(scored, cases.fold, estimates, aware, final)
        return folded.lottery(self.terms, self.monotone, grounds, seed)

    def _cutoffs(
        self, cases: CheckingCases, estimates: Estimates, aware: bool, final: Estimates | None
    ) -> tuple[FloatArray, Certificate]:
        scored = self._scored(cases, self._weights @ estimates.chances)
        averaged = len(estimates.shares) > 1 and not aware
        scored = scored._replace(shares=estimates.shares.T if averaged else None)
        if final:
            shares = final.shares.T if averaged else None
            scored = scored._replace(final_score=self._weights @ final.chances, final_shares=shares)
        if final and self.exact:
            raise InputError("The finite-sample theorem needs ", Argument("held_out"), ".")
        exact, seed = self.exact if final is None else False, int(self.rng.integers(2**32))
        return certified_cutoffs(
            scored,
            self.terms,
            aware,
            exact,
            seed,
            self._assumptions(cases, scored),
            caveats=cases.caveats,
            notes=cases.notes,
        )
