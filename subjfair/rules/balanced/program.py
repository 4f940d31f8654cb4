"""The convex program behind the balanced rules, set up once and solved for any λ."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from subjfair.base.errors import InputError
from subjfair.base.limits import MAX_COUPLINGS, MAX_ENTRIES
from subjfair.base.progress import working
from subjfair.base.types import FloatArray, Seed
from subjfair.beliefs.belief import Belief, JointDraws
from subjfair.beliefs.regressions.belief import RegressionBelief
from subjfair.beliefs.regressions.users import UsersBelief
from subjfair.measures.choice import bayes_policy, best_actions, level_gains, relative_to_best
from subjfair.measures.dependence import check_powers, imbalance
from subjfair.measures.quadratic import Quadratic, dirichlet_dependence, sum_of_squares
from subjfair.measures.tables import action_gains
from subjfair.rules.balanced.solvers.newton import maximise_quadratic
from subjfair.rules.balanced.solvers.objective import Objective
from subjfair.rules.balanced.thresholds import HEAVIEST, bayes_threshold, best_threshold
from subjfair.rules.building import (
    build_rule,
    cell_blocks,
    cell_shares,
    cell_worth,
    formula_rule,
    noting_inversions,
    values_in,
)
from subjfair.rules.kinds.formulas import Formula, FromDraws, FromScores
from subjfair.rules.kinds.table import Rule
from subjfair.rules.selecting import refuse_unless_in_order
from subjfair.rules.utility import Utility

# The default draws where the expected dependence has no closed form. A cone program grows with
# every draw, while a quadratic one does not.
_QUADRATIC_DRAWS = 2000
_CONIC_DRAWS = 200
_FORMULA_DRAWS = 200


class Program:
    """Maximise (1 − λ) E[U] − λ E[C] over policies.

    E[C] is taken over the marginal draw if `marginal`, over `draws` draws if that is given, and
    otherwise over the whole belief, as exactly as it allows. E[U] is always exact.
    """

    def __init__(
        self,
        belief: Belief,
        payoffs: Utility,
        p: float,
        q: float,
        *,
        monotone: bool = False,
        marginal: bool = False,
        draws: int | None = None,
        rng: Seed = None,
    ) -> None:
        check_powers(p, q)
        p, q = (power if isinstance(power, int | np.integer) else float(power) for power in (p, q))
        payoffs.require_outcomes("A balanced rule")
        if monotone and len(payoffs.actions) > 2:
            refuse_unless_in_order(payoffs, payoffs.labels())
        self.payoffs = payoffs
        self.monotone = bool(monotone)
        self.values = values_in(belief, payoffs)
        self._belief = belief
        self._powers = (p, q)
        self._rng = rng
        self._mean = belief.mean_joint()
        self._marginal = marginal
        self._gains = action_gains(self._mean, self.values)
        # The solvers see only differences between actions, so no offset can cost them precision.
        self._losses = relative_to_best(
            np.asfortranarray(action_gains(self._mean, relative_to_best(self.values)))
        )
        whole = draws is None and not marginal
        self._concentration = belief.joint_concentration() if whole else None
        exact = (
            marginal or belief.n_fixed_draws() or (p == q == 2 and self._concentration is not None)
        )
        # A user's regression gets a formula alone. A logistic network keeps its table beside one.
        self.formula_only = isinstance(belief, RegressionBelief if monotone else UsersBelief)
        if draws is None and not exact and self.formula_only:
            draws = self._few_draws
        if draws is None and not exact:
            draws = _QUADRATIC_DRAWS if p == q == 2 else _CONIC_DRAWS
        self._draws = draws

    def best_rule(self, weight: float, start: FloatArray | None = None) -> Rule:
        """Return the optimal rule for λ = `weight`, searching from the policy `start`."""
        if isinstance(self._belief, RegressionBelief) and self.formula_only:
            formula = self._formula(self._belief, weight)
            settings = self._settings(weight)
            rule = formula_rule(self._belief, self.payoffs, formula, self._name, settings=settings)
            return noting_inversions(rule, self._belief, self.values)
        if weight == 0 or 1 in (*self._gains.shape, self._mean.shape[2]):
            return self.as_rule(bayes_policy(self._mean, self.values), weight)
        if self.monotone:
            return self.as_rule(self._best_in_order(weight), weight)
        if weight == 1:
            return self.as_rule(self._most_useful_balanced(), weight)
        if self._powers != (2, 2):
            from subjfair.rules.balanced.solvers.conic import maximise_objective

            with working("Solving the cone program"):
                policy = maximise_objective(replace(self.objective(weight), gains=self._losses))
            return self.as_rule(policy, weight)
        policy, gap = maximise_quadratic(
            (1 - weight) * self._losses,
            self.quadratic.scaled(weight),
            bayes_policy(self._mean, self.values) if start is None else start,
            cell_shares(self._belief),
        )
        return self.as_rule(policy, weight, optimality_gap=gap)

    def as_rule(
        self,
        policy: FloatArray,
        weight: float,
        trace: dict[str, FloatArray] | None = None,
        **reported: object,
    ) -> Rule:
        """Label a policy with the program's settings."""
        belief = self._belief
        details: dict[str, Any] = {"scores": self._level_gains}
        if isinstance(belief, RegressionBelief):
            details = {"formula": self._few._formula(belief, weight), "table_first": True}
        settings = self._settings(weight) | reported
        rule = build_rule(
            belief, self.payoffs, policy, self._name, settings=settings, steps=trace, **details
        )
        if rule.scores is not None and len(rule.scores) == 1 and rule.selection() == 0:
            rule = replace(rule, scores=-rule.scores)
        return noting_inversions(rule, belief, self.values)

    def objective(self, weight: float) -> Objective:
        """Return the objective over explicit draws."""
        return Objective(self._gains, *self._imbalances, weight, *map(float, self._powers))

    @property
    def _name(self) -> str:
        return "marginal" if self._marginal else "credible"

    def _settings(self, weight: float) -> dict[str, object]:
        p, q = self._powers
        drawn = {} if self._draws is None else {"draws": self._draws}
        settings: dict[str, object] = {"fairness_weight": weight, "p": p, "q": q, **drawn}
        if self.monotone:
            settings["monotone"] = True
            space = self._belief.space
            if within := [name for name in space.cells.names if space.groups.among([name])]:
                settings["monotone_within"] = within
        return settings

    def _formula(self, belief: RegressionBelief, weight: float) -> Formula:
        objective = self.objective(weight)
        if weight == 0 or 1 in (len(self.payoffs.actions), belief.space.shape[2]):
            return FromDraws(belief.doubted_regression, "bayes")
        return best_threshold(*self._start, objective)

    @cached_property
    def _start(self) -> tuple[FromScores, FloatArray]:
        """The Bayes rule as a soft threshold, and the fitted rows' scores for it."""
        assert isinstance(self._belief, RegressionBelief)
        return bayes_threshold(self._belief, self.payoffs, self.values, self.monotone)

    @cached_property
    def _level_gains(self) -> FloatArray | None:
        if len(self.payoffs.actions) < 2:
            return None
        return level_gains(cell_worth(self._belief, self.values))

    def _best_in_order(self, weight: float) -> FloatArray:
        """Return the best table whose probabilities rise with the cells' gains."""
        from subjfair.rules.balanced.solvers.conic import best_in_order

        order = np.asarray(self._level_gains), cell_blocks(self._belief)
        weight = min(weight, HEAVIEST)
        with working("Solving the cone program"):
            if self._powers == (2, 2):
                return best_in_order(self._losses, weight, self.quadratic, *order)
            objective = replace(self.objective(weight), gains=self._losses)
            return best_in_order(self._losses, weight, objective, *order)

    @property
    def _few_draws(self) -> int:
        return max(min(_FORMULA_DRAWS, MAX_ENTRIES // self._mean.size), 1)

    @cached_property
    def _few(self) -> "Program":
        """The same program over as few draws as a formula needs."""
        options: dict[str, Any] = (
            {"marginal": True} if self._marginal else {"draws": self._few_draws}
        )
        return Program(self._belief, self.payoffs, *self._powers, rng=0, **options)

    def _most_useful_balanced(self) -> FloatArray:
        """At λ = 1 every policy without dependence is optimal, so take the most useful."""
        if self._concentration is not None:
            # Every table is possible, and only a constant policy is balanced in all of them.
            best = best_actions(self._losses.sum(axis=0))
            return np.tile(best, (len(self._gains), 1))
        from subjfair.rules.balanced.solvers.conic import best_balanced_policy

        return best_balanced_policy(self._losses, self.quadratic.basis)

    @cached_property
    def quadratic(self) -> Quadratic:
        """E[C] at p = q = 2."""
        n_cells, n_actions = self._gains.shape
        rank = self._mean[0].size
        if self._concentration is None:
            rank = min(n_cells, rank * self._n_draws)
        if rank * (n_actions - 1) > MAX_COUPLINGS or rank * n_cells > MAX_ENTRIES:
            raise self._too_large()
        if self._concentration is not None:
            return dirichlet_dependence(self._concentration)
        return sum_of_squares(
            (np.sqrt(weights)[:, None, None] * _rows(joint)).reshape(-1, n_cells)
            for joint, weights in self._joint_draws()
        )

    @cached_property
    def _imbalances(self) -> tuple[FloatArray, FloatArray]:
        if self._n_draws * self._mean.size > MAX_ENTRIES:
            raise self._too_large()
        rows, weights = zip(*((_rows(joint), w) for joint, w in self._joint_draws()), strict=True)
        return np.ascontiguousarray(np.concatenate(rows)), np.concatenate(weights)

    @property
    def _n_draws(self) -> int:
        return 1 if self._marginal else self._draws or self._belief.n_fixed_draws() or 1

    def _joint_draws(self) -> Iterator[JointDraws]:
        rng = np.random.default_rng(self._rng)
        if self._marginal:
            yield JointDraws(self._mean[None], np.ones(1))
        elif self._draws is None:
            yield from self._belief.joint_draws(self._n_draws, rng)
        else:
            yield from self._belief.weighted_draws(self._draws, rng)

    def _too_large(self) -> InputError:
        return InputError(
            f"A balanced rule over {self._belief.space} and {self._gains.shape[1]} actions is "
            "past the solver's limit. Use fewer groups or draws, or the full network at p = q = 2, "
            "which needs no draws."
        )


def _rows(joint: FloatArray) -> FloatArray:
    """Return D as ``[draw, outcome × group, cell]``."""
    return imbalance(joint).reshape(*joint.shape[:2], -1).swapaxes(1, 2)
