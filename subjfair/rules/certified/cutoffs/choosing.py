"""The most useful cut-offs that can be certified, or the reason why there are none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from subjfair.base.checks import listing
from subjfair.base.errors import Argument, InputError, NoRuleError, warn
from subjfair.base.types import FloatArray
from subjfair.measures.tables import is_whole
from subjfair.rules.certificate import Certificate
from subjfair.rules.certified.checking import Check
from subjfair.rules.certified.cutoffs.planning import Plan
from subjfair.rules.certified.cutoffs.proving import PLANNING, proved
from subjfair.rules.certified.cutoffs.shapes import Ladder
from subjfair.rules.certified.evidence import CaseEvidence
from subjfair.rules.certified.families.tuning import stacked
from subjfair.rules.certified.issuing import issue
from subjfair.rules.certified.points import Points
from subjfair.rules.certified.refusal import nearest_limit, no_rule
from subjfair.rules.certified.scored import ScoredCases
from subjfair.rules.certified.terms import Terms
from subjfair.rules.effects import Ranking

_MORE_ROWS = 1.5 ** np.arange(1, 20)
_INEXACT = Argument("exact", "{}=False", "--no-exact")


def certified_cutoffs(
    cases: ScoredCases,
    terms: Terms,
    aware: bool,
    exact: bool | None,
    seed: int,
    caveats: list[str],
    notes: Sequence[str] = (),
) -> tuple[FloatArray, Certificate]:
    """Return a cut-off for each group of the terms, and their certificate."""
    hindrance = _hindrance(cases, terms)
    if exact and hindrance:
        raise InputError(f"The finite-sample theorem needs {hindrance}. Give ", _INEXACT, ".")
    choice = CutoffChoice(Plan(cases, terms, aware), exact is not False and not hindrance, seed)
    if exact is None and choice.exact and choice.passed is None:
        choice = replace(choice, exact=False)
    grounds = cases.grounds(terms, "theorem" if choice.exact else "posterior", caveats, False)
    grounds = grounds._replace(notes=[*notes, *grounds.notes])
    if (cutoffs := choice.best) is None:
        raise choice.refusal()
    policy, free = choice.policy(cutoffs), choice.policy(choice.free)
    points, ranking = (
        choice.points,
        Ranking(np.zeros(policy.shape[1]), np.zeros(policy.shape[1], int)),
    )
    if cases.shares is not None:
        ranking = ranking._replace(
            score=np.pad(cases.score, (0, len(ranking.score) - len(cases.score)))
        )
    else:  # Within a block the odds rise with the score, so the rule ranks as well as it does.
        points, (policy, free) = _fewer(points, [policy, free])
        ranking = Ranking(policy[terms.labels.selected], points.support.argmax(axis=0))
    check = Check([CaseEvidence(points, slice(None))], terms, seed)
    certificate = issue(check, points, ranking, policy, free, grounds)
    if choice.exact and certificate.near_constant and choice.gains_without_theorem:
        warn("A more useful rule can be certified without the theorem. Give ", _INEXACT, ".")
    return np.resize(cutoffs, len(terms.grouping)), certificate


def require_two_actions(terms: Terms) -> int:
    """Return the action that a cut-off selects."""
    if len(actions := terms.labels.actions) != 2:
        raise InputError(f"A cut-off chooses between two actions, but they are {listing(actions)}.")
    if terms.labels.selected is None:
        raise terms.labels.unselected("A cut-off")
    return terms.labels.selected


@dataclass(frozen=True, eq=False)
class CutoffChoice:
    """Cut-offs on the `plan`'s cases, backed by a theorem if `exact`, or else by a posterior."""

    plan: Plan
    exact: bool
    seed: int

    @cached_property
    def passed(self) -> list[FloatArray] | None:
        """The cut-offs that keep the promises, or None if ties stand in the theorem's way."""
        rng = np.random.default_rng(self.seed)
        return proved(self.plan, self.free, rng) if self.exact else self._credible(rng)

    @cached_property
    def best(self) -> FloatArray | None:
        """The most useful cut-offs that pass, and no worse than a constant rule that does."""
        plan, passed = self.plan, self.passed
        rules = [max(passed, key=lambda c: plan.selects(c) @ plan.gains)] if passed else []
        for rate, cutoff in ((1.0, -np.inf), (0.0, np.inf)):
            rates = np.full((1, 1, 2, 1), rate)
            if all((promise.excess(rates) <= 0).all() for promise in plan.terms.promises):
                rules.append(np.full(len(self.free), cutoff))
        earned = self.points.worth[: len(plan.gains)] @ np.asarray(plan.terms.advantage)
        return max(rules, key=lambda cutoffs: plan.selects(cutoffs) @ earned, default=None)

    @cached_property
    def free(self) -> FloatArray:
        """The best single cut-off with no promise to keep, once for each cut-off of the rule."""
        cases, aware = self.plan.cases, self.plan.aware
        ladder = Ladder.of(cases.score, cases.weight, self.plan.gains[:, None])
        n = len(self.plan.terms.grouping) if aware or cases.shares is not None else 1
        return np.full(n, ladder.cutoffs[ladder.sums[:, 0].argmax()])

    @cached_property
    def points(self) -> Points:
        """The rows, and then each group's imagined lowest and highest scores."""
        cases, terms = self.plan.cases, self.plan.terms
        groups = np.arange(len(terms.grouping) if self.plan.aware else 1)[:, None]
        support = cases.group * self.plan.aware == groups
        rows = cases.points(terms, np.ones((1, len(cases.score))), support)
        return rows.with_imagined(np.ones((1, 2 * len(groups))), np.tile(groups == groups.T, 2))

    def policy(self, cutoffs: FloatArray) -> FloatArray:
        """Return ``policy[action, point]``."""
        own = cutoffs[: len(self.points.support)]
        odds = np.concatenate([self.plan.selects(cutoffs), own == -np.inf, own < np.inf])
        return np.array([1 - odds, odds] if self.plan.terms.labels.selected else [odds, 1 - odds])

    @property
    def gains_without_theorem(self) -> bool:
        """Whether the posterior would pass cut-offs that are not constant."""
        other = replace(self, exact=False).best
        return other is not None and 0.02 < self.plan.selects(other).mean() < 0.98

    def refusal(self) -> NoRuleError:
        """Return the error that says what stands in the way."""
        plan, rng = self.plan, np.random.default_rng(self.seed)

        def works(terms: Terms) -> bool:
            return replace(self, plan=replace(plan, terms=terms)).best is not None

        # A theorem checks on fewer rows, and needs room for the error of its plan.
        draws, needed = (
            self._draws * (1 - PLANNING * self.exact),
            ndtri(plan.terms.credibility),
        )
        needed += 0.5 + self.exact
        enough = (x for x in _MORE_ROWS if plan.path(plan.shape, x * draws, rng).safety[0] > needed)
        times = (
            next(enough, None)
            if plan.path(plan.shape, _MORE_ROWS[-1] * draws, rng).safety[0] > needed
            else None
        )
        rows = times and int(float(f"{times * plan.cases.weight.sum():.2g}"))
        advice: list[str | Argument] = []
        if self.exact and replace(self, exact=False).best is not None:
            advice = [" Without the theorem these rows are enough: give ", _INEXACT, "."]
        return no_rule(plan.terms, *nearest_limit(plan.terms, works), rows, *advice)

    @cached_property
    def _draws(self) -> FloatArray:
        return np.asarray(stacked(self.points, self.plan.terms).cases.sum(axis=-1)[0])

    def _credible(self, rng: np.random.Generator) -> list[FloatArray]:
        """Return the most useful candidate whose posterior keeps the promises."""
        plan = self.plan
        settings, safety = plan.path(plan.shape, self._draws, rng)
        likely = settings[safety >= ndtri(plan.terms.credibility)][::-1]
        for cutoffs in [self.free, *plan.shape.cutoffs(likely)]:
            points, (policy,) = _fewer(self.points, [self.policy(cutoffs)])
            if Check([CaseEvidence(points, slice(None))], plan.terms, self.seed).passes(policy):
                return [cutoffs]
        return []


def _hindrance(cases: ScoredCases, terms: Terms) -> str:
    """Say what the theorem needs and the cases lack."""
    if cases.people is not None or not is_whole(cases.weight):
        return "each row to be a whole number of other people"
    return (
        "every outcome, for this promise"
        if terms.needs_outcomes and (cases.outcome < 0).any()
        else ""
    )


def _fewer(points: Points, policies: list[FloatArray]) -> tuple[Points, list[FloatArray]]:
    """Merge the points that rules of 0s and 1s treat alike, unless it matters whose they are."""
    if points.people is not None:
        return points, policies
    labels = points.support.argmax(axis=0)
    for policy in policies:
        labels = 2 * labels + policy[1].astype(int)
    few = points._replace(scores=np.vstack(policies)).merged(labels)
    return few, np.split(few.scores.round(), len(policies))
