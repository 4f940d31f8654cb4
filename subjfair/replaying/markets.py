"""A table of past cases, as the market that a policy would have faced."""

from abc import ABC, abstractmethod
from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from subjfair.auditing.hindsight.audit import HindsightAudit, audit_hindsight
from subjfair.base.errors import InputError
from subjfair.base.types import BoolArray, FloatArray, IntArray
from subjfair.online.models.evidence import check_outcome
from subjfair.online.models.optimal import best_rule
from subjfair.online.policies.baselines import UnconstrainedLearner
from subjfair.online.policies.learner import Learner
from subjfair.online.policies.policy import Policy
from subjfair.online.regression.casebook import Applicants
from subjfair.online.regression.gaussian import weak_prior, with_intercept
from subjfair.online.regression.policy import RegressionRatchet
from subjfair.online.regression.proposal import reference_rule
from subjfair.online.regression.stakes import read_amounts, stakes_of, usual_break_even
from subjfair.online.regression.survey import Survey
from subjfair.tables.rows import aligned_frames


class Market(ABC):
    """The people in order, their outcomes, and the `uniforms` that says whose outcome is seen."""

    policy: Any
    contexts: list[Any]
    outcomes: IntArray
    uniforms: FloatArray

    def run(self, policy: Learner, delay: int) -> FloatArray:
        """Return a policy's decisions, when each outcome that it sees comes `delay` later."""
        values = np.empty(len(self.contexts))
        due = deque[tuple[int, int]]()
        for row in range(len(values)):
            decision = self._decide(policy, row)
            values[row] = decision.value
            if self.uniforms[row] < decision.value:
                due.append((decision.id, int(self.outcomes[row])))
            else:
                policy.skip(decision.id)
            if due and due[0][0] + delay <= decision.id:
                policy.observe(*due.popleft())
        return values

    def _decide(self, policy: Any, row: int) -> Any:
        return policy.decide(self.contexts[row])

    def seen(self, values: FloatArray) -> BoolArray:
        """Return whose outcomes these decisions reveal."""
        return self.uniforms < values

    @abstractmethod
    def profits(self, values: FloatArray) -> FloatArray:
        """Return what each decision earns."""

    @abstractmethod
    def reference(self) -> FloatArray:
        """Return the decisions of a fair lender who had seen the whole table."""

    @abstractmethod
    def unguarded(self) -> Learner:
        """Return a learner like the policy, which ignores precedent."""

    @abstractmethod
    def audit(self, values: FloatArray) -> HindsightAudit:
        """Judge decisions by the policy's promise."""


class FeatureMarket(Market):
    """People with features. An outcome is seen with the probability that was decided."""

    policy: RegressionRatchet

    def __init__(
        self,
        policy: RegressionRatchet,
        X: Any,
        y: Any,
        rng: np.random.Generator,
        *,
        gain: Any = None,
        loss: Any = None,
    ) -> None:
        self.policy = policy
        self.rows, self.outcomes, names = policy.features.read(X, y)
        policy.refuse_learned(self.rows)
        rows = self.rows.tolist()
        self.contexts = [dict(zip(names, row, strict=True)) for row in rows] if names else rows
        self.uniforms = rng.random(len(rows))
        amounts = read_amounts(X, gain=gain, loss=loss)
        self.stakes = stakes_of(amounts, policy.terms.gain, policy.terms.loss, len(rows))

    def _decide(self, policy: Any, row: int) -> Any:
        gain, loss = self.stakes[row]
        return policy.decide(self.contexts[row], gain=gain, loss=loss)

    def profits(self, values: FloatArray) -> FloatArray:
        """Return what each decision earns."""
        return values * np.where(self.outcomes, self.stakes[:, 0], -self.stakes[:, 1])

    def reference(self) -> FloatArray:
        """Return the policy's own rule, with no caution, on a fit to every row."""
        survey = Survey.of(self.rows)
        usual = usual_break_even(self.rows, self.stakes, survey)
        prior = weak_prior(survey, usual, 10)
        tame = ~survey.wild(self.rows).any(axis=1)
        belief = prior.given(with_intercept(self.rows[tame]), self.outcomes[tame].astype(float))
        return reference_rule(Applicants(self.rows, self.stakes, usual), belief, self.policy.terms)

    def unguarded(self) -> Learner:
        """Return the policy with no floor, and so with little caution."""
        return self.policy.restarted(guarded=False)

    def audit(self, values: FloatArray, **promise: float) -> HindsightAudit:
        """Judge decisions by the policy's promise, or by another `lipschitz` or `fade`."""
        own = {"lipschitz": self.policy.terms.lipschitz, "fade": self.policy.allowance.fade}
        given: dict[str, Any] = own | promise
        return audit_hindsight(self.rows, values, distance=self.policy.terms.metric, **given)


class ListedMarket(Market):
    """People in a problem's contexts. As the problem assumes, any decision above zero teaches."""

    policy: Policy

    def __init__(self, policy: Policy, X: Any, y: Any) -> None:
        self.policy = policy
        self._arrays = policy.problem.arrays
        model = self._arrays.model
        space = self._arrays.space
        if not all(np.allclose(model.everywhere(x), model.everywhere(1.0)) for x in (0.1, 0.5)):
            raise InputError(
                "In this problem an outcome depends on the size of the decision, so past outcomes "
                "do not say what would have happened. Use simulate."
            )
        rows, outcomes = aligned_frames({"X": X, "y": y}).values()
        if not len(rows) or outcomes.shape[1] != 1:
            raise InputError("y must be one column." if len(rows) else "There are no rows.")
        single = rows.shape[1] == 1
        self.contexts = [*(rows.iloc[:, 0] if single else rows.itertuples(index=False, name=None))]
        self._keys: NDArray[Any] = np.array([space.key(context) for context in self.contexts])
        self.outcomes = np.array([check_outcome(o, model.outcomes) for o in outcomes.iloc[:, 0]])
        self.uniforms = np.zeros(len(rows))

    def profits(self, values: FloatArray) -> FloatArray:
        """Return the problem's payoff for each decision."""
        model = self._arrays.model
        cases = zip(values, self._keys, self.outcomes, strict=True)
        return np.array([model.payoffs(float(x), model.contexts[c])[o] for x, c, o in cases], float)

    def reference(self) -> FloatArray:
        """Return the K-Lipschitz rule that earns most on the table."""
        model = self._arrays.model
        space = self._arrays.space
        counts = np.full((len(model.contexts), model.outcomes), 1e-12)
        np.add.at(counts, (self._keys, self.outcomes), 1)
        shares = counts / counts.sum(axis=1, keepdims=True)
        table = replace(
            model.under(model.hypotheses[0]),
            probabilities=lambda x, context, _: shares[space.key(context)],
            weights=counts.sum(axis=1) / counts.sum(),
        )
        return np.asarray(best_rule(self.policy.problem, table).rule[self._keys])

    def unguarded(self) -> Learner:
        """Return the learner that follows the likeliest hypothesis."""
        return UnconstrainedLearner(self.policy.problem, self.policy.horizon)

    def audit(self, values: FloatArray) -> HindsightAudit:
        """Judge decisions by the problem's distance and K."""
        promise = {"distance": self._arrays.space.table, "lipschitz": self._arrays.lipschitz}
        found = audit_hindsight(self._keys, values, **promise)  # type: ignore[arg-type]
        for column in ("context", "precedent_context"):
            found.violations[column] = found.violations[column].map(self._arrays.space.label)
        return found
