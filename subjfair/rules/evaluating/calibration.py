"""Calibration and balance of a rule read as a score: section 2 of "Subjective Fairness"."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from subjfair.base.checks import (
    check_count,
    check_numbers,
    check_share,
    listing,
    unlabelled_array,
)
from subjfair.base.errors import InputError
from subjfair.base.types import FloatArray, Label, Seed
from subjfair.beliefs.belief import Belief
from subjfair.measures.intervals import SUMMARY, summarise
from subjfair.measures.tables import apply_policy, normalised
from subjfair.presenting.result import Result
from subjfair.promises.labels import require_positive
from subjfair.promises.promise import Gap
from subjfair.rules.evaluating.lining_up import policy_and_payoffs
from subjfair.rules.kinds.base import DecisionRule
from subjfair.rules.utility import Utility


@dataclass(frozen=True, eq=False, repr=False)
class ScoreCheck(Result):
    """The posterior of a measure that should be the same in every group.

    Attributes
    ----------
    measure : str
        "calibration" or "balance".
    by_group : DataFrame
        The measure for each group and each action (calibration) or outcome (balance), with
        columns mean, lower and upper. It is NaN where the belief has no cases to go by.
    gap : Series
        The mean, lower and upper of the largest departure from the condition, draw by draw.
    marginal_gap : float
        The same departure in the belief's posterior mean. It can be positive although the condition
        holds in every draw, and the reverse.
    """

    measure: str
    by_group: pd.DataFrame
    gap: pd.Series
    marginal_gap: float
    _sizes: Mapping[Label, float]  # of the belief's groups

    def describe(self) -> str:
        """Say how far the condition is from holding."""
        mean, lower, upper = self.gap
        if np.isnan(mean):
            return f"No two groups can be compared, so nothing is known of {self.measure}."
        return (
            f"The largest {self.measure} gap is {mean:.3g} ({lower:.3g} to {upper:.3g}) across "
            f"the belief, and {self.marginal_gap:.3g} at its posterior mean."
        )

    def to_pandas(self) -> pd.DataFrame:
        """Return `by_group`."""
        return self.by_group.copy()

    def _group_sizes(self) -> Mapping[Label, float]:
        return self._sizes


def calibration(
    rule: DecisionRule,
    belief: Belief,
    scores: Any = None,
    *,
    positive: Any = None,
    credibility: float = 0.95,
    draws: int = 2000,
    rng: Seed = None,
) -> ScoreCheck:
    """Check that an action means the same chance of the positive outcome in every group.

    Without `scores`, the gap is the largest difference between two groups in P(y = 1 | a, z),
    which is zero when y and z are independent given a (Chouldechova's test-fairness). With them it
    is the largest ``|P(y = 1 | a, z) − score(a)|`` (the calibration of Kleinberg and others).

    Parameters
    ----------
    rule, belief, positive, credibility, draws, rng
        As in `evaluate`.
    scores : list or dict, optional
        The probability that each action claims.

    Examples
    --------
    >>> import subjfair as sf
    >>> truth = sf.datasets.lending_population()
    >>> sf.calibration(sf.bayes_rule(truth), truth).by_group.index.names
    FrozenList(['group', 'action'])
    """
    belief, policy, payoffs = policy_and_payoffs(rule, belief, None)
    at = require_positive(payoffs.outcomes.labels, rule.positive_outcome(positive), "Calibration")
    claimed = None if scores is None else _scores(scores, payoffs)

    def measure(decisions: FloatArray) -> tuple[FloatArray, FloatArray]:
        probabilities = normalised(decisions, axis=-2, empty=np.nan)[..., at, :]
        if claimed is None:
            return probabilities, _spread(probabilities)
        return probabilities, np.fmax.reduce(np.abs(probabilities - claimed[:, None]), axis=-1)

    rows = pd.Index(payoffs.actions.labels, name="action")
    return _check("calibration", measure, rows, policy, belief, credibility, draws, rng)


def balance(
    rule: DecisionRule,
    belief: Belief,
    scores: Any = None,
    *,
    credibility: float = 0.95,
    draws: int = 2000,
    rng: Seed = None,
) -> ScoreCheck:
    """Check that people with the same outcome get the same average score in every group.

    The gap is the largest difference between two groups in E[score(a) | y, z].

    Parameters
    ----------
    rule, belief, credibility, draws, rng
        As in `evaluate`.
    scores : list or dict, optional
        The score of each action; by default the actions themselves, if they are numbers.

    Examples
    --------
    >>> import subjfair as sf
    >>> truth = sf.datasets.lending_population()
    >>> sf.balance(sf.marginal_rule(truth, fairness_weight=1), truth).marginal_gap < 1e-6
    True
    """
    belief, policy, payoffs = policy_and_payoffs(rule, belief, None)
    actions = payoffs.actions.labels
    if scores is None and any(isinstance(action, str) for action in actions):
        raise InputError(f"Balance needs a score for each of {listing(actions)}. Give scores=.")
    values = _scores(actions if scores is None else scores, payoffs)

    def measure(decisions: FloatArray) -> tuple[FloatArray, FloatArray]:
        averages = np.einsum("...ayz,a->...yz", normalised(decisions, -3, np.nan), values)
        return averages, _spread(averages)

    rows = pd.Index(payoffs.outcomes.labels, name="outcome")
    return _check("balance", measure, rows, policy, belief, credibility, draws, rng)


def _spread(values: FloatArray) -> FloatArray:
    return Gap().widest(np.moveaxis(values, -1, 0)[None, None])


def _scores(scores: Any, payoffs: Utility) -> FloatArray:
    actions = payoffs.actions.labels
    if isinstance(scores, Mapping | pd.Series):
        named = dict(scores)
        scores = [named[action] for action in actions if action in named]
    elif actions == payoffs.outcomes.labels and payoffs.outcomes.is_alphabetical:
        raise unlabelled_array("scores", actions, f"a dict, such as {{{actions[0]!r}: 0.2, ...}}")
    values = check_numbers("scores", scores, signed=True)
    if values.shape != (len(actions),):
        raise InputError(f"scores must give one number for each of {listing(actions)}.")
    return values


def _check(
    name: str,
    measure: Callable[[FloatArray], tuple[FloatArray, FloatArray]],
    rows: pd.Index,
    policy: FloatArray,
    belief: Belief,
    credibility: float,
    draws: int,
    rng: Seed,
) -> ScoreCheck:
    """Summarise a measure, which gives ``values[..., row, group]`` and ``gaps[..., row]``."""
    check_share("credibility", credibility, ends=False)
    generator = np.random.default_rng(rng)
    decisions, weights = belief.decided_draws(policy, check_count("draws", draws), generator)
    values, gaps = measure(decisions)
    groups = pd.Index(belief.space.groups.labels, name="group")
    by_group = summarise(values.swapaxes(1, 2), weights, credibility).reshape(-1, len(SUMMARY))
    if (cases := belief.observed.table).any():  # Or a figure would only repeat the prior.
        by_group[np.isnan(measure(apply_policy(policy, cases))[0].T.ravel())] = np.nan
    return ScoreCheck(
        name,
        pd.DataFrame(by_group, pd.MultiIndex.from_product([groups, rows]), SUMMARY),
        pd.Series(summarise(np.fmax.reduce(gaps, axis=-1), weights, credibility), SUMMARY),
        float(np.fmax.reduce(measure(apply_policy(policy, belief.mean_joint()))[1])),
        belief.observed.group_sizes,
    )
