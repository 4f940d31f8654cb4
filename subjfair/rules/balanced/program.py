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
from subjfair.measures.choice import bayes_policy, best_actions, relative_to_best
from subjfair.measures.dependence import check_powers, imbalance
from subjfair.measures.quadratic import Quadratic, dirichlet_dependence, sum_of_squares
from subjfair.measures.tables import action_gains
from subjfair.rules.balanced.solvers.newton import maximise_quadratic
from subjfair.rules.balanced.solvers.objective import Objective
from subjfair.rules.balanced.thresholds import best_threshold
from subjfair.rules.building import build_rule, cell_shares, formula_rule, noting_inversions
from subjfair.rules.kinds.formulas import Formula
from subjfair.rules.kinds.table import Rule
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
        marginal: bool = False,
        draws: int | None = None,
        rng: Seed = None,
    ) -> None:
        check_powers(p, q)
        p, q = (power if isinstance(power, int | np.integer) else float(power) for power in (p, q))
        self.payoffs = payoffs
        self._belief = belief
        self._powers = (p, q)
        self._rng = rng
        self._mean = belief.mean_joint()
        self._marginal = marginal
        self._gains = action_gains(self._mean, payoffs.values)
        # The solvers see only differences between actions, so no offset can cost them precision.
        self._losses = relative_to_best(
            np.asfortranarray(action_gains(self._mean, relative_to_best(payoffs.values)))
        )
        whole = draws is None and not marginal
        self._concentration = belief.joint_concentration() if whole else None
        exact = (
            marginal or belief.n_fixed_draws() or (p == q == 2 and self._concentration is not None)
        )
        # A user's regression gets a formula alone. A logistic network keeps its table beside one.
        self.formula_only = isinstance(belief, UsersBelief)
        if draws is None and not exact and self.formula_only:
            draws = self._few_draws
        if draws is None and not exact:
            draws = _QUADRATIC_DRAWS if p == q == 2 else _CONIC_DRAWS
        self._draws = draws

    def best_rule(self, weight: float, start: FloatArray | None = None) -> Rule:
        """Return the optimal rule for λ = `weight`, searching from the policy `start`."""
        if isinstance(self._belief, UsersBelief):
            formula = self._formula(self._belief, weight)
            settings = self._settings(weight)
            rule = formula_rule(self._belief, self.payoffs, formula, self._name, settings=settings)
            return noting_inversions(rule, self._belief)
        if weight == 0 or 1 in (*self._gains.shape, self._mean.shape[2]):
            return self.as_rule(bayes_policy(self._mean, self.payoffs.values), weight)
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
            bayes_policy(self._mean, self.payoffs.values) if start is None else start,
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
        details = {}
        if isinstance(belief, RegressionBelief):
            details = {"formula": self._few._formula(belief, weight), "table_first": True}
        settings = self._settings(weight) | reported
        rule = build_rule(
            belief, self.payoffs, policy, self._name, settings=settings, steps=trace, **details
        )
        return noting_inversions(rule, belief)

    def objective(self, weight: float) -> Objective:
        """Return the objective over explicit draws."""
        return Objective(self._gains, *self._imbalances, weight, *map(float, self._powers))

    @property
    def _name(self) -> str:
        return "marginal" if self._marginal else "credible"

    def _settings(self, weight: float) -> dict[str, object]:
        p, q = self._powers
        drawn = {} if self._draws is None else {"draws": self._draws}
        return {"fairness_weight": weight, "p": p, "q": q, **drawn}

    def _formula(self, belief: RegressionBelief, weight: float) -> Formula:
        return best_threshold(belief, self.objective(weight), self.payoffs.values)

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
        return np.concatenate(rows), np.concatenate(weights)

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
