"""Which candidates the held-out cases vouch for, at one credibility for all of them together.

The searched cases put the candidates in order, from the least costly to the fairest. Two sequences
of tests then run from opposite ends, each until its first failure. One is of the costs: the loss,
and any other class. The other is of the benefit: being fairer, or keeping the promises.

A sequence passes a candidate wrongly only if it passes the first in its order that should fail,
which the held-out cases did not choose. So each sequence risks its own alpha, however many
candidates there are, and the two alphas add up to 1 − credibility.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from subjfair.alternatives.candidates import Candidate
from subjfair.alternatives.paired import Change, Paired, PairedParity
from subjfair.alternatives.problem import Problem
from subjfair.base.types import BoolArray, FloatArray, IntArray
from subjfair.promises.promise import Parity
from subjfair.rules.certified.cutoffs.audited import audits_of
from subjfair.rules.reweighting.rates import ComparedRates

_TIGHTER_END = 0.7  # of alpha, for the sequence at whose last pass the best candidate lies
_HOPELESS = -1.0  # standard errors past a limit, as the searched cases foresee it
_TRUSTED = 2.0  # standard errors, within which the expected loss stands in for the observed


class Measured(NamedTuple):
    """A candidate beside the present model, among some cases."""

    utility: Change
    parities: dict[Parity, Change]  # [end, pair]
    worst: dict[Parity, FloatArray]  # [end]: its own lowest parity


class Foreseen(NamedTuple):
    """What the searched cases expect of a candidate's tests."""

    choices: dict[Parity, IntArray]  # what each pair is set against
    loss: float
    safety: float  # of its costs, in standard errors
    benefit: float


