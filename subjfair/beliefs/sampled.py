"""Beliefs made of finitely many weighted draws."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import softmax, xlogy

from subjfair.base.checks import check_numbers
from subjfair.base.errors import InputError, warn
from subjfair.base.types import FloatArray
from subjfair.beliefs.belief import Belief, JointDraws
from subjfair.beliefs.observing import observe
from subjfair.measures.intervals import effective_size
from subjfair.tables.counts import Counts
from subjfair.tables.space import DIMS, unlabel

# This many tables are taken for draws from a richer posterior, not for a list of hypotheses.
# They no longer stand for it once their weights leave fewer than _COLLAPSED effective draws.
_MANY_DRAWS = 100
_COLLAPSED = 25


class SampledBelief(Belief):
    """A belief over given joint tables: a few hypotheses, or draws from any posterior.

    Rules and evaluations sum over the draws exactly, with no further sampling. It holds no cases,
    so `certified_rule` needs ``held_out=`` or ``trust_model=True``.

    Parameters
    ----------
    joint : array or DataArray
        ``joint[draw, cell, outcome, group]``. Each draw sums to one. A DataArray keeps its labels.
    weights : array, optional
        The draws' relative probabilities; equal by default.

    Examples
    --------
    >>> import numpy as np, subjfair as sf
    >>> coins = np.array([[0.6, 0.4], [0.1, 0.9]]).reshape(2, 1, 2, 1)
    >>> belief = sf.SampledBelief(coins)
    >>> belief.update([0], [1], [0]).weights.round(3)  # 0.4 : 0.9
    array([0.308, 0.692])
    """

    def __init__(self, joint: Any, weights: Any = None) -> None:
        table, space = unlabel("joint", joint, ("draw", *DIMS))
        self._hold(table, weights, Counts(space, np.zeros(space.shape)))

    @staticmethod
    def over(
        cases: Counts,
        joint: Any,
        weights: Any = None,
        caveats: tuple[str, ...] = (),
        failures: tuple[str, ...] = (),
    ) -> "SampledBelief":
        """Return a belief over draws that already reflect `cases`, with their labels."""
        belief = SampledBelief.__new__(SampledBelief)
        belief._hold(check_numbers("joint", joint), weights, cases)
        belief.caveats = caveats
        belief.failures = failures
        return belief

    def _hold(self, joint: FloatArray, weights: Any, cases: Counts) -> None:
        joint = joint.reshape(len(joint), *cases.space.shape)
        totals = joint.sum(axis=(1, 2, 3))
        if (wrong := np.flatnonzero(np.abs(totals - 1) > 1e-6)).size:
            raise InputError(
                f"Each draw must sum to 1, but draw {wrong[0]} sums to {totals[wrong[0]]:.7g}."
            )
        shares = check_numbers("weights", np.ones(len(joint)) if weights is None else weights)
        if shares.shape != (len(joint),) or not shares.any():
            raise InputError(f"weights must be {len(joint):,} numbers, not all zero.")
        self.observed = cases
        self.joint_tables = joint / totals[:, None, None, None]
        self.draw_weights = shares / shares.sum()
        self.joint_tables.flags.writeable = self.draw_weights.flags.writeable = False

    @property
    def weights(self) -> FloatArray:
        """Each draw's probability."""
        return self.draw_weights

    def update(
        self,
        x: Any,
        y: Any,
        z: Any,
        data: Any = None,
        weights: Any = None,
        *,
        counts: Any = None,
        clusters: Any = None,
        assume: Any = None,
    ) -> "SampledBelief":
        """Reweight the draws by Bayes' rule, and warn if too few of many draws still count."""
        added = observe(
            self.observed.count_more,
            x,
            y,
            z,
            data=data,
            sample_weight=weights,
            counts=counts,
            clusters=clusters,
            assume=assume,
        )
        cases = self.observed.joined(added)
        new = added.table
        seen = new > 0
        log_weights = xlogy(new[seen], self.joint_tables[:, seen]).sum(axis=1) + xlogy(
            1, self.draw_weights
        )
        if np.isneginf(log_weights).all():
            raise InputError("These cases are impossible in every draw of the belief.")
        posterior = softmax(log_weights)
        found = []
        if len(posterior) >= _MANY_DRAWS and (left := effective_size(posterior)) < _COLLAPSED:
            collapse = (
                f"An update left {left:.1f} effective draws of {len(posterior):,}, so intervals "
                "will be too narrow. Fit again on all the cases."
            )
            warn(collapse)
            found.append(collapse)
        return SampledBelief.over(
            cases, self.joint_tables, posterior, (*self.caveats, *found), (*self.failures, *found)
        )

    def to_pymc(self) -> Any:
        """Return a ``pm.Model`` that picks a ``joint_draw`` by its present weight."""
        from subjfair.mcmc.networks import draws_model

        return draws_model(self.joint_tables, self.draw_weights, self.space.coords)

    def describe(self) -> str:
        summary = (
            f"A belief over {len(self.joint_tables):,} draws "
            f"({effective_size(self.draw_weights):,.1f} "
            f"effective) of {self.space}."
        )
        return " ".join([summary, *self.caveats, "Mean shares by group and outcome:"])

    def mean_joint(self) -> FloatArray:
        return np.tensordot(self.draw_weights, self.joint_tables, axes=1)

    def _sample(self, n: int, rng: np.random.Generator) -> FloatArray:
        """Return `n` of the joint tables, drawn by weight with replacement."""
        return self.joint_tables[rng.choice(len(self.joint_tables), size=n, p=self.draw_weights)]

    def n_fixed_draws(self) -> int:
        return len(self.joint_tables)

    def joint_draws(self, n: int, rng: np.random.Generator) -> Iterator[JointDraws]:
        """Yield every draw with its weight, whatever `n` is."""
        return map(JointDraws, self._batches(self.joint_tables), self._batches(self.draw_weights))
