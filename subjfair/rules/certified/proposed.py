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
from subjfair.rules.certified.grounds import Grounds, grounds_of
from subjfair.rules.certified.held_out import UNSEEN, HeldOut, leave_one_out
from subjfair.rules.certified.lottery import Lottery, certified_lottery
from subjfair.rules.certified.terms import Terms
from subjfair.rules.kinds.base import DecisionRule
from subjfair.rules.kinds.cutoff import CutoffRule, WeightedScore, averaged_cutoffs
from subjfair.rules.kinds.explaining import score_weights
from subjfair.rules.kinds.mixture import MixtureRule
from subjfair.rules.kinds.models import Estimates
from subjfair.rules.kinds.regression_scores import RegressionScores
from subjfair.rules.kinds.table import Rule
from subjfair.rules.utility import Utility
from subjfair.tables.cases import Cases
from subjfair.tables.uniforms import key_from


@dataclass(frozen=True, eq=False)
class Proposal:
    """The terms on which a belief's scores are to be made into a rule."""

    payoffs: Utility
    reads_group: bool
    terms: Terms
    monotone: bool
    randomized: bool
    exact: bool | None
    settings: Mapping[str, Any]
    rng: np.random.Generator

    def from_regression(self, belief: RegressionBelief, held_out: HeldOut) -> DecisionRule:
        """Return a rule for any rows, checked on `held_out` cases or else by leave-one-out."""
        aware = belief.reads_group
        positions = self.terms.groups.positions
        scores = RegressionScores.of(belief, positions, guesses=not self.monotone)
        final = None
        if held_out.rows is None:
            cases, estimates, notes = leave_one_out(belief, scores, held_out.assume, self.rng)
            (final,) = scores.estimates(cases["features"], None)
        else:
            cases = held_out.read(belief, self.rng)
            (estimates,) = scores.estimates(cases["features"], None)
            notes = [UNSEEN]
        cases = cases.grouped(self.terms.groups).simplified()
        said = {"caveats": belief.caveats, "notes": notes}

        if self.randomized:
            lottery = self._lottery(cases, estimates, aware=aware, final=final, **said)
            return MixtureRule(
                models=scores._replace(n_folds=int(cases["fold"].max()) + 1),
                payoffs=self.payoffs,
                parts=lottery.parts,
                constant=lottery.constant,
                # A seed alone could be guessed, and with it each person's draw.
                seed=key_from(self.rng.bytes(32) + estimates.probabilities.tobytes()),
                method="certified",
                settings=self.settings,
                certificate=lottery.certificate,
                rising=lottery.rising,
            )
        cutoffs, certificate = self._cutoffs(cases, estimates, aware=aware, final=final, **said)
        return CutoffRule(
            source=WeightedScore(scores, self._weights),
            groups=belief.space.groups,
            positions=positions,
            values=cutoffs,
            group_aware=aware,
            lower_is_better=False,
            payoffs=self.payoffs,
            selected=require_two_actions(self.terms),
            settings=self.settings,
            certificate=certificate,
        )

    def from_table(self, belief: Belief, held_out: HeldOut) -> Rule:
        """Return a table over the belief's cells, checked on `held_out` cases."""
        space = belief.space
        cases = held_out.read(belief, self.rng).grouped(self.terms.groups).simplified()
        mean = self.terms.groups.merge(belief.mean_joint())
        # The fallback, and any cell that the belief rules out, is scored like everyone together.
        padded = np.pad(mean, [(0, 1), (0, 0), (0, 0)]) + 1e-12 * mean.sum(axis=0)
        joint = normalised(padded, axis=(1, 2))
        shares = np.ones((1, len(joint))) if self.monotone else joint.sum(axis=1).T
        cells = Estimates(joint.sum(axis=2).T, shares)
        cell = space.cells.locate(cases["features"])
        estimates = Estimates(cells.probabilities[:, cell], cells.shares[:, cell])

        if self.randomized:
            own = replace(self, monotone=self.monotone or belief.reads_group)
            parts, constant, rising, certificate = own._lottery(cases, estimates, notes=[UNSEEN])
            folds = [cells.scores] * (cases["fold"].max() + 1)
            policy = mixed_policy(parts, constant, folds, self.payoffs.values, rising)
        else:
            cutoffs, certificate = self._cutoffs(cases, estimates, notes=[UNSEEN])
            chosen = self._weights @ cells.probabilities >= averaged_cutoffs(cutoffs, cells.shares)
            policy = np.eye(2)[(chosen == require_two_actions(self.terms)).astype(int)]
        table = policy[:-1], policy[-1], "certified", self.settings
        return Rule(space.cells, self.payoffs, *table, certificate=certificate)

    @property
    def _weights(self) -> FloatArray:
        require_two_actions(self.terms)
        return score_weights(np.asarray(self.terms.advantage))

    def _grounds(self, cases: Cases, basis: str, said: Mapping[str, Any]) -> Grounds:
        reads = self.reads_group
        return grounds_of(cases, self.terms, basis, aware=reads, scored_by_group=reads, **said)

    def _lottery(
        self,
        cases: Cases,
        estimates: Estimates,
        *,
        aware: bool = False,
        final: Estimates | None = None,
        **said: Any,
    ) -> Lottery:
        final_score = None if final is None else final.probabilities[0]
        cases = cases.assign(score=estimates.probabilities[0], final_score=final_score)
        return certified_lottery(
            cases,
            self.terms,
            self._grounds(cases, "cross-fitting", said),
            estimates,
            aware=aware,
            monotone=self.monotone,
            seed=int(self.rng.integers(2**63)),
            final=final,
        )

    def _cutoffs(
        self,
        cases: Cases,
        estimates: Estimates,
        *,
        aware: bool = False,
        final: Estimates | None = None,
        **said: Any,
    ) -> tuple[FloatArray, Certificate]:
        averaged = len(estimates.shares) > 1 and not aware
        cases = cases.assign(
            score=self._weights @ estimates.probabilities,
            shares=estimates.shares.T if averaged else None,
        )
        if final and self.exact:
            raise InputError("The finite-sample theorem needs ", Argument("held_out"), ".")
        if final:
            cases = cases.assign(
                final_score=self._weights @ final.probabilities,
                final_shares=final.shares.T if averaged else None,
            )
        return certified_cutoffs(
            cases,
            self.terms,
            self._grounds(cases, "posterior", said),
            aware=aware,
            exact=False if final else self.exact,
            seed=int(self.rng.integers(2**32)),
        )
