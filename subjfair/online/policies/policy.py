"""What a policy over listed hypotheses does: decide, observe, and keep to its precedents."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from subjfair.base.checks import check_count
from subjfair.base.errors import InputError, warn
from subjfair.base.limits import MAX_PAIRED_HYPOTHESES
from subjfair.base.types import FilePath, FloatArray, Seed
from subjfair.online.ledger.events import Event
from subjfair.online.ledger.identity import Description, sketch
from subjfair.online.models.evidence import Observations, check_outcome, read_observations
from subjfair.online.models.information import each_log_odds, safe_log
from subjfair.online.models.misfit import HypothesisTest
from subjfair.online.models.optimal import check_problem
from subjfair.online.models.problem import UtilityModel
from subjfair.online.policies.forecast import stays_low
from subjfair.online.policies.learner import Learner
from subjfair.online.policies.strategy import State, Strategy
from subjfair.online.precedents.floor import Allowance, Precedents


@dataclass(frozen=True)
class Decision:
    """The `value` decided in a `context`, and the `id`, from 1, under which its outcome is due."""

    id: int
    context: Any
    value: float


class Policy(Learner):
    """The base of the policies over listed hypotheses.

    Parameters
    ----------
    problem : UtilityModel
    horizon : int
        T, the number of decisions to plan for. A policy carries on past it, and stays fair.
    ledger : path, optional
        A SQLite file in which each decision is committed before it is returned. If it exists,
        the policy resumes from it. Several processes may share one.
    on_misfit : {"warn", "hold"}
        If the outcomes come to fit none of the hypotheses, "hold" also stops decisions from
        rising. It is no part of a ledger, so opening that with "warn" lets them rise again.

    Examples
    --------
    >>> import subjfair as sf
    >>> policy = sf.Cafe(sf.online.problems.coin(), horizon=100)
    >>> decision = policy.decide(0)
    >>> decision
    Decision(id=1, context=0, value=0.01)
    >>> policy.observe(decision.id, 0)
    >>> policy.posterior.round(2).to_dict()
    {'A': 0.75, 'B': 0.25}
    """

    _planned: FloatArray | None  # the next rule, kept until the next event
    _state: State
    _forecast: tuple[int, bool, Any]  # when the next is due, its verdict, and the rule it judged

    def __init__(
        self,
        problem: UtilityModel,
        horizon: int,
        ledger: FilePath | None = None,
        *,
        on_misfit: str = "warn",
    ) -> None:
        self._problem = check_problem(problem)
        super().__init__(horizon, on_misfit)
        self.strategy = self._make_strategy(problem)
        self._open(ledger, lambda: self._description(problem))

    @abstractmethod
    def _make_strategy(self, problem: UtilityModel) -> Strategy:
        """Do the work that comes before any decision."""

    def _settings(self) -> Description:
        """Return the arguments, beyond the problem and horizon, that a ledger must match."""
        return {}

    @property
    def problem(self) -> UtilityModel:
        """The problem."""
        return self._problem

    def decide(self, context: Any) -> Decision:
        """Make the next decision, for a person in `context`."""
        key = self._problem.arrays.space.key(context)
        event = self._decide(lambda: Event("decision", len(self._made) + 1, key, self._value(key)))
        return Decision(event.decision, self._problem.arrays.model.contexts[key], event.value)

    def observe(self, id: int, outcome: int) -> None:
        """Report the index of a decision's outcome, once, in any order and however late.

        The policy learns from it when every earlier decision's outcome is in too. Otherwise
        outcomes that come sooner, as defaults do, would count for more than they should.
        """
        index = check_outcome(outcome, self._problem.arrays.model.outcomes)
        if not self._report(id, index).witness:
            warn(
                f"Outcome {index} of decision {id} is impossible under every hypothesis. "
                "It is recorded, and teaches nothing."
            )

    @property
    def rule(self) -> pd.Series:
        """The decision that each context would get next."""
        with self._lock:
            self._catch_up()
            labels = self._problem.arrays.space.labels
            return pd.Series(map(self._value, range(len(labels))), labels, name="decision")

    @property
    def posterior(self) -> pd.Series:
        """The probability of each hypothesis, given the outcomes learned from."""
        self._catch_up()
        return pd.Series(self._weights(), self._problem.arrays.names, name="posterior")

    def log_odds(self) -> pd.DataFrame:
        """Return each hypothesis's log posterior odds against all the rest, after each outcome.

        Row n follows the first n outcomes learned from, counted since the latest refresh.
        """
        seen = self._evidence()
        steps = safe_log(seen.probabilities)[:, seen.situations, seen.outcomes].T
        path = np.vstack([self.strategy.log_prior, steps]).cumsum(axis=0)
        index = pd.RangeIndex(len(path), name="outcomes")
        return pd.DataFrame(each_log_odds(path), index, self._problem.arrays.names)

    def history(self) -> pd.DataFrame:
        """Return every decision, by id.

        The columns are ``context``, ``decision``, ``outcome`` (missing until it is known),
        ``pending`` (it is still awaited) and ``learned`` (it and all before it are in).
        """
        with self._lock:
            self._catch_up()
            keys = np.array([event.context for event in self._made], dtype=int)
            return self._history(self._problem.arrays.space.labels[keys], self._learned)

    def to_pymc(self) -> Any:
        """Return a PyMC model whose posterior over `w` is this policy's."""
        from subjfair.mcmc.hypotheses import hypothesis_model

        prior = softmax(self.strategy.log_prior, axis=-1)
        return hypothesis_model(prior, *self._evidence(), names=self._problem.arrays.text_names)

    def to_arviz(self, *, draws: int = 1000, rng: Seed = None) -> Any:
        """Return four chains of exact draws from the posterior, in ArviZ's container."""
        from subjfair.mcmc.hypotheses import exact_draws

        names = self._problem.arrays.text_names
        return exact_draws(self.posterior.to_numpy(), names, check_count("draws", draws), rng)

    def describe(self) -> str:
        """Say how far the policy has got."""
        posterior = self.posterior
        waiting = len(self._made) - len(self._outcomes)
        leader = posterior.index.tolist()[posterior.argmax()]
        best = f"The likeliest hypothesis is {leader!r}, at {posterior.max():.1%}."
        parts = [self._progress(waiting), best, *self.caveats]
        return " ".join([*parts, "Each context would get this next:"])

    def to_pandas(self) -> pd.DataFrame:
        """Return the decision that each context would get next."""
        return self.rule.to_frame()

    def _description(self, problem: UtilityModel) -> Description:
        # The built-in policy is named, so that a user's subclass can open its ledgers.
        kind = next(c.__name__ for c in type(self).mro() if c.__module__.startswith("subjfair."))
        own = {"kind": kind, "horizon": self._horizon, **self._settings()}
        return problem.arrays.description | own

    def _weights(self) -> FloatArray:
        return softmax(self.strategy.log_prior + self._state.log_likelihood[0], axis=-1)

    def _evidence(self) -> Observations:
        """Return the cases on which the posterior rests, beyond the prior."""
        history = self.history()
        cases = history[history.learned & (history.index > self._events[self._own_setup].decision)]
        return read_observations(self._problem.arrays, cases.context, cases.decision, cases.outcome)

    def _planned_rule(self) -> FloatArray:
        if self._planned is None:
            self._planned = self.strategy.rule(self._state, np.array([len(self._made)]))
        return self._planned

    def _proposal(self, key: int) -> float:
        planned = float(self._planned_rule()[0, key])
        return min(planned, self._misfit[1][key]) if self._holds and self._misfit else planned

    def _misfit_at(self) -> int | None:
        return self._misfit[0] if self._misfit else None

    def _troubles(self) -> dict[str, str]:
        troubles = self._misfit_caveat("The outcomes fit none of the hypotheses")
        made = len(self._made)
        rule = self._planned_rule()
        # A forecast is made at the start, as the decisions double, and while it is bad.
        due, stuck, judged = self._forecast
        if made >= due or (stuck and not np.array_equal(rule, judged)):
            model = self._problem.arrays.model
            stuck = stays_low(self.strategy, self._state, model, made, self._horizon)
            self._forecast = max(2 * made, 100), stuck, rule
        if stuck:
            troubles["stuck"] = (
                "The policy is unlikely ever to leave exploration, or a low rule that it has "
                "settled on. Even if a likely hypothesis that calls for far higher decisions is "
                "true, twice the outcomes planned for would not raise them. Explore with a larger "
                "epsilon or, for many close hypotheses such as posterior draws, use "
                "QuantileRatchet or RegressionRatchet."
            )
        return troubles

    def _value(self, key: int) -> float:
        # The strategy is fair already. The floor makes that hold whatever rounding, a refresh or
        # another machine's solver may do.
        return max(self._proposal(key), self._floors.limit(key).value)

    def _outcome_event(self, id: int, outcome: int | None) -> Event:
        return Event("outcome", id, outcome=outcome, witness=self._witness(id, outcome))

    def _witness(self, id: int, outcome: int | None) -> float | None:
        """Digest the outcome's probability under each hypothesis."""
        if outcome is None:
            return None
        made = self._made[id - 1]
        table = self._problem.arrays.model.at(made.value, made.context).probabilities
        return sketch(table[None, :, outcome])[0]

    def _reset(self) -> None:
        super()._reset()
        model = self._problem.arrays.model
        self._test = HypothesisTest(
            np.exp(self.strategy.log_prior), len(model.contexts), model.outcomes
        )
        self._misfit: tuple[int, list[float]] | None = None  # when, and the rule played until then
        self._forecast = 0, False, None
        self._learned = self._events[self._own_setup].decision
        self._state = self.strategy.start(1)
        self._planned = None
        self._floors = Precedents(self._problem.arrays.space, Allowance(self._problem.lipschitz))

    def _absorb(self, event: Event, position: int) -> None:
        # Events from before the latest refresh are precedents and data, but not its own steps.
        current = position >= self._own_setup
        model = self._problem.arrays.model
        if event.kind == "decision":
            self._check_intact(event.context in range(len(model.contexts)), position)
            if current:
                self._state.rule = self._planned_rule()
            self._file(event, position, model.outcomes)
            self._floors.add(event.context, event.value)
        elif event.kind == "outcome":
            self._file(event, position, model.outcomes)
            if current and self._ledger is not None:
                witness = self._witness(event.decision, event.outcome)
                self._check_witness(event, witness, "probabilities")
        elif position > self._own_setup:
            raise InputError(
                "Another process has refreshed this ledger's hypotheses. "
                "Open the policy again, with the new problem."
            )
        if current:
            self._learn()
        self._planned = None

    def _learn(self) -> None:
        """Take in the outcomes of the longest complete prefix of decisions, one at a time."""
        while self._learned + 1 in self._outcomes:
            made = self._made[self._learned]
            outcome = self._outcomes[self._learned + 1].outcome
            if outcome is not None:
                response = self._problem.arrays.model.at(made.value, made.context)
                self._state.log_likelihood += response.log_probabilities[:, outcome]
                self.strategy.weigh(self._state)
                self._test.add(made.context, response.probabilities, outcome)
                if self._test.fired and not self._misfit:
                    self._misfit = len(self._made), self._state.rule[0].tolist()
            self._learned += 1


class ExploringPolicy(Policy):
    """A policy that decides at least ε, so that it goes on learning."""

    def __init__(
        self,
        problem: UtilityModel,
        horizon: int,
        epsilon: float | None = None,
        ledger: FilePath | None = None,
        *,
        on_misfit: str = "warn",
    ) -> None:
        self._given_epsilon = epsilon
        super().__init__(problem, horizon, ledger, on_misfit=on_misfit)

    def _settings(self) -> Description:
        return {"epsilon": None if self._given_epsilon is None else float(self._given_epsilon)}


def check_few_hypotheses(problem: UtilityModel, policy: str) -> None:
    """Refuse a problem too large for a policy that compares every pair of hypotheses."""
    if len(problem.arrays.names) > MAX_PAIRED_HYPOTHESES:
        raise InputError(
            f"{policy} takes at most {MAX_PAIRED_HYPOTHESES} hypotheses, and the problem has "
            f"{len(problem.arrays.names):,}. subjfair.online.QuantileRatchet takes more."
        )