@dataclass(frozen=True, eq=False)
class Trial:
    """The tests of some candidates, which are known by their positions."""

    problem: Problem
    candidates: list[Candidate]

    @cached_property
    def eligible(self) -> list[int]:
        """The candidates that may be chosen."""
        return [at for at, each in enumerate(self.candidates) if not each.fault]

    @cached_property
    def order(self) -> list[int]:
        """The candidates that are expected to gain more than any less costly one."""
        problem = self.problem
        foreseen = self._foreseen
        eligible = [*self.eligible]
        if problem.promised:
            eligible.sort(key=lambda at: foreseen[at].loss)
        else:
            eligible.sort(key=lambda at: -foreseen[at].safety)
        order = []
        best = -np.inf if problem.promised else 0.0
        for at in eligible:
            if foreseen[at].benefit > best and foreseen[at].safety > _HOPELESS:
                order.append(at)
                best = foreseen[at].benefit
        return order

    @cached_property
    def affordable(self) -> list[int]:
        """Those that pass the tests of their costs."""
        return [*takewhile(lambda at: self._is_affordable(self.measured[at]), self.order)]

    @cached_property
    def beneficial(self) -> list[int]:
        """Those that pass the tests of their benefit."""
        return [*takewhile(self._is_beneficial, reversed(self.order))]

    @cached_property
    def passed(self) -> list[int]:
        """Those that pass both, from the best: the fairest or, under promises, the most useful."""
        both = [at for at in self.affordable if at in self.beneficial and not self.worsens(at)]
        if self.problem.promised:
            return sorted(both, key=lambda at: -self.measured[at].utility.estimate)
        return sorted(both, key=lambda at: -self._pooled(at, self.problem.parities[0]))

    @property
    def nearest(self) -> int | None:
        """The candidate that came nearest to passing."""
        if self.order:
            return (self.affordable or self.order[:1])[-1]
        return max(self.eligible, key=lambda at: self._foreseen[at].benefit, default=None)

    def would_pass(self, at: int, times: float) -> bool:
        """Whether so many `times` the cases would show a candidate to be affordable and fairer."""
        utility, parities, worst = self.measured[at]
        parities = {promise: each.with_more_rows(times) for promise, each in parities.items()}
        measured = Measured(utility.with_more_rows(times), parities, worst)
        return self._is_affordable(measured) and self._is_fairer(measured)

    def change(self, at: int, promise: Parity) -> float:
        """Return how far a figure improves among the held-out cases, at the end that does least."""
        present = self.figures[promise].present.min(axis=1)
        return float((self.measured[at].worst[promise] - present).min())

    def worsens(self, at: int) -> bool:
        """Whether the cases as a whole show one of several classes worse off, however slightly."""
        problem = self.problem
        watched = [problem.parities[0], *problem.guarded] if problem.guarded else []
        return any(self._pooled(at, each) < 0 for each in watched)

    @cached_property
    def measured(self) -> list[Measured]:
        """Every candidate among the held-out cases."""
        paired = self.paired
        found = []
        for candidate, foreseen in zip(self.candidates, self._foreseen, strict=True):
            selected = candidate.selected[paired.cases["row"]]
            every = self._measure(paired, self.figures, selected)
            chosen = {p: change.chosen(foreseen.choices[p]) for p, change in every.parities.items()}
            found.append(every._replace(parities=chosen))
        return found

    @cached_property
    def paired(self) -> Paired:
        """The held-out cases."""
        return Paired(self.problem.held_out)

    @cached_property
    def figures(self) -> dict[Parity, PairedParity]:
        """Each figure's rates among them."""
        return self._figures(self.paired)

    @cached_property
    def alphas(self) -> tuple[float, float]:
        """The alpha of the tests of the costs, and that of the tests of the benefit."""
        problem = self.problem
        alpha = 1 - problem.terms.credibility
        share = 1 - _TIGHTER_END if problem.promised else _TIGHTER_END
        has_costs = problem.max_loss < np.inf or bool(problem.guarded)
        return alpha * share, alpha * (1 - share * has_costs)

    def keeps_promises(self, selected: BoolArray) -> bool:
        """Whether an audit of the held-out cases finds the decisions within every limit."""
        cases = self.paired.cases
        audits = audits_of(cases, self.problem.terms, selected[cases["row"]], 1 - self.alphas[1])
        return all(each.verdict == "within" for audit in audits for each in audit.judged.values())

    def _is_affordable(self, measured: Measured) -> bool:
        return self._safety(measured) > self.paired.critical(self.alphas[0])

    def _is_beneficial(self, at: int) -> bool:
        if self.problem.promised:
            return self.keeps_promises(self.candidates[at].selected)
        return self._is_fairer(self.measured[at])

    def _is_fairer(self, measured: Measured) -> bool:
        change = measured.parities[self.problem.parities[0]]
        return bool(change.clearance(0).min() > self.paired.critical(self.alphas[1]))

    def _safety(self, measured: Measured) -> float:
        """Return by how many standard errors the costs are inside their limits."""
        problem = self.problem
        others = (measured.parities[each] for each in problem.guarded)
        clearances = [each.clearance(-problem.max_worsening).min() for each in others]
        return float(min([measured.utility.clearance(-problem.max_loss), *clearances]))

    @cached_property
    def _foreseen(self) -> list[Foreseen]:
        problem = self.problem
        cases = problem.searched
        paired = Paired(cases)
        times = self.paired.n_draws / paired.n_draws
        errors = cases.weight / cases.weight.sum() * (cases["gain"] - problem.expected_gains)
        found = []
        for candidate in self.candidates:
            utility, every, worst = self._measure(paired, self._searched, candidate.planned)
            # The expected loss is far less noisy, but knows only what the present model does.
            noise = errors @ (candidate.planned - cases["present"].astype(float))
            trusted = _TRUSTED * utility.error
            estimate = utility.estimate - np.clip(noise, -trusted, trusted)
            utility = utility._replace(estimate=estimate).with_more_rows(times)

            choices = {}
            parities = {}
            for promise, each in every.items():
                least = -problem.max_worsening if promise in problem.guarded else 0
                choices[promise] = each.with_more_rows(times).clearance(least).argmax(axis=-1)
                parities[promise] = each.with_more_rows(times).chosen(choices[promise])
            safety = self._safety(Measured(utility, parities, worst))
            found.append(Foreseen(choices, -float(estimate), safety, self.benefit(worst)))
        return found

    def benefit(self, worst: dict[Parity, FloatArray]) -> float:
        """Return the room within the promises, or else the rise in the worst class's parity."""
        if self.problem.promised:
            return float(min(parity.min() - 1 + each.limit for each, parity in worst.items()))
        target = self.problem.parities[0]
        present = self._searched[target].present.min(axis=1)
        return float((worst[target] - present).min())

    def _pooled(self, at: int, promise: Parity) -> float:
        """Return the change in a figure's parity among all of the cases, at its lesser end."""
        compared = self._everyone[promise]
        present = compared.worst(self.problem.present.selected)
        return float((compared.worst(self.candidates[at].selected) - present).min())

    @cached_property
    def _everyone(self) -> dict[Parity, ComparedRates]:
        problem = self.problem
        return {each: problem.compared(each, problem.cases) for each in problem.parities}

    def _measure(
        self, paired: Paired, figures: dict[Parity, PairedParity], selected: BoolArray
    ) -> Measured:
        parities = {}
        worst = {}
        for promise, figure in figures.items():
            worst_pair = int(self._searched[promise].present[-1].argmin())
            worst[promise], parities[promise] = figure.change(selected, worst_pair)
        return Measured(paired.utility(selected), parities, worst)

    @cached_property
    def _searched(self) -> dict[Parity, PairedParity]:
        return self._figures(Paired(self.problem.searched))

    def _figures(self, paired: Paired) -> dict[Parity, PairedParity]:
        problem = self.problem
        return {
            promise: PairedParity(paired, problem.compared(promise, paired.cases))
            for promise in problem.parities
        }
